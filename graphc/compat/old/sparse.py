"""The rest of `theano.sparse.basic`."""

import functools
from collections.abc import Callable

import scipy.sparse
from numpy.typing import DTypeLike

from graphc import sparse
from graphc import tensor as T
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Variable
from graphc.graph.tensor import Tensor
from graphc.ops.sparse.arithmetic import on_stored
from graphc.ops.sparse.comparisons import eq, ge, gt, le, lt, neq
from graphc.ops.sparse.parts import Parts
from graphc.ops.sparse.structure import as_dense
from graphc.ops.sparse.types import Sparse, SparseLike, SparseType

__all__ = [
    "Cast",
    "DenseFromSparse",
    "HStack",
    "SparseFromDense",
    "VStack",
    "_is_dense",
    "_is_dense_variable",
    "_is_sparse",
    "_is_sparse_variable",
    "_mtype_to_str",
    "_mtypes",
    "add_s_s_data",
    "all_dtypes",
    "complex_dtypes",
    "conj",
    "construct_sparse_from_list",
    "continuous_dtypes",
    "deg2rad",
    "diag",
    "discrete_dtypes",
    "eq",
    "float_dtypes",
    "ge",
    "gt",
    "int_dtypes",
    "integer_dtypes",
    "le",
    "lt",
    "mul_s_v",
    "neq",
    "rad2deg",
    "sparse_formats",
    "square_diagonal",
    "structured_add_s_v",
    "uint_dtypes",
]  # fmt: skip

sparse_formats = ["csc", "csr"]
_mtypes = [scipy.sparse.csc_matrix, scipy.sparse.csr_matrix]
_mtype_to_str = dict(zip(_mtypes, sparse_formats))
# The dtypes that graphc's sparse matrices can hold.
int_dtypes, uint_dtypes, complex_dtypes = list(T.int_dtypes), list(T.uint_dtypes), list[str]()
integer_dtypes = discrete_dtypes = int_dtypes + uint_dtypes
float_dtypes = continuous_dtypes = ["float32", "float64"]
all_dtypes = integer_dtypes + float_dtypes

conj, deg2rad, rad2deg = (on_stored(getattr(T, name), name) for name in ("conj", "deg2rad", "rad2deg"))
mul_s_v, add_s_s_data = sparse.mul, sparse.structured_add
_is_sparse = scipy.sparse.issparse


def _is_dense(x: object) -> bool:
    return not _is_sparse(x)


def _is_sparse_variable(x: Variable) -> bool:
    return isinstance(x.type, SparseType)


def _is_dense_variable(x: Variable) -> bool:
    return not _is_sparse_variable(x)


def structured_add_s_v(x: SparseLike, y: TensorLike) -> Sparse:
    """`x`, with the vector `y` added to each row where that is not 0."""
    return sparse.structured_add(sparse.remove0(x), y)


def diag(x: SparseLike) -> Tensor:
    """The diagonal of a sparse matrix, as a dense vector."""
    x = sparse.as_sparse_variable(x)
    length, shape = T.minimum(x.shape[0], x.shape[1]), (x.shape[0], x.shape[1])
    return sparse.sp_sum(x * _on_diagonal(T.ones([length], x.dtype), x.format, shape).matrix(), 0)[:length]


def _on_diagonal(vector: Tensor, format: str, shape: tuple[Tensor, ...]) -> Parts:
    """The matrix that has `vector` on its diagonal."""
    return Parts.at(format, vector, [T.arange(vector.shape[0])] * 2, shape)


def square_diagonal(vector: TensorLike) -> Sparse:
    """The CSC matrix with `vector` on its diagonal."""
    if (vector := T.as_tensor_variable(vector)).ndim != 1:
        raise TypeError(f"A diagonal is a vector, but this has {vector.ndim} dimensions.")
    return _on_diagonal(vector, "csc", (vector.shape[0],) * 2).matrix()


def construct_sparse_from_list(x: Tensor, values: Tensor, ilist: Tensor) -> Sparse:
    """The CSC matrix of the shape of `x`, in which each row of `values` is added at its row of `ilist`."""
    places = T.repeat(ilist, values.shape[1]), T.arange(values.size) % values.shape[1]
    return Parts.at("csc", values.flatten(), places, (x.shape[0], x.shape[1])).matrix()


def DenseFromSparse(structured: bool = True) -> Callable[..., Tensor]:
    """`dense_from_sparse`. Unless it is `structured`, the gradient reaches every element."""
    return sparse.dense_from_sparse if structured else as_dense


def SparseFromDense(format: str) -> Callable[[TensorLike], Sparse]:
    """`csr_from_dense` or `csc_from_dense`."""
    return getattr(sparse, f"{format}_from_dense")


def HStack(format: str | None = None, dtype: DTypeLike | None = None) -> Callable[..., Sparse]:
    """`hstack`, of separate arguments."""
    return lambda *blocks: sparse.hstack(blocks, format, dtype)


def VStack(format: str | None = None, dtype: DTypeLike | None = None) -> Callable[..., Sparse]:
    """`vstack`, of separate arguments."""
    return lambda *blocks: sparse.vstack(blocks, format, dtype)


def Cast(out_type: DTypeLike) -> Callable[[SparseLike], Sparse]:
    """`cast` to this dtype."""
    return functools.partial(sparse.cast, dtype=out_type)
