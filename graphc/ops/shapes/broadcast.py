"""NumPy's broadcasting, in which any axis is repeated if its length turns out to be 1."""

from __future__ import annotations

import numpy as np

from graphc import ir
from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_extents, as_tensor_variable
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.shapes.along import converted
from graphc.ops.shapes.shape import extents


def _require_broadcast(b: Builder, narrow: ir.Shape, wide: ir.Shape) -> None:
    fits = ir.all_of(ir.equal(n, m) | (ir.equal(n, 1) & (m >= 0)) for n, m in zip(narrow, wide, strict=True))
    b.require(fits, ValueError, "Cannot broadcast the shape {} to {}.", narrow, wide)


class BroadcastTo(TensorOp):
    """`BroadcastTo()(x, *shape)` repeats `x` along each axis whose length is 1."""

    data_inputs = slice(1)
    is_linear = True

    def lower(self, b: Builder, x: Array, *extents: Array) -> Array:
        shape = tuple(b.integer(n) for n in extents)
        _require_broadcast(b, x.shape, shape)
        steps = [1 if own is n else ir.select(ir.equal(own, 1), 0, 1) for own, n in zip(x.shape, shape)]
        return b.map(shape, x.dtype, lambda *i: x[[at * step for at, step in zip(i, steps)]])

    def compute(self, x: np.ndarray, *extents: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, [int(n) for n in extents])

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, *_: Tensor) -> list[Tensor]:
        return [SumTo()(g, *extents(x))]


class SumTo(TensorOp):
    """The transpose of `BroadcastTo`: sums floats over each axis whose given length is 1."""

    data_inputs = slice(1)
    is_linear = True

    def lower(self, b: Builder, x: Array, *extents: Array) -> Array:
        shape = tuple(b.integer(n) for n in extents)
        _require_broadcast(b, shape, x.shape)
        if not shape:
            return b.map((), x.dtype, lambda: x[()])
        # Loops are vectorised along the last axis. So it has a sum of its own, which is empty if it is kept.
        is_summed = ~ir.equal(x.shape[-1], shape[-1])
        rows = (*x.shape[:-1], ir.select(is_summed, x.shape[-1], 0))
        totals = b.reduce("add", rows, [x.ndim - 1], "float64", lambda *i: x[i])
        # Each other axis is split into one that is summed and one that is kept. One of them has the extent 1.
        box: list[Expr] = []
        for own, n in zip(x.shape[:-1], shape):
            box += ir.select(ir.equal(own, n), 1, own), n

        def element(*i: Expr) -> Expr:
            row = [summed + kept for summed, kept in zip(i[:-1:2], i[1::2])]
            return ir.guard(~is_summed, ir.cast(x[[*row, i[-1]]], "float64"), totals[row])

        sums = b.reduce("add", (*box, shape[-1]), range(0, len(box), 2), "float64", element)
        return converted(b, sums, x.dtype)

    def compute(self, x: np.ndarray, *extents: np.ndarray) -> np.ndarray:
        return x.sum(tuple(axis for axis, n in enumerate(extents) if n == 1), "float64", keepdims=True)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, *_: Tensor) -> list[Tensor]:
        return [BroadcastTo()(g, *extents(x))]


def broadcast_to(x: TensorLike, shape: ShapeLike) -> Tensor:
    """`x` stretched to `shape` by NumPy's rules: an axis of extent 1 need not be declared broadcastable."""
    x, wanted = as_tensor_variable(x), as_extents(shape)
    if x.ndim > len(wanted):
        raise ValueError(f"Cannot broadcast a tensor of {x.ndim} dimensions to {len(wanted)}.")
    return BroadcastTo()(pad_rank(x, len(wanted)), *wanted)
