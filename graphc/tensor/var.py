"""The classes of symbolic arrays. As an attribute of `tensor`, `var` is the function."""

from graphc.graph.tensor import TensorConstant, TensorVariable
from graphc.ops.convert import AsTensorError
from graphc.tensor._namesakes import var

__all__ = ["AsTensorError", "TensorConstant", "TensorVariable", "var"]
