"""What the array functions refuse, and the Ops whose purpose is an effect."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.printing import Print

x, i = T.dmatrix("x"), T.lvector("i")
MATRIX = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("build", "good", "bad", "error", "message"),
    [
        (lambda: x[i > 0], [1, 0], [1, 0, 0], IndexError, "mask of shape"),
        (lambda: T.set_subtensor(x[..., i > 0], 0), [1, 0, 0], [0, 0], IndexError, "mask of shape"),
        (lambda: T.repeat(x, i, 0), [1, 2], [3, -1], ValueError, "negative"),
        (lambda: T.repeat(x, i, 0), [2], [1, 1, 1], ValueError, "broadcast"),
        (lambda: T.bincount(i), [0], [2, -1], ValueError, "negative"),
        (lambda: T.extra_ops.to_one_hot(i, 3), [2], [3], IndexError, "out of bounds"),
        (lambda: T.choose(i, x), [0, 1, 0], [0, -1, 0], ValueError, "negative"),
        (lambda: T.unravel_index(i, x.shape)[0], [5], [6], ValueError, "too large"),
        (lambda: T.broadcast_to(x, (i[0], 3)), [2], [4], ValueError, "Cannot broadcast"),
        (lambda: T.pad(x, i[0], "edge"), [1], [-1], ValueError, "negative"),
        (lambda: T.pad(x, i[0]), [1], [-1], ValueError, "negative"),
        (lambda: T.eye(i[0]), [0], [-1], ValueError, "negative"),
        (lambda: T.tile(x, i, ndim=2), [2], [2, 2, 2], ValueError, "more reps"),
        (lambda: T.fft.rfft(x[:, : i[0]]), [1], [0], ValueError, "0 points"),
        (lambda: T.opt.Assert('"%s{}\n')(x, x.sum() > i[0]), [0], [99], AssertionError, '"%s{}\n'),
    ],
)
def test_bad_values_raise_and_leave_the_function_usable(mode, build, good, bad, error, message):
    f = graphc.function([x, i], build(), mode, on_unused_input="ignore")
    before = f(MATRIX, good)
    with pytest.raises(error, match=message):
        f(MATRIX, bad)
    np.testing.assert_array_equal(f(MATRIX, good), before)


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: x[T.TensorType("bool", [False] * 3)()], IndexError),
        (lambda: x[x.sum() > 0], TypeError),
        (lambda: T.repeat(x, 1.5), TypeError),
        (lambda: T.sort(x, 2), np.exceptions.AxisError),
        (lambda: T.searchsorted(x, 1), TypeError),
        (lambda: T.searchsorted(i, 1, "middle"), ValueError),
        (lambda: T.pad(x, 1, "mean"), ValueError),
        (lambda: T.tile(x, i), ValueError),
        (lambda: T.fft.rfft(x, "forward"), ValueError),
        (lambda: T.opt.assert_op(x, i > 0), TypeError),
    ],
)
def test_bad_arguments_are_refused_when_the_graph_is_built(build, error):
    with pytest.raises(error):
        build()


def test_axes_of_extent_one_broadcast_as_in_theano():
    row = T.row()
    assert T.tile(row, (1, 2)).broadcastable == T.repeat(row, 2, 1).broadcastable == (True, False)
    assert T.eye(1).broadcastable == T.tri(1).broadcastable == (False, False)
    assert [line.broadcastable for line in T.ogrid[0:3, 0:2]] == [(False, True), (True, False)]


def test_print_shows_each_call_and_not_the_gradient(mode, capsys):
    shown = Print("x:", attrs=("shape", "max"))(x)
    f = graphc.function([x], graphc.grad((shown**2).sum(), x), mode)
    for _ in range(2):
        np.testing.assert_array_equal(f(MATRIX), 2 * MATRIX)
        assert capsys.readouterr().out == "x: shape = (2, 3)\nx: max = 5.0\n"


def test_effects_on_constants_happen_at_the_call(mode, capsys):
    show = graphc.function([], Print("c")(T.constant(3)), mode)
    fail = graphc.function([], T.opt.assert_op(3, False), mode)
    assert capsys.readouterr().out == ""
    assert show() == 3
    assert capsys.readouterr().out == "c __str__ = 3\n"
    with pytest.raises(AssertionError, match="Assert failed"):
        fail()


def test_a_value_is_printed_before_an_assertion_on_it_fails(mode, capsys):
    f = graphc.function([x], T.opt.assert_op(Print("x", ["min"])(x), x.min() > 0), mode)
    with pytest.raises(AssertionError):
        f(MATRIX)
    assert capsys.readouterr().out == "x min = 0.0\n"


def test_numpy_functions_reach_the_methods(mode):
    functions = [np.cumsum, np.cumprod, np.argsort, lambda m: np.repeat(m, 2, 1)]
    for found, function in zip(graphc.function([x], [f(x) for f in functions], mode)(MATRIX), functions):
        np.testing.assert_array_equal(found, function(MATRIX), strict=True)


def test_an_arange_at_the_end_of_int64_is_right_or_refused(mode):
    start, stop = T.lscalars(2)
    f = graphc.function([start, stop], T.arange(start, stop, 4), mode)
    assert f(2**63 - 15, 2**63 - 6).tolist() == list(range(2**63 - 15, 2**63 - 6, 4))
    with pytest.raises(ValueError, match="within one step"):
        f(2**63 - 10, 2**63 - 1)
