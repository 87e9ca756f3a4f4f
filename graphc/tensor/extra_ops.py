"""Running totals, repetition, counting and the other functions that Theano keeps under this name."""

from graphc.ops.broadcast import broadcast_to
from graphc.ops.counting import Unique, bincount, to_one_hot, unique
from graphc.ops.cumulative import cumprod, cumsum, diff
from graphc.ops.diagonals import fill_diagonal, fill_diagonal_offset
from graphc.ops.gather import ravel_multi_index, unravel_index
from graphc.ops.grids import bartlett
from graphc.ops.nonzero import compress
from graphc.ops.rearrange import repeat
from graphc.ops.shape import squeeze
from graphc.ops.sorting import searchsorted

__all__ = [
    "Unique",
    "bartlett",
    "bincount",
    "broadcast_to",
    "compress",
    "cumprod",
    "cumsum",
    "diff",
    "fill_diagonal",
    "fill_diagonal_offset",
    "ravel_multi_index",
    "repeat",
    "searchsorted",
    "squeeze",
    "to_one_hot",
    "unique",
    "unravel_index",
]
