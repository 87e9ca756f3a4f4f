"""Turns the groups of work into steps, and says when each array is allocated and released."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from graphc import ir
from graphc.ir import Array, product
from graphc.ir.polynomial import ZERO
from graphc.planner.launches import launch_steps
from graphc.planner.program import Alias, Allocate, Assign, Choose, Program, Release, Repeat, Step
from graphc.planner.work import (
    AllocateStack,
    Block,
    Branch,
    Call,
    Callback,
    Check,
    Loop,
    Plan,
    Read,
    Reuse,
    RowSplit,
    Stage,
    Work,
)

#: Gives the steps that run one group of stages. It is told the arrays that others touch too, and those that
#: are allocated already.
Launcher = Callable[[Plan, Block, Sequence[Stage], Collection[Array], Collection[Array]], list[Step]]


def schedule(plan: Plan, launcher: Launcher = launch_steps) -> None:
    """Makes the kernels and the program. An array lives from its first writer to its last reader."""
    block, scheduler = plan.block, _Scheduler(plan, launcher)
    steps, last_steps = scheduler.block_steps(block)
    used = set(block.free_reads()) | scheduler.used
    constants = {array: data for array, data in plan.constants.items() if array in used}
    reuses = [item for item in block.last_phase if isinstance(item, Reuse)]
    patched, donated = [reuse.target for reuse in reuses], [reuse.original for reuse in reuses]
    outputs = list(zip(block.results, plan.output_shapes))
    plan.program = Program(plan.inputs, constants, outputs, steps, last_steps, patched, donated, plan.threads)


class _Scheduler:
    def __init__(self, plan: Plan, launcher: Launcher) -> None:
        self.plan, self.launcher = plan, launcher
        self.used: set[Array] = set()

    def block_steps(self, block: Block) -> tuple[list[Step], list[Step]]:
        """The steps of a block, and those of its last phase."""
        # To take over memory can fail, since it may need a copy. So it comes before the last phase.
        groups = block.groups + [[item] for item in block.last_phase if isinstance(item, Reuse)]
        last_groups = [[item] for item in block.last_phase if not isinstance(item, Reuse)]
        touched = [
            {array: None for item in members for array in [*item.reads(), *item.writes()]}
            for members in groups + last_groups
        ]
        self.used.update(*touched)
        kept = {
            *block.results,
            *block.stacks,
            *[array for arrays in touched[len(groups) :] for array in arrays],
        }
        uses_left = Counter(array for arrays in touched for array in arrays)
        shared = kept | {array for array, count in uses_left.items() if count > 1}
        allocated = set(block.stacks)
        steps: list[Step] = list(block.prologue)
        for members, arrays in zip(groups, touched):
            steps += self.group_steps(block, members, shared, allocated)
            allocated.update(array for item in members for array in item.writes())
            uses_left.subtract(arrays.keys())
            steps += [Release(a) for a in arrays if not uses_left[a] and a in allocated and a not in kept]
        return steps, [
            step for last in last_groups for step in self.group_steps(block, last, shared, allocated)
        ]

    def steps(self, block: Block) -> list[Step]:
        """The steps of an inner block, which has no last phase."""
        return self.block_steps(block)[0]

    def group_steps(
        self, block: Block, members: list[Work], shared: set[Array], allocated: set[Array]
    ) -> list[Step]:
        match item := members[0]:
            case Stage():
                stages = [member for member in members if isinstance(member, Stage)]
                return self.launcher(self.plan, block, stages, shared, allocated)
            case Call():
                call = dataclasses.replace(item, routine=item.routine.map(block.resolve))
                return [*[Allocate(array, product(block.shape(array))) for array in item.results], call]
            case Reuse():
                return [Allocate(item.target, product(block.shape(item.target)), item.original)]
            case Check() | Read() | Callback():
                return [item]
            case Loop():
                return self.loop_steps(block, item)
            case AllocateStack():
                return _stack_steps(item)
            case Branch():
                return self.branch_steps(item)
        return []

    def loop_steps(self, block: Block, loop: Loop) -> list[Step]:
        steps: list[Step] = [Assign(n, ZERO) for stack in loop.late_stacks for n in stack.shape[1:]]
        steps += [Allocate(stack, product(block.shape(stack))) for stack in loop.stacks]
        steps += map(Alias, loop.states, loop.initial)
        if loop.stop is not None:
            steps.append(Assign(loop.done, ZERO))
        running = self.steps(loop.before)
        if loop.scalar_steps is not None:
            running += loop.scalar_steps
        elif loop.split is not None:
            running += self.split_steps(loop, loop.split)
        else:
            running += self.repeat_steps(loop)
        return [*steps, Choose(loop.count > 0, [*running, *map(Release, loop.before.results)])]

    def repeat_steps(self, loop: Loop) -> list[Step]:
        body = self.steps(loop.body)
        limit = self.plan.new_symbol() if loop.stop is None else loop.done
        if loop.stop is not None:
            flag = self.plan.new_symbol()
            body += [Read(flag, loop.stop, 0), Choose(flag > 0, [Assign(limit, loop.counter + 1)])]
        # All states change at once, so one that becomes another waits in a spare array.
        values = loop.body.results[: len(loop.states)]
        spares = {value: Array(value.shape, value.dtype) for value in values if value in loop.states}
        body += [Alias(spare, value) for value, spare in spares.items()]
        dropped = [*spares.values(), *_own_results(loop.body)]
        values = [spares.get(value, value) for value in values]
        for state, value in zip(loop.states, values):
            body.append(Alias(state, value, is_last_use=value in dropped and values.count(value) == 1))
        body += map(Release, dropped)
        return [Assign(limit, loop.count), Repeat(loop.counter, limit, body)]

    def split_steps(self, loop: Loop, split: RowSplit) -> list[Step]:
        enter, leave = self.steps(split.enter), self.steps(split.leave)
        piece = [*enter, *self.repeat_steps(split.loop), *leave, *map(Release, split.loop.states)]
        return [
            *[Allocate(final, product(loop.body.shape(final))) for final in split.finals],
            Assign(split.piece_rows, split.rows_wanted),
            Repeat(split.piece, split.pieces, piece, is_parallel=True),
            *map(Alias, loop.states, split.finals),
            *map(Release, split.finals),
        ]

    def branch_steps(self, branch: Branch) -> list[Step]:
        sides = []
        for block, shapes in zip(branch.sides, branch.shapes):
            steps = self.steps(block)
            for result, value, shape in zip(branch.results, block.results, shapes):
                steps += [Assign(n, extent) for n, extent in zip(result.shape, shape) if n in branch.symbols]
                steps.append(Alias(result, value))
            sides.append([*steps, *map(Release, _own_results(block))])
        return [Choose(branch.condition, *sides)]


def _own_results(block: Block) -> list[Array]:
    written = {array for item in block.items for array in item.writes()}
    return [array for array in dict.fromkeys(block.results) if array in written]


def _stack_steps(item: AllocateStack) -> list[Step]:
    fixed = item.stack.shape[1:]
    first: list[Step] = [*map(Assign, fixed, item.row_shape), Allocate(item.stack, item.stack.size)]
    message = "Each step of a loop must give the same shape, but one gave {} and a later one {}."
    is_same = ir.all_of(map(ir.equal, fixed, item.row_shape))
    return [
        Choose(item.counter < 1, first),
        Check(is_same, ValueError, message, (fixed, item.row_shape), item.origin),
    ]
