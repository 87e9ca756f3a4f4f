"""NumPy's indexing rules, stated once for reading and for writing.

A key is split in two. Its `pattern` says what kind each entry is, and the Op holds it. Its operands are the
integers and index arrays, and are inputs of the node.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from graphc import ir
from graphc.ir import Array, Builder, Expr, Patch
from graphc.ir.array import flat_offset, unflatten
from graphc.ir.builder import Element
from graphc.ir.scalar import speculative
from graphc.ops.elemwise.op import BROADCAST_ERROR, broadcast_shape
from graphc.ops.shapes.create import range_length

#: The entries of a pattern. A slice is three bools: whether its start, stop and step are given.
INTEGER, ARRAY, NEW_AXIS, GAP = "int", "array", "None", "..."
WHOLE = (False, False, False)
Kind = str | tuple[bool, ...]
Pattern = tuple[Kind, ...]


def numpy_key(pattern: Pattern, operands: Sequence[object]) -> tuple[Any, ...]:
    """The key that `pattern` and its operands stand for."""
    supply = iter(operands)

    def entry(kind: Kind) -> object:
        if isinstance(kind, tuple):
            return slice(*[next(supply) if is_given else None for is_given in kind])
        return None if kind == NEW_AXIS else ... if kind == GAP else next(supply)

    return tuple(map(entry, pattern))


def describe(pattern: Pattern) -> str:
    """A pattern as it would be written in brackets."""
    return ", ".join(
        kind if isinstance(kind, str) else ":".join(INTEGER if on else "" for on in kind).removesuffix(":")
        for kind in pattern
    )


def axes_taken(pattern: Sequence[Kind]) -> int:
    """How many axes of the indexed tensor the entries of `pattern` use up."""
    return sum(kind not in (NEW_AXIS, GAP) for kind in pattern)


class Selection:
    """The elements of `x` that a key picks: their `shape`, and where each lies in `x`.

    The index arrays broadcast to one shape. Its axes stand together in the result, and are called the block.
    """

    def __init__(self, b: Builder, x: Array, pattern: Pattern, operands: Sequence[Array]) -> None:
        self.shape: list[Expr] = []
        self._whole = x.shape
        # For each axis of x: an index, an array of them, or the first index, the step and the result's axis.
        self._sources: list[Expr | Array | tuple[Expr, Expr, int]] = []
        patterns = dict(zip(operands, b.broadcastable[len(b.broadcastable) - len(operands) :]))
        supply = iter(operands)
        arrays = [operand for operand in operands if operand.ndim]
        rank = max((array.ndim for array in arrays), default=0)
        self._block = _block_position(pattern)
        missing = x.ndim - axes_taken(pattern)
        if missing < 0:
            raise IndexError(f"Too many indices for a tensor of {x.ndim} dimensions.")
        for kind in pattern + (WHOLE,) * missing:
            axis = len(self._sources)
            if kind == NEW_AXIS:
                self.shape.append(ir.index(1))
            elif kind == INTEGER:
                self._sources.append(_checked_index(b, b.integer(next(supply)), x.shape[axis], axis))
            elif kind == ARRAY:
                self._sources.append(b.checked(next(supply), x.shape[axis], axis))
            elif isinstance(kind, tuple):
                first, step, length = _resolve_slice(b, kind, supply, x.shape[axis])
                result_axis = len(self.shape) if len(self.shape) < self._block else len(self.shape) + rank
                self._sources.append((first, step, result_axis))
                self.shape.append(length)
        if arrays:
            shapes = [(ir.index(1),) * (rank - a.ndim) + a.shape for a in arrays]
            flags = [(True,) * (rank - a.ndim) + patterns[a] for a in arrays]
            self.shape[self._block : self._block] = _common_shape(b, shapes, flags)
        self._block_end = self._block + rank

    def source(self, *position: Expr) -> list[Expr]:
        """The index into `x` of the picked element at `position`."""

        def along(source: Expr | Array | tuple[Expr, Expr, int]) -> Expr:
            if isinstance(source, Array):
                return ir.index(source[position[self._block_end - source.ndim : self._block_end]])
            if isinstance(source, Expr):
                return source
            first, step, result_axis = source
            return first + step * position[result_axis]

        return list(map(along, self._sources))

    def summed_patch(self, b: Builder, value: Element) -> Patch:
        """The patch that adds `value(*position)` to each picked element. Repeats are summed in float64.

        A place is what the index arrays name together. The temporary sums have a row for each place in `x`.
        If there are fewer indices than places, they have a row for each index instead, and a place uses the
        row of the last index that names it.
        """
        start, end = self._block, self._block_end
        arrays = {axis: source for axis, source in enumerate(self._sources) if isinstance(source, Array)}
        block, lengths = self.shape[start:end], [self._whole[axis] for axis in arrays]
        by_place = ir.product(lengths) <= ir.product(block)
        count = ir.minimum(ir.product(lengths), ir.product(block))

        def place(*at: Expr) -> Expr:
            return flat_offset([ir.index(a[at[len(at) - a.ndim :]]) for a in arrays.values()], lengths)

        if by_place.value is not True:
            box = (ir.select(by_place, 0, block[0]), *block[1:])
            naming = Patch(box, lambda *at: [place(*at)], lambda *at: flat_offset(at, block))
            rows = b.assemble([ir.select(by_place, 0, ir.product(lengths))], "int64", [naming])

        def sum_at(*position: Expr) -> list[Expr]:
            row = place(*position[start:end])
            if by_place.value is not True:
                row = ir.select(by_place, row, ir.index(speculative(rows[row])))
            return [*position[:start], row, *position[end:]]

        shape = (*self.shape[:start], count, *self.shape[end:])
        adding = Patch(tuple(self.shape), sum_at, value, "add")
        sums = b.assemble(shape, "float64", [adding], base=lambda *_: ir.constant(0, "float64"))

        def target(*position: Expr) -> list[Expr]:
            row = position[start]
            found = self.source(*position[:start], *unflatten(row, block), *position[start + 1 :])
            for axis, at in zip(arrays, unflatten(row, lengths)):
                found[axis] = ir.select(by_place, at, found[axis])
            return found

        return Patch(shape, target, lambda *position: sums[position], "add")


def _common_shape(b: Builder, shapes: Sequence[ir.Shape], flags: Sequence[Sequence[bool]]) -> list[Expr]:
    """The shape to which index arrays broadcast. As in NumPy, a mismatch is an IndexError."""
    for axis in range(len(shapes[0])):
        fixed = [shape for shape, broadcasts in zip(shapes, flags) if not broadcasts[axis]]
        for first, other in itertools.pairwise(fixed):
            b.require(ir.equal(first[axis], other[axis]), IndexError, BROADCAST_ERROR, first, other, axis)
    return broadcast_shape(b, shapes, flags)


def _block_position(pattern: Pattern) -> int:
    """Where the index arrays' axes go: in their place if they stand together, else in front."""
    positions = [position for position, kind in enumerate(pattern) if kind in (INTEGER, ARRAY)]
    stand_together = bool(positions) and positions[-1] - positions[0] == len(positions) - 1
    return sum(kind != GAP for kind in pattern[: positions[0]]) if stand_together else 0


def _checked_index(b: Builder, value: Expr, extent: Expr, axis: int) -> Expr:
    message = "Index {} is out of bounds for axis {} of extent {}."
    b.require((value >= -extent) & (value < extent), IndexError, message, value, axis, extent)
    return ir.select(value < 0, value + extent, value)


def _resolve_slice(
    b: Builder, given: Sequence[bool], supply: Iterator[Array], extent: Expr
) -> tuple[Expr, Expr, Expr]:
    """The first index, the step and the length of a slice, as `slice.indices` finds them."""
    start, stop, step = (b.integer(next(supply)) if is_given else None for is_given in given)
    step = ir.index(1) if step is None else step
    b.require(~ir.equal(step, 0), ValueError, "The step of a slice cannot be 0.")
    forward = step > 0
    low = ir.select(forward, 0, -1)
    high = extent + low

    def clamp(bound: Expr | None, default: Expr) -> Expr:
        if bound is None:
            return default
        return ir.select(bound < 0, ir.maximum(bound + extent, low), ir.minimum(bound, high))

    first, last = clamp(start, ir.select(forward, low, high)), clamp(stop, ir.select(forward, high, low))
    length = range_length(first, last, step)
    # Whenever the slice holds an element, a constant start needs no clamping.
    if start is not None and start.value is not None and forward.value is (start.value >= 0):
        first = start if start.value >= 0 else start + extent
    return first, step, length
