"""Spreads a value over a shape as late as possible, so that no work is repeated for equal elements."""

from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.ops.convert import constant
from graphc.ops.elemwise.math import fill
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.matching import broadcasts, operands_of
from graphc.ops.shapes.create import Alloc, alloc
from graphc.ops.shapes.shape import DimShuffle, dimshuffle, extent
from graphc.rewrite.engine import rule
from graphc.rewrite.facts import has_extent


def _extent(x: Any, axis: int) -> Any:
    static = x.type.shape[axis]
    return extent(x, axis) if static is None else constant(static, dtype="int64")


@rule(fill)
def fill_to_alloc(fgraph: FunctionGraph, node: Apply) -> Any:
    """fill(model, x) -> alloc(x, *model.shape)"""
    model, x = node.inputs
    if all(model.broadcastable):
        return x
    return alloc(x, *[_extent(x if model.broadcastable[axis] else model, axis) for axis in range(x.ndim)])


@rule(Alloc)
def useless_alloc(fgraph: FunctionGraph, node: Apply) -> Any:
    """alloc(x, *x.shape) -> x"""
    x, *shape = node.inputs
    if broadcasts(x, node.outputs[0]):
        return None
    return x if all(has_extent(fgraph, x, axis, n) for axis, n in enumerate(shape)) else None


@rule(Alloc)
def join_allocs(fgraph: FunctionGraph, node: Apply) -> Any:
    """alloc(alloc(x, 1, n), m, n) -> alloc(x, m, n)"""
    middle, *shape = node.inputs
    if not (inner := operands_of(middle, Alloc)):
        return None
    for axis, n in enumerate(shape):
        is_left = inner[0].broadcastable[axis] and middle.broadcastable[axis]
        if not (is_left or has_extent(fgraph, middle, axis, n)):
            return None
    return alloc(inner[0], *shape)


@rule(DimShuffle)
def lift_alloc_from_dimshuffle(fgraph: FunctionGraph, node: Apply) -> Any:
    """alloc(x, m, n).T -> alloc(x.T, n, m)"""
    operands = operands_of(node.inputs[0], Alloc)
    if not operands or not all(operands[0].broadcastable[axis] for axis in node.op.dropped):
        return None
    x, *shape = operands
    order = node.op.new_order
    return alloc(dimshuffle(x, order), *[1 if axis == "x" else shape[axis] for axis in order])


@rule(Elemwise)
def lift_alloc(fgraph: FunctionGraph, node: Apply) -> Any:
    """f(alloc(x, *shape), y) -> alloc(f(x, y), *shape), which still checks the shape of y"""
    for spread in node.inputs:
        operands = operands_of(spread, Alloc)
        if operands and broadcasts(operands[0], spread):
            x, *shape = operands
            result = node.op(*[x if operand is spread else operand for operand in node.inputs])
            return alloc(
                result, *[_extent(result, a) if spread.broadcastable[a] else n for a, n in enumerate(shape)]
            )
    return None
