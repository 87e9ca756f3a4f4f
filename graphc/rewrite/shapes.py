"""Finds a tensor's shape without computing the tensor."""

import warnings

from graphc.graph.annotations import IntLike
from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.op import Op, call_infer_shape
from graphc.graph.origin import blame
from graphc.graph.tensor import Tensor
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_integer, constant
from graphc.ops.elemwise.math import cast
from graphc.ops.indexing.selection import ARRAY, NEW_AXIS, numpy_key
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.matching import operands_of
from graphc.ops.shapes.join import MakeVector
from graphc.ops.shapes.shape import Shape, Shape_i, extents
from graphc.rewrite.engine import Replacement, rule
from graphc.rewrite.facts import constant_value, reads_only_shape

_TAGS = ("fast_run", "ShapeOpt")


def _vector(scalars: list[Tensor], dtype: str = "int64") -> Tensor:
    return cast(MakeVector()(*scalars), dtype) if scalars else constant([], dtype=dtype)


@rule(Op, tags=(*_TAGS, "fast_compile"))
def lift_shape(fgraph: FunctionGraph, node: Apply) -> Replacement:
    """op(x).shape -> op.infer_shape(x.shape), if nothing reads the elements of op(x)"""
    readers = []
    for output in node.outputs:
        for reader, _ in fgraph.clients[output]:
            if not reads_only_shape(reader):
                return None
            readers.append(reader)
    if node.op.has_effects or (shapes := _inferred_shapes(fgraph, node)) is None:
        return None
    found = {}
    for reader in readers:
        shape = shapes[reader.inputs[0].index]
        wanted = [shape[reader.op.i]] if isinstance(reader.op, Shape_i) else shape
        if any(n is None for n in wanted):
            return None
        lengths = [cast(as_integer(n, f"An extent from {node.op}.infer_shape"), "int64") for n in wanted]
        found[reader.outputs[0]] = lengths[0] if isinstance(reader.op, Shape_i) else _vector(lengths)
    needed = _nearest(fgraph, list(found.values()))
    return None if any(x.owner is node or x in found for x in needed) else found


def _nearest(fgraph: FunctionGraph, variables: list[Tensor]) -> list[Tensor]:
    """The variables of the graph that new `variables` are computed from."""
    pending, seen = list(variables), set(variables)
    while pending:
        variable = pending.pop()
        if variable not in fgraph.clients and variable.owner is not None:
            pending += [x for x in variable.owner.inputs if x not in seen]
            seen.update(variable.owner.inputs)
    return [variable for variable in seen if variable in fgraph.clients]


def _inferred_shapes(fgraph: FunctionGraph, node: Apply) -> list[list[IntLike | None]] | None:
    given = [tuple(extents(x)) if isinstance(x, Tensor) else None for x in node.inputs]
    try:
        shapes = call_infer_shape(node, given, fgraph)
        shapes = [
            [None] * getattr(y, "ndim", 0) if s is None else list(s)
            for y, s in zip(node.outputs, shapes, strict=True)
        ]
        if any(isinstance(y, Tensor) and len(shape) != y.ndim for y, shape in zip(node.outputs, shapes)):
            raise ValueError("It must give one extent for each axis of each output.")
    except NotImplementedError:
        return None
    except Exception as error:
        if isinstance(node.op, TensorOp):
            raise
        message = f"infer_shape failed, so the result is computed for its shape: {error!r}"
        warnings.warn(message + blame(node.op, node.origin), stacklevel=1)
        return None
    return shapes


@rule(Shape, tags=_TAGS)
def split_shape(fgraph: FunctionGraph, node: Apply[Shape]) -> Tensor | None:
    """x.shape -> [x.shape[0], x.shape[1], ...]"""
    return None if isinstance(node.op, Shape_i) else _vector(extents(node.inputs[0]))


@rule(Shape_i, tags=_TAGS)
def static_extent(fgraph: FunctionGraph, node: Apply[Shape_i]) -> Tensor | None:
    """x.shape[i] -> the constant that the type of x gives"""
    (x,) = node.inputs
    static = x.type.shape[node.op.i]
    has_effects = x.owner is not None and x.owner.op.has_effects
    return None if static is None or has_effects else constant(static, dtype="int64")


@rule(Subtensor, tags=_TAGS)
def index_vector(fgraph: FunctionGraph, node: Apply[Subtensor]) -> Tensor | None:
    """[a, b, c][1] -> b, [a, b, c][1:] -> [b, c]"""
    vector, *operands = node.inputs
    scalars, pattern = operands_of(vector, MakeVector), node.op.pattern
    if not scalars or len(pattern) != 1 or pattern[0] in (ARRAY, NEW_AXIS):
        return None
    numbers = [int(number) for number in map(constant_value, operands) if number is not None]
    if len(numbers) < len(operands):
        return None
    (key,), dtype = numpy_key(pattern, numbers), vector.dtype
    # A bad key stays, and raises if it runs.
    if isinstance(key, slice):
        return None if key.step == 0 else _vector([cast(x, dtype) for x in scalars[key]], dtype)
    return cast(scalars[key], dtype) if -len(scalars) <= key < len(scalars) else None
