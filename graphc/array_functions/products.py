"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence

import numpy as np

from graphc.array_functions import reductions
from graphc.array_functions.shapes import moveaxis
from graphc.array_functions.table import (
    ArrayLike,
    DType,
    Integer,
    Operand,
    Unsupported,
    as_operand,
    converted,
    in_numpy,
)
from graphc.graph.tensor import Tensor
from graphc.ops.linalg import composed, products
from graphc.ops.linalg import einsum as summation
from graphc.ops.shapes import diagonals
from graphc.ops.shapes.join import stack
from graphc.ops.shapes.shape import flatten, specify_shape


@in_numpy
def dot(a: Operand, b: Operand, out: Unsupported = None) -> Tensor:
    """Sums products over the last axis of `a` and the last but one of `b`."""
    return products.dot(a, b)


@in_numpy
def vdot(a: Operand, b: Operand, /) -> Tensor:
    """The dot product of the flattened arrays, with `a` conjugated."""
    return products.dot(flatten(a.conj()), flatten(b))


@in_numpy
def inner(a: Operand, b: Operand, /) -> Tensor:
    """Sums products over the last axis of each."""
    return products.tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@in_numpy
def outer(a: Operand, b: Operand, out: Unsupported = None) -> Tensor:
    """The product of each element of `a` with each element of `b`."""
    return products.outer(a, b)


@in_numpy
def tensordot(a: Operand, b: Operand, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """Sums products over the given axes."""
    return products.tensordot(a, b, axes)


@in_numpy
def einsum(
    subscripts: str,
    /,
    *operands: ArrayLike,
    out: Unsupported = None,
    optimize: object = False,
    dtype: DType = None,
    order: str = "K",
) -> Tensor:
    """Sums products as the subscripts say. graphc chooses the order of the steps, whatever `optimize` is."""
    if not isinstance(subscripts, str):
        raise TypeError('The subscripts must be one string, such as "ij,jk->ik".')
    tensors = [converted(as_operand(x), dtype) for x in operands]
    return converted(summation.einsum(subscripts, *tensors), np.result_type(*[x.dtype for x in tensors]))


@in_numpy
def kron(a: Operand, b: Operand) -> Tensor:
    """The Kronecker product."""
    return composed.kron(a, b)


@in_numpy
def cross(
    a: Operand, b: Operand, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """The cross product of vectors of three elements."""

    def components(x: Tensor, along: int) -> list[Tensor]:
        if x.type.shape[along] == 2:
            raise TypeError("Vectors of two elements are not supported. Append a 0 to each.")
        vectors = specify_shape(moveaxis(x, along, -1), [None] * (x.ndim - 1) + [3])
        return [vectors[..., i] for i in range(3)]

    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = components(a, axisa), components(b, axisb)
    return stack([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)], axisc)


@in_numpy
def trace(
    a: Operand,
    offset: Integer = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DType = None,
    out: Unsupported = None,
) -> Tensor:
    """The sum of a diagonal."""
    return reductions.sum(diagonals.diagonal(a, offset, axis1, axis2), -1, dtype)
