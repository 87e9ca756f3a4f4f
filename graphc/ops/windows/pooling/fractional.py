"""Max pooling over regions of uneven sizes."""

from __future__ import annotations

import numpy as np

from graphc import ir
from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.convert import as_tensor_variable
from graphc.ops.derivatives import Nondifferentiable
from graphc.ops.elemwise.math import cast
from graphc.ops.indexing.subtensor import take
from graphc.ops.layers.options import SeedOrStreams
from graphc.ops.shapes.shape import extent, extents, reshape
from graphc.ops.windows.layout import spatial_slice
from graphc.ops.windows.options import integer_vector
from graphc.ops.windows.pooling.functions import pool
from graphc.ops.windows.pooling.sequences import draw_sequences

_BAD_REGION = "A pooling sequence must rise, and each of its regions must start inside the extent {}."


class RegionTaps(Nondifferentiable):
    """From `(sequence, length)`: a column of positions for each region of one axis.

    A region that is shorter than the longest repeats its last position.
    """

    __props__ = ("overlapping",)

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
    """Max pooling over regions of uneven lengths, on two spatial axes.

    Parameters
    ----------
    rows, cols
        Rising integer sequences that bound the regions. Region `i` is `rows[i]:rows[i + 1]`, cut at the
        image's end.
    ratio
        In place of the sequences: each call draws new ones, with `floor(length / ratio)` regions.
    pseudo_random
        Whether the longer of the drawn regions are evenly spaced. By default they are shuffled.
    overlapping
        Whether each region also holds the first element of the next.
    seed
        An integer or a `RandomStreams`.
    channel_last
        Whether an axis of channels follows the spatial axes.

    Returns
    -------
    y, rows, cols
        The maxima, and the two sequences.

    Notes
    -----
    The gradient goes to the first maximum of a region in row-major order.

    Examples
    --------
    >>> y, _, _ = nn.fractional_max_pool([[1, 2, 3], [4, 5, 6]], rows=[0, 2], cols=[0, 1, 3])
    >>> y.eval()
    array([[4, 6]])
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
    """Gathers the regions of one axis along a new axis, which an ordinary pooling then removes."""
    taps = RegionTaps(overlapping)(sequence, extent(x, axis))
    maxima = pool(take(x, taps, axis), [extent(taps, 0)] + [1] * (x.ndim - axis))
    shape = extents(x)
    shape[axis] = extent(sequence, 0) - 1
    return reshape(maxima, shape)
