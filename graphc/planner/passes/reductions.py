"""Prepares reductions for memory and for threads."""

from collections.abc import Callable

from graphc import ir
from graphc.ir import Array, Expr, polynomial
from graphc.ir.array import flat_offset
from graphc.ir.polynomial import ZERO
from graphc.planner.passes.inlining import reorder
from graphc.planner.work import Block, Stage, Work

#: Elements between the rows of two pieces, so that threads do not share a cache line.
ROW_GAP = 16


def prepare_reductions(block: Block, new_symbol: Callable[[], Expr]) -> None:
    """Walks each reduction in memory order, and cuts those over the outermost loop into pieces."""
    items: list[Work] = []
    for item in block.items:
        items.append(item)
        if isinstance(item, Stage) and item.kind == "reduce":
            follow_memory(item)
            if not item.axes:
                item.kind, item.combiner = "map", None
            elif item.axes[0] not in item.at:
                items.append(_cut(block, item, new_symbol()))
    block.items = items


def follow_memory(stage: Stage) -> None:
    """Takes the order of the loops from a load that uses them all, as that of a transposed operand does."""
    orders = [
        [axis for index in load.args if len(index.axes) == 1 for axis in index.axes] for load in stage.loads()
    ]
    orders = [order for order in orders if len(order) == len(stage.axes) and set(order) == set(stage.axes)]
    kept = [axis for axis in stage.at if axis is not ZERO]
    if orders and list(stage.axes) not in orders and [axis for axis in orders[0] if axis in kept] == kept:
        reorder(stage, orders[0])


def _cut(block: Block, stage: Stage, pieces: Expr) -> Stage:
    """Makes `stage` reduce each piece apart, and returns the stage that combines them, always in order."""
    result, shape, combiner = stage.target, block.shape(stage.target), stage.combiner or "add"
    partial = Array([pieces, ir.product(shape) + ROW_GAP], result.dtype)
    stage.target, stage.at, stage.pieces = partial, (ZERO, flat_offset(stage.at, shape)), pieces
    at = tuple(polynomial.axis(position, extent) for position, extent in enumerate(shape))
    value = ir.fold(combiner, [pieces], lambda piece: partial[piece, flat_offset(at, shape)])
    final = Stage("map", result, (), at, value, sources=stage.sources)
    reorder(final, [axis for axis in at if axis is not ZERO])
    return final
