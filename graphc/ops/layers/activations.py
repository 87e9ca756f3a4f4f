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
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import cast, eq, like, log, switch, weighted
from graphc.ops.elemwise.op import elemwise
from graphc.ops.elemwise.typing_rules import floating
from graphc.ops.float16 import rounded_once
from graphc.ops.reductions import reduce
from graphc.ops.reductions.softmax import as_float
from graphc.ops.shapes.along import lying_along
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import extent, unbroadcast

_Value = TypeVar("_Value", np.ndarray, Expr)
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

_rectify = elemwise(
    "relu",
    floating,
    lambda x: np.maximum(x, 0),
    lambda x: ir.maximum(x, 0),
    lambda g, z, x: switch(x < 0, 0, g * switch(x > 0, 1, math.nan_unless(eq(x, 0), like(0.5, z)))),
)


def relu(x: TensorLike, alpha: Tensor | ArrayLike = 0) -> Tensor:
    """The rectifier: `x` where it is positive, else `alpha * x`.

    Parameters
    ----------
    alpha
        The slope below 0. It may be a tensor that broadcasts against `x`, and so be learned.

    Notes
    -----
    The gradient at 0 is the mean of the two slopes.

    Examples
    --------
    >>> T.nnet.relu([-2.0, 0.0, 3.0]).eval()
    array([0., 0., 3.])
    >>> T.nnet.relu([-2.0, 0.0, 3.0], alpha=0.1).eval()
    array([-0.2,  0. ,  3. ])
    """
    x = as_float(x)
    if isinstance(alpha, Variable) or np.ndim(alpha):
        return _rectify(x) - weighted(alpha, _rectify(-x))
    return _rectify(x) - as_tensor_variable(alpha) * _rectify(-x) if alpha else _rectify(x)


def elu(x: TensorLike, alpha: TensorLike = 1) -> Tensor:
    """The exponential linear unit: `x` where it is positive, else `alpha * (exp(x) - 1)`.

    Examples
    --------
    >>> T.nnet.elu([-1.0, 2.0]).eval().round(3)
    array([-0.632,  2.   ])
    """
    x = as_float(x)
    return switch(x > 0, x, as_tensor_variable(alpha) * math.expm1(math.minimum(x, 0)))


def selu(x: TensorLike) -> Tensor:
    """The scaled `elu` of Klambauer et al. (2017), which keeps a mean of 0 and a variance of 1.

    Examples
    --------
    >>> T.nnet.selu([-1.0, 1.0]).eval().round(3)
    array([-1.111,  1.051])
    """
    x = as_tensor_variable(x)
    x = cast(x, upcast(x.dtype, config.floatX))
    return like(SELU_SCALE, x) * elu(x, like(SELU_ALPHA, x))


def hard_sigmoid(x: TensorLike) -> Tensor:
    """A piecewise linear sigmoid: `0.2 * x + 0.5`, clipped to [0, 1].

    Examples
    --------
    >>> T.nnet.hard_sigmoid([-5.0, 0.0, 1.0, 5.0]).eval()
    array([0. , 0.5, 0.7, 1. ])
    """
    x = as_float(x)
    return math.clip(x * like(0.2, x) + like(0.5, x), 0, 1)


@rounded_once
def ultra_fast_sigmoid(x: TensorLike) -> Tensor:
    """An approximation that is within 0.03 of `sigmoid`, and needs no exponential.

    It is a hyperbola up to `abs(x) == 3.4`, a line up to 6, and flat beyond.
    """
    x = math.clip(as_float(x), -6, 6)
    knee, end = 3.4, 6
    at_knee, at_end = np.tanh(knee / 2) / 2, np.tanh(end / 2) / 2
    line = like(at_knee, x) + (abs(x) - like(knee, x)) * like((at_end - at_knee) / (end - knee), x)
    return 0.5 + switch(abs(x) < like(knee, x), 0.75 * x / (2 + abs(x)), math.sgn(x) * line)


def _softsign(
    x: _Value, maximum: Callable[[_Value, float], _Value], minimum: Callable[[_Value, float], _Value]
) -> _Value:
    # An infinity would give inf / inf.
    finite = minimum(maximum(x, -1e30), 1e30)
    return finite / (1 + abs(finite))


softsign = elemwise(
    "softsign",
    floating,
    lambda x: _softsign(x, np.maximum, np.minimum),
    lambda x: _softsign(x, ir.maximum, ir.minimum),
    lambda g, z, x: g * math.sqr(math.inv(1 + abs(cast(x, z.dtype)))),
)
softsign.__doc__ = """`x / (1 + abs(x))`, which goes from -1 to 1 as `tanh` does, but more slowly.

Examples
--------
>>> T.nnet.softsign([-1.0, 0.0, 3.0]).eval()
array([-0.5 ,  0.  ,  0.75])
"""

xlogx = elemwise(
    "xlogx",
    floating,
    lambda x: np.where(x == 0, 0, x * np.log(x)),
    lambda x: ir.select(ir.equal(x, 0), 0, x * ir.call("log", x)),
    lambda g, z, x: g * math.add(1, log(cast(x, z.dtype))),
)
xlogx.__doc__ = "`x * log(x)`, and 0 where `x` is 0."

xlogy0 = elemwise(
    "xlogy0",
    floating,
    lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    lambda x, y: ir.select(ir.equal(x, 0), 0, x * ir.call("log", y)),
    lambda g, z, x, y: g * log(cast(y, z.dtype)),
    lambda g, z, x, y: g * x / switch(eq(x, 0) & ~(abs(y) > 0), 1, y),
)
xlogy0.__doc__ = "`x * log(y)`, and 0 where `x` is 0."


def binary_crossentropy(output: TensorLike, target: TensorLike) -> Tensor:
    """The loss `-(target * log(output) + (1 - target) * log(1 - output))`, element by element.

    Parameters
    ----------
    output
        Predicted probabilities. For logits, use `sigmoid_binary_crossentropy`.
    target
        Labels of 0 or 1, or probabilities.

    Notes
    -----
    A term whose weight is 0 counts as 0, even if its logarithm is infinite.

    Examples
    --------
    >>> T.nnet.binary_crossentropy([0.9, 0.9], [1, 0]).eval().round(3)
    array([0.105, 2.303])
    """
    output, target = as_float(output), as_tensor_variable(target)
    return -(weighted(target, log(output)) + weighted(1 - target, log(1 - output)))


def sigmoid_binary_crossentropy(output: TensorLike, target: TensorLike) -> Tensor:
    """`binary_crossentropy(sigmoid(output), target)`, which stays accurate for logits of any size.

    Examples
    --------
    >>> T.nnet.sigmoid_binary_crossentropy([0.0, 1000.0], [1, 0]).eval().round(3).tolist()
    [0.693, 1000.0]
    """
    output, target = as_float(output), as_tensor_variable(target)
    return weighted(target, math.softplus(-output)) + weighted(1 - target, math.softplus(output))


def crossentropy_categorical_1hot(coding_dist: TensorLike, true_one_of_n: TensorLike) -> Tensor:
    """The negative logarithm of the probability that each row gives to its label.

    Parameters
    ----------
    coding_dist
        Predicted probabilities, with the classes on the last axis.
    true_one_of_n
        An integer label for each row.
    """
    coding, labels = as_tensor_variable(coding_dist), as_tensor_variable(true_one_of_n)
    if labels.dtype not in integer_dtypes or labels.ndim != coding.ndim - 1:
        raise TypeError(
            f"The labels must be integers, with one axis less than the {coding.type}, not a {labels.type}."
        )
    # No index may broadcast, so that a wrong number of labels is an error.
    axes = range(labels.ndim)
    rows = [lying_along(unbroadcast(arange(extent(coding, axis)), 0), axis, labels.ndim) for axis in axes]
    return -log(coding[(*rows, unbroadcast(labels, *axes))])


def categorical_crossentropy(coding_dist: TensorLike, true_dist: TensorLike) -> Tensor:
    """The loss `-sum(true_dist * log(coding_dist))` over the last axis.

    Parameters
    ----------
    coding_dist
        Predicted probabilities, such as a `softmax`, with the classes on the last axis.
    true_dist
        The true probabilities, in the same shape. Or an integer label for each row.

    Notes
    -----
    A class whose true probability is 0 adds nothing, even if its predicted one is 0.

    Examples
    --------
    >>> predicted = T.constant([[0.5, 0.5], [0.1, 0.9]])
    >>> T.nnet.categorical_crossentropy(predicted, [0, 1]).eval().round(3)
    array([0.693, 0.105])
    >>> T.nnet.categorical_crossentropy(predicted, [[1, 0], [0, 1]]).eval().round(3)
    array([0.693, 0.105])
    """
    coding, true = as_tensor_variable(coding_dist), as_tensor_variable(true_dist)
    if true.ndim == coding.ndim:
        return -reduce.sum(weighted(true, log(coding)), axis=-1)
    return crossentropy_categorical_1hot(coding, true)
