"""Gives each thread some rows of a loop's states, where no row needs another, as in a recurrent net.

A thread then runs all the steps without waiting for the others, and its rows stay in its cache.
"""

import dataclasses
import functools
from collections.abc import Callable

from graphc import ir
from graphc.ir import Array, Expr, polynomial, product
from graphc.ir.expr import load
from graphc.ir.polynomial import ZERO
from graphc.ir.routines import MatMul
from graphc.ir.scalar import rewrite
from graphc.planner.kernel import cost
from graphc.planner.stages import counters, loops_of, reorder_for_memory
from graphc.planner.work import Block, Call, Loop, Plan, RowSplit, Stage, Work

#: A whole loop of fewer operations is not worth a second thread.
MIN_COST = 1 << 20
#: A step of fewer operations costs little beside its bookkeeping, which each thread would repeat.
MIN_STEP_COST = 1 << 10
#: Each thread reads all the weights. It needs a row for so many of them, or else `AMPLE_ROWS`.
COST_PER_ROW, AMPLE_ROWS = 1 << 15, 32
#: Without weights to share, a piece is no larger than this many positions, which stay in the cache.
CACHED_POSITIONS = 4096


class _NotIndependent(Exception):
    """A row needs another, or the body does something that must happen once."""


def split_rows(plan: Plan) -> None:
    """Gives each thread its own rows for all steps of a loop, if the rows are independent."""
    for loop in plan.loops():
        if loop.scalar_steps is None:
            loop.split = _split(loop, plan.threads, plan.new_symbol)


def _split(loop: Loop, threads: Expr, new_symbol: Callable[[], Expr]) -> RowSplit | None:
    """The loop in pieces of rows, if they are independent. No result depends on the size of a piece."""
    body = loop.body
    heights = {body.shape(state)[:1] for state in loop.states}
    if len(heights) != 1 or heights == {()} or loop.stop is not None:
        return None
    ((height,),) = heights
    if height.value in (0, 1):
        return None
    piece, piece_rows = new_symbol(), new_symbol()
    rows = _Rows(
        loop, height, piece * piece_rows, ir.maximum(ir.minimum(height - piece * piece_rows, piece_rows), 0)
    )
    try:
        restated_items = {item: rows.item(item) for item in body.items}
    except _NotIndependent:
        return None
    pairs = zip(body.results, loop.states)
    if not all(value in rows.own and body.shape(value) == body.shape(state) for value, state in pairs):
        return None
    for restated in restated_items.values():
        restated.after = frozenset(restated_items.get(earlier, earlier) for earlier in restated.after)

    states = [rows.own[state] for state in loop.states]
    results = [rows.own[result] for result in body.results]
    finals = [Array(state.shape, state.dtype) for state in loop.states]
    return RowSplit(
        piece,
        piece_rows,
        _rows_wanted(loop, height, threads),
        (height + piece_rows - 1) // piece_rows,
        Block([], list(map(rows.copy, loop.states, states)), states, body.resolve),
        dataclasses.replace(
            loop,
            body=Block([], list(restated_items.values()), results, body.resolve, states, body.stacks),
            states=states,
        ),
        Block([], list(map(rows.copy, states, finals)), [], body.resolve, stacks=finals),
        finals,
    )


def _rows_wanted(loop: Loop, height: Expr, threads: Expr) -> Expr:
    stages = [item for item in loop.body.items if isinstance(item, Stage)]
    routines = [item.routine for item in loop.body.items if isinstance(item, Call)]
    weights = [loop.body.resolve(r.columns * r.terms) for r in routines if isinstance(r, MatMul)]
    widths = [product(stage.extents[1:]) for stage in stages]
    row_cost = sum([*weights, *[width * cost(stage.value) for width, stage in zip(widths, stages)]], ZERO)
    share = (height + threads - 1) // threads
    is_worth = (loop.end - loop.first) * height * row_cost >= MIN_COST
    is_worth &= share >= ir.minimum(row_cost // COST_PER_ROW, AMPLE_ROWS)
    if not weights:
        widest = functools.reduce(ir.maximum, widths, ir.index(1))
        is_worth &= share * row_cost >= MIN_STEP_COST
        share = ir.minimum(share, CACHED_POSITIONS // widest)
    return ir.maximum(ir.select(is_worth, share, height), 1)


class _Rows:
    """Restates the body's work for `count` of its `height` rows, from `first` on."""

    def __init__(self, loop: Loop, height: Expr, first: Expr, count: Expr) -> None:
        self.body, self.stacks = loop.body, loop.body.stacks
        self.height, self.first, self.count = height, first, count
        self.row = polynomial.axis(0, count)
        written = [array for item in loop.body.items for array in item.writes() if array not in self.stacks]
        #: For each array of rows, the piece's part of it. Every piece computes the other arrays whole.
        self.own = {
            array: Array((count, *array.shape[1:]), array.dtype)
            for array in [*loop.states, *written]
            if loop.body.shape(array)[:1] == (height,)
        }

    def item(self, item: Work) -> Work:
        if isinstance(item, Stage) and (item.target in self.own or item.target in self.stacks):
            return self._stage(item)
        if isinstance(item, Call) and isinstance(item.routine, MatMul) and item.routine.variant == "packed":
            return self._product(item, item.routine.map(self.body.resolve))
        if type(item) in (Work, Stage) and self.own.keys().isdisjoint(item.reads()):
            return dataclasses.replace(item)
        raise _NotIndependent

    def _stage(self, stage: Stage) -> Stage:
        stage = dataclasses.replace(stage)
        if stage.kind == "reduce":
            reorder_for_memory(stage)
        place = int(stage.target in self.stacks)
        if stage.extents[:1] != (self.height,) or stage.at[place : place + 1] != stage.axes[:1]:
            raise _NotIndependent
        *at, value = rewrite([*stage.at, stage.value], {stage.axes[0]: self.first + self.row}, self._load)
        if stage.target in self.own:
            stage.target, at[0] = self.own[stage.target], self.row
        stage.axes, stage.at, stage.value = (self.row, *stage.axes[1:]), tuple(at), value
        return stage

    def _load(self, part: Expr) -> Expr:
        if part.op != "load" or part.array not in self.own:
            return part
        array = self.own[part.array]
        if len(part.args) != array.ndim or part.args[0] is not self.first + self.row:
            raise _NotIndependent
        return load(array, (self.row, *part.args[1:]), part.is_speculative)

    def _product(self, call: Call, matmul: MatMul) -> Call:
        (left, weights), (result,) = call.operands, call.results
        offset, row_stride = call.offsets[0], matmul.strides[0].row
        if matmul.rows is not self.height or result not in self.own or result.ndim != 2:
            raise _NotIndependent
        if left not in self.own:
            offset += self.first * row_stride
        elif row_stride is not product(self.body.shape(left)[1:]):
            raise _NotIndependent
        return dataclasses.replace(
            call,
            operands=[self.own.get(left, left), weights],
            offsets=[offset, ZERO],
            results=[self.own[result]],
            routine=dataclasses.replace(matmul, rows=self.count),
        )

    def copy(self, source: Array, target: Array) -> Stage:
        """Copies the piece's rows between a whole array and its own part."""
        rest = counters(self.body.shape(source)[1:], depth=1)
        whole, part = (self.first + self.row, *rest), (self.row, *rest)
        axes = loops_of(part)
        if source in self.own:
            return Stage("map", target, axes, part, source[whole])
        return Stage("patch", target, axes, whole, source[part], is_needed=True)
