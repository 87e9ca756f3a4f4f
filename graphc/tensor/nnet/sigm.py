"""The sigmoid, its approximations and its integral."""

from graphc.ops.activations import hard_sigmoid, ultra_fast_sigmoid
from graphc.ops.math import sigmoid, softplus

__all__ = ["hard_sigmoid", "sigmoid", "softplus", "ultra_fast_sigmoid"]
