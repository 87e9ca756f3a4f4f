"""Computes what is constant when compiling."""

from graphc.graph.basic import Apply, Constant
from graphc.graph.evaluate import perform
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.op import Op, may_fold
from graphc.rewrite.engine import STAGES, rule


@rule(Op, stages=STAGES[:4], tags=("fast_run", "fast_compile"))
def constant_folding(fgraph: FunctionGraph, node: Apply) -> list[Constant] | None:
    """op(constants) -> constant"""
    data = [x.data for x in node.inputs if isinstance(x, Constant)]
    if len(data) < len(node.inputs) or not may_fold(node):
        return None
    try:
        values = perform(node, data)
    except Exception:
        # The node may lie in a branch that never runs. If it does run, it raises then.
        return None
    return [output.type.make_constant(value) for output, value in zip(node.outputs, values)]
