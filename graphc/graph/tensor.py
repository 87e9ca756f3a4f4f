"""Variables that stand for arrays."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from graphc.graph.basic import Constant, Variable

if TYPE_CHECKING:
    from graphc.graph.tensor_type import TensorType
    from graphc.methods.tensor import Tensor as Tensor
else:

    class Tensor(Variable):
        """Its methods need the Ops, which need this class. So `graphc.methods.tensor` adds them."""


#: For a function that gives a `Tensor` for any kind of tensor, and else a `Variable`.
TensorOrVariable = TypeVar("TensorOrVariable", Tensor, Variable)


class TensorVariable(Tensor):
    """A tensor that is an input of a graph, or is computed in it."""


class TensorConstant(Tensor, Constant):
    """A tensor whose value is fixed. It holds its own read-only copy."""

    data: np.ndarray

    def __init__(self, type: TensorType, data: object, name: str | None = None) -> None:
        super().__init__(type, data, name)
        self.data = np.array(self.data, order="C")
        self.data.flags.writeable = False

    def signature(self) -> Hashable:
        """A key that is equal for constants with the same type and elements."""
        content = self.data.tobytes() if self.data.nbytes <= 256 else hashlib.blake2b(self.data.data).digest()
        return self.type, self.data.shape, content
