"""Ops that are made of graphs."""

from graphc.loops.from_graph import OpFromGraph

__all__ = ["OpFromGraph"]
