"""Functions that join arrays, split one, or add and remove its slices."""

import itertools
from collections.abc import Sequence

import numpy as np

from graphc.array_functions.shapes import at_least, moveaxis
from graphc.array_functions.table import (
    ArrayLike,
    DType,
    Operand,
    Unsupported,
    as_operand,
    as_operands,
    converted,
    in_numpy,
    one_of,
    promoted,
    static_length,
)
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.indexing.nonzero import compress
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.reductions.cumulative import cumsum
from graphc.ops.reductions.sorting import argsort
from graphc.ops.shapes.along import key_along, with_axis
from graphc.ops.shapes.broadcast import broadcast_to
from graphc.ops.shapes.create import arange, ones
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import expand_dims, extent, extents, flatten

Arrays = Sequence[ArrayLike] | Tensor
Cuts = int | Sequence[int | Tensor] | Tensor


@in_numpy
def concatenate(
    arrays: Arrays,
    /,
    axis: int | None = 0,
    out: Unsupported = None,
    *,
    dtype: DType = None,
    casting: str = "same_kind",
) -> Tensor:
    """The arrays joined along an axis that they have, or flattened and joined."""
    parts = as_operands(arrays) if axis is not None else [flatten(x) for x in promoted(*arrays)]
    wanted = np.result_type(*[x.dtype for x in parts]) if dtype is None else dtype
    for part in parts:
        if not np.can_cast(part.dtype, wanted, casting):  # type: ignore[arg-type]
            raise TypeError(f"Cannot cast {part.dtype} to {np.dtype(wanted)} by the rule {casting!r}.")
    return join(normalize_axis(axis or 0, parts[0].ndim), *[converted(x, dtype) for x in parts])


@in_numpy
def stack(
    arrays: Arrays, axis: int = 0, out: Unsupported = None, *, dtype: DType = None, casting: str = "same_kind"
) -> Tensor:
    """The arrays joined along a new axis."""
    parts = [expand_dims(x, axis) for x in as_operands(arrays)]
    return concatenate(parts, axis, dtype=dtype, casting=casting)


@in_numpy
def hstack(tup: Arrays, *, dtype: DType = None, casting: str = "same_kind") -> Tensor:
    """The arrays side by side."""
    parts = [at_least(x, 1) for x in as_operands(tup)]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


@in_numpy
def vstack(tup: Arrays, *, dtype: DType = None, casting: str = "same_kind") -> Tensor:
    """The arrays one under the other. A vector is a row."""
    return concatenate([at_least(x, 2) for x in as_operands(tup)], dtype=dtype, casting=casting)


@in_numpy
def dstack(tup: Arrays) -> Tensor:
    """The arrays joined along the third axis."""
    return concatenate([at_least(x, 3) for x in as_operands(tup)], 2)


@in_numpy
def column_stack(tup: Arrays) -> Tensor:
    """The arrays side by side. A vector is a column."""
    return concatenate([x if x.ndim > 1 else at_least(x, 2).T for x in as_operands(tup)], 1)


@in_numpy
def block(arrays: ArrayLike) -> Tensor:
    """Nested lists of blocks as one array. The innermost lists run along the last axis."""

    def depth(nested: ArrayLike) -> int:
        if not isinstance(nested, list):
            return 0
        if len(depths := set(map(depth, nested))) != 1:
            raise ValueError("All blocks must lie equally deep in the lists, and no list may be empty.")
        return 1 + depths.pop()

    def joined(nested: ArrayLike) -> Tensor:
        if isinstance(nested, tuple):
            raise TypeError("Blocks are arranged by lists, not by tuples.")
        if not isinstance(nested, list):
            return as_operand(nested)
        parts = list(map(joined, nested))
        ndim = max(depth(nested), *[x.ndim for x in parts])
        return join(-depth(nested), *[pad_rank(x, ndim) for x in parts])

    return joined(arrays)


@in_numpy
def append(arr: Operand, values: Operand, axis: int | None = None) -> Tensor:
    """`arr` followed by `values`."""
    return concatenate([arr, values], axis)


@in_numpy
def insert(arr: Operand, obj: ArrayLike | slice, values: Operand, axis: int | None = None) -> Tensor:
    """`arr` with `values` in front of the positions `obj`."""
    arr, axis = with_axis(arr, axis)
    length, values = extent(arr, axis), pad_rank(math.cast(values, arr.dtype), arr.ndim)
    places = arange(length)[obj] if isinstance(obj, slice) else as_operand(obj)
    if places.ndim > 1 or np.dtype(places.dtype).kind not in "iu":
        raise TypeError(f"The positions must be an integer, a slice or a vector of integers, not {obj}.")
    places = math.cast(places, "int64")
    places = checked(places, abs(places) <= length, "A position is out of bounds.", IndexError)
    places = math.switch(places < 0, places + length, places)
    values = moveaxis(values, 0, axis) if places.ndim == 0 else values
    # A single position takes any number of slices.
    count = math.switch(math.eq(places.size, 1), extent(values, axis), places.size)
    shape = extents(arr)
    joined = join(axis, broadcast_to(values, [*shape[:axis], count, *shape[axis + 1 :]]), arr)
    return joined[key_along(axis, argsort(join(0, broadcast_to(places, [count]), arange(length))))]


@in_numpy
def delete(arr: Operand, obj: ArrayLike | slice, axis: int | None = None) -> Tensor:
    """`arr` without the slices that `obj` picks."""
    arr, axis = with_axis(arr, axis)
    key = list(obj) if isinstance(obj, tuple) else obj
    return compress(set_subtensor(ones([extent(arr, axis)], "bool")[key], False), arr, axis)


@in_numpy
def trim_zeros(filt: Operand, trim: str = "fb", axis: Unsupported = None) -> Tensor:
    """The vector `filt` without the zeros at its front, its back or both."""
    one_of("trim", trim, "fb", "bf", "f", "b")
    one_of("ndim", filt.ndim, 1)
    if "f" in trim:
        filt = filt[cumsum(math.neq(filt, 0)) > 0]
    return filt[cumsum(math.neq(filt, 0)[::-1])[::-1] > 0] if "b" in trim else filt


@in_numpy
def array_split(ary: Operand, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """`ary` cut at the given positions, or into so many parts that differ in length by at most 1."""
    axis = normalize_axis(axis, ary.ndim)
    if np.iterable(indices_or_sections):
        cuts = as_operands(indices_or_sections)
    elif (count := int(indices_or_sections)) <= 0:
        raise ValueError(f"The number of sections must be positive, not {count}.")
    else:
        least, spare = math.divmod(extent(ary, axis), count)
        cuts = [least * i + math.minimum(spare, i) for i in range(1, count)]
    return [ary[key_along(axis, slice(*ends))] for ends in itertools.pairwise([None, *cuts, None])]


@in_numpy
def split(ary: Operand, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """`ary` cut at the given positions, or into so many equal parts."""
    if not np.iterable(indices_or_sections):
        is_even = math.eq(extent(ary, axis) % indices_or_sections, 0)
        ary = checked(ary, is_even, "The sections cannot be equal. Use np.array_split.")
    return array_split(ary, indices_or_sections, axis)


@in_numpy
def hsplit(ary: Operand, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` between columns."""
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@in_numpy
def vsplit(ary: Operand, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` between rows."""
    return split(ary, indices_or_sections, 0)


@in_numpy
def dsplit(ary: Operand, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


@in_numpy
def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along an axis whose length is known."""
    axis = normalize_axis(axis, x.ndim)
    return tuple(x[key_along(axis, i)] for i in range(static_length(x, axis)))
