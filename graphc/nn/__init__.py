"""Window operators and layers, with the conventions of every major framework."""

from graphc.nn.deformable import deformable_conv
from graphc.ops.layers.batch_norm import batch_norm, batch_norm_train
from graphc.ops.layers.resize import resize
from graphc.ops.layers.simple import dropout, linear, lrn
from graphc.ops.windows.convolution.functions import conv, conv_filter_grad, conv_input_grad, conv_transpose
from graphc.ops.windows.pooling.fractional import fractional_max_pool
from graphc.ops.windows.pooling.functions import max_unpool, pool, unpool

__all__ = [
    "batch_norm",
    "batch_norm_train",
    "conv",
    "conv_filter_grad",
    "conv_input_grad",
    "conv_transpose",
    "deformable_conv",
    "dropout",
    "fractional_max_pool",
    "linear",
    "lrn",
    "max_unpool",
    "pool",
    "resize",
    "unpool",
]
