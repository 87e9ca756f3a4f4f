"""The rest of `theano.sparse.basic`."""

import scipy.sparse

from graphc.graph.basic import Variable
from graphc.ops.sparse.types import SparseType

__all__ = ["_is_dense", "_is_dense_variable", "_is_sparse", "_is_sparse_variable"]

_is_sparse = scipy.sparse.issparse


def _is_dense(x: object) -> bool:
    return not _is_sparse(x)


def _is_sparse_variable(x: Variable) -> bool:
    return isinstance(x.type, SparseType)


def _is_dense_variable(x: Variable) -> bool:
    return not _is_sparse_variable(x)
