"""Max pooling over regions of uneven sizes."""

from __future__ import annotations

import numpy as np

from graphc import ir
from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.indexing.subtensor import take
from graphc.ops.layers.options import SeedOrStreams
from graphc.ops.shapes.shape import extent, extents, reshape
from graphc.ops.windows.layout import spatial_slice
from graphc.ops.windows.options import integer_vector
from graphc.ops.windows.pooling.functions import pool
from graphc.ops.windows.pooling.sequences import draw_sequences

_BAD_REGION = "A pooling sequence must rise, and each of its regions must start inside the extent {}."


class RegionTaps(TensorOp):
    """From `(sequence, extent)`: a column of positions for each region. A short one repeats its last."""

    __props__ = ("overlapping",)
    data_inputs = slice(0)

    def __init__(self, overlapping: bool) -> None:
        self.overlapping = overlapping

    def lower(self, b: Builder, sequence: Array, extent: Array) -> Array:
        n, length = b.integer(extent), sequence.shape[0]
        b.require(length >= 2, ValueError, "A pooling sequence needs at least 2 entries, not {}.", length)
        regions, limit = (length - 1,), ir.cast(n, "int64")

        def size(i: Expr) -> Expr:
            # Clipped first, so that no entry can make the arithmetic wrap.
            start, stop = (ir.minimum(ir.maximum(sequence[at], -1), limit) for at in (i, i + 1))
            return ir.select(start < 0, 0, ir.minimum(stop + int(self.overlapping), limit) - start)

        shortest, longest = (b.integer(b.reduce(c, regions, [0], "int64", size)) for c in ("min", "max"))
        b.require(shortest > 0, ValueError, _BAD_REGION, n)

        def element(j: Expr, i: Expr) -> Expr:
            return sequence[i] + ir.minimum(ir.cast(j, "int64"), size(i) - 1)

        return b.map((ir.maximum(longest, 1), *regions), "int64", element)

    def compute(self, sequence: np.ndarray, extent: np.ndarray) -> np.ndarray:
        starts = sequence[:-1]
        stops = np.minimum(np.minimum(sequence[1:], extent) + self.overlapping, extent)
        if ((starts < 0) | (stops <= starts)).any():
            raise ValueError(_BAD_REGION.format(extent))
        return np.minimum(starts + np.arange((stops - starts).max())[:, None], stops - 1)

    def gradients(self, g: Tensor, output: Tensor, *inputs: Tensor) -> list[Tensor]:
        return []


def fractional_max_pool(
    x: TensorLike,
    rows: ShapeLike | None = None,
    cols: ShapeLike | None = None,
    *,
    ratio: TensorLike | None = None,
    pseudo_random: bool = False,
    overlapping: bool = False,
    seed: SeedOrStreams = None,
    channel_last: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The maximum of each region of two spatial axes, and the two sequences that bound the regions.

    Region `i` is `rows[i]:rows[i + 1]`, one longer if `overlapping`, and cut at the image's end. The gradient
    goes to the first maximum in row-major order.

    With a `ratio` in place of the sequences, each call draws new ones, of `floor(extent / ratio)` regions:
    shuffled, or if `pseudo_random` evenly spread. `seed` is an integer or a `RandomStreams`.
    """
    x = as_tensor_variable(x)
    first = spatial_slice(x.ndim, 2, bool(channel_last)).start
    if not (rows is None) == (cols is None) == (ratio is not None):
        raise ValueError("fractional_max_pool needs either both rows and cols, or a ratio.")
    if ratio is not None:
        rows, cols = draw_sequences(x, first, ratio, pseudo_random, seed)
    rows, cols = (cast(integer_vector(s, "A pooling sequence"), "int64") for s in (rows, cols))
    # Columns first: the first of the rows' first maxima is the first in row-major order.
    y = _pool_axis(x, cols, first + 1, bool(overlapping))
    return _pool_axis(y, rows, first, bool(overlapping)), rows, cols


def _pool_axis(x: Tensor, sequence: Tensor, axis: int, overlapping: bool) -> Tensor:
    """The regions of one axis, stretched to one length along a new axis, which a regular pooling removes."""
    taps = RegionTaps(overlapping)(sequence, extent(x, axis))
    maxima = pool(take(x, taps, axis), [extent(taps, 0)] + [1] * (x.ndim - axis))
    shape = extents(x)
    shape[axis] = extent(sequence, 0) - 1
    return reshape(maxima, shape)
