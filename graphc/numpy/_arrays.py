"""The arrays that `graphc.numpy` gives outside a trace."""

from typing import Any

import numpy as np

from graphc.graph.dialect import is_tracing
from graphc.methods.updates import Indexer
from graphc.ops.concrete import evaluated
from graphc.ops.convert import constant, holds_variables


class Array(np.ndarray):
    """A NumPy array that also has `at`, and that a traced value can index."""

    @property
    def at(self) -> Any:
        """Changed copies, as `Tensor.at` gives them."""
        return Indexer(constant(self.view(np.ndarray)), _settled)

    def __getitem__(self, key: Any) -> Any:
        return constant(self.view(np.ndarray))[key] if holds_variables([key]) else super().__getitem__(key)

    def __array_wrap__(self, array: np.ndarray, context: object = None, return_scalar: bool = False) -> Any:
        # As for NumPy's own class, a sum is a scalar.
        return array[()] if return_scalar or array.ndim == 0 else array.view(Array)

    def __reduce__(self) -> Any:
        return self.view(np.ndarray).__reduce__()

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def _settled(result: Any) -> Any:
    return result if is_tracing() else as_own(evaluated(result))


def as_own(result: object) -> object:
    """`result`, with each of NumPy's arrays as an `Array`."""
    if isinstance(result, list | tuple):
        return getattr(type(result), "_make", type(result))(map(as_own, result))
    return result.view(Array) if type(result) is np.ndarray else result
