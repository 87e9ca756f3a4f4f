"""Hoisting: takes out of a loop's body what need not be done step by step."""

import dataclasses
from collections.abc import Callable

from graphc import ir
from graphc.ir import Array, Expr, polynomial, product
from graphc.ir.expr import load, walk
from graphc.ir.polynomial import ONE
from graphc.ir.routines import MatMul
from graphc.ir.scalar import rewrite
from graphc.planner.passes.inlining import inline_cheap
from graphc.planner.stages import counters, loops_of, reorder
from graphc.planner.work import AllocateStack, Block, Branch, Call, Callback, Loop, Plan, Stage, Work


def hoist(plan: Plan) -> None:
    """Moves before each loop the work that is the same in all steps, and the products of sequences' rows.

    Hoisted work does not run for a loop of no steps, so it raises no error that the loop would not.
    """
    for loop in plan.loops():
        loop.before = _hoisted(loop)


def _hoisted(loop: Loop) -> Block:
    body = loop.body
    stepwise = _downstream(body, lambda item: _is_bound_to_step(item, loop))
    varying = _downstream(body, lambda item: item in stepwise or _uses(item, loop.counter))
    before = Block(body.prologue, [item for item in body.items if item not in varying], resolve=body.resolve)
    body.prologue, body.items = [], [item for item in body.items if item in varying]
    if loop.stop is None:
        _batch_products(loop, before, varying - stepwise)
        inline_cheap(body, {})
    written = {array for item in before.items for array in item.writes()}
    before.results = [array for array in body.free_reads() if array in written]
    # The body also relies on integers that are read, such as the condition of a branch.
    awaited = frozenset(before.items) & {earlier for item in body.items for earlier in item.after}
    before.items.append(Work(after=awaited, is_needed=True))
    return before


def _is_bound_to_step(item: Work, loop: Loop) -> bool:
    has_effects = isinstance(item, Callback) and item.is_needed
    touches_state = not {*loop.states, *loop.stacks}.isdisjoint([*item.reads(), *item.writes()])
    return has_effects or touches_state or isinstance(item, Loop | Branch | AllocateStack)


def _uses(item: Work, counter: Expr) -> bool:
    """The counter appears only where rows are picked."""
    values = (
        [*item.at, item.value] if isinstance(item, Stage) else item.offsets if isinstance(item, Call) else []
    )
    return counter in walk(values)


def _downstream(block: Block, is_source: Callable[[Work], bool]) -> set[Work]:
    """The sources, all that depends on them, and all that writes the same arrays."""
    found = set(filter(is_source, block.items))
    arrays = {array for item in found for array in item.writes()}
    count = -1
    while count != len(found):
        count = len(found)
        for item in block.items:
            if item in found or not arrays.isdisjoint([*item.reads(), *item.writes()]) or item.after & found:
                found.add(item)
                arrays.update(item.writes())
    return found


def _batch_products(loop: Loop, before: Block, per_row: set[Work]) -> None:
    """Does each product that needs no state for all steps at once, with the stages that feed it."""
    body, counter = loop.body, loop.counter
    in_body = set(body.items)
    writers = {
        array: [item for item in body.items if array in item.writes()]
        for item in per_row
        for array in item.writes()
    }

    def can_batch(item: Work) -> bool:
        is_simple = (isinstance(item, Stage) and item.kind != "patch") or is_row_product(item, counter)
        earlier = [writer for array in item.reads() for writer in writers.get(array, ())]
        return is_simple and in_body.isdisjoint(item.after) and batchable.issuperset(earlier)

    batchable: set[Work] = set()
    for item in body.items:
        if item in per_row and can_batch(item):
            batchable.add(item)
    chosen: set[Work] = set()
    needed: set[Array] = set()
    for item in reversed(body.items):
        if item in batchable and (isinstance(item, Call) or not needed.isdisjoint(item.writes())):
            chosen.add(item)
            needed.update(item.reads())

    count = body.resolve(loop.count)
    stacks: dict[Array, Array] = {}
    items: list[Work] = []
    for item in body.items:
        if item not in chosen:
            items.append(item)
            continue
        (result,) = item.writes()
        stack = stacks[result] = Array((count, *body.shape(result)), result.dtype)
        if isinstance(item, Stage):
            before.items.append(_batched_stage(item, counter, count, stacks))
        elif isinstance(item, Call):
            before.items.append(_batched_product(item, counter, count, stacks))
        # The body reads its row of the stack through a view.
        at = tuple(counters(stack.shape[1:]))
        items.append(Stage("map", result, loops_of(at), at, stack[(counter, *at)]))
    body.items = items


def is_row_product(item: Work, counter: Expr) -> bool:
    """Whether `item` is one matrix product, whose operands move evenly from step to step, if at all."""
    if not isinstance(item, Call) or not (isinstance(item.routine, MatMul) and item.routine.batch is ONE):
        return False
    return all(_slope(offset, counter) is not None for offset in item.offsets)


def _slope(offset: Expr, counter: Expr) -> Expr | None:
    """How far `offset` moves from one step to the next, if always alike."""
    moving, _ = polynomial.split(offset, lambda monomial: counter in walk([monomial]))
    slope = polynomial.exact_quotient(moving, counter)
    return None if slope is None or counter in walk([slope]) else slope


def _batched_stage(stage: Stage, counter: Expr, count: Expr, stacks: dict[Array, Array]) -> Stage:
    step = polynomial.axis(len(stage.axes), count)

    def from_stack(part: Expr) -> Expr:
        if part.op != "load" or part.array not in stacks:
            return part
        stack = stacks[part.array]
        is_flat = len(part.args) != stack.ndim - 1
        indices = (step * product(stack.shape[1:]) + part.args[0],) if is_flat else (step, *part.args)
        return load(stack, indices, part.is_speculative)

    (value,) = rewrite([stage.value], {counter: step}, from_stack)
    batched = Stage(
        stage.kind, stacks[stage.target], (), (step, *stage.at), value, stage.combiner, after=stage.after
    )
    batched.origins = stage.origins
    reorder(batched, [step, *stage.axes])
    return batched


def _batched_product(call: Call, counter: Expr, count: Expr, stacks: dict[Array, Array]) -> Call:
    """The steps become the product's batch. The routine joins them into one matrix where strides allow."""
    assert isinstance(call.routine, MatMul)
    all_strides, operands, offsets = [], [], []
    for strides, operand, offset in zip(call.routine.strides, call.operands, call.offsets):
        slope = _slope(offset, counter)
        assert slope is not None
        row_size = product(stacks[operand].shape[1:]) if operand in stacks else ir.index(0)
        all_strides.append(strides._replace(batch=slope + row_size))
        operands.append(stacks.get(operand, operand))
        offsets.append(offset - slope * counter)
    routine = dataclasses.replace(call.routine, batch=count, strides=tuple(all_strides))
    return Call(
        routine,
        operands,
        offsets,
        [stacks[call.results[0]]],
        call.origin,
        after=call.after,
        origins=call.origins,
    )
