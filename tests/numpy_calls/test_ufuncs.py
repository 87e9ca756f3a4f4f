"""Each ufunc of NumPy and SciPy, and each method of one, gives their value or a TypeError that names it."""

import warnings

import numpy as np
import pytest
import scipy.special
from numpy.testing.overrides import get_overridable_numpy_ufuncs

import graphc
import graphc.tensor as T
from graphc.array_functions import special
from graphc.array_functions.ufuncs import FORMULAS
from tests.numpy_calls.comparing import assert_same, check, declare, values_of

SCIPYS = {value for value in vars(scipy.special).values() if isinstance(value, np.ufunc)}
ALL = sorted(get_overridable_numpy_ufuncs() | SCIPYS, key=lambda ufunc: (ufunc in SCIPYS, ufunc.__name__))
KNOWN = [ufunc for ufunc in ALL if ufunc in FORMULAS or special.formula_of(ufunc)]
ELEMENTWISE = [ufunc for ufunc in KNOWN if ufunc.signature is None]
FLOATS = [0.0, -0.0, 0.3, 0.5, 1, -1, -2.5, 3, 27, 1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan]
SAMPLES = {
    "float64": np.array([*FLOATS, 1e300, 1e-300]),
    "float32": np.array(FLOATS, "float32"),
    "float16": np.array([0, 0.3, -2.5, 3, np.nan], "float16"),
    "int64": np.array([0, 1, -1, 3, -7, 63, 64, 2**60 + 1, -(2**63)]),
    "int8": np.array([0, 1, -1, 3, 7, 8, 127, -128], "int8"),
    "uint8": np.array([0, 1, 3, 7, 8, 255], "uint8"),
    "bool": np.array([False, True]),
}
#: The Ops of these have their own tests at the edges of their range.
MODERATE = {"float64": np.array([0.05, 0.4, 0.5, 0.9, 1.5, 6]), "float32": np.array([0.25, 2], "float32")}
x = T.dvector("x")


def name_of(ufunc):
    return ("special." if ufunc in SCIPYS else "") + ufunc.__name__


def compare(function, *operands, mode="FAST_COMPILE"):
    """Each array becomes a variable. What NumPy refuses by its dtypes must be refused."""
    arguments = {declare(value): value for value in operands if isinstance(value, np.ndarray)}
    variables = iter(arguments)
    symbolic = [next(variables) if isinstance(value, np.ndarray) else value for value in operands]
    label = f"{function} of {[getattr(value, 'dtype', value) for value in operands]}"
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = function(*operands)
    except (TypeError, OverflowError, ValueError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else type(error)):
            values_of(function(*symbolic), arguments, mode)
        return
    if function in (scipy.special.betainc, scipy.special.betaincinv):  # Their float32 loops lose digits.
        expected = function(*map(np.float64, operands)).astype(expected.dtype)
    expected = expected if isinstance(expected, tuple) else [expected]
    for ours, numpys in zip(values_of(function(*symbolic), arguments, mode), expected, strict=True):
        assert_same(ours, numpys, label)


def samples_for(ufunc):
    if ufunc.__name__ in " ".join([*special._SAME_NAMES.values(), "chdtr chdtrc kv"]).split():
        return MODERATE | {"int64": np.array([1, 2, 5])}
    if ufunc is np.reciprocal:  # NumPy's integer for 1 / 0 depends on the processor.
        return {dtype: values[values != 0] for dtype, values in SAMPLES.items()}
    return SAMPLES


def all_pairs(*samples):
    return [grid.ravel() for grid in np.meshgrid(*samples)]


@pytest.mark.parametrize("ufunc", ELEMENTWISE, ids=name_of)
def test_a_ufunc_gives_numpys_values_and_dtypes(ufunc):
    samples = samples_for(ufunc)
    mixed = [("float32", "int64"), ("int8", "uint8"), ("float64", "int8"), ("bool", "float16")]
    for dtypes in [(dtype,) * ufunc.nin for dtype in samples] + mixed * (
        ufunc.nin == 2 and samples is SAMPLES
    ):
        compare(ufunc, *all_pairs(*[samples[dtype] for dtype in dtypes]))


@pytest.mark.parametrize("ufunc", [ufunc for ufunc in ELEMENTWISE if ufunc.nin == 2], ids=name_of)
def test_a_python_number_takes_the_arrays_dtype(ufunc):
    floats, integers = MODERATE["float32"], np.array([1, 3, 100], "uint8")
    for operands in [(floats, 0.1), (3, floats), (integers, 2), (0.5, integers), (integers, 300)]:
        compare(ufunc, *operands)


@pytest.mark.parametrize("ufunc", [u for u in ELEMENTWISE if (u.nin, u.nout) == (2, 1)], ids=name_of)
def test_the_methods_of_a_ufunc_give_numpys_values(ufunc):
    for block in (np.array([[0.5, 2, 1.5], [3, 0.75, 1]]), np.array([[3, 1, 2], [2, 1, 5]], "int8")):
        compare(ufunc.outer, block, block[0])
        if ufunc not in SCIPYS and ufunc is not np.ldexp:
            compare(ufunc.reduce, block)
            compare(lambda a: ufunc.accumulate(a, -1), block)


@pytest.mark.parametrize(
    "call",
    [
        "np.add.reduce(t, (0, 2), keepdims=True, initial=1), np.add.reduce(k), np.add.reduce(w, dtype=int)",
        "np.maximum.reduce(m, None), np.minimum.reduce(empty, initial=2), np.logical_xor.reduce(j, 1)",
        "np.hypot.reduce(m, None), np.subtract.reduce(m, 1, initial=s), np.bitwise_and.reduce(j[:0])",
        "np.logaddexp.reduce(empty), np.logaddexp.reduce(odd[[4, 4]]), np.fmax.reduce(gaps, 1)",
        "np.add.accumulate(b), np.multiply.accumulate(k, dtype='int8'), np.minimum.accumulate(x[:1])",
        "np.logical_or.accumulate(i), np.not_equal.reduce(b), np.multiply.outer([1, 2], f)",
        "np.add(k, k, dtype=int), np.sqrt(i, dtype='float32'), np.add(x, 1, dtype=int, casting='unsafe')",
        "np.add([s, 1], n), np.exp(x, where=True), np.less(k, 1000), np.less(i - 1, i.astype('uint64'))",
        "np.matmul(a, m), np.matmul(stack, u), np.matmul(np.ones(5), k), np.matmul(b, b)",
        "np.vecdot(x, y), np.vecdot(t, v), np.vecdot(m, j, axis=0), np.matvec(t, v), np.vecmat(u, t)",
        "np.ones(5, 'float32') * f, np.float32(2) ** f, np.arange(5) / i[0], np.ones((2, 5)) @ x",
        "np.arange(5) < x, np.int8(3) << i, np.divmod(np.float64(7), w), np.arange(5) == i",
    ],
)
def test_the_other_forms_of_a_call(call):
    check(call)


def test_a_weak_tensor_takes_the_arrays_dtype():
    mask = T.switch(x > 0, 1, 0)
    assert (np.ones(3, "float32") * mask).dtype == np.maximum(mask, T.fvector()).dtype == "float32"


@pytest.mark.parametrize("method", ["__call__", "reduce", "accumulate", "outer", "at", "reduceat"])
def test_all_else_is_refused_by_name(method):
    for ufunc in ALL if method in ("at", "reduceat") else set(ALL) - set(KNOWN):
        count = {"__call__": ufunc.nin, "at": ufunc.nin + 1, "outer": 2, "reduceat": 2}.get(method, 1)
        is_binary = (ufunc.nin, ufunc.nout, ufunc.signature) == (2, 1, None)
        if method == "__call__" or is_binary or (method == "at" and (ufunc.nin, ufunc.nout) == (1, 1)):
            with pytest.raises(TypeError, match=rf"ufunc {ufunc.__name__}\b.* does not work on symbolic"):
                getattr(ufunc, method)(*[x] * count)


@pytest.mark.parametrize("options", [{"out": np.zeros(3)}, {"where": x > 0}])
@pytest.mark.parametrize("method", [np.exp, np.add.reduce, scipy.special.erf])
def test_out_and_where_are_refused(options, method):
    with pytest.raises(TypeError, match=f"(?s)`{next(iter(options))}`.*In the ufunc"):
        method(x, **options)


def test_the_composed_ufuncs_hold_at_the_edges_natively():
    floats, integers = all_pairs(*[SAMPLES["float64"]] * 2), all_pairs(*[SAMPLES["int64"]] * 2)
    of_floats = np.hypot, np.fmod, np.copysign, np.fmax, np.heaviside, np.logaddexp2
    compare(lambda a, b: (*[f(a, b) for f in of_floats], np.cbrt(a), np.signbit(a)), *floats, mode="FAST_RUN")
    compare(lambda a, b: (a << b, a >> b, np.fmod(a, b), np.ldexp(0.3, b)), *integers, mode="FAST_RUN")


def test_a_tiny_result_keeps_its_digits():
    values = np.array([1e-200, 3e-200])
    found = graphc.function([x], [np.hypot(x, x), scipy.special.ndtr(x - 30), scipy.special.log_ndtr(x + 9)])
    expected = np.hypot(values, values), scipy.special.ndtr(values - 30), scipy.special.log_ndtr(values + 9)
    np.testing.assert_allclose(found(values), expected, rtol=1e-12)
