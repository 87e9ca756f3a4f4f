"""The formula of each of NumPy's ufuncs. It gets its operands in the dtypes that NumPy computes in."""

from collections.abc import Callable
from math import log

import numpy as np
from numpy._core.umath import clip  # type: ignore[attr-defined]

from graphc.graph.dtypes import continuous_dtypes, float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.complex.parts import conj
from graphc.ops.elemwise import math, stable
from graphc.ops.elemwise.math import cast, eq, like, switch
from graphc.ops.elemwise.scaling import ldexp
from graphc.ops.linalg.products import matmul
from graphc.ops.shapes.shape import expand_dims

#: It gives a tuple if the ufunc has several results.
Formula = Callable[..., Tensor | tuple[Tensor, ...]]


def isfinite(x: Tensor) -> Tensor:
    """Where `x` is neither infinite nor NaN."""
    return ~(math.isinf(x) | math.isnan(x))


def _unchanged(x: Tensor) -> Tensor:
    return x


def _rounding(op: Callable[[Tensor], Tensor]) -> Formula:
    # Through a float, a large integer would lose digits.
    return lambda x: op(x) if x.dtype in float_dtypes else x


def _logical(op: Callable[..., Tensor]) -> Formula:
    return lambda *operands: op(*[cast(x, "bool") for x in operands])


def _reciprocal(x: Tensor) -> Tensor:
    return math.inv(x) if x.dtype in continuous_dtypes else switch(eq(abs(x), 1), x, like(0, x))


def _signbit(x: Tensor) -> Tensor:
    # The reciprocal tells -0.0 from 0.0.
    return (x < 0) | (math.inv(x) < 0)


def copysign(x: Tensor, y: Tensor) -> Tensor:
    """The magnitude of the float `x` with the sign of the float `y`."""
    return switch(math.xor(_signbit(x), _signbit(y)), -x, x)


def nextafter(x: Tensor, y: Tensor) -> Tensor:
    """The float next to `x` on the way to `y`, by the method of Rump, Zimmermann, Boldo and Melquiond."""
    form = np.finfo(x.dtype)
    unit, least, most = float(form.eps) / 2, float(form.smallest_subnormal), like(float(form.max), x)
    sign, share = switch(y > x, like(1, x), like(-1, x)), like(unit * (1 + 2 * unit), x)
    # The step of a small number would be denormal, and lose its last digits.
    scale = switch(abs(x) < like(least / unit / unit, x), like(1 / unit, x), like(1, x))
    normal = (x * scale + sign * (abs(x * scale) * share)) / scale
    moved = switch(abs(x) < like(least / unit, x), x + sign * like(least, x), normal)
    moved = switch(math.isinf(x), -sign * most, switch(eq(moved, 0), x * like(0, x), moved))
    return switch(eq(x, y) | math.isnan(y), y, moved)


def _fmod(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype in float_dtypes:
        return copysign(abs(x) % abs(y), x)
    remainder = x % y
    return switch(math.neq(remainder, 0) & math.xor(remainder < 0, x < 0), remainder - y, remainder)


def _modf(x: Tensor) -> tuple[Tensor, Tensor]:
    whole = math.trunc(x)
    return switch(math.isinf(x), 0, x - whole), whole


def cbrt(x: Tensor) -> Tensor:
    """The real cube root, in float64."""
    x = cast(x, "float64")
    root = copysign(abs(x) ** like(1 / 3, x), x)
    # A Newton step removes the error that the rounding of 1 / 3 leaves.
    return switch(eq(x, 0) | math.isinf(x), root, root - (root - x / math.sqr(root)) / 3)


def _logaddexp2(x: Tensor, y: Tensor) -> Tensor:
    is_first = x >= y
    larger, smaller = switch(is_first, x, y), switch(is_first, y, x)
    distance = switch(math.isinf(larger) & eq(x, y), 0, smaller - larger)
    return larger + math.log1p(math.exp2(distance)) / like(log(2), x)


def _ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    return ldexp(cast(x, "float64"), cast(exponent, "float64"))


def _power_of_two(count: Tensor) -> Tensor:
    """`2 ** count`, or 0 for a count by which all bits are shifted out."""
    is_inside = (count >= 0) & (count < 8 * np.dtype(count.dtype).itemsize)
    return like(2, count) ** switch(is_inside, count, like(0, count)) * is_inside


def _right_shift(x: Tensor, count: Tensor) -> Tensor:
    # The divisor is negative if it has wrapped into the sign bit.
    divisor = _power_of_two(count)
    return switch(divisor > 0, x // divisor, switch(x < 0, ~like(0, x), like(0, x)))


def _vecdot(x: Tensor, y: Tensor) -> Tensor:
    x = conj(x)
    return matmul(expand_dims(x, -2), expand_dims(y, -1))[..., 0, 0] if max(x.ndim, y.ndim) > 1 else x @ y


_SAME_NAMES = """add arccos arccosh arcsin arcsinh arctan arctan2 arctanh cos cosh deg2rad divide divmod exp
    exp2 expm1 invert isinf isnan log log10 log1p log2 maximum minimum rad2deg sin sinh sqrt tan tanh"""
_BY_NAME: dict[str, Formula] = {name: getattr(math, name) for name in _SAME_NAMES.split()}
_BY_NAME |= {
    "absolute": math.abs_,
    "bitwise_and": math.and_,
    "bitwise_or": math.or_,
    "bitwise_xor": math.xor,
    "cbrt": cbrt,
    "ceil": _rounding(math.ceil),
    "conjugate": conj,
    "copysign": copysign,
    "degrees": math.rad2deg,
    "equal": math.eq,
    "fabs": math.abs_,
    "float_power": math.pow,
    "floor": _rounding(math.floor),
    "floor_divide": math.int_div,
    "fmax": lambda x, y: switch(math.isnan(y) | (x >= y), x, y),
    "fmin": lambda x, y: switch(math.isnan(y) | (x <= y), x, y),
    "fmod": _fmod,
    "greater": math.gt,
    "greater_equal": math.ge,
    "heaviside": lambda x, at_zero: switch(eq(x, 0), at_zero, math.maximum(math.sgn(x), 0)),
    "hypot": math.hypot,
    "isfinite": isfinite,
    "ldexp": _ldexp,
    "left_shift": lambda x, count: x * _power_of_two(count),
    "less": math.lt,
    "less_equal": math.le,
    "logaddexp": stable.logaddexp,
    "logaddexp2": _logaddexp2,
    "logical_and": _logical(math.and_),
    "logical_not": _logical(math.invert),
    "logical_or": _logical(math.or_),
    "logical_xor": _logical(math.xor),
    "matmul": matmul,
    "matvec": lambda m, v: matmul(m, expand_dims(v, -1))[..., 0],
    "modf": _modf,
    "multiply": math.mul,
    "negative": math.neg,
    "nextafter": nextafter,
    "not_equal": math.neq,
    "positive": _unchanged,
    "power": math.pow,
    "radians": math.deg2rad,
    "reciprocal": _reciprocal,
    "remainder": math.mod,
    "right_shift": _right_shift,
    "rint": math.round_half_to_even,
    "sign": math.sgn,
    "signbit": _signbit,
    "square": math.sqr,
    "subtract": math.sub,
    "trunc": _rounding(math.trunc),
    "vecdot": _vecdot,
    "vecmat": lambda v, m: matmul(expand_dims(conj(v), -2), m)[..., 0, :],
}
#: An older NumPy lacks some of the names.
FORMULAS: dict[np.ufunc, Formula] = {
    getattr(np, name): formula for name, formula in _BY_NAME.items() if hasattr(np, name)
}
# What an ndarray's own `clip` calls.
FORMULAS[clip] = lambda x, low, high: math.minimum(math.maximum(x, low), high)
