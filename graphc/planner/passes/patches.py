"""Restates an array that is assembled from a few boxes as one map, which its readers can inline.

The gradient of `steps[-9]` is zeros with one row set. As a map, it takes no memory in the loop that reads it.
"""

from collections.abc import Sequence

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.scalar import speculative, substitute
from graphc.planner.grouping import readers_of, writers_of
from graphc.planner.passes.inlining import inline_cheap
from graphc.planner.stages import operations
from graphc.planner.work import Block, Loop, Plan, Stage, Work, origins_of

#: Bounds on the patches of one array, and on the operations for an element of each.
MAX_PATCHES, MAX_OPERATIONS = 4, 4


def inline_patches(plan: Plan) -> None:
    """Turns a constant with a few patches into a map, if only loops read it."""
    for block in plan.blocks():
        if any(isinstance(item, Loop) for item in block.items) and _restate(block):
            inline_cheap(block, {})


def _restate(block: Block) -> bool:
    readers, maps = readers_of(block), dict[Work, Stage]()
    # Patches of an array that has patches already come first as a copy of it.
    chained: dict[Array, list[Work]] = {}
    for array, writers in writers_of(block).items():
        base, *patches = writers
        if not (isinstance(base, Stage) and base.kind == "map" and 0 < len(patches) <= MAX_PATCHES):
            continue
        earlier = [chained.get(source) if readers[source] == [base] else None for source in base.reads()]
        is_constant = not base.value.axes
        if (is_constant or (earlier and None not in earlier)) and (whole := _as_map(base, patches)):
            chained[array] = [*([] if is_constant else earlier[0] or []), *writers]
            maps[writers[-1]] = whole
    wanted = [
        items
        for array, items in chained.items()
        if array not in block.results and all(_steps_through(reader, array) for reader in readers[array])
    ]
    replaced = {item for items in wanted for item in items}
    kept = [item for item in block.items if item not in replaced or item in maps]
    block.items = [maps[item] if item in replaced else item for item in kept]
    return bool(replaced)


def _steps_through(reader: Work, array: Array) -> bool:
    return isinstance(reader, Loop) and array not in reader.initial


def _as_map(base: Stage, patches: Sequence[Work]) -> Stage | None:
    value = base.value
    for patch in patches:
        if not isinstance(patch, Stage) or len(operations(patch.value)) > MAX_OPERATIONS:
            return None
        if (found := _inverse(patch, base.at)) is None:
            return None
        is_inside, counters = found
        new = speculative(substitute(patch.value, counters))
        value = ir.select(
            is_inside, ir.primitive(patch.combiner, value, new) if patch.combiner else new, value
        )
    after, origins = base.after.union(*[patch.after for patch in patches]), origins_of([base, *patches])
    return Stage("map", base.target, base.axes, base.at, value, is_stored=False, after=after, origins=origins)


def _inverse(patch: Stage, position: Sequence[Expr]) -> tuple[Expr, dict[Expr, Expr]] | None:
    """If a patch writes a box: whether that holds `position`, and the values of its counters there."""
    conditions, counters = [], {}
    for index, at in zip(patch.at, position):
        if index.has_loads or len(index.axes) > 1:
            return None
        (axis,) = index.axes or [ZERO]
        if axis in counters or not (index - axis).is_uniform:
            return None
        conditions.append(ir.inside(at - (index - axis), ONE if axis is ZERO else axis.extent))
        if axis is not ZERO:
            counters[axis] = at - (index - axis)
    is_box = len(patch.at) == len(position) and len(counters) == len(patch.axes)
    return (ir.all_of(conditions), counters) if is_box else None
