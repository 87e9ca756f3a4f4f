"""The base of all Ops."""

from graphc.graph.op import MethodNotDefined, Op

__all__ = ["MethodNotDefined", "Op"]
