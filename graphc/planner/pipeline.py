"""From a rewritten graph to a `Program`: lower, fuse, order, and say when each array lives."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from graphc import ir
from graphc.graph.fgraph import FunctionGraph
from graphc.ir import Array, Expr, product
from graphc.ir.polynomial import ZERO
from graphc.planner.lowering import Recorder
from graphc.planner.passes.hoisting import lift_out
from graphc.planner.passes.in_place import overwrite_originals
from graphc.planner.passes.inlining import inline_cheap, inline_single_use, normalize
from graphc.planner.passes.launches import LaunchPlan, group_launches
from graphc.planner.passes.reductions import prepare_reductions
from graphc.planner.passes.sequential import sequential_steps
from graphc.planner.program import Alias, Allocate, Assign, Choose, Program, Release, Repeat
from graphc.planner.work import Block, Branch, Call, Callback, Check, Loop, Open, Read, Stage, Take, Work


def plan(
    fgraph: FunctionGraph, updated_inputs: Sequence[int], kind: "type[Planner] | None" = None
) -> Program:
    """The program for `fgraph`. Its last outputs are the next values of the inputs at `updated_inputs`."""
    recorder = Recorder()
    inputs = [recorder.declare(variable) for variable in fgraph.inputs]
    with recorder.block() as block:
        block.results = recorder.graph(fgraph, inputs)
    shapes = [block.shape(array) for array in block.results]
    normalize(block)
    inline_cheap(block, {})
    next_values = block.results[len(block.results) - len(updated_inputs) :]
    updates = {value: inputs[position] for value, position in zip(next_values, updated_inputs)}
    planner = (kind or Planner)(recorder)
    steps, last_steps, takes = planner.block_steps(block, updates=updates)
    outputs = list(zip(block.results, shapes))
    used = set(block.free_reads()) | planner.used
    constants = {array: data for array, data in recorder.constants.items() if array in used}
    patched, donated = [take.target for take in takes], [take.array for take in takes]
    return Program(inputs, constants, outputs, steps, last_steps, patched, donated, planner.threads)


class Planner:
    """Plans for a processor with threads and caches. Another device overrides `fuse` and `launch_steps`."""

    def __init__(self, recorder: Recorder) -> None:
        self.new_symbol = recorder.symbol
        self.threads = recorder.symbol()
        self.used: set[Array] = set()

    def fuse(self, block: Block) -> None:
        """Gives a block's stages their last form."""
        prepare_reductions(block, self.new_symbol)
        inline_single_use(block)

    def launch_steps(
        self, block: Block, stages: list[Stage], outside: set[Array], allocated: set[Array]
    ) -> list[Any]:
        """The steps that run one group of stages. `outside` are the arrays that others touch too."""
        return LaunchPlan(block, stages, outside, self.threads, self.new_symbol).steps(allocated)

    def lift(self, loop: Loop) -> Block:
        """Takes out of a loop's body the work that runs once, before the first step."""
        return lift_out(loop)

    def block_steps(
        self,
        block: Block,
        states: Collection[Array] = (),
        stacks: Collection[Array] = (),
        updates: Mapping[Array, Array] | None = None,
    ) -> tuple[list[Any], list[Any], list[Take]]:
        """The steps of a block, those of its last phase, and the copies that the last phase patches."""
        self.fuse(block)
        last_phase = overwrite_originals(block, states, updates or {})
        takes = [item for item in last_phase if isinstance(item, Take)]
        groups = group_launches(block.items) + [[take] for take in takes]
        last_groups: list[list[Work]] = [[item] for item in last_phase if item not in takes]

        touched = [
            {a: None for item in members for a in [*item.reads(), *item.writes()]}
            for members in groups + last_groups
        ]
        self.used.update(*touched)
        kept = {*block.results, *stacks, *[array for arrays in touched[len(groups) :] for array in arrays]}
        remaining = Counter(array for arrays in touched for array in arrays)
        outside = kept | {array for array, count in remaining.items() if count > 1}
        allocated = set(stacks)
        steps: list[Any] = list(block.prologue)
        for members, arrays in zip(groups, touched):
            steps += self.group_steps(block, members, outside, allocated)
            allocated.update(array for item in members for array in item.writes())
            remaining.subtract(arrays.keys())
            dying = [a for a in arrays if not remaining[a] and a in allocated and a not in kept]
            steps += map(Release, dying)
        last_steps = [
            step for members in last_groups for step in self.group_steps(block, members, outside, allocated)
        ]
        return steps, last_steps, takes

    def group_steps(
        self, block: Block, members: list[Any], outside: set[Array], allocated: set[Array]
    ) -> list[Any]:
        match item := members[0]:
            case Stage():
                return self.launch_steps(block, members, outside, allocated)
            case Call():
                call = dataclasses.replace(item, parameters=list(map(block.resolve, item.parameters)))
                return [*[Allocate(array, product(block.shape(array))) for array in item.results], call]
            case Take():
                return [Allocate(item.target, product(block.shape(item.target)), item.array)]
            case Check() | Read() | Callback():
                return [item]
            case Loop():
                return self.loop_steps(block, item)
            case Open():
                return _open_steps(item)
            case Branch():
                return self.branch_steps(item)
        return []

    def loop_steps(self, block: Block, loop: Loop) -> list[Any]:
        steps: list[Any] = [Assign(n, ZERO) for stack in loop.late_stacks for n in stack.shape[1:]]
        steps += [Allocate(stack, product(block.shape(stack))) for stack in loop.stacks]
        steps += map(Alias, loop.states, loop.initial)
        steps += [Assign(loop.done, ZERO)] * (loop.stop is not None)
        before = self.lift(loop)
        running, _, _ = self.block_steps(before)
        in_one_kernel = sequential_steps(loop, self.new_symbol)
        running += self.repeat_steps(loop) if in_one_kernel is None else in_one_kernel
        return [*steps, Choose(loop.count > 0, [*running, *map(Release, before.results)])]

    def repeat_steps(self, loop: Loop) -> list[Any]:
        body, _, _ = self.block_steps(loop.body, loop.states, loop.stacks)
        limit = self.new_symbol() if loop.stop is None else loop.done
        if loop.stop is not None:
            flag = self.new_symbol()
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

    def branch_steps(self, branch: Branch) -> list[Any]:
        sides = []
        for block, shapes in zip(branch.blocks, branch.shapes):
            steps, _, _ = self.block_steps(block)
            for result, value, shape in zip(branch.results, block.results, shapes):
                steps += [Assign(n, extent) for n, extent in zip(result.shape, shape) if n in branch.symbols]
                steps.append(Alias(result, value))
            sides.append([*steps, *map(Release, _own_results(block))])
        return [Choose(branch.condition, *sides)]


def _own_results(block: Block) -> list[Array]:
    written = {array for item in block.items for array in item.writes()}
    return [array for array in dict.fromkeys(block.results) if array in written]


def _open_steps(item: Open) -> list[Any]:
    fixed: tuple[Expr, ...] = item.stack.shape[1:]
    first = [*map(Assign, fixed, item.row_shape), Allocate(item.stack, item.stack.size)]
    message = "Each step of a loop must give the same shape, but one gave {} and a later one {}."
    is_same = ir.all_of(map(ir.equal, fixed, item.row_shape))
    return [
        Choose(item.counter < 1, first),
        Check(is_same, ValueError, message, (fixed, item.row_shape), item.source),
    ]
