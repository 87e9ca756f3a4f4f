"""The special functions, as scalar operations."""

from graphc.legacy.scalar_classes import scalar_names
from graphc.ops.elemwise import special

_CLASSES = {
    "Chi2SF": special.chi2sf, "Erf": special.erf, "Erfc": special.erfc, "Erfcinv": special.erfcinv,
    "Erfcx": special.erfcx, "Erfinv": special.erfinv, "Gamma": special.gamma, "GammaInc": special.gammainc,
    "GammaIncC": special.gammaincc, "GammaL": special.gammal, "GammaLn": special.gammaln,
    "GammaU": special.gammau, "I0": special.i0, "I1": special.i1, "Iv": special.iv, "J0": special.j0,
    "J1": special.j1, "Jv": special.jv, "Psi": special.psi, "TriGamma": special.tri_gamma,
}  # fmt: skip

_NAMES = scalar_names(_CLASSES, __name__)
globals().update(_NAMES)
__all__ = list(_NAMES)
