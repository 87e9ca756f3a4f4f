"""The two steps of a normalisation. Unlike plain arithmetic, they store no centred copy."""

from typing import TypeVar

import numpy as np

from graphc import ir
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.derivatives import may_be_nonzero
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import Elemwise, elemwise
from graphc.ops.elemwise.typing_rules import floating
from graphc.ops.shapes.shape import extent, product_of

_Value = TypeVar("_Value", np.ndarray, Expr)


def _centred_product(x: _Value, mean: _Value, factor: _Value) -> _Value:
    return (x - mean) * factor


centred_product: Elemwise = elemwise(
    "centred_product",
    floating,
    _centred_product,
    _centred_product,
    lambda g, z, x, mean, factor: g * factor,
    lambda g, z, x, mean, factor: g * -factor,
    lambda g, z, x, mean, factor: centred_product(x, mean, g),
)


class Moments(TensorOp):
    """The mean and the biased variance over `axes`. Those axes remain, with a length of 1.

    A scalar `eps` adds a third result, `sqrt(variance + eps)`. That is right even if the variance overflows.
    """

    __props__ = ("axes",)

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def lower(self, b: Builder, x: Array, *eps: Array) -> list[Array]:
        count = ir.product(x.shape[axis] for axis in self.axes)
        shape = [1 if axis in self.axes else n for axis, n in enumerate(x.shape)]

        def group(totals: Array, i: ir.Shape) -> Expr:
            return totals[[at for axis, at in enumerate(i) if axis not in self.axes]]

        def average(totals: Array, i: ir.Shape) -> Expr:
            return group(totals, i) / ir.cast(count, "float64")

        # Elements are shifted by one of their own group, so that a large mean causes no cancellation.
        origin = b.map(shape, "float64", lambda *i: ir.guard(count > 0, x[i], 0))
        scale = b.literal(np.ones([1] * x.ndim))
        if x.dtype == "float64":
            # Here the sums have neither digits nor range to spare. A first pass finds the mean and a scale.
            member, totals = origin, b.reduce("add", x.shape, self.axes, "float64", lambda *i: x[i])
            largest = b.reduce("max", x.shape, self.axes, "float64", lambda *i: abs(x[i]))
            scale = b.map(shape, "float64", lambda *i: math.scale_for_squares(group(largest, i)))

            def rough_mean(i: ir.Shape) -> Expr:
                return ir.select(abs(group(totals, i)) < np.inf, average(totals, i), member[i])

            origin = b.map(shape, "float64", lambda *i: rough_mean(i) * scale[i])

        def offset(*i: Expr) -> Expr:
            return ir.cast(x[i], "float64") * scale[i] - origin[i]

        sums = b.reduce("add", x.shape, self.axes, "float64", offset)
        squares = b.reduce("add", x.shape, self.axes, "float64", lambda *i: offset(*i) * offset(*i))

        def variance(i: ir.Shape) -> Expr:
            return ir.maximum(average(squares, i) - average(sums, i) * average(sums, i), 0)

        def deviation(*i: Expr) -> Expr:
            extra = ir.cast(eps[0][()], "float64")
            scaled = ir.primitive("sqrt", variance(i) + extra * scale[i] * scale[i]) / scale[i]
            # Beside a variance that had to be scaled up or is 0, eps is best left as it is.
            keeps_eps = (extra > 0) & ((scale[i] > 1) | ir.equal(variance(i), 0))
            unscaled = ir.primitive("sqrt", variance(i) / scale[i] / scale[i] + extra)
            return ir.select(keeps_eps, unscaled, scaled)

        mean = b.map(shape, x.dtype, lambda *i: (origin[i] + average(sums, i)) / scale[i])
        var = b.map(shape, x.dtype, lambda *i: variance(i) / scale[i] / scale[i])
        return [mean, var, b.map(shape, x.dtype, deviation)] if eps else [mean, var]

    def compute(self, x: np.ndarray, *eps: np.ndarray) -> list[np.ndarray]:
        def average(values: np.ndarray) -> np.ndarray:
            return values.sum(self.axes, keepdims=True) / np.prod([x.shape[axis] for axis in self.axes])

        exponent = np.frexp(abs(x).max(self.axes, keepdims=True, initial=0))[1]
        scaled = np.ldexp(x.astype("float64"), -exponent)
        mean = average(scaled)
        rounding = average(scaled - mean)
        mean, variance = mean + rounding, average(np.square(scaled - mean - rounding))
        deviation = np.ldexp(np.sqrt(variance), exponent)
        deviations = [np.hypot(deviation, np.sqrt(value, dtype="float64")) for value in eps]
        return [np.ldexp(mean, exponent), np.ldexp(variance, 2 * exponent), *deviations]

    def count(self, x: Tensor) -> Tensor:
        """The number of elements behind each mean."""
        return product_of([extent(x, axis) for axis in self.axes])

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor, *eps: Tensor) -> list[Tensor]:
        is_used = [may_be_nonzero(term) for term in g]
        mean, count = output[0], math.cast(self.count(x), x.dtype)
        terms = [g[0] / count] if is_used[0] else []
        for_eps = [zero_gradient(value) for value in eps]
        if is_used[1]:
            terms.append(centred_product(x, mean, g[1] / count * 2))
        if eps and is_used[2]:
            # x is standardised first, and in halves, so that no step overflows.
            is_zero = math.eq(output[2], 0)
            twice_inverse = math.switch(is_zero, 0, 2 / math.switch(is_zero, 1, output[2]))
            terms.append(centred_product(x / 2, mean / 2, twice_inverse) * (g[2] / count))
            for_eps = [(g[2] / output[2]).sum() / 2]
        for_x = math.add(*terms) if terms else zero_gradient(x)
        return [for_x if any(is_used[1:]) else math.fill(x, for_x), *for_eps]
