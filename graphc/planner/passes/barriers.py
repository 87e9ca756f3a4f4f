"""Marks the stages that must be stored, since inlining or fusing them would cost memory or compile time."""

from graphc.ir import Array
from graphc.ir.expr import walk
from graphc.planner.grouping import readers_of, writers_of
from graphc.planner.stages import whole_view
from graphc.planner.work import Block, Call, Loop, Plan, Stage, Work
from graphc.rewrite.fusion import MAX_LIVE_TERMS

MAX_FUSED_PATCHES = 16


def place_barriers(plan: Plan) -> None:
    """Stores a long sum after every few products, and the parts of a state that a step then overwrites."""
    for block in plan.blocks():
        _cut_long_sums(block)
        # Fusion compares all pairs of an array's writers between two barriers.
        for writers in writers_of(block).values():
            for stage in writers[MAX_FUSED_PATCHES::MAX_FUSED_PATCHES]:
                if isinstance(stage, Stage):
                    stage.is_stored = True
        if block.states:
            _store_overwritten_parts(block)


def _cut_long_sums(block: Block) -> None:
    """One kernel for a sum of many products would need them all at once."""
    readers, place = readers_of(block), {item: (position, 0) for position, item in enumerate(block.items)}
    # For each array, the products that live until it is stored, and the latest stored sum that it needs.
    terms: dict[Array, list[Work]] = {}
    latest: dict[Array, tuple[int, int]] = {}
    for item in block.items:
        only_read = [array for array in item.reads() if readers[array] == [item]]
        if isinstance(item, Call | Loop):
            terms |= {array: [item] for array in item.writes() if array.ndim}
        elif isinstance(item, Stage) and item.kind == "map" and item.axes:
            live = [term for array in only_read for term in terms.get(array, ())]
            previous = max((latest[array] for array in only_read if array in latest), default=(-1, 0))
            # In `a + (b + (c + ...))`, the first product would wait for all the others.
            for term in live:
                if isinstance(term, Call) and len(term.results) == 1 and place[term] < previous:
                    place[term] = previous[0], 1
            if len(live) >= MAX_LIVE_TERMS:
                item.is_stored, latest[item.target] = True, place[item]
            else:
                terms[item.target], latest[item.target] = live, previous
    # What lies between such a product and the sum moves with it.
    ready: dict[Array, tuple[int, int]] = {}
    for item in block.items:
        place[item] = max([place[item], *[ready.get(a, (0, 0)) for a in [*item.reads(), *item.writes()]]])
        ready |= dict.fromkeys(item.writes(), place[item])
    block.items.sort(key=place.__getitem__)


def _store_overwritten_parts(block: Block) -> None:
    """A view of a buffer's old row, inlined into work on the new buffer, would make each step copy it all."""
    buffers = set()
    for copy, *patches in writers_of(block).values():
        places = [index for patch in patches if isinstance(patch, Stage) for index in patch.at]
        is_moving = any(
            part.op == "load" or (part.op == "symbol" and part.is_signed) for part in walk(places)
        )
        if is_moving and isinstance(copy, Stage):
            buffers.add(whole_view(block, copy))
    for item in block.items:
        if isinstance(item, Stage) and item.kind == "map" and item.value.op == "load":
            read = item.value
            if read.array in buffers and whole_view(block, item) is None:
                item.is_stored = True
