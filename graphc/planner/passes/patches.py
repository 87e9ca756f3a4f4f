"""Restates an array that is assembled from a few boxes as one map, which fuses with its readers.

A grid with its inside replaced, or a vector shifted by one, then takes a single pass. The gradient of
`steps[-9]`, which is zeros with one row set, takes no memory in the loop that reads it.
"""

import itertools
from collections.abc import Sequence

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.expr import walk
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.scalar import speculative, substitute
from graphc.planner.grouping import readers_of, writers_of
from graphc.planner.passes.inlining import inline_cheap
from graphc.planner.stages import counters, loops_of, operations
from graphc.planner.work import Block, Loop, Plan, Stage, Work, origins_of

#: Bounds on the patches of one array, and on the operations for an element of each.
MAX_PATCHES, MAX_OPERATIONS = 4, 8
#: A patch is nearly all of its array if it leaves out no more than this along any axis.
MAX_MARGIN = 16


def inline_patches(plan: Plan) -> None:
    """Makes maps of arrays whose patches nearly cover them, and of patched constants that only loops read."""
    for block in plan.blocks():
        patched = {
            array: stages
            for array, writers in writers_of(block).items()
            if len(stages := [item for item in writers if isinstance(item, Stage)]) == len(writers)
            if 1 < len(stages) <= MAX_PATCHES + 1 and all(map(_is_box, stages)) and array not in block.stacks
        }
        if not patched:
            continue
        stepped, maps = _only_stepped_through(block, patched), dict[Work, Stage | None]()
        for array, stages in patched.items():
            if (whole := _as_map(block, stages, array in stepped)) is not None:
                maps |= {**dict.fromkeys(stages), stages[-1]: whole}
        block.items = [new for item in block.items if (new := maps.get(item, item)) is not None]
        if stepped:
            inline_cheap(block, {})


def _is_box(stage: Stage) -> bool:
    """Whether each loop of a stage runs along one axis of its target, element by element."""
    loops = [axis for index in stage.at for axis in index.axes]
    is_plain = all(len(i.axes) <= 1 and (i - sum(i.axes, ZERO)).is_uniform for i in stage.at)
    is_light = (
        stage.kind != "reduce" and len(operations(stage.value)) <= MAX_OPERATIONS and not stage.is_stored
    )
    return is_plain and is_light and len(set(loops)) == len(loops) == len(stage.axes)


def _only_stepped_through(block: Block, patched: dict[Array, list[Stage]]) -> set[Array]:
    """The patched constants that only loops read. One may be patched again, in a copy."""
    readers, chains = readers_of(block), dict[Array, list[Array]]()
    for array, (base, *_) in patched.items():
        source = base.value.array if base.value.op == "load" else array
        if base.kind == "map" and not base.value.axes:
            chains[array] = [array]
        elif base.kind == "map" and source in chains and readers[source] == [base]:
            chains[array] = [*chains[source], array]

    def is_sequence(array: Array) -> bool:
        by_loops = all(isinstance(item, Loop) and array not in item.initial for item in readers[array])
        return by_loops and array not in block.results

    return {link for array, chain in chains.items() if is_sequence(array) for link in chain}


def _as_map(block: Block, stages: Sequence[Stage], must_inline: bool) -> Stage | None:
    target = stages[0].target
    at = tuple(counters(block.shape(target)))
    large = [stage for stage in stages if stage.kind == "patch" and _is_nearly_whole(block, stage)]
    if stages[0].kind == "map":
        # A small patch is better made in place.
        if not must_inline and len(large) < len(stages) - 1:
            return None
        value = substitute(stages[0].value, {i: new for i, new in zip(stages[0].at, at) if i is not ZERO})
        for patch in stages[1:]:
            is_inside, new = _inverse(patch, at)
            value = ir.select(
                is_inside, ir.primitive(patch.combiner, value, new) if patch.combiner else new, value
            )
    elif len(large) == 1 and len(stages) <= 3 and not any(stage.combiner for stage in stages):
        # The ends are told apart by the large part's own bounds, so that its vectors need no other test.
        (middle,), ends = large, [_inverse(stage, at)[1] for stage in stages if stage not in large]
        if len(ends) == 2 and stages[1] is not middle:
            return None
        is_past_start = ir.all_of(new >= i - sum(i.axes, ZERO) for i, new in zip(middle.at, at))
        value = ir.select(*_inverse(middle, at), ir.select(is_past_start, ends[-1], ends[0]))
    else:
        return None
    after, origins = frozenset().union(*[stage.after for stage in stages]), origins_of(stages)
    return Stage(
        "map",
        target,
        loops_of(at),
        at,
        value,
        is_stored=False if must_inline else None,
        after=after,
        origins=origins,
    )


def _is_nearly_whole(block: Block, patch: Stage) -> bool:
    """Whether a patch leaves only thin borders, if the lengths that nobody knows are long and unrelated."""
    lengths = [
        (ir.product(axis.extent for axis in i.axes), n) for i, n in zip(patch.at, block.shape(patch.target))
    ]
    symbols = [part for part in walk(itertools.chain(*lengths)) if part.op == "symbol"]
    typical = {symbol: ir.index(1000 * (1 + number)) for number, symbol in enumerate(symbols)}
    pairs = [[substitute(n, typical).value or 0 for n in pair] for pair in lengths]
    return any(whole > MAX_MARGIN for _, whole in pairs) and all(
        whole - own <= min(MAX_MARGIN, own // 4) for own, whole in pairs
    )


def _inverse(patch: Stage, position: Sequence[Expr]) -> tuple[Expr, Expr]:
    """Whether a patch writes the element at `position`, and the value if it does."""
    conditions, values = [], {}
    for index, at in zip(patch.at, position):
        (axis,) = index.axes or [ZERO]
        conditions.append(ir.inside(at - (index - axis), ONE if axis is ZERO else axis.extent))
        if axis is not ZERO:
            values[axis] = at - (index - axis)
    return ir.all_of(conditions), speculative(substitute(patch.value, values))
