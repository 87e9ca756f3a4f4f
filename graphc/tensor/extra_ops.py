"""Running totals, repetition, counting and the other functions that Theano keeps under this name."""

# fmt: off
from graphc.ops.indexing.gather import ravel_multi_index, unravel_index
from graphc.ops.indexing.nonzero import compress
from graphc.ops.reductions.counting import Unique, bincount, to_one_hot, unique
from graphc.ops.reductions.cumulative import cumprod, cumsum, diff
from graphc.ops.reductions.sorting import searchsorted
from graphc.ops.shapes.broadcast import broadcast_to
from graphc.ops.shapes.diagonals import fill_diagonal, fill_diagonal_offset
from graphc.ops.shapes.grids import bartlett
from graphc.ops.shapes.rearrange import repeat
from graphc.ops.shapes.shape import squeeze

__all__ = [
    "Unique", "bartlett", "bincount", "broadcast_to", "compress", "cumprod", "cumsum", "diff",
    "fill_diagonal", "fill_diagonal_offset", "ravel_multi_index", "repeat", "searchsorted", "squeeze",
    "to_one_hot", "unique", "unravel_index",
]
# fmt: on
