"""Unrolls work on tiny arrays into expressions for their single elements, which then stay in registers."""

import itertools
import math
from collections.abc import Sequence

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.array import OBJECT, flat_offset
from graphc.ir.expr import load
from graphc.ir.polynomial import TRUE
from graphc.ir.scalar import rewrite
from graphc.planner.stages import offset_of, operations
from graphc.planner.work import Block, Call, Stage, Work

#: The most elements of an array that is unrolled, and of one that is indexed by a value.
MAX_ELEMENTS, MAX_INDEXED_ELEMENTS = 64, 16
CALL_OPERATIONS = 20


class CannotUnroll(Exception):
    """The work cannot be unrolled."""


def unrolled_cost(item: Work, depth: int = 0) -> float:
    """Roughly the operations of `item`, for one position of its first `depth` loops."""
    if isinstance(item, Call):
        return item.routine.inline_cost() * (1 if depth else item.routine.inline_count().value or math.inf)
    if not isinstance(item, Stage):
        return 0
    parts, extents = operations(item.value), [extent.value for extent in item.extents[depth:]]
    if None in extents or min(extents, default=0) < 0:
        return math.inf
    cost = len(parts) + CALL_OPERATIONS * sum(part.op == "call" for part in parts)
    return math.prod(extents) * (1 + cost)


class Unroller:
    """Follows stages and calls element by element, for one *row*: one position of the loops `axes`.

    The arrays that it computes have those axes first. Without `axes`, they are tiny as a whole.
    """

    def __init__(self, axes: Sequence[Expr], may_retry: bool) -> None:
        self.axes, self.row = axes, flat_offset(axes, [axis.extent for axis in axes])
        #: For each array that it has computed: the elements of the row.
        self.elements: dict[Array, list[Expr]] = {}
        #: The stores into other arrays: each one's stage, offset and value.
        self.stores: list[tuple[Stage, Expr, Expr]] = []
        #: Whether the inline code of all calls holds for the data.
        self.is_usual = TRUE
        #: What replaces a symbol, and whether a load from outside may lie beyond its array.
        self.symbols: dict[Expr, Expr] = {}
        self.is_speculative = False
        self._may_retry = may_retry

    def size(self, block: Block, array: Array) -> int:
        """The number of elements in a row of `array`."""
        whole, rows = ir.product(block.shape(array)), ir.product(axis.extent for axis in self.axes)
        size = ir.polynomial.exact_quotient(whole, rows)
        if array.dtype == OBJECT or size is None or size.value not in range(MAX_ELEMENTS + 1):
            raise CannotUnroll
        return size.value

    def element(self, array: Array, offset: Expr, is_speculative: bool = False) -> Expr:
        """One element of an array that it has computed, or of one from outside."""
        if array not in self.elements:
            is_known = array.elements is not None and offset.value in range(len(array.elements))
            if is_known and (known := array.flat(offset)).op == "const":
                return known
            return load(array, [offset], is_speculative or self.is_speculative)
        value = ir.constant(0, array.dtype)
        for place, is_there in self._places(array, offset):
            value = ir.select(is_there, self.elements[array][place], value)
        return value

    def _places(self, array: Array, offset: Expr) -> list[tuple[int, Expr]]:
        """The elements of the row that `offset` may name, each with the condition that it does."""
        size = len(self.elements[array])
        place = offset - self.row * size
        if place.value is not None:
            return [(place.value, TRUE)] if place.value in range(size) else []
        if size > MAX_INDEXED_ELEMENTS or any(axis.depth < 0 for axis in place.axes):
            raise CannotUnroll
        return [(k, ir.equal(place, k)) for k in range(size)]

    def value(self, block: Block, value: Expr, counters: dict[Expr, Expr]) -> Expr:
        """`value`, at these values of the unrolled loops' counters."""

        def visit(part: Expr) -> Expr:
            is_load = part.op == "load"
            return self.element(part.array, offset_of(block, part), part.is_speculative) if is_load else part

        return rewrite([value], self.symbols | counters, visit)[0]

    def run_stage(self, block: Block, stage: Stage, is_kept: bool = True) -> None:
        """Computes a stage. Unless its target `is_kept` in registers, that adds to `stores`."""
        target, inner = stage.target, stage.axes[len(self.axes) :]
        if is_kept and target not in self.elements:
            self.elements[target] = [ir.identity_of(stage.combiner or "add", target.dtype)] * self.size(
                block, target
            )
        place = flat_offset(stage.at, block.shape(target))
        for position in itertools.product(*[range(axis.extent.value) for axis in inner]):
            counters = dict(zip(inner, map(ir.index, position)))
            offset, value = (self.value(block, part, counters) for part in (place, stage.value))
            if not is_kept:
                self.stores.append((stage, offset, value))
            for k, is_there in self._places(target, offset) if is_kept else ():
                old = self.elements[target][k]
                new = ir.primitive(stage.combiner, old, value) if stage.combiner else value
                self.elements[target][k] = ir.select(is_there, new, old)

    def run_call(self, block: Block, call: Call) -> None:
        """Computes a call by its routine's inline code."""

        def operand(position: int, offset: Expr) -> Expr:
            start = self.value(block, block.resolve(call.offsets[position]), {})
            return self.element(call.operands[position], start + self.value(block, offset, {}))

        items = [self.row] if self.axes else map(ir.index, range(call.routine.inline_count().value))
        self.elements.update({result: [] for result in call.results})
        for item in items:
            results, is_usual = call.routine.expand(operand, item)
            for result, elements in zip(call.results, results):
                self.elements[result] += elements
            self.is_usual &= is_usual
        if self.is_usual is not TRUE and not self._may_retry:
            raise CannotUnroll
