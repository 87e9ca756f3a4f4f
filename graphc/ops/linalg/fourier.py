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
from graphc.ops.shapes.along import moved
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extent, extents, product_of, shape_padright

_CONJUGATE = np.array([1, -1], "int8")


class Fourier(TensorOp):
    """The complex transform along `axis`, or its `inverse`. Neither is scaled. It works in float64."""

    __props__ = ("axis", "inverse")
    is_linear = True

    def __init__(self, axis: int, inverse: bool = False) -> None:
        self.axis, self.inverse = axis, inverse

    def lower(self, b: Builder, x: Array) -> Array:
        *batch, length, parts = moved(x.shape, self.axis, -2)
        b.same(parts, ir.index(2), "The last axis must hold a real and an imaginary part, not {}.", parts)
        b.require(
            length > 0, ValueError, "There is no Fourier transform of 0 points: the shape is {}.", x.shape
        )
        rows = b.map([*batch, length, 2], "float64", lambda *i: x[moved(i, -2, self.axis)])
        result = Array(rows.shape, "float64")
        b.call(routines.Fourier(ir.product(batch), length, self.inverse), [rows], [result])
        shape = [*x.shape[:-1], ir.index(2)]
        return b.map(shape, upcast_to_float(x.dtype), lambda *i: result[moved(i, self.axis, -2)])

    def compute(self, x: np.ndarray) -> np.ndarray:
        numbers = np.ascontiguousarray(x, "float64").view("complex128")
        if self.inverse:
            result = np.fft.ifft(numbers, axis=self.axis, norm="forward")
        else:
            result = np.fft.fft(numbers, axis=self.axis)
        return np.concatenate([result.real, result.imag], -1)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [Fourier(self.axis, not self.inverse)(g)]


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
    # Each element gets an imaginary part of 0.
    numbers = math.switch(np.array([True, False]), shape_padright(x), 0)
    spectrum = Fourier(x.ndim - 1)(numbers)[..., : extent(x, -1) // 2 + 1, :]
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
    # The spectrum of real data is conjugate symmetric, which gives its other half.
    mirror = half[..., -1 if is_odd else -2 : 0 : -1, :] * _CONJUGATE
    x = Fourier(last, inverse=True)(join(last, half, mirror))[..., 0]
    return _scaled(x, extents(x)[1:], norm, is_inverse=True)
