"""PyTensor's types and constants as graphc's. A scalar becomes a tensor, and any other value an object."""

import numpy as np
from pytensor.graph import Constant as TheirConstant
from pytensor.graph import Type as TheirType
from pytensor.graph import Variable as TheirVariable
from pytensor.scalar import ScalarType
from pytensor.tensor import TensorType as TheirTensorType

from graphc.graph.basic import Constant, Generic, Type, Variable
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.graph.tensor_type import TensorType
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.shapes.shape import with_static_shape
from graphc.ops.sparse.types import SparseType


def type_for(theirs: TheirType) -> Type:
    """The type that holds the values of one of PyTensor's."""
    if isinstance(theirs, ScalarType):
        return TensorType(theirs.dtype, ())
    if getattr(theirs, "format", None) in ("csr", "csc"):
        return SparseType(theirs.format, theirs.dtype)
    is_dense = isinstance(theirs, TheirTensorType) and not hasattr(theirs, "format")
    if not (is_dense or hasattr(theirs, "dims")):
        return Generic()
    # A negative length is an error that PyTensor leaves to the call.
    return TensorType(theirs.dtype, shape=[None if n is None or n < 0 else n for n in theirs.shape])


def constant_for(theirs: TheirConstant) -> Variable:
    """The same constant. A number keeps its dtype."""
    type = type_for(theirs.type)
    return (
        constant(theirs.data, dtype=type.dtype)
        if isinstance(type, TensorType)
        else type.make_constant(theirs.data)
    )


def in_dtype(x: Tensor, dtype: str) -> Tensor:
    """`cast`, which makes a constant of a constant, so that stable forms and shapes still see it."""
    if x.dtype == dtype and x.weak is None:
        return x
    is_plain = isinstance(x, TensorConstant) and x.data.dtype.kind != "c"
    return constant(x.data, dtype=dtype) if is_plain else math.cast(x, dtype)  # type: ignore[attr-defined]


def conformed(ours: Variable, theirs: TheirVariable) -> Variable:
    """`ours` in the dtype of `theirs`, and with each length that either type knows."""
    type = type_for(theirs.type)
    if isinstance(type, SparseType) and ours.type != type:
        raise NotImplementedError(f"its result would be a {ours.type}")
    if not isinstance(type, TensorType):
        return ours
    assert isinstance(ours, Tensor)
    lengths = [n if m is None else m for m, n in zip(type.shape, ours.type.shape, strict=True)]
    return with_static_shape(in_dtype(ours, type.dtype), lengths)


def is_none(x: object) -> bool:
    """Whether `x` is PyTensor's constant for an operand that is left out."""
    return isinstance(x, Constant) and x.data is None


def as_theirs(value: object, type: TheirType) -> object:
    """A value of graphc's in the form that PyTensor holds it."""
    return value[()] if isinstance(type, ScalarType) and isinstance(value, np.ndarray) else value
