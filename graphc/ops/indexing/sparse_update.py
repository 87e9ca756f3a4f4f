"""An increment of a few elements that rounds as adding a whole tensor would. Rewriting introduces it."""

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Patch
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.indexing.selection import ARRAY, Pattern, describe
from graphc.ops.indexing.subtensor import IncSubtensor


class SparseUpdate(TensorOp):
    """`SparseUpdate(pattern)(x, y, rest, *key)` is `x + inc_subtensor(zeros_like(x)[key], y) + rest`.

    The floats `y` that meet in one element are added to each other first, in float64, so that many small
    ones are not lost beside a large `x`. `rest` is a scalar that is 0 or NaN. Only a NaN touches all of `x`.
    """

    __props__ = ("pattern",)
    data_inputs = slice(3)

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.increment = IncSubtensor(pattern)

    def make_node(self, x: TensorLike, y: TensorLike, rest: TensorLike, *operands: TensorLike) -> Apply:
        x, y, *key = self.increment.make_node(x, y, *operands).inputs
        return super().make_node(x, y, rest, *key)

    def lower(self, b: Builder, x: Array, y: Array, rest: Array, *operands: Array) -> Array:
        picked = self.increment.selection(b, x, y, operands)
        if ARRAY in self.pattern:
            patches = [picked.summed_patch(b, lambda *i: y[i])]
        else:
            patches = [Patch(tuple(picked.shape), picked.source, lambda *i: y[i], "add")]
        if rest[()].value != 0:
            is_nan = b.integer(b.map((), "bool", lambda: ~ir.equal(rest[()], 0))) > 0
            # The first axis of this box runs once if `rest` is NaN, and otherwise not at all.
            box = (ir.select(is_nan, 1, 0), *x.shape)
            patches.append(Patch(box, lambda _, *position: position, lambda *_: rest[()]))
        return b.assemble(x.shape, x.dtype, patches, base=lambda *i: x[i])

    def compute(self, x: np.ndarray, y: np.ndarray, rest: np.ndarray, *operands: np.ndarray) -> np.ndarray:
        return x + self.increment.compute(np.zeros(x.shape), y, *operands).astype(x.dtype) + rest

    def gradients(self, g: Tensor, output: Tensor, *inputs: Tensor) -> list[Tensor]:
        x, y, rest, *key = inputs
        return [*self.increment.gradients(g, output, x, y, *key), zero_gradient(rest)]

    def __str__(self) -> str:
        return f"SparseUpdate{{{describe(self.pattern)}}}"
