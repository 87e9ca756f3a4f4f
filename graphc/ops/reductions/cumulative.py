"""Running sums and products along an axis, and differences."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.dialect import is_theano_code
from graphc.graph.dtypes import float_dtypes, integer_dtypes, uint_dtypes, upcast_to_float
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, routines
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.scaling import ldexp, running_product
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.shapes.along import converted, key_along, with_axis

#: In the order in which the routine numbers them.
_KINDS = ("add", "mul", "recurrence", "scaled_recurrence")


class _Running(TensorOp):
    """Carries a total along `axis`, from its start or, if `reverse`, from its end.

    Floats carry float64, and their products an exponent of their own, which cannot overflow.
    """

    __props__: tuple[str, ...] = ("axis", "reverse")

    def __init__(self, axis: int, reverse: bool = False) -> None:
        self.axis, self.reverse = axis, reverse

    def run(self, b: Builder, kind: str, dtype: str, *operands: Array) -> list[Array]:
        """Calls the routine on operands of one shape."""
        for other in operands[1:]:
            for own, extent in zip(operands[0].shape, other.shape, strict=True):
                b.same(own, extent, "The shapes {} and {} must be equal.", operands[0].shape, other.shape)
        shape, axis = operands[0].shape, self.axis
        variant, carried = ("", dtype) if dtype in float_dtypes else ("integers", "int64")
        results = [Array(shape, carried) for _ in range(2 if kind == "scaled_recurrence" else 1)]
        box = ir.product(shape[:axis]), shape[axis], ir.product(shape[axis + 1 :])
        operands = tuple(converted(b, x, carried) for x in operands)
        b.call(
            routines.Cumulative(*box, _KINDS.index(kind), self.reverse, variant=variant), operands, results
        )
        return [converted(b, result, dtype) for result in results]

    def oriented(self, x: np.ndarray) -> np.ndarray:
        """`x` in the order of the steps."""
        return np.flip(x, self.axis) if self.reverse else x

    def delayed(self, x: Tensor, first: int) -> Tensor:
        """At each step, what `x` has at the step before it; at the first step, `first`."""
        earlier, later = key_along(self.axis, slice(None, -1)), key_along(self.axis, slice(1, None))
        source, target = (later, earlier) if self.reverse else (earlier, later)
        return set_subtensor(math.fill(x, constant(first, dtype=x.dtype))[target], x[source])


class CumOp(_Running):
    """The running sum if `mode` is "add", or the running product if it is "mul"."""

    __props__ = ("axis", "mode", "reverse")

    def __init__(self, axis: int, mode: str = "add", reverse: bool = False) -> None:
        super().__init__(axis, reverse)
        self.mode, self.is_linear = mode, mode == "add"

    def lower(self, b: Builder, x: Array) -> Array:
        return self.run(b, self.mode, "int64" if x.dtype == "bool" else x.dtype, x)[0]

    def compute(self, x: np.ndarray) -> np.ndarray:
        x, is_float = self.oriented(x), x.dtype.kind == "f"
        if self.mode == "mul" and is_float:
            return self.oriented(running_product(x.swapaxes(self.axis, -1)).swapaxes(self.axis, -1))
        accumulate = np.cumsum if self.mode == "add" else np.cumprod
        return self.oriented(accumulate(x, self.axis, "float64" if is_float else None))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        if output.dtype not in float_dtypes:
            return [zero_gradient(x)]
        if self.mode == "add":
            return [CumOp(self.axis, "add", not self.reverse)(g)]
        backwards = ScaledRecurrence(self.axis, not self.reverse)
        later, later_exponent = backwards(g, backwards.delayed(x, 0), return_list=True)
        earlier, earlier_exponent = ScaledRecurrence(self.axis, self.reverse).products_before(x)
        return [math.cast(ldexp(earlier * later, earlier_exponent + later_exponent), g.dtype)]


class Recurrence(_Running):
    """`y[i] = x[i] + factors[i] * y[i - 1]`: differentiates a running product without dividing."""

    def lower(self, b: Builder, x: Array, factors: Array) -> Array | list[Array]:
        return self.run(b, "recurrence", upcast_to_float(x.dtype, factors.dtype), x, factors)[0]

    def compute(self, x: np.ndarray, factors: np.ndarray) -> np.ndarray | list[np.ndarray]:
        return np.ldexp(*self.scaled_totals(x, factors))

    def scaled_totals(self, x: np.ndarray, factors: np.ndarray) -> list[np.ndarray]:
        """The fractions and the exponents of the result."""
        results = list(np.frexp(x.astype("float64")))
        totals, powers, scales, gains = (
            np.moveaxis(self.oriented(part), self.axis, 0) for part in (*results, *np.frexp(factors))
        )
        for step in range(1, len(totals)):
            carried, power = scales[step] * totals[step - 1], gains[step] + powers[step - 1]
            is_own = (carried == 0) | ((totals[step] != 0) & (powers[step] > power))
            top = np.where(is_own, powers[step], power)
            total = np.ldexp(carried, power - top) + np.ldexp(totals[step], powers[step] - top)
            totals[step], gained = np.frexp(total)
            powers[step] = np.where(total == 0, 0, top + gained)
        return results

    def gradients(self, g: Any, output: Any, x: Tensor, factors: Tensor) -> list[Tensor]:
        backwards = Recurrence(self.axis, not self.reverse)
        total = backwards(g, backwards.delayed(factors, 0))
        return [total, total * self.delayed(output, 0)]


class ScaledRecurrence(Recurrence):
    """The same `y`, which need not fit a float: it is `ldexp` of the two results, which are float64."""

    def lower(self, b: Builder, x: Array, factors: Array) -> list[Array]:
        return self.run(b, "scaled_recurrence", "float64", x, factors)

    def compute(self, x: np.ndarray, factors: np.ndarray) -> list[np.ndarray]:
        return self.scaled_totals(x, factors)

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor, factors: Tensor) -> list[Tensor]:
        # The exponent counts as a constant.
        return super().gradients(ldexp(g[0], -output[1]), ldexp(*output), x, factors)

    def products_before(self, x: Tensor) -> list[Tensor]:
        """At each step, the product of `x` over the steps before it."""
        return self(self.delayed(zero_gradient(x), 1), self.delayed(x, 0), return_list=True)


def product_of_others(x: Tensor, factor: Tensor) -> Tensor:
    """For each element, `factor` times the product of the others along the last axis, in float64."""
    # Dividing the whole product by an element would fail at 0, so multiply those before and those after it.
    before, before_exponent = ScaledRecurrence(x.ndim - 1).products_before(x)
    after, after_exponent = ScaledRecurrence(x.ndim - 1, reverse=True).products_before(x)
    return factor * ldexp(before * after, before_exponent + after_exponent)


def _widened(x: Tensor) -> Tensor:
    """Short integers in 64 bits, as in NumPy, so that their running totals do not wrap."""
    if x.dtype not in integer_dtypes or x.weak is not None:
        return x
    if x.dtype in ("int32", "uint32") and is_theano_code():
        return x  # Its programs store such totals in int32 states and indices.
    return math.cast(x, "uint64" if x.dtype in uint_dtypes else "int64")


def cumsum(x: TensorLike, axis: int | None = None) -> Tensor:
    """The running sum along `axis`, or of the flattened `x`. Integers and bools are added in 64 bits."""
    x, axis = with_axis(x, axis)
    return CumOp(axis, "add")(_widened(x))


def cumprod(x: TensorLike, axis: int | None = None) -> Tensor:
    """The running product along `axis`, or of the flattened `x`. Its derivatives are exact at zeros too."""
    x, axis = with_axis(x, axis)
    return CumOp(axis, "mul")(_widened(x))


def diff(x: TensorLike, n: int = 1, axis: int = -1) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times. Of bools: where neighbours differ."""
    x, axis = with_axis(x, axis)
    if operator.index(n) < 0:
        raise ValueError(f"The order of a difference cannot be negative, but it is {n}.")
    subtract = math.neq if x.dtype == "bool" else math.sub
    for _ in range(n):
        x = subtract(x[key_along(axis, slice(1, None))], x[key_along(axis, slice(None, -1))])
    return x
