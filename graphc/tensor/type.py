"""The type of arrays."""

from graphc.graph.tensor_type import TensorType

__all__ = ["TensorType"]
