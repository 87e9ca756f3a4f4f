"""Decides which values of a loop's steps are saved for its gradient, and which are computed again."""

from collections.abc import Sequence
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.ir.expr import walk
from graphc.loops.body import GraphOp
from graphc.loops.loop import Inputs
from graphc.ops.base import Inference
from graphc.ops.conditional import certain_nodes
from graphc.ops.create import Alloc
from graphc.ops.elemwise import Elemwise
from graphc.ops.gradient_control import ViewOp
from graphc.ops.indexing import Subtensor
from graphc.ops.shape import DimShuffle, Reshape, Shape, StaticShape

_VIEWS = (Alloc, DimShuffle, Reshape, Shape, StaticShape, Subtensor, ViewOp)
_QUICK = {"add", "sub", "mul", "neg", "sqr", "abs", "switch", "maximum", "minimum", "second", "identity"}
_QUICK |= {"lt", "le", "gt", "ge", "eq", "neq", "and", "or", "invert"}


def with_fixed_shapes(inner: Inputs, others: Sequence[Any], nodes: Sequence[Apply]) -> set[Any]:
    """The variables whose shape is provably the same in every step, so that they can be stacked."""
    b = Inference(checks=False)
    arrays = {x: b.declare(x) for x in [*inner.states, *inner.sequences, *inner.constants, *others]}
    fixed = {extent for array in arrays.values() for extent in array.shape}
    constants = {arrays[x] for x in inner.constants}
    b.follow(nodes, arrays)
    fixed.update(symbol for symbol, (array, _) in b.reads.items() if array in constants)
    return {
        variable
        for variable, array in arrays.items()
        if isinstance(variable, Tensor)
        and all(part in fixed for part in walk(array.shape) if part.op == "symbol")
    }


def _element_inputs(node: Apply) -> list[Any]:
    """The inputs of which more than the shape is read."""
    if isinstance(node.op, Shape):
        return []
    is_fill = isinstance(node.op, Elemwise) and node.op.scalar_op.name == "second"
    return node.inputs[1:] if is_fill else node.inputs


def _is_quick(node: Apply) -> bool:
    name = node.op.scalar_op.name if isinstance(node.op, Elemwise) else ""
    return isinstance(node.op, _VIEWS) or name in _QUICK or name.startswith("cast_")


def values_to_save(
    inner: Inputs, cotangents: Sequence[Any], results: Sequence[Any], fixed: set[Any]
) -> list[Any]:
    """The variables of the forward step that `results`, the backward step, should read from stacks.

    What is quick to compute from saved values and inputs is not saved. Nor is what an inner loop gives:
    that keeps the memory of nested loops at the sum of their lengths, not the product. Nor is what only one
    side of an `ifelse` needs, since saving it would compute it in every step.
    """
    nodes = toposort(results)
    backward, varying = set(cotangents), {*inner.states, *inner.sequences}
    needed, certain = set(results), certain_nodes(nodes, results)
    for node in nodes:
        if not backward.isdisjoint(node.inputs):
            backward.update(node.outputs)
        elif not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)

    def can_save(node: Apply) -> bool:
        return (
            node in certain and fixed.issuperset(node.outputs) and not isinstance(node.op, (GraphOp, *_VIEWS))
        )

    for node in reversed(nodes):
        is_recomputed = node.outputs[0] in backward or not can_save(node)
        if is_recomputed and not needed.isdisjoint(node.outputs):
            needed.update(_element_inputs(node))
    costly: set[Any] = set()
    saved = []
    for node in nodes:
        if node.outputs[0] in varying and not (_is_quick(node) and costly.isdisjoint(_element_inputs(node))):
            kept = [y for y in node.outputs if y in needed and can_save(node)]
            saved += kept
            costly.update(y for y in node.outputs if y not in kept)
    return saved
