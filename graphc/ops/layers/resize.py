"""Resizes images, one axis after the other."""

from __future__ import annotations

import numbers

import numpy as np
from numpy.typing import ArrayLike

from graphc import ir
from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.dtypes import discrete_dtypes
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.convert import as_integer, as_tensor_variable, constant
from graphc.ops.derivatives import Nondifferentiable
from graphc.ops.elemwise import math
from graphc.ops.float16 import rounded_once
from graphc.ops.shapes.along import key_along, lying_along
from graphc.ops.shapes.shape import extent
from graphc.ops.windows.layout import spatial_slice
from graphc.ops.windows.options import spatial_extents

#: For each way to lay `m` outputs over `n` inputs: the source of output `o`. Each step is rounded.
_GRIDS = {
    "starts": lambda o, n, m: o * (n / m),
    "corners": lambda o, n, m: o * ((n - 1) / (m - 1)),
    "half_pixel": lambda o, n, m: (o + 0.5) * (n / m) - 0.5,
    "centres": lambda o, n, m: (o + 0.5) * (n / m),
}


class ResizeSources(Nondifferentiable):
    """From the lengths `(n, m)`: where each of `m` outputs lies among `n` inputs, between 0 and `n - 1`.

    It is one Op so that no rewrite changes how its steps in `dtype` round.
    """

    __props__ = ("grid", "dtype")

    def __init__(self, grid: str, dtype: str) -> None:
        self.grid, self.dtype = grid, dtype

    def lower(self, b: Builder, old: Array, new: Array) -> Array:
        n, m = b.integer(old), b.integer(new)
        message = "Cannot resize an extent of {} to {}: both must be positive."
        b.require((n > 0) & (m > 0), ValueError, message, n, m)

        def element(o: Expr) -> Expr:
            source = _GRIDS[self.grid](*[ir.cast(number, self.dtype) for number in (o, n, m)])
            source = source if self.grid == "centres" else ir.select(m > 1, source, 0)
            return ir.minimum(ir.maximum(ir.cast(source, "float64"), 0), ir.cast(n - 1, "float64"))

        return b.map([m], "float64", element)

    def compute(self, old: np.ndarray, new: np.ndarray) -> ArrayLike:
        if new == 1 and self.grid != "centres":
            return [0]
        sources = _GRIDS[self.grid](*[x.astype(self.dtype) for x in (np.arange(int(new)), old, new)])
        return np.clip(sources.astype("float64"), 0, int(old) - 1)


def _nearest(x: Tensor, axis: int, count: Tensor, grid: str) -> Tensor:
    sources = ResizeSources(grid, "float32")(extent(x, axis), count)
    return x[key_along(axis, math.cast(sources, "int64"))]


def _linear(x: Tensor, axis: int, count: Tensor, grid: str) -> Tensor:
    sources = ResizeSources(grid, "float64")(extent(x, axis), count)
    low = math.cast(sources, "int64")
    high = math.minimum(low + 1, extent(x, axis) - 1)
    fraction = lying_along(math.cast(sources - low, x.dtype), axis, x.ndim)
    # A weight of 0 masks its element. The weights have no gradient, so a switch is quicker than `weighted`.
    terms = [(x[key_along(axis, at)], weight) for at, weight in ((low, 1 - fraction), (high, fraction))]
    return math.add(*[math.switch(math.eq(weight, 0), 0, values * weight) for values, weight in terms])


def _scaled_length(x: Tensor, axis: int, scale: TensorLike) -> IntLike:
    """`floor(length * scale)` for one axis, which is static if both are."""
    if isinstance(scale, numbers.Real):
        if not 0 < float(scale) < np.inf:
            raise ValueError(f"A scale must be positive and finite, but it is {scale}.")
        if x.type.shape[axis] is not None:
            return int(x.type.shape[axis] * float(scale))
        scale = constant(scale, dtype="float64")
    return math.cast(math.floor(extent(x, axis) * math.cast(scale, "float64")), "int64")


@rounded_once
def resize(
    x: TensorLike,
    size: ShapeLike | None = None,
    *,
    scale: TensorLike | None = None,
    mode: str = "linear",
    align_corners: bool = False,
    half_pixel: bool = False,
    half_pixel_for_nn: bool = False,
    channel_last: bool = False,
) -> Tensor:
    """An image with its spatial axes interpolated to new lengths.

    Parameters
    ----------
    size
        The new length of each spatial axis. Those are the last `len(size)` axes.
    scale
        In place of `size`: a factor for each spatial axis. The new lengths are rounded down.
    mode
        "linear", which needs floats, or "nearest".
    align_corners
        Whether the last output lies on the last input. The first lies on the first anyway.
    half_pixel
        Whether the outer edges of the input and of the output meet, instead of their first elements.
    half_pixel_for_nn
        Whether "nearest" reads the input that holds the centre of each output.
    channel_last
        Whether an axis of channels follows the spatial axes.

    Examples
    --------
    >>> nn.resize([0.0, 4.0], (5,), align_corners=True).eval()
    array([0., 1., 2., 3., 4.])
    >>> nn.resize([0.0, 4.0], scale=(2,), mode="nearest").eval()
    array([0., 0., 4., 4.])
    """
    x = as_tensor_variable(x)
    if (size is None) == (scale is None):
        raise ValueError("resize needs either size or scale, and not both.")
    if mode not in ("linear", "nearest"):
        raise ValueError(f"The mode of resize is 'linear' or 'nearest', not {mode!r}.")
    if align_corners and half_pixel:
        raise ValueError("align_corners and half_pixel contradict each other. Choose one.")
    if mode == "linear" and x.dtype in discrete_dtypes:
        raise TypeError(f"Linear resizing needs floats, not {x.dtype}. Cast {x}, or use mode='nearest'.")
    wanted = spatial_extents(scale, 2, "scale") if size is None else spatial_extents(size, 2, "size")
    if not wanted:
        raise ValueError("resize needs at least one spatial axis.")
    if half_pixel_for_nn and mode == "nearest":
        grid = "centres"
    elif align_corners:
        grid = "corners"
    else:
        grid = "half_pixel" if half_pixel else "starts"
    axes = range(x.ndim)[spatial_slice(x.ndim, len(wanted), bool(channel_last))]
    counts = [_scaled_length(x, *pair) for pair in zip(axes, wanted)] if size is None else wanted
    # Only the last axis is read element by element, so it goes first, before the others have grown.
    for axis, count in reversed(list(zip(axes, counts))):
        x = (_linear if mode == "linear" else _nearest)(x, axis, as_integer(count, "A size"), grid)
    return x
