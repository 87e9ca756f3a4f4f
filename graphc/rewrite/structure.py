"""Inlines `OpFromGraph`, which every mode does before its rules."""

from graphc.graph.basic import applies
from graphc.graph.fgraph import FunctionGraph
from graphc.loops.from_graph import OpFromGraph


def inline_graphs(fgraph: FunctionGraph) -> None:
    """Replaces each `OpFromGraph` by its graph."""
    while nodes := [node for node in fgraph.apply_nodes if applies(node, OpFromGraph)]:
        for node in nodes:
            if node in fgraph.apply_nodes:
                for old, new in zip(node.outputs, node.op.bodies[0].on(node.inputs)):
                    fgraph.replace(old, new)
