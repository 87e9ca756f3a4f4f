"""Forward mode: `Rop`."""

from collections.abc import Sequence
from typing import Any

from graphc.autodiff import masks
from graphc.autodiff.masks import Mask
from graphc.autodiff.paths import Step, conform, in_dtype_of, is_float, is_zero, steps_between, zeros_for
from graphc.autodiff.policy import Policy
from graphc.autodiff.reverse import backpropagate
from graphc.graph.basic import Variable, as_list, shaped_like
from graphc.graph.dtypes import discrete_dtypes, gradient_dtype
from graphc.graph.gradient_types import disconnected_type, is_disconnected, is_null
from graphc.graph.op import MethodNotDefined, Op
from graphc.graph.origin import extend_message, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import builds_inner_graphs
from graphc.graph.traversal import ancestors
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math

#: The tangent of what moves only through an Op whose `R_op` gave None, which is to say "not differentiable".
_CUT = disconnected_type()


def transpose_gradient(op: Op, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
    """`R_op` for an Op that has only a gradient.

    The gradient is linear in the outputs' gradients, so its own gradient in them is its transpose.
    """
    outputs = op.make_node(*inputs).outputs
    probes = list(map(_probe, outputs))
    gradients = op.L_op(inputs, outputs, probes)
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


def transpose_tangent(op: Op, inputs: Sequence[Variable], output_grads: Sequence[Variable]) -> list[Variable]:
    """`L_op` for an Op that has only an `R_op`, by the same means."""
    probes = list(map(_probe, inputs))
    tangents = op.R_op(inputs, probes)
    seeds = [(tangent, g) for tangent, g in zip(tangents, output_grads) if not is_disconnected(g)]
    if nulls := [tangent for tangent, _ in seeds if is_null(tangent)]:
        return [nulls[0]] * len(inputs)
    return backpropagate([seed for seed in seeds if not is_disconnected(seed[0])], probes, blocked=inputs)


def _probe(x: Variable) -> Variable:
    """A derivative of 0 for `x` that no shortcut takes for one."""
    return math.identity(zeros_for(x)) if isinstance(x, Tensor) else zeros_for(x)


def propagate(results: Sequence[Any], seeds: Sequence[tuple[Any, Any]]) -> list[Any]:
    """The tangent of each result, given the pairs (variable, tangent). Some may be null or disconnected."""
    # None stands for a tangent of zero.
    tangents: dict[Any, Any] = {}
    selected: dict[Any, Mask] = {variable: masks.seed_mask() for variable, _ in seeds}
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
    return [(tangents[y] or zeros_for(y)) if y in tangents else disconnected_type() for y in results]


def _add(tangents: dict[Any, Any], variable: Any, tangent: Any) -> None:
    terms = [term for term in (tangents.get(variable), tangent) if term is not None and not is_zero(term)]
    terms = [term for term in terms if term is not _CUT] or terms[:1]
    tangents[variable] = next(filter(is_null, terms), None) or (sum(terms[1:], terms[0]) if terms else None)


def _step_forward(step: Step, tangents: dict[Any, Any], selected: dict[Any, Mask]) -> None:
    given = [tangents.get(x) if any(row) else None for x, row in zip(step.inputs, step.links)]
    points = [None if tangent is _CUT else in_dtype_of(x, tangent) for x, tangent in zip(step.inputs, given)]
    moving = [point for point in points if point is not None]
    is_discrete = [getattr(y.type, "dtype", None) in discrete_dtypes for y in step.outputs]
    found: Sequence[Any]
    if nulls := list(filter(is_null, moving)):
        found = nulls[:1] * len(step.outputs)
    elif not moving or all(is_discrete):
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
        if tangent is _CUT and not is_discrete[j]:
            _add(tangents, y, _CUT)
        elif tangent is None or is_disconnected(tangent) or (is_discrete[j] and not is_null(tangent)):
            _add(tangents, y, None)
        else:
            _add(tangents, y, conform(tangent, y, f"the tangent from {step.op}."))


@builds_inner_graphs
def Rop(
    f: Any, wrt: Any, eval_points: Any, disconnected_outputs: str = "raise", return_disconnected: str = "zero"
) -> Any:
    """The Jacobian of `f` with respect to `wrt`, times `eval_points`. Each may be a variable or a list.

    A float that reads only the shapes of `wrt`, such as the gradient of a linear cost, gives zeros. For any
    other result that does not depend on `wrt`, the last two arguments act as their twins in `grad`.
    """
    results, variables = as_list(f), as_list(wrt)
    points = [p if isinstance(p, Variable) else as_tensor_variable(p) for p in as_list(eval_points)]
    if len(variables) != len(points):
        raise ValueError(f"Rop needs one evaluation point for each of {len(variables)} variables.")
    points = [
        math.cast(p, gradient_dtype(x.dtype)) if isinstance(p, Tensor) and p.dtype in discrete_dtypes else p
        for x, p in zip(variables, points)
    ]
    policy = Policy("disconnected_outputs", disconnected_outputs, return_disconnected)
    tangents = [
        zeros_for(y)
        if is_disconnected(tangent) and tangent is not _CUT and _is_float_of(y, variables)
        else tangent
        for y, tangent in zip(results, propagate(results, list(zip(variables, points))))
    ]
    return shaped_like(f, list(map(policy.settle, tangents, results)))


def _is_float_of(y: Any, variables: Sequence[Any]) -> bool:
    return is_float(y) and not set(variables).isdisjoint(ancestors([y]))
