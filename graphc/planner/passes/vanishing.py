"""Tells which loops need not be loops: maps of a constant length whose batch fits the memory budget."""

import math
from collections.abc import Sequence

import numpy as np

from graphc.ir import Array, Expr, product
from graphc.ir.expr import loads_in
from graphc.planner.grouping import writers_of
from graphc.planner.work import Block, Loop, Plan, Stage, Work


def can_vanish(plan: Plan, block: Block, loop: Loop, batched: Sequence[Work]) -> dict[Stage, Expr] | None:
    """If so: for each state, the stage that adds to it and the term that it adds. All else is `batched`."""
    body, count = loop.body, block.resolve(loop.count)
    if not count.value or loop.totals or loop.segments or loop.late_stacks or loop.before.prologue:
        return None
    writers, terms = writers_of(body), dict[Stage, Expr]()
    for state, result in zip(loop.states, body.results):
        match writers.get(result):
            case [Stage(kind="map") as stage] if (term := _added_to(state, stage, loop)) is not None:
                terms[stage] = term
    is_all = len(terms) == len(loop.states) and len(batched) + len(terms) == len(body.items)
    is_whole = all(block.shape(stack)[0] is count for stack in loop.stacks)
    return terms if is_all and is_whole and count.value * _most_bytes(body) <= plan.loop_bytes // 2 else None


def _added_to(state: Array, stage: Stage, loop: Loop) -> Expr | None:
    if stage.value.op != "add" or state.dtype != "float64":
        return None
    for old, term in stage.value.args, stage.value.args[::-1]:
        is_own = old.op == "load" and old.array is state and old.args == stage.at
        if is_own and not any(read.array in loop.states for read in loads_in([term])):
            return term
    return None


def _most_bytes(body: Block) -> float:
    """The most that one step holds at a time."""
    last_users = {array: item for item in body.items for array in [*item.reads(), *item.writes()]}
    held: dict[Array, float] = {}
    most = 0.0
    for item in body.items:
        for array in set(item.writes()).difference(body.stacks):
            size = product(body.shape(array)).value
            held[array] = math.inf if size is None else size * np.dtype(array.dtype).itemsize
        most = max(most, sum(held.values()))
        held = {array: size for array, size in held.items() if last_users[array] is not item}
    return most
