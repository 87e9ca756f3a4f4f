import numpy as np
import scipy.special as sp

import graphc.tensor as T
from tests.cases import Case, floats


def each(names, low, high, dtype, **options):
    """One case for several functions of one argument, which SciPy knows by the same names."""
    return Case(
        f"{'_'.join(names)}_{dtype}",
        lambda x: [getattr(T, name)(x) for name in names],
        [floats(11, low=low, high=high, dtype=dtype)],
        lambda x: [getattr(sp, name)(x) for name in names],
        dtype=dtype,
        **options,
    )


def scipys(names, values, order=1, **options):
    """One case for some of SciPy's ufuncs, which take variables too."""

    def call(*operands):
        return [getattr(sp, name)(*operands) for name in names.split()]

    return Case(names.replace(" ", "_"), call, values, call, order=order, **options)


def incomplete_gammas(k, x):
    lower, upper = sp.gammainc(k, x), sp.gammaincc(k, x)
    return [lower, upper, lower * sp.gamma(k), upper * sp.gamma(k), sp.chdtrc(k, x)]


CASES = [
    each(["erf", "erfc", "erfcx", "erfinv", "erfcinv"], 0.1, 0.8, "float64", order=3),
    each(["erf", "erfc", "erfcx", "erfinv", "gammaln", "psi", "i0", "j1"], 0.4, 0.7, "float32", order=1),
    each(["gamma", "gammaln", "psi"], 0.5, 4, "float64", order=3),
    Case(
        "polygamma",
        lambda n, x: [T.polygamma(n, x), T.tri_gamma(x)],
        [np.arange(5), floats(5, low=1, high=4)],
        lambda n, x: [sp.polygamma(n, x), sp.polygamma(1, x)],
    ),
    Case(
        "bessel_at_zero_and_around",
        lambda x: [T.i0(x), T.i1(x), T.j0(x), T.j1(x)],
        [np.array([-3, -0.5, 0, 1, 4])],
        lambda x: [sp.i0(x), sp.i1(x), sp.j0(x), sp.j1(x)],
        order=3,
    ),
    Case(
        "bessel_of_any_order",
        lambda v, x: [T.iv(v, x), T.jv(v, x)],
        [floats(9, low=-2, high=4), floats(9, low=1, high=5, seed=1)],
        lambda v, x: [sp.iv(v, x), sp.jv(v, x)],
        wrt=[1],
    ),
    Case(
        "incomplete_gamma",
        lambda k, x: [T.gammainc(k, x), T.gammaincc(k, x), T.gammal(k, x), T.gammau(k, x), T.chi2sf(x, k)],
        [floats(9, low=0.3, high=5), floats(9, low=0.5, high=7, seed=1)],
        incomplete_gammas,
        order=1,
    ),
    scipys("gammaincinv gammainccinv", [floats(3, low=0.3, high=5), floats(3, low=0.1, high=0.9, seed=1)]),
    scipys("betainc betaincinv", [*floats(2, 3, low=0.5, high=5), floats(3, low=0.1, high=0.9)]),
    scipys("ndtri_exp", [np.array([-900, -3, -0.1])], order=2),
    scipys("i0e i1e", [floats(5)], order=2),
    scipys("ive owens_t", [floats(3, low=0, high=3), floats(3, low=0.5, high=9, seed=1)]),
    scipys("kve", [floats(3), floats(3, low=0.5, high=9, seed=1)], wrt=[1], order=2),
    scipys("hyp2f1", [*floats(3, 3, low=0.5, high=3), np.array([-2, 0.1, 0.6])]),
]
