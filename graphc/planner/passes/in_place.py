"""Finds the changed copies, such as those of `inc_subtensor`, that may overwrite their original."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from graphc.ir import Array, product
from graphc.ir.expr import loads_in
from graphc.planner.passes.inlining import whole_view
from graphc.planner.work import Block, Branch, Loop, Stage, Take, Work


def overwrite_originals(block: Block, owned: Collection[Array], updates: Mapping[Array, Array]) -> list[Work]:
    """Replaces copies by `Take` where the original is no longer needed.

    `owned` are the arrays from outside that die with the block. `updates` gives, for the next value of a
    shared variable, its present one. Such a variable may change only once nothing can fail any more: the
    work that does it is taken out of the block, and returned.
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
        is_dying = (original in writers or original in owned) and original not in block.results
        changing = {*updates.values(), *aliases} if is_last_phase else {original}
        if any(load.attr[0] in changing for stage in stages for load in loads_in(stage.at)):
            continue
        is_read_later = any(place[item] > place[copy] or item in last_phase for item in others)
        if is_last_phase or (is_dying and not is_read_later):
            values = [value for stage in stages if (value := _store_value_first(stage, changing))]
            waits = [
                *values,
                *([] if is_last_phase else [new for item in others for new in replaced.get(item, [item])]),
            ]
            take = Take(target, original, after=copy.after | set(waits))
            replaced[copy] = [*values, take]
            if is_last_phase:
                last_phase += [take, *stages]
    moved = set(last_phase)
    block.items = [new for item in block.items for new in replaced.get(item, [item]) if new not in moved]
    return last_phase


def _store_value_first(patch: Stage, changing: Collection[Array]) -> Stage | None:
    """If a patch's value reads what is about to change: the stage that computes it beforehand."""
    if not any(array in changing for array in patch.reads()):
        return None
    saved = Array(patch.extents, patch.value.dtype)
    stage = Stage("map", saved, patch.axes, patch.axes, patch.value, after=patch.after)
    patch.value = saved[patch.axes]
    return stage
