"""`x ** y` as `2 ** (y * log2(x))`. The exponential magnifies errors, so its argument has extra digits."""

import math
from fractions import Fraction
from typing import NamedTuple

from graphc.ir.elementary import coefficients
from graphc.ir.elementary.exponential import scaled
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
)
from graphc.ir.elementary.logarithm import split_normal
from graphc.ir.expr import Expr
from graphc.ir.scalar import constant, equal, maximum, minimum, primitive, rarely, select


class _Pair(NamedTuple):
    """A sum whose head has half a float's digits, so that the product of two heads is exact."""

    head: Expr
    tail: Expr


def _head_digits(dtype: str) -> int:
    return (FORMATS[dtype].fraction + 1) // 2


def _head(x: Expr) -> Expr:
    form = FORMATS[x.dtype]
    return form.from_bits(bits(x) & (2**form.width - 2 ** (form.fraction + 1 - _head_digits(x.dtype))))


def _sum(large: Expr, *smaller: Expr) -> _Pair:
    """The sum of terms that are in order of falling magnitude."""
    head = _head(sum(smaller, large))
    return _Pair(head, sum(smaller, large - head))


def _constant(value: Fraction, dtype: str) -> _Pair:
    return _Pair(*[constant(part, dtype) for part in split(value, _head_digits(dtype), 2)])


def _product(a: _Pair, b: _Pair) -> tuple[Expr, Expr]:
    """The exact product of the heads, and the rest."""
    return a.head * b.head, fma(a.tail, b.head + b.tail, a.head * b.tail)


def _log2(x: Expr) -> _Pair:
    minus_k, f = split_normal(x)
    # As in `log`, log(1 + f) = 2 atanh(s). What the rounded s lacks follows from the exact remainder.
    divisor, reciprocal = _sum(constant(2, x.dtype), f), 1 / (f + 2)
    head = _head(f * reciprocal)
    s = _Pair(head, fma(-head, divisor.tail, fma(-head, divisor.head, f)) * reciprocal)
    whole = s.head + s.tail
    square = whole * whole
    series = square * square * polynomial(square, coefficients.LOG_PRECISE[x.dtype])
    factor = _sum(constant(3, x.dtype), head * head, fma(s.tail, head + whole, series))
    return _sum(-minus_k, *_product(_sum(*_product(s, factor)), _constant(2 / (3 * LN2), x.dtype)))


def _exp2(large: Expr, small: Expr) -> Expr:
    """`2 ** (large + small)`. Its one rounding that matters is the last, so exact results come out exact."""
    form = FORMATS[large.dtype]
    rounder = form.rounder + 2 * form.bias
    total = large + small
    rounded = minimum(maximum(total, -2 * form.bias), form.bias + 2) + rounder
    first, second = _product(_sum(large - (rounded - rounder), small), _constant(LN2, large.dtype))
    r, start = first + second, 1 + first
    rest = fma(r * r, polynomial(r, coefficients.EXP[large.dtype]), 1 - start + first + second)
    # Far outside the range, r is not small, and the scale alone decides.
    return scaled(select(abs(r) < 1, start + rest, 2), bits(rounded))


def _is_whole(x: Expr) -> Expr:
    return equal(primitive("trunc", x), x)


def pow(x: Expr, y: Expr) -> Expr | None:
    """`x ** y` for floats. The library takes denormal bases, and what is not finite or has no real result."""
    if x.dtype not in FORMATS:
        return None
    form = FORMATS[x.dtype]
    value = _exp2(*_product(_Pair(_head(y), y - _head(y)), _log2(abs(x))))
    is_zero = equal(bits(x), 0) & (y > 0)
    is_usual = (abs(x) >= 2.0 ** (1 - form.bias)) & (abs(x) < math.inf) & (abs(y) < 2.0**100)
    if sign_of(x) <= 0:
        is_usual &= (x > 0) | _is_whole(y)
        value = select(_is_whole(y * 0.5), value, flip_sign(value, sign_bit(x)))
    return rarely(~(is_usual | is_zero), select(is_zero, 0, value), "pow", x, y)
