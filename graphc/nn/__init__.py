"""Window operators, layers and activations, with the conventions of every major framework."""

# fmt: off
from graphc.nn.activations import (
    celu, elu, gelu, glu, hard_sigmoid, hard_silu, hard_swish, hard_tanh, layer_norm, leaky_relu, log_sigmoid,
    log_softmax, logsumexp, mish, one_hot, relu, relu6, selu, sigmoid, silu, soft_sign, softmax, softplus,
    squareplus, standardize, swish, tanh,
)
from graphc.nn.attention import dot_product_attention
from graphc.nn.deformable import deformable_conv
from graphc.ops.layers.batch_norm import batch_norm, batch_norm_train
from graphc.ops.layers.resize import resize
from graphc.ops.layers.simple import dropout, linear, lrn
from graphc.ops.windows.convolution.functions import conv, conv_filter_grad, conv_input_grad, conv_transpose
from graphc.ops.windows.pooling.fractional import fractional_max_pool
from graphc.ops.windows.pooling.functions import max_unpool, pool, unpool

__all__ = [
    "batch_norm", "batch_norm_train", "celu", "conv", "conv_filter_grad", "conv_input_grad", "conv_transpose",
    "deformable_conv", "dot_product_attention", "dropout", "elu", "fractional_max_pool", "gelu", "glu",
    "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh", "layer_norm", "leaky_relu", "linear",
    "log_sigmoid", "log_softmax", "logsumexp", "lrn", "max_unpool", "mish", "one_hot", "pool", "relu",
    "relu6", "resize", "selu", "sigmoid", "silu", "soft_sign", "softmax", "softplus", "squareplus",
    "standardize", "swish", "tanh", "unpool",
]
# fmt: on
