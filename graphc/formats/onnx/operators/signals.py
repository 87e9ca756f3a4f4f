"""Fourier transforms. In ONNX, a complex number is a last axis of two elements."""

from typing import Any

import numpy as np

from graphc.formats.onnx.operators.shapes import padded
from graphc.formats.onnx.operators.table import Node, operator, scalar
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import math
from graphc.ops.linalg.fourier import Fourier
from graphc.ops.shapes.along import key_along
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import shape_padright


def _fitted(node: Node, x: Tensor, axis: int, length: Any) -> Any:
    """`x` cut or filled with zeros to `length` along `axis`."""
    return padded(x, [(0, length - n if other == axis else 0) for other, n in enumerate(node.shape(x))])


@operator("DFT")
def _dft(node: Node, x: Tensor, length: Any = None, axis: Any = None, *, inverse: int, onesided: int) -> Any:
    (axis,) = node.axes(-2 if axis is None else axis, x.ndim)
    dtype, is_half, own = x.dtype, inverse and onesided, node.shape(x)[axis]
    length = node.integers(length)[0] if length is not None else 2 * (own - 1) if is_half else own
    x = _fitted(
        node,
        _fitted(node, math.cast(x, "float64"), x.ndim - 1, 2),
        axis,
        length // 2 + 1 if is_half else length,
    )
    if is_half:
        mirror = x[key_along(axis, slice((length - 1) // 2, 0, -1))] * np.array([1.0, -1.0])
        x = join(axis, x, mirror)
    y = Fourier(axis, bool(inverse))(x)
    if onesided:
        y = y[..., :1] if inverse else y[key_along(axis, slice(length // 2 + 1))]
    return math.cast(y / length if inverse else y, dtype)


@operator("STFT")
def _stft(node: Node, x: Tensor, step: Any, window: Any = None, length: Any = None, *, onesided: int) -> Any:
    # PyTorch exports a real signal without its last axis.
    x = shape_padright(x) if x.ndim == 2 else x
    length = node.shape(window)[0] if length is None else scalar(length)
    starts = arange(0, node.shape(x)[1] - length + 1, scalar(step))
    frames = x[:, shape_padright(starts) + arange(length)]
    return _dft(
        node, frames if window is None else frames * shape_padright(window), inverse=0, onesided=onesided
    )
