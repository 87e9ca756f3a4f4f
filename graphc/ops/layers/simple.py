"""The layers that are a few lines of other Ops."""

from __future__ import annotations

from typing import Literal, overload

import numpy as np

from graphc.graph.annotations import TensorLike
from graphc.graph.tensor import Tensor
from graphc.ops.control.agreement import agreeing
from graphc.ops.control.conditional import ifelse
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.float16 import rounded_once
from graphc.ops.layers.options import SeedOrStreams, as_floating, number, parameter_for, streams_of
from graphc.ops.linalg.products import contract
from graphc.ops.reductions import reduce
from graphc.ops.shapes.shape import extents
from graphc.ops.windows.options import whole_number
from graphc.ops.windows.pooling.functions import pool


@rounded_once
def linear(x: TensorLike, w: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """A fully connected layer. For matrices it is `x @ w.T + bias`.

    Parameters
    ----------
    w
        The weights, of shape `(outputs, *features)`. The last axes of `x` are the features.
    bias
        One value for each output.

    Examples
    --------
    >>> nn.linear([[1.0, 2.0]], w=[[1.0, 1.0], [10.0, 0.0]], bias=[0.5, 0.5]).eval()
    array([[ 3.5, 10.5]])
    """
    x, w = as_tensor_variable(x), as_tensor_variable(w)
    lead = x.ndim - w.ndim + 1
    if w.ndim < 2 or lead < 0:
        raise TypeError(
            f"The weights of an input of {x.ndim} axes have 2 to {x.ndim + 1} axes, not {w.ndim}."
        )
    w = agreeing(w, extents(x)[lead:], extents(w)[1:], "The input has the features {}, but the weights {}.")
    y = contract(x, w, range(lead, x.ndim), range(1, w.ndim))
    return y if bias is None else y + parameter_for(bias, y, [lead], "The bias")


@rounded_once
def lrn(
    x: TensorLike,
    size: int = 5,
    *,
    alpha: TensorLike = 1e-4,
    beta: TensorLike = 0.75,
    k: TensorLike = 1.0,
    channel_last: bool = False,
) -> Tensor:
    """Local response normalisation: `x / (k + alpha / size * S) ** beta`.

    For channel `c`, `S` is the sum of the squares of the channels `c - (size - 1) // 2` to `c + size // 2`.

    Parameters
    ----------
    channel_last
        Whether the channels are the last axis. By default they are axis 1.
    """
    x, size = as_floating(x), whole_number(size, "size", 1)
    if x.ndim < (1 if channel_last else 2):
        raise TypeError(f"lrn needs an axis of channels, but {x} has only {x.ndim} dimensions.")
    trailing = 0 if channel_last else x.ndim - 2
    window, pad = [size] + [1] * trailing, [((size - 1) // 2, size // 2)] + [0] * trailing
    alpha, beta, k = (number(value, x.dtype) for value in (alpha, beta, k))
    weight = alpha / math.cast(size, x.dtype)

    def base(y: Tensor, offset: Tensor) -> Tensor:
        return offset + weight * pool(y * y, window, 1, pad, "sum")

    # Where the squares overflow, x is scaled down by `unit`. That is rare, and costs a second pooling.
    exponent, plain = np.finfo(x.dtype).maxexp, base(x, k)
    unit, fits = math.like(2.0 ** (exponent * 5 // 8), x), plain < np.inf
    scaled = math.switch(fits, plain, base(x / unit, k / unit / unit))
    careful = math.switch(fits, x, x / unit * unit ** (1 - 2 * beta)) * scaled**-beta
    return ifelse(reduce.any(abs(x) > 2.0 ** (exponent * 3 // 8)), careful, x * base(x, k) ** -beta)


@overload
def dropout(
    x: TensorLike, rate: TensorLike = ..., *, seed: SeedOrStreams = ..., return_mask: Literal[False] = ...
) -> Tensor: ...
@overload
def dropout(
    x: TensorLike, rate: TensorLike = ..., *, seed: SeedOrStreams = ..., return_mask: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def dropout(
    x: TensorLike, rate: TensorLike = ..., *, seed: SeedOrStreams = ..., return_mask: bool
) -> Tensor | tuple[Tensor, Tensor]: ...
def dropout(
    x: TensorLike, rate: TensorLike = 0.5, *, seed: SeedOrStreams = None, return_mask: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """`x` with random elements set to 0, and the others divided by `1 - rate`. Each call draws anew.

    Parameters
    ----------
    rate
        The probability that an element is dropped. It must be below 1.
    seed
        An integer or a `RandomStreams`. By default it comes from the operating system.
    return_mask
        Whether to also return the mask that `x` is multiplied by.

    Examples
    --------
    >>> np.unique(nn.dropout(T.ones((100,)), rate=0.75, seed=0).eval()).tolist()
    [0.0, 4.0]
    """
    x = as_floating(x)
    kept = 1 - number(rate, "float64", lambda r: (r >= 0) & (r < 1), "rate must be at least 0 and below 1")
    draws = streams_of(seed).binomial(extents(x), p=math.cast(kept, x.dtype), dtype=x.dtype)
    mask = draws * math.cast(1 / kept, x.dtype)
    return (x * mask, mask) if return_mask else x * mask
