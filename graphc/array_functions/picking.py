"""Functions that pick elements by position or by condition, and those that give positions."""

from collections.abc import Callable, Sequence

from graphc.array_functions.shapes import at_least
from graphc.array_functions.table import (
    ArrayLike,
    Integer,
    Operand,
    Shape,
    Unsupported,
    as_operand,
    as_operands,
    in_numpy,
    one_of,
    promoted,
)
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import math
from graphc.ops.indexing import gather
from graphc.ops.indexing import nonzero as masks
from graphc.ops.indexing import subtensor as indexing
from graphc.ops.shapes import diagonals
from graphc.ops.shapes.along import lying_along
from graphc.ops.shapes.create import arange, zeros_like
from graphc.ops.shapes.join import stack
from graphc.ops.shapes.shape import extent, extents, flatten, reshape, specify_shape


@in_numpy
def where(
    condition: Operand, x: ArrayLike | None = None, y: ArrayLike | None = None, /
) -> Tensor | tuple[Tensor, ...]:
    """`x` where the condition holds and else `y`, or without them `nonzero`."""
    if (x is None) != (y is None):
        raise ValueError("Give both x and y, or neither.")
    return masks.nonzero(condition) if x is None else math.switch(condition, *promoted(x, y))


@in_numpy
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Tensor:
    """At each position, the choice of the first condition that holds there."""
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(as_operands(condlist), choices, strict=True))):
        result = math.switch(condition, choice, result)
    return result


@in_numpy
def piecewise(
    x: Operand,
    condlist: Sequence[ArrayLike],
    funclist: Sequence[ArrayLike | Callable[..., ArrayLike]],
    *args: object,
    **kw: object,
) -> Tensor:
    """Each function of the elements for which its condition holds. A further one is for all the others."""
    if not isinstance(condlist, list | tuple):
        raise TypeError("The conditions must be in a list.")
    elements = flatten(x)
    conditions = [flatten(math.cast(condition, "bool")) for condition in as_operands(condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~math.or_(*conditions))
    result = zeros_like(elements)
    for condition, piece in zip(conditions, funclist, strict=True):
        values = piece(elements[condition], *args, **kw) if callable(piece) else piece
        result = indexing.set_subtensor(result[condition], math.cast(as_operand(values), x.dtype))
    return reshape(result, extents(x))


@in_numpy
def choose(
    a: Operand, choices: Sequence[ArrayLike] | Tensor, out: Unsupported = None, mode: str = "raise"
) -> Tensor:
    """At each position, the element of the choice that `a` names."""
    return gather.choose(a, promoted(*choices) if isinstance(choices, list | tuple) else choices, mode=mode)


@in_numpy
def take(
    a: Operand, indices: ArrayLike, axis: int | None = None, out: Unsupported = None, mode: str = "raise"
) -> Tensor:
    """The elements at `indices` along `axis`, or of the flattened `a`."""
    is_empty_list = isinstance(indices, list) and not indices
    return indexing.take(a, indices if is_empty_list else gather.as_int64(indices, "Indices"), axis, mode)


@in_numpy
def take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> Tensor:
    """For each line of `arr` along `axis`, the elements that the matching line of `indices` names."""
    return gather.take_along_axis(arr, indices, axis)


@in_numpy
def compress(condition: Operand, a: Operand, axis: int | None = None, out: Unsupported = None) -> Tensor:
    """The slices of `a` for which the vector `condition` holds."""
    return masks.compress(condition, a, axis)


@in_numpy
def extract(condition: Operand, arr: Operand) -> Tensor:
    """The elements of `arr` for which `condition` holds."""
    return masks.compress(flatten(condition), arr)


@in_numpy
def diagonal(a: Operand, offset: Integer = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal of two axes, as the last axis."""
    return diagonals.diagonal(a, offset, axis1, axis2)


@in_numpy
def nonzero(a: Operand) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not 0."""
    return masks.nonzero(a)


@in_numpy
def flatnonzero(a: Operand) -> Tensor:
    """The positions of the elements of the flattened `a` that are not 0."""
    return masks.flatnonzero(a)


@in_numpy
def argwhere(a: Operand) -> Tensor:
    """A row of indices for each element that is not 0."""
    return stack(list(masks.nonzero(at_least(a, 1))), 1)[:, : a.ndim]


@in_numpy
def ix_(*args: Operand) -> tuple[Tensor, ...]:
    """Index vectors or masks, shaped so that together they pick a grid."""
    indices = [masks.flatnonzero(x) if x.dtype == "bool" else x for x in args]
    return tuple(lying_along(x, axis, len(args)) for axis, x in enumerate(indices))


@in_numpy
def unravel_index(indices: Operand, shape: Shape, order: str = "C") -> tuple[Tensor, ...]:
    """The index along each axis of `shape`, for flat indices."""
    return gather.unravel_index(indices, shape, order)


@in_numpy
def ravel_multi_index(
    multi_index: Sequence[ArrayLike] | Tensor,
    dims: Shape,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
) -> Tensor:
    """The flat indices into the shape `dims`, from the indices along each axis."""
    return gather.ravel_multi_index(as_operands(multi_index), dims, mode, order)


@in_numpy
def diag_indices_from(arr: Operand) -> tuple[Tensor, ...]:
    """The indices of the main diagonal of an array whose axes are equally long."""
    cube = specify_shape(arr, [extent(arr, 0)] * arr.ndim)
    return (arange(extent(cube, -1)),) * arr.ndim


@in_numpy
def tril_indices_from(arr: Operand, k: Integer = 0) -> tuple[Tensor, ...]:
    """The indices of the elements of a matrix on and below diagonal `k`."""
    one_of("ndim", arr.ndim, 2)
    return masks.nonzero(diagonals.tri(extent(arr, 0), extent(arr, 1), k, "bool"))


@in_numpy
def triu_indices_from(arr: Operand, k: Integer = 0) -> tuple[Tensor, ...]:
    """The indices of the elements of a matrix on and above diagonal `k`."""
    one_of("ndim", arr.ndim, 2)
    return masks.nonzero(~diagonals.tri(extent(arr, 0), extent(arr, 1), k - 1, "bool"))
