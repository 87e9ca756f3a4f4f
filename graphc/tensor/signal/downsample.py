"""Pooling under the names that it had before Theano 0.8."""

from graphc.ops.windows.pool import AveragePoolGrad, DownsampleFactorMaxGradGrad, MaxPoolGrad
from graphc.ops.windows.pool import Pool as DownsampleFactorMax
from graphc.ops.windows.theano_pool import max_pool_2d_same_size
from graphc.ops.windows.theano_pool import pool_2d as max_pool_2d

__all__ = [
    "AveragePoolGrad",
    "DownsampleFactorMax",
    "DownsampleFactorMaxGradGrad",
    "MaxPoolGrad",
    "max_pool_2d",
    "max_pool_2d_same_size",
]
