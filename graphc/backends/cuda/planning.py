"""The planner for a GPU. All but the forming of kernels is the host's."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graphc import ir
from graphc.backends.cuda.kernels.building import GridStore, Run, run_of
from graphc.backends.cuda.kernels.fusion import Fused, fuse_stages
from graphc.backends.cuda.kernels.scatter import order_stores
from graphc.backends.cuda.kernels.teams import reductions_to_folds, unnest
from graphc.graph.fgraph import FunctionGraph
from graphc.ir import Array, Expr
from graphc.ir.polynomial import TRUE
from graphc.planner.passes.inlining import inline_single_use
from graphc.planner.pipeline import Planner, plan
from graphc.planner.program import Allocate, Choose, Launch, Program, Repeat
from graphc.planner.work import Block, Stage

#: One team for each row would leave the GPU idle if there are fewer rows than these, and longer ones.
FEW_ROWS, LONG_ROW = 256, 1 << 15


def plan_for_gpu(fgraph: FunctionGraph, updated_inputs: Sequence[int]) -> Program:
    """The program for `fgraph`, in which a `Run` launches each kernel."""
    program = plan(fgraph, updated_inputs, _GpuPlanner)
    return dataclasses.replace(program, steps=replace_steps(program.steps, _sequential_run))


class _GpuPlanner(Planner):
    def fuse(self, block: Block) -> None:
        inline_single_use(block)
        reductions_to_folds(block)
        order_stores(block)

    def launch_steps(
        self, block: Block, stages: list[Stage], outside: set[Array], allocated: set[Array]
    ) -> list[Any]:
        kernels = fuse_stages(stages, in_passes=True)
        steps = _steps(block, kernels, outside, allocated)
        fills_gpu = ir.all_of(_fills_gpu(kernel) for kernel in kernels if kernel.has_passes)
        if fills_gpu is TRUE:
            return steps
        apart = _steps(block, fuse_stages(stages, in_passes=False), outside, allocated)
        for step in apart:
            if isinstance(step, Run):
                step.is_rare = True
        return [Choose(fills_gpu, steps, apart)]


def _fills_gpu(kernel: Fused) -> Expr:
    loops = [unnest(fold)[0] for fold in kernel.folds] + [s.axes[len(kernel.rows) :] for s in kernel.members]
    rows, *lengths = (ir.product(axis.args[0] for axis in axes) for axes in [kernel.rows, *loops])
    return (rows >= FEW_ROWS) | (functools.reduce(ir.maximum, dict.fromkeys(lengths)) <= LONG_ROW)


def _steps(block: Block, kernels: list[Fused], outside: set[Array], allocated: set[Array]) -> list[Any]:
    users = Counter(a for k in kernels for a in {a for s in k.members for a in [s.target, *s.reads()]})
    patched = {stage.target for kernel in kernels for stage in kernel.members if stage.kind != "map"}
    stored = patched | {array for array, count in users.items() if count > 1 or array in outside}
    steps: list[Any] = []
    made: set[Array] = set()
    for kernel in kernels:
        targets = [stage.target for stage in kernel.members if stage.target in stored]
        fresh = [array for array in dict.fromkeys(targets) if array not in allocated and array not in made]
        made.update(fresh)
        steps += [Allocate(array, ir.product(block.shape(array))) for array in fresh]
        steps += [run_of(block, kernel, stored)] if targets else []
    return steps


def _sequential_run(step: Any) -> list[Any]:
    """The planner makes a `Launch` only for a loop that is a single kernel."""
    if not isinstance(step, Launch):
        return [step]
    (use,) = step.kernels
    stores = tuple(GridStore(s.target, s.offset, s.value, s.combiner, False) for s in use.kernel.stores)
    arrays = [view.array for view in use.views]
    return [Run(dataclasses.replace(use.kernel, stores=stores), arrays, tuple(use.parameters), use.sources)]


def all_steps(steps: Sequence[Any]) -> Iterator[Any]:
    """The steps, and those within loops and branches."""
    for step in steps:
        yield step
        if isinstance(step, Repeat | Choose):
            yield from all_steps(step.body if isinstance(step, Repeat) else step.if_true + step.if_false)


def replace_steps(steps: Sequence[Any], replacement: Callable[[Any], list[Any]]) -> list[Any]:
    """New steps, with `replacement(step)` for each one that holds no others."""
    found: list[Any] = []
    for step in steps:
        if isinstance(step, Repeat):
            found.append(dataclasses.replace(step, body=replace_steps(step.body, replacement)))
        elif isinstance(step, Choose):
            sides = (replace_steps(side, replacement) for side in (step.if_true, step.if_false))
            found.append(Choose(step.condition, *sides))
        else:
            found += replacement(step)
    return found
