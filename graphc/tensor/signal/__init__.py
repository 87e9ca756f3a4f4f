"""Signal processing: pooling."""

from types import ModuleType

from graphc.tensor.signal import pool

# `graphc._aliases` makes it.
downsample: ModuleType

__all__ = ["downsample", "pool"]
