"""Finds the changed copies, such as those of `inc_subtensor`, that may overwrite their original."""

from collections.abc import Collection, Mapping, Sequence

from graphc.ir import Array, product
from graphc.ir.expr import loads_in
from graphc.planner.grouping import postpone, readers_of, writers_of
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
    readers, writers = readers_of(block), writers_of(block)
    # A copy waits for its first patch, so that all which that reads is ready, such as its indices.
    place = {item: float(position) for position, item in enumerate(block.items)}
    for copy, *patches in writers.values():
        if _original(block, copy, patches) is not None:
            place[copy] = place[patches[0]] - 0.5
    block.items.sort(key=place.__getitem__)
    # In a loop, a copy would be made in every step. So there the readers of the original go first.
    for copy, *patches in writers.values() if block.states else ():
        if (original := _original(block, copy, patches)) is not None:
            last = max(readers[original], key=block.items.index)
            postpone(block, copy, last)
    place = {item: position for position, item in enumerate(block.items)}
    # These may share the memory of a shared variable, and so change with it.
    aliases = [array for item in block.items if isinstance(item, Branch) for array in item.results]
    aliases += [array for item in block.items if isinstance(item, Loop) for array in item.states]
    replaced: dict[Work, list[Work]] = {}
    last_phase: list[Work] = []
    for target, (copy, *patches) in list(writers.items()):
        if (original := _original(block, copy, patches)) is None:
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
        needed = [
            item
            for stage in stages
            if not changing.isdisjoint(stage.reads())
            for item in [*stage.after, *[w for array in stage.reads() for w in writers.get(array, ())]]
        ]
        if any(place.get(item, -1) > place[copy] for item in needed):
            continue
        is_read_later = any(place[item] > place[copy] or item in last_phase for item in others)
        if is_last_phase or (is_dying and not is_read_later):
            values = [value for stage in stages if (value := _store_value_first(stage, changing))]
            waits: list[Work] = list(values)
            if not is_last_phase:
                waits += [new for item in others for new in replaced.get(item, [item])]
            reuse = Reuse(target, original, after=copy.after | set(waits), origins=copy.origins)
            replaced[copy] = [*values, reuse]
            if is_last_phase:
                last_phase += [reuse, *stages]
    moved = set(last_phase)
    block.items = [new for item in block.items for new in replaced.get(item, [item]) if new not in moved]
    block.last_phase = last_phase


def _original(block: Block, copy: Work, patches: Sequence[Work]) -> Array | None:
    """The array of which the first writer of another makes a whole copy, for `patches` to change."""
    if not (patches and isinstance(copy, Stage) and copy.kind == "map"):
        return None
    original = whole_view(block, copy)
    is_whole = original and product(block.shape(original)) is product(block.shape(copy.target))
    return original if is_whole else None


def _store_value_first(patch: Stage, changing: Collection[Array]) -> Stage | None:
    """If a patch's value reads what is about to change: the stage that computes it beforehand."""
    if not any(array in changing for array in patch.reads()):
        return None
    saved = Array(patch.extents, patch.value.dtype)
    stage = Stage("map", saved, patch.axes, patch.axes, patch.value, after=patch.after)
    patch.value = saved[patch.axes]
    return stage
