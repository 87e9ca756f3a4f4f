"""Unrolls a loop's body into scalar expressions, where its arrays are tiny and their extents constant."""

import itertools
import math

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.array import OBJECT, flat_offset
from graphc.ir.expr import load
from graphc.ir.scalar import rewrite
from graphc.planner.stages import offset_of, operations
from graphc.planner.work import Block, Branch, Check, Loop, Read, Stage, Work

#: Beyond these, vectors gain more than a single kernel saves.
MAX_ELEMENTS, MAX_OPERATIONS = 64, 1200
CALL_OPERATIONS = 20


class CannotUnroll(Exception):
    """The body cannot be unrolled."""


class UnrolledBody:
    """One run of a loop's body as scalar expressions. `position` is the counter of the kernel that runs it.

    Element `k` of a state is a load at `position + k`, which makes it count as changing with the loop.
    """

    def __init__(self, loop: Loop, position: Expr, counter: Expr) -> None:
        #: What goes into the stacks: each one's offset and value.
        self.stores: list[tuple[Array, Expr, Expr]] = []
        #: The body's checks, and the condition that they all hold.
        self.checks: list[Check] = []
        self.is_valid = ir.all_of([])
        #: The value of each symbol that the body reads from an array.
        self.reads: dict[Expr, Expr] = {}
        self._stacks, self._symbols = loop.body.stacks, {loop.counter: counter}
        # Work goes on after a check has failed, and on both sides of a branch.
        self._is_speculative = any(isinstance(item, Check | Branch) for item in loop.body.items)
        self._operations = 0
        self._elements: dict[Array, dict[int, Expr]] = {}
        for state in loop.states:
            offsets = range(_size(loop.body, state))
            self._elements[state] = {k: load(state, [position + k]) for k in offsets}
        for item in loop.body.items:
            self._run(loop.body, item)

    def size(self, array: Array) -> int:
        """The number of elements of a state."""
        return len(self._elements[array])

    def element(self, array: Array, offset: Expr, is_speculative: bool = False) -> Expr:
        """One element of an array of the body, or of one from outside."""
        if array not in self._elements:
            return load(array, [offset], is_speculative or self._is_speculative)
        if offset.value is None:
            raise CannotUnroll
        return self._elements[array].get(offset.value, ir.constant(0, array.dtype))

    def _run(self, block: Block, item: Work) -> None:
        match item:
            case Stage():
                self._run_stage(block, item)
            case Read() if item.array.dtype != "uint64":
                value = ir.index(self.element(item.array, ir.index(item.offset)))
                self._symbols[item.symbol] = self.reads[item.symbol] = value
            case Check():
                self.checks.append(item)
                self.is_valid &= self._value(block, item.condition, {})
            case Branch():
                self._run_branch(block, item)
            case _ if type(item) is not Work:
                raise CannotUnroll

    def _value(self, block: Block, value: Expr, counters: dict[Expr, Expr]) -> Expr:
        def visit(part: Expr) -> Expr:
            return (
                self.element(part.array, offset_of(block, part), part.is_speculative)
                if part.op == "load"
                else part
            )

        return rewrite([value], self._symbols | counters, visit)[0]

    def _run_stage(self, block: Block, stage: Stage) -> None:
        target, extents = stage.target, [extent.value for extent in stage.extents]
        if None in extents or min(extents, default=0) < 0:
            raise CannotUnroll
        parts = operations(stage.value)
        cost = len(parts) + CALL_OPERATIONS * sum(part.op == "call" for part in parts)
        self._operations += math.prod(extents) * (1 + cost) if extents else 1
        if self._operations > MAX_OPERATIONS:
            raise CannotUnroll
        if target not in self._stacks and target not in self._elements:
            start = ir.identity_of(stage.combiner or "add", target.dtype)
            self._elements[target] = dict.fromkeys(range(_size(block, target)), start)
        place = flat_offset(stage.at, block.shape(target))
        for position in itertools.product(*map(range, extents)):
            counters = dict(zip(stage.axes, map(ir.index, position)))
            offset, value = (self._value(block, part, counters) for part in (place, stage.value))
            if target in self._stacks:
                self.stores.append((target, offset, value))
            else:
                old = self.element(target, offset)
                self._elements[target][offset.value] = (
                    ir.primitive(stage.combiner, old, value) if stage.combiner else value
                )

    def _run_branch(self, block: Block, branch: Branch) -> None:
        """Both sides are computed, which is safe if neither checks anything."""
        for side in branch.sides:
            if side.prologue or not all(isinstance(item, Stage) for item in side.items):
                raise CannotUnroll
            for item in side.items:
                self._run(side, item)
        condition = self._value(block, branch.condition, {})
        for result, *sides in zip(branch.results, *[side.results for side in branch.sides]):
            choices = [[self.element(x, ir.index(k)) for x in sides] for k in range(_size(block, result))]
            self._elements[result] = {k: ir.select(condition, *pair) for k, pair in enumerate(choices)}


def _size(block: Block, array: Array) -> int:
    size = ir.product(block.shape(array)).value
    if array.dtype == OBJECT or size is None or size > MAX_ELEMENTS:
        raise CannotUnroll
    return size
