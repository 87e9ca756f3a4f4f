"""Ops that are the identity, but change the gradient that flows through them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.gradient_types import grad_undefined
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.base import TensorOp, tangent_or_zero, zero_gradient
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math


class ViewOp(TensorOp):
    """The identity, as a node of its own. Rewriting removes it and its subclasses."""

    def make_node(self, x: TensorLike) -> Apply:
        x = as_tensor_variable(x)
        return Apply(self, [x], [x.type()])

    def lower(self, b: Builder, x: Array) -> Array:
        return x

    def compute(self, x: np.ndarray) -> np.ndarray:
        return x

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> Sequence[Variable]:
        return [g]

    def R_op(
        self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]
    ) -> Sequence[Variable | None]:
        return list(eval_points)


class ZeroGrad(ViewOp):
    """Its derivative is zero."""

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [zero_gradient(x)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        return [zero_gradient(inputs[0])]


class DisconnectedGrad(ZeroGrad):
    """For differentiation, its output does not depend on its input."""

    data_inputs = slice(0)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return []


class UndefinedGrad(ViewOp):
    """Differentiating through it is an error."""

    passes_zero_gradients = False

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Variable]:
        return [grad_undefined(self, 0, x)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Variable]:
        return [grad_undefined(self, 0, inputs[0])]


class GradClip(ViewOp):
    """Clips the gradient to an interval."""

    __props__ = ("lower_bound", "upper_bound")

    def __init__(self, lower_bound: float, upper_bound: float) -> None:
        if not lower_bound <= upper_bound:
            raise ValueError(f"The lower bound {lower_bound} is above the upper bound {upper_bound}.")
        self.lower_bound, self.upper_bound = float(lower_bound), float(upper_bound)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [math.clip(g, math.like(self.lower_bound, g), math.like(self.upper_bound, g))]


class GradScale(ViewOp):
    """Multiplies the gradient by a number."""

    __props__ = ("multiplier",)

    def __init__(self, multiplier: float) -> None:
        self.multiplier = float(multiplier)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [g * math.like(self.multiplier, g)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        dx = tangent_or_zero(inputs[0], eval_points[0])
        return [dx * math.like(self.multiplier, dx)]


view_op = ViewOp()
view_op.__doc__ = "A new variable that equals its input, and has the same derivatives."


def zero_grad(x: TensorLike) -> Tensor:
    """`x`, with a gradient of zero."""
    return ZeroGrad()(x)


def disconnected_grad(x: TensorLike) -> Tensor:
    """`x`, as a value that differentiation does not look behind."""
    return DisconnectedGrad()(x)


def undefined_grad(x: TensorLike) -> Tensor:
    """`x`, with a gradient that raises NullTypeGradError."""
    return UndefinedGrad()(x)


def grad_clip(x: TensorLike, lower_bound: float, upper_bound: float) -> Tensor:
    """`x`, with each element of its gradient clipped to the bounds."""
    return GradClip(lower_bound, upper_bound)(x)


def grad_scale(x: TensorLike, multiplier: float) -> Tensor:
    """`x`, with its gradient multiplied by `multiplier`."""
    return GradScale(multiplier)(x)
