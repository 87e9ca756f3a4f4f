"""Keeps the branch that is not taken out of a gradient.

The gradient for a branch is `switch(c, g, 0)`. It then meets the branch's own derivative, which may be
infinite or NaN just where the branch is not taken. So the switch moves outwards, past that arithmetic.
Nested switches become one, so each node is passed once and the graph grows by a constant factor at most.
"""

from typing import Any, NamedTuple

from graphc.graph.basic import Apply
from graphc.graph.dtypes import float_dtypes
from graphc.graph.fgraph import FunctionGraph
from graphc.ops.create import Alloc
from graphc.ops.matching import broadcasts, operands_of
from graphc.ops.math import Cast, add, cast, divide, fill, mul, neg, sub, switch
from graphc.ops.reduce import Sum
from graphc.ops.shape import DimShuffle, StaticShape, dimshuffle, patternbroadcast
from graphc.rewrite.engine import rule
from graphc.rewrite.facts import constant_value

#: How many views and sums may stand between a switch and the arithmetic that it passes.
_DEPTH = 4


class _Masked(NamedTuple):
    """`value` where the truth of `condition` is `taken`, and elsewhere 0."""

    condition: Any
    taken: bool
    value: Any

    def of(self, value: Any) -> Any:
        return switch(self.condition, *((value, 0) if self.taken else (0, value)))

    def where(self) -> Any:
        truth = cast(self.condition, "bool")
        return truth if self.taken else ~truth


def _as_switch(x: Any) -> _Masked | None:
    if x.dtype in float_dtypes and (operands := operands_of(x, switch)):
        condition, a, b = operands
        for taken, value, zero in ((True, a, b), (False, b, a)):
            if all(zero.broadcastable) and constant_value(zero) == 0:
                return _Masked(condition, taken, cast(value, x.dtype))
    return None


def _as_masked(x: Any, depth: int = _DEPTH) -> _Masked | None:
    """`x` as a switch with a zero branch, also if views or a sum have been applied to that."""
    if not depth or not (operands := operands_of(x, Cast | DimShuffle | StaticShape | Alloc | Sum)):
        return _as_switch(x)
    if x.dtype not in float_dtypes or (inner := _as_masked(operands[0], depth - 1)) is None:
        return None
    op, (condition, taken, value) = x.owner.op, inner
    if isinstance(op, Sum):
        if not all(condition.broadcastable[axis] for axis in op.axes(value)):
            return None
        condition = dimshuffle(condition, [axis for axis in range(value.ndim) if axis not in op.axes(value)])
    elif isinstance(op, DimShuffle):
        condition = dimshuffle(condition, op.new_order)
    elif isinstance(op, StaticShape):
        condition = patternbroadcast(condition, list(map(max, condition.broadcastable, x.broadcastable)))
    if broadcasts(value, inner.condition):
        value = fill(inner.condition, value)
    return _Masked(condition, taken, op(value, *operands[1:]))


@rule(mul, divide, neg)
def lift_switch(fgraph: FunctionGraph, node: Apply) -> Any:
    """switch(c, a, 0) * b -> switch(c, a * b, 0), and the same for a dividend and a negation"""
    count = 2 if node.op.scalar_op is mul.scalar_op else 1
    for position, x in enumerate(node.inputs[:count]):
        if masked := _as_masked(x):
            return masked.of(node.op(*node.inputs[:position], masked.value, *node.inputs[position + 1 :]))
    return None


@rule(switch)
def join_switches(fgraph: FunctionGraph, node: Apply) -> Any:
    """switch(c, switch(d, a, 0), 0) -> switch(c & d, a, 0)"""
    if not (outer := _as_switch(node.outputs[0])) or not (inner := _as_switch(outer.value)):
        return None
    if inner.condition is outer.condition and inner.taken == outer.taken:
        return outer.value
    return switch(outer.where() & inner.where(), inner.value, 0)


@rule(add, sub)
def add_switches(fgraph: FunctionGraph, node: Apply) -> Any:
    """switch(c, a, 0) + switch(d, b, 0) -> switch(c | d, ..., 0), so that the sum moves on as one"""
    left, right = node.inputs
    if not (first := _as_switch(left)) or not (second := _as_switch(right)):
        return None
    if first.condition is second.condition and first.taken == second.taken:
        return first.of(node.op(first.value, second.value))
    if node.op.scalar_op is sub.scalar_op:
        second = second._replace(value=-second.value)
    if first.condition is second.condition:
        return switch(first.where(), first.value, second.value)
    both = switch(second.where(), first.value + second.value, first.value)
    return switch(first.where() | second.where(), switch(first.where(), both, second.value), 0)
