"""The special functions that likelihoods are full of. They work in float64, whatever their operand is."""

import functools
import math
from collections.abc import Callable

from graphc.ir.elementary import coefficients
from graphc.ir.elementary.exponential import exp
from graphc.ir.elementary.formats import FORMATS, bits, fma, polynomial
from graphc.ir.elementary.logarithm import log
from graphc.ir.expr import Expr
from graphc.ir.scalar import cast, constant, minimum, rarely, select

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
