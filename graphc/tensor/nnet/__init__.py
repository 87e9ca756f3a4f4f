"""The building blocks of neural networks."""

# fmt: off
from types import ModuleType

from graphc.legacy.conv import conv2d, conv2d_transpose, conv3d, separable_conv2d
from graphc.ops.elemwise.math import sigmoid, softplus
from graphc.ops.layers.activations import (
    binary_crossentropy, categorical_crossentropy, crossentropy_categorical_1hot, elu, hard_sigmoid, relu,
    selu, sigmoid_binary_crossentropy, softsign, ultra_fast_sigmoid,
)
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, logsoftmax, logsoftmax_op, softmax, softmax_op

# `graphc._aliases` makes these.
abstract_conv: ModuleType
bn: ModuleType
conv: ModuleType
neighbours: ModuleType
nnet: ModuleType
sigm: ModuleType

__all__ = [
    "LogSoftmax", "Softmax", "abstract_conv", "binary_crossentropy", "bn", "categorical_crossentropy", "conv",
    "conv2d", "conv2d_transpose", "conv3d", "crossentropy_categorical_1hot", "elu", "hard_sigmoid",
    "logsoftmax", "logsoftmax_op", "neighbours", "nnet", "relu", "selu", "separable_conv2d", "sigm",
    "sigmoid", "sigmoid_binary_crossentropy", "softmax", "softmax_op", "softplus", "softsign",
    "ultra_fast_sigmoid",
]
# fmt: on
