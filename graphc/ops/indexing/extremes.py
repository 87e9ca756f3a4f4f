"""Raises or lowers the elements that a key picks, as `np.maximum.at` does."""

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Patch
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import sum_broadcast
from graphc.ops.indexing.keys import parse_key
from graphc.ops.indexing.selection import Pattern, describe
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor, array_key


class ExtremeSubtensor(TensorOp):
    """A copy of `x` in which `x[key]` is the "max" or "min" of itself and `y`.

    Where the key repeats an element, all its values compete. Those that tie share the gradient evenly.
    """

    __props__ = ("pattern", "combiner")
    data_inputs = slice(2)

    def __init__(self, pattern: Pattern, combiner: str) -> None:
        self.pattern, self.combiner, self.increment = pattern, combiner, IncSubtensor(pattern)

    def make_node(self, x: TensorLike, y: TensorLike, *operands: TensorLike) -> Apply:
        return super().make_node(*self.increment.make_node(x, y, *operands).inputs)

    def lower(self, b: Builder, x: Array, y: Array, *operands: Array) -> Array:
        picked = self.increment.selection(b, x, y, operands)
        patch = Patch(tuple(picked.shape), picked.source, lambda *i: ir.cast(y[i], x.dtype), self.combiner)
        return b.assemble(x.shape, x.dtype, [patch], base=lambda *i: x[i])

    def compute(self, x: np.ndarray, y: np.ndarray, *operands: np.ndarray) -> np.ndarray:
        result, ufunc = x.copy(), np.maximum if self.combiner == "max" else np.minimum
        ufunc.at(result, array_key(self.pattern, operands), y.astype(x.dtype))
        return result

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, y: Tensor, *operands: Tensor) -> list[Tensor]:
        if output.dtype not in float_dtypes:
            return [zero_gradient(x), zero_gradient(y)]
        pick, loses = Subtensor(self.pattern), math.lt if self.combiner == "max" else math.gt
        x_loses, y_loses = loses(x, output), loses(math.cast(y, x.dtype), pick(output, *operands))
        winners = self.increment(math.cast(~x_loses, "int32"), ~y_loses, *operands)
        share = math.nan_unless(~math.isnan(output), g / math.cast(winners, g.dtype))
        return [
            math.switch(x_loses, 0, share),
            sum_broadcast(math.switch(y_loses, 0, pick(share, *operands)), y),
        ]

    def __str__(self) -> str:
        return f"{self.combiner.title()}Subtensor{{{describe(self.pattern)}}}"


def extreme_at(combiner: str, x: Tensor, key: object, updates: TensorLike) -> Tensor:
    """`x` with the "max" or "min" of `x[key]` and `updates` in the place of that part."""
    pattern, operands = parse_key(x, key)
    return ExtremeSubtensor(pattern, combiner)(x, updates, *operands)
