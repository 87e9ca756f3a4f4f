"""The type of an array: a dtype, and the lengths of axes that are known when the graph is built."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphc.config import config
from graphc.graph.basic import Type, Variable
from graphc.graph.conversions import plain_array
from graphc.graph.dtypes import CLOSENESS, complex_dtypes, dtype_name, float_dtypes, holds, part_dtype, upcast
from graphc.graph.origin import current_origin
from graphc.graph.suspension import are_checks_suspended
from graphc.graph.tensor import Tensor, TensorConstant, TensorVariable

MAX_AXES = 64
_NAMES = {(): "scalar", (None,): "vector", (None, None): "matrix", (1, None): "row", (None, 1): "col"}


class TensorType(Type):
    """The type of arrays with one dtype and one number of axes. Call it to make a variable.

    Parameters
    ----------
    dtype
        "floatX" and None stand for `config.floatX`.
    broadcastable
        For each axis, True if its length is always 1, and False if it may have any. Give this or `shape`.
    name
        What printing calls the type.
    shape
        For each axis, its static length, or None if it may have any.

    Notes
    -----
    Unlike in NumPy, an axis broadcasts only if its type says that its length is 1.

    Examples
    --------
    >>> points = T.TensorType("float32", shape=(None, 3))("points")
    >>> points.type
    TensorType(float32, (None, 3))
    >>> points.sum(axis=0, keepdims=True).broadcastable
    (True, False)
    """

    def __init__(
        self,
        dtype: DTypeLike | None,
        broadcastable: Iterable[int | None] | None = None,
        name: str | None = None,
        *,
        shape: Iterable[int | None] | None = None,
    ) -> None:
        if broadcastable is not None and shape is None:
            shape = _shape_of_pattern(list(broadcastable))
        elif shape is None or broadcastable is not None:
            raise TypeError("TensorType needs either broadcastable or shape, and not both.")
        self.dtype = dtype_name(dtype)
        self.shape = tuple([_static_length(length) for length in shape])
        self.broadcastable = tuple([length == 1 for length in self.shape])
        self.ndim = len(self.shape)
        if self.ndim > MAX_AXES:
            raise ValueError(f"A tensor has at most {MAX_AXES} axes, as in NumPy, not {self.ndim}.")
        self.name = name

    @property
    def numpy_dtype(self) -> np.dtype:
        """The dtype as NumPy's object."""
        return np.dtype(self.dtype)

    def clone(
        self,
        dtype: DTypeLike | None = None,
        broadcastable: Iterable[int | None] | None = None,
        *,
        shape: Iterable[int | None] | None = None,
    ) -> TensorType:
        """This type with another dtype or another shape."""
        if broadcastable is None and shape is None:
            shape = self.shape
        return TensorType(self.dtype if dtype is None else dtype, broadcastable, shape=shape)

    def make_variable(self, name: str | None = None) -> TensorVariable:
        if self.dtype == "float64" and config.warn_float64 != "ignore" and not are_checks_suspended():
            message = (
                f"A float64 variable is made, against the setting warn_float64, at:\n  {current_origin()}"
            )
            if config.warn_float64 == "raise":
                raise TypeError(message)
            warnings.warn(message, stacklevel=2)
        return TensorVariable(self, name=name)

    def __call__(self, name: str | None = None) -> Tensor:
        return self.make_variable(name)

    def make_constant(self, value: object, name: str | None = None) -> TensorConstant:
        return TensorConstant(self, value, name)

    def filter(self, value: object, strict: bool = False, allow_downcast: bool | None = None) -> np.ndarray:
        """Returns `value` as an array of this type, or raises TypeError.

        An array may be cast to a wider dtype. A list or a number passes if the conversion is exact.
        """
        if isinstance(value, Variable):
            raise TypeError(f"Expected an array, not the symbolic variable {value}. Use givens for that.")
        if strict and not (isinstance(value, np.ndarray) and value.dtype == self.dtype):
            raise TypeError(f"In strict mode the value must be an ndarray of dtype {self.dtype}.")
        array = plain_array(value)
        if array.dtype != self.dtype:
            array = self._convert(value, array, allow_downcast)
        if array.ndim != self.ndim:
            raise TypeError(f"Wrong number of dimensions: expected {self.ndim}, got the shape {array.shape}.")
        if not self.admits(array.shape):
            raise TypeError(f"Expected the shape {self.shape}, where None is free, but got {array.shape}.")
        return array

    def _convert(self, value: object, array: np.ndarray, allow_downcast: bool | None) -> np.ndarray:
        if array.dtype.kind not in ("biufc" if self.dtype in complex_dtypes else "biuf"):
            raise TypeError(f"Expected real numbers of dtype {self.dtype}, got the dtype {array.dtype}.")
        is_floatx = part_dtype(self.dtype) == config.floatX
        with np.errstate(all="ignore"):
            converted = array.astype(self.dtype)
            if allow_downcast:
                return converted
            if isinstance(value, np.ndarray):
                lossless = upcast(array.dtype, self.dtype) == self.dtype
            elif allow_downcast is None and type(value) in (float, complex) and is_floatx:
                lossless = True
            else:
                lossless = np.array_equal(converted, array, equal_nan=True)
        if not lossless:
            raise TypeError(
                f"{self} cannot store a value of dtype {array.dtype} without risking loss of precision. "
                f"Cast the value to {self.dtype}, or pass allow_input_downcast=True to function."
            )
        return converted

    def admits(self, shape: tuple[int | None, ...]) -> bool:
        """Whether `shape` has the right number of axes, and agrees with each static length."""
        return len(shape) == self.ndim and all(
            mine is None or theirs is None or mine == theirs for mine, theirs in zip(self.shape, shape)
        )

    def filter_variable(self, other: object, allow_convert: bool = True) -> Tensor:
        """Returns `other` as a tensor of this type, or raises TypeError.

        A static length that `other` lacks is checked when the function runs.
        """
        if not isinstance(other, Variable):
            return self.make_constant(other)
        if isinstance(other, Tensor):
            tensor = other.astype(self.dtype) if allow_convert and self._takes_weak(other) else other
            if tensor.type == self:
                return tensor
            if allow_convert and tensor.dtype == self.dtype and self.admits(tensor.type.shape):
                return tensor.with_static_shape(self.shape)
        raise TypeError(f"{other} has the type {other.type}, where {self} is needed. Cast or reshape it.")

    def _takes_weak(self, x: Tensor) -> bool:
        if x.weak is None or x.dtype == self.dtype:
            return False
        if self.dtype in complex_dtypes or x.dtype in complex_dtypes:
            return self.dtype in complex_dtypes
        if self.dtype in float_dtypes:
            return True
        return self.dtype != "bool" and x.dtype not in float_dtypes and holds(self.dtype, x.weak)

    @staticmethod
    def values_eq(a: ArrayLike, b: ArrayLike) -> bool:  # type: ignore[override]
        """Whether two values have one shape and the same elements. A NaN equals a NaN."""
        return np.array_equal(a, b, equal_nan=True)

    @staticmethod
    def values_eq_approx(  # type: ignore[override]
        a: ArrayLike, b: ArrayLike, rtol: float | None = None, atol: float | None = None
    ) -> bool:
        """Whether two values have one shape and are equal up to rounding."""
        dtype = np.asarray(a).dtype.name
        if np.shape(a) != np.shape(b) or dtype not in CLOSENESS:
            return np.array_equal(a, b)
        rtol = CLOSENESS[dtype][0] if rtol is None else rtol
        atol = CLOSENESS[dtype][1] if atol is None else atol
        return np.allclose(a, b, rtol=rtol, atol=atol, equal_nan=True)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.dtype == other.dtype and self.shape == other.shape

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape))

    def __repr__(self) -> str:
        is_free = all(length is None for length in self.shape)
        form = _NAMES.get(self.shape) or (f"{self.ndim}D" if is_free else self.shape)
        return self.name or f"TensorType({self.dtype}, {form})"


def _shape_of_pattern(pattern: list[int | None]) -> list[int | None]:
    # Old programs write a pattern with 0 and 1. Any other number, or None, makes it a shape.
    if all(flag in (0, 1) for flag in pattern):
        return [1 if flag else None for flag in pattern]
    return [None if length is False else length for length in pattern]


def _static_length(length: int | None) -> int | None:
    if length is None:
        return None
    if operator.index(length) < 0:
        raise ValueError(f"An extent cannot be {length}. Write None for one that is free.")
    return int(length)
