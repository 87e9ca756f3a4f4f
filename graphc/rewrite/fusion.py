"""Turns each tree of elementwise nodes into one node. The backend fuses further, on kernels."""

from typing import TypeGuard

from graphc.graph.basic import Apply, applies
from graphc.graph.fgraph import FunctionGraph, Reader
from graphc.graph.origin import Origin, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.loops.body import GraphOp
from graphc.ops.elemwise.composite import Composite
from graphc.ops.elemwise.op import Elemwise, ScalarOp
from graphc.ops.linalg.products import Product
from graphc.ops.windows.convolution.ops import ConvolutionOp
from graphc.rewrite.engine import rule

#: The most operations in one `Composite`.
MAX_STEPS = 32
#: The most products that one `Composite` waits for. They are all in memory until it runs.
MAX_LIVE_TERMS = 4


class _Origins(Origin):
    """Several lines, of which any may be at fault."""

    lines: list[Origin]

    def __str__(self) -> str:
        return "\n  ".join(map(str, self.lines))


def _is_plain(node: Reader | None) -> TypeGuard[Apply[Elemwise]]:
    """Whether `node` is elementwise, not fused yet, and nothing but its scalar operation."""
    if not applies(node, Elemwise):
        return False
    return type(node.op).lower is Elemwise.lower and not isinstance(node.op.scalar_op, Composite)


def _joins_reader(fgraph: FunctionGraph, x: Tensor) -> bool:
    """Whether `x` can be fused into its only reader, without computing an element twice."""
    readers = (reader for reader, _ in fgraph.clients[x])
    first = next(readers)
    if not (_is_plain(x.owner) and _is_plain(first)) or any(reader is not first for reader in readers):
        return False
    return x.broadcastable == first.outputs[0].broadcastable


def _count_terms(fgraph: FunctionGraph, node: Apply | None) -> int:
    """How many operands of `node` are arrays that a product or a loop makes for it alone."""
    operands = node.inputs if node else []
    made = [x for x in operands if x.owner and isinstance(x.owner.op, Product | ConvolutionOp | GraphOp)]
    return sum(len(fgraph.clients[x]) == 1 and not all(x.broadcastable) for x in made)


def _may_fail(node: Apply[Elemwise]) -> bool:
    tensors = {x for x in node.inputs if not all(x.broadcastable)}
    return len(tensors) > 1 or type(node.op.scalar_op).check is not ScalarOp.check


def _origin(nodes: list[Apply[Elemwise]]) -> Origin | None:
    """The lines that an error in the fused node quotes."""
    lines = list(dict.fromkeys(node.origin for node in nodes if node.origin and _may_fail(node)))
    if len(lines) < 2:
        return lines[0] if lines else nodes[-1].origin
    origin = _Origins(*lines[-1])
    origin.lines = [line for line in lines if line]
    return origin


@rule(Elemwise, stages=["fusion"])
def fuse_elemwise(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """f(g(x, y), z) -> Composite{f(g(i0, i1), i2)}(x, y, z), if nothing else reads g(x, y)"""
    if not _is_plain(node) or _joins_reader(fgraph, node.outputs[0]):
        return None
    members: list[Apply] = [node]
    outside, terms = set[Tensor](), _count_terms(fgraph, node)
    for member in members:
        for x in dict.fromkeys(member.inputs):
            has_room = len(members) < MAX_STEPS and terms + _count_terms(fgraph, x.owner) <= MAX_LIVE_TERMS
            if has_room and _joins_reader(fgraph, x):
                members.append(x.owner)
                terms += _count_terms(fgraph, x.owner)
            else:
                outside.add(x)
    if len(members) == 1:
        return None
    in_order = [member for member in toposort(node.outputs, outside) if applies(member, Elemwise)]
    inputs = list(dict.fromkeys(x for member in in_order for x in member.inputs if x in outside))
    numbers = {x: number for number, x in enumerate(inputs + [member.outputs[0] for member in in_order])}
    steps = [(member.op.scalar_op, tuple([numbers[x] for x in member.inputs])) for member in in_order]
    with inherit_origin(_origin(in_order)):
        return Elemwise(Composite(len(inputs), steps))(*inputs)
