"""Window operators and layers, with the conventions of every major framework."""

from graphc.ops.windows.convolution import conv, conv_filter_grad, conv_input_grad, conv_transpose
from graphc.ops.windows.deformable import deformable_conv
from graphc.ops.windows.fractional import fractional_max_pool
from graphc.ops.windows.pooling import max_unpool, pool, unpool

__all__ = [
    "conv",
    "conv_filter_grad",
    "conv_input_grad",
    "conv_transpose",
    "deformable_conv",
    "fractional_max_pool",
    "max_unpool",
    "pool",
    "unpool",
]
