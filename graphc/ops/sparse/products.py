"""Matrix products, and indexing, which is a product with a selection matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

import numpy as np

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.dtypes import float_dtypes, upcast
from graphc.graph.operand_order import found_in_order
from graphc.graph.tensor import Tensor
from graphc.ops.control.agreement import agreeing
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import inc_subtensor
from graphc.ops.linalg import products
from graphc.ops.reductions.cumulative import cumsum, diff
from graphc.ops.shapes.create import arange, ones, zeros
from graphc.ops.shapes.rearrange import repeat
from graphc.ops.shapes.shape import extent
from graphc.ops.sparse.arithmetic import mul, operands, sp_sum
from graphc.ops.sparse.full_gradient import FullGradient
from graphc.ops.sparse.kernels import MISMATCH, SparseProduct
from graphc.ops.sparse.parts import Parts
from graphc.ops.sparse.structure import as_dense, csc_from_dense, csr_from_dense
from graphc.ops.sparse.types import Operand, OperandLike, Sparse, SparseLike, as_sparse_variable, is_sparse

_Vector = Sequence[int] | np.ndarray | Tensor
#: A key that picks single elements, and so gives a tensor.
_ElementKey = tuple[IntLike, IntLike] | tuple[_Vector, _Vector]


def _times_dense(x: Parts, y: Tensor) -> Tensor:
    if y.ndim == 1:
        return _times_dense(x, y.dimshuffle(0, "x")).dimshuffle(0)
    if (dtype := upcast(x.data.dtype, y.dtype)) in float_dtypes:
        return SparseProduct(transposed=x.format == "csc")(
            x.data, y, x.indices, x.indptr, x.shape[1 - x.axis]
        )
    # The routine takes only floats.
    rows, columns = x.coordinates
    terms = x.data[:, None] * agreeing(y, [x.shape[1]], [extent(y, 0)], MISMATCH)[columns]
    return inc_subtensor(zeros([x.shape[0], extent(y, 1)], dtype)[rows], terms)


def _times_sparse(x: Parts, y: Parts, format: str) -> Parts:
    """Each stored `x[i, k]` meets each stored `y[k, j]`, and the terms for one place are added."""
    if x.format == y.format == "csc":
        return _times_sparse(y.T, x.T, "csr" if format == "csc" else "csc").T
    y, (rows, inner) = y.as_format("csr"), x.coordinates
    inner = agreeing(inner, [x.shape[1]], [y.shape[0]], MISMATCH)
    counts = math.cast(diff(y.indptr)[inner], "int64")
    # For each term, the offsets of its two factors among the stored elements.
    left = repeat(arange(counts.size), counts)
    right = arange(left.size) + (y.indptr[inner] + counts - cumsum(counts))[left]
    terms = x.data[left] * y.data[right]
    return Parts.at(format, terms, (rows[left], y.indices[right]), (x.shape[0], y.shape[1]))


@overload
def structured_dot(x: SparseLike, y: SparseLike) -> Sparse: ...  # type: ignore[overload-overlap]
@overload
def structured_dot(x: OperandLike, y: OperandLike) -> Tensor: ...
def structured_dot(x: OperandLike, y: OperandLike) -> Operand:
    """The matrix product, whose gradient reaches only the stored elements of a sparse operand.

    The result is sparse if both operands are. Use it to train sparse weights.

    Examples
    --------
    >>> x = graphc.sparse.csr_matrix("x", "float64")
    >>> total = graphc.sparse.structured_dot(x, [3.0, 4.0]).sum()
    >>> graphc.grad(total, x).eval({x: np.eye(2)}).toarray()
    array([[3., 0.],
           [0., 4.]])
    """
    x, y = operands(x, y)
    if 0 in (x.ndim, y.ndim):
        raise TypeError("structured_dot takes matrices and vectors. To scale a matrix, use *.")
    if isinstance(y, Tensor):
        return _times_dense(Parts.of(x), y)
    if isinstance(x, Tensor):
        return _times_dense(Parts.of(y).T, x.T).T
    return _times_sparse(Parts.of(x), Parts.of(y), x.format).matrix()


def _product(x: Operand, y: Operand) -> Operand:
    """`structured_dot` with the gradient of every element. Both operands may be dense."""
    if not (is_sparse(x) or is_sparse(y)):
        return products.dot(x, y)
    if isinstance(x, Tensor) and x.ndim == 1:
        return _product(x.dimshuffle("x", 0), y)[0]
    if isinstance(y, Tensor) and y.ndim == 1:
        return _product(x, y.dimshuffle(0, "x"))[:, 0]
    return FullGradient(_product, _by_the_other)(structured_dot(x, y), x, y)


def _by_the_other(g: Operand, x: Operand, y: Operand) -> list[Operand]:
    return [_product(g, y.T), _product(x.T, g)]


@found_in_order("x", "y")
def dot(x: OperandLike, y: OperandLike) -> Tensor:
    """The matrix product as a tensor, where at least one operand is sparse.

    A sparse operand gets the gradient of every element, stored or not. Compare `structured_dot`.

    Examples
    --------
    >>> x = graphc.sparse.csr_matrix("x", "float64")
    >>> graphc.sparse.dot(x, [1.0, 10.0]).eval({x: [[0, 2], [3, 0]]})
    array([20.,  3.])
    """
    x, y = operands(x, y)
    return as_dense(mul(x, y) if 0 in (x.ndim, y.ndim) else _product(x, y))


def true_dot(x: OperandLike, y: OperandLike, grad_preserves_dense: bool = True) -> Sparse:
    """The matrix product, as a sparse matrix. `grad_preserves_dense` has no effect."""
    x, y = operands(x, y)
    if is_sparse(x) and is_sparse(y):
        return as_sparse_variable(_product(x, y))
    format = as_sparse_variable(x if is_sparse(x) else y).format
    return (csr_from_dense if format == "csr" else csc_from_dense)(dot(x, y))


@found_in_order("x", "y", "p")
def sampling_dot(x: TensorLike, y: TensorLike, p: SparseLike) -> Sparse:
    """`p * dot(x, y.T)` for dense `x` and `y`, computed only where the sparse `p` stores an element."""
    parts = Parts.of(p)
    return parts.with_data(parts.data * parts.sample(products.dot(x, as_tensor_variable(y).T))).matrix()


def _selection_matrix(x: Sparse, axis: int, key: object) -> Parts:
    """A matrix with a row for each position along `axis` that `key` names, and a 1 at that position."""
    length = Parts.of(x).shape[axis]
    positions = arange(length, dtype="int32")[key]
    if positions.ndim > 1:
        raise IndexError(f"An axis of a sparse matrix takes an integer, a slice or a vector, not {key}.")
    positions = as_tensor_variable(positions, ndim=1)
    count = positions.size
    return Parts("csr", ones([count], x.dtype), positions, arange(count + 1, dtype="int32"), (count, length))


def _is_whole(key: object) -> bool:
    return isinstance(key, slice) and key == slice(None)


@overload
def get_item(x: SparseLike, key: _ElementKey) -> Tensor: ...  # type: ignore[overload-overlap]
@overload
def get_item(x: SparseLike, key: object) -> Sparse: ...
def get_item(x: SparseLike, key: object) -> Operand:
    """`x[key]` for a sparse matrix, where each axis takes an integer, a slice or a vector of integers.

    Two integers give a scalar. Two vectors give a dense vector, with an element for each pair. Any other
    key gives a sparse matrix.
    """
    x, key = as_sparse_variable(x), key if isinstance(key, tuple) else (key,)
    if len(key) > 2 or any(entry is None or entry is Ellipsis for entry in key):
        raise IndexError(f"A sparse matrix takes one or two integers, slices or vectors, not {key}.")
    rows, columns = (*key, slice(None), slice(None))[:2]
    ranks = {
        None if isinstance(entry, slice) else as_tensor_variable(entry).ndim for entry in (rows, columns)
    }
    if not _is_whole(rows):
        x = true_dot(_selection_matrix(x, 0, rows).as_format(x.format).matrix(), x)
    if ranks == {1}:
        return sp_sum(x * _selection_matrix(x, 1, columns).matrix(), 1).astype(x.dtype)
    if not _is_whole(columns):
        x = true_dot(x, _selection_matrix(x, 1, columns).T.matrix())
    return as_dense(x)[0, 0] if ranks == {0} else x
