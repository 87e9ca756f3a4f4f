import mpmath
import numpy as np
import pytest
import scipy.special as sp

import graphc
import graphc.tensor as T
from graphc.gradient import NullTypeGradError

COUNT = 2000
EDGES = np.array([0, -0.0, 0.5, 1, 2, -0.5, -1, -2, np.inf, -np.inf, np.nan])


def between(low, high):
    return lambda rng: rng.uniform(low, high, COUNT)


def decades(low, high):
    return lambda rng: 10 ** rng.uniform(low, high, COUNT)


def whole(low, high):
    return lambda rng: rng.integers(low, high, COUNT).astype("float64")


GAMMA_REGIONS = [(between(0, 30), between(0, 50)), (decades(-12, 2), decades(-12, 3))]
BESSEL_REGIONS = [
    (whole(-5, 6), between(-60, 60)),
    (between(-30, 30), between(0, 60)),
    (between(0, 300), between(30, 700)),
    (between(0, 9), decades(-20, 2.8)),
]
#: For each function: its tolerance in docs/accuracy.md, whether it has zeros, and where it is sampled.
TABLE = {
    "erfc": (1e-13, False, [(between(-6, 26),)]),
    "erfcx": (1e-13, False, [(between(-26, 40),), (decades(-300, 300),)]),
    "erfinv": (1e-14, False, [(between(-1, 1),), (decades(-300, 0),)]),
    "erfcinv": (1e-14, False, [(between(0, 2),), (decades(-300, 0),)]),
    "gamma": (1e-13, False, [(between(-30, 170),), (decades(-300, 0),)]),
    "gammaln": (1e-13, True, [(between(-30, 30),), (decades(-300, 300),)]),
    "psi": (1e-11, True, [(between(-30, 30),), (decades(-300, 300),)]),
    "polygamma": (1e-11, True, [(whole(1, 5), between(-20, 0))]),
    "gammainc": (1e-12, False, GAMMA_REGIONS),
    "gammaincc": (1e-12, False, GAMMA_REGIONS),
    "i0": (1e-12, False, [(between(-40, 40),), (between(0, 700),)]),
    "i1": (1e-12, False, [(between(-40, 40),), (decades(-200, 2.8),)]),
    "j0": (1e-12, True, [(between(-100, 100),)]),
    "j1": (1e-12, True, [(between(-100, 100),)]),
    "iv": (1e-11, False, BESSEL_REGIONS),
    "jv": (1e-11, True, BESSEL_REGIONS),
}


@pytest.fixture(scope="module")
def native():
    """All functions of the table, compiled together. Those of one argument take the second."""
    a, x = T.dvectors(2)
    outputs = {name: getattr(T, name)(*[a, x][-len(row[2][0]) :]) for name, row in TABLE.items()}
    compiled = graphc.function([a, x], outputs, mode="FAST_RUN")
    return lambda name, *values: compiled(
        values[0] if len(values) == 2 else np.ones_like(values[0]), values[-1]
    )[name]


@pytest.mark.parametrize("name", TABLE)
def test_native_function_agrees_with_scipy(native, name, rng):
    tolerance, has_zeros, regions = TABLE[name]
    for region in regions:
        values = [draw(rng) for draw in region]
        absolute = tolerance if has_zeros else 1e-280
        np.testing.assert_allclose(native(name, *values), getattr(sp, name)(*values), tolerance, absolute)


@pytest.mark.parametrize("name", TABLE)
def test_native_function_agrees_with_scipy_at_poles_and_ends(native, name):
    orders = [0.0, 1, 2, np.nan] if name == "polygamma" else [0, 0.5, 1, 2, -1, np.nan]
    values = [grid.ravel() for grid in np.meshgrid(*[orders, EDGES][-len(TABLE[name][2][0]) :])]
    with np.errstate(all="ignore"):
        expected = getattr(sp, name)(*values)
    np.testing.assert_allclose(native(name, *values), expected, 1e-13, 1e-13)


def test_native_polygamma_keeps_its_digits_where_it_is_tiny(native, rng):
    n, x = whole(1, 30)(rng), decades(-3, 5)(rng)
    np.testing.assert_allclose(native("polygamma", n, x), sp.polygamma(n, x), 1e-13)


def test_native_gammaln_keeps_its_digits_near_its_zeros(native, rng):
    x = np.r_[
        rng.choice([1, 2], COUNT) + rng.choice([-1, 1], COUNT) * decades(-15, 0)(rng), np.arange(1, 25) / 2
    ]
    with mpmath.workprec(100):
        expected = [float(mpmath.loggamma(value)) for value in x]
    np.testing.assert_allclose(native("gammaln", x), expected, 2e-15)


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-14), ("float32", 6e-8)])
def test_native_tri_gamma_agrees_with_scipy(dtype, tolerance, rng):
    x = T.vector(dtype=dtype)
    values = np.r_[EDGES[:5], between(0, 30)(rng), decades(-18, 30)(rng), -0.5, np.inf, np.nan].astype(dtype)
    found = graphc.function([x], T.tri_gamma(x), "FAST_RUN")(values)
    np.testing.assert_allclose(found, sp.polygamma(1, values.astype("float64")), tolerance)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_native_incomplete_gamma_near_a_large_mean(native, name, rng):
    k = decades(2, 12)(rng)
    x = k + between(-4, 4)(rng) * np.sqrt(k)
    np.testing.assert_allclose(native(name, k, x), getattr(sp, name)(k, x), 1e-12)


def test_result_dtypes():
    f, i = T.fvector(), T.ivector()
    found = [T.erf(f), T.gammaln(i), T.polygamma(i, f), T.gammainc(f, f), T.gammainc(i, f), T.i0(f)]
    assert [y.dtype for y in found] == ["float32", "float64", "float32", "float32", "float64", "float32"]
    assert T.grad(T.psi(f).sum() + T.erf(f).sum() + T.gammainc(2, f).sum(), f).dtype == "float32"


def test_edges_of_the_gamma_distribution(mode):
    x = T.dvector()
    results = [T.chi2sf(x, 2), T.grad(T.chi2sf(x, 2).sum(), x), T.grad(T.gammainc(1, x[1]), x)]
    found = graphc.function([x], results, mode)([-1, 0, 2])
    np.testing.assert_allclose(found, [[1, 1, np.exp(-1)], [0, -0.5, -np.exp(-1) / 2], [0, 1, 0]])


@pytest.mark.parametrize("build", [T.jv, sp.kve])
def test_a_missing_gradient_says_so(build):
    k, x = T.dscalars(2)
    with pytest.raises(NullTypeGradError, match="not implemented"):
        T.grad(build(k, x), k)
    with pytest.raises(NullTypeGradError, match="not implemented"):
        T.Rop(build(k, x), k, x)


def test_gamma_of_a_small_whole_float32_is_exact(mode):
    x = T.fvector()
    assert graphc.function([x], T.gamma(x), mode)(range(1, 8)).tolist() == [1, 1, 2, 6, 24, 120, 720]
