"""Prepares reductions for memory and for threads."""

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.array import flat_offset
from graphc.ir.polynomial import ZERO
from graphc.planner.stages import counters, loops_of, reorder, reorder_for_memory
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
                _multiply_repeats(item)
                if not item.axes:
                    item.kind, item.combiner = "map", None
                elif item.axes[0] not in item.at:
                    items.append(_split(block, item, plan.new_symbol()))
        block.items = items


def _multiply_repeats(stage: Stage) -> None:
    """A float64 that is added up `n` times becomes one product, as the gradient of a broadcast term does."""
    repeats = [axis for axis in stage.axes if axis not in stage.at and axis not in stage.value.axes]
    if repeats and stage.combiner == "add" and stage.value.dtype == "float64" and not stage.value.axes:
        count = ir.product(axis.extent for axis in repeats)
        stage.value = ir.select(count > 0, stage.value * ir.cast(count, "float64"), 0)
        reorder(stage, [axis for axis in stage.axes if axis not in repeats])


def _split(block: Block, stage: Stage, pieces: Expr) -> Stage:
    """Makes `stage` reduce each piece apart, and returns the stage that combines them, always in order."""
    result, shape, combiner = stage.target, block.shape(stage.target), stage.combiner or "add"
    partial = Array([pieces, ir.product(shape) + ROW_GAP], result.dtype)
    stage.target, stage.at, stage.pieces = partial, (ZERO, flat_offset(stage.at, shape)), pieces
    at = tuple(counters(shape))
    value = ir.fold(combiner, [pieces], lambda piece: partial[piece, flat_offset(at, shape)])
    return Stage("map", result, loops_of(at), at, value, origins=stage.origins)
