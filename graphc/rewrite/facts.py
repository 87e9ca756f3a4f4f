"""What rules can find out about a graph: who reads a tensor, and which lengths of axes are equal."""

import weakref
from collections.abc import Hashable
from typing import TypeAlias, TypeGuard

import numpy as np

from graphc.graph.basic import Apply, applies
from graphc.graph.fgraph import FunctionGraph, Reader
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ir import Expr
from graphc.ops.base import Inference, TensorOp
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.sparse_update import SparseUpdate
from graphc.ops.indexing.subtensor import IncSubtensor
from graphc.ops.reductions.reduce import Reduction
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, SoftmaxAndLog
from graphc.ops.shapes.create import Alloc, uniform_value
from graphc.ops.shapes.shape import DimShuffle, Shape, Shape_i, StaticShape

#: The length of one axis of a tensor, or with None the value of an integer scalar.
_Length: TypeAlias = tuple[Tensor, int | None]
#: A length's sources are the numbers and the unexplained lengths that it equals. This many are cached.
_MAX_SOURCES = 8
_sources = weakref.WeakKeyDictionary[FunctionGraph, dict[_Length, tuple[Hashable, ...]]]()
#: The result of these has the shape of their first input.
_KEEPING_SHAPE = IncSubtensor | SparseUpdate | StaticShape | Softmax | LogSoftmax | SoftmaxAndLog


def reads_only_shape(reader: Reader) -> TypeGuard[Apply[Shape]]:
    """Whether a reader needs none of the elements."""
    return reader != "output" and isinstance(reader.op, Shape)


def is_read_once(fgraph: FunctionGraph, x: Tensor) -> bool:
    """Whether just one client needs the elements of `x`."""
    readers = (reader for reader, _ in fgraph.clients[x] if not reads_only_shape(reader))
    return next(readers, None) is not None and next(readers, None) is None


def constant_value(x: Tensor) -> np.ndarray | None:
    """The value of all elements, if `x` is a constant whose elements are equal. Else None."""
    return uniform_value(x) if isinstance(x, TensorConstant) else None


def has_length(fgraph: FunctionGraph, x: Tensor, axis: int, n: Tensor) -> bool:
    """Whether an axis of `x` is sure to have the length `n`, a scalar variable, once both are computed."""
    known = _sources.setdefault(fgraph, {})
    pending: list[_Length] = [(x, axis), (n, None)]
    while pending:
        if pending[-1] in known:
            pending.pop()
            continue
        equals = _equal_lengths(*pending[-1])
        if missing := [other for other in equals if other not in known]:
            pending += missing
            continue
        found = [source for other in equals for source in known[other]] or [_name(*pending[-1])]
        known[pending[-1]] = tuple(dict.fromkeys(found))[:_MAX_SOURCES]
    return not set(known[x, axis]).isdisjoint(known[n, None])


def _name(x: Tensor, axis: int | None) -> Hashable:
    if axis is None:
        return int(x.data) if isinstance(x, TensorConstant) else x
    return (x, axis) if x.type.shape[axis] is None else x.type.shape[axis]


def _equal_lengths(x: Tensor, axis: int | None) -> list[_Length]:
    """The lengths that the node behind `x` copies this one from, or checks it against."""
    if axis is None:
        return [(x.owner.inputs[0], x.owner.op.i)] if applies(x.owner, Shape_i) else []
    if x.owner is None or x.type.shape[axis] is not None:
        return []
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(op, Elemwise):
        return [(operand, axis) for operand in inputs if not operand.broadcastable[axis]]
    if isinstance(op, Alloc):
        given = inputs[1 + axis], None
        return [given] if inputs[0].broadcastable[axis] else [given, (inputs[0], axis)]
    if isinstance(op, DimShuffle):
        return [(inputs[0], int(op.new_order[axis]))]
    if isinstance(op, Reduction):
        return [(inputs[0], [a for a in range(inputs[0].ndim) if a not in op.axes(inputs[0])][axis])]
    return [(inputs[0], axis)] if isinstance(op, _KEEPING_SHAPE) else []


class _Checks(Inference):
    may_fail = False

    def require(self, condition: Expr, error: type[Exception], message: str, *details: object) -> None:
        self.may_fail |= condition.value is not True


def cannot_fail(node: Apply[TensorOp]) -> bool:
    """Whether the checks of a built-in Op's node hold for all inputs."""
    checks = _Checks()
    checks.lower(node.op, node.inputs)
    return not checks.may_fail
