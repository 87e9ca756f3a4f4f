"""Variables and nodes, and walks over them."""

from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.equality import is_same_graph
from graphc.graph.walks import (
    ancestors,
    clone_get_equiv,
    general_toposort,
    inputs,
    io_toposort,
    is_in_ancestors,
    list_of_nodes,
    ops,
    orphans,
    stack_search,
    variables,
    variables_and_orphans,
)
from graphc.graph.walks import clone_between as clone

__all__ = [
    "Apply",
    "Constant",
    "Variable",
    "ancestors",
    "clone",
    "clone_get_equiv",
    "general_toposort",
    "inputs",
    "io_toposort",
    "is_in_ancestors",
    "is_same_graph",
    "list_of_nodes",
    "ops",
    "orphans",
    "stack_search",
    "variables",
    "variables_and_orphans",
]
