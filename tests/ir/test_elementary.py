import functools
import re
from pathlib import Path

import mpmath
import numpy as np
import pytest
import scipy.special

import graphc
import graphc.tensor as T
from graphc.testing import fetch_seed

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])

MANUAL = (Path(__file__).parents[2] / "docs" / "accuracy.md").read_text()
#: The documented bound of each function, in units in the last place.
BOUNDS = {
    name: float(bound)
    for names, bound in re.findall(r"^\| (`.*`) \| ([\d.]+) ulp \|$", MANUAL, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}
NAMES = [name for name in BOUNDS if name not in ("pow", "arctan2")]
EXACT = {"exp2": lambda x: mpmath.power(2, x), "log2": lambda x: mpmath.log(x, 2), "pow": mpmath.power}


@functools.cache
def native(dtype, ndim=1):
    x = T.TensorType(dtype, [False] * ndim)()
    return graphc.function([x], {name: getattr(T, name)(x) for name in NAMES}, "FAST_RUN")


def special_values(dtype):
    info = np.finfo(dtype)
    limits = np.array([info.smallest_subnormal, info.tiny, info.eps, 1, 2, info.max], dtype)
    with np.errstate(over="ignore"):
        turning = np.r_[limits, np.log(limits), np.log2(limits), np.log(info.max) + np.log(limits[4])]
        values = np.r_[turning, np.nextafter(turning, np.inf), np.nextafter(turning, -np.inf), np.inf, np.nan]
    return np.r_[values, -values].astype(dtype)


@functools.cache
def arguments(dtype):
    """Special values, any bits, ranges that cover each reduction, and the floats nearest to n * pi / 2."""
    rng, count = np.random.default_rng(fetch_seed()), 20000 if dtype == "float32" else 400
    ranges = [rng.uniform(-reach, reach, count) for reach in (0.5, 1.5, 6, 110, 760, 7000, 3e7)]
    any_bits = rng.integers(0, 256, count * np.dtype(dtype).itemsize, "uint8").view(dtype)
    turns = np.r_[np.arange(count // 2), rng.integers(0, 2**24, count // 2)] * np.pi / 2
    return np.concatenate([special_values(dtype), any_bits, *[x.astype(dtype) for x in (*ranges, turns)]])


def errors(name, found, x, *others):
    """In units in the last place. Where the result is 0 or not finite, any other value has no bound."""
    with np.errstate(all="ignore"):
        wide = getattr(scipy.special if name == "erf" else np, name)(x.astype("float64"), *others)
        rounded = wide.astype(x.dtype)
        is_ordinary = np.isfinite(rounded) & (rounded != 0) & np.isfinite([x, *others]).all(0)
        unit = np.spacing(np.minimum(abs(rounded), np.finfo(x.dtype).max / 1.5)).astype("float64")
        error = abs(found - wide) / unit
        if x.dtype == "float64":
            exact = EXACT.get(name) or getattr(mpmath, name.replace("arc", "a"))
            with mpmath.workprec(100):
                for i in np.flatnonzero(is_ordinary):
                    error[i] = (
                        abs(exact(*[mpmath.mpf(v[i]) for v in (x, *others)]) - mpmath.mpf(found[i])) / unit[i]
                    )
    # At the very edge of underflow, the least denormal is as good as 0.
    is_zero = (rounded == 0) & (x != 0) & (abs(found) <= np.finfo(x.dtype).smallest_subnormal)
    is_same = ((found == rounded) | is_zero) & (np.signbit(found) == np.signbit(rounded))
    return np.where(is_ordinary, error, np.where(is_same | np.isnan(found) & np.isnan(rounded), 0, np.inf))


def bits(x):
    return np.where(np.isnan(x), np.nan, x).view(f"uint{8 * x.itemsize}")


@pytest.mark.parametrize("name", NAMES)
def test_native_error_is_within_the_documented_bound(name, dtype):
    x = arguments(dtype)
    error = errors(name, native(dtype)(x)[name], x)
    assert error.max() <= BOUNDS[name], f"at {x[error.argmax()]!r}"


def test_native_power_is_within_its_bound_and_exact_where_it_can_be(dtype, rng):
    a, b = T.vector(dtype=dtype), T.vector(dtype=dtype)
    power, info = graphc.function([a, b], a**b, "FAST_RUN"), np.finfo(dtype)
    x = np.r_[rng.uniform(0.5, 2, 3000), 2 ** rng.uniform(info.minexp, info.maxexp - 1, 1000)]
    y = rng.uniform(-1.2, 1.2, len(x)) * info.maxexp * rng.choice([0.01, 1, 1, 9], len(x)) / np.log2(x)
    edges = [0, info.smallest_subnormal, 0.5, 1, 2, 3, 1e20, info.max, np.inf, np.nan]
    bases, exponents = np.meshgrid(*[np.r_[edges, np.negative(edges)]] * 2)
    x, y = np.r_[x, bases.flat].astype(dtype), np.r_[y, exponents.flat].astype(dtype)
    assert errors("pow", power(x, y), x, y).max() <= BOUNDS["pow"]
    whole = [(base, k, base**k) for base in range(2, 1000) for k in range(53) if base**k < 2**info.nmant]
    x, y, expected = np.array(whole, dtype).T
    np.testing.assert_array_equal(power(x, y), expected)


def test_native_angle_of_a_point_is_within_its_bound(dtype, rng):
    a, b = T.vector(dtype=dtype), T.vector(dtype=dtype)
    grid = np.meshgrid(*[special_values(dtype)[::3].tolist() + [0.0, -0.0, np.inf, -np.inf]] * 2)
    with np.errstate(invalid="ignore"):
        y, x = [
            np.r_[rng.normal(size=2000), rng.choice(arguments(dtype), 2000), g.flat].astype(dtype)
            for g in grid
        ]
    found = graphc.function([a, b], T.arctan2(a, b), "FAST_RUN")(y, x)
    is_on_axis = (x == 0) | (y == 0)  # mpmath has no -0.
    np.testing.assert_array_equal(bits(found[is_on_axis]), bits(np.arctan2(y, x)[is_on_axis]))
    assert errors("arctan2", found[~is_on_axis], y[~is_on_axis], x[~is_on_axis]).max() <= BOUNDS["arctan2"]


def test_native_results_that_are_whole_numbers_are_exact(dtype):
    info, f = np.finfo(dtype), native(dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp).astype(dtype)
    tens = np.arange(11 if dtype == "float32" else 23)
    powers = np.ldexp(np.ones_like(twos), twos.astype(int))
    np.testing.assert_array_equal(f(twos)["exp2"], powers)
    np.testing.assert_array_equal(f(powers)["log2"], twos)
    np.testing.assert_array_equal(f(np.array([float(10 ** int(k)) for k in tens], dtype))["log10"], tens)
    assert [f(np.zeros(1, dtype))[name] for name in ("exp", "cos", "cosh")] == [1, 1, 1]


def test_native_bounded_functions_stay_bounded(dtype):
    found = native(dtype)(arguments(dtype))
    assert max(np.nanmax(abs(found[name])) for name in ("tanh", "erf", "sin", "cos")) == 1
    assert np.nanmin(found["cosh"]) == 1


def test_native_bits_are_the_same_in_a_body_a_tail_and_a_scalar(dtype, rng):
    x = rng.permutation(np.r_[special_values(dtype), rng.choice(arguments(dtype), 150)])
    body = native(dtype)(np.tile(x, 2))
    tails = [native(dtype)(x[start : start + 3]) for start in range(0, len(x), 3)]
    scalars = [native(dtype, ndim=0)(value) for value in x]
    for name in NAMES:
        for pieces in (tails, scalars):
            found = np.hstack([piece[name] for piece in pieces])
            np.testing.assert_array_equal(bits(found), bits(body[name][: len(x)]), name)


def test_native_shortcuts_for_a_known_sign_give_the_same_bits(dtype):
    x, values = T.vector(dtype=dtype), np.r_[arguments(dtype), np.arange(300, dtype=dtype) / 4]
    shortcuts = [T.exp(-abs(x)), T.exp2(-abs(x)), T.nnet.softplus(-abs(x))]
    found = graphc.function([x], shortcuts, "FAST_RUN")(values)
    plain = native(dtype)(-abs(values))
    expected = [plain["exp"], plain["exp2"], native(dtype)(plain["exp"])["log1p"]]
    np.testing.assert_array_equal(bits(np.array(found)), bits(np.array(expected)))
