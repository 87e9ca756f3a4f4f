"""Assertions inside a graph."""

from graphc.ops.checks import Assert, assert_op

__all__ = ["Assert", "assert_op"]
