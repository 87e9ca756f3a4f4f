"""Adds the gradient of indexing to the few elements that it concerns, and not as a tensor of mostly zeros."""

from typing import TypeAlias

from graphc.graph.basic import Apply, applies
from graphc.graph.dtypes import float_dtypes
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor
from graphc.ops.convert import constant
from graphc.ops.elemwise.math import add, cast, divide, fill, mul, neg, sub
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.nonzero import FlatNonzero
from graphc.ops.indexing.selection import ARRAY, NEW_AXIS, WHOLE
from graphc.ops.indexing.sparse_update import SparseUpdate
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor, inc_subtensor
from graphc.ops.matching import axis_order, broadcasts, operands_of
from graphc.ops.shapes.create import ARange, alloc, arange, uniform_value
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import DimShuffle, StaticShape, extents, flatten, reshape, size
from graphc.rewrite.engine import rule
from graphc.rewrite.facts import constant_value, is_read_once

#: How many factors may stand between a sum and its increments.
_MAX_FACTORS = 4
#: A node that scales a tensor, and that tensor.
_Scaling: TypeAlias = tuple[Apply, Tensor]
_Increment: TypeAlias = Apply[IncSubtensor]


@rule(IncSubtensor)
def whole_increment(fgraph: FunctionGraph, node: _Increment) -> Tensor | None:
    """inc_subtensor(x[:, None], y) -> x + y[:, 0], and with set_subtensor y in the shape of x"""
    x, y = node.inputs[:2]
    if (order := axis_order(Subtensor(node.op.pattern))) is None:
        return None
    if not all(y.broadcastable[at] for at, axis in enumerate(order) if axis == "x" or x.broadcastable[axis]):
        return None
    y = cast(y.dimshuffle([at for at, axis in enumerate(order) if axis != "x"]), x.dtype)
    return fill(x, y) if node.op.set_instead_of_inc else x + y


@rule(IncSubtensor, stages=["merge"], tags=["theano"])
def store_as_increment(fgraph: FunctionGraph, node: _Increment) -> Tensor | None:
    """set_subtensor(x[i], x[i] + y) -> inc_subtensor(x[i], y), which differs where the vector i repeats.

    Only Theano's programs get this by default.
    """
    x, value, *key = node.inputs
    is_by_vector = [kind for kind in node.op.pattern if kind != WHOLE] == [ARRAY] and key[0].ndim == 1
    terms = operands_of(value, add) if node.op.set_instead_of_inc and is_by_vector else []
    for old, y in zip(terms, terms[::-1]):
        if operands_of(old, Subtensor) == [x, *key] and old.owner.op == Subtensor(node.op.pattern):
            return inc_subtensor(old, y)
    return None


def _scaled_operand(x: Tensor) -> Tensor | None:
    """`y`, if `x` is `y` negated, or multiplied or divided by a scalar."""
    operands = operands_of(x, neg) or operands_of(x, divide) or operands_of(x, mul)
    candidates = operands if operands_of(x, mul) else operands[:1]
    tensors = [y for y in operands if not all(y.broadcastable)]
    return tensors[0] if len(tensors) == 1 and tensors[0] in candidates else None


def _as_sparse(
    fgraph: FunctionGraph, x: Tensor, longest: int
) -> tuple[list[_Scaling], list[_Increment], Tensor] | None:
    """If `x` is zeros that were incremented and then scaled: the scalings, the increments and the zeros."""
    dtype = x.dtype
    scalings: list[_Scaling] = []
    increments: list[_Increment] = []
    while len(scalings) < _MAX_FACTORS and (y := _scaled_operand(x)) is not None and is_read_once(fgraph, x):
        scalings.append((x.owner, y))
        x = y
    while len(increments) < longest and applies(x.owner, IncSubtensor) and is_read_once(fgraph, x):
        if x.owner.op.set_instead_of_inc:
            return None
        increments.append(x.owner)
        x = x.owner.inputs[0]
    is_sparse = increments and x.dtype == dtype and uniform_value(x) == 0
    return (scalings[::-1], increments[::-1], x) if is_sparse else None


def _on_zeros(x: Tensor) -> bool:
    """Whether `x` is zeros, or increments of them, as a sum of the gradients of indexing is."""
    while applies(x.owner, IncSubtensor) and not x.owner.op.set_instead_of_inc:
        x = x.owner.inputs[0]
    return uniform_value(x) == 0


def _may_repeat(increment: Apply) -> bool:
    """Whether the key of an increment may name an element twice."""
    arrays = [operand for operand in increment.inputs[2:] if operand.ndim]
    if not all(array.ndim == 1 for array in arrays):
        return True
    # One vector of distinct indices keeps all elements apart, unless it is broadcast against the others.
    full = [x for x in arrays if len(arrays) == 1 or not x.broadcastable[0]]
    return bool(arrays) and not any(map(_is_distinct, full))


def _is_distinct(indices: Tensor) -> bool:
    while operands := operands_of(indices, StaticShape | DimShuffle):
        indices = operands[0]
    if bounds := operands_of(indices, ARange):
        return constant_value(bounds[0]) == 0 and constant_value(bounds[2]) == 1
    return bool(operands_of(indices, FlatNonzero))


def _as_one(increments: list[_Increment]) -> _Increment | None:
    """One increment that does the work of several, if they pick whole rows, and some by an index array."""
    if len(increments) == 1:
        return increments[0]
    kinds = {node.op.pattern[0] for node in increments}
    if ARRAY not in kinds or NEW_AXIS in kinds or any(set(n.op.pattern[1:]) - {WHOLE} for n in increments):
        return None
    zeros = increments[0].inputs[0]
    rows, values, (length, *row_shape) = [], [], extents(zeros)
    for node in increments:
        _, y, *key = node.inputs
        index = Subtensor(node.op.pattern[:1])(arange(length), *key)
        rows.append(flatten(index))
        values.append(reshape(alloc(y, *extents(index), *row_shape), [size(index), *row_shape]))
    joined = inc_subtensor(zeros[join(0, *rows)], join(0, *values)).owner
    return joined if applies(joined, IncSubtensor) else None


@rule(add, sub, stages=["specialize"])
def sparse_increment(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """a + k * inc_subtensor(zeros[i], y) -> inc_subtensor(a[i], k * y), with repeats summed first"""
    subtracts, (result,) = node.op.scalar_op is sub.scalar_op, node.outputs
    orders = [node.inputs] if subtracts else [node.inputs, node.inputs[::-1]]
    # A single increment goes first, so that a long sum grows by one link and is not rebuilt each time.
    for longest in (1, len(fgraph.apply_nodes)):
        for a, term in orders:
            if term.dtype != result.dtype or result.dtype == "bool" or broadcasts(term, result):
                continue
            if not (found := _as_sparse(fgraph, term, longest)):
                continue
            scalings, increments, zeros = found
            # Added one after the other, several small increments could each be lost beside `a`.
            if (increment := _as_one(increments)) is None:
                continue
            y = _scale(cast(increment.inputs[1], result.dtype), scalings)
            # Adding the zeros gives `a` their shape, or checks it. Other rules drop the addition.
            total, y, key = a + zeros, -y if subtracts else y, increment.inputs[2:]
            is_plain = not scalings and (not _may_repeat(increment) or _on_zeros(a))
            if is_plain or result.dtype not in float_dtypes:
                return increment.op(total, y, *key)
            rest = _scale(constant(0, dtype=result.dtype), scalings)
            return SparseUpdate(increment.op.pattern)(total, y, rest, *key)
    return None


@rule(IncSubtensor, stages=["fusion"], tags=("fast_run", "fast_compile"))
def sum_repeats_first(fgraph: FunctionGraph, node: _Increment) -> Tensor | None:
    """inc_subtensor(x[i], y) -> the same, with the float32 terms for one element summed in float64"""
    x, y, *key = node.inputs
    if node.op.set_instead_of_inc or x.dtype not in ("float16", "float32") or not _may_repeat(node):
        return None
    return SparseUpdate(node.op.pattern)(x, y, constant(0, dtype=x.dtype), *key)


def _scale(y: Tensor, scalings: list[_Scaling]) -> Tensor:
    for scaling, scaled in scalings:
        y = scaling.op(*[y if x is scaled else x.dimshuffle([]) for x in scaling.inputs])
    return y
