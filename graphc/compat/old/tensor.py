"""The rest of `theano.tensor`."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from graphc import tensor as T
from graphc.array_functions import linalg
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
from graphc.ops.shapes.shape import with_static_shape

__all__ = [
    "AllocDiag",
    "AllocEmpty",
    "DisconnectedType",
    "ExtractDiag",
    "Generic",
    "NoneConst",
    "Rebroadcast",
    "Type",
    "_allclose",
    "_shared",
    "alloc",
    "complex_from_polar",
    "config",
    "consider_constant",
    "continuous_dtypes",
    "cov",
    "extract_constant",
    "grad_not_implemented",
    "grad_undefined",
    "is_flat",
    "isinf_",
    "isnan_",
    "makeKeepDims",
    "pprint",
    "scalar_from_tensor",
    "tensor_from_scalar",
    "unbroadcast",
]  # fmt: skip

_Unary = Callable[[TensorLike], Tensor]

_tensor_py_operators, ScalarSharedVariable, RandomStreamsBase = Tensor, TensorSharedVariable, RandomStreams
_allclose, _shared = T.TensorType.values_eq_approx, shared
NoneConst = Constant(Generic(), None, "NoneConst")
continuous_dtypes = T.float_dtypes + T.complex_dtypes
# graphc's scalars are tensors, and its arrays are contiguous where that counts.
scalar_from_tensor = tensor_from_scalar = cpu_contiguous = T.as_tensor_variable
isnan_, isinf_ = T.isnan, T.isinf
_KINDS = ["scalar", "vector", "matrix", "row", "col", *[f"tensor{ndim}" for ndim in range(3, 8)]]
#: Such as `cvector` and `zmatrix`.
_COMPLEX_TYPES = {
    letter + kind: getattr(T, f"d{kind}").clone(dtype=dtype)
    for letter, dtype in zip("cz", T.complex_dtypes)
    for kind in _KINDS
}
globals().update(_COMPLEX_TYPES)
__all__ += _COMPLEX_TYPES


def complex_from_polar(abs: TensorLike, angle: TensorLike) -> Tensor:
    """The complex number of this magnitude and angle."""
    return T.as_tensor_variable(abs) * T.exp(np.complex64(1j) * T.as_tensor_variable(angle))


def unbroadcast(x: TensorLike, *axes: int) -> Tensor:
    """`x` with these axes free to have any length. Programs then compare its type with a plain one."""
    x = T.unbroadcast(x, *axes)
    freed = normalize_axes(axes, x.ndim)
    return with_static_shape(x, [None if axis in freed else n for axis, n in enumerate(x.type.shape)])


def is_flat(var: Tensor, ndim: int | None = None, outdim: int | None = None) -> bool:
    """Whether `var` has this number of axes, by default one."""
    return var.ndim == (ndim or outdim or 1)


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


def DiffOp(n: int = 1, axis: int = -1) -> _Unary:
    """`diff`, with these arguments."""
    return functools.partial(T.extra_ops.diff, n=n, axis=axis)


def RepeatOp(axis: int | None = None) -> Callable[..., Tensor]:
    """`repeat` along `axis`."""
    return functools.partial(T.repeat, axis=axis)


def SearchsortedOp(side: str = "left") -> Callable[..., Tensor]:
    """The function from a sorted vector, values and perhaps a sorter to the positions of the values."""
    return lambda x, v, sorter=None: T.extra_ops.searchsorted(x, v, side, sorter)


def lstsq() -> Callable[..., list[Tensor]]:
    """The function from `(a, b, rcond)` to the four results of NumPy's `lstsq`."""
    return lambda a, b, rcond: list(linalg.lstsq(T.as_tensor_variable(a), T.as_tensor_variable(b), rcond))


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
