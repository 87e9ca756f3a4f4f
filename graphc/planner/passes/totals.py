"""Moves into a loop the products and reductions over all its steps, so that its stacks need not be whole.

The loop then runs in chunks of steps. After each chunk, those rows are multiplied or reduced, and dropped.
The gradient of a loop's weights is such a product.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from graphc import ir
from graphc.ir import Array, polynomial, product
from graphc.ir.polynomial import ONE
from graphc.ir.routines import MatMul
from graphc.ir.scalar import rewrite
from graphc.planner.grouping import downstream, postpone, readers_of
from graphc.planner.rows import move_window, row_bytes, stays_in_row, within_steps
from graphc.planner.work import Block, Call, Loop, Plan, Stage, Totals, Work

#: A stack with no more elements in a row is small beside the time that its loop takes.
TINY_ROW = 16


def total_by_chunks(plan: Plan) -> None:
    """Multiplies or reduces a stack chunk by chunk inside its loop, if nothing else reads it."""
    for block in plan.blocks():
        loops = [item for item in block.items if isinstance(item, Loop) and item.stop is None]
        readers = readers_of(block) if loops else {}
        for loop in loops:
            stored = (block.resolve(loop.count) * row_bytes(block, loop.stacks)).value
            if stored is not None and stored <= plan.loop_bytes // 4:
                continue
            if (parts := _movable(block, loop, readers)) and (parts := _kept(block, loop, parts, readers)):
                _move(block, loop, parts, readers)
                readers = readers_of(block)


def _whole_stacks(block: Block, loop: Loop) -> list[Array]:
    count = block.resolve(loop.count)
    whole = [a for a in loop.stacks if a not in loop.late_stacks and block.shape(a)[0] is count is not ONE]
    return [stack for stack in whole if product(block.shape(stack)[1:]).bounds[1] > TINY_ROW]


def _is_total(item: Work) -> bool:
    return not (isinstance(item, Stage) and item.kind == "map")


def _movable(block: Block, loop: Loop, readers: Mapping[Array, Sequence[Work]]) -> dict[Work, Work]:
    """The work on the loop's stacks, and on maps of them, that can be done by chunks: each with that form."""
    stacks, found = _whole_stacks(block, loop), dict[Work, Work]()
    for stack in stacks:
        for item in readers[stack]:
            if item not in found and (part := _for_chunk(block, loop, item, stack)) is not None:
                found[item] = part
                if not _is_total(item):
                    stacks += item.writes()
    return found


def _for_chunk(block: Block, loop: Loop, item: Work, stack: Array) -> Work | None:
    """`item` for the steps of one chunk, if it maps or reduces along the steps of `stack`."""
    count, lowest, length = block.resolve(loop.count), block.resolve(loop.lowest), loop.end - loop.first
    if isinstance(item, Stage) and item.kind != "patch" and item.extents[:1] == (count,):
        steps, own = item.axes[0], polynomial.axis(0, length)
        is_along_steps = item.at[:1] == (steps,) if item.kind == "map" else steps not in item.at
        *at, value = rewrite([*item.at, item.value], {steps: lowest + own})
        part = dataclasses.replace(item, axes=(own, *item.axes[1:]), at=tuple(at), value=value)
        return part if is_along_steps else None
    if not (isinstance(item, Call) and isinstance(item.routine, MatMul) and item.routine.batch is ONE):
        return None
    matmul = item.routine.map(block.resolve)
    strides = matmul.strides[0].column, matmul.strides[1].row
    terms = polynomial.exact_quotient(matmul.terms, count)
    if terms is None:
        # The count is a sum, as in `n - 1`.
        terms = polynomial.exact_quotient(
            product(block.shape(stack)[1:]), strides[item.operands.index(stack)]
        )
    if terms is None or terms * count is not matmul.terms:
        return None
    offsets = [offset + lowest * terms * stride for offset, stride in zip(item.offsets, strides)]
    return dataclasses.replace(
        item, routine=dataclasses.replace(matmul, terms=terms * length), offsets=offsets
    )


def _kept(
    block: Block, loop: Loop, parts: dict[Work, Work], readers: Mapping[Array, Sequence[Work]]
) -> dict[Work, Work]:
    """Those of `parts` that need only what a chunk has, and that free a stack. They are in order."""
    later = downstream(block.items, lambda item: item is loop)
    unfinished, steps = {array for item in later for array in item.writes()}, within_steps(block, loop)
    while True:
        maps = [array for item in parts if not _is_total(item) for array in item.writes()]
        by_rows = {*_whole_stacks(block, loop), *maps}
        freed = _freed(block, by_rows, parts, readers)
        kept = {
            item: part
            for item, part in parts.items()
            if item.after.isdisjoint(later - {loop}) and not freed.isdisjoint(item.reads())
            if _is_total(item) or freed.issuperset(item.writes())
            if all(
                a in by_rows and stays_in_row(steps, part, a, loop.lowest)
                for a in unfinished & {*item.reads()}
            )
        }
        if len(kept) == len(parts):
            return {item: kept[item] for item in block.items if item in kept}
        parts = kept


def _freed(
    block: Block, arrays: set[Array], parts: Mapping[Work, Work], readers: Mapping[Array, Sequence[Work]]
) -> set[Array]:
    """Those of `arrays` that only `parts` read."""
    return {a for a in arrays if a not in block.results and all(item in parts for item in readers[a])}


def _move(
    block: Block, loop: Loop, parts: Mapping[Work, Work], readers: Mapping[Array, Sequence[Work]]
) -> None:
    maps = [array for item in parts if not _is_total(item) for array in item.writes()]
    freed = _freed(block, set(_whole_stacks(block, loop)), parts, readers)
    stacks = [stack for stack in loop.stacks if stack in freed]
    postpone(block, loop, list(parts)[-1])
    block.items = [item for item in block.items if item not in parts]
    loop.after = loop.after.union(*[item.after for item in parts]) - {loop}
    loop.stacks = [stack for stack in loop.stacks if stack not in freed]
    loop.chunk_stacks, loop.step_bytes = stacks, loop.step_bytes + row_bytes(block, stacks + maps)
    loop.totals = _totals(block, list(parts.values()))
    touching = [*loop.body.items, *parts.values()]
    move_window(block, touching, {*stacks, *maps}, block.resolve(loop.lowest), loop.end - loop.first)


def _totals(block: Block, items: Sequence[Work]) -> Totals:
    """Lets the totals among `items` write the results of one chunk, and adds the work that combines those."""
    owns, so_fars, results = list[Array](), list[Array](), list[Array]()
    chunk = Block([], list(items), owns, block.resolve)
    start, combine, finish = (Block(resolve=block.resolve, stacks=a) for a in (so_fars, so_fars, results))
    for item in filter(_is_total, items):
        (result,) = item.writes()
        own, size = Array(result.shape, result.dtype), product(block.shape(result))
        if isinstance(item, Stage):
            item.target, combiner = own, item.combiner
        elif isinstance(item, Call):
            item.results, combiner = [own], "add"
        # In float32, many chunks would lose their small terms.
        so_far = Array([size], "float64" if result.dtype == "float32" else result.dtype)
        owns.append(own)
        so_fars.append(so_far)
        results.append(result)
        start.items.append(_flat_copy(size, own, so_far, None, item))
        combine.items.append(_flat_copy(size, own, so_far, combiner, item))
        finish.items.append(_flat_copy(size, so_far, result, None, item))
    return Totals(chunk, start, combine, finish, so_fars, results)


def _flat_copy(size: ir.Expr, source: Array, target: Array, combiner: str | None, origin: Work) -> Stage:
    at = polynomial.axis(0, size)
    axes, value = () if size is ONE else (at,), ir.cast(source.flat(at), target.dtype)
    indices = (at,) if target.ndim else ()
    return Stage("patch", target, axes, indices, value, combiner, is_needed=True, origins=origin.origins)
