"""Small cases of faults that users of tensor compilers have met. Each output is compiled alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc import function, grad, shared
from graphc.tensor.signal.pool import pool_2d


@pytest.mark.parametrize(
    "pick",
    [lambda x: x[0::-1], lambda x: x[0:-9:-2], lambda x: x[::-1][1:4][::-2], lambda x: x[3:0:-1][-2:]],
)
def test_slices_with_negative_steps(pick, mode):
    x = T.dvector()
    values, shape = function([x], pick(x), mode), function([x], pick(x).shape, mode)
    for length in (5, 0, 1, 2, 40):
        value = np.arange(10.0, 10 + length)
        assert_array_equal(values(value), pick(value), strict=True)
        assert_array_equal(shape(value), pick(value).shape)


@pytest.mark.parametrize(("axis", "expected"), [(0, [16, 40, 72]), (1, [48, 960])])
def test_a_factor_inside_a_product_counts_once_for_each_element(axis, expected, mode):
    s, x = T.dscalar(), T.dmatrix()
    assert_array_equal(function([s, x], (s * x).prod(axis=axis), mode)(2, [[1, 2, 3], [4, 5, 6]]), expected)


@pytest.mark.parametrize(
    ("dtype", "values"), [("int64", [2**53 + 1, 2**53, -(2**63)]), ("uint64", [2**64 - 2, 2**63 + 1, 3])]
)
@pytest.mark.parametrize(("name", "position"), [("max", 0), ("min", 2)])
def test_extreme_integers_are_exact(dtype, values, name, position, mode):
    x = T.vector(dtype=dtype)
    f = function([x], getattr(x, name)(), mode)
    for repeats in (1, 50):
        assert f(np.array(values * repeats, dtype)).item() == values[position]


@pytest.mark.parametrize("axis", [0, None])
def test_a_long_float32_mean_does_not_drift(axis, mode):
    x = T.fmatrix()
    mean = function([x], x.mean(axis=axis), mode)(np.full((4_000_000, 3), 0.7, "float32"))
    assert mean.dtype == "float32"
    assert_allclose(mean, 0.7, rtol=1e-5)


def test_updates_are_simultaneous_and_share_no_memory_with_results(mode):
    variables = a, b, c, m = [
        shared(np.array(value, float)) for value in ([1, 2], [3, 4], [5, 6], [[1, 2], [3, 4]])
    ]
    result = function([], a, mode, updates=[(c, c), (a, b), (b, a[::-1]), (m, m + m.T)])()
    assert result.tolist() == [1, 2]
    result[:] = 0
    assert [x.get_value().tolist() for x in variables] == [[3, 4], [2, 1], [5, 6], [[2, 5], [5, 8]]]


@pytest.mark.parametrize("columns", [(), (4,)])
def test_an_empty_product_is_zero(columns, mode):
    a, b = T.dmatrix(), T.dmatrix() if columns else T.dvector()
    f = function([a, b], T.dot(a, b), mode)
    for inner in (2, 0):
        assert_array_equal(
            f(np.ones((300, inner)), np.ones((inner, *columns))), np.full((300, *columns), inner)
        )


def test_the_gradient_of_a_product_does_not_divide_by_zero(mode):
    x = T.dvector()
    f = function([x], grad(x.prod(), x), mode)
    assert [f([2, 0, 5]).tolist(), f([0, 3, 0]).tolist()] == [[0, 10, 0], [0, 0, 0]]


@pytest.mark.parametrize("linker", ["py", "c"], ids=["numpy", "native"])
class TestAfterRewriting:
    def test_log_sum_exp_makes_no_nan(self, linker):
        x = T.dmatrix()
        f = function([x], T.log(T.exp(x).sum(axis=1)), graphc.Mode(linker))
        found = f([[900, 900], [-np.inf, 2], [-np.inf, -np.inf], [np.inf, 0]])
        assert_allclose(found, [900 + np.log(2), 2, -np.inf, np.inf])

    @pytest.mark.parametrize(
        ("taken", "slope"), [(T.sqrt, 0.25), (T.log, 0.25), (lambda x: x * T.log(x), np.log(4) + 1)]
    )
    def test_the_branch_not_taken_puts_no_nan_in_a_gradient(self, taken, slope, linker):
        x = T.dvector()
        f = function([x], grad(T.switch(x > 0, taken(x), 3 * x).sum(), x), graphc.Mode(linker))
        assert_allclose(f([4, 0, -1] * 11), [slope, 3, 3] * 11)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("position", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_maximum_keeps_nan(position, dtype, mode):
    x, value = T.matrix(dtype=dtype), np.array([[1, 2, 5, 6], [3, 4, 7, 8]], dtype)
    value[position] = np.nan
    f = function([x], pool_2d(x, (2, 2), ignore_border=True), mode)
    assert_array_equal(f(value), [[np.nan, 8]])
    assert_array_equal(f(np.tile(value, 19)), [[np.nan, 8] * 19])


def test_padding_never_wins_a_maximum(mode):
    x, value = T.dmatrix(), [[-3, -np.inf], [-1, -2]]
    y = pool_2d(x, (2, 2), True, stride=(2, 2), pad=(1, 1))
    assert_array_equal(function([x], y, mode)(value), value)
    assert_array_equal(function([x], grad(y.sum(), x), mode)(value), np.ones((2, 2)))


@pytest.mark.parametrize("name, slope", [("sqrt", 0.25), ("log", 0.25)])
def test_the_branch_not_taken_puts_no_nan_in_a_gradient(name, slope):
    x = T.dvector()
    f = function([x], grad(T.switch(x > 0, getattr(T, name)(x), 3 * x).sum(), x), "FAST_RUN")
    assert_array_equal(f([4, 0, -1] * 7), [slope, 3, 3] * 7)
