"""The bits of floats, and the small tools that all the elementary functions share.

Everything stays in the operand's width and in what AVX2 offers: no conversion between integers and
floats, and no arithmetic shift.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from graphc.ir.expr import Expr
from graphc.ir.scalar import bitcast, constant, primitive


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    dtype: str
    unsigned: str
    width: int
    #: The number of bits below the exponent field.
    fraction: int
    bias: int

    @property
    def rounder(self) -> float:
        """Adding this to a small number rounds it to an integer, which the lowest bits then hold."""
        return 1.5 * 2.0**self.fraction

    def bits_of(self, value: float) -> int:
        """The bits of a number."""
        return bits(constant(value, self.dtype)).value

    def from_bits(self, value: Expr) -> Expr:
        """The float that has these bits."""
        return bitcast(value, self.dtype)


FORMATS = {
    "float32": Format("float32", "uint32", 32, 23, 127),
    "float64": Format("float64", "uint64", 64, 52, 1023),
}

LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877")
HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755")


def bits(x: Expr) -> Expr:
    """A float's bits, as an unsigned integer."""
    return bitcast(x, FORMATS[x.dtype].unsigned)


def sign_bit(x: Expr) -> Expr:
    """A float's bits without all but its sign."""
    return bits(x) & (1 << FORMATS[x.dtype].width - 1)


def flip_sign(x: Expr, sign: Expr) -> Expr:
    """`x`, negated where the bits `sign` hold a sign."""
    return bitcast(bits(x) ^ sign, x.dtype)


def fma(a: Any, b: Any, c: Any) -> Expr:
    """`a * b + c`. Whether the product is rounded depends on the machine."""
    return primitive("fma", a, b, c)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The polynomial with these coefficients, from the constant term up."""
    if len(coefficients) > 5:
        # Even and odd terms make two chains that run side by side.
        square = x * x
        return fma(polynomial(square, coefficients[1::2]), x, polynomial(square, coefficients[::2]))
    total = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def split(value: Fraction, digits: int, count: int) -> list[float]:
    """`count` floats that add up to `value`. All but the last have at most `digits` bits.

    Their products with a small integer are therefore exact, with or without a fused multiply-add.
    """
    parts = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(value)[1] - digits)
        parts.append(float(round(value / unit) * unit))
        value -= Fraction(parts[-1])
    return [*parts, float(value)]


def subtract_multiple(x: Expr, n: Expr, parts: Sequence[float]) -> Expr:
    """`x - n * sum(parts)`, without cancellation."""
    for part in parts:
        x = fma(n, -part, x)
    return x


def sign_of(x: Expr, depth: int = 4) -> int:
    """1 if the form of `x` shows that it is never below 0, -1 if never above, else 0. It may be NaN."""
    if x.op == "const":
        return 1 if x.value >= 0 else -1
    if x.op == "abs" or (x.op == "call" and x.name == "exp"):
        return 1
    if depth == 0 or x.op not in ("neg", "mul", "div", "add"):
        return 0
    first, last = (sign_of(arg, depth - 1) for arg in (x.args[0], x.args[-1]))
    if x.op == "neg":
        return -first
    if x.op == "add":
        return first if first == last else 0
    if x.op == "div":
        # A divisor that is never below 0 may still be -0.
        return first * last if x.args[1].value else 0
    a, b = x.args
    return 1 if a is b else -1 if -a is b or -b is a else first * last
