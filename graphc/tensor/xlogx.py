"""Products with a logarithm that are 0 where the factor is 0."""

from graphc.ops.activations import xlogx, xlogy0

__all__ = ["xlogx", "xlogy0"]
