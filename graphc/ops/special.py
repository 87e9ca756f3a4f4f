"""Special functions: more rows of the table in `ops.math`, with SciPy as their reference."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.gradient_types import grad_not_implemented, grad_undefined
from graphc.ir import Expr
from graphc.ops import typing_rules as rules
from graphc.ops.elemwise import Partial, elemwise
from graphc.ops.math import cast, eq, exp, like, log, lt, sqr, switch

#: The slope of erf at 0.
ERF_SLOPE = 2 / math.sqrt(math.pi)


def scipy_function(name: str) -> Callable[..., Any]:
    """A function of `scipy.special` in float64. SciPy is imported at the first call."""

    def reference(*values: Any) -> Any:
        import scipy.special  # noqa: PLC0415

        return getattr(scipy.special, name)(*[np.asarray(value, "float64") for value in values])

    return reference


def _row(
    name: str, *partials: Partial, reference: Any = None, element: Any = None, typing: Any = None
) -> Any:
    """A row whose rules see every input in the result's dtype. By default SciPy and C know it by `name`."""

    def on_floats(partial: Partial) -> Partial:
        return lambda g, z, *inputs: partial(g, z, *[cast(x, z.dtype) for x in inputs])

    reference = reference or scipy_function(name)
    return elemwise(name, typing or rules.floating, reference, element, *map(on_floats, partials))


def _not_implemented(name: str, position: int) -> Partial:
    return lambda g, z, *inputs: grad_not_implemented(name, position, inputs[position])


def _member(name: str, family: str, order: int, partial: Partial, reference: Any = None) -> Any:
    """A row that is the function `family` at a fixed order."""
    return _row(name, partial, reference=reference, element=functools.partial(ir.call, family, order))


# Error functions

erf = _row("erf", lambda g, z, x: g * like(ERF_SLOPE, z) * exp(-sqr(x)))
erfc = _row("erfc", lambda g, z, x: g * like(-ERF_SLOPE, z) * exp(-sqr(x)))
erfcx = _row("erfcx", lambda g, z, x: g * (2 * x * z - like(ERF_SLOPE, z)))
erfinv = _row("erfinv", lambda g, z, x: g * like(1 / ERF_SLOPE, z) * exp(sqr(z)))
erfcinv = _row("erfcinv", lambda g, z, x: g * like(-1 / ERF_SLOPE, z) * exp(sqr(z)))

# The gamma function and its logarithm's derivatives

gamma = _row(
    "gamma",
    lambda g, z, x: g * z * psi(x),
    element=lambda x: ir.cast(ir.call("tgamma", ir.cast(x, "float64")), x.dtype),
)
gammaln = _row("gammaln", lambda g, z, x: g * psi(x))
psi: Any = _row("psi", lambda g, z, x: g * tri_gamma(x))
tri_gamma: Any = _member(
    "tri_gamma",
    "polygamma",
    1,
    lambda g, z, x: g * polygamma(2, x),
    lambda x: scipy_function("polygamma")(1, x),
)
polygamma: Any = _row(
    "polygamma",
    lambda g, z, n, x: grad_undefined("polygamma", 0, n, "The order is a whole number."),
    lambda g, z, n, x: g * polygamma(n + 1, x),
    typing=lambda _, dtype: rules.floating(dtype, dtype),
)

# Incomplete gamma functions


def _gamma_density(k: Any, x: Any, regularised: bool = True) -> Any:
    """The integrand `x ** (k - 1) * exp(-x)`, over `gamma(k)` if `regularised`."""
    # The terms of the exponent cancel, so they are added in float64.
    dtype, k, x = x.dtype, cast(k, "float64"), cast(x, "float64")
    exponent = (k - 1) * log(switch(eq(k, 1) & eq(x, 0), 1, x)) - x
    return cast(exp(exponent - gammaln(k) if regularised else exponent), dtype)


def _unregularised(name: str, share: str, sign: int) -> Any:
    """A row that is the function `share` times `gamma(k)`."""
    return _row(
        name,
        _not_implemented(name, 0),
        lambda g, z, k, x: g * sign * _gamma_density(k, x, regularised=False),
        reference=lambda k, x: scipy_function(share)(k, x) * scipy_function("gamma")(k),
        element=lambda k, x: ir.call(share, k, x) * ir.call("tgamma", k),
    )


def _chi2sf(x: Expr, k: Expr) -> Expr:
    return ir.select(k > 0, ir.call("gammaincc", k / 2, ir.maximum(x, 0) / 2), math.nan)


gammainc = _row("gammainc", _not_implemented("gammainc", 0), lambda g, z, k, x: g * _gamma_density(k, x))
gammaincc = _row("gammaincc", _not_implemented("gammaincc", 0), lambda g, z, k, x: -g * _gamma_density(k, x))
gammal, gammau = _unregularised("gammal", "gammainc", 1), _unregularised("gammau", "gammaincc", -1)
chi2sf = _row(
    "chi2sf",
    lambda g, z, x, k: switch(lt(x, 0), 0, -g * _gamma_density(k / 2, x / 2) / 2),
    _not_implemented("chi2sf", 1),
    reference=lambda x, k: np.where(k > 0, scipy_function("chdtrc")(k, np.maximum(x, 0)), np.nan),
    element=_chi2sf,
)

# Bessel functions

iv: Any = _row("iv", _not_implemented("iv", 0), lambda g, z, v, x: g * (iv(v - 1, x) + iv(v + 1, x)) / 2)
jv: Any = _row("jv", _not_implemented("jv", 0), lambda g, z, v, x: g * (jv(v - 1, x) - jv(v + 1, x)) / 2)
i0: Any = _member("i0", "iv", 0, lambda g, z, x: g * i1(x))
i1: Any = _member("i1", "iv", 1, lambda g, z, x: g * (i0(x) + iv(2, x)) / 2)
j0: Any = _member("j0", "jv", 0, lambda g, z, x: -g * j1(x))
j1: Any = _member("j1", "jv", 1, lambda g, z, x: g * (j0(x) - jv(2, x)) / 2)
