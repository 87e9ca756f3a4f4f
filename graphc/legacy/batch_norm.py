"""Batch normalisation with Theano's arguments, which name the axes that are averaged over."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphc.graph.annotations import TensorLike
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable, normalize_axes
from graphc.ops.layers import batch_norm
from graphc.ops.layers.moments import Moments
from graphc.ops.layers.options import as_floating, number
from graphc.ops.shapes.shape import addbroadcast, expand_dims, squeeze


def _averaged_axes(axes: str | Sequence[int], ndim: int) -> tuple[int, ...]:
    if isinstance(axes, str):
        axes = {"per-activation": [0], "spatial": [0, *range(2, ndim)]}.get(axes, axes)
    if isinstance(axes, str) or not np.iterable(axes) or not list(axes):
        raise ValueError(
            f"axes is 'per-activation', 'spatial' or a tuple of at least one axis, not {axes!r}."
        )
    return normalize_axes(axes, ndim)


def _broadcastable(x: Tensor, axes: tuple[int, ...], *parameters: TensorLike) -> list[Tensor]:
    """The parameters, made to broadcast. They either lack the averaged axes, or have a length of 1 there."""
    tensors = list(map(as_tensor_variable, parameters))
    ranks = [tensor.ndim for tensor in tensors]
    if set(ranks) not in ({x.ndim}, {x.ndim - len(axes)}):
        raise ValueError(f"The parameters must all have {x.ndim} or {x.ndim - len(axes)} axes, not {ranks}.")
    return [addbroadcast(p, *axes) if p.ndim == x.ndim else expand_dims(p, axes) for p in tensors]


def batch_normalization(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    mean: TensorLike,
    std: TensorLike,
    mode: str = "low_mem",
) -> Tensor:
    """`(inputs - mean) * gamma / std + beta`. Both modes, "low_mem" and "high_mem", give the same graph."""
    if mode not in ("low_mem", "high_mem"):
        raise ValueError(f"The mode is 'low_mem' or 'high_mem', not {mode!r}.")
    return batch_norm.normalized(inputs, None, beta, mean, as_tensor_variable(gamma) / std)


def batch_normalization_train(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    axes: str | Sequence[int] = "per-activation",
    epsilon: TensorLike = 1e-4,
    running_average_factor: TensorLike = 0.1,
    running_mean: TensorLike | None = None,
    running_var: TensorLike | None = None,
) -> tuple[Tensor, ...]:
    """Batch normalisation with the batch's own statistics.

    Parameters
    ----------
    gamma, beta
        The scale and the bias.
    axes
        The axes to average over: "per-activation" for the first, "spatial" for all but the second, or a
        tuple.
    running_average_factor
        The weight of the batch in the new running statistics.

    Returns
    -------
    tuple
        The output, the batch's mean, and `1 / sqrt(biased variance + epsilon)`. The last two are shaped like
        `gamma`. If running statistics are given, their new values follow. Those use the unbiased variance.
    """
    x = as_floating(inputs)
    moments = Moments(_averaged_axes(axes, x.ndim))
    given = batch_norm.both_or_neither(running_mean, running_var, "running_mean and running_var")
    scale, bias, *running = _broadcastable(x, moments.axes, gamma, beta, *given)
    y, mean, _, inverse = batch_norm.standardized(moments, x, scale, bias, epsilon)
    statistics = [mean, inverse]
    if running:
        rate = number(running_average_factor, "float64")
        statistics += batch_norm.updated_statistics(moments, x, epsilon, running, rate)
    keeps_axes = as_tensor_variable(gamma).ndim == x.ndim
    return y, *[statistic if keeps_axes else squeeze(statistic, moments.axes) for statistic in statistics]


def batch_normalization_test(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    mean: TensorLike,
    var: TensorLike,
    axes: str | Sequence[int] = "per-activation",
    epsilon: TensorLike = 1e-4,
) -> Tensor:
    """The output for a given `mean` and `var`. The arguments are those of `batch_normalization_train`."""
    x = as_floating(inputs)
    gamma, beta, mean, var = _broadcastable(x, _averaged_axes(axes, x.ndim), gamma, beta, mean, var)
    return batch_norm.normalized(x, gamma, beta, mean, batch_norm.inverse_deviation(var, epsilon))
