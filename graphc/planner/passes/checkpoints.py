"""Checkpointing: past a budget, a loop saves its rows for the backward loop only a segment at a time.

The forward loop notes its states at the start of each segment. The backward loop runs a segment forwards
again before it goes back over it. That takes one more forward pass, and memory that grows as the square root
of the steps. A loop that may stop early cannot know that root, so each of its segments fills the budget.
"""

import numpy as np

from graphc import ir
from graphc.ir import Array, Expr, product
from graphc.ir.array import OBJECT
from graphc.ir.polynomial import ONE, ZERO
from graphc.planner.grouping import readers_of
from graphc.planner.rows import move_window, row_bytes, stays_in_row, within_steps
from graphc.planner.work import Block, Loop, Plan, Segments

#: The shortest segment of a loop that may stop early.
MIN_STEPS = 4


def checkpoint(plan: Plan) -> None:
    """Pairs each loop with the one that reads its stacks backwards, and lets both run in segments."""
    for block in plan.blocks():
        loops = [item for item in block.items if isinstance(item, Loop)]
        readers = readers_of(block) if loops else {}
        for forward in filter(_can_repeat, loops):
            saved: dict[Loop, list[Array]] = {}
            for stack in forward.stacks:
                match readers[stack]:
                    case [Loop() as backward] if _only_reverses(block, forward, backward, stack):
                        saved.setdefault(backward, []).append(stack)
            if saved:
                _pair(plan, block, forward, *max(saved.items(), key=lambda pair: len(pair[1])))


def _can_repeat(loop: Loop) -> bool:
    has_objects = any(state.dtype == OBJECT for state in loop.states)
    return not (loop.is_needed or loop.late_stacks or has_objects or loop.segments or loop.count is ONE)


def _only_reverses(block: Block, forward: Loop, backward: Loop, stack: Array) -> bool:
    """Whether `backward` takes the steps of `forward` in reverse, and reads just its own row of `stack`."""
    if backward.backwards == forward.backwards or backward.stop is not None or backward.segments:
        return False
    taken, held = (forward.count,) * 2 if forward.stop is None else (forward.done, forward.end)
    if block.resolve(backward.count) is not block.resolve(taken):
        return False
    if block.shape(stack)[0] is not block.resolve(held):
        return False
    if stack in [*block.results, *backward.initial, *backward.body.results]:
        return False
    steps, totals = within_steps(block, backward), backward.totals.chunk.items if backward.totals else []
    rows = dict.fromkeys([*backward.body.prologue, *backward.body.items], backward.position)
    rows |= dict.fromkeys(totals, backward.lowest)
    return all(stays_in_row(steps, item, stack, row) for item, row in rows.items())


def _pair(plan: Plan, block: Block, forward: Loop, backward: Loop, stacks: list[Array]) -> None:
    count, budget = block.resolve(forward.count), plan.loop_bytes
    saved = ir.maximum(row_bytes(block, stacks), 1)
    states = sum((product(block.shape(a)) * np.dtype(a.dtype).itemsize for a in forward.states), ZERO)
    # Shorter segments need less for the rows, and longer ones less for the checkpoints.
    balanced = ir.maximum(_rough_root(count * states // saved), budget // 4 // saved)
    wanted = ir.maximum(ir.select(count * saved <= budget, count, ir.minimum(balanced, count)), 1)
    if wanted is count:
        return
    steps, start, stop = plan.new_symbol(), plan.new_symbol(), plan.new_symbol()
    noted, rows = (count - 1) // steps, steps
    if forward.stop is not None:
        # Both grow as the loop goes. For a moment, the rows are there twice.
        wanted, noted, rows = (
            ir.maximum(budget // 2 // saved, MIN_STEPS),
            start // steps + 1,
            forward.end - start,
        )
    checkpoints = [Array([noted, *state.shape], state.dtype) for state in forward.states]
    forward.segments = backward.segments = Segments(forward, steps, wanted, start, stop, checkpoints)
    move_window(block, [forward, backward], stacks, count - stop if forward.backwards else start, rows)


def _rough_root(square: Expr) -> Expr:
    """Newton's method. It is within a factor of 2 up to ten million."""
    root = ir.index(64)
    for _ in range(4):
        root = (root + square // root + 1) // 2
    return ir.minimum(root, square)
