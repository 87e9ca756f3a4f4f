"""Hoisting: takes out of a loop's body what need not be done step by step."""

import dataclasses

from graphc import ir
from graphc.ir import Array, Expr, polynomial, product
from graphc.ir.expr import load, walk
from graphc.ir.polynomial import ONE
from graphc.ir.routines import MatMul
from graphc.ir.scalar import rewrite
from graphc.planner.grouping import downstream
from graphc.planner.passes.inlining import inline_cheap
from graphc.planner.rows import row_bytes
from graphc.planner.stages import counters, loops_of, reorder
from graphc.planner.work import AllocateStack, Block, Branch, Call, Callback, Loop, Plan, Stage, Work


def hoist(plan: Plan) -> None:
    """Moves before each loop the work that is the same in all steps, and the products of sequences' rows.

    Hoisted work does not run for a loop of no steps, so it raises no error that the loop would not. The
    products are made for a chunk of steps at a time, so their memory is bounded.
    """
    for loop in plan.loops():
        loop.before = _hoisted(loop)


def _hoisted(loop: Loop) -> Block:
    body = loop.body
    stepwise = downstream(body.items, lambda item: _is_bound_to_step(item, loop))
    varying = downstream(body.items, lambda item: item in stepwise or _uses(item, loop.counter))
    before = Block(body.prologue, [item for item in body.items if item not in varying], resolve=body.resolve)
    body.prologue, body.items = [], [item for item in body.items if item in varying]
    if loop.stop is None:
        _batch_products(loop, varying - stepwise)
        inline_cheap(body, {})
    read = body.free_reads()
    for block in loop.batch, before:
        written = {array for item in block.items for array in item.writes()}
        block.results = [array for array in read if array in written]
        read = list(dict.fromkeys(read + block.free_reads()))
    # The body also relies on integers that are read, such as the condition of a branch.
    awaited = frozenset(before.items) & {
        earlier for item in body.items + loop.batch.items for earlier in item.after
    }
    before.items.append(Work(after=awaited, is_needed=True))
    return before


def _is_bound_to_step(item: Work, loop: Loop) -> bool:
    has_effects = isinstance(item, Callback) and item.is_needed
    touches_state = not {*loop.states, *loop.body.stacks}.isdisjoint([*item.reads(), *item.writes()])
    return has_effects or touches_state or isinstance(item, Loop | Branch | AllocateStack)


def _uses(item: Work, counter: Expr) -> bool:
    """The counter appears only where rows are picked."""
    values = (
        [*item.at, item.value] if isinstance(item, Stage) else item.offsets if isinstance(item, Call) else []
    )
    return counter in walk(values)


def _batch_products(loop: Loop, per_row: set[Work]) -> None:
    """Does each product that needs no state for a chunk of steps at once, with the stages that feed it."""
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

    count, loop.batch.resolve = loop.end - loop.first, body.resolve
    stacks: dict[Array, Array] = {}
    items: list[Work] = []
    for item in body.items:
        if item not in chosen:
            items.append(item)
            continue
        (result,) = item.writes()
        stack = stacks[result] = Array((count, *body.shape(result)), result.dtype)
        if isinstance(item, Stage):
            loop.batch.items.append(_batched_stage(item, loop, stacks))
        elif isinstance(item, Call):
            loop.batch.items.append(_batched_product(item, loop, stacks))
        # The body reads its row of the stack through a view.
        at = tuple(counters(stack.shape[1:]))
        items.append(
            Stage("map", result, loops_of(at), at, stack[(counter - loop.first, *at)], origins=item.origins)
        )
    body.items, loop.step_bytes = items, loop.step_bytes + row_bytes(body, stacks.values())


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


def _batched_stage(stage: Stage, loop: Loop, stacks: dict[Array, Array]) -> Stage:
    step = polynomial.axis(len(stage.axes), loop.end - loop.first)

    def from_stack(part: Expr) -> Expr:
        if part.op != "load" or part.array not in stacks:
            return part
        stack = stacks[part.array]
        is_flat = len(part.args) != stack.ndim - 1
        indices = (step * product(stack.shape[1:]) + part.args[0],) if is_flat else (step, *part.args)
        return load(stack, indices, part.is_speculative)

    (value,) = rewrite([stage.value], {loop.counter: loop.first + step}, from_stack)
    batched = Stage(
        stage.kind, stacks[stage.target], (), (step, *stage.at), value, stage.combiner, after=stage.after
    )
    batched.origins = stage.origins
    reorder(batched, [step, *stage.axes])
    return batched


def _batched_product(call: Call, loop: Loop, stacks: dict[Array, Array]) -> Call:
    """The steps become the product's batch. The routine joins them into one matrix where strides allow."""
    assert isinstance(call.routine, MatMul)
    all_strides, operands, offsets = [], [], []
    for strides, operand, offset in zip(call.routine.strides, call.operands, call.offsets):
        slope = _slope(offset, loop.counter)
        assert slope is not None
        row_size = product(stacks[operand].shape[1:]) if operand in stacks else ir.index(0)
        all_strides.append(strides._replace(batch=slope + row_size))
        operands.append(stacks.get(operand, operand))
        offsets.append(offset + slope * (loop.first - loop.counter))
    routine = dataclasses.replace(call.routine, batch=loop.end - loop.first, strides=tuple(all_strides))
    results = [stacks[call.results[0]]]
    return dataclasses.replace(call, routine=routine, operands=operands, offsets=offsets, results=results)
