"""Running totals, repetition, counting and the other functions that Theano keeps under this name."""

from graphc.ops.cumulative import cumprod, cumsum, diff
from graphc.ops.sorting import searchsorted

__all__ = ["cumprod", "cumsum", "diff", "searchsorted"]
