"""Bessel functions. DLMF is NIST's Digital Library of Mathematical Functions."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from graphc.graph.tensor import Tensor
from graphc.ops.control.gradient_control import disconnected_grad
from graphc.ops.elemwise.by_scipy import SciPyFunction, by_scipy
from graphc.ops.elemwise.math import (
    cast,
    eq,
    floor,
    hypot,
    log,
    lt,
    maximum,
    nan_unless,
    neq,
    sgn,
    sqrt,
    switch,
)
from graphc.ops.elemwise.op import SCALAR_OPS, Elemwise, Partial
from graphc.ops.elemwise.special import at_order, gammaln, not_implemented, psi, row, scipy_function
from graphc.ops.reductions.softmax import Softmax


def _bessel_reference(name: str, v: ArrayLike, x: np.ndarray) -> np.ndarray:
    """SciPy's, which gives up at a tiny `x`. There the first term of the series has all the digits."""
    v, x = np.asarray(v, "float64"), np.asarray(x, "float64")
    half = abs(x / 2) ** (v / 2)
    first = half * scipy_function("rgamma")(v + 1) * half * np.sign(x) ** v
    is_tiny = (x / 2 != 0) & (abs(x) < 1e-20) & (abs(v) < 100) & ((v >= 0) | (v != np.floor(v)))
    return np.where(is_tiny, first, scipy_function(name)(v, x))


def _bessel(name: str, sign: int, by_order: Partial) -> Elemwise:
    """A row whose slope is half the sum, or by `sign` the difference, of the neighbouring orders."""

    def partial(g: Tensor, z: Tensor, v: Tensor, x: Tensor) -> Tensor:
        v, x = cast(v, "float64"), cast(x, "float64")
        # v - 1 would round away a small order, which dominates at a small x. See DLMF 10.6 and 10.29.
        is_small = lt(abs(v), 0.5) & neq(v, 0)
        own = SCALAR_OPS[name]
        above, below = own(v + 1, x) * sign, own(switch(is_small, 0, v - 1), x)
        slope = switch(is_small, above + v * switch(eq(x, 0), math.inf, z / x), below / 2 + above / 2)
        return g * cast(slope, z.dtype)

    reference = functools.partial(_bessel_reference, name)
    return row(name, by_order, partial, reference=reference)


def _i1_partial(g: Tensor, z: Tensor, x: Tensor) -> Tensor:
    return g * (i0(x) / 2 + iv(2, x) / 2)


def _i_by_order(g: Tensor, z: Tensor, v: Tensor, x: Tensor) -> Tensor:
    """The partial of `iv` or `ive` in an order above -1: a mean over the terms of the series (DLMF 10.38.1).

    As they follow each other, the terms make a smooth bell. Where that is wide, every few of them suffice.
    """
    v, x = cast(v, "float64"), cast(switch(eq(x, 0) & (v > 0), 1, x), "float64")
    peak = x * x / (hypot(v, x) + abs(v)) / 2
    stride = maximum(floor(sqrt(peak * (peak + abs(v)) / (2 * peak + abs(v) + 1)) / 2), 1)
    k = disconnected_grad(
        maximum(floor(peak) - 40 * stride, 0)[..., None] + stride[..., None] * np.arange(96.0)
    )
    half, orders = log(x / 2), v[..., None] + k + 1
    weights = Softmax((k.ndim - 1,))(2 * k * half[..., None] - gammaln(k + 1) - gammaln(orders))
    return g * z * cast(nan_unless(v > -1, half - (weights * psi(orders)).sum(-1)), z.dtype)


iv, jv = _bessel("iv", 1, _i_by_order), _bessel("jv", -1, not_implemented("jv", 0))
# SciPy's own i0 and i1 overflow before their results do.
i0: Elemwise = at_order("i0", "iv", 0, lambda g, z, x: g * i1(x), lambda x: _bessel_reference("iv", 0, x))
i1: Elemwise = at_order("i1", "iv", 1, _i1_partial, lambda x: _bessel_reference("iv", 1, x))
j0: Elemwise = at_order("j0", "jv", 0, lambda g, z, x: -g * j1(x), None)
j1: Elemwise = at_order("j1", "jv", 1, lambda g, z, x: g * (j0(x) - jv(2, x)) / 2, None)

# Scaled so that they stay in range: by exp(-abs(x)) for the first kind, and by exp(x) for the second.


def _i1e_partial(g: Tensor, z: Tensor, x: Tensor) -> Tensor:
    is_small = abs(x) < 1
    unscaled = switch(
        is_small, (i0e(x) + ive(2, switch(is_small, x, 0))) / 2, i0e(x) - z / switch(is_small, 1, x)
    )
    return g * (unscaled - sgn(x) * z)


i0e: SciPyFunction = by_scipy("i0e", lambda g, z, x: g * (i1e(x) - sgn(x) * z))
i1e: SciPyFunction = by_scipy("i1e", _i1e_partial)
ive: SciPyFunction = by_scipy(
    "ive", _i_by_order, lambda g, z, v, x: g * ((ive(v - 1, x) + ive(v + 1, x)) / 2 - sgn(x) * z)
)
kve: SciPyFunction = by_scipy(
    "kve", not_implemented("kve", 0), lambda g, z, v, x: g * (z - (kve(v - 1, x) + kve(v + 1, x)) / 2)
)
