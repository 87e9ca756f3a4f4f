"""The windows of an image as the rows of a matrix, and back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, Shape
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.windows.geometry import Sliding
from graphc.ops.windows.layout import Windows, require_shape, widest_dtype
from graphc.ops.windows.options import integer_vector, read_vector
from graphc.ops.windows.reference import tap_positions

#: The padding of each mode.
_PADS = {"valid": "valid", "ignore_borders": "valid", "half": "half", "full": "full", "wrap_centered": "half"}


class TilingError(TypeError, ValueError):
    """Windows that do not suit the image in their mode. Theano raises a TypeError for these."""


class _Neighbours(TensorOp):
    """The base of the two Ops, which are each other's transposes."""

    __props__ = ("mode",)
    data_inputs = slice(1)
    is_linear = True

    def __init__(self, mode: str = "valid") -> None:
        if mode not in _PADS:
            raise NotImplementedError(f"The mode is one of {', '.join(_PADS)}, not {mode!r}.")
        self.mode, self.wraps = mode, mode == "wrap_centered"

    def _windows(self, b: Builder, shape: Shape, neib_shape: Array, neib_step: Array) -> Windows:
        window, step = read_vector(b, neib_shape, 2, "neib_shape"), read_vector(b, neib_step, 2, "neib_step")
        axes = Sliding((_PADS[self.mode],) * 2, (1, 1), fewest=None).axes(b, shape[2:], window, step)
        for axis in axes:
            if self.wraps:
                message = "In the mode wrap_centered, a window {} must be odd, and fit into the image {}."
                suits = ir.equal(axis.taps % 2, 1) & (axis.taps <= axis.extent)
                b.require(suits, TilingError, message, window, shape[2:])
            elif self.mode != "ignore_borders":
                message = "Windows {} at steps of {} do not end with the image {}. Try mode='ignore_borders'."
                slack = axis.extent + axis.low + axis.high - axis.span
                tiles = (slack >= 0) & ir.equal(slack % axis.stride, 0)
                b.require(tiles, TilingError, message, window, step, shape[2:])
        return Windows(shape, slice(2, 4), axes)

    def _positions(self, shape: Sequence[int] | np.ndarray, *geometry: np.ndarray) -> tuple[Any, np.ndarray]:
        """The NumPy key of every tap, by window and then by tap, and which of them are in the image."""
        b = Builder()
        axes = self._windows(b, tuple(map(ir.index, shape)), *map(b.literal, geometry)).axes
        rows, columns = map(tap_positions, axes)
        if self.wraps:
            rows, columns = rows % shape[2], columns % shape[3]
        rows, columns = np.broadcast_arrays(rows[:, None, :, None], columns[None, :, None, :])
        inside = (rows >= 0) & (rows < shape[2]) & (columns >= 0) & (columns < shape[3])
        return (..., rows[inside], columns[inside]), inside


def _matrix_shape(windows: Windows) -> Shape:
    return ir.product(windows.pooled_shape), ir.product(axis.taps for axis in windows.axes)


def _patch_shape(windows: Windows) -> Shape:
    return (*windows.pooled_shape, *[axis.taps for axis in windows.axes])


class Images2Neibs(_Neighbours):
    """The Op of `images2neibs`."""

    def make_node(self, ten4: TensorLike, neib_shape: ShapeLike, neib_step: ShapeLike | None = None) -> Apply:
        ten4, window = as_tensor_variable(ten4), integer_vector(neib_shape, "neib_shape")
        if ten4.ndim != 4:
            raise TypeError(f"The images must have 4 axes, not {ten4.ndim}.")
        step = window if neib_step is None else integer_vector(neib_step, "neib_step")
        return super().make_node(ten4, window, step)

    def lower(self, b: Builder, x: Array, *geometry: Array) -> Array:
        windows = self._windows(b, x.shape, *geometry)

        def element(*position: Expr) -> Expr:
            source = [a.start(o) + j for a, o, j in zip(windows.axes, position[2:4], position[4:])]
            if self.wraps:
                source = [i % extent for i, extent in zip(source, x.shape[2:])]
            value = x[[*position[:2], *source]]
            is_padded = self.mode in ("half", "full")
            return ir.guard(ir.all_of(map(ir.inside, source, x.shape[2:])), value, 0) if is_padded else value

        return b.reshape(b.map(_patch_shape(windows), x.dtype, element), _matrix_shape(windows))

    def compute(self, x: np.ndarray, *geometry: np.ndarray) -> np.ndarray:
        key, inside = self._positions(x.shape, *geometry)
        patches = np.zeros(x.shape[:2] + inside.shape, x.dtype)
        patches[:, :, inside] = x[key]
        return patches.reshape(-1, geometry[0].prod())

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, *geometry: Tensor) -> list[Tensor]:
        return [Neibs2Images(self.mode)(g, x.shape, *geometry)]


class Neibs2Images(_Neighbours):
    """Adds up the rows of `(neibs, shape, neib_shape, neib_step)` at their places in images of `shape`."""

    def lower(self, b: Builder, neibs: Array, shape: Array, *geometry: Array) -> Array:
        extents = read_vector(b, shape, 4, "The shape of the images")
        message = "The images cannot have the negative extents {}."
        b.require(ir.all_of(extent >= 0 for extent in extents), ValueError, message, extents)
        windows = self._windows(b, tuple(ir.maximum(extent, 0) for extent in extents), *geometry)
        message = "The windows of images of shape {} make a matrix of shape {}, not {}."
        wanted = _matrix_shape(windows)
        require_shape(b, neibs.shape, wanted, message, extents, wanted, neibs.shape)
        patches = b.reshape(neibs, _patch_shape(windows))

        def total(*source: Expr) -> Expr:
            def term(target: Shape) -> Expr:
                taps = [i - axis.start(o) for axis, i, o in zip(windows.axes, source[2:], target[2:])]
                return ir.cast(patches[[*target, *taps]], windows.sum_dtype(neibs.dtype))

            return windows.over_readers("add", source, term)

        def element(*source: Expr) -> Expr:
            # An element of an image that wraps is also read one turn before it and one turn after it.
            turns = (0, -1, 1) if self.wraps else (0,)
            copies = [[i + turn * axis.extent for turn in turns] for i, axis in zip(source[2:], windows.axes)]
            first, *others = (total(*source[:2], *copy) for copy in itertools.product(*copies))
            return ir.cast(sum(others, first), neibs.dtype)

        return b.map(windows.image_shape, neibs.dtype, element)

    def compute(self, neibs: np.ndarray, shape: np.ndarray, *geometry: np.ndarray) -> np.ndarray:
        key, inside = self._positions(shape, *geometry)
        images = np.zeros(shape, widest_dtype(neibs.dtype.name))
        np.add.at(images, key, neibs.reshape(*shape[:2], *inside.shape)[:, :, inside])
        return images

    def gradients(
        self, g: Tensor, output: Tensor, neibs: Tensor, shape: Tensor, *geometry: Tensor
    ) -> list[Tensor]:
        return [Images2Neibs(self.mode)(g, *geometry)]


def images2neibs(
    ten4: TensorLike, neib_shape: ShapeLike, neib_step: ShapeLike | None = None, mode: str = "valid"
) -> Tensor:
    """A matrix that has one flattened window of the images in each row.

    Parameters
    ----------
    ten4
        The images, of shape `(batch, channels, rows, columns)`.
    neib_shape
        The rows and columns of a window.
    neib_step
        The step between windows. By default they lie side by side.
    mode
        With "valid" the last window must end with the image, and with "ignore_borders" it need not. "half"
        and "full" pad with zeros, as in `conv2d`. "wrap_centered" centres an odd window on each element,
        and wraps around the edges.
    """
    return Images2Neibs(mode)(ten4, neib_shape, neib_step)


def neibs2images(
    neibs: TensorLike, neib_shape: ShapeLike, original_shape: ShapeLike, mode: str = "valid"
) -> Tensor:
    """The inverse of `images2neibs` for windows side by side. Borders that were ignored are zeros."""
    if mode not in ("valid", "ignore_borders"):
        raise NotImplementedError(f"neibs2images has the modes 'valid' and 'ignore_borders', not {mode!r}.")
    neibs, window = as_tensor_variable(neibs), integer_vector(neib_shape, "neib_shape")
    if neibs.ndim != 2:
        raise TypeError(f"neibs must be a matrix, not a {neibs.type}.")
    return Neibs2Images(mode)(neibs, integer_vector(original_shape, "original_shape"), window, window)
