"""Finds the elements that are not zero, which is also how a boolean mask indexes."""

from __future__ import annotations

from typing import Literal, overload

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.dialect import is_tracing
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, routines
from graphc.ops.base import TensorOp
from graphc.ops.concrete import evaluated
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.shapes.along import converted, key_along, with_axis
from graphc.ops.shapes.shape import extent, extents, flatten


class FlatNonzero(TensorOp):
    """The row-major offsets of the elements that are not 0.

    If the input is a mask, the lengths of the axes that it indexes follow it. It must have that shape.
    """

    def lower(self, b: Builder, x: Array, *indexed: Array) -> Array:
        shape = tuple(b.integer(n) for n in indexed)
        fits = ir.all_of(ir.equal(own, n) for own, n in zip(x.shape, shape))
        b.require(fits, IndexError, "A mask of shape {} cannot index axes of extents {}.", x.shape, shape)
        mask = converted(b, x, "bool")
        count = ir.maximum(b.integer(b.reduce("add", x.shape, range(x.ndim), "int64", lambda *i: mask[i])), 0)
        offsets = Array([count], "int64")
        b.call(routines.Nonzero(x.size, count), [mask], [offsets])
        return offsets

    def compute(self, x: np.ndarray, *indexed: np.ndarray) -> np.ndarray:
        return np.flatnonzero(x)


def unravel(offsets: Tensor, shape: list[Tensor]) -> tuple[Tensor, ...]:
    """For row-major offsets that lie within `shape`: the index along each axis."""
    indices = []
    for length in shape[:0:-1]:
        outer = offsets // length
        indices.append(offsets - outer * length)
        offsets = outer
    return (offsets, *indices[::-1])


def flatnonzero(a: TensorLike) -> Tensor:
    """The positions of the elements of the flattened `a` that are not 0."""
    return _settled(FlatNonzero()(a))


def _settled(offsets: Tensor) -> Tensor:
    """In a trace, a constant mask gives constant offsets. What they pick then has a static shape."""
    return as_tensor_variable(evaluated(offsets)) if is_tracing() else offsets


@overload
def nonzero(a: TensorLike, return_matrix: Literal[False] = False) -> tuple[Tensor, ...]: ...
@overload
def nonzero(a: TensorLike, return_matrix: Literal[True]) -> Tensor: ...
def nonzero(a: TensorLike, return_matrix: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The indices of the elements that are not 0: a tuple with a vector for each axis, or their stack."""
    a = as_tensor_variable(a)
    if a.ndim == 0:
        raise ValueError("A scalar has no indices. Give nonzero a tensor with at least one axis.")
    indices = unravel(flatnonzero(a), extents(a))
    return as_tensor_variable(indices) if return_matrix else indices


def nonzero_values(a: TensorLike) -> Tensor:
    """The vector of the elements that are not 0."""
    return flatten(a)[flatnonzero(a)]


def mask_indices(mask: Tensor, x: Tensor, axis: int) -> tuple[Tensor, ...]:
    """The index vectors that stand for `mask`, when it indexes the axes of `x` from `axis` on."""
    indexed = [extent(x, axis + offset) for offset in range(mask.ndim)]
    return unravel(_settled(FlatNonzero()(mask, *indexed)), indexed)


@overload
def where(condition: TensorLike) -> tuple[Tensor, ...]: ...
@overload
def where(condition: TensorLike, x: TensorLike, y: TensorLike, /) -> Tensor: ...
def where(condition: TensorLike, *choices: TensorLike) -> Tensor | tuple[Tensor, ...]:
    """`switch(condition, x, y)`, or with the condition alone `nonzero(condition)`."""
    return math.switch(condition, *choices) if choices else nonzero(condition)


def compress(condition: TensorLike, x: TensorLike, axis: int | None = None) -> Tensor:
    """The slices of `x` along `axis`, or its flattened elements, for which the vector `condition` holds."""
    if as_tensor_variable(condition).ndim != 1:
        raise TypeError(f"The condition of compress must be a vector, but {condition!s} is not one.")
    x, axis = with_axis(x, axis)
    return x[key_along(axis, flatnonzero(condition))]
