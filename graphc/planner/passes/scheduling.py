"""Turns the groups of work into steps, and says when each array is allocated and released."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from graphc import ir
from graphc.ir import Array, product
from graphc.planner.launches import launch_steps, unrolled_steps
from graphc.planner.loop_steps import LoopScheduler
from graphc.planner.program import Alias, Allocate, Choose, Program, Release, Step
from graphc.planner.work import (
    AllocateStack,
    Assign,
    Block,
    Branch,
    Call,
    Callback,
    Check,
    Loop,
    Plan,
    Read,
    Reuse,
    Stage,
    Unrolled,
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
    makers = {
        array: item.origins for inner in plan.blocks() for item in inner.items for array in item.writes()
    }
    plan.program = Program(
        plan.inputs, constants, outputs, steps, last_steps, patched, donated, plan.threads, makers
    )


class _Scheduler:
    def __init__(self, plan: Plan, launcher: Launcher) -> None:
        self.plan, self.launcher = plan, launcher
        self.used: set[Array] = set()
        self.loops = LoopScheduler(plan, self.steps)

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
            case Unrolled():
                return unrolled_steps(self.plan, block, item, allocated)
            case Reuse():
                return [Allocate(item.target, product(block.shape(item.target)), item.original)]
            case Assign() | Check() | Read() | Callback():
                return [item]
            case Loop():
                return self.loops.steps(block, item)
            case AllocateStack():
                return _stack_steps(item)
            case Branch():
                return self.branch_steps(item)
        return []

    def branch_steps(self, branch: Branch) -> list[Step]:
        sides = []
        for block, shapes in zip(branch.sides, branch.shapes):
            steps = self.steps(block)
            for result, value, shape in zip(branch.results, block.results, shapes):
                steps += [Assign(n, extent) for n, extent in zip(result.shape, shape) if n in branch.symbols]
                steps.append(Alias(result, value))
            sides.append([*steps, *map(Release, block.own_results())])
        return [Choose(branch.condition, *sides)]


def _stack_steps(item: AllocateStack) -> list[Step]:
    fixed = item.stack.shape[1:]
    first: list[Step] = [*map(Assign, fixed, item.row_shape), Allocate(item.stack, item.stack.size)]
    message = "Each step of a loop must give the same shape, but one gave {} and a later one {}."
    is_same = ir.all_of(map(ir.equal, fixed, item.row_shape))
    return [
        Choose(item.counter < 1, first),
        Check(is_same, ValueError, message, (fixed, item.row_shape), item.origin),
    ]
