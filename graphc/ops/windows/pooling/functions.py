"""The pooling and unpooling of `graphc.nn`."""

from __future__ import annotations

import dataclasses

from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Variable
from graphc.graph.dtypes import upcast
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.shapes.create import zeros
from graphc.ops.shapes.shape import extents
from graphc.ops.windows.layout import spatial_slice
from graphc.ops.windows.options import PadLike, parse_sliding, per_axis, spatial_extents
from graphc.ops.windows.pooling.ops import AveragePoolGrad, MaxPoolGrad, Pool
from graphc.ops.windows.pooling.settings import Pooling


def _describe(
    x: Tensor,
    window: ShapeLike,
    stride: ShapeLike | None,
    pad: PadLike,
    mode: str,
    dilation: ShapeLike,
    ceil_mode: bool | str,
    channel_last: bool,
) -> tuple[Pooling, tuple[list[IntLike], list[IntLike]]]:
    """The settings, and the window and the stride."""
    window = spatial_extents(window, x.ndim - 2, "window")
    stride = window if stride is None else per_axis(stride, len(window), "stride")
    sliding = parse_sliding(len(window), pad, dilation, ceil_mode, ceil="ceil_inside")
    return Pooling(mode, sliding, bool(channel_last)), (window, stride)


def pool(
    x: TensorLike,
    window: ShapeLike,
    stride: ShapeLike | None = None,
    pad: PadLike = 0,
    mode: str = "max",
    *,
    dilation: ShapeLike = 1,
    ceil_mode: bool | str = False,
    channel_last: bool = False,
    ties: str = "first",
) -> Tensor:
    """The "max", the "sum" or an average of each window on the last `len(window)` axes of `x`.

    An average divides by the taps in the image ("average_exc_pad"), by those in the padded image
    ("average_inc_pad") or by all ("average_full"). `stride` is by default the window. `pad` and `dilation`
    are as in `conv`. With `ceil_mode=True` a last window may overhang; with "all_starts" every window that
    starts before the image ends is kept. The gradient of a tie goes to its "first" maximum or to "all".
    """
    if ties not in ("first", "all"):
        raise ValueError(f"ties is 'first' or 'all', not {ties!r}.")
    x = as_tensor_variable(x)
    pooling, geometry = _describe(x, window, stride, pad, mode, dilation, ceil_mode, channel_last)
    return Pool.of(dataclasses.replace(pooling, ties=ties))(x, *geometry)


def max_unpool(
    y: TensorLike,
    x: TensorLike,
    window: ShapeLike,
    stride: ShapeLike | None = None,
    pad: PadLike = 0,
    *,
    dilation: ShapeLike = 1,
    ceil_mode: bool | str = False,
    channel_last: bool = False,
) -> Tensor:
    """Zeros shaped like `x`, with each element of `y` at the first maximum of its window of `x`.

    Where windows share that maximum, the last one wins. The geometry is that of `pool`.
    """
    y, x = as_tensor_variable(y), as_tensor_variable(x)
    x = cast(x, upcast(x.dtype, y.dtype))
    pooling, geometry = _describe(x, window, stride, pad, "max", dilation, ceil_mode, channel_last)
    maxima = Pool.of(dataclasses.replace(pooling, ties="first"))(x, *geometry)
    spread = MaxPoolGrad.of(dataclasses.replace(pooling, ties="exclusive"))
    return cast(spread(x, maxima, y, *geometry), y.dtype)


def unpool(x: TensorLike, window: ShapeLike, *, channel_last: bool = False) -> Tensor:
    """`x` with each element repeated to fill a window, on its last `len(window)` axes."""
    x = as_tensor_variable(x)
    pooling, (window, _) = _describe(x, window, None, 0, "sum", 1, False, channel_last)
    if any(not isinstance(taps, Variable) and taps < 1 for taps in window):
        raise ValueError(f"The window must be at least 1 on each axis, but it is {tuple(window)}.")
    pooling = dataclasses.replace(pooling, sliding=dataclasses.replace(pooling.sliding, fewest=None))
    shape, spatial = extents(x), spatial_slice(x.ndim, len(window), pooling.channel_last)
    shape[spatial] = [extent * taps for extent, taps in zip(shape[spatial], window)]
    return AveragePoolGrad.of(pooling)(zeros(shape, x.dtype), x, window)
