"""Moves elements without changing them: between dense and sparse, and between formats and matrices."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.dtypes import dtype_name, float_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ops.control.agreement import agreeing
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.indexing.nonzero import flatnonzero
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.shapes.along import key_along
from graphc.ops.shapes.create import ones_like, zeros
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extents, flatten
from graphc.ops.sparse.full_gradient import FullGradient
from graphc.ops.sparse.parts import Parts
from graphc.ops.sparse.storage import LINE_AXIS, checked_format
from graphc.ops.sparse.types import Operand, Sparse, SparseLike, as_sparse_variable


def dense_from_sparse(x: SparseLike) -> Tensor:
    """A sparse matrix as a tensor. The gradient reaches only the stored elements.

    Examples
    --------
    >>> x = graphc.sparse.csr_from_dense([[0.0, 5.0]])
    >>> graphc.sparse.dense_from_sparse(x).eval()
    array([[0., 5.]])
    """
    parts = Parts.of(x)
    return set_subtensor(zeros(parts.shape, parts.data.dtype)[parts.coordinates], parts.data)


def as_dense(x: Operand) -> Tensor:
    """A sparse or dense `x` as a tensor, with the gradient of every element."""
    return FullGradient(as_dense, _unchanged)(dense_from_sparse(x), x) if isinstance(x, Sparse) else x


def _unchanged(g: Operand, x: Sparse, **_: object) -> list[Operand]:
    return [g]


def _from_dense(x: TensorLike, format: str) -> Sparse:
    x = as_tensor_variable(x)
    if x.ndim > 2:
        raise TypeError(f"A sparse matrix has 2 dimensions, but {x} has {x.ndim}.")
    matrix = as_tensor_variable(x, ndim=2)
    elements = flatten(matrix.T if LINE_AXIS[format] else matrix)
    keys = flatnonzero(elements)
    value = Parts.in_order(format, elements[keys], keys, extents(matrix)).matrix()
    return FullGradient(_from_dense, _made_dense, format=format)(value, matrix)


def _made_dense(g: Operand, x: Tensor, format: str) -> list[Operand]:
    return [as_dense(g)]


def csr_from_dense(x: TensorLike) -> Sparse:
    """The CSR matrix of the elements of `x` that are not 0. A vector becomes one row.

    Examples
    --------
    >>> x = graphc.sparse.csr_from_dense([[0.0, 5.0], [7.0, 0.0]]).eval()
    >>> x.data, x.indices.tolist()
    (array([5., 7.]), [1, 0])
    """
    return _from_dense(x, "csr")


def csc_from_dense(x: TensorLike) -> Sparse:
    """The CSC matrix of the elements of `x` that are not 0. A vector becomes one row."""
    return _from_dense(x, "csc")


def transpose(x: SparseLike) -> Sparse:
    """The transpose of a sparse matrix. It has the other format: CSR for CSC, and CSC for CSR."""
    x = as_sparse_variable(x)
    return FullGradient(transpose, _transposed)(Parts.of(x).T.matrix(), x)


def _transposed(g: Operand, x: Sparse) -> list[Operand]:
    return [g.T]


def cast(variable: SparseLike, dtype: DTypeLike) -> Sparse:
    """The sparse `variable` with elements of `dtype`."""
    x, dtype = as_sparse_variable(variable), dtype_name(dtype)
    if x.dtype == dtype:
        return x
    parts = Parts.of(x)
    value = parts.with_data(math.cast(parts.data, dtype)).matrix()
    return FullGradient(cast, _cast_back, dtype=dtype)(value, x)


def _cast_back(g: Operand, x: Sparse, dtype: str) -> list[Operand]:
    return [g.astype(x.dtype) if x.dtype in float_dtypes else g]


def remove0(x: SparseLike) -> Sparse:
    """`x` with no zero stored, and with sorted indices."""
    x = as_sparse_variable(x)
    return FullGradient(remove0, _unchanged)(Parts.of(x).without_zeros().matrix(), x)


def ensure_sorted_indices(x: SparseLike) -> Sparse:
    """`x` with the indices of each row or column sorted, and elements at one place added up."""
    x = as_sparse_variable(x)
    return FullGradient(ensure_sorted_indices, _unchanged)(Parts.of(x).matrix(), x)


def sp_zeros_like(x: SparseLike) -> Sparse:
    """The matrix of the type and shape of `x` that stores nothing."""
    parts = Parts.of(x)
    data, indices = (as_tensor_variable(np.zeros(0, dtype)) for dtype in (parts.data.dtype, "int32"))
    return Parts(parts.format, data, indices, parts.indptr.zeros_like(), parts.shape).matrix()


def sp_ones_like(x: SparseLike) -> Sparse:
    """The matrix with a 1 at each place that `x` stores."""
    parts = Parts.of(x)
    return parts.with_data(ones_like(parts.data)).matrix()


def _starts(blocks: Sequence[Sparse], axis: int) -> list[IntLike]:
    """Where each block starts along `axis`, and then where the last one ends."""
    return list(itertools.accumulate([Parts.of(block).shape[axis] for block in blocks], initial=0))


def _stack(*blocks: Sparse, axis: int, format: str) -> Sparse:
    parts, starts = list(map(Parts.of, blocks)), _starts(blocks, axis)
    along = join(0, *[block.coordinates[axis] + start for block, start in zip(parts, starts)])
    across, width = join(0, *[block.coordinates[1 - axis] for block in parts]), parts[0].shape[1 - axis]
    message = f"Each block must have as many {'rows' if axis else 'columns'}, but there are {{}} and {{}}."
    for block in parts[1:]:
        across = agreeing(across, [width], [block.shape[1 - axis]], message)
    data = join(0, *[block.data for block in parts])
    length = as_tensor_variable(starts[-1])
    coordinates, shape = ((across, along), (width, length)) if axis else ((along, across), (length, width))
    value = Parts.at(format, data, coordinates, shape).matrix()
    return FullGradient(_stack, _unstacked, is_sum=True, axis=axis, format=format)(value, *blocks)


def _unstacked(g: Operand, *blocks: Sparse, axis: int, format: str) -> list[Operand]:
    return [g[key_along(axis, slice(*ends))] for ends in itertools.pairwise(_starts(blocks, axis))]


def _stacked(given: Sequence[SparseLike], axis: int, format: str | None, dtype: DTypeLike | None) -> Sparse:
    blocks = [as_sparse_variable(block) for block in given]
    if not blocks:
        raise ValueError("There must be at least one matrix to stack.")
    dtype = upcast(*[block.dtype for block in blocks]) if dtype is None else dtype
    blocks = [cast(block, dtype) for block in blocks]
    return _stack(*blocks, axis=axis, format=checked_format(format or "csc"))


def vstack(blocks: Sequence[SparseLike], format: str | None = None, dtype: DTypeLike | None = None) -> Sparse:
    """Sparse matrices one below the other. By default the result is CSC, of their common dtype.

    Examples
    --------
    >>> row = graphc.sparse.csr_from_dense([1.0, 0.0])
    >>> graphc.sparse.vstack([row, -row]).eval().toarray()
    array([[ 1.,  0.],
           [-1.,  0.]])
    """
    return _stacked(blocks, 0, format, dtype)


def hstack(blocks: Sequence[SparseLike], format: str | None = None, dtype: DTypeLike | None = None) -> Sparse:
    """Sparse matrices side by side. By default the result is CSC, of their common dtype."""
    return _stacked(blocks, 1, format, dtype)
