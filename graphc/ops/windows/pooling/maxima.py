"""Which elements of an image count as the maximum of which window."""

from collections.abc import Callable

import numpy as np

from graphc import ir
from graphc.graph.dtypes import upcast
from graphc.ir import Array, Builder, Expr, Shape
from graphc.ops.windows.layout import Windows
from graphc.ops.windows.reference import TapTable

#: The condition that the element at a source is the maximum of the window at a target.
Link = Callable[[Shape, Shape], Expr]

# The dtype of a position in an image. With 32 bits, a SIMD vector holds as many as it does floats.
_PLACE = "int32"


def is_same(a: Expr, b: Expr) -> Expr:
    """The condition that two values are equal, or both NaN."""
    a, b = (ir.cast(value, upcast(a.dtype, b.dtype)) for value in (a, b))
    if not a.dtype.startswith("float"):
        return ir.equal(a, b)
    return ir.equal(a, b) | (ir.primitive("ne", a, a) & ir.primitive("ne", b, b))


def lower_links(b: Builder, windows: Windows, ties: str, x: Array, out: Array) -> Link:
    """Links the elements of `x` to the windows whose value in `out` they have, by the rule `ties`."""

    def is_maximum(source: Shape, target: Shape) -> Expr:
        return is_same(x[source], out[target])

    if ties == "all":
        return is_maximum
    is_first = _keep_one(b, windows, is_maximum, "min", windows.over_taps, x.shape, out.shape)
    if ties == "first":
        return is_first
    is_last = _keep_one(b, windows, _flipped(is_first), "max", windows.over_readers, out.shape, x.shape)
    return _flipped(is_last)


def _flipped(link: Link) -> Link:
    return lambda one, other: link(other, one)


def _keep_one(
    b: Builder,
    windows: Windows,
    link: Link,
    combiner: str,
    walk: Callable[..., Expr],
    many: Shape,
    one: Shape,
) -> Link:
    """Breaks ties: each position in the shape `one` keeps one of its links to the shape `many`.

    That is the first in row-major order if `combiner` is "min", and the last if it is "max".
    """
    message = "To break ties, an image may have up to 2**31 - 1 positions, but its extents are {}."
    b.require(ir.product(many[windows.spatial]) < 2**31, ValueError, message, many[windows.spatial])
    nothing = ir.identity_of(combiner, _PLACE)

    def place(position: Shape) -> Expr:
        return ir.cast(windows.place(position, many), _PLACE)

    def choose(*own: Expr) -> Expr:
        return walk(combiner, own, lambda other: ir.select(link(other, own), place(other), nothing))

    chosen = b.map(one, _PLACE, choose)
    return lambda other, own: ir.equal(chosen[own], place(other))


def compute_links(table: TapTable, ties: str, x: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The same links in NumPy: a bool for each plane, window and tap."""
    taps, best = table.gather(x), table.planes(out)[..., None]
    links = ((taps == best) | ((taps != taps) & (best != best))) & (table.offsets >= 0)
    if ties != "all":
        links &= links.cumsum(axis=-1) == 1
    if ties == "exclusive":
        slots, size = table.slots(len(links))
        numbers = np.where(links, np.arange(links.shape[1])[:, None], -1)
        last = np.full(len(links) * size, -1)
        np.maximum.at(last, slots.ravel(), numbers.ravel())
        links &= last[slots] == numbers
    return links
