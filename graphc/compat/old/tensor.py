"""The rest of `theano.tensor`."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from graphc import tensor as T
from graphc.compat.flags import config
from graphc.compat.old.compile import Rebroadcast
from graphc.gradient import DisconnectedType, consider_constant, grad_not_implemented, grad_undefined
from graphc.graph.annotations import Axes, IntLike, TensorLike
from graphc.graph.basic import Constant, Generic, Type
from graphc.graph.shared import TensorSharedVariable, shared
from graphc.graph.tensor import Tensor
from graphc.graph.text import pprint
from graphc.ops.convert import normalize_axes
from graphc.ops.random.streams import RandomStreams
from graphc.ops.reductions.cumulative import CumOp  # noqa: F401
from graphc.ops.shapes.join import MakeVector  # noqa: F401

__all__ = [
    "AllocDiag", "AllocEmpty", "DisconnectedType", "ExtractDiag", "Generic", "NoneConst", "Rebroadcast",
    "Type", "_allclose", "_shared", "alloc", "config", "consider_constant",
    "continuous_dtypes", "cov", "extract_constant", "grad_not_implemented", "grad_undefined",
    "makeKeepDims", "pprint", "scalar_from_tensor", "tensor_from_scalar",
]  # fmt: skip

_Unary = Callable[[TensorLike], Tensor]

_tensor_py_operators, ScalarSharedVariable, RandomStreamsBase = Tensor, TensorSharedVariable, RandomStreams
_allclose, _shared = T.TensorType.values_eq_approx, shared
NoneConst = Constant(Generic(), None, "NoneConst")
continuous_dtypes = T.float_dtypes + T.complex_dtypes
# graphc's scalars are tensors, and its arrays are contiguous where that counts.
scalar_from_tensor = tensor_from_scalar = cpu_contiguous = T.as_tensor_variable


def alloc(value: TensorLike, *shape: IntLike) -> Tensor:
    """`value` broadcast to `shape`. From two axes on, any axis whose length turns out to be 1 broadcasts."""
    value = T.as_tensor_variable(value)
    may_broadcast = 1 < value.ndim <= len(shape) and None in value.type.shape
    return T.broadcast_to(value, shape) if may_broadcast else T.alloc(value, *shape)


def make_vector(*inputs: TensorLike) -> Tensor:
    """The vector of these scalars."""
    return T.stack(list(inputs)) if inputs else T.constant(np.zeros(0, "int64"))


def CumsumOp(axis: int | None = None) -> _Unary:
    """`cumsum` along `axis`."""
    return functools.partial(T.cumsum, axis=axis)


def CumprodOp(axis: int | None = None) -> _Unary:
    """`cumprod` along `axis`."""
    return functools.partial(T.cumprod, axis=axis)


def AllocEmpty(dtype: DTypeLike) -> Callable[..., Tensor]:
    """The function from the lengths of the axes to an array whose elements are unspecified."""
    return lambda *shape: T.zeros(shape, dtype)


def ExtractDiag(offset: int = 0, axis1: int = 0, axis2: int = 1, view: bool = False) -> _Unary:
    """`diagonal`, with these arguments."""
    return lambda x: T.diagonal(x, offset, axis1, axis2)


def AllocDiag(offset: int = 0) -> _Unary:
    """The function from a vector to the matrix that has it on this diagonal."""
    return lambda v: T.diag(v, offset)


def makeKeepDims(x: TensorLike, y: TensorLike, axis: Axes) -> Tensor:
    """`y`, a reduction of `x` over `axis`, with those axes back as broadcastable ones."""
    return T.expand_dims(y, normalize_axes(axis, T.as_tensor_variable(x).ndim))


def extract_constant(
    x: TensorLike, elemwise: bool = True, only_process_constants: bool = False
) -> TensorLike:
    """The value of the scalar `x` if that is known, else `x`."""
    try:
        return T.get_scalar_constant_value(x, elemwise, only_process_constants)
    except T.NotScalarConstantError:
        return x


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Tensor:
    """The covariance matrix, as NumPy's. That of a single vector is a scalar."""
    parts = [T.as_tensor_variable(part) for part in (m, y) if part is not None]
    rows = T.concatenate([T.shape_padleft(x) if x.ndim == 1 else x if rowvar else x.T for x in parts])
    centred = rows - rows.mean(axis=1, keepdims=True)
    count = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return T.squeeze(T.dot(centred, centred.T) / T.cast(count, centred.dtype))
