"""What every mode does before its rules: it inlines `OpFromGraph`, and makes `ifelse` lazy."""

from collections import defaultdict
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import inherit_origin
from graphc.loops.body import Body, captured
from graphc.loops.branch import Branch
from graphc.loops.from_graph import OpFromGraph
from graphc.ops.conditional import IfElse, certain_nodes, sides_of


def inline_graphs(fgraph: FunctionGraph) -> None:
    """Replaces each `OpFromGraph` by its graph."""
    while nodes := [node for node in fgraph.apply_nodes if isinstance(node.op, OpFromGraph)]:
        for node in nodes:
            if node in fgraph.apply_nodes:
                for old, new in zip(node.outputs, node.op.bodies[0].on(node.inputs)):
                    fgraph.replace(old, new)


def make_branches_lazy(fgraph: FunctionGraph) -> None:
    """Moves into a `Branch` what only one side of an `IfElse` needs.

    Work that two choices need, each on one side only, is copied into both. Choices on one condition that do
    not depend on each other, as those of a gradient, become one.
    """
    if not any(isinstance(node.op, IfElse) for node in fgraph.apply_nodes):
        return
    nodes = fgraph.toposort()
    certain = certain_nodes(nodes, fgraph.outputs)
    depth: dict[Any, int] = defaultdict(int)
    groups: dict[tuple[int, Any], list[Apply]] = defaultdict(list)
    for node in nodes:
        depth[node] = max((depth[x.owner] for x in node.inputs), default=0) + isinstance(node.op, IfElse)
        if isinstance(node.op, IfElse) and node in certain:
            groups[depth[node], node.inputs[0]].append(node)
    optional = set(nodes) - certain
    for _, group in sorted(groups.items(), key=lambda entry: entry[0][0]):
        if not (choices := [node for node in group if node in fgraph.apply_nodes]):
            continue
        sides = [[value for node in choices for value in sides_of(node)[side]] for side in (0, 1)]
        operands = captured(sides[0] + sides[1], lambda x: x.owner in optional)
        with inherit_origin(choices[0].origin):
            branch = Branch(*[Body.cut(operands, side) for side in sides]).make_node(
                choices[0].inputs[0], *operands
            )
        for old, new in zip([y for node in choices for y in node.outputs], branch.outputs):
            fgraph.replace(old, new)
