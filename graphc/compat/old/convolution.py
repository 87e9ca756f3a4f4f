"""Theano's other convolutions, each an arrangement of `tensor.nnet`'s."""

from collections.abc import Callable, Sequence
from typing import Any

from graphc import tensor as T
from graphc.compat.ordered import AbstractConv2d_gradInputs, AbstractConv3d_gradInputs
from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.op import Op
from graphc.graph.tensor import Tensor
from graphc.legacy.abstract_conv import BaseAbstractConv  # noqa: F401
from graphc.tensor.nnet import abstract_conv

#: "valid", "full" or "half", or the padding: one width, or for each axis a width or a pair.
_Border = str | int | Sequence[int | tuple[int, int]]


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    image_shape: object = None,
    filter_shape: object = None,
    border_mode: str = "valid",
    subsample: Sequence[int] = (1, 1),
    **tuning: Any,
) -> Tensor:
    """`signal.conv.conv2d`: each image with each filter. Either may be a matrix, or a stack of them."""
    x, w = T.as_tensor_variable(input), T.as_tensor_variable(filters)
    if not {x.ndim, w.ndim} <= {2, 3}:
        raise TypeError(f"The images and the filters must have 2 or 3 axes, not {x.ndim} and {w.ndim}.")
    images, bank = (T.as_tensor_variable(part, ndim=3)[:, None] for part in (x, w))
    y = T.nnet.conv2d(images, bank, border_mode=border_mode, subsample=subsample, **tuning)
    if x.ndim == 3:
        return y if w.ndim == 3 else y[:, 0]
    return y[0] if w.ndim == 3 else y[0, 0]


def conv3d(
    signals: TensorLike,
    filters: TensorLike,
    signals_shape: object = None,
    filters_shape: object = None,
    border_mode: _Border = "valid",
) -> Tensor:
    """`conv3d2d.conv3d`, whose arrays have time before the channels."""
    x, w = (T.swapaxes(part, 1, 2) for part in (signals, filters))
    return T.swapaxes(T.nnet.conv3d(x, w, border_mode=border_mode), 1, 2)


def causal_conv1d(
    input: TensorLike,
    filters: TensorLike,
    filter_shape: Sequence[int],
    input_shape: object = None,
    subsample: int = 1,
    filter_flip: bool = True,
    filter_dilation: int = 1,
    num_groups: int = 1,
    unshared: bool = False,
) -> Tensor:
    """A convolution along the last of three axes, in which a result depends on no later input."""
    before = (filter_shape[2] - 1) * filter_dilation
    settings = ((before, 0), 0), (subsample, 1), filter_flip, (filter_dilation, 1), num_groups, unshared
    images, bank = T.shape_padright(input), T.shape_padright(filters)
    return abstract_conv.conv2d(images, bank, None, None, *settings)[..., 0]


def get_conv_shape_1axis(
    image_shape: IntLike | None,
    kernel_shape: IntLike | None,
    border_mode: str | int | tuple[int, int],
    subsample: int,
    dilation: int = 1,
) -> IntLike | None:
    """The length of a convolution's result along one axis."""
    shapes = (1, 1, image_shape), (1, 1, kernel_shape)
    return abstract_conv.get_conv_output_shape(*shapes, [border_mode], [subsample], [dilation])[2]


def _unflipped(kind: type) -> Callable[..., Op]:
    """A constructor with the arguments of `CorrMM`, which does not flip the filters."""

    def make(
        border_mode: _Border = "valid",
        subsample: Sequence[int] | None = None,
        filter_dilation: Sequence[int] | None = None,
        num_groups: int = 1,
        unshared: bool = False,
    ) -> Op:
        return kind(None, None, border_mode, subsample, False, filter_dilation, num_groups, unshared)

    return make


CorrMM = _unflipped(abstract_conv.AbstractConv2d)
CorrMM_gradInputs = _unflipped(AbstractConv2d_gradInputs)
CorrMM_gradWeights = _unflipped(abstract_conv.AbstractConv2d_gradWeights)
Corr3dMM = _unflipped(abstract_conv.AbstractConv3d)
Corr3dMM_gradInputs = _unflipped(AbstractConv3d_gradInputs)
Corr3dMM_gradWeights = _unflipped(abstract_conv.AbstractConv3d_gradWeights)
