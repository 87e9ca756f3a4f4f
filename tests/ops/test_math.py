"""Each elementwise row against NumPy, at the edges of every dtype."""

import itertools

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.testing import assert_allclose
from tests.cases import elemwise as tables
from tests.cases.elemwise import REAL_DTYPES

EDGES = [0.0, 1.0, 0.5, 1.5, 2.5, 3.0, 0.1, 0.49999997, 1e-3, 7.25, 30.0, 100.0, 710.0, 1e10, np.inf, np.nan]
#: Results that must match to the last bit.
EXACT = {
    *tables.ROUNDING,
    *tables.OF_ANY_DTYPE,
    *tables.SIGNED,
    *tables.ARITHMETIC,
    T.sub,
    T.true_div,
    T.sqrt,
}
#: NumPy does not say which zero these give.
ANY_ZERO = {T.maximum, T.minimum, T.sgn}


@np.errstate(over="ignore")
def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in T.float_dtypes:
        limits = np.finfo(dtype)
        positive = np.array([*EDGES, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
        return np.concatenate([positive, -positive])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, 100, high // 2 + 1, high - 1, high}
    return np.array(sorted(value for value in values if value >= low), dtype)


def all_pairs(left, right):
    return [grid.ravel() for grid in np.meshgrid(edge_values(left), edge_values(right))]


def check_rows(table, arrays, mode):
    """Each value passes through a vector body, and alone through a tail, with the same bits."""
    inputs = [T.vector(dtype=array.dtype) for array in arrays]
    outputs = [op(*inputs) for op in table]
    f = graphc.function(inputs, outputs, mode)
    arrays = [np.resize(array, max(len(array), 64) * 2 + 3) for array in arrays]
    results = f(*arrays)
    for (op, reference), y, found in zip(table.items(), outputs, results):
        with np.errstate(all="ignore"):
            compare(op, expected_value(reference, arrays, y.dtype, op in EXACT), found)
    for start, length in [(start, 1) for start in range(0, len(arrays[0]), 3)] + [(1, n) for n in range(67)]:
        for whole, part in zip(results, f(*[array[start : start + length] for array in arrays])):
            assert_allclose(whole[start : start + length], part, 0, 0)


def expected_value(reference, arrays, dtype, is_exact):
    if dtype in T.float_dtypes:
        arrays = [array.astype(dtype).astype(dtype if is_exact else "float64") for array in arrays]
    return np.asarray(reference(*arrays)).astype(dtype)


def compare(op, expected, found):
    assert found.dtype == expected.dtype
    if found.dtype.kind != "f":
        return assert_allclose(expected, found, 0, 0, what=str(op))
    limits = np.finfo(found.dtype)
    rtol, atol = (0, 0) if op in EXACT else (8 * limits.eps, 4 * limits.smallest_subnormal)
    assert_allclose(expected, found, rtol, atol, what=str(op))
    if op not in ANY_ZERO:
        is_zero = (expected == 0) & (found == 0)
        assert_allclose(
            np.signbit(expected) & is_zero, np.signbit(found) & is_zero, 0, 0, what=f"Sign of {op}"
        )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_functions_of_floats(dtype, mode):
    table = tables.SMOOTH | tables.WITHIN_ONE | tables.ABOVE_ONE | tables.ROUNDING
    check_rows(table, [edge_values(dtype)], mode)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_unary_arithmetic(dtype, mode):
    table = tables.OF_ANY_DTYPE | ({} if dtype == "bool" else tables.SIGNED)
    check_rows(table | ({} if dtype in T.float_dtypes else {T.invert: np.invert}), [edge_values(dtype)], mode)


MIXED = [("int64", "uint64"), ("uint64", "int8"), ("uint8", "int8"), ("bool", "int32"), ("int32", "float32")]


@pytest.mark.parametrize(("left", "right"), [(dtype, dtype) for dtype in REAL_DTYPES] + MIXED)
def test_binary_arithmetic(left, right, mode):
    dtype = np.result_type(left, right)
    table = tables.ARITHMETIC | tables.COMPARISONS | {T.true_div: np.divide}
    if dtype.kind != "b":
        table |= {T.sub: np.subtract}
    table |= {T.arctan2: np.arctan2, T.pow: np.power} if dtype.kind == "f" else tables.BITWISE
    check_rows(table, all_pairs(left, right), mode)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_integer_powers_wrap(dtype, mode):
    base, exponent = all_pairs(dtype, dtype)
    table = {T.pow: np.power, (lambda x, y: x ** np.array(5, dtype)): lambda x, y: x**5}
    check_rows(table, [base[exponent >= 0], exponent[exponent >= 0]], mode)


def test_an_integer_has_no_negative_power(mode):
    i, j = T.lvectors("ij")
    with pytest.raises(ValueError, match="negative"):
        graphc.function([i, j], i**j, mode)([2, 2], [1, -1])


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_casts_and_choices(dtype, mode):
    x = T.vector(dtype=dtype)
    f = graphc.function([x], [x.astype(to) for to in REAL_DTYPES] + [T.switch(x, x, x[::-1])], mode)
    values = np.resize(edge_values(dtype), 131)
    *converted, chosen = f(values)
    assert_allclose(np.where(values, values, values[::-1]), chosen, 0, 0)
    for to, found in zip(REAL_DTYPES, converted):
        # As in C, a float outside an integer's range gives no particular value.
        is_cut = dtype in T.float_dtypes and to in T.integer_dtypes
        with np.errstate(over="ignore"):
            defined = (values > np.iinfo(to).min - 1) & (values < np.iinfo(to).max) if is_cut else slice(None)
            assert_allclose(values[defined].astype(to), found[defined], 0, 0, what=to)


def test_a_chain_is_computed_in_the_dtype_of_its_result(mode):
    narrow, wide = T.bscalar(), T.lscalar()
    f = graphc.function([narrow, wide], [T.add(narrow, narrow, wide), T.mul(narrow, narrow, wide)], mode)
    assert f(100, 1) == [201, 10000]


def test_isclose_follows_numpy(mode):
    a, b = T.dvectors("ab")
    f = graphc.function([a, b], [T.isclose(a, b), T.isclose(a, b, equal_nan=True)], mode)
    values = all_pairs("float64", "float64")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(f(*values), [np.isclose(*values), np.isclose(*values, equal_nan=True)])


@pytest.mark.parametrize(
    ("left", "right"), list(itertools.product(["bool", "int8", "int32"], ["uint8", "float32"]))
)
def test_dtypes_combine_as_those_of_arrays_do(left, right):
    assert (T.scalar(dtype=left) * T.vector(dtype=right)).dtype == np.result_type(left, right)
