"""Tools for the graphs of loops."""

from graphc.graph.equality import equal_computations
from graphc.graph.traversal import clone
from graphc.loops.arguments import until

__all__ = ["clone", "equal_computations", "until"]
