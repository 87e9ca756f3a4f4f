"""Drops nodes that change nothing, and joins chains of views."""

from graphc.graph.basic import Apply, applies
from graphc.graph.dtypes import float_dtypes, upcast
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.loops.equations import Solution
from graphc.ops.control.gradient_control import ViewOp
from graphc.ops.convert import constant
from graphc.ops.elemwise.math import Cast, cast, identity
from graphc.ops.indexing.selection import NEW_AXIS, WHOLE, numpy_key
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.linalg.products import BatchedDot, Dot, MaskedProduct, Product
from graphc.ops.matching import axis_order, operands_of
from graphc.ops.reductions.reduce import Max, Min, Prod, Reduction, Sum
from graphc.ops.shapes.join import MakeVector
from graphc.ops.shapes.shape import DimShuffle, Reshape, StaticShape, dimshuffle
from graphc.rewrite.engine import conformed_shape, rule
from graphc.rewrite.facts import cannot_fail, constant_value, has_length


@rule(ViewOp, Solution, identity)
def useless_copy(fgraph: FunctionGraph, node: Apply) -> Tensor:
    """identity(x) -> x, and the same for the Ops that change only a gradient"""
    return node.inputs[0]


@rule(Cast)
def useless_cast(fgraph: FunctionGraph, node: Apply[Cast]) -> Tensor | None:
    """cast(x, x.dtype) -> x, cast(cast(x, wider), dtype) -> cast(x, dtype)"""
    (middle,), dtype = node.inputs, node.outputs[0].dtype
    if middle.dtype == dtype:
        return middle
    for x in operands_of(middle, Cast):
        is_same_kind = (x.dtype in float_dtypes) == (middle.dtype in float_dtypes)
        if is_same_kind and upcast(x.dtype, middle.dtype) == middle.dtype:
            return cast(x, dtype)
    return None


@rule(DimShuffle)
def useless_dimshuffle(fgraph: FunctionGraph, node: Apply[DimShuffle]) -> Tensor | None:
    """x.dimshuffle(0, 1, ...) -> x, also with "x" in the place of a broadcastable axis"""
    (x,), order = node.inputs, node.op.new_order
    if len(order) != x.ndim:
        return None
    stays = [a == axis or (x.broadcastable[axis] and a == "x") for axis, a in enumerate(order)]
    return x if all(stays) else None


@rule(DimShuffle)
def join_dimshuffles(fgraph: FunctionGraph, node: Apply[DimShuffle]) -> Tensor | None:
    """x.dimshuffle(p).dimshuffle(q) -> x.dimshuffle(p[q])"""
    if not applies(inner := node.inputs[0].owner, DimShuffle):
        return None
    order = [axis if axis == "x" else inner.op.new_order[axis] for axis in node.op.new_order]
    return dimshuffle(inner.inputs[0], order)


@rule(Reshape)
def useless_reshape(fgraph: FunctionGraph, node: Apply[Reshape]) -> Tensor | None:
    """x.reshape(x.shape) -> x, vector.reshape(-1) -> vector"""
    x, shape = node.inputs
    if x.ndim != node.op.ndim:
        return None
    if x.ndim == 1 and constant_value(shape) == -1:
        return x
    wanted = (
        [*map(constant, shape.data)] if isinstance(shape, TensorConstant) else operands_of(shape, MakeVector)
    )
    is_same = len(wanted) == x.ndim and all(has_length(fgraph, x, a, n) for a, n in enumerate(wanted))
    return x if is_same else None


@rule(Reshape)
def join_reshapes(fgraph: FunctionGraph, node: Apply[Reshape]) -> list[Tensor] | None:
    """x.reshape(a).reshape(b) -> x.reshape(b), if a is sure to fit"""
    middle, shape = node.inputs
    if not applies(middle.owner, Reshape) or not cannot_fail(middle.owner):
        return None
    return Apply(node.op, [middle.owner.inputs[0], shape], [node.outputs[0].type()]).outputs


@rule(Subtensor)
def useless_slice(fgraph: FunctionGraph, node: Apply[Subtensor]) -> Tensor | None:
    """x[0 : x.shape[0] : 1] -> x, x[:, None] -> x.dimshuffle(0, "x")"""
    x, *operands = node.inputs
    if not all(isinstance(kind, tuple) or kind == NEW_AXIS for kind in node.op.pattern):
        return None
    for axis, part in enumerate(filter(None, numpy_key(node.op.pattern, operands))):
        starts = part.start is None or constant_value(part.start) == 0
        steps = part.step is None or constant_value(part.step) == 1
        if not (starts and steps and (part.stop is None or has_length(fgraph, x, axis, part.stop))):
            return None
    order = axis_order(Subtensor(tuple(kind if kind == NEW_AXIS else WHOLE for kind in node.op.pattern)))
    return dimshuffle(x, order) if order and "x" in order else x


@rule(Sum, Prod, Max, Min)
def useless_reduction(fgraph: FunctionGraph, node: Apply[Reduction]) -> Tensor | None:
    """sum(x, broadcastable axes) -> x without them, and the same for prod, max and min"""
    (x,), axes = node.inputs, node.op.axes(node.inputs[0])
    if x.dtype != node.outputs[0].dtype or not all(x.broadcastable[axis] for axis in axes):
        return None
    return dimshuffle(x, [axis for axis in range(x.ndim) if axis not in axes])


@rule(StaticShape)
def useless_static_shape(fgraph: FunctionGraph, node: Apply[StaticShape]) -> Tensor | None:
    """StaticShape(x) -> x, if it checks nothing and the same axes broadcast"""
    (x,) = node.inputs
    return x if conformed_shape(x, node.outputs[0]) == x.type.shape else None


@rule(StaticShape)
def join_static_shapes(fgraph: FunctionGraph, node: Apply[StaticShape]) -> Tensor | None:
    """StaticShape(StaticShape(x)) -> StaticShape(x), if that checks as much"""
    (middle,) = node.inputs
    for x in operands_of(middle, StaticShape):
        if all(n in (None, was, now) for was, n, now in zip(x.type.shape, middle.type.shape, node.op.shape)):
            return node.op(x)
    return None


@rule(Dot, BatchedDot, stages=("specialize",))
def untranspose_product(fgraph: FunctionGraph, node: Apply[Product]) -> Tensor | None:
    """dot(m.T, v) -> dot(v, m), dot(v, m.T) -> dot(m, v), which read the matrix in the order of memory"""
    left, right = node.inputs
    matrix, lead = max(node.inputs, key=lambda x: x.ndim), node.op.batch_ndim
    if left.ndim == right.ndim or matrix.owner is None:
        return None
    source = matrix.owner
    if axis_order(source.op) != (*range(lead), lead + 1, lead) or source.inputs[0].ndim != matrix.ndim:
        return None
    original = source.inputs[0]
    op = type(node.op)(1 - node.op.masking) if isinstance(node.op, MaskedProduct) else node.op
    return op(right, original) if matrix is left else op(original, left)
