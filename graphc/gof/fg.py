"""The graph of a function."""

from graphc.graph.fgraph import FunctionGraph, MissingInputError

__all__ = ["FunctionGraph", "MissingInputError"]
