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


def _geometry(x: Tensor, window: ShapeLike, stride: ShapeLike | None) -> tuple[list[IntLike], list[IntLike]]:
    """The window and the stride, each with one entry for each spatial axis."""
    lengths = spatial_extents(window, x.ndim - 2, "window")
    return lengths, lengths if stride is None else per_axis(stride, len(lengths), "stride")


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
    """The maximum, the sum or the average of each window on the last `len(window)` axes of `x`.

    Parameters
    ----------
    window
        The window's length on each spatial axis. It may be symbolic.
    stride
        The step between windows. By default it is the window.
    pad, dilation
        As in `conv`. Padding is never the maximum.
    mode
        "max", "sum" or an average. "average_exc_pad" divides by the number of the window's elements inside
        the image, "average_inc_pad" by those inside the padded image, and "average_full" by all.
    ceil_mode
        True keeps a last window that overhangs the padded image. "all_starts" keeps every window that
        starts before the image ends.
    channel_last
        Whether an axis of channels follows the spatial axes.
    ties
        Whether the gradient goes to the "first" of equal maxima in row-major order, or in full to "all".

    Examples
    --------
    >>> line = T.constant([1.0, 3.0, 4.0, 2.0, 5.0])
    >>> nn.pool(line, (2,)).eval()
    array([3., 4.])
    >>> nn.pool(line, (2,), mode="average_exc_pad", ceil_mode=True).eval()
    array([2., 3., 5.])
    """
    if ties not in ("first", "all"):
        raise ValueError(f"ties is 'first' or 'all', not {ties!r}.")
    x = as_tensor_variable(x)
    window, stride = _geometry(x, window, stride)
    sliding = parse_sliding(len(window), pad, dilation, ceil_mode, ceil="ceil_inside")
    return Pool.of(Pooling(mode, sliding, bool(channel_last), ties))(x, window, stride)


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

    If several windows have their maximum at one place, the last one wins. The options are those of `pool`.

    Parameters
    ----------
    y
        The values, shaped like the pooled image.
    x
        The image that was pooled.

    Examples
    --------
    >>> nn.max_unpool([10.0, 20.0], [1.0, 5.0, 7.0, 2.0], (2,)).eval()
    array([ 0., 10., 20.,  0.])
    """
    y, x = as_tensor_variable(y), as_tensor_variable(x)
    x = cast(x, upcast(x.dtype, y.dtype))
    window, stride = _geometry(x, window, stride)
    sliding = parse_sliding(len(window), pad, dilation, ceil_mode, ceil="ceil_inside")
    maxima = Pool.of(Pooling("max", sliding, bool(channel_last), "first"))(x, window, stride)
    scatter = MaxPoolGrad.of(Pooling("max", sliding, bool(channel_last), "exclusive"))
    return cast(scatter(x, maxima, y, window, stride), y.dtype)


def unpool(x: TensorLike, window: ShapeLike, *, channel_last: bool = False) -> Tensor:
    """`x` with each element repeated to fill a window, on its last `len(window)` axes.

    Examples
    --------
    >>> nn.unpool([1, 2], (3,)).eval()
    array([1, 1, 1, 2, 2, 2])
    """
    x = as_tensor_variable(x)
    window, _ = _geometry(x, window, None)
    sliding = dataclasses.replace(parse_sliding(len(window), pad=0, dilation=1), fewest=None)
    if any(not isinstance(taps, Variable) and taps < 1 for taps in window):
        raise ValueError(f"The window must be at least 1 on each axis, but it is {tuple(window)}.")
    # The gradient of sum pooling repeats each element over its window.
    pooling = Pooling("sum", sliding, bool(channel_last))
    shape, spatial = extents(x), spatial_slice(x.ndim, len(window), pooling.channel_last)
    shape[spatial] = [length * taps for length, taps in zip(shape[spatial], window)]
    return AveragePoolGrad.of(pooling)(zeros(shape, x.dtype), x, window)
