"""The special functions, as scalar operations."""

from graphc.legacy.scalar_classes import scalar_names
from graphc.ops.elemwise import bessel, incomplete, special

_CLASSES = {
    "Chi2SF": incomplete.chi2sf, "Erf": special.erf, "Erfc": special.erfc, "Erfcinv": special.erfcinv,
    "Erfcx": special.erfcx, "Erfinv": special.erfinv, "Gamma": special.gamma, "GammaInc": incomplete.gammainc,
    "GammaIncC": incomplete.gammaincc, "GammaL": incomplete.gammal, "GammaLn": special.gammaln,
    "GammaU": incomplete.gammau, "I0": bessel.i0, "I1": bessel.i1, "Iv": bessel.iv, "J0": bessel.j0,
    "J1": bessel.j1, "Jv": bessel.jv, "Psi": special.psi, "TriGamma": special.tri_gamma,
}  # fmt: skip

_NAMES = scalar_names(_CLASSES, __name__)
globals().update(_NAMES)
__all__ = list(_NAMES)
