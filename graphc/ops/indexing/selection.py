"""NumPy's indexing rules, stated once for reading and for writing.

A key is a `pattern`, which an Op holds, and operands, which are inputs of its node.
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
Pattern = tuple[Any, ...]


def numpy_key(pattern: Pattern, operands: Sequence[Any]) -> tuple[Any, ...]:
    """The key that `pattern` and its operands stand for."""
    supply = iter(operands)

    def entry(kind: Any) -> Any:
        if isinstance(kind, tuple):
            return slice(*[next(supply) if is_given else None for is_given in kind])
        return None if kind == NEW_AXIS else ... if kind == GAP else next(supply)

    return tuple(map(entry, pattern))


def describe(pattern: Pattern) -> str:
    """A pattern as it would be written in brackets."""
    return ", ".join(
        ":".join(INTEGER * given for given in kind).removesuffix(":") if isinstance(kind, tuple) else kind
        for kind in pattern
    )


class Selection:
    """The elements of `x` that a key picks: their `shape`, and where each lies in `x`."""

    def __init__(self, b: Builder, x: Array, pattern: Pattern, operands: Sequence[Array]) -> None:
        self.shape: list[Expr] = []
        self._whole = x.shape
        # For each axis of x: an index, an array of them, or the first index, the step and the result's axis.
        self._sources: list[Any] = []
        patterns = dict(zip(operands, b.broadcastable[len(b.broadcastable) - len(operands) :]))
        supply = iter(operands)
        arrays = [operand for operand in operands if operand.ndim]
        rank = max((array.ndim for array in arrays), default=0)
        self._block = _block_position(pattern)
        missing = x.ndim - sum(kind not in (NEW_AXIS, GAP) for kind in pattern)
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
            elif kind != GAP:
                first, step, length = _resolve_slice(b, kind, supply, x.shape[axis])
                self._sources.append((first, step, len(self.shape) + rank * (len(self.shape) >= self._block)))
                self.shape.append(length)
        if arrays:
            shapes = [(ir.index(1),) * (rank - a.ndim) + a.shape for a in arrays]
            flags = [(True,) * (rank - a.ndim) + patterns[a] for a in arrays]
            self.shape[self._block : self._block] = _common_shape(b, shapes, flags)
        self._block_end = self._block + rank

    def source(self, *position: Expr) -> list[Expr]:
        """The index into `x` of the picked element at `position`."""

        def along(source: Any) -> Expr:
            if isinstance(source, Array):
                return ir.index(source[position[self._block_end - source.ndim : self._block_end]])
            return source if isinstance(source, Expr) else source[0] + source[1] * position[source[2]]

        return list(map(along, self._sources))

    def summed_patch(self, b: Builder, value: Element) -> Patch:
        """The patch that adds `value(*position)` for each picked element, repeats as one sum in float64.

        The sums take a row for each place that the index arrays can name, or if those are more, a row for
        each index. A place then uses the row of the last index that names it.
        """
        start, end = self._block, self._block_end
        axes = [axis for axis, source in enumerate(self._sources) if isinstance(source, Array)]
        block, lengths = self.shape[start:end], [self._whole[axis] for axis in axes]
        by_place = ir.product(lengths) <= ir.product(block)
        count = ir.minimum(ir.product(lengths), ir.product(block))

        def place(*at: Expr) -> Expr:
            arrays = [self._sources[axis] for axis in axes]
            return flat_offset([ir.index(array[at[len(at) - array.ndim :]]) for array in arrays], lengths)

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
            for axis, at in zip(axes, unflatten(row, lengths)):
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
    runs = [
        (advanced, list(run)) for advanced, run in itertools.groupby(pattern, (INTEGER, ARRAY).__contains__)
    ]
    if runs and sum(advanced for advanced, _ in runs) == 1 and not runs[0][0]:
        return sum(kind != GAP for kind in runs[0][1])
    return 0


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
