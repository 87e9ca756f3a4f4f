"""Activation functions, softmax and cross-entropies."""

from graphc.ops.activations import (
    binary_crossentropy,
    categorical_crossentropy,
    crossentropy_categorical_1hot,
    elu,
    relu,
    selu,
    sigmoid_binary_crossentropy,
    softsign,
)
from graphc.ops.math import sigmoid, softplus
from graphc.ops.softmax import LogSoftmax, Softmax, logsoftmax, logsoftmax_op, softmax, softmax_op

__all__ = [
    "LogSoftmax",
    "Softmax",
    "binary_crossentropy",
    "categorical_crossentropy",
    "crossentropy_categorical_1hot",
    "elu",
    "logsoftmax",
    "logsoftmax_op",
    "relu",
    "selu",
    "sigmoid",
    "sigmoid_binary_crossentropy",
    "softmax",
    "softmax_op",
    "softplus",
    "softsign",
]
