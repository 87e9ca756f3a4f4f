"""The incomplete gamma and beta functions, their inverses, and two more integrals.

Their derivatives in the shape parameters have no closed form. Each is a sum along a further axis, made of
ordinary Ops, so it is vector code and has derivatives of its own.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from graphc import ir
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ops.control.gradient_control import disconnected_grad
from graphc.ops.elemwise.by_scipy import SciPyFunction, by_scipy
from graphc.ops.elemwise.math import (
    cast,
    eq,
    exp,
    expm1,
    isinf,
    like,
    log,
    log1p,
    lt,
    maximum,
    minimum,
    nan_unless,
    sqr,
    sqrt,
    switch,
)
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.elemwise.special import betaln, erf, gamma, gammaln, psi, row, scipy_function
from graphc.ops.reductions.cumulative import Recurrence, cumprod
from graphc.ops.shapes.create import arange, zeros_like
from graphc.ops.shapes.join import join

# A double exponential rule for an integral from 0 to infinity (Mori and Sugihara, 2001). It suits a smooth
# integrand that falls on a scale of 1, and at least exponentially.
_STEPS = np.arange(-28, 36) / 8
_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_WEIGHTS = _NODES * (1 + np.exp(-_STEPS)) / 8
#: The series of `hyp2f1` is differentiated in at most this many terms.
MAX_TERMS = 100_000


def _integral(integrand: Callable[..., Tensor], width: Tensor, *parameters: Tensor) -> Tensor:
    """That of `integrand(t, *parameters)` from 0 to infinity, or for a negative `width` from minus that."""
    width = disconnected_grad(width)
    terms = integrand(width[..., None] * _NODES, *[x[..., None] for x in parameters])
    return (terms * _WEIGHTS).sum(-1) * abs(width)


# The gamma functions


def _gamma_density(k: Tensor, x: Tensor, regularised: bool = True) -> Tensor:
    """The integrand `x ** (k - 1) * exp(-x)`, over `gamma(k)` if `regularised`."""
    # The terms of the exponent cancel, so they are added in float64.
    dtype, k, x = x.dtype, cast(k, "float64"), cast(x, "float64")
    finite = minimum(x, np.finfo("float64").max)
    exponent = (k - 1) * log(switch(eq(k, 1) & eq(x, 0), 1, finite)) - x
    if not regularised:
        return cast(exp(exponent), dtype)
    # For a large k and an x near it, float64 is too short too. Stirling's series cancels them analytically.
    is_central = (k > 100) & (abs(x - k) < k / 2)
    excess = switch(is_central, x - k, 0) / k
    series = (1 - (1 - 2 / (7 * k * k)) / (30 * k * k)) / (12 * k)
    central = (k - 1) * log1p(excess) - k * excess - log(k * like(math.tau, k)) / 2 - series
    return cast(exp(switch(is_central, central, exponent - gammaln(k))), dtype)


def _shape_ratio(k: Tensor, x: Tensor) -> Tensor:
    """The derivative of `gammainc` in `k`, over that in `x`.

    It is an integral over `t = log(s / x)`, on the side of `x` where the integrand falls. Below `x`, that is
    taken for `k + 1`, since for a small `k` it falls too slowly (DLMF 8.8.5).
    """
    dtype, k, x = x.dtype, cast(k, "float64"), cast(x, "float64")
    is_inside = ~(eq(x, 0) | isinf(x))
    x = switch(is_inside, x, 1)
    is_below = x < k + 1
    shape = switch(is_below, k + 1, k)
    centred = log(x) - psi(shape)

    def integrand(t: Tensor, shape: Tensor, x: Tensor, centred: Tensor) -> Tensor:
        return (centred + t) * exp((shape - x) * t - x * (expm1(t) - t))

    tail = _integral(integrand, switch(is_below, -1, 1) / (abs(shape - x) + sqrt(x)), shape, x, centred)
    return cast(switch(is_inside, x * switch(is_below, (centred + x * tail) / k, -tail), 0), dtype)


def _share_by_shape(k: Tensor, x: Tensor) -> Tensor:
    """The derivative of `gammainc` in `k`."""
    dtype, k, x = x.dtype, cast(k, "float64"), cast(x, "float64")
    return cast(_shape_ratio(k, x) * _gamma_density(k, switch(eq(x, 0), 1, x)), dtype)


def _incomplete_gamma_reference(k: np.ndarray, x: np.ndarray, is_lower: bool) -> np.ndarray:
    """A share of `gamma(k)`. In a tail, where either factor may leave the range, it is a series instead."""
    k, x = np.asarray(k, "float64"), np.asarray(x, "float64")
    total = np.ones(())
    for j in range(170 if is_lower else 100, 0, -1):
        total = 1 + total * (x / (k + j) if is_lower else (k - j) / x)
    tail = total * np.exp(k * np.log(x) - x - np.log(k if is_lower else x))
    is_tail = (k > 0) & np.isfinite(k + x) & (x < 0.8 * k if is_lower else x > 2 * k + 100)
    share = scipy_function("gammainc" if is_lower else "gammaincc")(k, x)
    return np.where(is_tail, tail, share * scipy_function("gamma")(k))


def _unregularised(name: str, sign: int) -> Elemwise:
    """A row for the integral of the integrand below `x` if `sign` is 1, or above `x` if it is -1."""
    return row(
        name,
        lambda g, z, k, x: g * (z * psi(k) + sign * gamma(k) * _share_by_shape(k, x)),
        lambda g, z, k, x: g * sign * _gamma_density(k, x, regularised=False),
        reference=functools.partial(_incomplete_gamma_reference, is_lower=sign > 0),
    )


def _chi2sf(x: Expr, k: Expr) -> Expr:
    return ir.select(k > 0, ir.call("gammaincc", k / 2, ir.maximum(x, 0) / 2), math.nan)


gammainc = row(
    "gammainc", lambda g, z, k, x: g * _share_by_shape(k, x), lambda g, z, k, x: g * _gamma_density(k, x)
)
gammaincc = row(
    "gammaincc", lambda g, z, k, x: -g * _share_by_shape(k, x), lambda g, z, k, x: -g * _gamma_density(k, x)
)
gammal, gammau = _unregularised("gammal", 1), _unregularised("gammau", -1)
chi2sf = row(
    "chi2sf",
    lambda g, z, x, k: switch(lt(x, 0), 0, -g * _gamma_density(k / 2, x / 2) / 2),
    lambda g, z, x, k: -g * _share_by_shape(k / 2, maximum(x, 0) / 2) / 2,
    reference=lambda x, k: np.where(k > 0, scipy_function("chdtrc")(k, np.maximum(x, 0)), np.nan),
    element=_chi2sf,
)


def _gamma_quantile(name: str, sign: int) -> Elemwise:
    """A row for the inverse in `x` of `gammainc` if `sign` is 1, or of `gammaincc` if it is -1."""
    return row(
        name, lambda g, z, k, p: -g * _shape_ratio(k, z), lambda g, z, k, p: g * sign / _gamma_density(k, z)
    )


gammaincinv, gammainccinv = _gamma_quantile("gammaincinv", 1), _gamma_quantile("gammainccinv", -1)

# The beta functions. Their rules work in float64.


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    left, right = switch(eq(a, 1) & eq(x, 0), 1, x), switch(eq(b, 1) & eq(x, 1), 0, x)
    return exp((a - 1) * log(left) + (b - 1) * log1p(-right) - betaln(a, b))


def _beta_ratio(position: int, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """The derivative of `betainc` in the parameter at `position`, over that in `x`.

    As for the gamma function, it is an integral over the log odds below `x`, for `a + 1` (DLMF 8.17.20).
    Above the mode, the parameters swap their roles.
    """
    is_inside = ~(eq(x, 0) | eq(x, 1))
    x = switch(is_inside, x, like(0.5, x))
    is_low = x * (a + b + 2) < a + 1

    def ordered(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        return switch(is_low, first, second), switch(is_low, second, first)

    # The logarithms are centred for `a + 1`, so they are the derivatives of the logarithm of its density.
    own = (log(x) - psi(a + is_low), log1p(-x) - psi(b + ~is_low))[position] + psi(a + b + 1)
    is_first = ~is_low if position else is_low
    (a, b), (x, y) = ordered(a, b), ordered(x, 1 - x)

    def integrand(
        t: Tensor, a: Tensor, b: Tensor, x: Tensor, y: Tensor, own: Tensor, is_first: Tensor
    ) -> Tensor:
        # How far the logarithms of `x` and of `y` move, without cancellation.
        shift = log1p(switch(x < y, x, y) * expm1(switch(x < y, t, -t)))
        of_x, of_y = switch(x < y, t - shift, -shift), switch(x < y, -shift, -t - shift)
        return (own + switch(is_first, of_x, of_y)) * exp((a + 1) * of_x + b * of_y)

    width = -1 / (abs((a + 1) * y - b * x) + sqrt((a + b + 1) * x * y))
    tail = _integral(integrand, width, a, b, x, y, own, is_first)
    ratio = x * y * (own - 1 / (a + b) + x * (a + b) * tail) / a
    return switch(is_inside, switch(is_low, ratio, -ratio), 0)


def _beta_by_shape(position: int, g: Tensor, z: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return g * (
        _beta_ratio(position, a, b, x) * _beta_density(a, b, switch(eq(x, 0) | eq(x, 1), like(0.5, x), x))
    )


betainc = by_scipy(
    "betainc",
    functools.partial(_beta_by_shape, 0),
    functools.partial(_beta_by_shape, 1),
    lambda g, z, a, b, x: g * _beta_density(a, b, x),
)
betaincinv = by_scipy(
    "betaincinv",
    lambda g, z, a, b, p: -g * _beta_ratio(0, a, b, z),
    lambda g, z, a, b, p: -g * _beta_ratio(1, a, b, z),
    lambda g, z, a, b, p: g / _beta_density(a, b, z),
)

# The normal quantile of a logarithm, Owen's T, and the hypergeometric function

ndtri_exp = by_scipy("ndtri_exp", lambda g, z, y: g * exp(y + sqr(z) / 2) * like(math.tau**0.5, y))
owens_t = by_scipy(
    "owens_t",
    lambda g, z, h, a: g * exp(sqr(h) / -2) * erf(a * h * like(0.5**0.5, h)) / like(-2 * math.tau**0.5, h),
    lambda g, z, h, a: g * exp(sqr(h) * (1 + sqr(a)) / -2) / ((1 + sqr(a)) * like(math.tau, h)),
)


def _hyp2f1_by_parameter(
    g: Tensor, z: Tensor, a: Tensor, b: Tensor, c: Tensor, x: Tensor, is_c: bool
) -> Tensor:
    """The partial in `b` or in `c`, from the series. It is NaN where that is too long, or cancels.

    For a negative `x` the series is that of `hyp2f1(a, c - b, c, x / (x - 1))`, by DLMF 15.8.1.
    """
    is_negative = x < 0
    factor, b, x = (
        switch(is_negative, (1 - x) ** -a, 1),
        switch(is_negative, c - b, b),
        switch(is_negative, x / (x - 1), x),
    )
    needed = (45 + 3 * (abs(a) + abs(b) + maximum(-c, 0))) / -log(x) + maximum(-c, 0) + 4
    is_short = (x < 1) & (needed < MAX_TERMS)
    count = cast(join(0, switch(is_short, needed, 0).flatten(), np.ones(1)).max(), "int64")
    n = arange(count, dtype="float64")
    a, b, c, x, is_turned = (each[..., None] for each in (a, b, c, x, is_negative))
    # Each term is the one before it times a ratio. The recurrence needs no division by a factor that is 0.
    by_b = (a + n) * x / ((c + n) * (n + 1))
    ratios = by_b * (b + n)
    slopes = switch(is_turned, by_b, 0) - ratios / (c + n) if is_c else switch(is_turned, -by_b, by_b)
    before = cumprod(join(-1, zeros_like(ratios[..., :1]) + 1, ratios[..., :-1]), -1)
    terms = Recurrence(ratios.ndim - 1)(before * slopes, ratios)
    total = terms.sum(-1)
    keeps_digits = abs(terms).sum(-1) * factor < 1e7 * (abs(total) * factor + abs(z))
    return g * nan_unless(is_short & keeps_digits, total * factor)


hyp2f1: SciPyFunction = by_scipy(
    "hyp2f1",
    lambda g, z, a, b, c, x: _hyp2f1_by_parameter(g, z, b, a, c, x, is_c=False),
    functools.partial(_hyp2f1_by_parameter, is_c=False),
    functools.partial(_hyp2f1_by_parameter, is_c=True),
    lambda g, z, a, b, c, x: g * (a * b / c * hyp2f1(a + 1, b + 1, c + 1, x)),
)
