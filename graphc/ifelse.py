"""A lazy choice."""

from graphc.ops.control.conditional import IfElse, ifelse

__all__ = ["IfElse", "ifelse"]
