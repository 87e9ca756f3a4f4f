"""Gives each thread some rows of a loop's states, where no row needs another, as in a recurrent net.

A thread then runs all the steps without waiting for the others, and its rows stay in its cache.
"""

import dataclasses
import functools
from collections.abc import Callable

from graphc import ir
from graphc.ir import Array, Expr, polynomial, product
from graphc.ir.expr import node
from graphc.ir.polynomial import ZERO
from graphc.ir.scalar import rewrite
from graphc.planner.kernel import cost
from graphc.planner.passes.reductions import follow_memory
from graphc.planner.work import Block, Call, Loop, Stage, Work

#: A whole loop of fewer operations is not worth a second thread.
MIN_COST = 1 << 20
#: A step of fewer operations costs little beside its bookkeeping, which each thread would repeat.
MIN_STEP_COST = 1 << 10
#: Each thread reads all the weights. It needs a row for so many of them, or else `AMPLE_ROWS`.
COST_PER_ROW, AMPLE_ROWS = 1 << 15, 32
#: Without weights to share, a piece is no larger than this many positions, which stay in the cache.
CACHED_POSITIONS = 4096


class _Entangled(Exception):
    """A row needs another, or the body does something that must happen once."""


@dataclasses.dataclass
class Split:
    """A loop as independent pieces. Each runs `enter`, then `loop`, then `leave`, which fills `finals`."""

    #: The symbol for a piece's number, and the one that must be given the value `rows_wanted`.
    piece: Expr
    piece_rows: Expr
    rows_wanted: Expr
    pieces: Expr
    enter: Block
    loop: Loop
    leave: Block
    finals: list[Array]


def split_rows(loop: Loop, threads: Expr, new_symbol: Callable[[], Expr]) -> Split | None:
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
        twins = {item: rows.item(item) for item in body.items}
    except _Entangled:
        return None
    pairs = zip(body.results, loop.states)
    if not all(value in rows.own and body.shape(value) == body.shape(state) for value, state in pairs):
        return None
    for twin in twins.values():
        twin.after = frozenset(twins.get(earlier, earlier) for earlier in twin.after)

    def block(items: list[Work], results: list[Array]) -> Block:
        return Block([], items, results, body.resolve)

    states = [rows.own[state] for state in loop.states]
    inner = block(list(twins.values()), [rows.own[result] for result in body.results])
    finals = [Array(state.shape, state.dtype) for state in loop.states]
    return Split(
        piece,
        piece_rows,
        _rows_wanted(loop, height, threads),
        (height + piece_rows - 1) // piece_rows,
        block([rows.copy(state, own) for state, own in zip(loop.states, states)], states),
        dataclasses.replace(loop, body=inner, states=states),
        block([rows.copy(own, final) for own, final in zip(states, finals)], []),
        finals,
    )


def _rows_wanted(loop: Loop, height: Expr, threads: Expr) -> Expr:
    stages = [item for item in loop.body.items if isinstance(item, Stage)]
    weights = [loop.body.resolve(product(c.parameters[2:4])) for c in loop.body.items if isinstance(c, Call)]
    widths = [product(stage.extents[1:]) for stage in stages]
    row_cost = sum([*weights, *[width * cost(stage.value) for width, stage in zip(widths, stages)]], ZERO)
    share = (height + threads - 1) // threads
    is_worth = loop.count * height * row_cost >= MIN_COST
    is_worth &= share >= ir.minimum(row_cost // COST_PER_ROW, AMPLE_ROWS)
    if not weights:
        widest = functools.reduce(ir.maximum, widths, ir.index(1))
        is_worth &= share * row_cost >= MIN_STEP_COST
        share = ir.minimum(share, CACHED_POSITIONS // widest)
    return ir.maximum(ir.select(is_worth, share, height), 1)


class _Rows:
    """Restates the body's work for `count` of its `height` rows, from `first` on."""

    def __init__(self, loop: Loop, height: Expr, first: Expr, count: Expr) -> None:
        self.body, self.stacks, self.height, self.first, self.count = (
            loop.body,
            loop.stacks,
            height,
            first,
            count,
        )
        self.row = polynomial.axis(0, count)
        written = [array for item in loop.body.items for array in item.writes() if array not in loop.stacks]
        #: For each array of rows, the piece's part of it. Every piece computes the other arrays whole.
        self.own = {
            array: Array((count, *array.shape[1:]), array.dtype)
            for array in [*loop.states, *written]
            if loop.body.shape(array)[:1] == (height,)
        }

    def item(self, item: Work) -> Work:
        if isinstance(item, Stage) and (item.target in self.own or item.target in self.stacks):
            return self._stage(item)
        if isinstance(item, Call) and item.routine == "matmul_packed":
            return self._product(item)
        if type(item) in (Work, Stage) and self.own.keys().isdisjoint(item.reads()):
            return dataclasses.replace(item)
        raise _Entangled

    def _stage(self, stage: Stage) -> Stage:
        stage = dataclasses.replace(stage)
        if stage.kind == "reduce":
            follow_memory(stage)
        place = int(stage.target in self.stacks)
        if stage.extents[:1] != (self.height,) or stage.at[place : place + 1] != stage.axes[:1]:
            raise _Entangled
        *at, value = rewrite([*stage.at, stage.value], {stage.axes[0]: self.first + self.row}, self._load)
        if stage.target in self.own:
            stage.target, at[0] = self.own[stage.target], self.row
        stage.axes, stage.at, stage.value = (self.row, *stage.axes[1:]), tuple(at), value
        return stage

    def _load(self, part: Expr) -> Expr:
        if part.op != "load" or part.attr[0] not in self.own:
            return part
        array = self.own[part.attr[0]]
        if len(part.args) != array.ndim or part.args[0] is not self.first + self.row:
            raise _Entangled
        return node("load", part.dtype, (self.row, *part.args[1:]), (array, part.attr[1]))

    def _product(self, call: Call) -> Call:
        (left, weights), (result,) = call.operands, call.results
        batch, height, *rest = map(self.body.resolve, call.parameters)
        offset, row_stride = call.offsets[0], rest[4]
        if height is not self.height or result not in self.own or result.ndim != 2:
            raise _Entangled
        if left not in self.own:
            offset += self.first * row_stride
        elif row_stride is not product(self.body.shape(left)[1:]):
            raise _Entangled
        return dataclasses.replace(
            call,
            operands=[self.own.get(left, left), weights],
            offsets=[offset, ZERO],
            results=[self.own[result]],
            parameters=[batch, self.count, *rest],
        )

    def copy(self, source: Array, target: Array) -> Stage:
        """Copies the piece's rows between a whole array and its own part."""
        is_entering = source in self.own
        extents = self.body.shape(source)[1:]
        rest: list[Expr] = []
        for extent in extents:
            rest.append(polynomial.axis(1 + sum(axis is not ZERO for axis in rest), extent))
        whole, part = (self.first + self.row, *rest), (self.row, *rest)
        axes = tuple(axis for axis in part if axis is not ZERO)
        if is_entering:
            return Stage("map", target, axes, part, source[whole])
        return Stage("patch", target, axes, whole, source[part], is_needed=True)
