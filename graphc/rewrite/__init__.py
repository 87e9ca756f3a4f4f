"""The rewrite engine, and its rules by subject. Importing a subject registers its rules."""

from graphc.rewrite import (
    algebra,
    allocs,
    complex,
    convolution,
    folding,
    fusion,
    increments,
    loops,
    shapes,
    sparse,
    stability,
    views,
)
from graphc.rewrite.engine import Query, optimize

__all__ = [
    "Query",
    "algebra",
    "allocs",
    "complex",
    "convolution",
    "folding",
    "fusion",
    "increments",
    "loops",
    "optimize",
    "shapes",
    "sparse",
    "stability",
    "views",
]
