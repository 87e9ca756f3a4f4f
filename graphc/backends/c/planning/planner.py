"""What only the C runtime can do with a loop: pack its weights once, and give each thread some rows."""

from collections.abc import Sequence
from typing import Any

from graphc.backends.c.planning.row_splitting import split_rows
from graphc.graph.fgraph import FunctionGraph
from graphc.ir import Array, product
from graphc.ir.expr import walk
from graphc.ir.polynomial import ZERO
from graphc.planner.passes.hoisting import is_row_product, lift_out
from graphc.planner.pipeline import Planner, plan
from graphc.planner.program import Alias, Allocate, Assign, Program, Release, Repeat
from graphc.planner.work import Block, Call, Loop


def plan_for_c(fgraph: FunctionGraph, updated_inputs: Sequence[int]) -> Program:
    """The program that the C runtime runs for `fgraph`."""
    return plan(fgraph, updated_inputs, RuntimePlanner)


class RuntimePlanner(Planner):
    """Plans for the interpreter of runtime/."""

    def lift(self, loop: Loop) -> Block:
        before = lift_out(loop)
        packings = _pack_weights(loop)
        before.items += packings
        before.results += [packing.results[0] for packing in packings]
        return before

    def repeat_steps(self, loop: Loop) -> list[Any]:
        split = split_rows(loop, self.threads, self.new_symbol)
        if split is None:
            return super().repeat_steps(loop)
        enter, _, _ = self.block_steps(split.enter)
        leave, _, _ = self.block_steps(split.leave, stacks=split.finals)
        piece = [*enter, *super().repeat_steps(split.loop), *leave, *map(Release, split.loop.states)]
        return [
            *[Allocate(final, product(loop.body.shape(final))) for final in split.finals],
            Assign(split.piece_rows, split.rows_wanted),
            Repeat(split.piece, split.pieces, piece, is_parallel=True),
            *map(Alias, loop.states, split.finals),
            *map(Release, split.finals),
        ]


def _pack_weights(loop: Loop) -> list[Call]:
    """Lets each product whose right operand all steps share read it packed. Returns the calls that pack."""
    in_body = set(loop.body.items)
    changing = {*loop.states, *[array for item in in_body for array in item.writes()]}
    packings: dict[tuple[object, ...], Call] = {}
    for call in loop.body.items:
        if not isinstance(call, Call) or not is_row_product(call, loop.counter):
            continue
        weights, offset = call.operands[1], call.offsets[1]
        if weights in changing or loop.counter in walk([offset]) or not in_body.isdisjoint(call.after):
            continue
        columns, terms, *strides = map(loop.body.resolve, [*call.parameters[2:4], *call.parameters[9:]])
        if (key := (weights, offset, columns, terms, *strides)) not in packings:
            room = Array([(columns + 15) // 16 * 16, terms + 8], weights.dtype)
            sizes = [columns, terms, *strides]
            packings[key] = Call("matmul_pack", [weights], [offset], [room], sizes, False, {}, call.source)
            packings[key].after = call.after
        call.routine, call.operands[1], call.offsets[1] = "matmul_packed", packings[key].results[0], ZERO
    return list(packings.values())
