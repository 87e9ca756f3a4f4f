"""Batch normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.dtypes import arithmetic_dtype
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.float16 import rounded_once
from graphc.ops.layers.moments import Moments, centred_product
from graphc.ops.layers.options import as_floating, number, parameter_for


def _epsilon(eps: TensorLike, dtype: str) -> Tensor:
    return number(eps, dtype, lambda e: e >= 0, "eps cannot be negative")


@rounded_once
def inverse_deviation(var: TensorLike, eps: TensorLike) -> Tensor:
    """`1 / sqrt(var + eps)`."""
    var = as_floating(var)
    return math.inv(math.sqrt(var + _epsilon(eps, var.dtype)))


@rounded_once
def normalized(
    x: TensorLike, scale: TensorLike | None, bias: TensorLike | None, mean: TensorLike, inverse: Tensor
) -> Tensor:
    """`(x - mean) * inverse * scale + bias`, for operands that broadcast. A None is left out."""
    y = centred_product(x, mean, inverse if scale is None else inverse * scale)
    return y if bias is None else y + bias


@rounded_once
def standardized(
    moments: Moments, x: Tensor, scale: Tensor | None, bias: Tensor | None, eps: TensorLike
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`x` normalised by its own statistics, and those: the mean, the variance and the inverse deviation."""
    mean, var, deviation = moments(x, _epsilon(eps, x.dtype), return_list=True)
    inverse = math.inv(deviation)
    return normalized(x, scale, bias, mean, inverse), mean, var, inverse


def both_or_neither(first: TensorLike | None, second: TensorLike | None, names: str) -> list[TensorLike]:
    """Two arguments that go together, or an empty list if both are None."""
    given = [value for value in (first, second) if value is not None]
    if len(given) == 1:
        raise ValueError(f"Give both {names}, or neither.")
    return given


def updated_statistics(
    moments: Moments, x: Tensor, eps: TensorLike, running: Sequence[TensorLike], rate: Tensor
) -> list[Tensor]:
    """The `running` mean and variance, each moved by the fraction `rate` towards that of `x`."""
    # eps is passed only so that this node equals the one that normalises, and compiling merges the two.
    wide = math.cast(x, arithmetic_dtype(x.dtype))
    (mean, var, _), count = moments(wide, _epsilon(eps, wide.dtype)), moments.count(x)
    count = checked(count, count > 1, "A running variance needs at least 2 elements for each channel.")
    unbiased = var * (math.cast(count, var.dtype) / math.cast(count - 1, var.dtype))
    return [
        math.cast(old * math.cast(1 - rate, old.dtype) + new * math.cast(rate, old.dtype), old.dtype)
        for old, new in zip(map(as_floating, running), (mean, unbiased))
    ]


class _Channels:
    """The axes of `x` that keep their own statistics."""

    def __init__(self, x: Tensor, axis: ShapeLike) -> None:
        self.x = x
        self.kept = [normalize_axis(one, x.ndim) for one in (axis if np.iterable(axis) else [axis])]
        if self.kept != sorted(set(self.kept)):
            raise ValueError(f"The kept axes must be distinct and in rising order, but they are {axis}.")
        self.moments = Moments(tuple(other for other in range(x.ndim) if other not in self.kept))

    def aligned(self, **parameters: TensorLike | None) -> list[Any]:
        """Each parameter, checked and laid along the kept axes. None stays None."""
        return [
            None if value is None else parameter_for(value, self.x, self.kept, name)
            for name, value in parameters.items()
        ]


def batch_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    bias: TensorLike | None = None,
    mean: TensorLike | None = None,
    var: TensorLike | None = None,
    *,
    axis: ShapeLike = 1,
    eps: TensorLike = 1e-5,
) -> Tensor:
    """Batch normalisation: `(x - mean) / sqrt(var + eps) * scale + bias`.

    Parameters
    ----------
    scale, bias
        One value for each channel. Each may be left out.
    mean, var
        One value for each channel, as for inference. By default they are the batch's mean and biased
        variance.
    axis
        The axis of the channels, or several in ascending order. All other axes are averaged over.

    Examples
    --------
    >>> nn.batch_norm([[1.0, 10.0], [3.0, 50.0]], eps=0).eval()
    array([[-1., -1.],
           [ 1.,  1.]])
    """
    if not both_or_neither(mean, var, "mean and var"):
        return batch_norm_train(x, scale, bias, axis=axis, eps=eps)[0]
    x = as_floating(x)
    scale, bias, mean, var = _Channels(x, axis).aligned(scale=scale, bias=bias, mean=mean, var=var)
    return normalized(x, scale, bias, mean, inverse_deviation(var, eps))


def batch_norm_train(
    x: TensorLike,
    scale: TensorLike | None = None,
    bias: TensorLike | None = None,
    running_mean: TensorLike | None = None,
    running_var: TensorLike | None = None,
    *,
    axis: ShapeLike = 1,
    eps: TensorLike = 1e-5,
    momentum: TensorLike = 0.9,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm` with the batch's own statistics, which it also returns.

    Parameters
    ----------
    running_mean, running_var
        The statistics so far, usually shared variables. Give both or neither.
    momentum
        The weight of the statistics so far in the new ones.

    Returns
    -------
    y, mean, var
        The result, and the batch's mean and biased variance. With running statistics, the last two are
        `momentum * running + (1 - momentum) * batch`, with the unbiased variance. Pass them to `function`
        as updates.

    Examples
    --------
    >>> y, mean, var = nn.batch_norm_train([[1.0], [5.0]])
    >>> mean.eval(), var.eval()
    (array([3.]), array([4.]))
    """
    x = as_floating(x)
    channels = _Channels(x, axis)
    scale, bias = channels.aligned(scale=scale, bias=bias)
    y, mean, var, _ = standardized(channels.moments, x, scale, bias, eps)
    momentum = number(momentum, "float64", lambda m: (m >= 0) & (m <= 1), "momentum must lie between 0 and 1")
    if both_or_neither(running_mean, running_var, "running_mean and running_var"):
        running = channels.aligned(running_mean=running_mean, running_var=running_var)
        mean, var = updated_statistics(channels.moments, x, eps, running, 1 - momentum)
    return y, mean.dimshuffle(channels.kept), var.dimshuffle(channels.kept)
