"""The planner for a GPU. All but the forming of kernels is the host's."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Collection, Sequence

from graphc import ir
from graphc.backends.cuda.kernels.building import GridStore, launch_of
from graphc.backends.cuda.kernels.fusion import Fused, form_kernels
from graphc.backends.cuda.kernels.scatter import order_stores
from graphc.backends.cuda.kernels.teams import reductions_to_folds, unnest
from graphc.ir import Array, Expr
from graphc.ir.polynomial import TRUE
from graphc.planner.passes.fusion import fuse_stages
from graphc.planner.passes.in_place import reuse_in_place
from graphc.planner.passes.inlining import inline_single_use
from graphc.planner.passes.scalar_loops import compile_scalar_loops
from graphc.planner.passes.scheduling import schedule
from graphc.planner.pipeline import COMMON_PASSES, Pass
from graphc.planner.program import Allocate, Choose, DeviceLaunch, Launch, Step, replace_steps
from graphc.planner.work import Block, Plan, Stage

#: One team for each row would leave the GPU idle if there are fewer rows than these, and longer ones.
FEW_ROWS, LONG_ROW = 256, 1 << 15


def schedule_for_gpu(plan: Plan) -> None:
    """Makes the program, in which a `DeviceLaunch` runs each kernel."""
    schedule(plan, _launch_steps)
    assert plan.program is not None
    plan.program.steps = replace_steps(plan.program.steps, _sequential_run)


#: A GPU needs no tiles, packing or partial results. Its reductions are folds that teams of threads share.
GPU_PASSES: Sequence[Pass] = (
    *COMMON_PASSES,
    compile_scalar_loops,
    inline_single_use,
    reductions_to_folds,
    order_stores,
    reuse_in_place,
    fuse_stages,
    schedule_for_gpu,
)


def _launch_steps(
    plan: Plan, block: Block, stages: Sequence[Stage], shared: Collection[Array], allocated: Collection[Array]
) -> list[Step]:
    kernels = form_kernels(stages, in_passes=True)
    steps = _steps(block, kernels, shared, allocated)
    fills_gpu = ir.all_of(_fills_gpu(kernel) for kernel in kernels if kernel.has_passes)
    if fills_gpu is TRUE:
        return steps
    apart = _steps(block, form_kernels(stages, in_passes=False), shared, allocated)
    for step in apart:
        if isinstance(step, DeviceLaunch):
            step.is_rare = True
    return [Choose(fills_gpu, steps, apart)]


def _fills_gpu(kernel: Fused) -> Expr:
    loops = [unnest(fold)[0] for fold in kernel.folds] + [s.axes[len(kernel.rows) :] for s in kernel.members]
    rows, *lengths = (ir.product(axis.extent for axis in axes) for axes in [kernel.rows, *loops])
    return (rows >= FEW_ROWS) | (functools.reduce(ir.maximum, dict.fromkeys(lengths)) <= LONG_ROW)


def _steps(
    block: Block, kernels: list[Fused], shared: Collection[Array], allocated: Collection[Array]
) -> list[Step]:
    users = Counter(a for k in kernels for a in {a for s in k.members for a in [s.target, *s.reads()]})
    patched = {stage.target for kernel in kernels for stage in kernel.members if stage.kind != "map"}
    stored = patched | {array for array, count in users.items() if count > 1 or array in shared}
    steps: list[Step] = []
    made: set[Array] = set()
    for kernel in kernels:
        targets = [stage.target for stage in kernel.members if stage.target in stored]
        fresh = [array for array in dict.fromkeys(targets) if array not in allocated and array not in made]
        made.update(fresh)
        steps += [Allocate(array, ir.product(block.shape(array))) for array in fresh]
        if targets:
            steps.append(launch_of(block, kernel, stored))
    return steps


def _sequential_run(step: Step) -> list[Step]:
    """The planner makes a `Launch` only for a loop that is a single kernel."""
    if not isinstance(step, Launch):
        return [step]
    (use,) = step.kernels
    stores = tuple(GridStore(s.target, s.offset, s.value, s.combiner, False) for s in use.kernel.stores)
    arrays = [view.array for view in use.views]
    return [
        DeviceLaunch(
            dataclasses.replace(use.kernel, stores=stores), arrays, tuple(use.parameters), use.origins
        )
    ]
