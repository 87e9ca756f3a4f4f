"""Keeps chains of sparse operations on tensors, so that Python sees only their first and last matrix."""

from graphc.graph.basic import Apply, applies
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise.math import cast
from graphc.ops.sparse.full_gradient import FullGradient
from graphc.ops.sparse.parts import CSM, CSMProperties, Parts
from graphc.rewrite.engine import rule

_TAGS = ("fast_run", "fast_compile")


@rule(FullGradient, tags=_TAGS)
def drop_full_gradient(fgraph: FunctionGraph, node: Apply[FullGradient]) -> Tensor:
    """full_gradient(value, *operands) -> value"""
    return node.inputs[0]


@rule(CSMProperties, tags=_TAGS)
def cancel_sparse_round_trip(fgraph: FunctionGraph, node: Apply[CSMProperties]) -> list[Tensor] | None:
    """csm_properties(CSR(data, indices, indptr, shape)) -> data, indices, indptr, shape"""
    if not applies(source := node.inputs[0].owner, CSM):
        return None
    data, indices, indptr, shape = source.inputs
    parts = Parts(source.op.format, data, indices, indptr, tuple(cast(n, "int64") for n in shape))
    if not source.op.canonical:
        parts = parts.validated()
        if node.op.canonical:
            parts = Parts.at(source.op.format, data, parts.coordinates, parts.shape)
    return [parts.data, parts.indices, parts.indptr, cast(shape, "int32")]
