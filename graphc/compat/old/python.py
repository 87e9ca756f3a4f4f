"""`theano.compat`, which bridged Python 2 and 3."""

from builtins import all, any, next  # noqa: UP029
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import partial
from itertools import combinations, product
from typing import Any

PY3 = True
izip, imap, ifilter, exc_message = zip, map, filter, str
DefaultOrderedDict = defaultdict


def cmp(x: Any, y: Any) -> int:
    """-1, 0 or 1, as `x` is below, equal to or above `y`."""
    return (x > y) - (x < y)


__all__ = [
    "PY3", "Callable", "Counter", "DefaultOrderedDict", "Iterable", "Mapping", "MutableMapping",
    "OrderedDict", "all", "any", "cmp", "combinations", "defaultdict", "deque", "exc_message", "ifilter",
    "imap", "izip", "next", "partial", "product",
]  # fmt: skip
