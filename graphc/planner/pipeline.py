"""The planner: one list of passes that take a rewritten graph to a `Program`."""

from collections.abc import Callable, Iterator, Sequence

from graphc.config import config
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import extend_message
from graphc.planner.lowering import lower
from graphc.planner.passes.barriers import place_barriers
from graphc.planner.passes.batching import batch_steps
from graphc.planner.passes.checkpoints import checkpoint
from graphc.planner.passes.fusion import fuse_stages
from graphc.planner.passes.hoisting import hoist
from graphc.planner.passes.in_place import reuse_in_place
from graphc.planner.passes.inlining import inline_single_use, inline_views, unify_extents
from graphc.planner.passes.packing import pack_weights
from graphc.planner.passes.patches import inline_patches
from graphc.planner.passes.reductions import split_reductions
from graphc.planner.passes.row_splitting import split_rows
from graphc.planner.passes.scalar_loops import compile_scalar_loops
from graphc.planner.passes.scheduling import schedule
from graphc.planner.passes.shifts import recompute_shifted
from graphc.planner.passes.short_rows import unroll_short_rows
from graphc.planner.passes.totals import total_by_chunks
from graphc.planner.passes.trimming import trim_stacks
from graphc.planner.program import Program
from graphc.planner.verify import PlanError, verify
from graphc.planner.versions import GENERAL, Version
from graphc.planner.work import Plan

#: A pass changes the plan in place. Its name is that of its function.
Pass = Callable[[Plan], None]

#: These decide what is stored, and what is done outside a loop's steps. They suit any device.
COMMON_PASSES: Sequence[Pass] = (
    unify_extents,
    trim_stacks,
    place_barriers,
    inline_views,
    inline_patches,
    total_by_chunks,
    checkpoint,
    hoist,
    batch_steps,
)
#: The passes for a processor. `backends/cuda/planning.py` has the list for a GPU.
PASSES: Sequence[Pass] = (
    *COMMON_PASSES,
    compile_scalar_loops,
    pack_weights,
    split_rows,
    unroll_short_rows,
    split_reductions,
    inline_single_use,
    recompute_shifted,
    reuse_in_place,
    fuse_stages,
    schedule,
)


def run_passes(
    fgraph: FunctionGraph,
    updated_inputs: Sequence[int],
    passes: Sequence[Pass],
    version: Version = GENERAL,
    loop_megabytes: float | None = None,
) -> Iterator[tuple[str, Plan]]:
    """Yields the plan after lowering and after each pass, with the name of that step.

    The last outputs of `fgraph` are the next values of the inputs at `updated_inputs`.
    """
    plan = lower(fgraph, updated_inputs, version)
    plan.loop_bytes = int(1e6 * (config.loop_megabytes if loop_megabytes is None else loop_megabytes))
    yield _verified("lower", plan)
    for run in passes:
        run(plan)
        yield _verified(run.__name__, plan)


def _verified(name: str, plan: Plan) -> tuple[str, Plan]:
    try:
        if config.verify_plans:
            verify(plan)
    except PlanError as error:
        extend_message(error, f"\nThis is a fault of graphc, found after the pass {name}.")
        raise
    return name, plan


def make_program(
    fgraph: FunctionGraph, updated_inputs: Sequence[int] = (), passes: Sequence[Pass] = PASSES
) -> Program:
    """The program that the passes leave."""
    *_, (_, plan) = run_passes(fgraph, updated_inputs, passes)
    assert plan.program is not None
    return plan.program
