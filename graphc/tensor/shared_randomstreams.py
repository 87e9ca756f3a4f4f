"""Random variables whose states are shared variables."""

from graphc.ops.random.streams import RandomStreams

__all__ = ["RandomStreams"]
