"""Draws the sequences that bound the regions of fractional pooling."""

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.derivatives import Nondifferentiable
from graphc.ops.elemwise import math
from graphc.ops.layers.options import SeedOrStreams, number, streams_of
from graphc.ops.random.streams import RandomStreams
from graphc.ops.reductions.cumulative import cumsum
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extent
from graphc.ops.windows.options import per_axis


class RegionCount(Nondifferentiable):
    """From `(length, ratio)`: `floor(length / ratio)`, divided in float32, which must not be 0."""

    def lower(self, b: Builder, extent: Array, ratio: Array) -> Array:
        n = b.integer(extent)
        count = b.integer(b.map((), "int64", lambda: ir.cast(n, "float32") / ratio[()]))
        shown = "given" if ratio[()].value is None else f"{ratio[()].value:g}"
        b.require(count > 0, ValueError, "The pooling ratio {} leaves no region of the extent {}.", shown, n)
        # Beyond 2 ** 24, a length may round up.
        return b.map((), "int64", lambda: ir.minimum(count, n))

    def compute(self, extent: np.ndarray, ratio: np.ndarray) -> int:
        return min(int(extent.astype("float32") / ratio), int(extent))


def _random_starts(streams: RandomStreams, n: Tensor, m: Tensor) -> Tensor:
    """Where `m` regions of `n` elements start. The `n % m` longer ones are chosen at random."""
    steps = n // m + (streams.permutation(n=m) < n % m)
    return cumsum(steps) - steps


def _pseudo_random_starts(streams: RandomStreams, n: Tensor, m: Tensor) -> Tensor:
    """Where `m` regions of `n` elements start: evenly spaced, after one random shift."""
    mean, least = math.cast(n, "float64") / m, n // m
    # Beyond either bound, the first region would be too long or the last too short.
    bound = math.minimum((least + 2) / mean - 1, (n + 1 - least) / mean - m + 1)
    shift, i = streams.uniform((), dtype="float64") * bound, arange(m)
    return math.switch(i > 0, math.cast(math.ceil(mean * (i + shift)), "int64") - 1, 0)


def draw_sequences(
    x: Tensor, first: int, ratio: TensorLike, pseudo_random: bool, seed: SeedOrStreams
) -> list[Tensor]:
    """For the two axes of `x` from `first` on: a sequence from 0 to the length, in steps of about `ratio`."""
    streams, draw = streams_of(seed), _pseudo_random_starts if pseudo_random else _random_starts
    sequences = []
    for axis, given in enumerate(per_axis(ratio, 2, "ratio"), first):
        n, divisor = extent(x, axis), number(given, "float32", lambda r: r >= 1, "A ratio must be at least 1")
        sequences.append(join(0, draw(streams, n, RegionCount()(n, divisor)), [n]))
    return sequences
