"""Scaling by powers of 2. It is exact, and keeps intermediate results from overflowing or underflowing."""

import numpy as np

from graphc import ir
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ir.elementary.logarithm import split_normal
from graphc.ops.elemwise import math
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.op import Elemwise, elemwise


def _ldexp_reference(x: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(exponent), np.nan, np.ldexp(x, np.clip(exponent, -9999, 9999).astype("int32")))


def times_power_of_two(x: Expr, exponent: Expr) -> Expr:
    """`x * 2 ** exponent`, for a whole exponent of any size. The power is taken in thirds, which all fit."""
    limit = 5 * np.finfo(x.dtype).maxexp // 2
    exponent = ir.minimum(ir.maximum(exponent, -limit), limit)
    third = ir.primitive("trunc", exponent / 3)
    return x * ir.call("exp2", third) * ir.call("exp2", third) * ir.call("exp2", exponent - 2 * third)


ldexp: Elemwise = elemwise(
    "ldexp", rules.floating, _ldexp_reference, times_power_of_two, lambda g, z, x, k: ldexp(g, k), None
)
ldexp.__doc__ = "`ldexp(x, k)` is `x * 2 ** k`, where `k` is a float that holds a whole number."


def exponent_of(x: Tensor) -> Tensor:
    """The whole number nearest to `log2(abs(x))`, or 0 if that is not finite. It has no gradient."""
    exponent = math.round(math.log2(abs(x)))
    return math.switch(abs(exponent) < np.inf, exponent, 0)


def is_ordinary(x: Expr) -> Expr:
    """Whether `x` is finite and not 0."""
    return (abs(x) > 0) & (abs(x) < np.inf)


def split_float64(x: Expr) -> tuple[Expr, Expr]:
    """`m` between `sqrt(1/2)` and `sqrt(2)`, and the whole `k`, of a positive and finite `x = m * 2 ** k`."""
    is_small = x < 2.0**-1000
    excess = ir.select(is_small, ir.constant(100, "float64"), 0)
    minus_k, fraction = split_normal(ir.select(is_small, x * 2.0**100, x), excess)
    return fraction + 1, -minus_k


def running_product(x: np.ndarray) -> np.ndarray:
    """`cumprod` along the last axis, in float64. A product that leaves the range may come back into it."""
    fractions, exponents = np.frexp(x.astype("float64"))
    # Each fraction is at least 1/2, so a product of this many cannot underflow.
    block = 1000
    for start in range(0, x.shape[-1], block):
        part = slice(max(start - 1, 0), start + block)
        fractions[..., part], gained = np.frexp(fractions[..., part].cumprod(-1))
        exponents[..., part] = exponents[..., part].cumsum(-1) + gained
    return np.ldexp(fractions, exponents)
