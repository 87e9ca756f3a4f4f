"""Pooling, with Theano's conventions. `graphc.nn.pool` has those of other frameworks too."""

from graphc.ops.windows.pooling.ops import (
    AveragePoolGrad,
    DownsampleFactorMaxGradGrad,
    MaxPoolGrad,
    Pool,
    PoolGrad,
)
from graphc.legacy.pool import max_pool_2d_same_size, pool_2d, pool_3d

__all__ = [
    "AveragePoolGrad",
    "DownsampleFactorMaxGradGrad",
    "MaxPoolGrad",
    "Pool",
    "PoolGrad",
    "max_pool_2d_same_size",
    "pool_2d",
    "pool_3d",
]
