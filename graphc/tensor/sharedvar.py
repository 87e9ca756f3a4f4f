"""Shared variables that hold arrays."""

from graphc.graph.shared import SharedVariable, TensorSharedVariable

__all__ = ["SharedVariable", "TensorSharedVariable"]
