"""The steps of a program that run a loop.

From the outside in, a loop runs in *segments* between checkpoints, in *chunks* whose rows fit a budget, and
step by step. Most loops have one segment and one chunk.
"""

from collections.abc import Callable, Sequence

from graphc import ir
from graphc.ir import Array, Expr, product
from graphc.ir.polynomial import ONE, ZERO
from graphc.planner.program import Alias, Allocate, Choose, Copy, Release, Repeat, Step
from graphc.planner.rows import row_bytes
from graphc.planner.work import Assign, Block, Loop, Plan, Read, RowSplit, Segments, Totals

#: A loop that is one kernel returns after this many steps, so that Ctrl-C gets through.
MAX_SCALAR_STEPS = 1 << 16
#: A loop that may stop early starts with room for this many bytes of rows, and then doubles it.
FIRST_STACK_BYTES = 1 << 16


class LoopScheduler:
    """Makes the steps of loops. `block_steps` gives those of a block."""

    def __init__(self, plan: Plan, block_steps: Callable[[Block], list[Step]]) -> None:
        self._steps, self._symbol, self._chunk_bytes = block_steps, plan.new_symbol, plan.loop_bytes // 4
        #: For each forward loop with checkpoints, the steps that run one of its segments again.
        self._replays: dict[Loop, list[Step]] = {}

    def steps(self, block: Block, loop: Loop) -> list[Step]:
        """All that `loop` does."""
        segments, count = loop.segments, block.resolve(loop.count)
        is_forward = segments is not None and segments.forward is loop
        steps: list[Step] = [Assign(n, ZERO) for stack in loop.late_stacks for n in stack.shape[1:]]
        steps += [Assign(loop.first, ZERO), Assign(loop.end, ZERO)]
        if loop.stop is not None:
            steps.append(Assign(loop.done, count))
        if segments and is_forward:
            steps += [Assign(segments.steps, segments.steps_wanted), Assign(segments.start, ZERO)]
        steps += _allocations(
            block, [a for a in loop.writes() if a not in [*loop.states, *loop.total_results]]
        )
        steps += map(Alias, loop.states, loop.initial)

        before, released = self._steps(loop.before), list(map(Release, loop.before.results))
        chunk = [*self._steps(loop.batch), *self._iterations(loop), *map(Release, loop.batch.results)]
        totals = self._totals(loop, loop.totals, count) if loop.totals else []
        if segments is None:
            running = self._chunks(block, loop, ZERO, loop.done, [*chunk, *totals])
        elif is_forward:
            again = self._chunks(block, loop, segments.start, segments.stop, chunk, is_replay=True)
            self._replays[loop] = [*before, *again, *released]
            stop = segments.stop if loop.stop is None else ir.minimum(segments.stop, loop.done)
            whole = self._chunks(block, loop, segments.start, stop, [*chunk, *totals])
            running = self._forward_segments(block, segments, whole)
        else:
            whole = self._chunks(
                block, loop, count - segments.stop, count - segments.start, [*chunk, *totals]
            )
            running = self._backward_segments(block, segments, whole)
        # After no steps, the totals are those of no rows.
        empty = _with_chunk_stacks(block, loop, totals)
        return [*steps, Choose(count > 0, [*before, *running, *released], empty)]

    def _forward_segments(self, block: Block, segments: Segments, body: list[Step]) -> list[Step]:
        loop, number = segments.forward, self._symbol()
        count = block.resolve(loop.count)
        noted: list[Step] = []
        for state, checkpoints in zip(loop.states, segments.checkpoints):
            size = product(block.shape(state))
            noted += [] if loop.stop is None else _grown(block, checkpoints, number)
            noted.append(Copy(checkpoints, number * size, state, ZERO, size))
        # The rows of the last segment are still there when the backward loop starts.
        body = [*_segment(segments, number, count), Choose(segments.stop < count, noted), *body]
        return self._until(number, body, segments.stop >= block.resolve(loop.done))

    def _backward_segments(self, block: Block, segments: Segments, body: list[Step]) -> list[Step]:
        back, count = self._symbol(), block.resolve(segments.forward.done)
        last, again = (count - 1) // segments.steps, self._replays[segments.forward]
        for state, checkpoints in zip(segments.forward.states, segments.checkpoints):
            # Others may still read the forward loop's last state.
            size, kept = product(block.shape(state)), Array(state.shape, state.dtype)
            restored: list[Step] = [
                Allocate(state, size),
                Copy(state, ZERO, checkpoints, (last - back) * size, size),
            ]
            again = [Alias(kept, state), *restored, *again, Alias(state, kept), Release(kept)]
        return [
            Repeat(back, last + 1, [*_segment(segments, last - back, count), Choose(back > 0, again), *body])
        ]

    def _chunks(
        self, block: Block, loop: Loop, start: Expr, stop: Expr, body: list[Step], is_replay: bool = False
    ) -> list[Step]:
        """Runs `body` for chunks that cover the counters from `start` to `stop`, which it may lower."""
        # A replay finds room in all stacks but those that hold only its segment.
        lengths = [loop.end - start] if is_replay else [loop.end - start, loop.end]
        growing = [stack for stack in loop.stacks if any(stack.shape[0] is n for n in lengths)]
        added = loop.end - loop.first
        body = [
            *[step for stack in growing for step in _grown(block, stack, stack.shape[0] - added)],
            *_with_chunk_stacks(block, loop, body),
        ]
        limits = [] if loop.scalar_steps is None else [ir.index(MAX_SCALAR_STEPS)]
        if loop.step_bytes is not ZERO:
            limits.append(self._chunk_bytes // ir.maximum(loop.step_bytes, 1))
        if growing:
            # Before the first step, nobody knows how large the rows of a late stack are.
            at_first = (
                ONE if loop.late_stacks else FIRST_STACK_BYTES // ir.maximum(row_bytes(block, growing), 1)
            )
            limits.append(ir.maximum(loop.first, at_first))
        if not limits:
            return [Assign(loop.first, start), Assign(loop.end, stop), *body]
        end = stop
        for limit in limits:
            end = ir.minimum(end, loop.first + ir.maximum(limit, 1))
        chunk = [Assign(loop.end, end), *body, Assign(loop.first, loop.end)]
        return [Assign(loop.first, start), *self._until(self._symbol(), chunk, loop.first >= stop)]

    def _until(self, number: Expr, body: list[Step], is_over: Expr) -> list[Step]:
        """Runs `body`, with `number` going up from 0, until `is_over` holds after it."""
        count = self._symbol()
        onward = Choose(~is_over, [Assign(count, number + 2)])
        return [Assign(count, ONE), Repeat(number, count, [*body, onward])]

    def _totals(self, loop: Loop, totals: Totals, count: Expr) -> list[Step]:
        is_first, is_last = loop.first < 1, loop.end >= count
        finish = [*_allocations(totals.finish, totals.results), *self._steps(totals.finish)]
        combined: list[Step] = [
            Choose(is_first, _allocations(totals.start, totals.so_far)),
            Choose(is_first, self._steps(totals.start), self._steps(totals.combine)),
            Choose(is_last, [*finish, *map(Release, totals.so_far)]),
        ]
        only = Choose(is_first & is_last, list(map(Alias, totals.results, totals.chunk.results)), combined)
        return [*self._steps(totals.chunk), only, *map(Release, totals.chunk.results)]

    def _iterations(self, loop: Loop) -> list[Step]:
        """Runs the body for the counters from `loop.first` to `loop.end`."""
        if loop.scalar_steps is not None:
            return loop.scalar_steps
        return self._repeat(loop) if loop.split is None else self._split(loop, loop.split)

    def _repeat(self, loop: Loop) -> list[Step]:
        body, limit = self._steps(loop.body), self._symbol()
        if loop.stop is not None:
            flag, stopped = self._symbol(), [Assign(loop.done, loop.counter + 1), Assign(limit, ZERO)]
            body += [Read(flag, loop.stop, 0), Choose(flag > 0, list(stopped))]
        # All states change at once, so one that becomes another waits in a spare array.
        values = loop.body.results[: len(loop.states)]
        spares = {value: Array(value.shape, value.dtype) for value in values if value in loop.states}
        body += [Alias(spare, value) for value, spare in spares.items()]
        dropped = [*spares.values(), *loop.body.own_results()]
        values = [spares.get(value, value) for value in values]
        for state, value in zip(loop.states, values):
            body.append(Alias(state, value, is_last_use=value in dropped and values.count(value) == 1))
        body += map(Release, dropped)
        return [Assign(limit, loop.end), Repeat(loop.counter, limit, body, start=loop.first)]

    def _split(self, loop: Loop, split: RowSplit) -> list[Step]:
        enter, leave = self._steps(split.enter), self._steps(split.leave)
        piece = [*enter, *self._repeat(split.loop), *leave, *map(Release, split.loop.states)]
        return [
            *_allocations(loop.body, split.finals),
            Assign(split.piece_rows, split.rows_wanted),
            Repeat(split.piece, split.pieces, piece, is_parallel=True),
            *map(Alias, loop.states, split.finals),
            *map(Release, split.finals),
        ]


def _allocations(block: Block, arrays: Sequence[Array]) -> list[Step]:
    return [Allocate(array, ir.maximum(product(block.shape(array)), 0)) for array in arrays]


def _with_chunk_stacks(block: Block, loop: Loop, steps: list[Step]) -> list[Step]:
    return [*_allocations(block, loop.chunk_stacks), *steps, *map(Release, loop.chunk_stacks)]


def _segment(segments: Segments, number: Expr, count: Expr) -> list[Step]:
    stop = ir.minimum(segments.start + segments.steps, count)
    return [Assign(segments.start, number * segments.steps), Assign(segments.stop, stop)]


def _grown(block: Block, stack: Array, kept: Expr) -> list[Step]:
    """Gives `stack` room for as many rows as its shape now says, and keeps the first `kept`."""
    old, row = Array((), stack.dtype), product(block.shape(stack)[1:])
    moved = Copy(stack, ZERO, old, ZERO, kept * row)
    return [Alias(old, stack), Allocate(stack, stack.shape[0] * row), moved, Release(old)]
