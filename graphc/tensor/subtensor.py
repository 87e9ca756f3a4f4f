"""Indexing."""

from graphc.ops.indexing import IncSubtensor, Subtensor, inc_subtensor, set_subtensor, take

__all__ = ["IncSubtensor", "Subtensor", "inc_subtensor", "set_subtensor", "take"]
