"""Logarithms. Each splits its argument as `2 ** k * (1 + f)`, with `1 + f` between sqrt(1/2) and sqrt(2)."""

import math

from graphc.ir.elementary import coefficients
from graphc.ir.elementary.formats import FORMATS, LN2, LN10, bits, fma, polynomial, sign_of, split
from graphc.ir.expr import Expr
from graphc.ir.scalar import constant, equal, select

ROOT_HALF = math.sqrt(0.5)


def _log1p_near_zero(f: Expr) -> Expr:
    # log(1 + f) = 2 s + s^3 P(s^2), and 2 s = f - s f. So the rounding of s touches only a small term.
    s = f / (f + 2)
    square = s * s
    return fma(-s, fma(square, polynomial(square, [-c for c in coefficients.LOG[f.dtype]]), f), f)


def _exponent_field(x: Expr) -> Expr:
    """The bits of `2 ** k`, for a normal `x`."""
    form = FORMATS[x.dtype]
    return (bits(x) + (form.bits_of(1) - form.bits_of(ROOT_HALF))) & form.bits_of(-math.inf)


def _negated_exponent(field: Expr, dtype: str, excess: Expr | int = 0) -> Expr:
    """`excess - k` as a float. Times a negative constant, 0 becomes -0, which a sum leaves alone."""
    form = FORMATS[dtype]
    whole = 2.0**form.fraction
    return excess + (whole + form.bias) - form.from_bits(field >> form.fraction | form.bits_of(whole))


def split_normal(x: Expr, excess: Expr | int = 0) -> tuple[Expr, Expr]:
    """`excess - k` and `f`, for a positive normal `x`."""
    form, field = FORMATS[x.dtype], _exponent_field(x)
    return _negated_exponent(field, x.dtype, excess), form.from_bits(bits(x) - field + form.bits_of(1)) - 1


def _split(x: Expr) -> tuple[Expr, Expr]:
    """`-k` and `log(1 + f)`."""
    form = FORMATS[x.dtype]
    is_denormal = x < 2.0 ** (1 - form.bias)
    normal = select(is_denormal, x * 2.0**form.fraction, x)
    minus_k, f = split_normal(normal, select(is_denormal, constant(form.fraction, x.dtype), 0))
    return minus_k, _log1p_near_zero(f)


def _inside_domain(x: Expr, value: Expr) -> Expr:
    """`value` where `x` is positive and finite, and elsewhere what any logarithm of `x` is."""
    outside = select(equal(x, 0), constant(-math.inf, x.dtype), math.nan)
    return select(x > 0, select(x < math.inf, value, x), outside)


def log(x: Expr) -> Expr:
    """The natural logarithm."""
    minus_k, rest = _split(x)
    return _inside_domain(x, fma(minus_k, float(-LN2), rest))


def log2(x: Expr) -> Expr:
    """The binary logarithm. It is exact for powers of 2."""
    minus_k, rest = _split(x)
    return _inside_domain(x, fma(rest, float(1 / LN2), -minus_k))


def log10(x: Expr) -> Expr:
    """The decimal logarithm. It is exact for powers of 10."""
    minus_k, rest = _split(x)
    high, low = split(LN2 / LN10, FORMATS[x.dtype].fraction - 11, 2)
    return _inside_domain(x, fma(minus_k, -high, fma(rest, float(1 / LN10), minus_k * -low)))


def log1p(x: Expr) -> Expr:
    """`log(1 + x)`. The rounded sum only chooses `k`: `f` is `x / 2 ** k - (1 - 1 / 2 ** k)`."""
    form = FORMATS[x.dtype]
    if x.op == "call" and x.name == "exp" and sign_of(x.args[0]) < 0:
        # As in softplus: x lies between 0 and 1, so k is 0 or 1. The bits are the same.
        is_halved = x + 1 >= 2 * ROOT_HALF
        rest = _log1p_near_zero(select(is_halved, fma(x, 0.5, -0.5), x))
        return rest + select(is_halved, constant(float(LN2), x.dtype), 0)
    field = _exponent_field(x + 1)
    scaled = form.from_bits(bits(x) - field + form.bits_of(1))
    # 4 / 2 ** k is a normal number for every k.
    four_over_power = form.from_bits(form.bits_of(4) + form.bits_of(1) - field)
    rest = _log1p_near_zero(scaled - fma(four_over_power, -0.25, 1))
    return _inside_domain(x + 1, fma(_negated_exponent(field, x.dtype), float(-LN2), rest))
