"""The rest of `theano.sparse.basic`."""

from typing import Any

import scipy.sparse

from graphc.ops.sparse.types import SparseType

__all__ = ["_is_dense", "_is_dense_variable", "_is_sparse", "_is_sparse_variable"]

_is_sparse = scipy.sparse.issparse


def _is_dense(x: Any) -> bool:
    return not _is_sparse(x)


def _is_sparse_variable(x: Any) -> bool:
    return isinstance(x.type, SparseType)


def _is_dense_variable(x: Any) -> bool:
    return not _is_sparse_variable(x)
