"""Each expression is written twice over: `m` is graphc, or mpmath with enough digits to need no care."""

import mpmath
import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.compile import FAST_COMPILE, Mode
from graphc.tensor import nnet

FAR, NEAR = [-800, -40, 0.5, 40, 800], [-1e-20, 1e-20, 0.5]
TAILS = [-7, 0.5, 7]


def sigmoid(m, x):
    return nnet.sigmoid(x) if m is T else 1 / (1 + m.exp(-x))


EXPRESSIONS = {
    "log(1 + x)": (lambda m, x: m.log(1 + x), NEAR),
    "log(1 - x)": (lambda m, x: m.log(1 - x), NEAR),
    "exp(x) - 1": (lambda m, x: m.exp(x) - 1, NEAR),
    "-1 + exp(x)": (lambda m, x: -1 + m.exp(x), NEAR),
    "1 - exp(x)": (lambda m, x: 1 - m.exp(x), NEAR),
    "log(exp(x))": (lambda m, x: m.log(m.exp(x)), FAR),
    "log(1 + exp(x))": (lambda m, x: m.log(m.exp(x) + 1), FAR),
    "log1p(exp(x))": (lambda m, x: m.log1p(m.exp(-x)), FAR),
    "log(1 - exp(x))": (lambda m, x: m.log(1 - m.exp(x)), [-800, -40, -1, -1e-20]),
    "log(sigmoid(x))": (lambda m, x: m.log(sigmoid(m, x)), FAR),
    "log(1 - sigmoid(x))": (lambda m, x: m.log(1 - sigmoid(m, x)), FAR),
    "log1p(-sigmoid(x))": (lambda m, x: m.log1p(-sigmoid(m, x)), FAR),
    "1 - sigmoid(x)": (lambda m, x: 1 - sigmoid(m, x), FAR),
    "1 / (1 + exp(-x))": (lambda m, x: 1 / (1 + m.exp(-x)), FAR),
    "3 / (1 + exp(x))": (lambda m, x: 3 / (1 + m.exp(x)), FAR),
    "exp(x) / (1 + exp(x))": (lambda m, x: m.exp(2 * x) / (1 + m.exp(2 * x)), FAR),
    "x * exp(x) / (1 + exp(x))": (lambda m, x: x * m.exp(x) / (1 + m.exp(x)), FAR),
    "log(1 - 1 / (1 + exp(-x)))": (lambda m, x: m.log(1 - 1 / (1 + m.exp(-x))), FAR),
    "1 + erf(x)": (lambda m, x: 1 + m.erf(x), TAILS),
    "erf(x) - 1": (lambda m, x: m.erf(x) - 1, TAILS),
    "0.5 - erf(x) / 2": (lambda m, x: 0.5 - m.erf(x) / 2, TAILS),
    "1 - erfc(x)": (lambda m, x: 1 - m.erfc(x), NEAR),
    "log(erfc(x))": (lambda m, x: m.log(m.erfc(x)), [-40, -1e-20, 0.25, 3, 30]),
    "log(1 + erf(x))": (lambda m, x: m.log(1 + m.erf(x)), [-30, *TAILS, 40]),
    "log1p(-erf(x))": (lambda m, x: m.log1p(-m.erf(x)), [*TAILS, 30]),
    "log(0.5 * (1 + erf(x)))": (lambda m, x: m.log(0.5 * (1 + m.erf(x))), [-30, -7, 0.5]),
    "log(0.5 + 0.5 * erf(x))": (lambda m, x: m.log(0.5 + 0.5 * m.erf(x)), [-30, -7, 0.5]),
    "odds": (lambda m, x: (p := sigmoid(m, x)) / (1 - p), [-40, 0.5, 40]),
    "log(exp(a) + exp(b))": (lambda m, x: m.log(m.exp(x) + m.exp(2 * x)), FAR),
    "log(1 + exp(a) + exp(b))": (lambda m, x: m.log(1 + m.exp(x) + m.exp(-2 * x)), FAR),
}


@pytest.fixture
def fast(mode):
    return Mode(mode.linker, "fast_run")


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_value_and_two_derivatives_hold_at_extremes(name, fast):
    expression, points = EXPRESSIONS[name]
    x = T.dvector()
    y = expression(T, x)
    first = graphc.grad(y.sum(), x)
    derivatives = [first, graphc.Rop(y, x, T.ones_like(x))]
    derivatives.append(graphc.grad(first.sum(), x, disconnected_inputs="ignore"))
    with mpmath.workdps(800):
        step = mpmath.mpf(10) ** -40
        exact = [
            [float(mpmath.diff(lambda t: expression(mpmath, t), at, order, h=step)) for at in points]
            for order in (0, 1, 1, 2)
        ]
    np.testing.assert_allclose(graphc.function([x], y, fast)(points), exact[0], rtol=1e-12)
    np.testing.assert_allclose(
        graphc.function([x], derivatives, fast)(points), exact[1:], rtol=1e-12, atol=1e-15
    )


def written_softmax(x):
    return T.exp(x) / T.exp(x).sum(axis=1)[:, None]


@pytest.mark.parametrize("softmax", [nnet.softmax, written_softmax])
@pytest.mark.parametrize(
    "pick",
    [
        lambda p: p[T.arange(p.shape[0]), [0, 1]],
        lambda p: p.flatten()[[0, 3]],
        lambda p: p.T[[0, 1], [0, 1]].astype("float32"),
    ],
)
def test_log_of_softmax_behind_views(softmax, pick, fast):
    x = T.dmatrix()
    y = T.log(pick(softmax(x)))
    value = [[0, 1000], [2000, 0]]
    np.testing.assert_array_equal(graphc.function([x], y, fast)(value), [-1000, -2000])
    slope = graphc.function([x], graphc.grad(y.sum(), x), FAST_COMPILE)(value)
    np.testing.assert_array_equal(slope, [[1, -1], [-1, 1]])


def test_written_softmax_must_sum_along_the_axis_that_it_divides(fast):
    x = T.dmatrix()
    value = np.array([[0.0, 1], [3, 5]])
    f = graphc.function([x], [T.exp(x) / T.exp(x).sum(axis=1), T.exp(x) / T.exp(x).sum(axis=0)], fast)
    np.testing.assert_allclose(f(value), [np.exp(value) / np.exp(value).sum(axis) for axis in (1, 0)])
    np.testing.assert_array_equal(f([[0, 1000], [1000, 0]])[1], [[0, 1], [1, 0]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_log_sum_exp_at_infinities(dtype, fast):
    x = T.matrix(dtype=dtype)
    outputs = [T.log(T.exp(x).sum(axis=1)), T.log(T.exp(x).mean(axis=1, keepdims=True))[:, 0]]
    found = graphc.function([x], outputs, fast)([[900, 900], [-np.inf, 2], [-np.inf, -np.inf], [np.inf, 0]])
    expected = np.array([900 + np.log(2), 2, -np.inf, np.inf])
    np.testing.assert_allclose(found, [expected, expected - np.log(2)], rtol=1e-6)
    assert [y.dtype for y in found] == [dtype, dtype]
    slope = graphc.function([x], graphc.grad(outputs[0].sum(), x), fast)([[2.0**100, 2.0**100], [-np.inf, 2]])
    np.testing.assert_array_equal(slope, [[0.5, 0.5], [0, 1]])


def test_differentiation_does_not_bypass_what_it_is_told_about(mode):
    x = T.dscalar()
    p, one = nnet.sigmoid(x), T.ones_like(x)
    gradients = [
        graphc.grad(T.log(p), p),
        graphc.grad(T.log(p) + x, x, consider_constant=[p]),
        graphc.grad(T.log(p), x, known_grads={p: T.constant(8.0)}),
        graphc.grad(T.log(one + x), one),
        graphc.grad(T.log(graphc.gradient.zero_grad(p)), x),
    ]
    np.testing.assert_allclose(graphc.function([x], gradients, mode)(0), [2, 1, 2, 1, 0])


def test_forms_keep_dtypes_shapes_and_integers(fast):
    f, b, row = T.fvector(), T.bvector(), T.drow()
    outputs = [T.log(np.float64(1) + f), T.log(1 + b), T.log(T.nnet.sigmoid(b)), T.log(1.0 + (f > 0))]
    outputs += [T.log(np.ones((2, 1)) + row), 1 / (1 - T.exp(f))]
    inputs, values = [f, b, row], [[0, 0.5], [127, -20], [[1, 2]]]
    expected = graphc.function(inputs, outputs, Mode("py", None))(*values)
    for found, wanted in zip(graphc.function(inputs, outputs, fast)(*values), expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-6, strict=True)
