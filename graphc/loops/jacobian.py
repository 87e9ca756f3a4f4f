"""Jacobians and Hessians: a `map` that takes one derivative for each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from graphc.autodiff.forward import Rop
from graphc.autodiff.paths import Blocked, is_continuous, steps_between
from graphc.autodiff.reverse import grad
from graphc.graph.annotations import Variables
from graphc.graph.basic import Apply, as_list, shaped_like, typed_as_tensors
from graphc.graph.tensor import Tensor
from graphc.loops.body import GraphOp
from graphc.loops.loop import Loop
from graphc.loops.scan import scan
from graphc.ops.base import TensorOp
from graphc.ops.control.conditional import ifelse
from graphc.ops.control.gradient_control import GradClip
from graphc.ops.convert import is_complex
from graphc.ops.elemwise.math import add, cast, eq, like, switch
from graphc.ops.shapes.create import arange, known_value
from graphc.ops.shapes.shape import extents, flatten, patternbroadcast, unbroadcast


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
    """The derivative of each element of `expression` with respect to each element of `wrt`.

    Its shape is that of `expression`, followed by that of `wrt`. It takes a reverse derivative for each
    element of `expression`, or a forward one for each element of `wrt`, whichever are fewer. For a product
    of the Jacobian and a vector, `Lop` and `Rop` are far cheaper.

    Parameters
    ----------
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
    if not isinstance(expression, Tensor):
        raise ValueError(f"jacobian needs a tensor, not {getattr(expression, 'type', expression)}.")
    variables = typed_as_tensors(as_list(wrt))
    _refuse_complex([expression, *variables])
    found = by_rows(expression, variables, consider_constant, disconnected_inputs)
    if expression.ndim and consider_constant is None and _has_both_modes(expression, variables):
        has_fewer_columns = add(*[x.size for x in variables]) < expression.size
        known = known_value(has_fewer_columns)
        if known is None or known:
            forward = [
                patternbroadcast(cast(by_columns([expression], x)[0], y.dtype), y.broadcastable)
                for x, y in zip(variables, found)
            ]
            found = forward if known else ifelse(has_fewer_columns, forward, found)
    return shaped_like(wrt, found)


def _refuse_complex(variables: Sequence[Tensor]) -> None:
    if any(map(is_complex, variables)):
        raise TypeError(
            "For complex numbers the two modes give different matrices. Differentiate the real and the "
            "imaginary part, or use jacfwd or jacrev of graphc.func."
        )


def by_rows(
    expression: Tensor, variables: Sequence[Tensor], consider_constant: Blocked, disconnected_inputs: str
) -> list[Tensor]:
    """The Jacobian of `expression` in each of `variables`, by a gradient for each of its elements."""

    def gradients(cost: Tensor) -> list[Tensor]:
        return grad(cost, variables, consider_constant, disconnected_inputs)

    if expression.ndim == 0:
        return gradients(expression.real)
    flat = flatten(expression)

    def row(position: Tensor) -> list[Tensor]:
        # Unlike an index, a choice needs no check and no scatter.
        return gradients(switch(eq(arange(flat.size), position), flat, like(0, flat)).real.sum())

    stacks, _ = scan(row, arange(flat.size), name="jacobian", return_list=True)
    return [_unflattened(stack, expression) for stack in stacks]


def by_columns(expressions: Sequence[Tensor], x: Tensor) -> list[Tensor]:
    """The Jacobian of each of `expressions` in `x`, by a forward derivative for each element of `x`."""

    def changes(position: Tensor) -> list[Tensor]:
        unit = cast(eq(arange(x.size), position), x.dtype).reshape(extents(x))
        return Rop(expressions, x, patternbroadcast(unit, x.broadcastable), disconnected_outputs="ignore")

    if x.ndim == 0:
        return Rop(expressions, x, x.ones_like(), disconnected_outputs="ignore")
    stacks, _ = scan(changes, arange(x.size), name="jacobian", return_list=True)
    columns = [_unflattened(stack, x) for stack in stacks]
    return [each.dimshuffle(*range(x.ndim, each.ndim), *range(x.ndim)) for each in columns]


def _unflattened(stack: Tensor, model: Tensor) -> Tensor:
    """`stack`, with its first axis in the shape of `model`. No axis of that shape broadcasts."""
    shaped = stack if model.ndim == 1 else stack.reshape([*extents(model), *extents(stack)[1:]])
    return unbroadcast(shaped, *range(model.ndim))


def _has_both_modes(expression: Tensor, variables: Sequence[Tensor]) -> bool:
    """Whether forward mode is sure to exist, and to give what reverse mode does."""

    def is_plain(node: Apply) -> bool:
        if isinstance(node.op, Loop):
            return all(map(is_plain, node.op.body.nodes))
        return isinstance(node.op, TensorOp) and not isinstance(node.op, GraphOp | GradClip)

    steps = steps_between(variables, [expression])
    return all(map(is_continuous, [expression, *variables])) and all(
        is_plain(step.outputs[0].owner) for step in steps
    )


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
    """The second derivatives of the scalar `cost` with respect to `wrt`.

    Its shape is that of `wrt`, twice.

    Parameters
    ----------
    wrt
        A tensor, or a list of them. A list gives one result for each, and no mixed derivatives between them.
    consider_constant, disconnected_inputs
        As in `grad`.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> graphc.gradient.hessian(x[0] ** 2 * x[1], x).eval({x: [1, 3]})
    array([[6., 2.],
           [2., 0.]])
    """
    variables = typed_as_tensors(as_list(wrt))
    _refuse_complex(variables)
    gradients = grad(cost, variables, consider_constant, disconnected_inputs)
    return shaped_like(
        wrt, [by_rows(g, [x], consider_constant, "ignore")[0] for g, x in zip(gradients, variables)]
    )
