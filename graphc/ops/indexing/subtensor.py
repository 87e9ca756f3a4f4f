"""Reads and writes the part of a tensor that a NumPy key picks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, applies
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Patch
from graphc.ops.base import MovementOp, TensorOp, zero_gradient
from graphc.ops.complex.parts import Complex, complex, imag, real
from graphc.ops.convert import as_tensor_variable, is_complex
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import BROADCAST_ERROR, pad_rank, sum_broadcast
from graphc.ops.indexing.keys import as_index, parse_key
from graphc.ops.indexing.selection import ARRAY, INTEGER, Pattern, Selection, describe, numpy_key
from graphc.ops.shapes.along import key_along, with_axis
from graphc.ops.shapes.create import arange, zeros_like
from graphc.ops.shapes.shape import Shape_i, extent, extents, shape, size


def array_key(pattern: Pattern, operands: Sequence[np.ndarray]) -> tuple[Any, ...]:
    """The NumPy key for the values of a node's operands."""
    return numpy_key(pattern, [index.astype("int64") if index.ndim else int(index) for index in operands])


class Subtensor(MovementOp):
    """`x[key]`, for the key that `pattern` and the inputs after `x` describe."""

    __props__ = ("pattern",)

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern

    def lower(self, b: Builder, x: Array, *operands: Array) -> Array:
        picked = Selection(b, x, self.pattern, operands)
        return b.map(picked.shape, x.dtype, lambda *i: x[picked.source(*i)])

    def compute(self, x: np.ndarray, *operands: np.ndarray) -> np.ndarray:
        return x[array_key(self.pattern, operands)]

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, *operands: Tensor) -> list[Tensor]:
        return [IncSubtensor(self.pattern)(zeros_like(x, g.dtype), g, *operands)]

    def __str__(self) -> str:
        return f"Subtensor{{{describe(self.pattern)}}}"


class IncSubtensor(TensorOp):
    """A copy of `x` with `y` added to `x[key]`, or stored there.

    Where the key repeats an element, all additions count, and the last store wins.
    """

    __props__ = ("pattern", "set_instead_of_inc")
    data_inputs = slice(2)
    is_linear = True

    def __init__(self, pattern: Pattern, set_instead_of_inc: bool = False) -> None:
        self.pattern, self.set_instead_of_inc = pattern, set_instead_of_inc
        self.keeps_float16 = set_instead_of_inc

    def make_node(self, x: TensorLike, y: TensorLike, *operands: TensorLike) -> Apply:
        y, ndim = as_tensor_variable(y), Subtensor(self.pattern)(x, *operands).ndim
        if not all(y.broadcastable[: max(y.ndim - ndim, 0)]):
            raise TypeError(f"Cannot put a value of {y.ndim} dimensions into a subtensor of {ndim}.")
        # The result has the dtype of the whole, also where that is weak.
        x = as_tensor_variable(x)
        return super().make_node(math.cast(x, x.dtype), pad_rank(y, ndim), *operands)

    def __call__(self, *inputs: object, **options: Any) -> Any:
        if is_complex(inputs[1]) and not is_complex(inputs[0]):
            raise TypeError("A real array cannot hold complex numbers. Convert it with astype.")
        return super().__call__(*inputs, **options)

    def selection(self, b: Builder, x: Array, y: Array, operands: Sequence[Array]) -> Selection:
        """The elements that change, to whose shape `y` must broadcast."""
        picked = Selection(b, x, self.pattern, operands)
        for axis, broadcasts in enumerate(b.broadcastable[1]):
            if not broadcasts:
                b.same(picked.shape[axis], y.shape[axis], BROADCAST_ERROR, tuple(picked.shape), y.shape, axis)
        return picked

    def lower(self, b: Builder, x: Array, y: Array, *operands: Array) -> Array:
        picked = self.selection(b, x, y, operands)
        combiner = None if self.set_instead_of_inc else "add"
        patch = Patch(tuple(picked.shape), picked.source, lambda *i: ir.cast(y[i], x.dtype), combiner)
        return b.assemble(x.shape, x.dtype, [patch], base=lambda *i: x[i])

    def compute(self, x: np.ndarray, y: np.ndarray, *operands: np.ndarray) -> np.ndarray:
        result, key, y = x.copy(), array_key(self.pattern, operands), y.astype(x.dtype)
        if self.set_instead_of_inc:
            result[key] = y
        elif ARRAY in self.pattern:
            np.add.at(result, key, y)
        else:
            result[key] += y
        return result

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, y: Tensor, *operands: Tensor) -> list[Tensor]:
        if output.dtype not in float_dtypes:
            return [zero_gradient(x), zero_gradient(y)]
        pick = Subtensor(self.pattern)
        picked = pick(g, *operands)
        if not self.set_instead_of_inc:
            return [g, sum_broadcast(picked, y)]
        if ARRAY in self.pattern:
            # Of several stores into one element only the last counts. Storing their numbers shows which.
            stores = arange(size(picked)).reshape(extents(picked))
            winners = pick(self(zeros_like(x, "int64"), stores, *operands), *operands)
            picked = math.switch(math.eq(winners, stores), picked, 0)
        return [self(g, 0, *operands), sum_broadcast(picked, y)]

    def __str__(self) -> str:
        return f"{'Set' if self.set_instead_of_inc else 'Inc'}Subtensor{{{describe(self.pattern)}}}"


def is_shape(x: object) -> bool:
    """Whether `x` is the shape of a tensor, or a slice of that. In NumPy it would be a tuple."""
    node = x.owner if isinstance(x, Tensor) and x.ndim == 1 else None
    if node is not None and isinstance(node.op, Subtensor) and ARRAY not in node.op.pattern:
        return is_shape(node.inputs[0])
    return node is not None and node.op == shape


def getitem(x: Tensor, key: object) -> Tensor:
    """`x[key]`, by NumPy's rules."""
    if x.owner is not None and x.owner.op == shape and type(key) is int:
        return extent(x.owner.inputs[0], key)
    pattern, operands = parse_key(x, key)
    return Subtensor(pattern)(x, *operands)


def inc_subtensor(
    x: Tensor,
    y: TensorLike,
    inplace: bool = False,
    set_instead_of_inc: bool = False,
    tolerate_inplace_aliasing: bool = False,
) -> Tensor:
    """For `x = whole[key]`: a copy of `whole` with `y` added to that part.

    The compiler decides what is done in place, so `inplace` and `tolerate_inplace_aliasing` have no effect.
    """
    node = getattr(x, "owner", None)
    if applies(node, Complex):
        parts = zip(node.inputs, (real(y), imag(y)))
        return complex(*[inc_subtensor(*pair, set_instead_of_inc=set_instead_of_inc) for pair in parts])
    if node is not None and isinstance(node.op, Shape_i):
        node = Subtensor((INTEGER,)).make_node(shape(node.inputs[0]), node.op.i)
    if node is None or not isinstance(node.op, Subtensor):
        raise TypeError(f"The first argument must be the result of indexing, such as x[1:3], but it is {x}.")
    return IncSubtensor(node.op.pattern, set_instead_of_inc)(node.inputs[0], y, *node.inputs[1:])


def set_subtensor(
    x: Tensor, y: TensorLike, inplace: bool = False, tolerate_inplace_aliasing: bool = False
) -> Tensor:
    """For `x = whole[key]`: a copy of `whole` with that part replaced by `y`."""
    return inc_subtensor(x, y, set_instead_of_inc=True)


def take(a: TensorLike, indices: TensorLike, axis: int | None = None, mode: str = "raise") -> Tensor:
    """The elements at `indices` along `axis`, or of the flattened `a`. `mode` may be "wrap" or "clip"."""
    indices, (a, axis) = as_index(indices), with_axis(a, axis)
    if mode == "wrap":
        indices = indices % extent(a, axis)
    elif mode == "clip":
        indices = math.clip(indices, 0, extent(a, axis) - 1)
    elif mode != "raise":
        raise ValueError(f"The mode of take is 'raise', 'wrap' or 'clip', not {mode!r}.")
    return a[key_along(axis, indices)]
