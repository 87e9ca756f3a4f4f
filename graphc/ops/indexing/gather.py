"""Functions that pick elements by computed indices, and that compute such indices."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.dtypes import discrete_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_extents, as_tensor_variable, constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.indexing.nonzero import unravel
from graphc.ops.indexing.subtensor import inc_subtensor, set_subtensor
from graphc.ops.shapes.along import positions, with_axis
from graphc.ops.shapes.create import zeros_like
from graphc.ops.shapes.join import stack
from graphc.ops.shapes.shape import expand_dims, extent, product_of


def as_int64(x: TensorLike, what: str) -> Tensor:
    """A tensor of integers or bools, as int64. An error calls it `what`."""
    x = as_tensor_variable(x)
    if x.dtype not in discrete_dtypes:
        raise TypeError(f"{what} must be integers, but {x} is a {x.type}.")
    return math.cast(x, "int64")


def _bounded(indices: TensorLike, length: Tensor, mode: str) -> Tensor:
    """`indices`, between 0 and `length` - 1. `mode` says whether others wrap, are clipped, or raise."""
    indices = as_int64(indices, "Indices")
    if mode == "wrap":
        return indices % length
    if mode == "clip":
        return math.clip(indices, 0, length - 1)
    if mode != "raise":
        raise ValueError(f"The mode is 'raise', 'wrap' or 'clip', not {mode!r}.")
    return checked(indices, (indices >= 0) & (indices < length), "An index is negative, or too large.")


def take_along_axis(arr: TensorLike, indices: TensorLike, axis: int | None) -> Tensor:
    """For each line of `arr` along `axis`, the elements that the matching line of `indices` names."""
    (arr, axis), indices = with_axis(arr, axis), as_tensor_variable(indices)
    if indices.ndim != arr.ndim:
        raise ValueError(f"The indices must have the tensor's {arr.ndim} dimensions, not {indices.ndim}.")
    return arr[tuple(indices if other == axis else positions(arr, other) for other in range(arr.ndim))]


def choose(a: TensorLike, choices: TensorLike, out: None = None, mode: str = "raise") -> Tensor:
    """At each position, the element of `choices[k]`, where `k` is the element of `a`. All broadcast."""
    if out is not None:
        raise ValueError("A variable cannot be changed, so out must be None.")
    if isinstance(choices, list | tuple):
        model = functools.reduce(math.fill, choices)
        choices = stack([math.fill(model, choice) for choice in choices])
    a, choices = as_tensor_variable(a), as_tensor_variable(choices)
    choices = expand_dims(choices, range(1, a.ndim - choices.ndim + 2))
    return take_along_axis(choices, pad_rank(_bounded(a, extent(choices, 0), mode), choices.ndim), 0)[0]


def inverse_permutation(perm: TensorLike) -> Tensor:
    """The inverse of each permutation along the last axis."""
    perm = as_tensor_variable(perm)
    key = (*[positions(perm, axis) for axis in range(perm.ndim - 1)], perm)
    return set_subtensor(zeros_like(perm)[key], positions(perm, -1))


def permute_row_elements(x: TensorLike, y: TensorLike, inverse: bool = False) -> Tensor:
    """`x` with each row permuted by the matching row of `y`, or by its inverse. Rows broadcast."""
    x, y = as_tensor_variable(x), inverse_permutation(y) if inverse else as_tensor_variable(y)
    ndim = max(x.ndim, y.ndim)
    return take_along_axis(pad_rank(x, ndim), pad_rank(y, ndim), -1)


def advanced_subtensor1(x: TensorLike, ilist: TensorLike) -> Tensor:
    """`x[ilist]`."""
    return as_tensor_variable(x)[as_tensor_variable(ilist)]


def advanced_inc_subtensor1(x: TensorLike, y: TensorLike, ilist: TensorLike) -> Tensor:
    """`inc_subtensor(x[ilist], y)`."""
    return inc_subtensor(advanced_subtensor1(x, ilist), y)


def advanced_set_subtensor1(x: TensorLike, y: TensorLike, ilist: TensorLike) -> Tensor:
    """`set_subtensor(x[ilist], y)`."""
    return set_subtensor(advanced_subtensor1(x, ilist), y)


def _major_first(order: str) -> slice:
    """The slice that puts the axes in order from the slowest to the fastest."""
    if order not in ("C", "F"):
        raise ValueError(f"The order is 'C' or 'F', not {order!r}.")
    return slice(None, None, 1 if order == "C" else -1)


def unravel_index(
    indices: TensorLike, dims: ShapeLike, order: str = "C", ndim: int | None = None
) -> tuple[Tensor, ...]:
    """The index along each axis of the shape `dims`, for flat `indices`. `ndim` is the length of `dims`."""
    shape = [math.cast(n, "int64") for n in as_extents(dims, ndim)][_major_first(order)]
    return unravel(_bounded(indices, product_of(shape), "raise"), shape)[_major_first(order)]


def ravel_multi_index(
    multi_index: Iterable[TensorLike], dims: ShapeLike, mode: str | Sequence[str] = "raise", order: str = "C"
) -> Tensor:
    """The flat indices into the shape `dims`, for an index tensor for each axis. Each may have its `mode`."""
    indices = list(multi_index)
    shape = [math.cast(n, "int64") for n in as_extents(dims, len(indices))]
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(indices) == len(shape) == len(modes) > 0:
        raise ValueError(f"Each of the {len(shape)} axes needs one index tensor, and one mode.")
    offsets: Tensor = constant(0)
    for index, length, rule in list(zip(indices, shape, modes))[_major_first(order)]:
        offsets = offsets * length + _bounded(index, length, rule)
    return offsets
