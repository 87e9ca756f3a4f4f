"""Winograd's method for convolutions, in a mode that includes "winograd".

It is no default, since the rounding error of a large element reaches other windows too. No test of the
data could make it safe: even where all elements have one size, its error bound is several times the direct
method's.
"""

from typing import TypeGuard

from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import inherit_origin
from graphc.graph.traversal import toposort
from graphc.ops.windows.convolution.ops import ConvolutionOp
from graphc.ops.windows.pooling.ops import DownsampleFactorMaxGradGrad, MaxPoolGrad
from graphc.rewrite.engine import Replacement, rule


def _is_candidate(node: Apply) -> TypeGuard[Apply[ConvolutionOp]]:
    """Whether `node` is a convolution that suits the method, and has none chosen yet."""
    op = node.op
    if not isinstance(op, ConvolutionOp) or op.method is not None:
        return False
    return op.stride == op.sliding.dilation == (1, 1)


# A mode that includes a stage gets all its rules, so this one is in a stage that has no others.
@rule(ConvolutionOp, stages=["device"], tags=())
def winograd(fgraph: FunctionGraph, node: Apply[ConvolutionOp]) -> Replacement:
    """conv(x, w) -> the same by Winograd's method, unless a max pooling's gradient looks for ties in it"""
    if not _is_candidate(node):
        return None
    nodes = fgraph.toposort()
    # Equal windows give equal results only by the direct method, and a tie decides where a gradient goes.
    compared = [n.inputs[0] for n in nodes if isinstance(n.op, MaxPoolGrad | DownsampleFactorMaxGradGrad)]
    exact = set(toposort(compared))
    # One pass settles all. The last goes first, while the operands of its replacement are still in the graph.
    replacements = {}
    for conv in filter(_is_candidate, reversed(nodes)):
        with inherit_origin(conv.origin):
            op = conv.op.with_method("direct" if conv in exact else "winograd")
            replacements[conv.outputs[0]] = op(*conv.inputs)
    return replacements
