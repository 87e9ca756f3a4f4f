"""Products and normalisations."""

from typing import Any

import numpy as np

from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.operators.table import Node, operator
from graphc.formats.onnx.tensors import dtype_of
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes, upcast
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor import Tensor
from graphc.ops.convert import constant, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import cast, like
from graphc.ops.float16 import rounded_once
from graphc.ops.layers.batch_norm import batch_norm, batch_norm_train, inverse_deviation, normalized
from graphc.ops.layers.moments import Moments
from graphc.ops.layers.simple import lrn
from graphc.ops.linalg import products
from graphc.ops.linalg.determinants import Det
from graphc.ops.linalg.einsum import einsum
from graphc.ops.reductions import reduce
from graphc.ops.shapes.shape import shape_padright, swapaxes


@operator("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, where any batch axis may turn out to broadcast."""
    if a.ndim > 2 and b.ndim > 2:
        a, b = node.extents.broadcast(a, b, kept=2)
    return products.matmul(a, b)


@operator("Gemm")
def _gemm(
    node: Node, a: Tensor, b: Tensor, c: Any = None, *, alpha: float, beta: float, transa: int, transb: int
) -> Any:
    def scaled(x: Tensor, factor: float) -> Any:
        return x if factor == 1 else x * (like(factor, x) if x.dtype in float_dtypes else np.float64(factor))

    dtype = a.dtype
    a, b = (cast(x, arithmetic_dtype(dtype)) for x in (a, b))
    y = scaled(products.dot(swapaxes(a, -1, -2) if transa and a.ndim > 1 else a, b.T if transb else b), alpha)
    if c is not None and beta:
        y = math.add(*node.extents.broadcast(y, scaled(cast(c, a.dtype), beta)))
    return cast(y, dtype)


@operator("Einsum")
def _einsum(node: Node, *operands: Any, equation: str) -> Any:
    return rounded_once(einsum)(equation, *operands)


@operator("Det")
def _det(node: Node, x: Tensor) -> Any:
    return Det()(x)


def _frozen(x: Tensor) -> Tensor:
    """Running statistics are stored like weights, but a gradient step must not move them."""
    return constant(x.get_value(), x.name) if isinstance(x, SharedVariable) else x


@operator("BatchNormalization")
def _batch_normalization(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    epsilon: float,
    momentum: float,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor | list[Tensor]:
    axes = [1] if spatial else range(1, x.ndim)
    running = _frozen(mean), _frozen(var)
    if not training_mode:
        return cast(batch_norm(x, scale, bias, *running, axis=axes, eps=epsilon), x.dtype)
    y, *batch = batch_norm_train(x, scale, bias, axis=axes, eps=epsilon)
    # Unlike graphc's, ONNX's running variance follows the biased one.
    moved = [
        old * like(momentum, old) + cast(new, old.dtype) * like(1 - momentum, old)
        for old, new in zip(running, batch)
    ]
    return [cast(y, x.dtype), *moved]


def _standardized(x: Tensor, axes: range, epsilon: float, dtype: str) -> tuple[Any, Any, Any]:
    """`x` with a mean of 0 and a variance of 1 over `axes`, its mean and its inverse deviation."""
    wide = cast(x, arithmetic_dtype(upcast(x.dtype, dtype)))
    mean, var = Moments(tuple(axes))(wide)
    inverse = inverse_deviation(var, epsilon)
    return normalized(wide, None, None, mean, inverse), cast(mean, dtype), cast(inverse, dtype)


@operator("InstanceNormalization")
def _instance_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    y, _, _ = _standardized(x, range(2, x.ndim), epsilon, x.dtype)
    return cast(y * shape_padright(scale, x.ndim - 2) + shape_padright(bias, x.ndim - 2), x.dtype)


@operator("LayerNormalization")
def _layer_normalization(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[Tensor]:
    y, *statistics = _standardized(
        x, range(normalize_axis(axis, x.ndim), x.ndim), epsilon, dtype_of(stash_type)
    )
    y = math.mul(*node.extents.broadcast(y, scale))
    return [cast(y if bias is None else math.add(*node.extents.broadcast(y, bias)), x.dtype), *statistics]


@rounded_once
def _unit_length(x: Tensor, axis: int, p: int) -> Tensor:
    total = reduce.sum(abs(x) if p == 1 else math.sqr(x), axis, keepdims=True)
    safe = math.switch(math.eq(total, 0), 1, total)
    return x / (safe if p == 1 else math.sqrt(safe))


@operator("LpNormalization")
def _lp_normalization(node: Node, x: Tensor, *, axis: int, p: int) -> Tensor:
    if p not in (1, 2):
        raise UnsupportedError(f"The norm's order is 1 or 2, not {p}.")
    return _unit_length(x, axis, p)


@operator("LRN")
def _lrn(node: Node, x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    return lrn(x, size, alpha=alpha, beta=beta, k=bias)
