"""The exponential, and what is made from it. Each splits its argument as `n * log(2) + r`."""

from graphc.ir.elementary import coefficients
from graphc.ir.elementary.formats import (
    FORMATS,
    LN2,
    bits,
    flip_sign,
    fma,
    polynomial,
    sign_bit,
    sign_of,
    split,
    subtract_multiple,
)
from graphc.ir.expr import Expr
from graphc.ir.scalar import maximum, minimum, select

LOG2_E = float(1 / LN2)
#: A result that may be denormal is scaled in two steps, one of them by this power of 2. It is odd so that
#: both forms of `exp` have even offsets, and round ties alike.
HEADROOM = 63


def _reduce(x: Expr, offset: int, is_binary: bool = False) -> tuple[Expr, Expr]:
    """Bits that end in `n + offset`, and `r`. If `is_binary`, the argument is `x * log(2)`."""
    form = FORMATS[x.dtype]
    rounder = form.rounder + offset
    if is_binary:
        rounded = x + rounder
        return bits(rounded), (x - (rounded - rounder)) * float(LN2)
    rounded = fma(x, LOG2_E, rounder)
    return bits(rounded), subtract_multiple(x, rounded - rounder, split(LN2, form.fraction - 11, 2))


def _exp_near_zero(r: Expr, scale: float = 1) -> Expr:
    tail = polynomial(r, [c * scale for c in coefficients.EXP[r.dtype]])
    return fma(fma(tail, r, scale), r, scale)


def scaled(value: Expr, exponent: Expr) -> Expr:
    """`value * 2 ** n`, where the bits `exponent` end in `n + 2 * bias`. It may be denormal."""
    form = FORMATS[value.dtype]
    half = exponent >> 1 << form.fraction
    return value * form.from_bits(half) * form.from_bits((exponent << form.fraction) - half)


def exp(x: Expr, is_binary: bool = False) -> Expr:
    """`e ** x`, or if `is_binary` then `2 ** x`."""
    form = FORMATS[x.dtype]
    unit = 1 if is_binary else float(LN2)
    # Each lower limit makes a factor exactly 0, since an underflow is slow on some processors.
    if sign_of(x) < 0:
        # Nothing can overflow, so one of the two factors is a constant. The bits are the same.
        offset = form.bias + HEADROOM
        exponent, r = _reduce(maximum(x, -offset * unit), offset, is_binary)
        return _exp_near_zero(r, 2.0**-HEADROOM) * form.from_bits(exponent << form.fraction)
    offset = 2 * form.bias
    exponent, r = _reduce(minimum(maximum(x, -offset * unit), (form.bias + 2) * unit), offset, is_binary)
    return scaled(_exp_near_zero(r), exponent)


def exp2(x: Expr) -> Expr:
    """`2 ** x`."""
    return exp(x, is_binary=True)


def _quarter_expm1(x: Expr) -> Expr:
    """A quarter of `expm1(x)` for `x` above -40, which stays finite wherever `cosh(x)` does."""
    form = FORMATS[x.dtype]
    exponent, r = _reduce(minimum(x, (form.bias + 2.25) * float(LN2)), form.bias - 2)
    scale = form.from_bits(exponent << form.fraction)
    return fma(scale, fma(r * r, polynomial(r, coefficients.EXP[x.dtype]), r), scale - 0.25)


def _unless_tiny(x: Expr, value: Expr) -> Expr:
    """`value` of a function that starts as `x`, with denormals and the sign of 0 kept."""
    return select(abs(x) < 2.0**-60, x, value)


def expm1(x: Expr) -> Expr:
    """`e ** x - 1`."""
    return _unless_tiny(x, _quarter_expm1(maximum(x, -40)) * 4)


def sinh(x: Expr) -> Expr:
    """With `t = expm1(|x|)`, the magnitude is `(t + t / (t + 1)) / 2`."""
    quarter = _quarter_expm1(abs(x))
    return _unless_tiny(x, flip_sign(fma(quarter, 2, quarter / fma(quarter, 2, 0.5)), sign_bit(x)))


def cosh(x: Expr) -> Expr:
    """With `h = exp(|x|) / 2`, it is `h + 1 / (4 * h)`."""
    half = fma(_quarter_expm1(abs(x)), 2, 0.5)
    return maximum(half + 0.25 / half, 1)


def tanh(x: Expr) -> Expr:
    """With `h = expm1(2 * |x|) / 2`, the magnitude is `h / (h + 1)`."""
    form = FORMATS[x.dtype]
    magnitude = minimum(abs(x), 20)
    rounder = form.rounder + form.bias
    rounded = fma(magnitude, 2 * LOG2_E, rounder)
    # One part of log(2) is enough: where n is large, the result hardly depends on r.
    half_r = fma(rounded - rounder, float(-LN2 / 2), magnitude)
    tail = polynomial(half_r, [c * 2 ** (k + 1) for k, c in enumerate(coefficients.EXP[x.dtype])])
    scale = form.from_bits(bits(rounded) << form.fraction)
    h = fma(scale, fma(half_r * half_r, tail, half_r), fma(scale, 0.5, -0.5))
    return flip_sign(h / (h + 1), sign_bit(x))


def erf(x: Expr) -> Expr:
    """The error function: a polynomial below 1, and above it 1 less a multiple of `exp(-x * x)`."""
    magnitude = minimum(abs(x), 6)
    square = magnitude * magnitude
    near = fma(magnitude, polynomial(square, coefficients.ERF_NEAR[x.dtype]), magnitude)
    far = fma(exp(-square), polynomial(magnitude - 1.5, coefficients.ERF_FAR[x.dtype]), 1)
    return flip_sign(select(magnitude < 1, near, far), sign_bit(x))
