"""Integers that stand for reals, by a scale and a zero point. Sums of their products are exact."""

from typing import Any

import numpy as np

from graphc.formats.onnx.operators.layers import matmul
from graphc.formats.onnx.operators.table import Node, operator, scalar
from graphc.formats.onnx.operators.windows import convolve
from graphc.formats.onnx.tensors import dtype_of
from graphc.graph.dtypes import arithmetic_dtype
from graphc.graph.tensor import Tensor
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import cast
from graphc.ops.indexing.subtensor import take
from graphc.ops.shapes.along import lying_along
from graphc.ops.shapes.create import arange


def _spread(value: Any, x: Tensor, axis: int, block_size: int = 0) -> Any:
    """A scale or a zero point for the whole of `x`, for each index of `axis` or for each block along it."""
    if value is None or all(value.broadcastable):
        return constant(0) if value is None else scalar(value)
    if block_size:
        return take(value, arange(x.shape[axis]) // block_size, axis)
    return lying_along(value, axis % x.ndim, x.ndim) if value.ndim == 1 else value


def _centred(x: Tensor, zero: Any, axis: int) -> Any:
    return cast(x, "float64") - _spread(zero, x, axis)


def _saturated(real: Any, zero: Any, dtype: str) -> Any:
    limits, whole = np.iinfo(dtype), cast(math.round(real), "float64") + zero
    return cast(math.clip(whole, int(limits.min), int(limits.max)), dtype)


@operator("QuantizeLinear")
def _quantize(
    node: Node, x: Tensor, scale: Any, zero: Any = None, *,
    axis: int = 1, block_size: int = 0, output_dtype: int = 0, precision: int = 0, saturate: int = 1,
) -> Any:  # fmt: skip
    dtype = dtype_of(output_dtype) if output_dtype else "uint8" if zero is None else zero.dtype
    working = dtype_of(precision) if precision else scale.dtype
    real = cast(x, working) / cast(_spread(scale, x, axis, block_size), working)
    return _saturated(real, _spread(zero, x, axis, block_size), dtype)


@operator("DequantizeLinear")
def _dequantize(
    node: Node,
    x: Tensor,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    centred = cast(cast(x, "int64") - _spread(zero, x, axis, block_size), arithmetic_dtype(dtype))
    return cast(centred * _spread(scale, x, axis, block_size), dtype)


@operator("MatMulInteger")
def _integer_matmul(node: Node, a: Tensor, b: Tensor, a_zero: Any = None, b_zero: Any = None) -> Any:
    return cast(matmul(node, _centred(a, a_zero, -2), _centred(b, b_zero, -1)), "int32")


@operator("QLinearMatMul")
def _quantized_matmul(
    node: Node,
    a: Tensor,
    a_scale: Any,
    a_zero: Any,
    b: Tensor,
    b_scale: Any,
    b_zero: Any,
    scale: Any,
    zero: Any,
) -> Any:
    total = _integer_matmul(node, a, b, a_zero, b_zero)
    factor = _spread(a_scale, a, -2) * _spread(b_scale, b, -1) / scalar(scale)
    return _saturated(total * factor, scalar(zero), zero.dtype)


@operator("ConvInteger", options_of=convolve)
def _integer_conv(
    node: Node, x: Tensor, w: Any, x_zero: Any = None, w_zero: Any = None, **options: Any
) -> Any:
    return cast(convolve(node, _centred(x, x_zero, 1), _centred(w, w_zero, 0), **options), "int32")


@operator("QLinearConv", options_of=convolve)
def _quantized_conv(
    node: Node, x: Any, x_scale: Any, x_zero: Any, w: Any, w_scale: Any, w_zero: Any, scale: Any, zero: Any,
    bias: Any = None, **options: Any,
) -> Any:  # fmt: skip
    total = _integer_conv(node, x, w, x_zero, w_zero, **options)
    factor = scalar(x_scale) * _spread(w_scale, total, 1) / scalar(scale)
    return _saturated((total + _spread(bias, total, 1)) * factor, scalar(zero), zero.dtype)
