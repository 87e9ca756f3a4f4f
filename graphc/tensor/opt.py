"""Assertions inside a graph, and the registration of rewrites."""

from graphc.ops.checks import Assert, assert_op
from graphc.rewrite.optimizers import register_canonicalize, register_specialize, register_stabilize

__all__ = ["Assert", "assert_op", "register_canonicalize", "register_specialize", "register_stabilize"]
