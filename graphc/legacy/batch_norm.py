"""Batch normalisation with Theano's arguments, which name the axes that are averaged over."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphc.graph.annotations import TensorLike
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable, normalize_axes
from graphc.ops.layers.batch_norm import (
    both_or_neither,
    inverse_deviation,
    moved_statistics,
    normalized,
    standardized,
)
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


def _spread(x: Tensor, axes: tuple[int, ...], *parameters: TensorLike) -> list[Tensor]:
    """Parameters, which either lack the averaged axes or have an extent of 1 there, made to broadcast."""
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
    return normalized(inputs, None, beta, mean, as_tensor_variable(gamma) / std)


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
    """The output, the batch's mean, and `1 / sqrt(biased variance + epsilon)`, shaped like `gamma`.

    `axes` is "per-activation" for the first, "spatial" for all but the second, or a tuple. Running statistics
    add two results: each moved by `running_average_factor` to the batch's, whose variance is then unbiased.
    """
    x = as_floating(inputs)
    moments = Moments(_averaged_axes(axes, x.ndim))
    given = both_or_neither(running_mean, running_var, "running_mean and running_var")
    scale, bias, *running = _spread(x, moments.axes, gamma, beta, *given)
    y, mean, _, inverse = standardized(moments, x, scale, bias, epsilon)
    statistics = [mean, inverse]
    if running:
        statistics += moved_statistics(
            moments, x, epsilon, running, number(running_average_factor, "float64")
        )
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
    gamma, beta, mean, var = _spread(x, _averaged_axes(axes, x.ndim), gamma, beta, mean, var)
    return normalized(x, gamma, beta, mean, inverse_deviation(var, epsilon))
