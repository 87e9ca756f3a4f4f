"""Finds the values of a loop's body that are the same in every step, and are worth differentiating once.

In `dot(h, W * s)`, the gradient of `W * s` is summed over the steps. Only that sum goes on to `W` and `s`.
"""

from collections.abc import Sequence

from graphc.autodiff.paths import is_continuous, steps_between
from graphc.graph.basic import Apply, Constant
from graphc.graph.tensor import Tensor
from graphc.loops.body import Body, GraphOp
from graphc.loops.saving import with_fixed_shapes
from graphc.ops.base import TensorOp
from graphc.ops.control.conditional import IfElse, certain_nodes
from graphc.ops.control.gradient_control import GradClip
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.shapes.shape import DimShuffle, StaticShape


def _is_linear_backwards(node: Apply) -> bool:
    """Whether the gradient of a sum of terms is sure to be the sum of their gradients."""
    return isinstance(node.op, TensorOp) and not isinstance(node.op, GraphOp | GradClip | IfElse)


def _is_cheap(node: Apply) -> bool:
    is_scalar = all(isinstance(x, Tensor) and all(x.broadcastable) for x in node.inputs + node.outputs)
    return is_scalar or isinstance(node.op, DimShuffle | StaticShape | Subtensor)


def costly_invariants(body: Body, constants: Sequence[Tensor]) -> list[Tensor]:
    """The float values that take more than scalar work, come from `constants` alone, and meet what varies."""
    invariant, costly = set(constants), set[Tensor]()
    certain = certain_nodes(body.nodes, body.outputs)
    for node in body.nodes:
        is_invariant = all(x in invariant or isinstance(x, Constant) for x in node.inputs)
        if is_invariant and node in certain and _is_linear_backwards(node) and not node.op.has_effects:
            invariant.update(node.outputs)
            if not (_is_cheap(node) and costly.isdisjoint(node.inputs)):
                costly.update(filter(is_continuous, node.outputs))
    if not costly:
        return []
    costly &= with_fixed_shapes(body.inputs, constants, body.nodes)
    # The steps have the stable forms, so an invariant that such a form absorbs is not among their inputs.
    varying = [step for step in steps_between(constants, body.outputs) if invariant.isdisjoint(step.outputs)]
    read = [x for step in varying for x, links in zip(step.inputs, step.links) if any(links)]
    return [x for x in dict.fromkeys(read) if x in costly]
