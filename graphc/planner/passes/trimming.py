"""Keeps only the rows of a loop's stack that are read, as by `steps[-9]`, `steps[-2:]` or `steps[::100]`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphc import ir
from graphc.ir import Array, Expr, polynomial
from graphc.ir.expr import load
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.scalar import rewrite
from graphc.planner.grouping import readers_of
from graphc.planner.stages import whole_view
from graphc.planner.work import Block, Loop, Plan, Stage, Work

#: Each part that is kept apart costs a store in every step, so a stack with more readers stays whole.
MAX_READS = 8
#: A loop that may stop early keeps at most this many last rows in a ring. It allocates them all at once.
MAX_RING_ROWS = 1024


class _Slice(NamedTuple):
    """The rows that one load of a stage reads: every `step`-th from `low` to `high`."""

    stage: Stage
    read: Expr
    low: Expr
    high: Expr
    step: Expr


def trim_stacks(plan: Plan) -> None:
    """Lets each loop store only the rows of a stack that are read after it."""
    for block in plan.blocks():
        loops = [item for item in block.items if isinstance(item, Loop) and not item.backwards]
        readers = readers_of(block) if loops else {}
        place = {item: position for position, item in enumerate(block.items)}
        for loop in loops:
            for stack in [stack for stack in loop.stacks if stack not in loop.late_stacks]:
                seen = stack if loop.stop is None else _taken(block, stack, readers[stack])
                if seen in block.results or not (slices := _slices(block, seen, readers[seen])):
                    continue
                # The loop must know which rows are wanted before it starts.
                awaited = frozenset().union(*[each.stage.after for each in slices]) - {loop}
                if loop.stop is not None:
                    _keep_in_ring(block, loop, stack, slices)
                elif all(place.get(item, -1) < place[loop] for item in awaited):
                    loop.after |= awaited
                    _keep_slices(loop, stack, slices)


def _taken(block: Block, stack: Array, readers: Sequence[Work]) -> Array:
    """The view of the rows that a loop with a stop flag has really made."""
    match readers:
        case [Stage() as view] if whole_view(block, view) is stack:
            return view.target
    return stack


def _slices(block: Block, stack: Array, readers: Sequence[Work]) -> list[_Slice]:
    """All reads of `stack`, or none unless they are few and each takes a slice of its rows."""
    found = []
    for stage in readers:
        if not isinstance(stage, Stage):
            return []
        for read in [read for read in stage.loads() if read.array is stack]:
            row = read.args[0]
            if len(read.args) != stack.ndim or read.is_speculative or row.has_loads or len(row.axes) > 1:
                return []
            line = polynomial.linear_part(row, *row.axes) if row.axes else (ZERO, row)
            if line is None:
                return []
            slope, first = line
            last = first + slope * (ir.product(axis.extent for axis in row.axes) - 1)
            if slope.value is None:
                low, high = ir.minimum(first, last), ir.maximum(first, last)
            else:
                low, high = (first, last) if slope.value >= 0 else (last, first)
            found.append(_Slice(stage, read, low, high, ir.maximum(ir.maximum(slope, -slope), 1)))
    is_whole = any(s.low is ZERO and s.step is ONE and s.high + 1 is block.shape(stack)[0] for s in found)
    return [] if is_whole or len(found) > MAX_READS else found


def _keep_slices(loop: Loop, stack: Array, slices: Sequence[_Slice]) -> None:
    """A single row gets a stack of its own. The other slices share one, from the first row to the last."""
    single = [[each] for each in slices if not each.read.args[0].axes]
    others = [each for each in slices if each.read.args[0].axes]
    groups = [*single, others] if others else single
    _replace_store(loop, stack, [_keep_range(loop, stack, members) for members in groups])


def _keep_range(loop: Loop, stack: Array, members: Sequence[_Slice]) -> Stage:
    low = ir.maximum(functools.reduce(ir.minimum, [each.low for each in members]), 0)
    high = ir.minimum(functools.reduce(ir.maximum, [each.high for each in members]), loop.count - 1)
    step = members[0].step if len(members) == 1 else ONE
    # The rows that nobody wants all go into one more, which saves the kernels a branch.
    wanted = ir.maximum((high - low) // step + 1, 0)
    ahead = loop.counter - low
    is_wanted = ir.inside(ahead, high - low + 1) & ir.equal(ahead % step, 0)
    row = ir.select(is_wanted, ahead // step, wanted)
    return _restack(loop, stack, members, wanted + 1, row, lambda i: (i - low) // step)


def _keep_in_ring(block: Block, loop: Loop, stack: Array, slices: Sequence[_Slice]) -> None:
    """Which rows are the last is known only at the end, so each step overwrites the oldest."""
    rows = max(_upper_bound(loop.done - each.low) for each in slices)
    if 0 < rows <= MAX_RING_ROWS:
        size = ir.index(int(rows))
        store = _restack(loop, stack, slices, size, loop.counter % size, lambda i: i % size)
        _replace_store(loop, stack, [store])
        block.items = [item for item in block.items if stack not in item.reads()]


def _upper_bound(index: Expr) -> float:
    """A number that `index` never exceeds. It sees that `n - max(n - 2, 0)` is at most 2."""
    for part, scale in polynomial.terms(index).items():
        if part.op == ("min" if scale > 0 else "max"):
            return min(_upper_bound(index + (choice - part) * scale) for choice in part.args)
    return index.bounds[1]


def _restack(
    loop: Loop, stack: Array, slices: Sequence[_Slice], rows: Expr, row: Expr, moved: Callable[[Expr], Expr]
) -> Stage:
    """Lets `slices` read a new stack of `rows` rows. Returns the stage that stores each step in its `row`."""
    smaller = Array((rows, *stack.shape[1:]), stack.dtype)
    for stage, read, *_ in slices:
        memo = {read: load(smaller, [moved(read.args[0]), *read.args[1:]])}
        *at, stage.value = rewrite([*stage.at, stage.value], memo)
        stage.at = tuple(at)
    (store,) = [item for item in loop.body.items if isinstance(item, Stage) and item.target is stack]
    return dataclasses.replace(store, target=smaller, at=(loop.body.resolve(row), *store.at[1:]))


def _replace_store(loop: Loop, stack: Array, stores: Sequence[Stage]) -> None:
    loop.body.items = [item for item in loop.body.items if stack not in item.writes()] + list(stores)
    loop.stacks = [other for other in loop.stacks if other is not stack] + [store.target for store in stores]
    loop.body.stacks = loop.stacks
