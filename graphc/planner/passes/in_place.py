"""Finds the changed copies, such as those of `inc_subtensor`, that may overwrite their original."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from graphc.ir import Array, product
from graphc.ir.expr import loads_in
from graphc.planner.stages import whole_view
from graphc.planner.work import Block, Branch, Loop, Plan, Reuse, Stage, Work


def reuse_in_place(plan: Plan) -> None:
    """Lets a changed copy take over the memory of its original, if nothing reads that later."""
    next_values = plan.block.results[len(plan.block.results) - len(plan.updated) :]
    for block in plan.blocks():
        _reuse(block, dict(zip(next_values, plan.updated)) if block is plan.block else {})


def _reuse(block: Block, updates: Mapping[Array, Array]) -> None:
    """`updates` gives, for the next value of a shared variable, its present one.

    Such a variable may change only once nothing can fail any more, so that work moves to the last phase.
    """
    readers: dict[Array, list[Work]] = defaultdict(list)
    writers: dict[Array, list[Work]] = defaultdict(list)
    for item in block.items:
        for array in item.reads():
            readers[array].append(item)
        for array in item.writes():
            writers[array].append(item)
    place = {item: position for position, item in enumerate(block.items)}
    # These may share the memory of a shared variable, and so change with it.
    aliases = [array for item in block.items if isinstance(item, Branch) for array in item.results]
    aliases += [array for item in block.items if isinstance(item, Loop) for array in item.states]
    replaced: dict[Work, list[Work]] = {}
    last_phase: list[Work] = []
    for target, (copy, *patches) in list(writers.items()):
        original = (
            whole_view(block, copy) if patches and isinstance(copy, Stage) and copy.kind == "map" else None
        )
        if original is None or product(block.shape(original)) is not product(block.shape(target)):
            continue
        stages = [patch for patch in patches if isinstance(patch, Stage)]
        others = [item for item in readers[original] if item is not copy and item not in patches]
        is_last_phase = (
            updates.get(target) is original and not readers[target] and block.results.count(target) == 1
        )
        is_dying = (original in writers or original in block.states) and original not in block.results
        changing = {*updates.values(), *aliases} if is_last_phase else {original}
        if any(load.array in changing for stage in stages for load in loads_in(stage.at)):
            continue
        is_read_later = any(place[item] > place[copy] or item in last_phase for item in others)
        if is_last_phase or (is_dying and not is_read_later):
            values = [value for stage in stages if (value := _store_value_first(stage, changing))]
            waits: list[Work] = list(values)
            if not is_last_phase:
                waits += [new for item in others for new in replaced.get(item, [item])]
            reuse = Reuse(target, original, after=copy.after | set(waits))
            replaced[copy] = [*values, reuse]
            if is_last_phase:
                last_phase += [reuse, *stages]
    moved = set(last_phase)
    block.items = [new for item in block.items for new in replaced.get(item, [item]) if new not in moved]
    block.last_phase = last_phase


def _store_value_first(patch: Stage, changing: Collection[Array]) -> Stage | None:
    """If a patch's value reads what is about to change: the stage that computes it beforehand."""
    if not any(array in changing for array in patch.reads()):
        return None
    saved = Array(patch.extents, patch.value.dtype)
    stage = Stage("map", saved, patch.axes, patch.axes, patch.value, after=patch.after)
    patch.value = saved[patch.axes]
    return stage
