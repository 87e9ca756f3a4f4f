"""The elementwise functions that are not ufuncs, and the comparisons of whole arrays."""

import numpy as np

from graphc.array_functions.table import (
    ArrayLike,
    Operand,
    Unsupported,
    also_named,
    as_operand,
    floating,
    in_double,
    in_numpy,
    promoted,
)
from graphc.array_functions.ufuncs import isfinite
from graphc.graph.dtypes import float_dtypes, integer_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.complex import parts
from graphc.ops.convert import constant, is_complex
from graphc.ops.elemwise import bessel, math
from graphc.ops.elemwise.math import eq, like, switch
from graphc.ops.reductions import reduce
from graphc.ops.shapes.shape import extents


def _ufunc(ufunc: np.ufunc, *operands: ArrayLike) -> Tensor:
    """A ufunc of operands among which is a variable."""
    return ufunc(*operands)


@in_numpy
def clip(
    a: Operand,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: Unsupported = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Tensor:
    """`a`, kept between the bounds that are given. Where they cross, the upper one wins."""
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("min and max are other names for a_min and a_max. Give only one pair.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype in integer_dtypes:
        # A Python integer beyond the dtype's range bounds nothing.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    a, *bounds = promoted(a, *[bound for bound in (low, high) if bound is not None])
    if low is not None:
        a = math.maximum(a, bounds[0])
    return a if high is None else math.minimum(a, bounds[-1])


@in_numpy
def round(a: Operand, decimals: int = 0, out: Unsupported = None) -> Tensor:
    """`a` rounded to so many decimals. A half goes to the even neighbour."""
    if a.dtype in integer_dtypes and decimals >= 0:
        return a
    if decimals == 0:
        return _ufunc(np.rint, a)
    x = floating(a)
    scale = like(10.0 ** abs(decimals), x)
    rounded = math.round(x * scale) / scale if decimals > 0 else math.round(x / scale) * scale
    return math.cast(rounded, a.dtype)


also_named("around", round)


@in_numpy
def fix(x: Operand, out: Unsupported = None) -> Tensor:
    """`x` rounded towards 0."""
    return _ufunc(np.trunc, x)


@in_numpy
def nan_to_num(
    x: Operand,
    copy: Unsupported = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tensor:
    """`x` with numbers in place of NaN and the infinities, by default 0 and the largest floats."""
    if is_complex(x):
        return parts.complex(*[nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag)])
    if x.dtype not in float_dtypes:
        return x
    largest = np.finfo(x.dtype).max
    given = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    for_nan, above, below = (math.cast(as_operand(value), x.dtype) for value in given)
    return switch(math.isnan(x), for_nan, switch(math.isinf(x), switch(x > 0, above, below), x))


@in_numpy
def isposinf(x: Operand, out: Unsupported = None) -> Tensor:
    """Where `x` is plus infinity."""
    return math.isinf(x) & (x > 0)


@in_numpy
def isneginf(x: Operand, out: Unsupported = None) -> Tensor:
    """Where `x` is minus infinity."""
    return math.isinf(x) & (x < 0)


@in_numpy
def sinc(x: Operand) -> Tensor:
    """`sin(pi * x) / (pi * x)`, which is 1 at 0."""
    dtype = floating(x).dtype
    angle = in_double(x) * np.float64(np.pi)
    # Near 0 the series gives the derivatives, whose terms would cancel.
    is_small = abs(angle) < np.float64(1e-3)
    series = 1 - math.sqr(angle) / 6 * (1 - math.sqr(angle) / 20)
    return math.cast(switch(is_small, series, math.sin(angle) / switch(is_small, 1, angle)), dtype)


@in_numpy
def i0(x: Operand) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return bessel.i0(floating(x))


@in_numpy
def real(val: Operand) -> Tensor:
    """The real part."""
    return parts.real(val)


@in_numpy
def real_if_close(a: Operand, tol: float = 100) -> Tensor:
    """`a`, which must be real already: the dtype of a result cannot depend on values."""
    if is_complex(a):
        raise TypeError("The dtype of a result cannot depend on values. Use np.real.")
    return a


@in_numpy
def imag(val: Operand) -> Tensor:
    """The imaginary part."""
    return parts.imag(val)


@in_numpy
def isreal(x: Operand) -> Tensor:
    """Where the imaginary part is 0."""
    return eq(parts.imag(x), 0)


@in_numpy
def iscomplex(x: Operand) -> Tensor:
    """Where the imaginary part is not 0."""
    return math.neq(parts.imag(x), 0)


@in_numpy
def angle(z: Operand, deg: bool = False) -> Tensor:
    """The angle from the positive real axis."""
    radians = parts.angle(z) if is_complex(z) else _ufunc(np.arctan2, 0, z)
    return math.rad2deg(radians) if deg else radians


@in_numpy
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    x, y, relative, absolute, _ = promoted(a, b, rtol, atol, 1.0)
    close = eq(x, y) | ((abs(x - y) <= absolute.real + relative.real * abs(y)) & isfinite(y))
    return close | (math.isnan(x) & math.isnan(y)) if equal_nan else close


@in_numpy
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return reduce.all(isclose(a, b, rtol, atol, equal_nan))


@in_numpy
def array_equal(a1: Operand, a2: Operand, equal_nan: bool = False) -> Tensor:
    """Whether two arrays have one shape and the same elements."""
    if a1.ndim != a2.ndim:
        return constant(False)
    # Shapes that differ are no error, so only the part that both have is compared.
    common = tuple(slice(math.minimum(m, n)) for m, n in zip(extents(a1), extents(a2)))
    x, y = a1[common], a2[common]
    same = eq(x, y) | (math.isnan(x) & math.isnan(y)) if equal_nan else eq(x, y)
    return reduce.all(eq(a1.shape, a2.shape)) & reduce.all(same)
