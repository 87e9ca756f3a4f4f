"""Jacobians and Hessians: a loop that takes one gradient for each element."""

from typing import Any

from graphc.autodiff.reverse import grad
from graphc.graph.basic import as_list, shaped_like
from graphc.graph.tensor import Tensor
from graphc.loops.scan import scan
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import extent


def jacobian(
    expression: Any, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise"
) -> Any:
    """For each of `wrt`, the gradients of the elements of the vector `expression`, along a new first axis."""
    if not isinstance(expression, Tensor) or expression.ndim > 1:
        raise ValueError(
            f"jacobian needs a vector or a scalar, not {getattr(expression, 'type', expression)}."
        )

    def gradients(cost: Any) -> list[Any]:
        return grad(cost, as_list(wrt), consider_constant, disconnected_inputs)

    if expression.ndim == 0:
        return shaped_like(wrt, gradients(expression))
    positions = arange(extent(expression, 0))
    stacks, _ = scan(lambda i: gradients(expression[i]), positions, name="jacobian", return_list=True)
    return shaped_like(wrt, stacks)


def hessian(cost: Any, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise") -> Any:
    """For each of the vectors `wrt`, the matrix of the second derivatives of the scalar `cost`."""
    if not all(isinstance(x, Tensor) and x.ndim == 1 for x in as_list(wrt)):
        raise ValueError("hessian needs vectors to differentiate for. Flatten the parameters first.")
    gradients = grad(cost, as_list(wrt), consider_constant, disconnected_inputs)
    return shaped_like(
        wrt, [jacobian(g, x, consider_constant, "ignore") for g, x in zip(gradients, as_list(wrt))]
    )
