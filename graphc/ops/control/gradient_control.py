"""Ops that are the identity, but change the gradient that flows through them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.graph.basic import Apply
from graphc.graph.gradient_types import grad_undefined
from graphc.ir import Array, Builder
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math


class ViewOp(TensorOp):
    """The identity, as a node of its own. Rewriting removes it and its subclasses."""

    def make_node(self, x: Any) -> Apply:
        x = as_tensor_variable(x)
        return Apply(self, [x], [x.type()])

    def lower(self, b: Builder, x: Array) -> Array:
        return x

    def compute(self, x: np.ndarray) -> Any:
        return x

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [g]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        return list(eval_points)


class ZeroGrad(ViewOp):
    """Its derivative is zero."""

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [zero_gradient(x)]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        return [zero_gradient(inputs[0])]


class DisconnectedGrad(ZeroGrad):
    """For differentiation, its output does not depend on its input."""

    data_inputs = slice(0)

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return []


class UndefinedGrad(ViewOp):
    """Differentiating through it is an error."""

    passes_zero_gradients = False

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [grad_undefined(self, 0, x)]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        return [grad_undefined(self, 0, inputs[0])]


class GradClip(ViewOp):
    """Clips the gradient to an interval."""

    __props__ = ("lower_bound", "upper_bound")

    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        if not lower_bound <= upper_bound:
            raise ValueError(f"The lower bound {lower_bound} is above the upper bound {upper_bound}.")
        self.lower_bound, self.upper_bound = float(lower_bound), float(upper_bound)

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [math.clip(g, math.like(self.lower_bound, g), math.like(self.upper_bound, g))]


class GradScale(ViewOp):
    """Multiplies the gradient by a number."""

    __props__ = ("multiplier",)

    def __init__(self, multiplier: float) -> None:
        self.multiplier = float(multiplier)

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [g * math.like(self.multiplier, g)]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        return self.gradients(eval_points[0], None, inputs[0])


view_op = ViewOp()


def zero_grad(x: Any) -> Any:
    """`x`, with a gradient of zero."""
    return ZeroGrad()(x)


def disconnected_grad(x: Any) -> Any:
    """`x`, as a value that differentiation does not look behind."""
    return DisconnectedGrad()(x)


def undefined_grad(x: Any) -> Any:
    """`x`, with a gradient that raises NullTypeGradError."""
    return UndefinedGrad()(x)


def grad_clip(x: Any, lower_bound: float, upper_bound: float) -> Any:
    """`x`, with each element of its gradient clipped to the bounds."""
    return GradClip(lower_bound, upper_bound)(x)


def grad_scale(x: Any, multiplier: float) -> Any:
    """`x`, with its gradient multiplied by `multiplier`."""
    return GradScale(multiplier)(x)
