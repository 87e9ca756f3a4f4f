"""The special functions that likelihoods are full of. They work in float64, whatever their operand is."""

import functools
import math
from collections.abc import Callable

from graphc.ir.elementary import coefficients
from graphc.ir.elementary.exponential import erf, exp
from graphc.ir.elementary.formats import FORMATS, bits, fma, polynomial
from graphc.ir.elementary.logarithm import log
from graphc.ir.expr import Expr
from graphc.ir.scalar import cast, constant, equal, minimum, primitive, rarely, select

#: The Bernoulli numbers B2, B4 and so on, by their index.
BERNOULLI = {
    2: 1 / 6,
    4: -1 / 30,
    6: 1 / 42,
    8: -1 / 30,
    10: 5 / 66,
    12: -691 / 2730,
    14: 7 / 6,
    16: -3617 / 510,
}
#: From here on, those are enough for Stirling's series and its derivatives.
ASYMPTOTIC = 10
_ONE = constant(1, "float64")


def _in_float64(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return functools.wraps(function)(lambda x: cast(function(cast(x, "float64")), x.dtype))


def _if_positive(x: Expr, value: Expr, name: str, *orders: Expr) -> Expr:
    """`value` for a positive `x` whose square is a normal number. The library takes the others."""
    return rarely(~((x > 1e-150) & (x < 1e150)), value, name, *orders, x)


@_in_float64
def gammaln(x: Expr) -> Expr:
    """Stirling's series for a large `x`. A small one moves by whole steps to `2 + t`, with `|t| <= 1/2`."""
    rounder, is_large = FORMATS[x.dtype].rounder, x >= ASYMPTOTIC
    small = minimum(x, ASYMPTOTIC)
    whole = small + rounder - rounder
    t = small - whole
    # gamma(x) is gamma(2 + t) times these factors, or if x is below 2 + t, over them.
    factors = select(whole < 1, fma(x, x, x), select(whole < 2, x, 1))
    for step in range(2, ASYMPTOTIC):
        factors = factors * select(whole > step, t + step, 1)
    logarithm = log(select(is_large, x, factors))
    near = fma(t, polynomial(t, coefficients.GAMMALN[x.dtype]), select(whole < 2, 0 - logarithm, logarithm))
    inverse = 1 / x
    series = polynomial(inverse * inverse, [b / (k * (k - 1)) for k, b in BERNOULLI.items()])
    far = fma(x - 0.5, logarithm - 1, fma(series, inverse, (math.log(math.tau) - 1) / 2))
    return _if_positive(x, select(is_large, far, near), "gammaln")


def _move_up(x: Expr, is_squared: bool) -> tuple[Expr, Expr]:
    """A large `x + n`, and the sum of `1 / (x + k)`, or of its square, for `k` below `n`."""
    small = minimum(x, ASYMPTOTIC)
    numerator, denominator = _ONE, small * small if is_squared else small
    for k in range(1, ASYMPTOTIC):
        term = (small + k) * (small + k) if is_squared else small + k
        numerator, denominator = fma(numerator, term, denominator), denominator * term
    return select(x < ASYMPTOTIC, x + ASYMPTOTIC, x), select(x < ASYMPTOTIC, numerator / denominator, 0)


@_in_float64
def psi(x: Expr) -> Expr:
    """The derivative of `gammaln`."""
    large, skipped = _move_up(x, is_squared=False)
    inverse = 1 / large
    series = polynomial(inverse * inverse, [b / k for k, b in BERNOULLI.items()])
    return _if_positive(x, log(large) - fma(fma(series, inverse, 0.5), inverse, skipped), "psi")


@_in_float64
def _trigamma(x: Expr) -> Expr:
    large, skipped = _move_up(x, is_squared=True)
    inverse = 1 / large
    series = polynomial(inverse * inverse, list(BERNOULLI.values()))
    value = fma(fma(fma(series, inverse, 0.5), inverse, 1), inverse, skipped)
    return _if_positive(x, value, "polygamma", _ONE)


def polygamma(order: Expr, x: Expr) -> Expr | None:
    """The derivative of `psi`, if `order` is the constant 1."""
    return _trigamma(x) if order.value == 1 else None


def _erfcx_of_magnitude(x: Expr) -> Expr:
    """`(1 + 2 |x|) * erfcx(|x|)` hardly changes between 0 and infinity, so one polynomial fits it."""
    u = minimum(abs(x), 1e20) / (minimum(abs(x), 1e20) + 4)
    return fma(u, polynomial(u - 0.5, coefficients.ERFCX[x.dtype]), 1) * 0.5 / (abs(x) + 0.5)


def _times_gaussian(value: Expr, x: Expr, sign: int) -> Expr:
    """`value * exp(sign * x * x)`. That would magnify the rounding of the square, so it has two parts."""
    x = minimum(abs(x), 28)
    head = FORMATS[x.dtype].from_bits(bits(x) & (2**64 - 2**27))
    rest = (x - head) * (x + head) * sign
    return value * polynomial(rest, [1, 1, 1 / 2, 1 / 6]) * exp(head * head * sign)


@_in_float64
def erfc(x: Expr) -> Expr:
    """`1 - erf(x)`."""
    tail = _times_gaussian(_erfcx_of_magnitude(x), x, -1)
    return select(x < 0, 2 - tail, tail)


@_in_float64
def erfcx(x: Expr) -> Expr:
    """`exp(x * x) * erfc(x)`."""
    tail = _erfcx_of_magnitude(x)
    return select(x < 0, _times_gaussian(_ONE * 2, x, 1) - tail, tail)


def _inverse(middle: Expr, rest: Expr) -> Expr:
    """The `x >= 0` with `erf(x) == middle` and `erfc(x) == rest`, of which the smaller is exact.

    It takes Halley's method from the start of the series, or in the tail from Abramowitz and Stegun 26.2.22.
    """
    slope = math.sqrt(math.pi) / 2
    near = (
        middle * slope * polynomial(middle * middle * slope**2, [1, 1 / 3, 7 / 30, 127 / 630, 4369 / 22680])
    )
    for _ in range(2):
        newton = (erf(near) - middle) * exp(near * near) * slope
        near = near - newton / fma(near, newton, 1)
    target = log(rest)
    t = primitive("sqrt", (math.log(2) - target) * 2)
    far = (t - fma(t, 0.27061, 2.30753) / polynomial(t, [1, 0.99229, 0.04481])) * math.sqrt(0.5)
    for _ in range(2):
        scaled = _erfcx_of_magnitude(far)
        excess = fma(far, far, target) - log(scaled)
        far = far - excess * scaled * slope / (1 - excess * (0.5 - far * scaled * slope))
    return select(
        middle <= 0.5, select(middle < 1e-9, middle * slope, near), select(equal(rest, 0), math.inf, far)
    )


@_in_float64
def erfinv(y: Expr) -> Expr:
    """The inverse of `erf`."""
    size = _inverse(abs(y), 1 - abs(y))
    return select(y < 0, -size, select(equal(y, 0), y, size))


@_in_float64
def erfcinv(y: Expr) -> Expr:
    """The inverse of `erfc`."""
    size = _inverse(abs(1 - y), minimum(y, 2 - y))
    return select(y > 1, -size, size)
