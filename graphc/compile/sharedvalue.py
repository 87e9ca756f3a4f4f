"""Variables whose value lives between calls."""

from graphc.graph.shared import SharedVariable, shared

__all__ = ["SharedVariable", "shared"]
