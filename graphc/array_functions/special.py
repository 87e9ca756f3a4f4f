"""The formulas of the ufuncs of `scipy.special`."""

import sys
from collections.abc import Callable
from math import inf, log, sqrt

import numpy as np

from graphc.array_functions.ufuncs import Formula, cbrt
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import bessel, incomplete, math, special
from graphc.ops.elemwise.math import eq, like, switch
from graphc.ops.elemwise.stable import log_erfc
from graphc.ops.layers.activations import xlogx, xlogy0


def _log_ndtr(x: Tensor) -> Tensor:
    scaled = x * like(sqrt(0.5), x)
    return switch(x > 0, math.log1p(-special.erfc(scaled) / 2), log_erfc(-scaled) - like(log(2), x))


def _logit(p: Tensor) -> Tensor:
    # Near a half, the quotient is near 1 and its logarithm loses digits.
    return switch(abs(p - like(0.5, p)) < like(0.25, p), 2 * math.arctanh(2 * p - 1), math.log(p / (1 - p)))


def _exprel(x: Tensor) -> Tensor:
    is_tiny = abs(x) < like(1e-8, x)
    return switch(is_tiny, 1 + x / 2, switch(eq(x, like(inf, x)), x, math.expm1(x) / switch(is_tiny, 1, x)))


def _keeping_nan(y: Tensor, value: Tensor) -> Tensor:
    return switch(math.isnan(y), y, value)


_SAME_NAMES = {
    special: "betaln erf erfc erfcinv erfcx erfinv gamma gammaln psi",
    incomplete: "betainc betaincinv gammainc gammaincc gammainccinv gammaincinv hyp2f1 ndtri_exp owens_t",
    bessel: "i0 i0e i1 i1e iv ive j0 j1 jv kve",
}
FORMULAS: dict[str, Callable[..., Tensor]] = {
    name: getattr(module, name) for module, names in _SAME_NAMES.items() for name in names.split()
}
FORMULAS |= {
    "cbrt": cbrt,
    "chdtrc": lambda k, x: incomplete.gammaincc(k / 2, x / 2),
    "chdtr": lambda k, x: incomplete.gammainc(k / 2, x / 2),
    "entr": lambda x: switch(x < 0, like(-inf, x), -xlogx(x)),
    "exp10": lambda x: like(10, x) ** x,
    "exp2": math.exp2,
    "expit": math.sigmoid,
    "expm1": math.expm1,
    "exprel": _exprel,
    "kv": lambda v, x: bessel.kve(v, x) * math.exp(-x),
    "log1p": math.log1p,
    "log_expit": lambda x: -math.softplus(-x),
    "log_ndtr": _log_ndtr,
    "logit": _logit,
    "ndtr": lambda x: special.erfc(x * like(-sqrt(0.5), x)) / 2,
    "ndtri": lambda p: special.erfcinv(2 * p) * like(-sqrt(2), p),
    "round": math.round_half_to_even,
    "xlog1py": lambda x, y: _keeping_nan(
        y, x * math.log1p(switch(eq(x, 0) & ((y <= -1) | math.isinf(y)), 0, y))
    ),
    "xlogy": lambda x, y: _keeping_nan(y, xlogy0(x, y)),
}


def formula_of(ufunc: np.ufunc) -> Formula | None:
    """The formula of a ufunc, if it is SciPy's and has one. Whoever holds such a ufunc has imported SciPy."""
    is_scipys = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return FORMULAS.get(ufunc.__name__) if is_scipys else None
