"""Packs the weights of a loop once, in the order in which the matrix product reads them."""

import dataclasses

from graphc.ir import Array
from graphc.ir.expr import walk
from graphc.ir.polynomial import ZERO
from graphc.ir.routines import MatMul, PackMatrix
from graphc.planner.passes.batching import is_row_product
from graphc.planner.work import Call, Loop, Plan


def pack_weights(plan: Plan) -> None:
    """Lets each product whose right operand is the same in all steps of a loop read it packed."""
    for loop in plan.loops():
        packings = _packings(loop) if loop.scalar_steps is None else []
        loop.before.items += packings
        loop.before.results += [packing.results[0] for packing in packings]


def _packings(loop: Loop) -> list[Call]:
    """Changes the products of one loop, and returns the calls that pack."""
    in_body = set(loop.body.items)
    changing = {*loop.states, *[array for item in in_body for array in item.writes()]}
    packings: dict[tuple[object, ...], Call] = {}
    for call in loop.body.items:
        if not isinstance(call, Call) or not is_row_product(call, loop.counter):
            continue
        weights, offset = call.operands[1], call.offsets[1]
        if weights in changing or loop.counter in walk([offset]) or not in_body.isdisjoint(call.after):
            continue
        assert isinstance(call.routine, MatMul)
        matmul = call.routine.map(loop.body.resolve)
        pack = PackMatrix(matmul.columns, matmul.terms, matmul.strides[1].row, matmul.strides[1].column)
        if (key := (weights, offset, *pack.parameters())) not in packings:
            packed = Array([(pack.columns + 15) // 16 * 16, pack.terms + 8], weights.dtype)
            packings[key] = Call(pack, [weights], [offset], [packed], call.origin, after=call.after)
        call.routine = dataclasses.replace(call.routine, variant="packed")
        call.operands[1], call.offsets[1] = packings[key].results[0], ZERO
    return list(packings.values())
