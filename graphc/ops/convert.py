"""Turns what users pass, such as numbers, arrays and lists, into variables and axes."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.annotations import Axes, IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.conversions import plain_array
from graphc.graph.dtypes import complex_dtypes, discrete_dtypes, dtype_name, number_dtype
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.graph.tensor_type import TensorType


class AsTensorError(TypeError):
    """A value cannot become a tensor."""


def constant(
    x: object, name: str | None = None, ndim: int | None = None, dtype: DTypeLike | None = None
) -> TensorConstant:
    """A constant tensor. Without `dtype`, a Python number is weak: see the tutorial on dtypes."""
    if isinstance(x, TensorConstant):
        x = x.data
    weak = None
    if dtype is None and isinstance(x, int | float | complex) and not isinstance(x, bool | np.generic):
        weak, dtype = (x.real, x.imag) if isinstance(x, complex) else (x,), number_dtype(x)
    if dtype is not None and is_complex(x) and dtype_name(dtype) not in complex_dtypes:
        raise AsTensorError(f"A constant of {dtype_name(dtype)} cannot hold complex numbers.")
    try:
        with np.errstate(over="ignore"):
            data = plain_array(x) if dtype is None else plain_array(x).astype(dtype_name(dtype))
    except TypeError as error:
        raise AsTensorError(str(error)) from None
    except ValueError as error:
        raise AsTensorError(f"Cannot convert {x!r} to a tensor: {error}") from None
    if data.dtype.kind not in "biufc":
        raise AsTensorError(f"Cannot convert {x!r} to a tensor.")
    if ndim is not None:
        surplus = data.ndim - ndim
        if any(length != 1 for length in data.shape[: max(surplus, 0)]):
            raise ValueError(f"A constant of shape {data.shape} cannot have {ndim} dimensions.")
        data = data.reshape((1,) * -surplus + data.shape[max(surplus, 0) :])
    result = TensorConstant(TensorType(data.dtype, shape=data.shape), data, name)
    if weak is not None:
        result.weak = weak
    return result


def as_tensor_variable(x: object, name: str | None = None, ndim: int | None = None) -> Tensor:
    """`x` as a tensor: itself if it is one, a stack if it is a list that holds some, else a constant."""
    if isinstance(x, Tensor):
        return _with_rank(x, ndim)
    if hasattr(x, "_as_TensorVariable"):
        return _with_rank(x._as_TensorVariable(), ndim)
    if isinstance(x, Apply):
        return _with_rank(x.out, ndim)
    if isinstance(x, Variable):
        raise AsTensorError(f"{x} has the type {x.type}, and is no tensor.")
    if holds_variables(x):
        from graphc.ops.shapes.join import stack  # noqa: PLC0415  (every Op builds on this module)

        return _with_rank(stack(list(x)), ndim)
    return constant(x, name, ndim)


def _with_rank(x: Tensor, ndim: int | None) -> Tensor:
    if ndim is None or ndim == x.ndim:
        return x
    if not all(x.broadcastable[: max(x.ndim - ndim, 0)]):
        raise ValueError(f"{x} cannot have {ndim} dimensions: its leading axes are not broadcastable.")
    return x.dimshuffle(*["x"] * (ndim - x.ndim), *range(max(x.ndim - ndim, 0), x.ndim))


def holds_variables(x: object) -> TypeGuard[Iterable[TensorLike]]:
    """Whether `x` is a list, a tuple or an array of objects with a variable at some depth."""
    if isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object and x.ndim):
        return any(isinstance(item, Variable) or holds_variables(item) for item in x)
    return False


def is_complex(x: object) -> bool:
    """Whether a tensor, or what would become one, has a complex dtype."""
    if isinstance(x, Variable):
        return isinstance(x, Tensor) and x.type.dtype in complex_dtypes
    if isinstance(x, list | tuple):
        return any(is_complex(item) for item in x if type(item) not in (int, float))
    return isinstance(x, complex) or getattr(getattr(x, "dtype", None), "kind", None) == "c"


def as_integer(x: object, what: str) -> Tensor:
    """`x` as an integer scalar; a Python integer becomes an int64. An error calls it `what`."""
    if isinstance(x, int | np.integer):
        return constant(x, dtype="int64")
    x = as_tensor_variable(x)
    if x.ndim != 0 or x.dtype not in discrete_dtypes:
        raise TypeError(f"{what} must be an integer scalar, but {x} is a {x.type}.")
    return x


def as_extents(shape: ShapeLike, ndim: int | None = None) -> list[Tensor]:
    """A shape (an integer, a sequence, or a vector of known length) as a list of integer scalars."""
    if isinstance(shape, Tensor) and shape.ndim == 1:
        length = shape.type.shape[0] if ndim is None else ndim
        if length is None:
            raise ValueError(f"The length of the shape {shape} is not known. Give ndim, or pass a tuple.")
        shape = list(shape.with_static_shape((length,)))
    elif isinstance(shape, Tensor) or not np.iterable(shape):
        shape = [shape]
    return [as_integer(length, "An extent") for length in shape]


def normalize_axis(axis: IntLike, ndim: int) -> int:
    """An axis, which may be negative or a constant, as a number from 0 to `ndim` - 1."""
    if isinstance(axis, Variable) and not isinstance(axis, TensorConstant):
        raise TypeError(f"An axis must be known when the graph is built, but {axis} is symbolic.")
    axis = operator.index(axis.data if isinstance(axis, TensorConstant) else axis)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def normalize_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """One axis, several, or None for all, as a sorted tuple."""
    axes = axes.data if isinstance(axes, Constant) else axes
    if axes is None:
        return tuple(range(ndim))
    if isinstance(axes, Variable) or not np.iterable(axes):
        return (normalize_axis(axes, ndim),)
    return tuple(sorted({normalize_axis(axis, ndim) for axis in axes}))
