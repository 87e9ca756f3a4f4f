"""Turns uniform draws into choices among weighted categories, which lie along the last axis.

The weights are float64 and need not add up to 1. A category whose weight is 0 is never chosen.
"""

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, routines
from graphc.ops.base import TensorOp
from graphc.ops.control.checks import checked
from graphc.ops.control.gradient_control import UndefinedGrad
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.random.sources import binomial_quantile
from graphc.ops.reductions.cumulative import CumOp, cumsum
from graphc.ops.reductions.sorting import argsort, searchsorted

TOO_MANY_PICKS = "Without replacement, the sample cannot be larger than the number of possible choices."


class Apportion(TensorOp):
    """`Apportion()(u, shares, n)`: a multinomial draw, as one binomial draw for each category in turn.

    A category takes each of the trials that are left with its probability in `shares`. `u` has a uniform
    number for each category, and `n` the number of trials for each row.
    """

    data_inputs = slice(1, 3)

    def lower(self, b: Builder, u: Array, shares: Array, n: Array) -> Array:
        for x in (shares, n):
            for wanted, own in zip(u.shape, x.shape):
                b.same(wanted, own, "The shapes {} and {} must agree.", u.shape, x.shape)
        counts = Array(u.shape, "int64")
        b.call(routines.Apportion(ir.product(u.shape[:-1]), u.shape[-1]), [u, shares, n], [counts])
        return counts

    def compute(self, u: np.ndarray, shares: np.ndarray, n: np.ndarray) -> np.ndarray:
        counts = np.zeros(u.shape)
        for k in range(u.shape[-1]):
            counts[..., k] = binomial_quantile(u[..., k], n, shares[..., k])
            n = n - counts[..., k]
        return counts


def as_probabilities(p: TensorLike | None) -> Tensor:
    """`p` as a tensor with an axis of categories."""
    if p is None or (tensor := as_tensor_variable(p)).ndim == 0:
        raise TypeError("The probabilities must be given, as a tensor whose last axis holds the categories.")
    return tensor


def as_weights(p: TensorLike) -> Tensor:
    """`p` as checked weights. No gradient passes through them."""
    weights = math.cast(UndefinedGrad()(p), "float64")
    total = weights.sum(-1)
    is_valid = (weights >= 0).all(-1) & (total > 0) & (total < np.inf)
    return checked(weights, is_valid, "Probabilities must be finite and at least 0, and one must be above 0.")


def one_hot_of(u: Tensor, weights: Tensor) -> Tensor:
    """For each `u`, a row that is true at the category that it picks."""
    running = CumOp(weights.ndim - 1)
    totals = running(weights)
    point = (u * totals[..., -1])[..., None]
    return (running.delayed(totals, 0) <= point) & (point < totals)


def counts_of(u: Tensor, weights: Tensor, n: Tensor) -> Tensor:
    """How often each category comes up in `n` trials, from one `u` for each category."""
    remaining = CumOp(weights.ndim - 1, reverse=True)(weights)
    shares = math.switch(weights > 0, weights / remaining, 0)
    return Apportion()(u, math.fill(u, shares), math.fill(u[..., 0], n))


def picks_of(u: Tensor, weights: Tensor) -> Tensor:
    """The category that each `u` picks. Several rows of weights take a row of `u` each."""
    totals = cumsum(weights, -1)
    if weights.ndim == 1:
        return searchsorted(totals, u * totals[-1], "right")
    return (totals[..., None, :] <= (u * totals[..., -1, None])[..., None]).sum(-1)


def distinct_picks_of(u: Tensor, weights: Tensor, count: Tensor) -> Tensor:
    """`count` picks without replacement, from one `u` for each category, by the Gumbel top-k method."""
    times = checked(
        math.log(-math.log(u)) - math.log(weights), (weights > 0).sum(-1) >= count, TOO_MANY_PICKS
    )
    return argsort(times)[..., :count]
