"""Draws the sequences that bound the regions of fractional pooling."""

from typing import Any

import numpy as np

from graphc.ops import math
from graphc.ops.checks import checked
from graphc.ops.convert import constant
from graphc.ops.create import arange
from graphc.ops.cumulative import cumsum
from graphc.ops.join import join
from graphc.ops.layers.options import number, streams_of
from graphc.ops.random.streams import RandomStreams
from graphc.ops.shape import extent
from graphc.ops.windows.options import per_axis


def _region_count(x: Any, axis: int, ratio: Any) -> Any:
    """`floor(extent / ratio)`, divided in float32. It is static if both are."""
    divisor = number(ratio, "float32", lambda r: r >= 1, "A pooling ratio must be at least 1")
    if (static := x.type.shape[axis]) is not None and hasattr(divisor, "data"):
        if static < divisor.data:
            raise ValueError(f"The pooling ratio {ratio} leaves no region of the extent {static}.")
        return constant(np.float32(static) / divisor.data, dtype="int64")
    count = math.cast(math.cast(extent(x, axis), "float32") / divisor, "int64")
    return checked(count, count > 0, f"The pooling ratio {ratio} is larger than the extent of axis {axis}.")


def _random_starts(streams: RandomStreams, n: Any, m: Any) -> Any:
    steps = n // m + (streams.permutation(n=m) < n % m)
    return cumsum(steps) - steps


def _pseudo_random_starts(streams: RandomStreams, n: Any, m: Any) -> Any:
    mean, least = math.cast(n, "float64") / m, n // m
    # Beyond either bound, the first region would be too long or the last too short.
    bound = math.minimum((least + 2) / mean - 1, (n + 1 - least) / mean - m + 1)
    shift, i = streams.uniform((), dtype="float64") * bound, arange(m)
    return math.switch(i > 0, math.cast(math.ceil(mean * (i + shift)), "int64") - 1, 0)


def draw_sequences(x: Any, first: int, ratio: Any, pseudo_random: bool, seed: Any) -> list[Any]:
    """For the two axes of `x` from `first` on: a sequence from 0 to the extent, in steps of about `ratio`."""
    streams, draw = streams_of(seed), _pseudo_random_starts if pseudo_random else _random_starts
    return [
        join(0, draw(streams, extent(x, axis), _region_count(x, axis, one)), [extent(x, axis)])
        for axis, one in enumerate(per_axis(ratio, 2, "ratio"), first)
    ]
