"""Forward mode: `Rop`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, overload

from graphc.autodiff import masks
from graphc.autodiff.masks import Mask
from graphc.autodiff.paths import (
    Kind,
    Seeds,
    Step,
    as_variables,
    conform,
    disconnected,
    in_dtype_of,
    is_continuous,
    is_discrete,
    is_zero,
    or_zeros,
    steps_between,
    zeros_for,
)
from graphc.autodiff.policy import Policy
from graphc.autodiff.reverse import backpropagate
from graphc.graph.annotations import Variables, VariablesLike
from graphc.graph.basic import Variable, as_list, shaped_like, typed_as_tensors
from graphc.graph.dtypes import gradient_dtype
from graphc.graph.gradient_types import is_disconnected, is_null
from graphc.graph.op import MethodNotDefined, Op
from graphc.graph.origin import extend_message, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import builds_inner_graphs
from graphc.graph.traversal import ancestors
from graphc.ops.base import TensorOp
from graphc.ops.elemwise import math

#: An Op whose `R_op` gives None says "not differentiable". This is the tangent of all that depends on the
#: seeds only through such Ops.
_CUT = disconnected()
#: The tangent of each variable that depends on the seeds. None stands for zero.
_Tangents: TypeAlias = dict[Tensor, Tensor | None]


def transpose_gradient(
    op: Op, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]
) -> list[Tensor]:
    """`R_op` for an Op that has only a gradient.

    The gradient is linear in the outputs' gradients, so its own gradient in them is its transpose.
    """
    outputs = op.make_node(*inputs).outputs
    probes = list(map(_probe, outputs))
    gradients = typed_as_tensors(op.L_op(inputs, outputs, probes))
    seeds = [(g, point) for g, point in zip(gradients, eval_points) if point is not None]
    if nulls := [g for g, _ in seeds if is_null(g)]:
        return [nulls[0]] * len(outputs)
    seeds = [(g, conform(point, g, "a tangent.")) for g, point in seeds if not is_disconnected(g)]
    try:
        tangents = backpropagate(seeds, probes, blocked=[*inputs, *outputs])
    except MethodNotDefined as error:
        extend_message(error, f"\nIt is part of the gradient of {op}, which therefore must define R_op.")
        raise
    return [zeros_for(y) if is_disconnected(tangent) else tangent for y, tangent in zip(outputs, tangents)]


def transpose_tangent(op: Op, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> list[Tensor]:
    """`L_op` for an Op that has only an `R_op`, by the same means."""
    probes = list(map(_probe, inputs))
    tangents = typed_as_tensors(disconnected() if t is None else t for t in op.R_op(inputs, probes))
    seeds = [(tangent, g) for tangent, g in zip(tangents, output_grads) if not is_disconnected(g)]
    if nulls := [tangent for tangent, _ in seeds if is_null(tangent)]:
        return [nulls[0]] * len(inputs)
    return backpropagate([seed for seed in seeds if not is_disconnected(seed[0])], probes, blocked=inputs)


def _probe(x: Tensor) -> Tensor:
    """A derivative of 0 for `x`, hidden behind an Op so that no shortcut for zeros drops it."""
    return math.identity(zeros_for(x)) if isinstance(x, Tensor) else zeros_for(x)


def propagate(results: Sequence[Tensor], seeds: Seeds) -> list[Tensor]:
    """The tangent of each result, given the pairs (variable, tangent). Some may be null or disconnected."""
    tangents: _Tangents = {}
    selected = {variable: masks.seed_mask() for variable, _ in seeds}
    for variable, tangent in seeds:
        _add(tangents, variable, conform(tangent, variable, f"the evaluation point for {variable}."))
    steps = steps_between(set(tangents), results)
    needed = set(results)
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(x for x, row in zip(step.inputs, step.links) if any(row))
    for step in steps:
        if not needed.isdisjoint(step.outputs):
            with inherit_origin(step.origin):
                _step_forward(step, tangents, selected)
    return [or_zeros(tangents[y], y) if y in tangents else disconnected() for y in results]


def _add(tangents: _Tangents, variable: Tensor, tangent: Tensor | None) -> None:
    """Adds to the tangent of `variable`. A null term wins, and `_CUT` counts only if it is alone."""
    terms = [term for term in (tangents.get(variable), tangent) if term is not None and not is_zero(term)]
    terms = [term for term in terms if term is not _CUT] or terms[:1]
    terms = list(filter(is_null, terms))[:1] or terms
    tangents[variable] = sum(terms[1:], terms[0]) if terms else None


def _step_forward(step: Step, tangents: _Tangents, selected: dict[Tensor, Mask]) -> None:
    given = [tangents.get(x) if any(row) else None for x, row in zip(step.inputs, step.links)]
    points = [None if t is None or t is _CUT else in_dtype_of(x, t) for x, t in zip(step.inputs, given)]
    moving = [point for point in points if point is not None]
    found: Sequence[Variable | None]
    if nulls := list(filter(is_null, moving)):
        found = nulls[:1] * len(step.outputs)
    elif not moving or all(map(is_discrete, step.outputs)):
        found = [_CUT if _CUT in given else None] * len(step.outputs)
    else:
        try:
            found, mask = masks.push_forward(step, points, [selected.get(x) for x in step.inputs])
        except MethodNotDefined as error:
            extend_message(error, step.blame())
            raise
        if not isinstance(found, list | tuple) or len(found) != len(step.outputs):
            raise ValueError(f"R_op must return a list of {len(step.outputs)} tangents.{step.blame()}")
        selected.update({y: masks.union([mask, selected.get(y, mask)]) for y in step.outputs})
        if not isinstance(step.op, TensorOp):
            found = [_CUT if tangent is None else tangent for tangent in found]
    for j, (y, tangent) in enumerate(zip(step.outputs, found)):
        if not any(row[j] for row in step.links):
            continue
        if tangent is _CUT and not is_discrete(y):
            _add(tangents, y, _CUT)
        elif tangent is None or is_disconnected(tangent) or (is_discrete(y) and not is_null(tangent)):
            _add(tangents, y, None)
        else:
            _add(tangents, y, conform(tangent, y, f"the tangent from {step.op}."))


@overload
def Rop(
    f: Kind,
    wrt: Variables,
    eval_points: VariablesLike,
    disconnected_outputs: str = "raise",
    return_disconnected: str = "zero",
) -> Kind: ...
@overload
def Rop(
    f: Sequence[Kind],
    wrt: Variables,
    eval_points: VariablesLike,
    disconnected_outputs: str = "raise",
    return_disconnected: str = "zero",
) -> list[Kind]: ...
@builds_inner_graphs
def Rop(
    f: Variables,
    wrt: Variables,
    eval_points: VariablesLike,
    disconnected_outputs: str = "raise",
    return_disconnected: str = "zero",
) -> Variables:
    """The Jacobian of `f` times a vector: how `f` changes when `wrt` moves along `eval_points`.

    This is forward mode, also called a Jacobian-vector product. It never builds the Jacobian.

    Parameters
    ----------
    f
        A variable, or a list of them. The result has the same form and the same shapes.
    wrt
        A variable, or a list of them.
    eval_points
        The direction for each of `wrt`, in its shape.
    disconnected_outputs, return_disconnected
        What to do about a result that does not depend on `wrt`, as in `grad`. A float that reads only the
        shapes of `wrt`, such as the gradient of a linear cost, gives zeros and no error.

    Examples
    --------
    >>> x, v = T.dvectors("x", "v")
    >>> graphc.Rop(x**2, x, v).eval({x: [1, 2, 3], v: [1, 0, 10]})
    array([ 2.,  0., 60.])

    The `Rop` of a gradient is a Hessian-vector product.

    >>> graphc.Rop(graphc.grad((x**3).sum(), x), x, v).eval({x: [1, 2], v: [1, 1]})
    array([ 6., 12.])
    """
    results, variables = typed_as_tensors(as_list(f)), typed_as_tensors(as_list(wrt))
    points = as_variables(eval_points)
    if len(variables) != len(points):
        raise ValueError(f"Rop needs one evaluation point for each of {len(variables)} variables.")
    points = [
        math.cast(p, gradient_dtype(x.dtype)) if isinstance(p, Tensor) and is_discrete(p) else p
        for x, p in zip(variables, points)
    ]
    policy = Policy("disconnected_outputs", disconnected_outputs, return_disconnected)
    tangents = propagate(results, list(zip(variables, points)))
    for j, y in enumerate(results):
        is_unmoved_float = is_disconnected(tangents[j]) and tangents[j] is not _CUT and is_continuous(y)
        if is_unmoved_float and not set(variables).isdisjoint(ancestors([y])):
            tangents[j] = zeros_for(y)
    return shaped_like(f, list(map(policy.settle, tangents, results)))
