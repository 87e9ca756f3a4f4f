"""Stores whose positions may meet in one element, as those at a user's indices do."""

from collections import defaultdict

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.array import flat_offset
from graphc.ir.scalar import substitute
from graphc.planner.stages import reorder, writes_apart
from graphc.planner.work import Block, Plan, Stage, Work


def colliding_axes(stage: Stage) -> list[Expr]:
    """The loops of which two iterations may write the same element."""
    return [axis for axis in stage.axes if not writes_apart(stage, axis)]


def order_stores(plan: Plan) -> None:
    """Lets the last store to an element win, as on the host: all that meet there store its value."""
    for block in plan.blocks():
        _order_stores(block)


def _order_stores(block: Block) -> None:
    searches: dict[Array, list[Work]] = defaultdict(list)
    for item in block.items:
        if isinstance(item, Stage) and item.kind == "patch" and not item.combiner:
            colliding = colliding_axes(item)
            if item.value.axes.intersection(colliding):
                searches[item.target] += _find_last_writers(block, item, colliding)
    # They go before the array's first writer, since a patch's value may be computed as early as that.
    items: list[Work] = []
    for item in block.items:
        items += [stage for array in item.writes() for stage in searches.pop(array, ())]
        items.append(item)
    block.items = items


def _find_last_writers(block: Block, stage: Stage, colliding: list[Expr]) -> list[Stage]:
    """The stages that find the last iteration to write each element. `stage` then stores its value."""
    axes = set(colliding).union(*[index.axes for index in stage.at if index.axes.intersection(colliding)])
    dimensions = [d for d, index in enumerate(stage.at) if index.axes and index.axes <= axes]
    last_writers = Array([block.shape(stage.target)[d] for d in dimensions], "int64")
    at, extents = tuple(stage.at[d] for d in dimensions), [axis.extent for axis in colliding]
    iteration = ir.cast(flat_offset(colliding, extents), "int64")
    stages = []
    for value, combiner in (ir.constant(0, "int64"), None), (iteration, "max"):
        stages.append(
            Stage("patch", last_writers, (), at, value, combiner, after=stage.after, origins=stage.origins)
        )
        reorder(stages[-1], [axis for axis in stage.axes if axis in axes])
    rest, last = ir.index(last_writers[at]), {}
    for axis, extent in zip(colliding[:0:-1], extents[:0:-1]):
        rest, last[axis] = rest // extent, rest % extent
    stage.value = substitute(stage.value, last | {colliding[0]: rest})
    return stages
