"""The inverses of the circular functions, which are all angles, and of the hyperbolic ones."""

import math

from graphc.ir.elementary import coefficients
from graphc.ir.elementary.formats import FORMATS, HALF_PI, LN2, flip_sign, fma, polynomial, sign_bit, split
from graphc.ir.elementary.logarithm import log1p
from graphc.ir.expr import Expr
from graphc.ir.scalar import constant, equal, maximum, primitive, rarely, select

#: From here on, 1 is lost beside a square.
LARGE = 2.0**28


def _angle(y: Expr, x: Expr) -> Expr:
    """The angle of the point `(x, y)`, for `y >= 0`: some eighths of a turn, and an arctangent up to 1/2."""
    side, dtype = abs(x), x.dtype
    is_flat, is_steep = y + y <= side, y > side + side

    def by_slope(flat: Expr, diagonal: Expr, steep: Expr) -> Expr:
        return select(is_flat, flat, select(is_steep, steep, diagonal))

    t = by_slope(y, y - side, -side) / by_slope(side, y + side, y)
    eighths = by_slope(*[constant(count, dtype) for count in range(3)])
    eighths, t = select(equal(sign_bit(x), 0), eighths, 4 - eighths), flip_sign(t, sign_bit(x))
    high, low = split(HALF_PI / 2, FORMATS[dtype].fraction - 2, 2)
    square = t * t
    rest = fma(t * square, polynomial(square, coefficients.ATAN[dtype]), eighths * low)
    return fma(eighths, high, t + rest)


def _other_side(x: Expr) -> Expr:
    """`sqrt(1 - x * x)`."""
    return primitive("sqrt", select(abs(x) < 0.5, fma(-x, x, 1), (1 - x) * (1 + x)))


def atan(x: Expr) -> Expr:
    """The arctangent."""
    return flip_sign(_angle(abs(x), constant(1, x.dtype)), sign_bit(x))


def asin(x: Expr) -> Expr:
    """The arcsine."""
    return flip_sign(_angle(abs(x), _other_side(x)), sign_bit(x))


def acos(x: Expr) -> Expr:
    """The arccosine."""
    return _angle(_other_side(x), x)


def atan2(y: Expr, x: Expr) -> Expr:
    """The angle of a point. The library takes the origin, and points so far out that a sum could overflow."""
    reach = maximum(abs(x), abs(y))
    is_usual = (reach > 0) & (reach < 2.0 ** FORMATS[x.dtype].bias)
    return rarely(~is_usual, flip_sign(_angle(abs(y), x), sign_bit(y)), "atan2", y, x)


def _log_of_sum(x: Expr, excess: Expr) -> Expr:
    """`log1p(excess)`, where `1 + excess` is `x` plus a root that tends to `x`."""
    is_large = x > LARGE
    return log1p(select(is_large, x - 1, excess)) + select(is_large, constant(float(LN2), x.dtype), 0)


def asinh(x: Expr) -> Expr:
    """The magnitude is `log(|x| + sqrt(x * x + 1))`."""
    excess = abs(x) + x * x / (1 + primitive("sqrt", fma(x, x, 1)))
    return flip_sign(_log_of_sum(abs(x), excess), sign_bit(x))


def acosh(x: Expr) -> Expr:
    """`log(x + sqrt(x * x - 1))`."""
    t = select(x < 1, math.nan, x - 1)
    return _log_of_sum(x, t + primitive("sqrt", fma(t, t, t + t)))


def atanh(x: Expr) -> Expr:
    """The magnitude is `log((1 + |x|) / (1 - |x|)) / 2`."""
    twice = select(abs(x) > 1, math.nan, abs(x) + abs(x))
    return flip_sign(log1p(fma(twice, abs(x) / (1 - abs(x)), twice)) * 0.5, sign_bit(x))
