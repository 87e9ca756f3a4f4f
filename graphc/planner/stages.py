"""Questions that several passes ask about a stage, and the reordering of its loops."""

from collections.abc import Sequence

from graphc.ir import INDEX, Array, Expr, polynomial
from graphc.ir.array import flat_offset
from graphc.ir.expr import walk
from graphc.ir.polynomial import ZERO
from graphc.ir.scalar import substitute
from graphc.planner.work import Block, Stage


def operations(*values: Expr) -> list[Expr]:
    """The parts of `values` that cost work for each element: all but constants and index arithmetic."""
    return [part for part in walk(values, lambda e: e.is_uniform) if part.dtype != INDEX]


def is_slow(part: Expr) -> bool:
    """Whether `part` takes many cycles for each element."""
    return bool(part.axes) and part.op in ("call", "div", "sqrt")


def offset_of(block: Block, load: Expr) -> Expr:
    """The row-major offset of a load."""
    return flat_offset(load.args, block.shape(load.array))


def contiguous_view(block: Block, stage: Stage) -> tuple[Array, Expr] | None:
    """If a map only copies consecutive elements of another array: that array, and the first one's offset."""
    if stage.value.op != "load" or stage.value.is_speculative:
        return None
    start = offset_of(block, stage.value) - flat_offset(stage.at, block.shape(stage.target))
    return (stage.value.array, start) if start.is_uniform else None


def whole_view(block: Block, stage: Stage) -> Array | None:
    """The array whose first elements a map copies in their own order, if there is one."""
    view = contiguous_view(block, stage)
    return view[0] if view and view[1] is ZERO else None


def writes_apart(stage: Stage, axis: Expr) -> bool:
    """Whether different iterations of the loop `axis` are sure to write different elements."""
    lines = [polynomial.linear_part(i, axis) for i in stage.at if i.axes == {axis} and not i.has_loads]
    return any(line is not None and line[0] is not ZERO for line in lines)


def counters(extents: Sequence[Expr], depth: int = 0) -> list[Expr]:
    """The indices of a loop nest from `depth` on. An extent of 1 needs no loop, and has the index 0."""
    indices: list[Expr] = []
    for extent in extents:
        indices.append(polynomial.axis(depth + sum(index is not ZERO for index in indices), extent))
    return indices


def loops_of(indices: Sequence[Expr]) -> tuple[Expr, ...]:
    """Those of `counters` that are loops."""
    return tuple([index for index in indices if index is not ZERO])


def reorder(stage: Stage, axes: Sequence[Expr]) -> None:
    """Makes `axes` the stage's loops, outermost first."""
    renamed = {axis: polynomial.axis(depth, axis.extent) for depth, axis in enumerate(loops_of(axes))}
    stage.axes = tuple(renamed.values())
    stage.at, stage.value = tuple(substitute(i, renamed) for i in stage.at), substitute(stage.value, renamed)


def reorder_for_memory(stage: Stage) -> None:
    """Takes the order of the loops from a load that uses them all, as that of a transposed operand does."""
    orders = [
        [axis for index in load.args if len(index.axes) == 1 for axis in index.axes] for load in stage.loads()
    ]
    orders = [order for order in orders if len(order) == len(stage.axes) and set(order) == set(stage.axes)]
    kept = list(loops_of(stage.at))
    if orders and list(stage.axes) not in orders and [axis for axis in orders[0] if axis in kept] == kept:
        reorder(stage, orders[0])
