"""Sorts, and searches what is sorted. The order is stable, and NaN comes after every number."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from graphc import ir
from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.basic import Apply
from graphc.graph.dtypes import dtype_name, float_dtypes, integer_dtypes, upcast
from graphc.graph.gradient_types import is_disconnected
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, routines
from graphc.ir.scalar import bitcast
from graphc.ops.base import TensorOp, tangent_or_zero, zero_gradient
from graphc.ops.convert import as_integer, as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import inc_subtensor
from graphc.ops.shapes.along import converted, moved, positions, replaced, with_axis
from graphc.ops.shapes.create import zeros_like


def _key(value: Expr) -> Expr:
    """An int64 that sorts as `value` should."""
    if value.dtype == "uint64":
        return bitcast(value ^ 2**63, "int64")
    if value.dtype not in float_dtypes:
        return ir.cast(value, "int64")
    bits = bitcast(value, value.dtype.replace("float", "int"))
    limits = np.iinfo(bits.dtype)
    # A float is a sign and a magnitude. Its magnitude, negated if the sign is set, makes -0 equal to 0.
    magnitude = bits & limits.max
    key = ir.select(bits < 0, -magnitude, magnitude)
    return ir.cast(ir.select(ir.equal(value, value), key, limits.max), "int64")


class Sort(TensorOp):
    """The elements in rising order along `axis`, and the position that each came from."""

    __props__ = ("axis",)
    data_inputs = slice(1)

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def least(self, b: Builder, x: Array, count: Expr, key: Callable[[Expr], Expr]) -> list[Array]:
        """The `count` elements whose keys are least, and their positions."""
        axis = self.axis
        *rows, length = moved(x.shape, axis, -1)
        keys = b.map([*rows, length], "int64", lambda *i: key(x[moved(i, -1, axis)]))
        order = Array([*rows, count], "int64")
        b.call(routines.Order(ir.product(rows), length, key_width=1, wanted=count), [keys], [order])

        def source(*i: Expr) -> Expr:
            return order[moved(i, axis, -1)]

        shape = moved(order.shape, -1, axis)
        values = b.map(shape, x.dtype, lambda *i: x[replaced(i, axis, source(*i))])
        return [values, b.map(shape, "int64", source)]

    def lower(self, b: Builder, x: Array, *_: Array) -> list[Array]:
        return self.least(b, x, x.shape[self.axis], _key)

    def compute(self, x: np.ndarray, *_: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(x, self.axis, kind="stable")
        return np.take_along_axis(x, order, self.axis), order

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor, *_: Tensor) -> list[Tensor]:
        if is_disconnected(g[0]):
            return [zero_gradient(x)]
        return [inc_subtensor(zeros_like(x, g[0].dtype)[self._sources(output[1])], g[0])]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor | None]:
        _, order = self(*inputs, return_list=True)
        return [tangent_or_zero(inputs[0], eval_points[0])[self._sources(order)], None]

    def _sources(self, order: Tensor) -> tuple[Tensor, ...]:
        """The key that picks the elements of the input in this order."""
        return tuple(order if axis == self.axis else positions(order, axis) for axis in range(order.ndim))


class TopK(Sort):
    """Along `axis`, the `k` greatest elements, or the `-k` least, and their positions, extremes first."""

    def lower(self, b: Builder, x: Array, *operands: Array) -> list[Array]:
        k, length = b.integer(operands[0]), x.shape[self.axis]
        message = "kth is {}, but it must not be 0, nor ask for more than the {} elements of the axis."
        b.require(~ir.equal(k, 0) & (abs(k) <= length), ValueError, message, k, length)
        return self.least(b, x, abs(k), lambda value: ir.select(k > 0, ~_key(value), _key(value)))

    def compute(self, x: np.ndarray, *operands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k, axis = int(operands[0]), self.axis
        if k < 0:
            order = np.argsort(x, axis, kind="stable")
        else:
            order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
        order = order.take(range(abs(k)), axis)
        return np.take_along_axis(x, order, axis), order


class RowOrder(TensorOp):
    """The positions that put the rows of a matrix in lexicographic order."""

    def lower(self, b: Builder, x: Array) -> Array:
        count, width = x.shape
        order = Array([count], "int64")
        b.call(
            routines.Order(1, count, width, count), [b.map(x.shape, "int64", lambda *i: _key(x[i]))], [order]
        )
        return order

    def compute(self, x: np.ndarray) -> np.ndarray:
        return np.lexsort(x.T[::-1]) if x.size else np.arange(len(x))


class SearchSorted(TensorOp):
    """Where each element of `v` belongs in the sorted vector `x`: to the `side` of those that it equals."""

    __props__ = ("side",)

    def __init__(self, side: str = "left") -> None:
        if side not in ("left", "right"):
            raise ValueError(f"The side is 'left' or 'right', not {side!r}.")
        self.side = side

    def make_node(self, x: TensorLike, v: TensorLike) -> Apply:
        if as_tensor_variable(x).ndim != 1:
            raise TypeError(f"Only a vector can be searched, but {x!s} is not one.")
        return super().make_node(x, v)

    def lower(self, b: Builder, x: Array, v: Array) -> Array:
        dtype = upcast(x.dtype, v.dtype)

        def comparable(array: Array) -> Array:
            if dtype == "uint64":
                return b.map(array.shape, "int64", lambda *i: _key(ir.cast(array[i], dtype)))
            return converted(b, array, dtype if dtype in float_dtypes else "int64")

        places = Array(v.shape, "int64")
        variant = "" if dtype in float_dtypes else "integers"
        search = routines.Search(x.size, v.size, self.side == "right", variant=variant)
        b.call(search, [comparable(x), comparable(v)], [places])
        return places

    def compute(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return np.searchsorted(x, v, "left" if self.side == "left" else "right")


def _sorted(a: TensorLike, axis: int | None, order: object) -> list[Tensor]:
    if order is not None:
        raise ValueError("Tensors have no fields to sort by, so order must be None.")
    a, axis = with_axis(a, axis)
    return Sort(axis)(a, return_list=True)


def sort(a: TensorLike, axis: int | None = -1, kind: str = "quicksort", order: None = None) -> Tensor:
    """`a` in rising order along `axis`, or flattened if that is None. Every `kind` gives the stable order."""
    return _sorted(a, axis, order)[0]


def argsort(a: TensorLike, axis: int | None = -1, kind: str = "quicksort", order: None = None) -> Tensor:
    """The int64 positions that sort `a` along `axis`. Equal elements keep their order."""
    return _sorted(a, axis, order)[1]


def topk_and_argtopk(
    x: TensorLike, kth: IntLike, axis: int | None = -1, sorted: bool = True, idx_dtype: DTypeLike = "int64"
) -> tuple[Tensor, Tensor]:
    """The `kth` greatest elements along `axis`, or the least if `kth` is negative, and their positions.

    The most extreme comes first, whatever `sorted` says. Of equal elements, the earlier wins.
    """
    if dtype_name(idx_dtype) not in integer_dtypes:
        raise TypeError(f"idx_dtype must be an integer dtype, not {idx_dtype}.")
    x, axis = with_axis(x, axis)
    values, order = TopK(axis)(x, as_integer(kth, "kth"), return_list=True)
    return values, math.cast(order, idx_dtype)


def topk(
    x: TensorLike, kth: IntLike, axis: int | None = -1, sorted: bool = True, idx_dtype: DTypeLike = "int64"
) -> Tensor:
    """The values of `topk_and_argtopk`."""
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[0]


def argtopk(
    x: TensorLike, kth: IntLike, axis: int | None = -1, sorted: bool = True, idx_dtype: DTypeLike = "int64"
) -> Tensor:
    """The positions of `topk_and_argtopk`."""
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[1]


def searchsorted(
    x: TensorLike, v: TensorLike, side: str = "left", sorter: TensorLike | None = None
) -> Tensor:
    """Where to insert each of `v` so that the vector `x`, or `x[sorter]`, stays sorted."""
    return SearchSorted(side)(x if sorter is None else as_tensor_variable(x)[sorter], v)
