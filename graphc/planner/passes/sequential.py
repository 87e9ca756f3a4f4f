"""Makes one kernel of a loop whose body works on a few scalars. Its states then stay in registers."""

import dataclasses
from collections.abc import Callable
from typing import Any

from graphc import ir
from graphc.ir import Array, Expr, polynomial
from graphc.ir.polynomial import FALSE, ONE, ZERO
from graphc.planner.kernel import make_kernel
from graphc.planner.passes.unrolling import NotTiny, Step
from graphc.planner.program import Alias, Allocate, Assign, Choose, KernelUse, Launch, Release, Repeat, View
from graphc.planner.work import Loop, Read, Stage, sources_of

#: The kernel returns after this many steps, so that Ctrl-C gets through.
STEPS_AT_A_TIME = 1 << 16


def sequential_steps(loop: Loop, new_symbol: Callable[[], Expr]) -> list[Any] | None:
    """The steps that run a loop from its first states as one kernel, or None if its body is too large."""
    turn, turns = new_symbol(), new_symbol()
    first = turn * STEPS_AT_A_TIME
    position = polynomial.axis(0, ir.minimum(loop.count - first, STEPS_AT_A_TIME))
    try:
        step = Step(loop, position, first + position)
    except NotTiny:
        return None
    stores = list(step.stores)
    for state, result in zip(loop.states, loop.body.results):
        stores += [
            (state, offset, step.element(result, offset)) for offset in map(ir.index, range(step.size(state)))
        ]

    # The kernel stops early if asked to, or if a check fails. It then leaves what the program needs to know,
    # and the program itself makes the checks of that step again, to raise their errors.
    stops = ~step.is_valid | (FALSE if loop.stop is None else ir.cast(step.element(loop.stop, ZERO), "bool"))
    has_stopped, told = new_symbol(), dict(step.reads) if step.checks else {}
    told |= {} if loop.stop is None else {loop.done: first + position + 1}
    notes = {symbol: Array((), "int64") for symbol in told}
    stores += [(notes[symbol], ZERO, ir.cast(value, "int64")) for symbol, value in told.items()]
    if loop.stop is not None or step.checks:
        notes[has_stopped] = Array((), "bool")
        stores.append((notes[has_stopped], ZERO, stops))
    if not stores:
        return []
    body = [_launch(loop, position, stores, notes.get(has_stopped))]
    body += [*[Read(symbol, note, 0) for symbol, note in notes.items()], *step.checks]
    body += [Choose(has_stopped > 0, [Assign(turns, ZERO)])] * (has_stopped in notes)

    steps: list[Any] = [Allocate(note, ONE) for note in notes.values()]
    for state in loop.states:
        # The kernel changes a state where it lies, so that must be memory of its own.
        spare, size = Array((), state.dtype), ir.index(step.size(state))
        steps += [Alias(spare, state), Release(state), Allocate(state, size, spare), Release(spare)]
    count = (loop.count + STEPS_AT_A_TIME - 1) // STEPS_AT_A_TIME
    return [*steps, Assign(turns, count), Repeat(turn, turns, body), *map(Release, notes.values())]


def _launch(loop: Loop, position: Expr, stores: list[tuple[Array, Expr, Expr]], stop: Array | None) -> Any:
    stages = [Stage("patch", target, (position,), (offset,), value) for target, offset, value in stores]
    kernel, arrays, parameters = make_kernel(loop.body, stages, {stage.target for stage in stages})
    names = dict(zip(arrays, kernel.operands))
    carried = tuple(names[state] for state in loop.states if state in names)
    kernel = dataclasses.replace(kernel, carried=carried, stop=names[stop] if stop else None)
    use = KernelUse(kernel, list(map(View, arrays)), parameters, ONE, sources_of(loop.body.items))
    whole = ir.index(STEPS_AT_A_TIME)
    return Launch(position.args[0], whole, whole, [], [use])
