"""Theano's convolution functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec

from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.legacy.abstract_conv import (
    AbstractConv,
    AbstractConv_gradInputs,
    AbstractConv_gradWeights,
    DeclaredShape,
    OpenShape,
    border_sliding,
)
from graphc.legacy.pool_spellings import newer_spelling
from graphc.ops.windows.geometry import BORDER_PADS, Pad
from graphc.ops.windows.options import PadLike

#: Hints for Theano's older implementation. They never changed a result.
_TUNING = {"unroll_batch", "unroll_kern", "unroll_patch", "verbose", "version", "direction_hint", "openmp"}
_P = ParamSpec("_P")


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    input_shape: DeclaredShape = None,
    filter_shape: DeclaredShape = None,
    border_mode: PadLike = "valid",
    subsample: ShapeLike = (1, 1),
    filter_flip: bool = True,
    image_shape: DeclaredShape = None,
    filter_dilation: ShapeLike = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
    **tuning: object,
) -> Tensor:
    """The convolution of images with filters in two spatial axes, with Theano's arguments.

    Parameters
    ----------
    input
        The images, of shape `(batch, channels, rows, columns)`.
    filters
        Of shape `(outputs, channels / num_groups, rows, columns)`.
    input_shape, filter_shape
        The shapes to expect. Each length that is not None is checked.
    border_mode
        The zero padding: "valid" for none, "half" for half a filter, or "full" for a filter less one
        element. Or one number, or for each axis a number or a `(low, high)` pair.
    subsample
        The stride.
    filter_flip
        Whether to flip the filters, as a true convolution does. `nn.conv` never does.
    image_shape
        An older name for `input_shape`.
    filter_dilation
        The step between the elements that one filter reads.
    num_groups
        The number of consecutive blocks of channels that are convolved separately.
    unshared
        Whether each position of the result has its own filters. Their shape then has the result's rows and
        columns after `outputs`.
    **tuning
        Theano's hints for speed, such as `unroll_batch`. They have no effect.

    Examples
    --------
    >>> image, filters = [[[[1.0, 2.0, 4.0]]]], [[[[1.0, -1.0]]]]
    >>> T.nnet.conv2d(image, filters).eval()
    array([[[[1., 2.]]]])
    >>> T.nnet.conv2d(image, filters, border_mode="full", filter_flip=False).eval()
    array([[[[-1., -1., -2.,  4.]]]])
    """
    if unknown := sorted(set(tuning) - _TUNING):
        raise TypeError(f"conv2d does not support the argument {unknown[0]}.")
    shapes = newer_spelling("input_shape", input_shape, "image_shape", image_shape), filter_shape
    op = AbstractConv(2, *shapes, border_mode, subsample, filter_flip, filter_dilation, num_groups, unshared)
    return op(input, filters)


def conv3d(
    input: TensorLike,
    filters: TensorLike,
    input_shape: DeclaredShape = None,
    filter_shape: DeclaredShape = None,
    border_mode: PadLike = "valid",
    subsample: ShapeLike = (1, 1, 1),
    filter_flip: bool = True,
    filter_dilation: ShapeLike = (1, 1, 1),
    num_groups: int = 1,
) -> Tensor:
    """The same as `conv2d`, in three spatial axes."""
    op = AbstractConv(
        3, input_shape, filter_shape, border_mode, subsample, filter_flip, filter_dilation, num_groups
    )
    return op(input, filters)


def abstract_conv2d(
    input: TensorLike,
    filters: TensorLike,
    input_shape: DeclaredShape = None,
    filter_shape: DeclaredShape = None,
    *options: Any,
    **keywords: Any,
) -> Tensor:
    """`conv2d` without `image_shape`. The options are those of `AbstractConv2d`, from `border_mode` on."""
    return AbstractConv(2, input_shape, filter_shape, *options, **keywords)(input, filters)


def old_conv2d(
    input: TensorLike,
    filters: TensorLike,
    image_shape: DeclaredShape = None,
    filter_shape: DeclaredShape = None,
    border_mode: PadLike = "valid",
    subsample: ShapeLike = (1, 1),
    **tuning: Any,
) -> Tensor:
    """`conv2d` as it was before Theano 0.8, when filters were always flipped."""
    return conv2d(input, filters, image_shape, filter_shape, border_mode, subsample, **tuning)


def _grad_wrt_inputs(
    ndim: int,
    output_grad: TensorLike,
    filters: TensorLike,
    input_shape: OpenShape,
    filter_shape: DeclaredShape = None,
    *options: Any,
    **keywords: Any,
) -> Tensor:
    """The gradient of a convolution for an input of `input_shape`, given that for its output.

    The spatial lengths of `input_shape` may be symbolic, and its first two may be None. The options are
    those of `conv2d`, from `border_mode` on.
    """
    op = AbstractConv_gradInputs(ndim, input_shape, filter_shape, *options, **keywords)
    return op(filters, output_grad, list(input_shape)[2:])


def _grad_wrt_weights(
    ndim: int,
    input: TensorLike,
    output_grad: TensorLike,
    filter_shape: OpenShape,
    input_shape: DeclaredShape = None,
    *options: Any,
    **keywords: Any,
) -> Tensor:
    """The gradient of a convolution for filters of `filter_shape`, given that for its output.

    The spatial lengths of `filter_shape` may be symbolic, and its first two may be None. The options are
    those of `conv2d`, from `border_mode` on.
    """
    op = AbstractConv_gradWeights(ndim, input_shape, filter_shape, *options, **keywords)
    return op(input, output_grad, list(filter_shape)[2:])


def _separable_conv(
    ndim: int,
    input: TensorLike,
    depthwise_filters: TensorLike,
    pointwise_filters: TensorLike,
    num_channels: int,
    input_shape: DeclaredShape = None,
    depthwise_filter_shape: DeclaredShape = None,
    pointwise_filter_shape: DeclaredShape = None,
    border_mode: PadLike = "valid",
    subsample: ShapeLike | None = None,
    filter_flip: bool = True,
    filter_dilation: ShapeLike | None = None,
) -> Tensor:
    """Convolves each of the `num_channels` channels with filters of its own, and then mixes the results.

    `depthwise_filters` is (num_channels * multiplier, 1, *k), and the options are for it.
    `pointwise_filters` is (O, num_channels * multiplier, 1, ...).
    """
    options = border_mode, subsample, filter_flip, filter_dilation, num_channels
    depthwise = AbstractConv(ndim, input_shape, depthwise_filter_shape, *options)
    pointwise = AbstractConv(ndim, kshp=pointwise_filter_shape, filter_flip=filter_flip)
    return pointwise(depthwise(input, depthwise_filters), pointwise_filters)


def _in_2d_and_3d(function: Callable[Concatenate[int, _P], Tensor]) -> Iterator[Callable[_P, Tensor]]:
    for ndim in (2, 3):
        fixed = functools.partial(function, ndim)
        fixed.__doc__ = function.__doc__
        yield fixed


conv2d_grad_wrt_inputs, conv3d_grad_wrt_inputs = _in_2d_and_3d(_grad_wrt_inputs)
conv2d_grad_wrt_weights, conv3d_grad_wrt_weights = _in_2d_and_3d(_grad_wrt_weights)
separable_conv2d, separable_conv3d = _in_2d_and_3d(_separable_conv)


def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: OpenShape,
    filter_shape: DeclaredShape = None,
    border_mode: PadLike = "valid",
    input_dilation: ShapeLike = (1, 1),
    filter_flip: bool = True,
    filter_dilation: ShapeLike = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
) -> Tensor:
    """The transpose of a `conv2d`, which enlarges an image. The other parameters are that convolution's.

    Parameters
    ----------
    output_shape
        The shape of the result, which is that of the convolution's input. The first two lengths may be None.
    input_dilation
        The convolution's `subsample`.
    """
    options = border_mode, input_dilation, filter_flip, filter_dilation, num_groups, unshared
    return conv2d_grad_wrt_inputs(input, filters, output_shape, filter_shape, *options)


def get_conv_output_shape(
    image_shape: OpenShape,
    kernel_shape: OpenShape,
    border_mode: PadLike,
    subsample: Sequence[int],
    filter_dilation: ShapeLike | None = None,
) -> tuple[IntLike | None, ...]:
    """The shape of a convolution's result. A length is an integer, symbolic, or None if unknown."""
    (batch, _, *lengths), (outputs, _, *window) = image_shape, kernel_shape
    sliding = border_sliding(len(lengths), border_mode, filter_dilation)

    def count(
        length: IntLike | None, taps: IntLike | None, stride: int, dilation: int, pad: Pad
    ) -> IntLike | None:
        if length is None or taps is None:
            return None
        span = (taps - 1) * dilation + 1
        padding = sum(pad) if isinstance(pad, tuple) else 2 * BORDER_PADS[str(pad)](span)
        return (length + padding - span) // stride + 1

    return batch, outputs, *map(count, lengths, window, subsample, sliding.dilation, sliding.pads)
