"""Activations and normalisations, with JAX's names and defaults. Each keeps the dtype of a float operand."""

from math import inf, pi, sqrt

import numpy as np
from numpy.typing import DTypeLike

from graphc.config import config
from graphc.graph.annotations import Axes, TensorLike
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.concrete import also_on_arrays
from graphc.ops.control.gradient_control import disconnected_grad
from graphc.ops.convert import as_tensor_variable, normalize_axes, normalize_axis
from graphc.ops.elemwise import math, special
from graphc.ops.elemwise.math import like, switch
from graphc.ops.layers import activations
from graphc.ops.reductions import reduce
from graphc.ops.reductions import softmax as normalization
from graphc.ops.shapes.along import key_along, lying_along
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import expand_dims, extent, specify_shape


def as_floats(x: TensorLike) -> Tensor:
    """`x` as a tensor, of `floatX` unless it holds floats."""
    x = as_tensor_variable(x)
    return math.cast(x, x.dtype if x.dtype in float_dtypes else config.floatX)


def beside(value: TensorLike, x: Tensor) -> Tensor:
    """A parameter as a tensor. A Python number takes the dtype of `x`."""
    parameter = as_tensor_variable(value)
    return parameter if parameter.weak is None else math.cast(parameter, x.dtype)


@also_on_arrays
def relu(x: TensorLike) -> Tensor:
    """`max(x, 0)`. Its derivative at 0 is 0.

    Examples
    --------
    >>> nn.relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    x = as_tensor_variable(x)
    return switch(x <= 0, like(0, x), x)


@also_on_arrays
def relu6(x: TensorLike) -> Tensor:
    """`min(max(x, 0), 6)`."""
    x = as_tensor_variable(x)
    return switch(x >= 6, like(6, x), relu(x))


@also_on_arrays
def leaky_relu(x: TensorLike, negative_slope: TensorLike = 0.01) -> Tensor:
    """`x` where it is at least 0, and else `negative_slope * x`."""
    x = as_floats(x)
    return switch(x >= 0, x, beside(negative_slope, x) * x)


def _falling(x: Tensor) -> Tensor:
    return math.expm1(switch(x > 0, like(0, x), x))


@also_on_arrays
def elu(x: TensorLike, alpha: TensorLike = 1.0) -> Tensor:
    """`x` where it is positive, and else `alpha * (exp(x) - 1)`. Its derivative at 0 is `alpha`."""
    x = as_floats(x)
    return switch(x > 0, x, beside(alpha, x) * _falling(x))


@also_on_arrays
def celu(x: TensorLike, alpha: TensorLike = 1.0) -> Tensor:
    """`x` where it is positive, and else `alpha * (exp(x / alpha) - 1)`."""
    x = as_floats(x)
    return switch(x > 0, x, beside(alpha, x) * _falling(x / beside(alpha, x)))


@also_on_arrays
def selu(x: TensorLike) -> Tensor:
    """`1.0507 * elu(x, 1.6733)`, which keeps a mean of 0 and a variance of 1."""
    x = as_floats(x)
    return like(activations.SELU_SCALE, x) * elu(x, activations.SELU_ALPHA)


@also_on_arrays
def gelu(x: TensorLike, approximate: bool = True) -> Tensor:
    """`x` times the normal distribution function of `x`. By default, a formula with `tanh` stands in."""
    x = as_floats(x)
    if not approximate:
        return x * special.erfc(x * like(-sqrt(0.5), x)) / 2
    # `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel.
    return x * math.sigmoid(like(2 * sqrt(2 / pi), x) * (x + like(0.044715, x) * x * x * x))


@also_on_arrays
def sigmoid(x: TensorLike) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return math.sigmoid(as_floats(x))


@also_on_arrays
def log_sigmoid(x: TensorLike) -> Tensor:
    """`log(sigmoid(x))`, which stays finite where the sigmoid underflows."""
    return -math.softplus(-as_floats(x))


@also_on_arrays
def softplus(x: TensorLike) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    return math.softplus(as_floats(x))


@also_on_arrays
def squareplus(x: TensorLike, b: TensorLike = 4) -> Tensor:
    """`(x + sqrt(x ** 2 + b)) / 2`."""
    x = as_floats(x)
    return (x + math.sqrt(math.sqr(x) + beside(b, x))) / 2


@also_on_arrays
def soft_sign(x: TensorLike) -> Tensor:
    """`x / (1 + abs(x))`."""
    return activations.softsign(as_floats(x))


@also_on_arrays
def silu(x: TensorLike) -> Tensor:
    """`x * sigmoid(x)`. It is also called `swish`."""
    x = as_floats(x)
    return x * math.sigmoid(x)


@also_on_arrays
def mish(x: TensorLike) -> Tensor:
    """`x * tanh(softplus(x))`."""
    x = as_floats(x)
    return x * math.tanh(math.softplus(x))


@also_on_arrays
def tanh(x: TensorLike) -> Tensor:
    """The hyperbolic tangent, as an activation."""
    return math.tanh(as_floats(x))


@also_on_arrays
def hard_tanh(x: TensorLike) -> Tensor:
    """`x`, kept between -1 and 1."""
    return math.clip(as_floats(x), -1, 1)


@also_on_arrays
def hard_sigmoid(x: TensorLike) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return relu6(as_floats(x) + 3) / 6


@also_on_arrays
def hard_silu(x: TensorLike) -> Tensor:
    """`x * hard_sigmoid(x)`. It is also called `hard_swish`."""
    x = as_floats(x)
    return x * hard_sigmoid(x)


swish, hard_swish = silu, hard_silu


@also_on_arrays
def glu(x: TensorLike, axis: int = -1) -> Tensor:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    x = as_floats(x)
    axis = normalize_axis(axis, x.ndim)
    half = extent(x, axis) // 2
    x = specify_shape(x, [2 * half if other == axis else None for other in range(x.ndim)])
    return x[key_along(axis, slice(half))] * math.sigmoid(x[key_along(axis, slice(half, None))])


def _masked(x: TensorLike, where: TensorLike | None) -> Tensor:
    x = as_floats(x)
    return x if where is None else switch(where, x, like(-inf, x))


@also_on_arrays
def softmax(x: TensorLike, axis: Axes = -1, where: TensorLike | None = None) -> Tensor:
    """`exp(x) / sum(exp(x), axis)`. An element at which `where` is false takes no part, and gives 0.

    Examples
    --------
    >>> nn.softmax(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """
    x = _masked(x, where)
    shares = normalization.softmax(x, normalize_axes(axis, x.ndim))
    return shares if where is None else switch(where, shares, like(0, x))


@also_on_arrays
def log_softmax(x: TensorLike, axis: Axes = -1, where: TensorLike | None = None) -> Tensor:
    """`log(softmax(x, axis, where))`, which stays finite where the softmax underflows."""
    x = _masked(x, where)
    logs = normalization.logsoftmax(x, normalize_axes(axis, x.ndim))
    return logs if where is None else switch(where, logs, like(-inf, x))


@also_on_arrays
def logsumexp(
    a: TensorLike,
    axis: Axes = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: TensorLike | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """`log(sum(b * exp(a), axis))`, without overflow. An element at which `where` is false takes no part.

    With `return_sign`, it gives the logarithm of the sum's magnitude, and the sum's sign.
    """
    x = _masked(a, where)
    if b is None and not return_sign:
        return normalization.logsumexp(x, axis, keepdims)
    weights = beside(1 if b is None else b, x)
    axes = normalize_axes(axis, max(x.ndim, weights.ndim))
    top = disconnected_grad(
        normalization.logsumexp(switch(math.eq(weights, 0), like(-inf, x), x), axes, True)
    )
    shift = switch(abs(top) < like(inf, x), top, like(0, x))
    total = reduce.sum(math.weighted(weights, math.exp(x - shift)), axes, keepdims=keepdims)
    shift = shift if keepdims else shift.squeeze(axes)
    return (math.log(abs(total)) + shift, math.sgn(total)) if return_sign else math.log(total) + shift


@also_on_arrays
def one_hot(x: TensorLike, num_classes: int, *, dtype: DTypeLike | None = None, axis: int = -1) -> Tensor:
    """For each label, `num_classes` zeros along the new `axis`, with a 1 at the label if that is among them.

    Examples
    --------
    >>> nn.one_hot(np.array([2, 0]), 3)
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    labels = as_tensor_variable(x)
    axis = normalize_axis(axis, labels.ndim + 1)
    classes = lying_along(arange(np.int64(0), num_classes), axis, labels.ndim + 1)
    return math.cast(math.eq(expand_dims(labels, axis), classes), dtype)


@also_on_arrays
def layer_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    axis: Axes = -1,
    epsilon: TensorLike = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with the mean and the variance over `axis`."""
    x = as_floats(x)
    centred = x - reduce.mean(x, axis, keepdims=True)
    y = centred * (1 / math.sqrt(reduce.var(x, axis, keepdims=True) + beside(epsilon, x)))
    y = y if scale is None else y * beside(scale, x)
    return y if bias is None else y + beside(bias, x)


@also_on_arrays
def standardize(x: TensorLike, axis: Axes = -1, *, epsilon: TensorLike = 1e-5) -> Tensor:
    """`layer_norm` without a scale and a bias."""
    return layer_norm(as_floats(x), axis=axis, epsilon=epsilon)
