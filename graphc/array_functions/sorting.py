"""Sorting, searching a sorted vector, and sets. Every sort is stable, whatever `kind` and `stable` say."""

from typing import NamedTuple

from graphc.array_functions.table import ArrayLike, Operand, Unsupported, as_operands, in_numpy
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import math
from graphc.ops.indexing.gather import take_along_axis
from graphc.ops.reductions import counting, sorting
from graphc.ops.shapes.along import with_axis
from graphc.ops.shapes.join import join
from graphc.ops.shapes.rearrange import flip
from graphc.ops.shapes.shape import extent, extents, flatten, reshape


class UniqueAllResult(NamedTuple):
    """What `unique_all` gives."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` gives."""

    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` gives."""

    values: Tensor
    inverse_indices: Tensor


@in_numpy
def sort(
    a: Operand,
    axis: int | None = -1,
    kind: str | None = None,
    order: Unsupported = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tensor:
    """`a` in order along `axis`, or flattened."""
    a, axis = with_axis(a, axis)
    return flip(sorting.sort(a, axis), axis) if descending else sorting.sort(a, axis)


@in_numpy
def argsort(
    a: Operand,
    axis: int | None = -1,
    kind: str | None = None,
    order: Unsupported = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tensor:
    """The positions that sort `a`."""
    a, axis = with_axis(a, axis if a.ndim else None)
    if not descending:
        return sorting.argsort(a, axis)
    # Reversed twice, equal elements keep their order.
    return extent(a, axis) - 1 - flip(sorting.argsort(flip(a, axis), axis), axis)


@in_numpy
def lexsort(keys: list[ArrayLike] | Tensor, axis: int = -1) -> Tensor:
    """The positions that sort by the last key, then by the one before it, and so on."""
    least, *others = as_operands(keys)
    order = sorting.argsort(least, axis)
    for key in others:
        order = take_along_axis(order, sorting.argsort(take_along_axis(key, order, axis), axis), axis)
    return order


@in_numpy
def searchsorted(a: Operand, v: Operand, side: str = "left", sorter: Operand | None = None) -> Tensor:
    """Where to insert each of `v` so that the vector `a` stays sorted."""
    return sorting.searchsorted(a, v, side, sorter)


@in_numpy
def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Tensor | tuple[Tensor, ...]:
    """The distinct elements or slices in rising order, and as asked: their first places, map and counts."""
    found = _distinct(ar, axis, equal_nan)
    extras = [
        x for x, is_wanted in zip(found[1:], (return_index, return_inverse, return_counts)) if is_wanted
    ]
    return (found.values, *extras) if extras else found.values


def _distinct(x: Tensor, axis: int | None = None, equal_nan: bool = False) -> UniqueAllResult:
    if axis is not None and x.ndim > 1:
        return UniqueAllResult(*counting.unique(x, True, True, True, axis))
    # Rows that hold a NaN all differ.
    items = flatten(x) if equal_nan else flatten(x)[:, None]
    values, indices, inverse, counts = counting.unique(items, True, True, True, 0)
    return UniqueAllResult(flatten(values), indices, reshape(inverse, extents(x)), counts)


@in_numpy
def unique_all(x: Operand) -> UniqueAllResult:
    """All results of `unique`. Each NaN counts as another value."""
    return _distinct(x)


@in_numpy
def unique_counts(x: Operand) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    found = _distinct(x)
    return UniqueCountsResult(found.values, found.counts)


@in_numpy
def unique_inverse(x: Operand) -> UniqueInverseResult:
    """The distinct elements, and which of them each element is."""
    found = _distinct(x)
    return UniqueInverseResult(found.values, found.inverse_indices)


@in_numpy
def unique_values(x: Operand) -> Tensor:
    """The distinct elements."""
    return _distinct(x).values


@in_numpy
def isin(
    element: Operand,
    test_elements: Operand,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    """Whether each element is among `test_elements`."""
    known = sorting.sort(test_elements, None)
    left, right = (sorting.searchsorted(known, element, side) for side in ("left", "right"))
    is_found = (left < right) & ~math.isnan(element)
    return ~is_found if invert else is_found


@in_numpy
def union1d(ar1: Operand, ar2: Operand) -> Tensor:
    """The distinct elements that are in either array."""
    return counting.unique(join(0, flatten(ar1), flatten(ar2)))


def _merged(first: Tensor, second: Tensor) -> UniqueAllResult:
    """The distinct elements of both arrays. A count says in how many of the two an element is."""
    return _distinct(join(0, counting.unique(first), counting.unique(second)))


@in_numpy
def intersect1d(
    ar1: Operand, ar2: Operand, assume_unique: bool = False, return_indices: Unsupported = False
) -> Tensor:
    """The distinct elements that are in both arrays."""
    found = _merged(ar1, ar2)
    return found.values[found.counts > 1]


@in_numpy
def setxor1d(ar1: Operand, ar2: Operand, assume_unique: bool = False) -> Tensor:
    """The distinct elements that are in just one of the arrays."""
    found = _merged(ar1, ar2)
    return found.values[found.counts < 2]


@in_numpy
def setdiff1d(ar1: Operand, ar2: Operand, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `ar1` that are not in `ar2`. With `assume_unique` they keep their order."""
    candidates = flatten(ar1) if assume_unique else counting.unique(ar1)
    return candidates[isin(candidates, ar2, invert=True)]
