"""Decides which values of a loop's steps are saved for its gradient, and which are computed again."""

from collections.abc import Sequence

from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.ir.expr import walk
from graphc.loops.body import GraphOp, depending_on
from graphc.loops.loop import Inputs
from graphc.ops.base import Inference
from graphc.ops.control.conditional import certain_nodes
from graphc.ops.control.gradient_control import ViewOp
from graphc.ops.control.print import Print
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.reductions.reduce import Reduction
from graphc.ops.reductions.softmax import Normalization
from graphc.ops.shapes.create import Alloc
from graphc.ops.shapes.join import Join, MakeVector, Split
from graphc.ops.shapes.rearrange import Roll
from graphc.ops.shapes.shape import DimShuffle, Reshape, Shape, StaticShape

_VIEWS = (Alloc, DimShuffle, Reshape, Shape, StaticShape, Subtensor, ViewOp)
_ELEMENT_BY_ELEMENT = (Elemwise, Normalization, Reduction)
_QUICK = {"add", "sub", "mul", "neg", "sqr", "abs", "switch", "maximum", "minimum", "second", "identity"}
_QUICK |= {"lt", "le", "gt", "ge", "eq", "neq", "and", "or", "invert"}


def with_fixed_shapes(
    inputs: Sequence[Tensor], constants: Sequence[Tensor], nodes: Sequence[Apply]
) -> set[Tensor]:
    """The variables whose shape is provably the same in every step, so that they can be stacked.

    That holds for `inputs`. It also holds for a shape that is computed from the elements of `constants`.
    """
    b = Inference(checks=False)
    arrays = {x: b.declare(x) for x in inputs}
    fixed = {extent for array in arrays.values() for extent in array.shape}
    for node in nodes:
        if isinstance(node.op, Print) and node.inputs[0] in arrays:
            arrays[node.outputs[0]] = arrays[node.inputs[0]]
        else:
            b.follow([node], arrays)
    unchanging = {arrays[x] for x in constants}
    fixed.update(symbol for symbol, (array, _) in b.reads.items() if array in unchanging)
    return {
        variable
        for variable, array in arrays.items()
        if isinstance(variable, Tensor)
        and all(part in fixed for part in walk(array.shape) if part.op == "symbol")
    }


def _element_inputs(node: Apply) -> list[Tensor]:
    """The inputs of which more than the shape is read."""
    if isinstance(node.op, Shape):
        return []
    is_fill = isinstance(node.op, Elemwise) and node.op.scalar_op.name == "second"
    return node.inputs[1:] if is_fill else node.inputs


def _is_quick(node: Apply) -> bool:
    name = node.op.scalar_op.name if isinstance(node.op, Elemwise) else ""
    return (
        isinstance(node.op, (*_VIEWS, Join, MakeVector, Roll, Split))
        or name in _QUICK
        or name.startswith("cast_")
    )


def step_rank(variables: Sequence[Tensor]) -> int:
    """The most axes of a length other than 1 that any of `variables` has."""
    return max((x.broadcastable.count(False) for x in variables if isinstance(x, Tensor)), default=0)


def values_to_save(
    inner: Inputs[Tensor],
    own: Sequence[Tensor],
    results: Sequence[Tensor],
    fixed: set[Tensor],
    rank: int,
    available: Sequence[Tensor],
) -> list[Tensor]:
    """The variables of the forward step that `results`, the backward step, should read from stacks.

    `own` are the backward step's own inputs, and `fixed` the variables that can be stacked. `rank` is
    the `step_rank` of the step's inputs. The backward step has the values `available` in any case.

    These are computed again:
    - what comes from shapes alone, so that the backward step has the same extents as the forward one;
    - what is quick to compute from saved values and inputs;
    - what has more axes than the step's inputs, and takes no longer to compute than to write and read back;
    - what an inner loop gives, so that the memory of nested loops is the sum of their lengths;
    - what only one side of an `ifelse` needs, since saving it would compute it in every step.
    """
    nodes = toposort(results, available)
    # An effect happens in each step, and should not happen again on the way back.
    effects = [y for node in nodes if node.op.has_effects for y in node.outputs]
    changing = {*inner.states, *inner.sequences, *available, *effects}
    for node in nodes:
        if not changing.isdisjoint(_element_inputs(node)):
            changing.update(node.outputs)
    forward = changing - depending_on(own, nodes)
    savable = {
        node
        for node in certain_nodes(toposort(results), results).intersection(nodes)
        if forward.issuperset(node.outputs) and fixed.issuperset(node.outputs)
        if not isinstance(node.op, (GraphOp, *_VIEWS))
        if not (isinstance(node.op, _ELEMENT_BY_ELEMENT) and step_rank(node.outputs) > rank)
    }

    # From the results back: what would be read, if all that can be saved were.
    read = set(results)
    for node in reversed(nodes):
        if node not in savable and not read.isdisjoint(node.outputs):
            read.update(_element_inputs(node))

    # From the inputs on: of those, save the ones that would take a slow Op to compute again.
    saved: list[Tensor] = []
    slow: set[Tensor] = set()
    for node in nodes:
        if node.outputs[0] in forward and not (_is_quick(node) and slow.isdisjoint(_element_inputs(node))):
            kept = [y for y in node.outputs if y in read and node in savable]
            saved += kept
            slow.update(y for y in node.outputs if y not in kept)
    return saved
