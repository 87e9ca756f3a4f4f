"""The error and gamma functions: more rows of the table in `math.py`, with SciPy as their reference.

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
from graphc.ir.elementary.special import ASYMPTOTIC, BERNOULLI
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.math import (
    cast,
    exp,
    inv,
    isinf,
    like,
    log,
    log1p,
    minimum,
    sqr,
    switch,
)
from graphc.ops.elemwise.op import Elemwise, Partial, Reference, Typing, elemwise

#: The slope of erf at 0.
ERF_SLOPE = 2 / math.sqrt(math.pi)


def scipy_function(name: str) -> Callable[..., np.ndarray]:
    """A function of `scipy.special` in float64. SciPy is imported at the first call."""

    def reference(*values: ArrayLike) -> np.ndarray:
        import scipy.special  # noqa: PLC0415

        return getattr(scipy.special, name)(*[np.asarray(value, "float64") for value in values])

    return reference


def row(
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


def not_implemented(name: str, position: int) -> Callable[..., Any]:
    """The partial in a parameter, such as an order. It is a null gradient, and no tensor."""
    return lambda g, z, *inputs: grad_not_implemented(name, position, inputs[position])


def at_order(name: str, family: str, order: int, partial: Partial, reference: Reference | None) -> Elemwise:
    """A row that is the function `family` at a fixed order."""
    return row(name, partial, reference=reference, element=functools.partial(ir.call, family, order))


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


erf = row("erf", lambda g, z, x: g * like(ERF_SLOPE, z) * _gaussian(x))
erfc = row("erfc", lambda g, z, x: g * like(-ERF_SLOPE, z) * _gaussian(x))
erfcx: Elemwise = row("erfcx", lambda g, z, x: g * _erfcx_slope(x))
erfinv = row("erfinv", lambda g, z, x: g * like(1 / ERF_SLOPE, z) * exp(sqr(z)))
# Here exp(z * z) would magnify the rounding of z up to 1,400 times. z is above 30 only where x is 0.
erfcinv = row("erfcinv", lambda g, z, x: g * like(-1 / ERF_SLOPE, z) * erfcx(minimum(z, 30)) / x)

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


gamma = row("gamma", lambda g, z, x: g * z * psi(x), element=_gamma)
gammaln = row("gammaln", lambda g, z, x: g * psi(x))
psi: Elemwise = row("psi", lambda g, z, x: g * tri_gamma(x))
_tri_gamma = functools.partial(scipy_function("polygamma"), 1)
tri_gamma: Elemwise = at_order("tri_gamma", "polygamma", 1, lambda g, z, x: g * polygamma(2, x), _tri_gamma)
polygamma: Elemwise = row(
    "polygamma",
    _undefined_in_order,
    lambda g, z, n, x: g * polygamma(n + 1, x),
    reference=_polygamma_reference,
    typing=lambda _, dtype: rules.floating(dtype, dtype),
)


def stirling_rest(x: Tensor) -> Tensor:
    """`gammaln(x)` less its leading terms `(x - 1/2) * log(x) - x + log(2 pi) / 2`, for `x` from 10 on."""
    terms = [like(b / (k * (k - 1)), x) for k, b in reversed(BERNOULLI.items())]
    return functools.reduce(lambda total, term: total / (x * x) + term, terms) / x


def betaln(a: Tensor, b: Tensor) -> Tensor:
    """`log(abs(gamma(a) * gamma(b) / gamma(a + b)))`, for floats of one dtype."""
    dtype, a, b = a.dtype, cast(a, "float64"), cast(b, "float64")
    small, large = switch(a < b, a, b), switch(a < b, b, a)
    # Beside a large argument, the other two terms would cancel.
    is_far = (large >= ASYMPTOTIC) & (small > 0)
    rests = stirling_rest(large) - stirling_rest(a + b)
    far = small * (1 - log(a + b)) - (large - like(0.5, a)) * log1p(small / large) + rests
    found = gammaln(small) + switch(is_far, far, gammaln(large) - gammaln(a + b))
    return cast(switch(is_far & isinf(large), -math.inf, found), dtype)
