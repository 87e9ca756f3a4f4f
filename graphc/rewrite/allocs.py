"""Broadcasts a value to a shape as late as possible, so that no work is repeated for equal elements."""

from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor
from graphc.ops.convert import constant
from graphc.ops.elemwise.math import fill
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.matching import broadcasts, operands_of
from graphc.ops.shapes.create import Alloc, alloc
from graphc.ops.shapes.shape import DimShuffle, dimshuffle, extent
from graphc.rewrite.engine import rule
from graphc.rewrite.facts import has_length


def _length(x: Tensor, axis: int) -> Tensor:
    static = x.type.shape[axis]
    return extent(x, axis) if static is None else constant(static, dtype="int64")


@rule(fill)
def fill_to_alloc(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor:
    """fill(like, x) -> alloc(x, *like.shape)"""
    like, x = node.inputs
    if all(like.broadcastable):
        return x
    return alloc(x, *[_length(x if like.broadcastable[axis] else like, axis) for axis in range(x.ndim)])


@rule(Alloc)
def useless_alloc(fgraph: FunctionGraph, node: Apply[Alloc]) -> Tensor | None:
    """alloc(x, *x.shape) -> x"""
    x, *shape = node.inputs
    if broadcasts(x, node.outputs[0]):
        return None
    return x if all(has_length(fgraph, x, axis, n) for axis, n in enumerate(shape)) else None


@rule(Alloc)
def join_allocs(fgraph: FunctionGraph, node: Apply[Alloc]) -> Tensor | None:
    """alloc(alloc(x, 1, n), m, n) -> alloc(x, m, n)"""
    middle, *shape = node.inputs
    if not (inner := operands_of(middle, Alloc)):
        return None
    for axis, n in enumerate(shape):
        is_untouched = inner[0].broadcastable[axis] and middle.broadcastable[axis]
        if not (is_untouched or has_length(fgraph, middle, axis, n)):
            return None
    return alloc(inner[0], *shape)


@rule(DimShuffle)
def lift_alloc_from_dimshuffle(fgraph: FunctionGraph, node: Apply[DimShuffle]) -> Tensor | None:
    """alloc(x, m, n).T -> alloc(x.T, n, m)"""
    operands = operands_of(node.inputs[0], Alloc)
    if not operands or not all(operands[0].broadcastable[axis] for axis in node.op.dropped):
        return None
    x, *shape = operands
    order = node.op.new_order
    return alloc(dimshuffle(x, order), *[1 if axis == "x" else shape[axis] for axis in order])


@rule(Elemwise)
def lift_alloc(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """f(alloc(x, *shape), y) -> alloc(f(x, y), *shape), which still checks the shape of y"""
    for broadcast in node.inputs:
        operands = operands_of(broadcast, Alloc)
        if operands and broadcasts(operands[0], broadcast):
            x, *shape = operands
            result = node.op(*[x if operand is broadcast else operand for operand in node.inputs])
            lengths = [_length(result, a) if broadcast.broadcastable[a] else n for a, n in enumerate(shape)]
            return alloc(result, *lengths)
    return None
