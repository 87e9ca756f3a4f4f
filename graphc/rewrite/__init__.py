"""The rewrite engine, and its rules by subject. Importing a subject registers its rules."""

from graphc.rewrite import folding
from graphc.rewrite.engine import Query, optimize

__all__ = ["Query", "folding", "optimize"]
