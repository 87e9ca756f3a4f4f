"""Special functions: more rows of the table in `math.py`, with SciPy as their reference.

Their docstrings are in `docstrings.py`. DLMF is NIST's Digital Library of Mathematical Functions.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphc import ir
from graphc.graph.gradient_types import grad_not_implemented, grad_undefined
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ir.builder import Element
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.math import cast, eq, exp, inv, like, log, log1p, lt, minimum, neq, sqr, switch
from graphc.ops.elemwise.op import SCALAR_OPS, Elemwise, Partial, Reference, Typing, elemwise

#: The slope of erf at 0.
ERF_SLOPE = 2 / math.sqrt(math.pi)


def scipy_function(name: str) -> Callable[..., np.ndarray]:
    """A function of `scipy.special` in float64. SciPy is imported at the first call."""

    def reference(*values: ArrayLike) -> np.ndarray:
        import scipy.special  # noqa: PLC0415

        return getattr(scipy.special, name)(*[np.asarray(value, "float64") for value in values])

    return reference


def _row(
    name: str,
    *partials: Partial,
    reference: Reference | None = None,
    element: Element | None = None,
    typing: Typing = rules.floating,
) -> Elemwise:
    """A row whose rules see every input in the result's dtype. By default SciPy and C know it by `name`."""

    def on_floats(partial: Partial) -> Partial:
        return lambda g, z, *inputs: partial(g, z, *[cast(x, z.dtype) for x in inputs])

    return elemwise(name, typing, reference or scipy_function(name), element, *map(on_floats, partials))


def _not_implemented(name: str, position: int) -> Callable[..., Any]:
    """The partial in a parameter, such as an order. It is a null gradient, and no tensor."""
    return lambda g, z, *inputs: grad_not_implemented(name, position, inputs[position])


def _at_order(name: str, family: str, order: int, partial: Partial, reference: Reference | None) -> Elemwise:
    """A row that is the function `family` at a fixed order."""
    return _row(name, partial, reference=reference, element=functools.partial(ir.call, family, order))


# Error functions


def _gaussian(x: Tensor) -> Tensor:
    return exp(-sqr(x))


def _erfcx_slope(x: Tensor) -> Tensor:
    """`2 * x * erfcx(x) - 2 / sqrt(pi)`. That cancels for a large `x`, where DLMF 7.12.1 takes over."""
    dtype, x = x.dtype, cast(x, "float64")
    is_large = x > 15
    near, step = switch(is_large, 0, x), sqr(inv(switch(is_large, x, 15))) / -2
    *coefficients, last = np.cumprod(np.arange(1.0, 17, 2))
    series = functools.reduce(lambda total, c: total * step + c, coefficients[::-1], like(last, x))
    slope = like(ERF_SLOPE, x)
    return cast(switch(is_large, slope * step * series, 2 * near * erfcx(near) - slope), dtype)


erf = _row("erf", lambda g, z, x: g * like(ERF_SLOPE, z) * _gaussian(x))
erfc = _row("erfc", lambda g, z, x: g * like(-ERF_SLOPE, z) * _gaussian(x))
erfcx: Elemwise = _row("erfcx", lambda g, z, x: g * _erfcx_slope(x))
erfinv = _row("erfinv", lambda g, z, x: g * like(1 / ERF_SLOPE, z) * exp(sqr(z)))
# Here exp(z * z) would magnify the rounding of z up to 1,400 times. z is above 30 only where x is 0.
erfcinv = _row("erfcinv", lambda g, z, x: g * like(-1 / ERF_SLOPE, z) * erfcx(minimum(z, 30)) / x)

# The gamma function and its logarithm's derivatives


def _polygamma_reference(n: np.ndarray, x: np.ndarray) -> np.ndarray:
    """SciPy's `n! * zeta(n + 1, x)`, or a series where zeta underflows although the product fits."""
    s, x = np.asarray(n, "float64") + 1, np.asarray(x, "float64")
    found, is_lost = scipy_function("polygamma")(n, x), (x > 1) & (x < math.inf) & (x**-s < 1e-290)
    if not is_lost.any():
        return found
    # The sum of (1 + k / x) ** -s: its first terms, and the Euler-Maclaurin formula for the others.
    count = 2000
    end = x + count
    rest = end / (s - 1) + 0.5 + s / end / 12 - s * (s + 1) * (s + 2) / end**3 / 720
    total = sum(np.exp(-s * np.log1p(k / x)) * (rest if k == count else 1) for k in range(count + 1))
    series = (-1) ** s * scipy_function("gamma")(s) * x ** (-s / 2) * total * x ** (-s / 2)
    return np.where(is_lost & (s > 1), series, found)


def _undefined_in_order(g: Tensor, z: Tensor, n: Tensor, x: Tensor) -> Any:
    return grad_undefined("polygamma", 0, n, "The order is a whole number.")


def _gamma(x: Expr) -> Expr:
    return ir.cast(ir.call("tgamma", ir.cast(x, "float64")), x.dtype)


gamma = _row("gamma", lambda g, z, x: g * z * psi(x), element=_gamma)
gammaln = _row("gammaln", lambda g, z, x: g * psi(x))
psi: Elemwise = _row("psi", lambda g, z, x: g * tri_gamma(x))
_tri_gamma = functools.partial(scipy_function("polygamma"), 1)
tri_gamma: Elemwise = _at_order("tri_gamma", "polygamma", 1, lambda g, z, x: g * polygamma(2, x), _tri_gamma)
polygamma: Elemwise = _row(
    "polygamma",
    _undefined_in_order,
    lambda g, z, n, x: g * polygamma(n + 1, x),
    reference=_polygamma_reference,
    typing=lambda _, dtype: rules.floating(dtype, dtype),
)

# Incomplete gamma functions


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
    return _row(
        name,
        _not_implemented(name, 0),
        lambda g, z, k, x: g * sign * _gamma_density(k, x, regularised=False),
        reference=functools.partial(_incomplete_gamma_reference, is_lower=sign > 0),
    )


def _chi2sf(x: Expr, k: Expr) -> Expr:
    return ir.select(k > 0, ir.call("gammaincc", k / 2, ir.maximum(x, 0) / 2), math.nan)


gammainc = _row("gammainc", _not_implemented("gammainc", 0), lambda g, z, k, x: g * _gamma_density(k, x))
gammaincc = _row("gammaincc", _not_implemented("gammaincc", 0), lambda g, z, k, x: -g * _gamma_density(k, x))
gammal, gammau = _unregularised("gammal", 1), _unregularised("gammau", -1)
chi2sf = _row(
    "chi2sf",
    lambda g, z, x, k: switch(lt(x, 0), 0, -g * _gamma_density(k / 2, x / 2) / 2),
    _not_implemented("chi2sf", 1),
    reference=lambda x, k: np.where(k > 0, scipy_function("chdtrc")(k, np.maximum(x, 0)), np.nan),
    element=_chi2sf,
)

# Bessel functions


def _bessel_reference(name: str, v: ArrayLike, x: np.ndarray) -> np.ndarray:
    """SciPy's, which gives up at a tiny `x`. There the first term of the series has all the digits."""
    v, x = np.asarray(v, "float64"), np.asarray(x, "float64")
    half = abs(x / 2) ** (v / 2)
    first = half * scipy_function("rgamma")(v + 1) * half * np.sign(x) ** v
    is_tiny = (x / 2 != 0) & (abs(x) < 1e-20) & (abs(v) < 100) & ((v >= 0) | (v != np.floor(v)))
    return np.where(is_tiny, first, scipy_function(name)(v, x))


def _bessel(name: str, sign: int) -> Elemwise:
    """A row whose slope is half the sum, or by `sign` the difference, of the neighbouring orders."""

    def partial(g: Tensor, z: Tensor, v: Tensor, x: Tensor) -> Tensor:
        v, x = cast(v, "float64"), cast(x, "float64")
        # v - 1 would round away a small order, which dominates at a small x. See DLMF 10.6 and 10.29.
        is_small = lt(abs(v), 0.5) & neq(v, 0)
        row = SCALAR_OPS[name]
        above, below = row(v + 1, x) * sign, row(switch(is_small, 0, v - 1), x)
        slope = switch(is_small, above + v * switch(eq(x, 0), math.inf, z / x), below / 2 + above / 2)
        return g * cast(slope, z.dtype)

    reference = functools.partial(_bessel_reference, name)
    return _row(name, _not_implemented(name, 0), partial, reference=reference)


def _i1_partial(g: Tensor, z: Tensor, x: Tensor) -> Tensor:
    return g * (i0(x) / 2 + iv(2, x) / 2)


iv, jv = _bessel("iv", 1), _bessel("jv", -1)
# SciPy's own i0 and i1 overflow before their results do.
i0: Elemwise = _at_order("i0", "iv", 0, lambda g, z, x: g * i1(x), lambda x: _bessel_reference("iv", 0, x))
i1: Elemwise = _at_order("i1", "iv", 1, _i1_partial, lambda x: _bessel_reference("iv", 1, x))
j0: Elemwise = _at_order("j0", "jv", 0, lambda g, z, x: -g * j1(x), None)
j1: Elemwise = _at_order("j1", "jv", 1, lambda g, z, x: g * (j0(x) - jv(2, x)) / 2, None)
