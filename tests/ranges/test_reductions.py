"""A reduction whose result fits its dtype is right at any scale, and so is its gradient. mpmath judges."""

import functools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.tensor import nlinalg, nnet
from graphc.testing import fetch_seed

INF, NAN = np.inf, np.nan
DTYPES = ["float32", "float64"]


def mean(x):
    return mp.fsum(x) / len(x)


def variance(x, ddof=0):
    return mp.fsum((v - mean(x)) ** 2 for v in x) / (len(x) - ddof)


def p_norm(p):
    return lambda x: x.norm(p, axis=1), lambda x: mp.fsum(abs(v) ** p for v in x) ** (1 / mp.mpf(p))


#: For each reduction of the rows of a matrix: graphc's, and the textbook's for one row.
REDUCTIONS = {
    "mean": (lambda x: x.mean(1), mean),
    "var": (lambda x: x.var(1), variance),
    "std": (lambda x: x.std(1), lambda x: mp.sqrt(variance(x))),
    "std, ddof": (lambda x: x.std(1, ddof=1), lambda x: mp.sqrt(variance(x, 1))),
    **{f"norm {p}": p_norm(p) for p in (2, 3, 0.5, -1, 40)},
    "frobenius": (lambda x: nlinalg.norm(x[:, None], "fro", (1, 2)), p_norm(2)[1]),
    "batch_norm": (
        lambda x: nn.batch_norm(x, axis=0, eps=0)[:, 0],
        lambda x: (x[0] - mean(x)) / mp.sqrt(variance(x)),
    ),
    "logsumexp": (
        lambda x: T.logsumexp(x, 1),
        lambda x: max(x) + mp.log(mp.fsum(mp.exp(v - max(x)) for v in x)),
    ),
    "prod": (lambda x: x.prod(1), mp.fprod),
    "cumprod": (lambda x: x.cumprod(1)[:, -1], mp.fprod),
}


@functools.cache
def rows_for(name, dtype):
    """Rows of one scale each, from the least normal numbers up to the greatest. Products mix the scales."""
    rng, limits = np.random.default_rng(fetch_seed()), np.finfo(dtype)
    digits = rng.uniform(0.5, 1, (24, 5)) * rng.choice([-1, 1], (24, 5))
    if name.endswith("prod"):
        a, b = rng.integers(limits.maxexp // 2, limits.maxexp - 2, (2, 24))
        exponents = rng.permuted(np.transpose([a, b, -a, -b, 0 * a]), axis=1)
    else:
        # The sum of a normalisation's gradient needs a few binary places above the data.
        top = limits.maxexp - 4 * (name == "batch_norm")
        exponents = np.linspace(limits.minexp + 4, top, 24).astype(int)[:, None]
    return np.ldexp(digits, exponents).astype(dtype)


@functools.cache
def computed(dtype, mode):
    inputs, outputs = [T.matrix(dtype=dtype) for _ in REDUCTIONS], []
    for x, (build, _) in zip(inputs, REDUCTIONS.values()):
        outputs += [y := build(x), graphc.grad(y.sum(), x)]
    found = graphc.function(inputs, outputs, mode)(*[rows_for(name, dtype) for name in REDUCTIONS])
    return dict(zip(REDUCTIONS, zip(found[::2], found[1::2])))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", REDUCTIONS)
@mp.workprec(2300)
def test_value_and_gradient_at_every_scale(name, dtype, mode):
    exact, limits, judged = REDUCTIONS[name][1], np.finfo(dtype), 0
    for row, value, gradient in zip(rows_for(name, dtype), *computed(dtype, mode)[name]):
        x = [mp.mpf(float(v)) for v in row]
        if abs(wanted := exact(x)) > float(limits.max):
            assert value == INF
            continue
        steps = [min(abs(v), 1) * mp.mpf(2) ** -100 for v in x]
        slopes = np.array(
            [float((exact([*x[:i], x[i] + h, *x[i + 1 :]]) - wanted) / h) for i, h in enumerate(steps)]
        )
        # Terms of either sign cancel, so errors are judged beside the largest.
        size = max(map(abs, x)) if name == "mean" else 1 if name == "batch_norm" else 0
        assert_allclose(value, float(wanted), 8 * limits.eps, float(4 * limits.eps * size + limits.tiny))
        spread = 0 if name.endswith("prod") else 64 * limits.eps * abs(slopes).max()
        assert_allclose(gradient, slopes, 64 * limits.eps, spread + limits.tiny, err_msg=str(row))
        judged += 1
    assert judged >= 12


@pytest.mark.parametrize("dtype", DTYPES)
def test_long_products_whose_parts_leave_the_range(dtype, mode):
    x = T.vector(dtype=dtype)
    f = graphc.function([x], [x.prod(), x.cumprod()[-1], graphc.grad(x.prod(), x)[-1]], mode)
    large = 2.0 ** (np.finfo(dtype).maxexp - 9)
    assert_array_equal(f(np.tile([large, 1 / large], 300).astype(dtype)), [1, 1, large])
    assert_array_equal(f(np.array([large] * 20 + [0], dtype)), [0, 0, INF])
    assert_array_equal(f(np.array([1 / large] * 20 + [-INF], dtype)), [-INF, -INF, 0])
    drifting = np.repeat([1.375, -0.75], [60_000, 66_417]).astype(dtype)
    exact = float(mp.mpf(1.375) ** 60_000 * mp.mpf(-0.75) ** 66_417)
    assert_allclose(f(drifting), [exact, exact, exact / -0.75], 1e-7 if dtype == "float32" else 1e-9)


def test_gradient_of_a_product_that_underflows(mode):
    x = T.dvector()
    f = graphc.function([x], [graphc.grad(x.prod(), x), graphc.grad(x.cumprod()[-1], x)], mode)
    assert_array_equal(f([1e-200, 2e-200]), [[2e-200, 1e-200]] * 2)
    assert_allclose(f([1e200, 1e200, 0, 1e-300]), [[0, 0, 1e100, 0]] * 2)


def test_the_norm_of_large_float32(mode):
    x = T.fvector()
    f = graphc.function([x], [x.norm(2), graphc.grad(x.norm(2), x)], mode)
    value, gradient = f(np.float32([3e20, 4e20]))
    assert_allclose([value, *gradient], [5e20, 0.6, 0.8], 2e-7)
    value, gradient = f(np.float32([3e38, 3e38]))
    assert value == INF and np.isnan(gradient).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_norm_or_a_deviation_of_zero_has_the_gradient_zero(dtype, mode):
    x = T.matrix(dtype=dtype)
    norms = [x.norm(p) for p in (1, 2, 3, 0.5, -2, INF)] + [nlinalg.norm(x, p) for p in ("nuc", 2, -2, 1)]
    f = graphc.function([x], norms + [graphc.grad(y, x) for y in norms], mode)
    assert not any(result.any() for result in f(np.zeros((2, 3), dtype)))
    f = graphc.function([x], [x.var(), x.std(), graphc.grad(x.std(), x)], mode)
    for value in (0, 0.1, np.finfo(dtype).max / 1.1):
        assert not any(result.any() for result in f(np.full((7, 3), value, dtype)))


def test_variance_keeps_its_digits_beside_an_outlier_and_a_large_mean(mode, rng):
    x = T.dvector()
    f = graphc.function([x], x.var(), mode)
    for values in (np.r_[1e6, rng.normal(size=20_000)], 1e15 + rng.integers(0, 9, 999)):
        with mp.workprec(200):
            centre = mean([mp.mpf(v) for v in values])
            assert_allclose(f(values), float(mean([(v - centre) ** 2 for v in values])), 1e-13)


@pytest.mark.parametrize("dtype", DTYPES)
def test_infinities_in_a_log_sum_exp_are_ties(dtype, mode):
    x = T.matrix(dtype=dtype)
    f = graphc.function([x], graphc.grad(T.logsumexp(x, 1).sum(), x), mode)
    rows = [[-INF, -INF], [INF, 3], [INF, INF], [-INF, 3], [NAN, 3]]
    assert_array_equal(f(rows), [[0.5, 0.5], [1, 0], [0.5, 0.5], [0, 1], [NAN, NAN]])


@pytest.mark.parametrize("dtype", DTYPES)
def test_softmax_across_the_whole_range(dtype, mode):
    x, big = T.matrix(dtype=dtype), np.finfo(dtype).max
    outputs = [nnet.softmax(x), nnet.logsoftmax(x), graphc.grad(nnet.logsoftmax(x)[:, 1].sum(), x)]
    found = graphc.function([x], outputs, mode)(np.array([[big, big, -big], [0, -big, -big]], dtype))
    half = np.log(0.5)
    wanted = [[0.5, 0.5, 0], [1, 0, 0]], [[half, half, -INF], [0, -big, -big]], [[-0.5, 0.5, 0], [-1, 1, 0]]
    assert_allclose(found, wanted, 2e-7)


@pytest.mark.parametrize("dtype", ["float16", *DTYPES])
@pytest.mark.parametrize("extreme", [T.max, T.min])
def test_ties_share_the_gradient(extreme, dtype, mode):
    x, v = T.matrix(dtype=dtype), T.matrix(dtype=dtype)
    y = extreme(x, 1)
    f = graphc.function([x, v], [graphc.grad(y.sum(), x), graphc.Rop(y, x, v)], mode)
    rows = np.array([[0, 0, 0, 0], [2, -1, 2, 0], [INF, INF, 0, 0], [1, NAN, 0, 0]], dtype)
    gradient, tangent = f(rows if extreme is T.max else -rows, np.array([[1, 2, 3, 6]] * 4, dtype))
    assert_array_equal(gradient, [[0.25] * 4, [0.5, 0, 0.5, 0], [0.5, 0.5, 0, 0], [NAN] * 4])
    assert_array_equal(tangent, [3, 2, 1.5, NAN])


def test_a_shift_moves_a_tied_maximum_once(mode):
    x, s = T.dvector(), T.dscalar()
    assert graphc.function([x, s], graphc.grad((x + s).max(), s), mode)([0, 0, 0], 0) == 1
