"""Makes one kernel of a loop whose body works on scalars alone. Its states then stay in registers."""

import dataclasses
from collections.abc import Callable
from typing import Any

from graphc import ir
from graphc.backends.kernel import make_kernel
from graphc.backends.program import Alias, Allocate, Assign, Choose, KernelUse, Launch, Release, Repeat, View
from graphc.backends.work import Loop, Read, Stage, sources_of
from graphc.ir import Array, Expr, polynomial
from graphc.ir.array import OBJECT
from graphc.ir.expr import node
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.scalar import rewrite

#: The kernel returns after this many steps, so that Ctrl-C gets through.
STEPS_AT_A_TIME = 1 << 16
MOST_STAGES = 500


def is_scalar(loop: Loop) -> bool:
    """Whether each state and each value of the body is a single element."""

    def is_single(array: Array) -> bool:
        return array.dtype != OBJECT and array.size is ONE

    def is_plain(item: Any) -> bool:
        if not isinstance(item, Stage) or item.axes:
            return False
        return item.target in loop.stacks or (item.kind == "map" and is_single(item.target))

    items = loop.body.items
    return len(items) <= MOST_STAGES and all(map(is_plain, items)) and all(map(is_single, loop.states))


def scalar_loop_steps(loop: Loop, new_symbol: Callable[[], Expr]) -> list[Any]:
    """The steps that run a loop for which `is_scalar` holds. The states have their first values already."""
    turn, turns = new_symbol(), new_symbol()
    first = turn * STEPS_AT_A_TIME
    length = ir.minimum(loop.count - first, STEPS_AT_A_TIME)
    step = polynomial.axis(0, length)

    def carried(part: Expr) -> Expr:
        # As a load at the step's number, a state counts as changing with the loop.
        is_state = part.op == "load" and part.attr[0] in loop.states
        return node("load", part.dtype, (step,), (part.attr[0], False)) if is_state else part

    def stored(target: Array, source: Array) -> Stage:
        value = node("load", source.dtype, (ZERO,), (source, False))
        return Stage("patch", target, (), (ZERO,) * target.ndim, value)

    stages = [item for item in loop.body.items if isinstance(item, Stage)]
    stages += map(stored, loop.states, loop.body.results)
    flag, taken = Array((), "bool"), Array((), "int64")
    if loop.stop is not None:
        stages += [stored(flag, loop.stop), Stage("patch", taken, (), (), ir.cast(loop.counter + 1, "int64"))]
    memo = {loop.counter: first + step}
    for position, stage in enumerate(stages):
        *at, value = rewrite([*stage.at, stage.value], memo, carried)
        stages[position] = dataclasses.replace(stage, axes=(step,), at=tuple(at), value=value)
    kernel, arrays, parameters = make_kernel(loop.body, stages, {*loop.states, *loop.stacks, flag, taken})
    names = dict(zip(arrays, kernel.operands))
    kernel = dataclasses.replace(kernel, carried=tuple(names[s] for s in loop.states), stop=names.get(flag))

    whole = ir.index(STEPS_AT_A_TIME)
    body: list[Any] = [
        Launch(
            length,
            whole,
            whole,
            [],
            [KernelUse(kernel, list(map(View, arrays)), parameters, ONE, sources_of(stages))],
        )
    ]
    steps: list[Any] = [Assign(turns, (loop.count + STEPS_AT_A_TIME - 1) // STEPS_AT_A_TIME)]
    for state in loop.states:
        spare = Array((), state.dtype)
        steps += [Alias(spare, state), Release(state), Allocate(state, ONE, spare), Release(spare)]
    if loop.stop is None:
        return [*steps, Repeat(turn, turns, body)]
    has_stopped = new_symbol()
    body += [
        Read(has_stopped, flag, 0),
        Read(loop.done, taken, 0),
        Choose(has_stopped > 0, [Assign(turns, ZERO)]),
    ]
    return [
        *steps,
        Allocate(flag, ONE),
        Allocate(taken, ONE),
        Repeat(turn, turns, body),
        Release(flag),
        Release(taken),
    ]
