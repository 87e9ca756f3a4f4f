"""Ops that know nothing of arithmetic."""

from graphc.ops.from_function import FromFunctionOp, as_op
from graphc.ops.gradient_control import ViewOp, view_op
from graphc.ops.shape import Shape, Shape_i, SpecifyShape, shape, specify_shape

__all__ = [
    "FromFunctionOp",
    "Shape",
    "Shape_i",
    "SpecifyShape",
    "ViewOp",
    "as_op",
    "shape",
    "specify_shape",
    "view_op",
]
