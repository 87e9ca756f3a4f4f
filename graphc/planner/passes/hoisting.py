"""Hoisting: takes out of a loop's body what is the same in all steps."""

from collections.abc import Collection

from graphc.ir import Expr
from graphc.ir.expr import walk
from graphc.planner.grouping import downstream
from graphc.planner.passes.steady_parts import split_steady_parts
from graphc.planner.work import AllocateStack, Block, Branch, Call, Callback, Loop, Plan, Stage, Work


def hoist(plan: Plan) -> None:
    """Moves that work before each loop.

    It does not run for a loop of no steps, so it raises no error that the loop would not.
    """
    for loop in plan.loops():
        body = loop.body
        split_steady_parts(body, _varying(loop), [loop.counter, *loop.states, *body.stacks], _is_bounded)
        varying = _varying(loop)
        before = Block(
            body.prologue, [item for item in body.items if item not in varying], resolve=body.resolve
        )
        body.prologue, body.items = [], [item for item in body.items if item in varying]
        written = {array for item in before.items for array in item.writes()}
        before.results = [array for array in body.free_reads() if array in written]
        # The body also relies on integers that are read, such as the condition of a branch.
        awaited = frozenset(before.items) & {earlier for item in body.items for earlier in item.after}
        before.items.append(Work(after=awaited, is_needed=True))
        loop.before = before


def _is_bounded(part: Stage) -> bool:
    """Whether a part is no larger than an array that it reads, so that keeping it takes little memory."""
    return bool(part.axes) and any(read.axes == set(part.axes) for read in part.loads())


def _varying(loop: Loop) -> Collection[Work]:
    return downstream(loop.body.items, lambda item: _varies(item, loop))


def _varies(item: Work, loop: Loop) -> bool:
    has_effects = isinstance(item, Callback) and item.is_needed
    touches_state = not {*loop.states, *loop.body.stacks}.isdisjoint([*item.reads(), *item.writes()])
    if has_effects or touches_state or isinstance(item, Loop | Branch | AllocateStack):
        return True
    # The counter appears only where rows are picked.
    values: list[Expr] = item.offsets if isinstance(item, Call) else []
    return loop.counter in walk([*item.at, item.value] if isinstance(item, Stage) else values)
