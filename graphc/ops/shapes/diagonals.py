"""Diagonals and triangles of matrices."""

from __future__ import annotations

from numpy.typing import DTypeLike

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.dtypes import dtype_name
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable, constant, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.reductions import reduce
from graphc.ops.shapes.create import alloc, arange, zeros
from graphc.ops.shapes.shape import dimshuffle, extent, extents, flatten, reshape, unbroadcast


def _as_offset(k: IntLike) -> Tensor:
    return math.as_int64_scalar(k, "The offset of a diagonal")


def _against_diagonal(compare: Elemwise, rows: IntLike, columns: IntLike, k: IntLike) -> Tensor:
    """The matrix of `compare(column, row + k)`."""
    return compare(arange(columns)[None, :], arange(rows)[:, None] + _as_offset(k))


def _ones_at(compare: Elemwise, n: IntLike, m: IntLike | None, k: IntLike, dtype: str) -> Tensor:
    rows, columns = (math.as_int64_scalar(length, "An extent") for length in (n, n if m is None else m))
    values = math.cast(_against_diagonal(compare, rows, columns, k), dtype)
    return unbroadcast(alloc(values, rows, columns), 0, 1)


def eye(n: IntLike, m: IntLike | None = None, k: IntLike = 0, dtype: DTypeLike | None = None) -> Tensor:
    """An `n` by `m` matrix with ones on diagonal `k` and zeros elsewhere, by default of floatX."""
    return _ones_at(math.eq, n, m, k, dtype_name(dtype))


def tri(N: IntLike, M: IntLike | None = None, k: IntLike = 0, dtype: DTypeLike | None = None) -> Tensor:
    """An `N` by `M` matrix with ones on and below diagonal `k`, and zeros above, by default of floatX."""
    return _ones_at(math.le, N, M, k, dtype_name(dtype))


def identity_like(x: TensorLike) -> Tensor:
    """`eye` in the shape and dtype of the matrix `x`."""
    x = as_tensor_variable(x)
    return eye(extent(x, 0), extent(x, 1), dtype=x.dtype)


def _keep(compare: Elemwise, m: TensorLike, k: IntLike) -> Tensor:
    m = as_tensor_variable(m)
    is_kept = _against_diagonal(compare, extent(m, max(m.ndim - 2, 0)), extent(m, -1), k)
    return math.switch(is_kept, m, constant(0, dtype=m.dtype))


def tril(m: TensorLike, k: IntLike = 0) -> Tensor:
    """`m` with zeros above diagonal `k` of its last two axes."""
    return _keep(math.le, m, k)


def triu(m: TensorLike, k: IntLike = 0) -> Tensor:
    """`m` with zeros below diagonal `k` of its last two axes."""
    return _keep(math.ge, m, k)


def _diagonal_slice(x: Tensor, offset: IntLike) -> Tensor:
    """A diagonal of the last two axes, as a slice of those axes flattened, which `set_subtensor` accepts."""
    rows, columns, offset = extent(x, -2), extent(x, -1), _as_offset(offset)
    row, column = math.maximum(-offset, 0), math.maximum(offset, 0)
    length = math.maximum(math.minimum(rows - row, columns - column), 0)
    start, step = row * columns + column, columns + 1
    return flatten(x, x.ndim - 1)[..., start : start + length * step : step]


def diagonal(a: TensorLike, offset: IntLike = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The elements whose index along `axis2` is that along `axis1` plus `offset`, as the last axis."""
    a = as_tensor_variable(a)
    pair = [normalize_axis(axis1, a.ndim), normalize_axis(axis2, a.ndim)]
    return _diagonal_slice(dimshuffle(a, [axis for axis in range(a.ndim) if axis not in pair] + pair), offset)


def trace(X: TensorLike, offset: IntLike = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of a `diagonal`."""
    return reduce.sum(diagonal(X, offset, axis1, axis2), -1)


def fill_diagonal_offset(a: TensorLike, val: TensorLike, offset: IntLike) -> Tensor:
    """A copy of the matrix `a` with `val` on the diagonal `offset`."""
    a = as_tensor_variable(a)
    if a.ndim != 2:
        raise TypeError(f"{a} must be a matrix, but has {a.ndim} dimensions.")
    return reshape(set_subtensor(_diagonal_slice(a, offset), val), extents(a))


def fill_diagonal(a: TensorLike, val: TensorLike) -> Tensor:
    """A copy of `a` with `val` wherever all indices are equal."""
    a = as_tensor_variable(a)
    if a.ndim <= 2:
        return fill_diagonal_offset(a, val, 0)
    return set_subtensor(a[(arange(math.smallest(*extents(a))),) * a.ndim], val)


def diag(v: TensorLike, k: IntLike = 0) -> Tensor:
    """The square matrix that has the vector `v` on diagonal `k`, or diagonal `k` of the matrix `v`."""
    v = as_tensor_variable(v)
    if v.ndim != 1:
        return diagonal(v, k)
    side = extent(v, 0) + abs(_as_offset(k))
    return fill_diagonal_offset(unbroadcast(zeros([side, side], v.dtype), 0, 1), v, k)
