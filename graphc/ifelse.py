"""A lazy choice."""

from graphc.ops.conditional import IfElse, ifelse

__all__ = ["IfElse", "ifelse"]
