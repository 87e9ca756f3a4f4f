"""Batching: does the work of many steps at once, where no step needs another.

A loop with states batches its products of sequences, and its costly functions of their short rows. A `map`
batches all that it can, and so becomes the code that one would write by hand.
"""

import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence

from graphc import ir
from graphc.ir import Array, Expr, polynomial, product
from graphc.ir.array import flat_offset
from graphc.ir.expr import load, walk
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.routines import Lapack, MatMul, Strides
from graphc.ir.scalar import rewrite, substitute
from graphc.planner.grouping import downstream, readers_of, writers_of
from graphc.planner.passes.inlining import inline_cheap
from graphc.planner.passes.steady_parts import split_steady_parts
from graphc.planner.passes.vanishing import can_vanish
from graphc.planner.rows import row_bytes
from graphc.planner.stages import contiguous_view, counters, loops_of, offset_of, operations, reorder
from graphc.planner.unrolling import unrolled_cost
from graphc.planner.work import Assign, Block, Call, Check, Loop, Plan, Read, Stage, Work

#: Up to this cost, one step of a stage has too few elements to fill vectors.
MAX_NARROW_COST = 2000


def batch_steps(plan: Plan) -> None:
    """Moves work from each loop's body into its `batch`, which runs once for a chunk of steps."""
    # Inner loops first: one that vanishes leaves work that the loop around it can batch.
    for block in reversed(list(plan.blocks())):
        replaced: dict[Work, list[Work]] = {}
        for loop in block.items:
            if isinstance(loop, Loop) and loop.stop is None:
                _find_products(loop)
                if not _is_map(loop):
                    split_steady_parts(loop.body, _stepwise(loop), loop.states, _wants_vectors)
                chosen = _chosen(loop)
                if (terms := can_vanish(plan, block, loop, chosen)) is not None:
                    replaced[loop] = _without_loop(plan, block, loop, terms)
                elif chosen:
                    _Batcher(plan, loop).move(chosen)
        if replaced:
            for item in block.items:
                item.after = frozenset(replaced.get(earlier, [earlier])[-1] for earlier in item.after)
            block.items = [new for item in block.items for new in replaced.get(item, [item])]
            inline_cheap(block, {})


def _without_loop(plan: Plan, block: Block, loop: Loop, terms: Mapping[Stage, Expr]) -> list[Work]:
    """All the work of a map. The last item stands for the loop, for what has waited for that."""
    loop.first, loop.end = ZERO, block.resolve(loop.count)
    batcher, work = _Batcher(plan, loop), [item for item in loop.body.items if item not in terms]
    batcher.runs_backwards = loop.backwards
    batcher.move(work)
    items = [*loop.before.items, *loop.batch.items]
    for item in items:
        if isinstance(item, Stage) and item.target in loop.stacks:
            item.is_needed, item.kind = False, "map" if loops_of(item.at) == item.axes else "patch"
    awaited = frozenset(item for item in items if item.is_needed)
    for (stage, term), state, first in zip(terms.items(), loop.states, loop.initial):
        total = batcher.summed(stage, term)
        total.after, value = awaited, first.flat(flat_offset(stage.at, state.shape)) + total.target[stage.at]
        items += [total, dataclasses.replace(stage, target=state, value=value, after=frozenset())]
    for item in items:
        item.after |= loop.after
    return [*items, Work(after=awaited | loop.after, is_needed=loop.is_needed)]


def _reads_state(loop: Loop, item: Work) -> bool:
    return not set(loop.states).isdisjoint(item.reads())


def _stepwise(loop: Loop) -> Collection[Work]:
    return downstream(loop.body.items, lambda item: _reads_state(loop, item))


def _find_products(loop: Loop) -> None:
    """A vector times a matrix is lowered as a reduction. For many vectors, the routine is far faster."""
    body, stepwise = loop.body, _stepwise(loop)
    own: set[Array | Expr] = {loop.counter, *writers_of(body)}
    own.update(item.symbol for item in body.items if isinstance(item, Read))
    found: dict[Work, list[Work] | None] = {
        item: _as_product(body, item, own)
        for item in body.items
        if isinstance(item, Stage) and item not in stepwise
    }
    body.items = [new for item in body.items for new in found.get(item) or [item]]


def _as_product(body: Block, stage: Stage, own: Collection[Array | Expr]) -> list[Work] | None:
    """The same as a call, if `stage` multiplies a vector by a matrix that is not the step's `own`."""
    value, dtype = stage.value, stage.target.dtype
    if (stage.kind, stage.combiner, len(stage.axes), stage.target.ndim) != ("reduce", "add", 2, 1):
        return None
    (column,), term = stage.at, value.args[2] if value.op == "select" else value
    if term.op != "mul" or dtype not in ("float32", "float64") or column not in stage.axes:
        return None
    (summed,), (vector, matrix) = set(stage.axes) - {column}, sorted(term.args, key=lambda x: len(x.axes))
    forms = [term, *[ir.select(ir.equal(x, 0), 0, term) for x in (vector, matrix)]]
    if value not in forms or vector.axes != {summed} or matrix.op != "load" or matrix.array in own:
        return None
    offset = offset_of(body, matrix)
    down, across = (polynomial.linear_part(offset, axis) for axis in (summed, column))
    if not (down and across and down[0].is_uniform and across[0].is_uniform) or matrix.is_speculative:
        return None
    start = down[1] - across[0] * column
    if not start.is_uniform or any(part in own for part in walk([offset])):
        return None
    copy = dataclasses.replace(
        stage, kind="map", target=Array([summed.extent], dtype), at=(summed,), value=vector, combiner=None
    )
    reorder(copy, [summed])
    source, first = contiguous_view(body, copy) or (copy.target, ZERO)
    strides = Strides(ZERO, ZERO, ONE), Strides(ZERO, down[0], across[0])
    routine = MatMul(ONE, ONE, column.extent, summed.extent, forms.index(value), strides)
    origin = min(stage.origins, key=str)
    call = Call(
        routine,
        [source, matrix.array],
        [first, start],
        [stage.target],
        origin,
        after=stage.after,
        origins=stage.origins,
    )
    return [copy, call] if source is copy.target else [call]


def _is_map(loop: Loop) -> bool:
    """Whether the loop's states, if it has any, only add up what the steps give."""
    readers = readers_of(loop.body)

    def adds_to(item: Work, state: Array, total: Array) -> bool:
        if not isinstance(item, Stage) or item.target is not total or readers[total]:
            return False
        return all(read.args == item.at for read in item.loads() if read.array is state)

    pairs = zip(loop.states, loop.body.results)
    return all(adds_to(item, state, total) for state, total in pairs for item in readers[state])


def _chosen(loop: Loop) -> list[Work]:
    body, is_map = loop.body, _is_map(loop)
    own_symbols = {item.symbol for item in body.items if isinstance(item, Read)}

    def can_batch(item: Work) -> bool:
        shapes = [n for array in [*item.reads(), *item.writes()] for n in array.shape]
        if _reads_state(loop, item):
            return False
        if isinstance(item, Stage):
            is_allowed, shapes = is_map or item.kind != "patch", [*shapes, *item.extents]
        elif isinstance(item, Call):
            is_allowed = is_row_product(item, loop.counter) or (
                is_map and _is_single(item, Lapack, loop.counter)
            )
            shapes += [*item.offsets, *item.routine.parameters()]
        else:
            is_plain = type(item) in (Check, Work) or (
                isinstance(item, Read) and item.array.dtype != "uint64"
            )
            is_allowed = is_map and is_plain
        return is_allowed and own_symbols.isdisjoint(walk(shapes))

    stepwise = downstream(body.items, lambda item: not can_batch(item))
    batchable = [item for item in body.items if item not in stepwise]
    if is_map:
        return batchable
    chosen, needed = [], set[Array]()
    for item in reversed(batchable):
        if isinstance(item, Call) or _wants_vectors(item) or not needed.isdisjoint(item.writes()):
            chosen.append(item)
            needed.update(item.reads())
    return chosen[::-1]


def _wants_vectors(item: Work) -> bool:
    """Whether `item` calls a costly function, such as exp, for only a few elements in each step."""
    if not isinstance(item, Stage) or unrolled_cost(item) > MAX_NARROW_COST:
        return False
    return any(part.op == "call" for part in operations(item.value))


def is_row_product(item: Work, counter: Expr) -> bool:
    """Whether `item` is one matrix product, whose operands move evenly from step to step, if at all."""
    return isinstance(item, Call) and _is_single(item, MatMul, counter)


def _is_single(call: Call, kind: type[MatMul | Lapack], counter: Expr) -> bool:
    is_one = isinstance(call.routine, kind) and call.routine.batch is ONE
    return is_one and all(_slope(offset, counter) is not None for offset in call.offsets)


def _slope(offset: Expr, counter: Expr) -> Expr | None:
    """How far `offset` moves from one step to the next, if always alike."""
    moving, _ = polynomial.split(offset, lambda monomial: counter in walk([monomial]))
    slope = polynomial.exact_quotient(moving, counter)
    return None if slope is None or counter in walk([slope]) else slope


class _Batcher:
    def __init__(self, plan: Plan, loop: Loop) -> None:
        self.plan, self.loop, self.length = plan, loop, loop.end - loop.first
        if self.length.value is None:
            # As a symbol, it divides the size of each array that has it as an extent.
            loop.batch.prologue.append(named := Assign(plan.new_symbol(), self.length))
            self.length = named.symbol
        #: For each array of a step, the one that holds it for all steps of the chunk.
        self.stacks: dict[Array, Array] = {}
        #: What each symbol that a step reads from an array stands for.
        self.reads: dict[Expr, Expr] = {}
        #: Whether the batch starts with the chunk's last step. A backward map then has its rows in order.
        self.runs_backwards = False

    def _counter_at(self, step: Expr) -> Expr:
        return self.loop.end - 1 - step if self.runs_backwards else self.loop.first + step

    def summed(self, stage: Stage, term: Expr) -> Stage:
        """The reduction that adds up `term`, which has the loops of `stage`, over the chunk's steps."""
        step, total = polynomial.axis(len(stage.axes), self.length), Array(stage.target.shape, term.dtype)
        (value,) = self._at(step, [term])
        summing = Stage("reduce", total, stage.axes, stage.at, value, "add", origins=stage.origins)
        reorder(summing, [step, *stage.axes])
        return summing

    def move(self, chosen: Sequence[Work]) -> None:
        loop, body, last = self.loop, self.loop.body, dict[Work, Work]()
        loop.batch.resolve, loop.batch.stacks = body.resolve, body.stacks
        for item in chosen:
            for array in item.writes():
                if array not in body.stacks and array not in self.stacks:
                    self.stacks[array] = Array((self.length, *body.shape(array)), array.dtype)
            made = self._batched(item)
            made[0].after = frozenset(last[earlier] for earlier in item.after if earlier in last)
            loop.batch.items += made
            last[item] = made[-1]
        # What remains of the body reads its rows through views. It still needs the symbols and their order.
        remains = body.results or any(item not in last for item in body.items)
        views = [self._view(array) for array in self.stacks]
        kept = [item for item in body.items if item not in last or not isinstance(item, Stage | Call)]
        body.items = [*views, *kept] if remains else []
        inline_cheap(body, {})
        loop.batch.results = [array for array in body.free_reads() if array in self.stacks.values()]
        loop.step_bytes += row_bytes(body, self.stacks.values())

    def _view(self, array: Array) -> Stage:
        at, step = tuple(counters(self.loop.body.shape(array))), self.loop.counter - self.loop.first
        return Stage("map", array, loops_of(at), at, self.stacks[array][(step, *at)])

    def _at(self, step: Expr, values: Sequence[Expr]) -> list[Expr]:
        """A step's expressions, for the chunk's `step`-th."""

        def from_stack(part: Expr) -> Expr:
            if part.op != "load" or part.array not in self.stacks:
                return part
            stack = self.stacks[part.array]
            is_flat = len(part.args) != stack.ndim - 1
            indices = (step * product(stack.shape[1:]) + part.args[0],) if is_flat else (step, *part.args)
            return load(stack, indices, part.is_speculative)

        memo = {self.loop.counter: self._counter_at(step)}
        memo |= {symbol: ir.index(from_stack(read)) for symbol, read in self.reads.items()}
        return rewrite(values, memo, from_stack)

    def _batched(self, item: Work) -> list[Work]:
        match item:
            case Stage():
                step = polynomial.axis(len(item.axes), self.length)
                *at, value = self._at(step, [*item.at, item.value])
                if item.target in self.stacks:
                    at.insert(0, step)
                stage = dataclasses.replace(
                    item, target=self.stacks.get(item.target, item.target), at=tuple(at), value=value
                )
                reorder(stage, [step, *item.axes])
                return [stage]
            case Call():
                return [self._call(item)]
            case Check():
                return self._check(item)
            case Read():
                self.reads[item.symbol] = load(item.array, [ir.index(item.offset)][: item.array.ndim])
        return [Work()]

    def _call(self, call: Call) -> Call:
        """The steps become the routine's batch."""
        counter, routine = self.loop.counter, call.routine
        slopes = [slope for offset in call.offsets if (slope := _slope(offset, counter)) is not None]
        offsets = [
            offset + slope * (self._counter_at(ZERO) - counter) for offset, slope in zip(call.offsets, slopes)
        ]
        slopes = [-slope for slope in slopes] if self.runs_backwards else slopes
        strides = [
            slope + product(self.stacks[array].shape[1:]) if array in self.stacks else slope
            for array, slope in zip(call.operands, slopes)
        ]
        operands, results = (
            [self.stacks.get(a, a) for a in arrays] for arrays in (call.operands, call.results)
        )
        if isinstance(routine, Lapack):
            routine = dataclasses.replace(
                routine, batch=self.length, sizes=(*strides, *routine.sizes[len(strides) :])
            )
        elif isinstance(routine, MatMul) and routine.rows is ONE and strides[1] is ZERO:
            left, right = routine.strides
            routine = dataclasses.replace(
                routine, rows=self.length, strides=(left._replace(row=strides[0]), right)
            )
        elif isinstance(routine, MatMul) and routine.columns is ONE and strides[0] is ZERO:
            # One matrix times many vectors: the vectors are the rows of a single product with its transpose.
            matrix, vector = routine.strides
            swapped = Strides(ZERO, strides[1], vector.row), Strides(ZERO, matrix.column, matrix.row)
            routine = MatMul(ONE, self.length, routine.rows, routine.terms, -routine.masking % 3, swapped)
            operands, offsets = operands[::-1], offsets[::-1]
        elif isinstance(routine, MatMul):
            stepping = tuple(own._replace(batch=stride) for own, stride in zip(routine.strides, strides))
            routine = dataclasses.replace(routine, batch=self.length, strides=stepping)
        return dataclasses.replace(call, routine=routine, operands=operands, offsets=offsets, results=results)

    def _check(self, check: Check) -> list[Work]:
        """Finds the first step that fails, and what its message shows."""
        step, first_bad, symbol = polynomial.axis(0, self.length), Array((), "int64"), self.plan.new_symbol()
        (holds,) = self._at(step, [check.condition])
        value = ir.cast(ir.select(holds, self.length, step), "int64")
        items: list[Work] = [
            Stage("reduce", first_bad, (step,), (), value, "min"),
            Read(symbol, first_bad, 0),
        ]
        shown = [n for detail in check.details for n in (detail if isinstance(detail, tuple) else [detail])]
        found = {}
        for part in walk(n for n in shown if isinstance(n, Expr)):
            if part in self.reads:
                (there,), copy = self._at(ir.minimum(symbol, self.length - 1), [part]), Array((), "int64")
                found[part] = polynomial.symbol(self.plan.new_symbol().number, signed=True)
                items += [Stage("map", copy, (), (), ir.cast(there, "int64")), Read(found[part], copy, 0)]

        def restated(detail: object) -> object:
            if isinstance(detail, tuple):
                return tuple(map(restated, detail))
            return substitute(detail, found) if isinstance(detail, Expr) else detail

        details = tuple(map(restated, check.details))
        items.append(dataclasses.replace(check, condition=symbol >= self.length, details=details))
        for earlier, item in itertools.pairwise(items):
            item.after, item.origins = frozenset([earlier]), check.origins
        return items
