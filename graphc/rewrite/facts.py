"""What rules may take for granted about a graph: who reads a tensor, and which extents are equal."""

import weakref
from collections.abc import Hashable
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import TensorConstant
from graphc.ir import Expr
from graphc.ops.base import Inference
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.sparse_update import SparseUpdate
from graphc.ops.indexing.subtensor import IncSubtensor
from graphc.ops.matching import operands_of
from graphc.ops.reductions.reduce import Reduction
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, SoftmaxAndLog
from graphc.ops.shapes.create import Alloc, uniform_value
from graphc.ops.shapes.shape import DimShuffle, Shape, Shape_i, StaticShape

#: One axis of a tensor, or with None the value of an integer scalar.
Extent = tuple[Any, int | None]
#: How many of the things that an extent equals are remembered.
_REMEMBERED = 8
_sources: weakref.WeakKeyDictionary[FunctionGraph, dict[Extent, tuple[Hashable, ...]]] = (
    weakref.WeakKeyDictionary()
)


def reads_only_shape(reader: Any) -> bool:
    """Whether a client, which is a node or "output", needs none of the elements."""
    return reader != "output" and isinstance(reader.op, Shape)


def is_read_once(fgraph: FunctionGraph, x: Any) -> bool:
    """Whether just one client needs the elements of `x`."""
    readers = (reader for reader, _ in fgraph.clients[x] if not reads_only_shape(reader))
    return next(readers, None) is not None and next(readers, None) is None


def constant_value(x: Any) -> Any:
    """The value of every element of `x` if that is a constant with only one, else None."""
    return uniform_value(x) if isinstance(x, TensorConstant) else None


def has_extent(fgraph: FunctionGraph, x: Any, axis: int, n: Any) -> bool:
    """Whether an axis of `x` is sure to have the extent `n`, a scalar variable, once both are computed."""
    known = _sources.setdefault(fgraph, {})
    pending: list[Extent] = [(x, axis), (n, None)]
    while pending:
        if pending[-1] in known:
            pending.pop()
            continue
        equals = _equal_extents(*pending[-1])
        if missing := [other for other in equals if other not in known]:
            pending += missing
            continue
        found = [source for other in equals for source in known[other]] or [_name(*pending[-1])]
        known[pending[-1]] = tuple(dict.fromkeys(found))[:_REMEMBERED]
    return not set(known[x, axis]).isdisjoint(known[n, None])


def _name(x: Any, axis: int | None) -> Hashable:
    if axis is None:
        return int(x.data) if isinstance(x, TensorConstant) else x
    return (x, axis) if x.type.shape[axis] is None else x.type.shape[axis]


def _equal_extents(x: Any, axis: int | None) -> list[Extent]:
    """The extents that the node behind `x` copies this one from, or checks it against."""
    if axis is None:
        return [(source, x.owner.op.i) for source in operands_of(x, Shape_i)]
    if x.owner is None or x.type.shape[axis] is not None:
        return []
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(op, Elemwise):
        return [(operand, axis) for operand in inputs if not operand.broadcastable[axis]]
    if isinstance(op, Alloc):
        return [(inputs[1 + axis], None)] + [(inputs[0], axis)] * (not inputs[0].broadcastable[axis])
    if isinstance(op, DimShuffle):
        return [(inputs[0], op.new_order[axis])]
    if isinstance(op, Reduction):
        return [(inputs[0], [a for a in range(inputs[0].ndim) if a not in op.axes(inputs[0])][axis])]
    keeps_shape = isinstance(
        op, IncSubtensor | SparseUpdate | StaticShape | Softmax | LogSoftmax | SoftmaxAndLog
    )
    return [(inputs[0], axis)] if keeps_shape else []


class _Checks(Inference):
    may_fail = False

    def require(self, condition: Expr, error: type[Exception], message: str, *details: Any) -> None:
        self.may_fail |= condition.value is not True


def cannot_fail(node: Apply) -> bool:
    """Whether the checks of a built-in Op's node hold for all inputs."""
    checks = _Checks()
    checks.lower(node.op, node.inputs)
    return not checks.may_fail
