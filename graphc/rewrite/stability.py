"""Substitutes the forms of `ops.elemwise.stable`, and shares work among them."""

from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise.math import cast, divide, eq, sigmoid, sub, switch
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.elemwise.stable import Reader, stable_form
from graphc.ops.matching import negated, operands_of
from graphc.ops.reductions.reduce import Sum
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, SoftmaxAndLog
from graphc.ops.shapes.shape import dimshuffle, extent, product_of
from graphc.rewrite.engine import Replacement, rule
from graphc.rewrite.facts import is_read_once


@rule(Elemwise, stages=["stabilize"])
def use_stable_form(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """log(1 + x) -> log1p(x), log(softmax(x)) -> logsoftmax(x), and every other stable form"""
    return stable_form(node.outputs[0])


@rule(sub, stages=["stabilize"])
def complement_of_sigmoid(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """1 - sigmoid(x) -> sigmoid(-x), unless the first sigmoid is needed anyway"""
    (result,) = node.outputs
    y = Reader(result.dtype, ()).one_minus(result)
    if y is None or not operands_of(y, sigmoid) or not is_read_once(fgraph, y):
        return None
    return sigmoid(negated(cast(y.owner.inputs[0], result.dtype)))


@rule(Sum, stages=["canonicalize"])
def sum_of_shares(fgraph: FunctionGraph, node: Apply[Sum]) -> Tensor | None:
    """sum(x / sum(x)) -> sum(x) / sum(x), which is exactly 1: programs test their probabilities for that"""
    (result,), (viewed,) = node.outputs, node.inputs
    read = Reader(result.dtype, ())
    shares, order = read.behind_axis_changes(viewed)
    if not (quotient := read.operands(shares, divide)):
        return None
    x, total = quotient
    summed = [order[axis] for axis in node.op.axes(viewed)]
    axes = read.axes_of_total(total, x)
    if not axes or set(axes) != set(summed) - {"x"} or x.dtype != shares.dtype:
        return None
    ones = switch(eq(product_of([extent(x, axis) for axis in axes]), 0), 0, total / total)
    kept = [source for axis, source in enumerate(order) if axis not in node.op.axes(viewed)]
    return cast(dimshuffle(ones, kept), result.dtype)


@rule(LogSoftmax, stages=["specialize"])
def share_exponentials(fgraph: FunctionGraph, node: Apply[LogSoftmax]) -> Replacement:
    """softmax(x), logsoftmax(x) -> one node that gives both"""
    (x,) = node.inputs
    for reader, _ in fgraph.clients[x]:
        if reader != "output" and reader.op == Softmax(node.op.axes):
            return dict(zip(reader.outputs + node.outputs, SoftmaxAndLog(node.op.axes)(x, return_list=True)))
    return None
