"""Loop fusion: decides which stages run together, tile by tile, and in which order all work runs."""

from collections.abc import Hashable, Iterator

from graphc.planner.grouping import group
from graphc.planner.launches import parallel_depth, shared_depth
from graphc.planner.work import Plan, Stage, Work


def fuse_stages(plan: Plan) -> None:
    """Groups the stages that share their outer loops. Each group becomes one launch."""
    for block in plan.blocks():
        block.groups = group(block.items, _can_join, _common_inputs)


def _can_join(earlier: Work, later: Work) -> bool:
    if not (isinstance(earlier, Stage) and isinstance(later, Stage)) or earlier in later.after:
        return False
    if earlier.is_stored:
        return False
    is_scalar = not earlier.axes and not later.axes
    return is_scalar or min(shared_depth(earlier, later), parallel_depth(earlier), parallel_depth(later)) > 0


def _common_inputs(item: Work) -> Iterator[Hashable]:
    """Independent stages join if they read the same rows, so that those come from memory once."""
    if isinstance(item, Stage) and not item.axes:
        yield "scalar"
    elif isinstance(item, Stage) and parallel_depth(item):
        for load in item.loads():
            if load.axes == set(item.axes) and load.args[0] is item.axes[0]:
                yield load.array, item.axes[0]
    elif isinstance(item, Stage) and item.kind == "patch":
        # A scatter waits for its own last store. Two in one loop hide each other's waits.
        yield "scatter", item.axes
