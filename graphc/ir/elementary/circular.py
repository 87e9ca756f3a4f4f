"""Sine, cosine and tangent. All split `|x|` as `n * pi / 2 + r`, which a kernel then does once."""

from graphc.ir.elementary import coefficients
from graphc.ir.elementary.formats import (
    FORMATS,
    HALF_PI,
    bits,
    flip_sign,
    fma,
    polynomial,
    sign_bit,
    split,
    subtract_multiple,
)
from graphc.ir.expr import Expr
from graphc.ir.scalar import equal, rarely, select

#: How many bits `n` may have. Larger arguments go to the math library.
QUADRANT_BITS = {"float32": 12, "float64": 24}


def _sine_and_cosine(x: Expr) -> tuple[Expr, Expr]:
    form = FORMATS[x.dtype]
    rounded = fma(abs(x), float(1 / HALF_PI), form.rounder)
    parts = split(HALF_PI, form.fraction + 1 - QUADRANT_BITS[x.dtype], 4)
    r = subtract_multiple(abs(x), rounded - form.rounder, parts)
    square = r * r
    sine = fma(r * square, polynomial(square, coefficients.SIN[x.dtype]), r)
    cosine = fma(square, polynomial(square, coefficients.COS[x.dtype]), 1)

    def turned(n: Expr) -> Expr:
        """`sin(n * pi / 2 + r)`."""
        return flip_sign(select(equal(n & 1, 0), sine, cosine), (n & 2) << form.width - 2)

    return flip_sign(turned(bits(rounded)), sign_bit(x)), turned(bits(rounded) + 1)


def _unless_huge(name: str, x: Expr, value: Expr) -> Expr:
    return rarely(abs(x) > 1.5 * 2 ** QUADRANT_BITS[x.dtype], value, name, x)


def sin(x: Expr) -> Expr:
    """The sine."""
    return _unless_huge("sin", x, _sine_and_cosine(x)[0])


def cos(x: Expr) -> Expr:
    """The cosine."""
    return _unless_huge("cos", x, _sine_and_cosine(x)[1])


def tan(x: Expr) -> Expr:
    """The tangent."""
    sine, cosine = _sine_and_cosine(x)
    return _unless_huge("tan", x, sine / cosine)
