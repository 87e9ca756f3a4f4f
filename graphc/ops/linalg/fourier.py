"""Discrete Fourier transforms. A complex number is a last axis of two elements: real and imaginary."""

from __future__ import annotations

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.dtypes import upcast_to_float
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, routines
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.float16 import rounded_once
from graphc.ops.shapes.along import converted
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import extent, extents, product_of, shape_padright

_NO_POINTS = "There is no Fourier transform of 0 points: the shape is {}."


class Fourier(TensorOp):
    """The complex transform along `axis`, or its `inverse`. Neither is scaled."""

    __props__ = ("axis", "inverse")
    is_linear = True

    def __init__(self, axis: int, inverse: bool = False) -> None:
        self.axis, self.inverse = axis, inverse

    def lower(self, b: Builder, x: Array) -> Array:
        *shape, parts = x.shape
        b.same(parts, ir.index(2), "The last axis must hold a real and an imaginary part, not {}.", parts)
        b.require(shape[self.axis] > 0, ValueError, _NO_POINTS, x.shape)
        result = Array([*shape, 2], upcast_to_float(x.dtype))
        before, after = ir.product(shape[: self.axis]), ir.product(shape[self.axis + 1 :])
        routine = routines.Fourier(before, shape[self.axis], self.inverse, columns=after)
        b.call(routine, [converted(b, x, result.dtype)], [result])
        return result

    def compute(self, x: np.ndarray) -> np.ndarray:
        numbers = np.ascontiguousarray(x, "float64").view("complex128")
        if self.inverse:
            result = np.fft.ifft(numbers, axis=self.axis, norm="forward")
        else:
            result = np.fft.fft(numbers, axis=self.axis)
        return np.concatenate([result.real, result.imag], -1)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [Fourier(self.axis, not self.inverse)(g)]


class RealFourier(TensorOp):
    """`RealFourier()(x)` has the first `n // 2 + 1` frequencies of the `n` reals along the last axis."""

    is_linear = True

    def lower(self, b: Builder, x: Array) -> Array:
        *batch, length = x.shape
        b.require(length > 0, ValueError, _NO_POINTS, x.shape)
        result = Array([*batch, length // 2 + 1, 2], upcast_to_float(x.dtype))
        routine = routines.Fourier(ir.product(batch), length, is_inverse=False, is_real=True)
        b.call(routine, [converted(b, x, result.dtype)], [result])
        return result

    def compute(self, x: np.ndarray) -> np.ndarray:
        result = np.fft.rfft(x.astype("float64"))
        return np.stack([result.real, result.imag], -1)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [InverseRealFourier()(g / _multiplicity(extent(x, -1), g.dtype), extent(x, -1))]


class InverseRealFourier(TensorOp):
    """`InverseRealFourier()(half, n)` is `n` times the reals whose `RealFourier` is `half`.

    It does not read the imaginary parts that are 0 for any reals: the first, and for an even `n` the last.
    """

    data_inputs = slice(1)
    is_linear = True

    def lower(self, b: Builder, half: Array, points: Array) -> Array:
        batch, length = half.shape[:-2], b.integer(points)
        b.require(length > 0, ValueError, _NO_POINTS, half.shape)
        for given, wanted in zip(half.shape[-2:], (length // 2 + 1, ir.index(2))):
            b.same(
                given, wanted, "The shape {} is not that of a spectrum of {} real points.", half.shape, length
            )
        result = Array([*batch, length], upcast_to_float(half.dtype))
        routine = routines.Fourier(ir.product(batch), length, is_inverse=True, is_real=True)
        b.call(routine, [converted(b, half, result.dtype)], [result])
        return result

    def compute(self, half: np.ndarray, points: np.ndarray) -> np.ndarray:
        numbers = np.ascontiguousarray(half, "float64").view("complex128")[..., 0]
        return np.fft.irfft(numbers, int(points), norm="forward")

    def gradients(self, g: Tensor, output: Tensor, half: Tensor, points: Tensor) -> list[Tensor]:
        return [RealFourier()(g) * _multiplicity(points, g.dtype)]


def _multiplicity(points: Tensor, dtype: str) -> Tensor:
    """For each stored frequency, as a column: 2 if it also stands for its conjugate, and else 1."""
    frequencies = arange(points // 2 + 1)
    return shape_padright(math.cast(1 + ((frequencies > 0) & (2 * frequencies < points)), dtype))


def _scaled(x: Tensor, lengths: list[Tensor], norm: str | None, is_inverse: bool) -> Tensor:
    """A transform over axes of these `lengths`, scaled as `norm` says."""
    if norm not in (None, "ortho", "no_norm"):
        raise ValueError(f"The norm is None, 'ortho' or 'no_norm', not {norm!r}.")
    count = math.cast(product_of(lengths), x.dtype)
    if norm == "ortho":
        return x / math.sqrt(count)
    return x / count if norm is None and is_inverse else x


@rounded_once
def rfft(inp: TensorLike, norm: str | None = None) -> Tensor:
    """The Fourier transform of real data, over all axes but the first, which is a batch.

    Parameters
    ----------
    norm
        With "ortho", the result is divided by the root of the number of points. By default it is unscaled.

    Returns
    -------
    Tensor
        For the shape `(m, ..., n)`, one of `(m, ..., n // 2 + 1, 2)`. The last axis holds the real and the
        imaginary part.

    Examples
    --------
    >>> T.fft.rfft([[1.0, 2.0, 3.0, 4.0]]).eval()
    array([[[10.,  0.],
            [-2.,  2.],
            [-2.,  0.]]])
    """
    x = as_tensor_variable(inp)
    if x.ndim < 2:
        raise TypeError(f"rfft needs a batch axis and at least one more, but {x} has {x.ndim}.")
    spectrum = RealFourier()(x)
    for axis in range(1, x.ndim - 1):
        spectrum = Fourier(axis)(spectrum)
    return _scaled(spectrum, extents(x)[1:], norm, is_inverse=False)


@rounded_once
def irfft(inp: TensorLike, norm: str | None = None, is_odd: bool = False) -> Tensor:
    """The inverse of `rfft`.

    Parameters
    ----------
    norm
        By default the result is divided by the number of points. With "ortho" it is divided by the root of
        that, and with "no_norm" it is unscaled.
    is_odd
        Whether the result's last axis has an odd length, which the spectrum's shape does not tell.

    Examples
    --------
    >>> T.fft.irfft(T.fft.rfft([[1.0, 2.0, 3.0]]), is_odd=True).eval().round(6)
    array([[1., 2., 3.]])
    """
    half = as_tensor_variable(inp)
    if half.ndim < 3:
        raise TypeError(f"irfft needs a batch axis and at least two more, but {half} has {half.ndim}.")
    if is_odd not in (True, False):
        raise ValueError(f"is_odd must be True or False, not {is_odd!r}.")
    last = half.ndim - 2
    half = math.cast(half, upcast_to_float(half.dtype))
    for axis in range(1, last):
        half = Fourier(axis, inverse=True)(half)
    x = InverseRealFourier()(half, math.maximum(2 * (extent(half, last) - 1) + int(is_odd), 1))
    return _scaled(x, extents(x)[1:], norm, is_inverse=True)
