"""Prepares reductions for memory and for threads."""

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.array import flat_offset
from graphc.ir.polynomial import ZERO
from graphc.planner.stages import counters, loops_of, reorder_for_memory
from graphc.planner.work import Block, Plan, Stage, Work

#: Elements between the rows of two pieces, so that threads do not share a cache line.
ROW_GAP = 16


def split_reductions(plan: Plan) -> None:
    """Runs reductions in memory order, and gives those over the outermost loop a partial result per piece."""
    for block in plan.blocks():
        items: list[Work] = []
        for item in block.items:
            items.append(item)
            if isinstance(item, Stage) and item.kind == "reduce":
                reorder_for_memory(item)
                if not item.axes:
                    item.kind, item.combiner = "map", None
                elif item.axes[0] not in item.at:
                    items.append(_split(block, item, plan.new_symbol()))
        block.items = items


def _split(block: Block, stage: Stage, pieces: Expr) -> Stage:
    """Makes `stage` reduce each piece apart, and returns the stage that combines them, always in order."""
    result, shape, combiner = stage.target, block.shape(stage.target), stage.combiner or "add"
    partial = Array([pieces, ir.product(shape) + ROW_GAP], result.dtype)
    stage.target, stage.at, stage.pieces = partial, (ZERO, flat_offset(stage.at, shape)), pieces
    at = tuple(counters(shape))
    value = ir.fold(combiner, [pieces], lambda piece: partial[piece, flat_offset(at, shape)])
    return Stage("map", result, loops_of(at), at, value, origins=stage.origins)
