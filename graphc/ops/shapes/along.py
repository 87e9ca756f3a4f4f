"""Helpers for the Ops that work along one axis."""

from collections.abc import Sequence
from typing import TypeVar

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.convert import as_tensor_variable, normalize_axis
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import dimshuffle, extent, flatten

_Item = TypeVar("_Item")


def with_axis(x: TensorLike, axis: IntLike | None) -> tuple[Tensor, int]:
    """`x` as a tensor, and `axis` as a number. None stands for the one axis of the flattened `x`."""
    x = as_tensor_variable(x)
    return (flatten(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))


def key_along(axis: int, entry: slice | int | Tensor) -> tuple[slice | int | Tensor, ...]:
    """The key that applies `entry` to `axis`, and keeps the other axes whole."""
    return (slice(None),) * axis + (entry,)


def lying_along(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """`vector` as the axis `axis` of a tensor whose other axes are broadcastable."""
    return dimshuffle(vector, [0 if other == axis else "x" for other in range(ndim)])


def positions(x: Tensor, axis: int) -> Tensor:
    """The position of each element of `x` along `axis`, as a tensor that broadcasts against `x`."""
    return lying_along(arange(extent(x, axis)), axis % x.ndim, x.ndim)


def replaced(items: Sequence[_Item], position: int, item: _Item) -> list[_Item]:
    """`items` with `item` in place of the one at `position`."""
    return [*items[:position], item, *items[position + 1 :]]


def moved(items: Sequence[_Item], source: int, target: int) -> list[_Item]:
    """`items` with the one at `source` moved to `target`, as `numpy.moveaxis` moves an axis."""
    result = list(items)
    result.insert(target % len(items), result.pop(source))
    return result


def converted(b: Builder, x: Array, dtype: str) -> Array:
    """The array `x` in `dtype`."""
    return x if x.dtype == dtype else b.map(x.shape, dtype, lambda *i: x[i])
