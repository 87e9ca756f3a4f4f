"""The two steps of a normalisation. Unlike `var` and plain arithmetic, they store no centred copy."""

from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.gradient_types import is_disconnected
from graphc.ir import Array, Builder, Expr
from graphc.ops import math
from graphc.ops import typing_rules as rules
from graphc.ops.base import TensorOp
from graphc.ops.elemwise import elemwise
from graphc.ops.shape import extent, product_of


def _centred_product(x: Any, mean: Any, factor: Any) -> Any:
    return (x - mean) * factor


centred_product: Any = elemwise(
    "centred_product",
    rules.floating,
    _centred_product,
    _centred_product,
    lambda g, z, x, mean, factor: g * factor,
    lambda g, z, x, mean, factor: g * -factor,
    lambda g, z, x, mean, factor: centred_product(x, mean, g),
)


class Moments(TensorOp):
    """The mean and the biased variance over `axes`, in one pass. Those axes remain, with an extent of 1."""

    __props__ = ("axes",)

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def lower(self, b: Builder, x: Array) -> list[Array]:
        kept = [axis for axis in range(x.ndim) if axis not in self.axes]
        count = ir.product(x.shape[axis] for axis in self.axes)
        shape = [n if axis in kept else 1 for axis, n in enumerate(x.shape)]
        # Measured from a member of their own group, the squares do not cancel however large the mean is.
        origin = b.map(shape, "float64", lambda *i: ir.guard(count > 0, x[i], 0))

        def offset(*i: Expr) -> Expr:
            return ir.cast(x[i], "float64") - origin[i]

        sums = b.reduce("add", x.shape, self.axes, "float64", offset)
        squares = b.reduce("add", x.shape, self.axes, "float64", lambda *i: offset(*i) * offset(*i))

        def average(totals: Array, i: ir.Shape) -> Expr:
            return totals[[i[axis] for axis in kept]] / ir.cast(count, "float64")

        def variance(*i: Expr) -> Expr:
            return ir.maximum(average(squares, i) - average(sums, i) * average(sums, i), 0)

        return [
            b.map(shape, x.dtype, lambda *i: origin[i] + average(sums, i)),
            b.map(shape, x.dtype, variance),
        ]

    def compute(self, x: np.ndarray) -> Any:
        count = np.prod([x.shape[axis] for axis in self.axes])
        mean = x.sum(self.axes, "float64", keepdims=True) / count
        return mean, np.square(x - mean).sum(self.axes, keepdims=True) / count

    def count(self, x: Any) -> Any:
        """The number of elements behind each mean."""
        return product_of([extent(x, axis) for axis in self.axes])

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        for_mean, for_variance = (output[0].zeros_like() if is_disconnected(term) else term for term in g)
        count = math.cast(self.count(x), x.dtype)
        return [centred_product(x, output[0], 2 * for_variance / count) + for_mean / count]
