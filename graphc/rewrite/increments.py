"""Adds the gradient of indexing to the few elements that it concerns, and not as a tensor of mostly zeros."""

from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.ops.create import uniform_value
from graphc.ops.indexing import IncSubtensor, Subtensor
from graphc.ops.matching import axis_order, broadcasts, operands_of
from graphc.ops.math import add, cast, divide, fill, mul, neg, sub
from graphc.rewrite.engine import rule
from graphc.rewrite.facts import is_read_once

#: How many factors may stand between a sum and its increments.
_FACTORS = 4


@rule(IncSubtensor)
def whole_increment(fgraph: FunctionGraph, node: Apply) -> Any:
    """inc_subtensor(x[:, None], y) -> x + y[:, 0], and with set_subtensor y in the shape of x"""
    x, y = node.inputs[:2]
    if (order := axis_order(Subtensor(node.op.pattern))) is None:
        return None
    if not all(y.broadcastable[at] for at, axis in enumerate(order) if axis == "x" or x.broadcastable[axis]):
        return None
    y = cast(y.dimshuffle([at for at, axis in enumerate(order) if axis != "x"]), x.dtype)
    return fill(x, y) if node.op.set_instead_of_inc else x + y


def _scaled_operand(x: Any) -> Any:
    """`y`, if `x` is `y` negated, or multiplied or divided by a scalar."""
    operands = operands_of(x, neg) or operands_of(x, divide) or operands_of(x, mul)
    candidates = operands if operands_of(x, mul) else operands[:1]
    tensors = [y for y in operands if not all(y.broadcastable)]
    return tensors[0] if len(tensors) == 1 and tensors[0] in candidates else None


def _as_sparse(fgraph: FunctionGraph, x: Any, longest: int) -> tuple[list[Any], list[Apply], Any] | None:
    """The nodes that scale (each with its operand), those that increment, and the zeros that make up `x`."""
    dtype = x.dtype
    scalings: list[tuple[Apply, Any]] = []
    increments: list[Apply] = []
    while len(scalings) < _FACTORS and (y := _scaled_operand(x)) is not None and is_read_once(fgraph, x):
        scalings.append((x.owner, y))
        x = y
    while len(increments) < longest and operands_of(x, IncSubtensor) and is_read_once(fgraph, x):
        if x.owner.op.set_instead_of_inc:
            return None
        increments.append(x.owner)
        x = x.owner.inputs[0]
    is_sparse = increments and x.dtype == dtype and uniform_value(x) == 0
    return (scalings[::-1], increments[::-1], x) if is_sparse else None


@rule(add, sub, stages=["specialize"])
def sparse_increment(fgraph: FunctionGraph, node: Apply) -> Any:
    """a + k * inc_subtensor(zeros[i], y) -> inc_subtensor(a[i], k * y), for chains of increments too"""
    subtracts, (result,) = node.op.scalar_op is sub.scalar_op, node.outputs
    orders = [node.inputs] if subtracts else [node.inputs, node.inputs[::-1]]
    # A single increment goes first, so that a long sum grows by one link and is not rebuilt each time.
    for longest in (1, len(fgraph.apply_nodes)):
        for a, term in orders:
            if term.dtype != result.dtype or result.dtype == "bool" or broadcasts(term, result):
                continue
            if found := _as_sparse(fgraph, term, longest):
                scalings, increments, zeros = found
                # Adding the zeros gives `a` their shape, or checks it. Other rules drop the addition.
                total = a + zeros
                for increment in increments:
                    y = _scale(cast(increment.inputs[1], result.dtype), scalings)
                    total = increment.op(total, -y if subtracts else y, *increment.inputs[2:])
                return total
    return None


def _scale(y: Any, scalings: list[Any]) -> Any:
    for scaling, scaled in scalings:
        y = scaling.op(*[y if x is scaled else x.dimshuffle([]) for x in scaling.inputs])
    return y
