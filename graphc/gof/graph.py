"""Variables and nodes, and walks over them."""

from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.equality import is_same_graph
from graphc.graph.traversal import ancestors
from graphc.graph.traversal import graph_inputs as inputs

__all__ = ["Apply", "Constant", "Variable", "ancestors", "inputs", "is_same_graph"]
