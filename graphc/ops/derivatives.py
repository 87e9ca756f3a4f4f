"""What the derivative rules of several Ops share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from graphc.graph.gradient_types import is_disconnected
from graphc.graph.tensor import Tensor
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.shapes.create import uniform_value

_Result = TypeVar("_Result")


class Nondifferentiable(TensorOp):
    """The base of the Ops that no gradient passes through, such as those that compute positions."""

    data_inputs = slice(0)

    def gradients(self, g: object, output: object, *inputs: Tensor) -> list[Tensor]:
        return []


def may_be_nonzero(g: Tensor) -> bool:
    """Whether a gradient is neither disconnected nor known to be 0."""
    return not is_disconnected(g) and uniform_value(g) != 0


def tangent(inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None], position: int = 0) -> Tensor:
    """For `R_op`: the change of one input, or zeros if none is given."""
    point = eval_points[position]
    return zero_gradient(inputs[position]) if point is None else point


def product_rule(
    function: Callable[..., _Result], inputs: Sequence[object], changes: Sequence[object]
) -> list[_Result]:
    """The terms of the change of a multilinear `function`: one for each change that is not None."""
    return [function(*inputs[:k], dx, *inputs[k + 1 :]) for k, dx in enumerate(changes) if dx is not None]
