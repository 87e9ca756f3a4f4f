"""Sparse matrices as data: CSR and CSC variables whose values are SciPy's matrices."""

from graphc.sparse import basic
from graphc.sparse.basic import *  # noqa: F403

__all__ = ["basic"]
__all__ += basic.__all__
