"""The convolutions of `graphc.nn`. They put casts, layouts and a bias around the three Ops of `ops`."""

from __future__ import annotations

from collections.abc import Sequence

from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.shapes.shape import dimshuffle, extents, shape_padright
from graphc.ops.windows.convolution.ops import Conv, ConvFilterGrad, ConvInputGrad, ConvolutionOp
from graphc.ops.windows.geometry import Pad
from graphc.ops.windows.options import (
    PadLike,
    parse_sliding,
    per_axis,
    spatial_extents,
    whole_number,
    whole_numbers,
)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    """`x` with one axis moved. Both positions count from the end, as negative numbers."""
    if x.ndim < -min(source, target):
        raise TypeError(f"{x} needs channels and {-min(source, target) - 1} more axes, not {x.ndim} in all.")
    order = list(range(x.ndim))
    order.insert(x.ndim + target, order.pop(source))
    return dimshuffle(x, order)


def channels_first(x: TensorLike, ndim: int, channel_last: bool) -> Tensor:
    """An image or filters with the channels before the `ndim` spatial axes."""
    x = as_tensor_variable(x)
    return move_axis(x, -1, -ndim - 1) if channel_last else x


def in_layout(x: Tensor, ndim: int, channel_last: bool) -> Tensor:
    """The inverse of `channels_first`."""
    return move_axis(x, -ndim - 1, -1) if channel_last else x


def working_dtype(*operands: Tensor) -> str:
    """The dtype in which products of these operands are summed."""
    dtype = upcast(*[operand.dtype for operand in operands])
    return arithmetic_dtype(dtype) if dtype in float_dtypes else "float64"


def with_bias(y: Tensor, bias: TensorLike | None, ndim: int) -> Tensor:
    """The channels-first image `y` plus a vector with one value for each channel, or None."""
    if bias is None:
        return y
    bias = as_tensor_variable(bias)
    if bias.ndim != 1:
        raise TypeError(f"The bias must be a vector with one value for each channel, not a {bias.type}.")
    return y + shape_padright(bias, ndim)


def result_dtype(*operands: TensorLike | None) -> str:
    """The common dtype of those operands that are not None."""
    return upcast(*[as_tensor_variable(operand).dtype for operand in operands if operand is not None])


def convolution_op(
    kind: type[ConvolutionOp],
    ndim: int,
    stride: ShapeLike,
    pad: PadLike,
    dilation: ShapeLike,
    groups: int,
    ceil_mode: bool | str,
) -> ConvolutionOp:
    """The Op of this kind for the options of `conv`."""
    sliding = parse_sliding(ndim, pad, dilation, ceil_mode)
    return kind(sliding, whole_numbers(stride, ndim, "stride"), whole_number(groups, "groups", 1))


def _apply(
    op: ConvolutionOp,
    operands: Sequence[TensorLike],
    spatial: Sequence[IntLike],
    channel_last: bool,
    bias: TensorLike | None = None,
) -> Tensor:
    """`op` of the operands in their working dtype and with their channels first, and then the bias."""
    operands = [channels_first(operand, op.ndim, channel_last) for operand in operands]
    result = op(*[cast(operand, working_dtype(*operands)) for operand in operands], *spatial)
    result = cast(with_bias(result, bias, op.ndim), result_dtype(*operands, bias))
    return in_layout(result, op.ndim, channel_last)


def _spatial_rank(w: TensorLike) -> int:
    ndim = as_tensor_variable(w).ndim
    if ndim < 3:
        raise TypeError(f"Filters need two channel axes and at least one spatial axis, not {ndim} in all.")
    return ndim - 2


def conv(
    x: TensorLike,
    w: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: ShapeLike = 1,
    pad: PadLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
    ceil_mode: bool | str = False,
    channel_last: bool = False,
) -> Tensor:
    """The convolution of an image with filters, in 1 to 8 spatial axes.

    As in most frameworks it is a cross-correlation: the filters are not flipped.

    Parameters
    ----------
    x
        The image, of shape `(..., channels, *spatial)`.
    w
        The filters, of shape `(outputs, channels / groups, *window)`.
    bias
        One value for each output channel.
    stride, dilation
        The step between windows, and between the elements of one. Each is one integer, or one per axis.
    pad
        The zeros around the image: one entry for all axes, or one per axis. An entry is a number, a
        `(low, high)` pair, "same_upper", "same_lower" or "same_center". A "same" gives `ceil(n / stride)`
        outputs for a length `n`.
    groups
        The number of consecutive blocks of channels that are convolved separately.
    ceil_mode
        True keeps a last window that overhangs the padded image. "all_starts" keeps every window that
        starts before the image ends.
    channel_last
        Whether the channels are the last axis of the image, the filters and the result.

    Returns
    -------
    Tensor
        Of shape `(..., outputs, *spatial)`, with the number of windows on each spatial axis.

    Examples
    --------
    >>> signal, difference = [[1.0, 2.0, 4.0, 8.0]], [[[-1.0, 1.0]]]
    >>> nn.conv(signal, difference).eval()
    array([[1., 2., 4.]])
    >>> images, filters = T.ones((5, 3, 32, 32)), T.ones((8, 3, 3, 3))
    >>> nn.conv(images, filters, stride=2, pad="same_upper").type.shape
    (5, 8, 16, 16)
    """
    op = convolution_op(Conv, _spatial_rank(w), stride, pad, dilation, groups, ceil_mode)
    return _apply(op, (x, w), (), channel_last, bias)


def conv_input_grad(
    gy: TensorLike,
    w: TensorLike,
    size: ShapeLike,
    *,
    stride: ShapeLike = 1,
    pad: PadLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
    ceil_mode: bool | str = False,
    channel_last: bool = False,
) -> Tensor:
    """The gradient of `conv` for its image. The options are those of `conv`.

    Parameters
    ----------
    gy
        The gradient for the convolution's result.
    w
        The filters.
    size
        The lengths of the image's spatial axes.
    """
    op = convolution_op(ConvInputGrad, _spatial_rank(w), stride, pad, dilation, groups, ceil_mode)
    return _apply(op, (gy, w), per_axis(size, op.ndim, "size"), channel_last)


def conv_filter_grad(
    x: TensorLike,
    gy: TensorLike,
    window: ShapeLike,
    *,
    stride: ShapeLike = 1,
    pad: PadLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
    ceil_mode: bool | str = False,
    channel_last: bool = False,
) -> Tensor:
    """The gradient of `conv` for its filters. The options are those of `conv`.

    Parameters
    ----------
    x
        The image.
    gy
        The gradient for the convolution's result.
    window
        The lengths of the filters' spatial axes. A symbolic vector of unknown length stands for all axes
        of `x` but the first two.
    """
    x = as_tensor_variable(x)
    window = spatial_extents(window, x.ndim - 2, "window")
    op = convolution_op(ConvFilterGrad, len(window), stride, pad, dilation, groups, ceil_mode)
    return _apply(op, (x, gy), window, channel_last)


def conv_transpose(
    x: TensorLike,
    w: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: ShapeLike = 1,
    pad: PadLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
    output_padding: ShapeLike = 0,
    channel_last: bool = False,
) -> Tensor:
    """The transpose of `conv`, which enlarges an image. The other options are those of `conv`.

    Parameters
    ----------
    x
        The image, of shape `(..., channels, *spatial)`.
    w
        The filters, of shape `(channels, outputs / groups, *window)`.
    output_padding
        How many elements to add at the end of each spatial axis. It must be less than the stride.

    Notes
    -----
    A length `n` becomes `(n - 1) * stride + (window - 1) * dilation + 1 - low - high + output_padding`.
    With "same" padding it becomes `n * stride`.

    Examples
    --------
    >>> nn.conv_transpose([[1.0, 2.0]], [[[1.0, 10.0]]], stride=2).eval()
    array([[ 1., 10.,  2., 20.]])
    """
    op = convolution_op(ConvInputGrad, _spatial_rank(w), stride, pad, dilation, groups, ceil_mode=False)
    counts, taps = (extents(channels_first(a, op.ndim, channel_last))[-op.ndim :] for a in (x, w))
    extras = whole_numbers(output_padding, op.ndim, "output_padding", least=0)
    size = map(_transposed_length, counts, taps, op.stride, op.sliding.dilation, op.sliding.pads, extras)
    return _apply(op, (x, w), list(size), channel_last, bias)


def _transposed_length(
    count: Tensor, taps: Tensor, stride: int, dilation: int, pad: Pad, extra: int
) -> Tensor:
    if extra >= stride:
        raise ValueError(f"output_padding must be less than the stride {stride}, but it is {extra}.")
    if isinstance(pad, tuple):
        return (count - 1) * stride + (taps - 1) * dilation + (1 - sum(pad) + extra)
    if extra:
        raise ValueError(
            f"The padding {pad!r} fixes the result's extent, so it cannot go with output_padding."
        )
    return count * stride
