"""Each function of `graphc.numpy`, under `jit` against NumPy: on plain, NaN and empty inputs, and slopes."""

import re
import warnings

import numpy as np
import pytest

import graphc
import graphc.numpy as gnp
from graphc import func
from tests.numpy_calls.calls import CALLS, STATIC_CALLS
from tests.numpy_calls.comparing import ARRAYS, assert_same, evaluate, leaves, used_arrays

ALL_CALLS = [*CALLS, *STATIC_CALLS]
UFUNCS = [name for name in gnp.__all__ if isinstance(getattr(np, name, None), np.ufunc)]
#: Version 2024.12 of the standard.
ARRAY_API = """
abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh bitwise_and
bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_arrays broadcast_to
can_cast ceil clip concat conj copysign cos cosh count_nonzero cumulative_prod cumulative_sum diff divide
empty empty_like equal exp expand_dims expm1 eye flip floor floor_divide full full_like greater greater_equal
hypot imag isfinite isinf isnan less less_equal linspace log log10 log1p log2 logaddexp logical_and
logical_not logical_or logical_xor matmul matrix_transpose max maximum mean meshgrid min minimum moveaxis
multiply negative nextafter nonzero not_equal ones ones_like permute_dims positive pow prod real reciprocal
remainder repeat reshape result_type roll round searchsorted sign signbit sin sinh sort sqrt square squeeze
stack std subtract sum take take_along_axis tan tanh tensordot tile tril triu trunc unique_all unique_counts
unique_inverse unique_values unstack var vecdot where zeros zeros_like
""".split()  # noqa: SIM905
LINALG = """cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank
matrix_transpose outer pinv qr slogdet solve svd svdvals tensordot trace vecdot vector_norm""".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def on_numpys_backend():
    with graphc.change_flags(mode="FAST_COMPILE"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def name_of(call):
    return re.match(r"[\w.]+", call)[0]


def in_namespace(call, arrays):
    """The arrays among the results of a call, in which `np` is `graphc.numpy`."""
    found = leaves(eval(call.replace("np.lib.", "numpy.lib."), {"np": gnp, "numpy": np, **arrays}))
    return [x for x in found if not isinstance(x, str)]


def with_nan(array, rng):
    if array.dtype.kind != "f" or not array.size:
        return array
    spoiled = array.copy()
    spoiled.flat[rng.integers(array.size)] = np.nan
    return spoiled


def emptied(array, rng):
    """Axes of 5 elements become empty, and so do the first ones of 2."""
    return array[
        tuple(slice(0 if n == 5 or (n, axis) == (2, 0) else None) for axis, n in enumerate(array.shape))
    ]


#: NumPy leaves it open what these make of a NaN: they convert it to an integer, search with it, factorise it,
#: or take no steps of its size.
UNDEFINED_FOR_NAN = re.compile(
    r"\bint\b|linalg\.(chol|eig|qr|svd|pinv|lstsq|cond|matrix_rank|solve|inv|tensor|s?l?o?g?det)"
    r"|polyfit|rising|searchsorted|interp|l(in|og)space"
)


@pytest.mark.parametrize("name", dict.fromkeys(map(name_of, ALL_CALLS)))
def test_values_dtypes_and_shapes(name, rng):
    for call in [call for call in ALL_CALLS if name_of(call) == name]:
        for change in None, with_nan, emptied:
            # For no elements, NumPy's bincount gives integers even if it has weights, and eigvals reals.
            is_quirk = change is emptied and call.startswith(("np.bincount(i, ", "np.linalg.eigvals("))
            if is_quirk or (change is with_nan and UNDEFINED_FOR_NAN.search(call)):
                continue
            arrays = {key: change(x, rng) if change else x for key, x in used_arrays(call).items()}
            try:
                expected = [x for x in leaves(evaluate(call, arrays)) if not isinstance(x, str)]
            except (ValueError, IndexError, TypeError, ZeroDivisionError):
                assert change is not None
                continue
            label = f"{call}, {change and change.__name__}"
            found = func.jit(lambda given: in_namespace(call, given))(arrays)  # noqa: B023
            for ours, numpys in zip(found, expected, strict=True):
                assert_same(ours, numpys, label)


#: These jump or have a kink at the test's arrays, or have no derivative by their nature.
NOT_SMOOTH = re.compile(
    r"odd|gaps|round|around|fix\(|unique|set\w+1d|histogram|isclose|svd\(|qr\(|arange|cond\(0"
)


@pytest.mark.parametrize("name", dict.fromkeys(name_of(c) for c in ALL_CALLS if not NOT_SMOOTH.search(c)))
def test_derivatives_in_both_modes(name, rng):
    for call in [call for call in ALL_CALLS if name_of(call) == name and not NOT_SMOOTH.search(call)]:
        arrays = used_arrays(call)
        floats = {key: x for key, x in arrays.items() if x.dtype == "float64"}
        direction = {key: rng.normal(size=x.shape) for key, x in floats.items()}

        def total(moved, call=call, arrays=arrays):
            results = [np.asarray(y) if np.isscalar(y) else y for y in in_namespace(call, arrays | moved)]
            return sum([np.sin(y).sum() for y in results if y.dtype == "float64"], np.float64(0))

        ahead, behind = (
            {key: x + step * direction[key] for key, x in floats.items()} for step in (1e-6, -1e-6)
        )
        expected = (total(ahead) - total(behind)) / 2e-6
        backward = sum(np.sum(g * direction[key]) for key, g in func.grad(total)(floats).items())
        forward = func.jvp(total, [floats], [direction])[1]
        np.testing.assert_allclose([backward, forward], expected, 1e-5, 1e-6, err_msg=call)


@pytest.mark.parametrize("name", UFUNCS)
def test_a_ufunc(name):
    ufunc, compared = getattr(np, name), 0
    for names in (
        ("x", "y"),
        ("f", "f"),
        ("odd", "w"),
        ("j1", "j1"),
        ("b", "b"),
        ("a", "u"),
        ("u", "a"),
        ("f", "k"),
    ):
        operands = [(ARRAYS | {"j1": ARRAYS["j"] + 1})[key] for key in names[: ufunc.nin]]
        try:
            expected = leaves(ufunc(*operands))
        except (TypeError, ValueError):
            continue
        for found in func.jit(getattr(gnp, name))(*operands), getattr(gnp, name)(*operands):
            for ours, numpys in zip(leaves(found), expected, strict=True):
                assert_same(ours, numpys, f"{name} of {names}")
                compared += 1
    assert compared


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nextafter_is_exact(dtype, mode, rng):
    form, bits = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    edges = np.array(
        [0, form.smallest_subnormal, form.tiny, 2 * form.tiny, 4 * form.tiny, 1, form.max, np.inf], dtype
    )
    x = np.concatenate(
        [
            edges,
            -edges,
            np.frombuffer(rng.bytes(8000), dtype),
            rng.integers(99999, size=999).astype(bits).view(dtype),
        ]
    )
    with graphc.change_flags(mode=mode):
        for y in np.array([np.inf, -np.inf, 0, np.nan], dtype):
            np.testing.assert_array_equal(func.jit(np.nextafter)(x, y), np.nextafter(x, y), strict=True)


def test_every_function_is_compared():
    called = {eval(name, {"np": np}) for call in ALL_CALLS for name in re.findall(r"np\.[\w.]+(?=\()", call)}
    for ours, numpys in (gnp, np), (gnp.linalg, np.linalg), (gnp.fft, np.fft):
        functions = [name for name in ours.__all__ if name not in ("Array", "fft", "linalg", *UFUNCS)]
        assert [name for name in functions if getattr(numpys, name) not in called] == []


def test_the_array_api():
    assert [name for name in ARRAY_API if name not in gnp.__all__] == []
    assert set(gnp.fft.__all__) == set(np.fft.__all__)
    assert [name for name in LINALG if name not in gnp.linalg.__all__] == []

    def centred(x):
        xp = x.__array_namespace__()
        assert xp is gnp and xp.isdtype(x.dtype, "real floating") and xp.finfo(x).eps == 2.0**-52
        top = xp.sort(x - xp.mean(x), descending=True)
        return top + xp.zeros(x.shape, dtype=x.dtype, device=x.device), xp.argsort(x, descending=True)

    top, order = func.jit(centred)(np.array([1.0, 4.0, 1.0]))
    assert top.tolist() == [2, -1, -1] and order.tolist() == [1, 0, 2]


def test_outside_a_trace_the_functions_give_arrays():
    table = gnp.arange(3.0).at[[0, 0]].add(5)
    assert isinstance(table, np.ndarray) and table.tolist() == [10, 1, 2] and type(table.sum()) is np.float64
    assert func.jit(lambda i: table[i])(2) == 2
    assert gnp.sort(table, descending=True).tolist() == [10, 2, 1]
    assert isinstance(gnp.exp(graphc.tensor.dvector()), graphc.Tensor)


def test_with_floatx_float32_only_a_float64_makes_float64():
    def made(i, wide):
        halves = i / 2, gnp.where(i > 0, 1.0, 0.0), gnp.linspace(0, 1, 2), gnp.zeros(2) + np.arange(2)
        return halves, (gnp.zeros(2, np.float64), wide * i, i.astype("float64"))

    with graphc.change_flags(floatX="float32"):
        narrow, wide = func.jit(made)(np.arange(2), np.ones(2))
        assert gnp.ones(2).dtype == "float32"
    assert {x.dtype.name for x in narrow} == {"float32"} and {x.dtype.name for x in wide} == {"float64"}
