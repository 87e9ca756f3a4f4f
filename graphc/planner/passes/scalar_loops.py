"""Makes one kernel of a loop whose body works on a few scalars. Its states then stay in registers."""

import dataclasses

from graphc import ir
from graphc.ir import Array, Expr, polynomial
from graphc.ir.expr import load
from graphc.ir.polynomial import FALSE, ONE, TRUE, ZERO
from graphc.planner.kernel import make_kernel
from graphc.planner.program import Alias, Allocate, Choose, KernelUse, Launch, Release, Step, View
from graphc.planner.unrolling import CannotUnroll, Unroller, unrolled_cost
from graphc.planner.versions import UnusualData
from graphc.planner.work import (
    Assign,
    Block,
    Branch,
    Call,
    Check,
    Loop,
    NodeOrigin,
    Plan,
    Read,
    Stage,
    Work,
    origins_of,
)

#: A body is unrolled if it has no more operations than the first, plus the others for each stage and call
#: that it saves. Beyond that, vectors gain more than a single kernel does.
SPARE_OPERATIONS, OPERATIONS_PER_STAGE, OPERATIONS_PER_CALL = 1200, 40, 300
#: Beyond this, the C compiler takes too long.
MAX_OPERATIONS = 12_000


def compile_scalar_loops(plan: Plan) -> None:
    """Makes one sequential kernel of each loop whose body can be unrolled into a few scalar operations."""
    for loop in plan.loops():
        position = polynomial.axis(0, loop.end - loop.first)
        try:
            loop.scalar_steps = _steps(plan, loop, position, _UnrolledBody(plan, loop, position))
        except CannotUnroll:
            continue


class _UnrolledBody(Unroller):
    """One run of a loop's body as scalar expressions. `position` is the counter of the kernel that runs it.

    Element `k` of a state is a load at `position + k`, which makes it count as changing with the loop.
    """

    def __init__(self, plan: Plan, loop: Loop, position: Expr) -> None:
        super().__init__((), plan.may_retry)
        body = loop.body
        work = [*body.items, *[item for each in body.items for side in each.blocks() for item in side.items]]
        saved = sum(OPERATIONS_PER_CALL if isinstance(item, Call) else OPERATIONS_PER_STAGE for item in work)
        if sum(map(unrolled_cost, work)) > min(SPARE_OPERATIONS + saved, MAX_OPERATIONS):
            raise CannotUnroll
        #: The body's checks, and the condition that they all hold.
        self.checks: list[Check] = []
        self.is_valid = TRUE
        #: The value of each symbol that the body reads from an array.
        self.reads: dict[Expr, Expr] = {}
        self.symbols[loop.counter] = loop.first + position
        # Work goes on after a check has failed, and on both sides of a branch.
        self.is_speculative = any(isinstance(item, Check | Branch) for item in body.items)
        for state in loop.states:
            self.elements[state] = [load(state, [position + k]) for k in range(self.size(body, state))]
        for item in body.items:
            self._run(body, item)

    def _run(self, block: Block, item: Work) -> None:
        match item:
            case Stage():
                self.run_stage(block, item, is_kept=item.target not in block.stacks)
            case Call():
                self.run_call(block, item)
            case Read() if item.array.dtype != "uint64":
                value = ir.index(self.element(item.array, ir.index(item.offset)))
                self.symbols[item.symbol] = self.reads[item.symbol] = value
            case Check():
                self.checks.append(item)
                self.is_valid &= self.value(block, item.condition, {})
            case Branch():
                self._run_branch(block, item)
            case _ if type(item) is not Work:
                raise CannotUnroll

    def _run_branch(self, block: Block, branch: Branch) -> None:
        """Both sides are computed, which is safe if neither checks anything."""
        for side in branch.sides:
            if side.prologue or not all(isinstance(item, Stage) for item in side.items):
                raise CannotUnroll
            for item in side.items:
                self._run(side, item)
        condition = self.value(block, branch.condition, {})
        for result, *sides in zip(branch.results, *[side.results for side in branch.sides]):
            choices = [[self.element(x, ir.index(k)) for x in sides] for k in range(self.size(block, result))]
            self.elements[result] = [ir.select(condition, *pair) for pair in choices]


def _steps(plan: Plan, loop: Loop, position: Expr, step: _UnrolledBody) -> list[Step]:
    """The steps that run a chunk of a loop as one kernel."""
    stores = [(stage.target, offset, value) for stage, offset, value in step.stores]
    for state, result in zip(loop.states, loop.body.results):
        offsets = map(ir.index, range(step.size(loop.body, state)))
        stores += [(state, offset, step.element(result, offset)) for offset in offsets]

    # The kernel stops early if asked to, or if a check fails. It then leaves what the program needs to know,
    # and the program itself makes the checks of that step again, to raise their errors.
    reported, checks = dict(step.reads) if step.checks else {}, list[Step](step.checks)
    stops = ~step.is_valid | ~step.is_usual
    if step.is_usual is not TRUE:
        reported[is_usual := plan.new_symbol()] = step.is_usual
        checks.insert(0, Check(is_usual > 0, UnusualData, "", (), NodeOrigin("", None)))
    if loop.stop is not None:
        stops |= ir.cast(step.element(loop.stop, ZERO), "bool")
        reported[has_stopped := plan.new_symbol()] = stops
        reported[steps_taken := plan.new_symbol()] = loop.first + position + 1
        checks.append(Choose(has_stopped > 0, [Assign(loop.done, steps_taken)]))
    reports, stop = {symbol: Array((), "int64") for symbol in reported}, Array((), "bool")
    stores += [(reports[symbol], ZERO, ir.cast(value, "int64")) for symbol, value in reported.items()]
    flags = [] if stops is FALSE else [stop]
    stores += [(flag, ZERO, stops) for flag in flags]
    if not stores:
        return []

    steps: list[Step] = [Allocate(report, ONE) for report in [*reports.values(), *flags]]
    for state in loop.states:
        # The kernel changes a state in place, so that must be memory of its own.
        spare, size = Array((), state.dtype), ir.index(step.size(loop.body, state))
        steps += [Alias(spare, state), Release(state), Allocate(state, size, spare), Release(spare)]
    steps.append(_launch(loop, position, stores, stop))
    steps += [Read(symbol, report, 0) for symbol, report in reports.items()]
    return [*steps, *checks, *map(Release, [*reports.values(), *flags])]


def _launch(loop: Loop, position: Expr, stores: list[tuple[Array, Expr, Expr]], stop: Array) -> Launch:
    stages = [Stage("patch", target, (position,), (offset,), value) for target, offset, value in stores]
    kernel, arrays, parameters = make_kernel(loop.body, stages, {stage.target for stage in stages})
    names = dict(zip(arrays, kernel.operands))
    carried = tuple(names[state] for state in loop.states if state in names)
    kernel = dataclasses.replace(kernel, carried=carried, stop=names.get(stop))
    use = KernelUse(kernel, list(map(View, arrays)), parameters, ONE, origins_of(loop.body.items))
    return Launch(position.extent, position.extent, position.extent, [], [use])
