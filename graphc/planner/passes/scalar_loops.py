"""Makes one kernel of a loop whose body works on a few scalars. Its states then stay in registers."""

import dataclasses
from collections.abc import Callable

from graphc import ir
from graphc.ir import Array, Expr, polynomial
from graphc.ir.polynomial import FALSE, ONE, ZERO
from graphc.planner.kernel import make_kernel
from graphc.planner.program import (
    Alias,
    Allocate,
    Choose,
    KernelUse,
    Launch,
    Release,
    Step,
    View,
)
from graphc.planner.unrolling import CannotUnroll, UnrolledBody
from graphc.planner.work import Assign, Loop, Plan, Read, Stage, origins_of


def compile_scalar_loops(plan: Plan) -> None:
    """Makes one sequential kernel of each loop whose body can be unrolled into a few scalar operations."""
    for loop in plan.loops():
        loop.scalar_steps = _steps(loop, plan.new_symbol)


def _steps(loop: Loop, new_symbol: Callable[[], Expr]) -> list[Step] | None:
    """The steps that run a chunk of a loop as one kernel, or None if its body is too large."""
    first, position = loop.first, polynomial.axis(0, loop.end - loop.first)
    try:
        step = UnrolledBody(loop, position, first + position)
    except CannotUnroll:
        return None
    stores = list(step.stores)
    for state, result in zip(loop.states, loop.body.results):
        stores += [
            (state, offset, step.element(result, offset)) for offset in map(ir.index, range(step.size(state)))
        ]

    # The kernel stops early if asked to, or if a check fails. It then leaves what the program needs to know,
    # and the program itself makes the checks of that step again, to raise their errors.
    stops = ~step.is_valid | (FALSE if loop.stop is None else ir.cast(step.element(loop.stop, ZERO), "bool"))
    has_stopped, steps_taken, reported = new_symbol(), new_symbol(), dict(step.reads) if step.checks else {}
    if loop.stop is not None:
        reported[steps_taken] = first + position + 1
    reports = {symbol: Array((), "int64") for symbol in reported}
    stores += [(reports[symbol], ZERO, ir.cast(value, "int64")) for symbol, value in reported.items()]
    if loop.stop is not None or step.checks:
        reports[has_stopped] = Array((), "bool")
        stores.append((reports[has_stopped], ZERO, stops))
    if not stores:
        return []
    body: list[Step] = [_launch(loop, position, stores, reports.get(has_stopped))]
    body += [*[Read(symbol, report, 0) for symbol, report in reports.items()], *step.checks]
    if loop.stop is not None:
        body.append(Choose(has_stopped > 0, [Assign(loop.done, steps_taken)]))

    steps: list[Step] = [Allocate(report, ONE) for report in reports.values()]
    for state in loop.states:
        # The kernel changes a state in place, so that must be memory of its own.
        spare, size = Array((), state.dtype), ir.index(step.size(state))
        steps += [Alias(spare, state), Release(state), Allocate(state, size, spare), Release(spare)]
    return [*steps, *body, *map(Release, reports.values())]


def _launch(loop: Loop, position: Expr, stores: list[tuple[Array, Expr, Expr]], stop: Array | None) -> Launch:
    stages = [Stage("patch", target, (position,), (offset,), value) for target, offset, value in stores]
    kernel, arrays, parameters = make_kernel(loop.body, stages, {stage.target for stage in stages})
    names = dict(zip(arrays, kernel.operands))
    carried = tuple(names[state] for state in loop.states if state in names)
    kernel = dataclasses.replace(kernel, carried=carried, stop=names[stop] if stop else None)
    use = KernelUse(kernel, list(map(View, arrays)), parameters, ONE, origins_of(loop.body.items))
    return Launch(position.extent, position.extent, position.extent, [], [use])
