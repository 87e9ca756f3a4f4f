"""Activation functions and cross-entropies. `sigmoid` and `softplus` are in the table of `math`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from graphc import ir
from graphc.config import config
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Variable
from graphc.graph.dtypes import integer_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.math import (
    cast,
    clip,
    eq,
    expm1,
    inv,
    like,
    log,
    minimum,
    nan_unless,
    sgn,
    softplus,
    sqr,
    switch,
    weighted,
)
from graphc.ops.elemwise.op import elemwise
from graphc.ops.float16 import rounded_once
from graphc.ops.reductions import reduce
from graphc.ops.reductions.softmax import as_float
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import extent, unbroadcast

_Value = TypeVar("_Value", np.ndarray, Expr)

_rectify = elemwise(
    "relu",
    rules.floating,
    lambda x: np.maximum(x, 0),
    lambda x: ir.maximum(x, 0),
    lambda g, z, x: switch(x < 0, 0, g * switch(x > 0, 1, nan_unless(eq(x, 0), like(0.5, z)))),
)


def relu(x: TensorLike, alpha: Tensor | ArrayLike = 0) -> Tensor:
    """`x` where it is positive, else `alpha * x`. The gradient at 0 is the mean of the two slopes."""
    x = as_float(x)
    if isinstance(alpha, Variable) or np.ndim(alpha):
        return _rectify(x) - weighted(alpha, _rectify(-x))
    return _rectify(x) - as_tensor_variable(alpha) * _rectify(-x) if alpha else _rectify(x)


def elu(x: TensorLike, alpha: TensorLike = 1) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    x = as_float(x)
    return switch(x > 0, x, as_tensor_variable(alpha) * expm1(minimum(x, 0)))


def selu(x: TensorLike) -> Tensor:
    """The scaled `elu` of Klambauer et al. (2017), which keeps a mean of 0 and a variance of 1."""
    x = as_tensor_variable(x)
    x = cast(x, upcast(x.dtype, config.floatX))
    return like(1.0507009873554805, x) * elu(x, like(1.6732632423543772, x))


def hard_sigmoid(x: TensorLike) -> Tensor:
    """`0.2 * x + 0.5`, clipped to [0, 1]."""
    x = as_float(x)
    return clip(x * like(0.2, x) + like(0.5, x), 0, 1)


@rounded_once
def ultra_fast_sigmoid(x: TensorLike) -> Tensor:
    """A sigmoid within 0.03, without an exponential: a hyperbola up to 3.4, a line up to 6, then flat."""
    x = clip(as_float(x), -6, 6)
    knee, end = 3.4, 6
    at_knee, at_end = np.tanh(knee / 2) / 2, np.tanh(end / 2) / 2
    line = like(at_knee, x) + (abs(x) - like(knee, x)) * like((at_end - at_knee) / (end - knee), x)
    return 0.5 + switch(abs(x) < like(knee, x), 0.75 * x / (2 + abs(x)), sgn(x) * line)


def _softsign(
    x: _Value, maximum: Callable[[_Value, float], _Value], minimum: Callable[[_Value, float], _Value]
) -> _Value:
    finite = minimum(maximum(x, -1e30), 1e30)
    return finite / (1 + abs(finite))


#: `x / (1 + abs(x))`.
softsign = elemwise(
    "softsign",
    rules.floating,
    lambda x: _softsign(x, np.maximum, np.minimum),
    lambda x: _softsign(x, ir.maximum, ir.minimum),
    lambda g, z, x: g * sqr(inv(1 + abs(cast(x, z.dtype)))),
)

#: `x * log(x)`, and 0 where `x` is 0.
xlogx = elemwise(
    "xlogx",
    rules.floating,
    lambda x: np.where(x == 0, 0, x * np.log(x)),
    lambda x: ir.select(ir.equal(x, 0), 0, x * ir.call("log", x)),
    lambda g, z, x: g * (1 + log(cast(x, z.dtype))),
)

#: `x * log(y)`, and 0 where `x` is 0.
xlogy0 = elemwise(
    "xlogy0",
    rules.floating,
    lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    lambda x, y: ir.select(ir.equal(x, 0), 0, x * ir.call("log", y)),
    lambda g, z, x, y: g * log(cast(y, z.dtype)),
    lambda g, z, x, y: g * x / switch(eq(x, 0) & ~(abs(y) > 0), 1, y),
)


def binary_crossentropy(output: TensorLike, target: TensorLike) -> Tensor:
    """`-(target * log(output) + (1 - target) * log(1 - output))`, where a weight of 0 masks its term."""
    output, target = as_float(output), as_tensor_variable(target)
    return -(weighted(target, log(output)) + weighted(1 - target, log(1 - output)))


def sigmoid_binary_crossentropy(output: TensorLike, target: TensorLike) -> Tensor:
    """`binary_crossentropy(sigmoid(output), target)`, for any size of `output`."""
    output, target = as_float(output), as_tensor_variable(target)
    return weighted(target, softplus(-output)) + weighted(1 - target, softplus(output))


def crossentropy_categorical_1hot(coding_dist: TensorLike, true_one_of_n: TensorLike) -> Tensor:
    """`-log` of the probability that each row of `coding_dist` gives to its integer label."""
    coding, labels = as_tensor_variable(coding_dist), as_tensor_variable(true_one_of_n)
    if labels.dtype not in integer_dtypes or labels.ndim != coding.ndim - 1:
        raise TypeError(
            f"The labels must be integers, with one axis less than the {coding.type}, not a {labels.type}."
        )
    axes = range(labels.ndim)
    rows = [
        unbroadcast(arange(extent(coding, axis)), 0).dimshuffle([0 if a == axis else "x" for a in axes])
        for axis in axes
    ]
    return -log(coding[(*rows, unbroadcast(labels, *axes))])


def categorical_crossentropy(coding_dist: TensorLike, true_dist: TensorLike) -> Tensor:
    """`-sum(true_dist * log(coding_dist))` over the last axis. A weight of 0 masks its term.

    `true_dist` may also be an integer label for each row.
    """
    coding, true = as_tensor_variable(coding_dist), as_tensor_variable(true_dist)
    if true.ndim == coding.ndim:
        return -reduce.sum(weighted(true, log(coding)), axis=-1)
    return crossentropy_categorical_1hot(coding, true)
