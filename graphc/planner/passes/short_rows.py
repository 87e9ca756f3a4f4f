"""Unrolls work on short rows, such as points or 3 x 3 matrices, so that vectors run across the rows.

All stages and small routines on the same rows become one kernel. Each element of a row is a register there.
"""

import functools
from collections.abc import Mapping, Sequence

from graphc import ir
from graphc.ir import Array, Expr, Shape, product
from graphc.ir.array import flat_offset
from graphc.ir.expr import loads_in
from graphc.ir.polynomial import ONE, TRUE, ZERO
from graphc.planner.grouping import downstream, group, readers_of, writers_of
from graphc.planner.stages import counters, offset_of
from graphc.planner.unrolling import MAX_ELEMENTS, CannotUnroll, Unroller, unrolled_cost
from graphc.planner.versions import UnusualData
from graphc.planner.work import Block, Call, Check, NodeOrigin, Plan, Read, Stage, Unrolled, Work, origins_of

#: A longer axis is not unrolled.
MAX_LENGTH = 16
#: Beyond this, the C compiler takes too long for one kernel.
MAX_OPERATIONS = 12_000
#: In cycles for a row: what a loop over it and a routine's call for it cost, and what it costs to bring one
#: element between memory and a vector's lane.
LOOP_CYCLES, CALL_CYCLES, ELEMENT_CYCLES = 12, 100, 1.5


def unroll_short_rows(plan: Plan) -> None:
    """Replaces each connected group of work on the same short rows by one `Unrolled`, if that is faster."""
    for block in plan.blocks():
        rows = {item: found for item in block.items if (found := _rows_of(block, item))}
        if not any(_cycles_saved(item, len(extents)) for item, extents in rows.items()):
            continue
        readers, writers = readers_of(block), writers_of(block)
        can_join = functools.partial(_can_join, block, rows)
        items: list[Work] = []
        for members in group(block.items, can_join, lambda item: (), is_lazy=True):
            while members and members[0] in rows and (region := _first_region(members, rows, writers)):
                items += _unrolled(plan, block, region, rows[region[0]], readers) or region
                members = [item for item in members if item not in region]
            items += members
        block.items = items


def _rows_of(block: Block, item: Work) -> Shape:
    """The extents of an item's long loops, if they come first and all others are short. Else none."""
    if isinstance(item, Call):
        count = item.routine.inline_count()
        return () if count is ONE or unrolled_cost(item, 1) > MAX_OPERATIONS else (count,)
    if not isinstance(item, Stage) or item.is_stored or item.pieces is not None:
        return ()
    depth = len(item.axes)
    while depth and item.extents[depth - 1].value in range(MAX_LENGTH + 1):
        depth -= 1
    if (
        not depth
        or unrolled_cost(item, depth) > MAX_OPERATIONS
        or product(item.extents[depth:]).value > 8 * MAX_ELEMENTS
    ):
        return ()
    extents = item.extents[:depth]
    is_own_row = _is_in_row(block, item.target, flat_offset(item.at, block.shape(item.target)), extents)
    return extents if is_own_row or _kept_depth(item, depth) else ()


def _kept_depth(stage: Stage, depth: int) -> int:
    """For a reduction over the last long loop, into the rows of the others: how many those are. Else 0."""
    kept, reduced = stage.axes[: depth - 1], stage.axes[depth - 1]
    moving = tuple(index for index in stage.at if index is not ZERO)
    return (
        depth - 1 if stage.kind == "reduce" and moving[: depth - 1] == kept and reduced not in moving else 0
    )


def _is_in_row(block: Block, array: Array, offset: Expr, extents: Shape) -> bool:
    """Whether `array` has a few elements for each position in `extents`, and `offset` is among those."""
    size, axes = (
        ir.polynomial.exact_quotient(product(block.shape(array)), product(extents)),
        counters(extents),
    )
    if size is None or size.value not in range(MAX_ELEMENTS + 1):
        return False
    # The offset lies within the array in the first row and in the last, so the rest lies within a row.
    rest = offset - flat_offset(axes, extents) * size
    return rest.axes.isdisjoint(axes) and all(axis.depth >= 0 for axis in rest.axes)


def _can_join(block: Block, rows: Mapping[Work, Shape], earlier: Work, later: Work) -> bool:
    if earlier not in rows or rows[earlier] != rows.get(later) or earlier in later.after:
        return False
    extents, made = rows[earlier], earlier.writes()
    if isinstance(earlier, Stage) and _kept_depth(earlier, len(extents)):
        return False
    if isinstance(later, Stage):
        reads = [(read.array, offset_of(block, read)) for read in later.loads() if read.array in made]
        # A speculative load may lie in another row.
        if any(
            read.is_speculative and read.args[: len(extents)] != later.axes[: len(extents)]
            for read in later.loads()
            if read.array in made
        ):
            return False
    else:
        assert isinstance(later, Call)
        starts = later.routine.inline_starts(counters(extents)[0])
        reads = [
            (a, offset + start)
            for a, offset, start in zip(later.operands, later.offsets, starts)
            if a in made
        ]
    return all(_is_in_row(block, array, block.resolve(offset), extents) for array, offset in reads)


def _first_region(
    members: Sequence[Work], rows: Mapping[Work, Shape], writers: Mapping[Array, Sequence[Work]]
) -> list[Work]:
    """The first of `members`, as many as fit a kernel, without those that write only a part of an array."""
    region, total = [], 0.0
    for item in members:
        total += unrolled_cost(item, len(rows[item]))
        if total > MAX_OPERATIONS:
            break
        region.append(item)
    inside = set(region)
    partial = downstream(region, lambda item: any(not inside.issuperset(writers[a]) for a in item.writes()))
    return [item for item in region if item not in partial]


def _cycles_saved(item: Work, depth: int) -> int:
    """What the item's own loop over a row costs. One over contiguous rows has none, since they collapse."""
    if not isinstance(item, Stage):
        return CALL_CYCLES
    is_contiguous = item.at == item.axes and all(read.args == item.at for read in item.loads() if read.axes)
    is_partial = item.kind == "patch" or len(item.axes) > depth
    return LOOP_CYCLES if is_partial and not is_contiguous else 0


def _unrolled(
    plan: Plan, block: Block, region: list[Work], extents: Shape, readers: Mapping[Array, Sequence[Work]]
) -> list[Work] | None:
    """The work that replaces `region`, or None if it would be no faster."""
    saved, axes = sum(_cycles_saved(item, len(extents)) for item in region), tuple(counters(extents))
    if saved <= LOOP_CYCLES:
        return None
    unroller, depth = Unroller(axes, plan.may_retry), len(axes)
    try:
        for item in region:
            if isinstance(item, Call):
                unroller.run_call(block, item)
            elif isinstance(item, Stage):
                kept = _kept_depth(item, len(axes))
                depth = min(depth, kept or depth)
                unroller.run_stage(block, item, is_kept=not kept)
    except CannotUnroll:
        return None
    stores = [Stage("reduce", s.target, axes, (at,), value, s.combiner) for s, at, value in unroller.stores]
    is_usual = Array(extents, "bool")
    if unroller.is_usual is not TRUE:
        unroller.elements[is_usual] = [unroller.is_usual]
    for array, row in unroller.elements.items():
        if array in (is_usual, *block.results, *block.stacks) or not set(region).issuperset(readers[array]):
            stores += [
                Stage("patch", array, axes, (unroller.row * len(row) + k,), x) for k, x in enumerate(row)
            ]
    loads = loads_in([store.value for store in stores])
    strided = sum(
        axes[-1] in read.axes and read.args[0] - axes[-1] not in (ZERO, unroller.row - axes[-1])
        for read in loads
    )
    if not stores or saved < ELEMENT_CYCLES * (strided + sum(s.kind == "patch" for s in stores)):
        return None
    after, origins = frozenset().union(*[item.after for item in region]), origins_of(region)
    operands = list(dict.fromkeys(read.array for read in loads))
    whole = Unrolled(
        axes,
        depth,
        stores,
        operands,
        after=after,
        origins=origins,
        is_needed=any(item.is_needed for item in region),
    )
    if unroller.is_usual is TRUE:
        return [whole]
    checking = _check_all(plan, is_usual, axes, origins)
    # Whatever reads the results waits for that, so that it raises no error of its own for their sake.
    for reader in {reader for array in whole.writes() for reader in readers[array]}.difference(region):
        reader.after |= {checking[-1]}
    return [whole, *checking]


def _check_all(plan: Plan, is_usual: Array, axes: Shape, origins: frozenset[NodeOrigin]) -> list[Work]:
    in_all, symbol = Array((), "bool"), plan.new_symbol()
    total = Stage("reduce", in_all, axes, (), is_usual[axes], "min", origins=origins)
    read = Read(symbol, in_all, 0)
    return [
        total,
        read,
        Check(symbol > 0, UnusualData, "", (), NodeOrigin("", None), after=frozenset([read]), is_needed=True),
    ]
