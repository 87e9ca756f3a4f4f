"""Deformable convolution: each tap reads the image at a place of its own, between the pixels."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from graphc import ir
from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.loops.folds import map_sparingly
from graphc.ops.convert import as_tensor_variable, constant
from graphc.ops.derivatives import Nondifferentiable
from graphc.ops.elemwise import math
from graphc.ops.reductions import reduce
from graphc.ops.shapes.create import arange, zeros
from graphc.ops.shapes.join import concatenate
from graphc.ops.shapes.shape import dimshuffle, expand_dims, extents, product_of, reshape, shape_padright
from graphc.ops.windows.convolution.functions import (
    channels_first,
    conv,
    convolution_op,
    in_layout,
    result_dtype,
    working_dtype,
)
from graphc.ops.windows.convolution.ops import Conv, ConvolutionOp
from graphc.ops.windows.geometry import Axis
from graphc.ops.windows.layout import require_shape
from graphc.ops.windows.options import PadLike, whole_number
from graphc.ops.windows.reference import tap_positions


class TapPositions(Nondifferentiable):
    """Where the taps lie before they are moved. It reads only the shapes of `(x, w, offset[, mask])`.

    For each spatial axis, it gives a matrix with the position of each tap of each window. A third result
    has the lengths that `_grid` lists. The Op also checks that the shapes agree.
    """

    __props__ = ("conv", "deformable_groups")

    def __init__(self, conv: ConvolutionOp, deformable_groups: int) -> None:
        self.conv, self.deformable_groups = conv, deformable_groups

    def _axes(self, b: Builder, x: Array, w: Array, *fields: Array) -> list[Axis]:
        shapes, axes = self.conv.layout(b, [x, w])
        message = f"{self.deformable_groups} deformable groups do not divide the {{}} channels."
        b.require(ir.equal(x.shape[-3] % self.deformable_groups, 0), ValueError, message, x.shape[-3])
        taps = self.deformable_groups * w.shape[2] * w.shape[3]
        for field, name, channels in zip(fields, ("offset", "mask"), (2 * taps, taps)):
            wanted = (*shapes["y"][:-3], channels, *shapes["y"][-2:])
            message = f"With its channels first, the {name} must have the shape {{}}, but it has {{}}."
            require_shape(b, field.shape, wanted, message, wanted, field.shape)
        return axes

    def _grid(self, x: Array, axes: list[Axis]) -> list[Expr]:
        """The deformable groups, the channels of one, the taps and the windows."""
        planes, depth = ir.index(self.deformable_groups), x.shape[-3] // self.deformable_groups
        return [planes, depth, *[axis.taps for axis in axes], *[axis.count for axis in axes]]

    def lower(self, b: Builder, *inputs: Array) -> list[Array]:
        def positions(axis: Axis) -> Array:
            shape = axis.taps, axis.count
            return b.map(shape, "int64", lambda j, o: ir.cast(axis.start(o) + j * axis.dilation, "int64"))

        axes = self._axes(b, *inputs)
        grid = [ir.cast(extent, "int64") for extent in self._grid(inputs[0], axes)]
        return [*map(positions, axes), b.table([len(grid)], "int64", grid)]

    def compute(self, *inputs: np.ndarray) -> list[ArrayLike]:
        b = Builder()
        arrays = [b.literal(value) for value in inputs]
        axes = self._axes(b, *arrays)
        return [*[tap_positions(axis).T for axis in axes], [n.value for n in self._grid(arrays[0], axes)]]


def _neighbours(
    position: Tensor, shift: Tensor, extent: Tensor, step: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """On one axis, the pixels on both sides of `position + shift`: their index, existence and weight.

    `step` is 0 for the pixel below, and 1 for the one above.
    """
    whole = math.floor(shift)
    # In float64, so that neither a huge shift nor a NaN becomes an index.
    index = position + step + math.cast(whole, "float64")
    exists = (index >= 0) & (index < extent)
    weight = math.switch(step, shift - whole, 1 - (shift - whole))
    return math.cast(math.switch(exists, index, 0), "int64"), exists, weight


def _sample(
    x: Tensor, offset: Tensor, mask: Tensor | None, rows: Tensor, cols: Tensor, grid: Tensor
) -> Tensor:
    """What each tap reads in one image, as (channel and tap, *m). The last three are from `TapPositions`."""
    channels, height, width = extents(x)
    planes, depth, kh, kw, mh, mw = grid
    # With the channels of a group last, one index picks a whole vector. A spare pixel holds zeros.
    pixels = dimshuffle(reshape(x, (planes, depth, height * width)), (0, 2, 1))
    pixels = concatenate([pixels, zeros((planes, 1, depth), x.dtype)], axis=1)
    # The axes from here on: plane, two of the tap, two of the window, and two of the four corners.
    shifts, step = reshape(offset, (planes, kh, kw, 2, mh, mw, 1, 1)), constant([0, 1], dtype="int8")
    rows, cols = expand_dims(rows, (1, 3, 4, 5)), expand_dims(cols, (1, 3, 4))
    row, has_row, row_weight = _neighbours(rows, shifts[:, :, :, 0], height, step[:, None])
    col, has_col, col_weight = _neighbours(cols, shifts[:, :, :, 1], width, step)
    weight = row_weight * col_weight
    if mask is not None:
        weight *= reshape(mask, (planes, kh, kw, mh, mw, 1, 1))
    pixel = math.switch(has_row & has_col, row * width + col, height * width)
    corners = math.weighted(shape_padright(weight), pixels[shape_padright(arange(planes), 6), pixel])
    taps = reduce.sum(corners, axis=(5, 6), acc_dtype=x.dtype)
    return reshape(dimshuffle(taps, (0, 5, 1, 2, 3, 4)), (channels * kh * kw, mh, mw))


def deformable_conv(
    x: TensorLike,
    w: TensorLike,
    offset: TensorLike,
    mask: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    stride: ShapeLike = 1,
    pad: PadLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
    deformable_groups: int = 1,
    channel_last: bool = False,
) -> Tensor:
    """A convolution in two spatial axes whose filters read the image at learned offsets.

    Each element of a filter, a *tap*, is moved by `offset`. It reads the image by bilinear interpolation,
    with zeros outside. The other parameters are those of `conv`.

    Parameters
    ----------
    offset
        For each deformable group and then each tap, two channels: the rows and the columns to move by. Its
        spatial axes are those of the result.
    mask
        A factor for what each tap reads. It is laid out like `offset`, with one channel in place of two.
    deformable_groups
        The number of consecutive blocks of channels that have offsets of their own.

    Examples
    --------
    >>> image, identity = [[[0.0, 10.0]]], [[[[1.0]]]]
    >>> half_to_the_right = [[[0.0, 0.0]], [[0.5, 0.5]]]
    >>> nn.deformable_conv(image, identity, half_to_the_right).eval()
    array([[[5., 5.]]])
    """
    operands = [channels_first(a, 2, channel_last) for a in (x, w, offset, mask) if a is not None]
    x, w, offset, *masks = (math.cast(operand, working_dtype(*operands)) for operand in operands)
    if x.ndim < 3 or w.ndim != 4:
        raise TypeError(f"The image needs at least 3 axes and the filters 4, not {x.ndim} and {w.ndim}.")
    blocks = whole_number(deformable_groups, "deformable_groups", 1)
    op = convolution_op(Conv, 2, stride, pad, dilation, groups, ceil_mode=False)
    positions = TapPositions(op, blocks)(x, w, offset, *masks, return_list=True)
    outputs, *filter_shape = extents(w)
    flat_filters = reshape(w, (outputs, product_of(filter_shape), 1, 1))
    biases = [] if bias is None else [as_tensor_variable(bias)]

    def convolve(image: Tensor, shifts: Tensor, *others: Tensor) -> Tensor:
        scales, (filters, rows, cols, grid, *added) = others[: len(masks)], others[len(masks) :]
        taps = _sample(image, shifts, scales[0] if scales else None, rows, cols, grid)
        return conv(taps, filters, *added, groups=groups)

    # Image by image, so that the taps of the whole batch never exist at once.
    leading = extents(x)[:-3]
    images = [reshape(a, (product_of(leading), *extents(a)[-3:])) for a in (x, offset, *masks)]
    y = map_sparingly(convolve, images, [flat_filters, *positions, *biases], "deformable_conv")
    y = reshape(y, (*leading, outputs, *positions[-1][-2:]))
    return in_layout(math.cast(y, result_dtype(*operands, bias)), 2, channel_last)
