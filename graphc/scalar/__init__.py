"""The rule that combines dtypes."""

from graphc.graph.dtypes import upcast

__all__ = ["upcast"]
