"""Windows in NumPy, as a table of what each one reads. The Ops' `compute` methods use it."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from graphc.ops.windows.geometry import Axis
from graphc.ops.windows.layout import Windows


def _starts(axis: Axis) -> np.ndarray:
    return np.arange(axis.count.value) * axis.stride.value - axis.low.value


def tap_positions(axis: Axis) -> np.ndarray:
    """For each window and tap, the position that it reads. Some may be outside the image."""
    return _starts(axis)[:, None] + np.arange(axis.taps.value) * axis.dilation.value


def _inner_positions(axis: Axis, every_tap: bool) -> np.ndarray:
    """`tap_positions` with -1 for a tap outside. Without `every_tap`, rows start inside the image."""
    extent, taps, dilation = axis.extent.value, axis.taps.value, axis.dilation.value
    starts = _starts(axis)[:, None]
    if every_tap:
        numbers = np.arange(taps)
    else:
        numbers = np.maximum(-(starts // dilation), 0) + np.arange(min(taps, max(extent, 1)))
    positions = starts + numbers * dilation
    return np.where((positions >= 0) & (positions < extent) & (numbers < taps), positions, -1)


def tap_offsets(axes: Sequence[Axis], every_tap: bool = True) -> np.ndarray:
    """For each window and tap, both in row-major order: its offset in a plane, or -1 if it is outside.

    Without `every_tap`, some of the taps outside are left out, so that a huge window has a small table.
    """
    table = np.zeros((1, 1), "int64")
    for axis in axes:
        outer, inner = table[:, None, :, None], _inner_positions(axis, every_tap)[None, :, None, :]
        joined = np.where((outer < 0) | (inner < 0), -1, outer * axis.extent.value + inner)
        table = joined.reshape(math.prod(joined.shape[:2]), math.prod(joined.shape[2:]))
    return table


class TapTable:
    """Moves values between images and arrays that are indexed by plane, window and tap."""

    def __init__(self, windows: Windows) -> None:
        self.axes = windows.axes
        self.offsets = tap_offsets(windows.axes, every_tap=False)
        self.image_shape = [extent.value for extent in windows.image_shape]
        self.pooled_shape = [extent.value for extent in windows.pooled_shape]
        self.spatial = list(range(len(self.image_shape))[windows.spatial])
        self.order = [a for a in range(len(self.image_shape)) if a not in self.spatial] + self.spatial

    def planes(self, array: np.ndarray) -> np.ndarray:
        """An image or a pooled image, as a matrix with one plane in each row."""
        array, ndim = array.transpose(self.order), len(self.spatial)
        return array.reshape(math.prod(array.shape[:-ndim]), math.prod(array.shape[-ndim:]))

    def _restored(self, planes: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        return planes.reshape([shape[axis] for axis in self.order]).transpose(np.argsort(self.order))

    def pooled(self, planes: np.ndarray) -> np.ndarray:
        """The pooled image that has these planes."""
        return self._restored(planes, self.pooled_shape)

    def gather(self, image: np.ndarray, fill: float = 0) -> np.ndarray:
        """What each tap reads. Those outside the image read `fill`."""
        planes = self.planes(image)
        return np.hstack([planes, np.full((len(planes), 1), fill, planes.dtype)])[:, self.offsets]

    def slots(self, count: int) -> tuple[np.ndarray, int]:
        """The offset that each tap reads among `count` contiguous planes, and the size of one plane.

        Each plane starts with a spare element, which the taps outside the image get.
        """
        size = math.prod(self.image_shape[axis] for axis in self.spatial) + 1
        return np.arange(count)[:, None, None] * size + self.offsets + 1, size

    def scatter(self, values: np.ndarray) -> np.ndarray:
        """The image whose elements are the sums of the `values` of the taps that read them."""
        slots, size = self.slots(len(values))
        sums = np.zeros((len(values), size), values.dtype)
        np.add.at(sums.reshape(-1), slots.ravel(), np.broadcast_to(values, slots.shape).ravel())
        return self._restored(sums[:, 1:], self.image_shape)

    def divisors(self, mode: str) -> np.ndarray:
        """What the sum of each window is divided by, in one of the averaging modes."""
        if mode == "average_exc_pad":
            return np.maximum((self.offsets >= 0).sum(axis=1), 1)
        counts = []
        for axis in self.axes:
            fitting = -((_starts(axis) - axis.extent.value - axis.high.value) // axis.dilation.value)
            least = axis.taps.value if mode == "average_full" else 1
            counts.append(np.clip(fitting, least, axis.taps.value).astype("float64"))
        return functools.reduce(np.multiply.outer, counts).ravel()
