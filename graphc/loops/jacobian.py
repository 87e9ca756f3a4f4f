"""Jacobians and Hessians: a loop that takes one gradient for each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from graphc.autodiff.paths import Blocked
from graphc.autodiff.reverse import grad
from graphc.graph.annotations import Variables
from graphc.graph.basic import Variable, as_list, shaped_like, typed_as_tensors
from graphc.graph.tensor import Tensor
from graphc.loops.scan import scan
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import extent


@overload
def jacobian(
    expression: Tensor, wrt: Tensor, consider_constant: Blocked = None, disconnected_inputs: str = "raise"
) -> Tensor: ...
@overload
def jacobian(
    expression: Tensor,
    wrt: Sequence[Tensor],
    consider_constant: Blocked = None,
    disconnected_inputs: str = "raise",
) -> list[Tensor]: ...
def jacobian(
    expression: Tensor, wrt: Variables, consider_constant: Blocked = None, disconnected_inputs: str = "raise"
) -> Variables:
    """The derivative of each element of the vector `expression` with respect to `wrt`.

    Row `i` is the gradient of `expression[i]`, so the cost is one gradient for each element. For a product of
    the Jacobian and a vector, `Lop` and `Rop` are far cheaper.

    Parameters
    ----------
    expression
        A vector. A scalar gives its gradient.
    wrt
        A variable, or a list of them. The result has the same form.
    consider_constant, disconnected_inputs
        As in `grad`.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> graphc.gradient.jacobian(x * x.sum(), x).eval({x: [1, 2]})
    array([[4., 1.],
           [2., 5.]])
    """
    if not isinstance(expression, Tensor) or expression.ndim > 1:
        found = getattr(expression, "type", expression)
        raise ValueError(f"jacobian needs a vector or a scalar, not {found}.")

    def gradients(cost: Tensor) -> list[Variable]:
        return grad(cost, as_list(wrt), consider_constant, disconnected_inputs)

    if expression.ndim == 0:
        return shaped_like(wrt, gradients(expression))
    positions = arange(extent(expression, 0))
    stacks, _ = scan(lambda i: gradients(expression[i]), positions, name="jacobian")
    return shaped_like(wrt, as_list(stacks))


@overload
def hessian(
    cost: Tensor, wrt: Tensor, consider_constant: Blocked = None, disconnected_inputs: str = "raise"
) -> Tensor: ...
@overload
def hessian(
    cost: Tensor, wrt: Sequence[Tensor], consider_constant: Blocked = None, disconnected_inputs: str = "raise"
) -> list[Tensor]: ...
def hessian(
    cost: Tensor, wrt: Variables, consider_constant: Blocked = None, disconnected_inputs: str = "raise"
) -> Variables:
    """The matrix of the second derivatives of the scalar `cost` with respect to the vector `wrt`.

    Parameters
    ----------
    wrt
        A vector, or a list of them. A list gives one matrix for each, and no mixed derivatives between them.
    consider_constant, disconnected_inputs
        As in `grad`.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> graphc.gradient.hessian(x[0] ** 2 * x[1], x).eval({x: [1, 3]})
    array([[6., 2.],
           [2., 0.]])
    """
    vectors = typed_as_tensors(as_list(wrt))
    if not all(isinstance(x, Tensor) and x.ndim == 1 for x in vectors):
        raise ValueError("hessian needs vectors to differentiate for. Flatten the parameters first.")
    gradients = grad(cost, vectors, consider_constant, disconnected_inputs)
    return shaped_like(wrt, [jacobian(g, x, consider_constant, "ignore") for g, x in zip(gradients, vectors)])
