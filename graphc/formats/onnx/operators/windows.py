"""Pooling, unpooling and convolution."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.operators.shapes import at_least_zero, padded
from graphc.formats.onnx.operators.table import Node, chosen, operator
from graphc.graph.tensor import Tensor
from graphc.nn.deformable import deformable_conv
from graphc.ops.control.checks import checked
from graphc.ops.elemwise.math import cast, like, mul
from graphc.ops.float16 import rounded_once
from graphc.ops.indexing.subtensor import inc_subtensor, set_subtensor
from graphc.ops.reductions import reduce
from graphc.ops.shapes.along import positions
from graphc.ops.shapes.create import zeros
from graphc.ops.shapes.shape import flatten, reshape
from graphc.ops.windows.convolution.functions import conv, conv_transpose, with_bias
from graphc.ops.windows.pooling.functions import pool
from graphc.ops.windows.pooling.ops import DownsampleFactorMaxGradGrad, Pool

_AUTO_PADS = {"NOTSET": None, "VALID": 0, "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}


def _pairs(pads: Sequence[int] | None, ndim: int) -> list[tuple[int, int]]:
    """ONNX lists all the low widths, and then all the high ones."""
    return list(zip(pads[:ndim], pads[ndim:], strict=True)) if pads else [(0, 0)] * ndim


def geometry(
    x: Tensor,
    auto_pad: str,
    pads: Sequence[int] | None,
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
) -> dict[str, Any]:
    """The options of `conv` and `pool` for an image `x`."""
    pad = chosen(_AUTO_PADS, auto_pad)
    return {
        "stride": strides or 1,
        "pad": _pairs(pads, x.ndim - 2) if pad is None else pad,
        "dilation": dilations or 1,
    }


@operator("Conv")
def convolve(
    node: Node,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    kernel_shape: Sequence[int] | None = None,
) -> Tensor:
    """ONNX's `Conv`."""
    return conv(x, w, bias, groups=group, **geometry(x, auto_pad, pads, strides, dilations))


@operator("ConvTranspose")
def _conv_transpose(
    node: Node,
    x: Tensor,
    w: Tensor,
    bias: Any = None,
    *,
    auto_pad: str,
    group: int,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
) -> Tensor:
    ndim, options = x.ndim - 2, geometry(x, auto_pad, pads, strides, dilations)
    strides, extras = strides or [1] * ndim, output_padding or [0] * ndim
    is_same = isinstance(options["pad"], str)
    if not (output_shape or is_same) and all(np.less(extras, strides)):
        return conv_transpose(x, w, bias, groups=group, output_padding=extras, **options)
    whole = conv_transpose(x, w, groups=group, stride=strides, dilation=options["dilation"])
    if output_shape or is_same:
        wanted = output_shape[-ndim:] if output_shape else [n * s for n, s in zip(node.shape(x)[2:], strides)]
        widths = []
        for n, extra, m in zip(node.shape(whole)[2:], extras, wanted):
            low = (at_least_zero(n + extra - m) + int(auto_pad != "SAME_UPPER")) // 2
            widths.append((-low, m + low - n))
    else:
        widths = [(-low, extra - high) for (low, high), extra in zip(_pairs(pads, ndim), extras)]
    return with_bias(padded(whole, [(0, 0), (0, 0), *widths]), bias, ndim)


@operator("DeformConv")
def _deformable_conv(
    node: Node,
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    pads: Sequence[int] | None = None,
    strides: Any = None,
    dilations: Any = None,
    kernel_shape: Sequence[int] | None = None,
) -> Tensor:
    if x.ndim != 4:
        raise UnsupportedError(f"DeformConv is supported in 2 spatial axes, not in {x.ndim - 2}.")
    options = geometry(x, "NOTSET", pads, strides, dilations)
    return deformable_conv(x, w, offset, mask, bias, groups=group, deformable_groups=offset_group, **options)


def _pool(
    x: Tensor, mode: str, window: Sequence[int], ceil_mode: int, auto_pad: str, *others: Sequence[int] | None
) -> Tensor:
    # With "SAME", both roundings give the same extents.
    is_ceil = bool(ceil_mode) and not auto_pad.startswith("SAME")
    return pool(x, window, mode=mode, ceil_mode=is_ceil, **geometry(x, auto_pad, *others))


def _offsets(node: Node, x: Tensor, order: list[int]) -> Tensor:
    """The offset of each element of `x`, if its axes were stored in this order."""
    offsets: Any = 0
    for axis in order:
        offsets = offsets * node.shape(x)[axis] + positions(x, axis)
    return offsets


@operator("MaxPool")
def _max_pool(
    node: Node,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Tensor | list[Tensor]:
    y = _pool(x, "max", kernel_shape, ceil_mode, auto_pad, pads, strides, dilations)
    if not node.wants(1):
        return y
    # The transposed gradient picks, for each window, what stands at the place of its maximum.
    offsets = _offsets(node, x, [0, 1, *range(2, x.ndim)[:: -1 if storage_order else 1]])
    assert isinstance(y.owner.op, Pool)
    pick = DownsampleFactorMaxGradGrad.of(y.owner.op.pooling)
    return [y, cast(pick(*[cast(a, "float64") for a in (x, y, offsets)], *y.owner.inputs[1:]), "int64")]


@operator("AveragePool")
def _average_pool(
    node: Node,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str,
    count_include_pad: int,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    ceil_mode: int = 0,
) -> Tensor:
    # ONNX Runtime and PyTorch do not count what a ceil mode adds. For dilated windows, which PyTorch lacks,
    # the standard's own examples do.
    with_padding = "average_full" if max(dilations or [1]) > 1 else "average_inc_pad"
    mode = with_padding if count_include_pad else "average_exc_pad"
    return _pool(x, mode, kernel_shape, ceil_mode, auto_pad, pads, strides, dilations)


@rounded_once
def _norm(x: Tensor, p: float, total: Any) -> Tensor:
    return total(abs(x) ** like(p, x)) ** like(1 / p, x)


@operator("LpPool")
def _lp_pool(
    node: Node,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str,
    p: int,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    ceil_mode: int = 0,
) -> Tensor:
    return _norm(x, p, lambda a: _pool(a, "sum", kernel_shape, ceil_mode, auto_pad, pads, strides, dilations))


@operator("GlobalAveragePool")
def _global_average_pool(node: Node, x: Tensor) -> Tensor:
    return reduce.mean(x, range(2, x.ndim), keepdims=True)


@operator("GlobalMaxPool")
def _global_max_pool(node: Node, x: Tensor) -> Tensor:
    return reduce.max(x, range(2, x.ndim), keepdims=True)


@operator("GlobalLpPool")
def _global_lp_pool(node: Node, x: Tensor, *, p: int) -> Tensor:
    return _norm(x, p, lambda a: reduce.sum(a, range(2, x.ndim), keepdims=True))


@operator("MaxUnpool")
def _max_unpool(
    node: Node,
    y: Tensor,
    indices: Tensor,
    shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Any = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    if shape is None:
        lengths, ndim = node.shape(y), y.ndim - 2
        axes = zip(lengths[2:], strides or [1] * ndim, kernel_shape, _pairs(pads, ndim), strict=True)
        lengths[2:] = [(n - 1) * stride + taps - sum(pad) for n, stride, taps, pad in axes]
    else:
        lengths = node.integers(shape)
    indices = checked(indices, indices >= 0, "The indices of MaxUnpool cannot be negative.", IndexError)
    return reshape(set_subtensor(zeros([mul(*lengths)], y.dtype)[flatten(indices)], flatten(y)), lengths)


@operator("Col2Im")
def _columns_to_image(
    node: Node,
    x: Tensor,
    size: Any,
    window: Any,
    *,
    pads: Any = None,
    strides: Any = None,
    dilations: Any = None,
) -> Any:
    size, window = node.integers(size), node.integers(window)
    ndim, (batch, rows, _) = len(size), node.shape(x)
    pairs, strides, dilations = _pairs(pads, ndim), strides or [1] * ndim, dilations or [1] * ndim
    room = [n + sum(pair) for n, pair in zip(size, pairs)]
    counts = [(n - (k - 1) * d - 1) // s + 1 for n, k, d, s in zip(room, window, dilations, strides)]
    leading = [batch, rows // prod(window)]
    taps = reshape(x, [*leading, *window, *counts])
    places = [
        (positions(taps, 2 + axis) * dilations[axis] + positions(taps, 2 + ndim + axis) * strides[axis])[0, 0]
        for axis in range(ndim)
    ]
    image = inc_subtensor(zeros([*leading, *room], x.dtype)[:, :, *places], taps)
    return image[:, :, *[slice(low, low + n) for (low, _), n in zip(pairs, size)]]
