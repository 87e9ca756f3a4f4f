"""Reverse mode: `grad` and `Lop`."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from graphc.autodiff.paths import Step, conform, in_dtype_of, is_zero, steps_between, zeros_for
from graphc.autodiff.policy import NullTypeGradError, Policy
from graphc.graph.basic import Variable, as_list, shaped_like
from graphc.graph.dtypes import discrete_dtypes, gradient_dtype
from graphc.graph.gradient_types import disconnected_type, is_disconnected, is_null
from graphc.graph.op import MethodNotDefined
from graphc.graph.origin import extend_message, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.ops import math
from graphc.ops.base import zero_gradient
from graphc.ops.conditional import Guard, guarded, without_guards
from graphc.ops.convert import as_tensor_variable
from graphc.ops.create import ones_like


class _Gradients:
    """The terms of each variable's gradient. A variable with no terms has a gradient of zero."""

    def __init__(self) -> None:
        self.terms: dict[Any, list[Any]] = {}
        self.final: set[Any] = set()

    def add(self, variable: Any, term: Any | None) -> None:
        if variable in self.final:
            return
        terms = self.terms.setdefault(variable, [])
        if term is not None and not is_zero(term):
            terms.append(term)

    def is_zero(self, variable: Any) -> bool:
        return not self.terms.get(variable) or _is_discrete(variable)

    def common_guards(self, variables: Sequence[Any]) -> list[Guard]:
        """The conditions without which all the gradients of `variables` are zero, the outermost first."""
        each = [without_guards(term)[0] for variable in variables for term in self.terms.get(variable, ())]
        return [guards[0] for guards in itertools.takewhile(lambda guards: len(set(guards)) == 1, zip(*each))]

    def under(self, guards: Sequence[Guard], variable: Any) -> Any:
        """The gradient of `variable` where `guards` hold."""
        if not guards or variable not in self.terms:
            return self.total(variable)
        terms = [without_guards(term, len(guards))[1] for term in self.terms[variable]]
        return sum(terms[1:], terms[0])

    def total(self, variable: Any) -> Any:
        if variable not in self.terms:
            return disconnected_type()
        terms = self.terms[variable]
        if len(terms) > 1:
            terms[:] = [next(filter(is_null, terms), None) or sum(terms[1:], terms[0])]
        return terms[0] if terms else zeros_for(variable)


def _is_discrete(variable: Any) -> bool:
    return getattr(variable.type, "dtype", None) in discrete_dtypes


def backpropagate(
    seeds: Sequence[tuple[Any, Any]], wrt: Sequence[Any], blocked: Collection[Any] = (), final: bool = False
) -> list[Any]:
    """The gradient for each of `wrt`, given the pairs (variable, gradient). Some may be null or disconnected.

    With `final`, a seed is the whole gradient of its variable, and not just a term of it.
    """
    found = _Gradients()
    for variable, gradient in seeds:
        if not is_disconnected(gradient):
            found.add(variable, conform(gradient, variable, f"the one given for {variable}."))
    found.final = set(found.terms) if final else set()
    for step in reversed(steps_between(wrt, list(found.terms), set(blocked))):
        with inherit_origin(step.origin):
            _step_back(step, found)
    return [found.total(variable) for variable in wrt]


def _step_back(step: Step, found: _Gradients) -> None:
    reached = [
        [y for y, linked in zip(step.outputs, row) if linked and y in found.terms] for row in step.links
    ]
    if not any(reached):
        return
    nulls = {y: term for y in step.outputs for term in found.terms.get(y, ()) if is_null(term)}
    terms: Sequence[Any] = [None] * len(step.inputs)
    # What only one side of an ifelse reads is differentiated on that side only.
    guards = found.common_guards(step.outputs)
    is_all_zero = all(found.is_zero(y) or y in nulls for y in step.outputs)
    if not (is_all_zero and step.op.passes_zero_gradients):
        # A small change does not move an integer, so nothing flows back through one.
        output_grads = [
            zeros_for(y)
            if y in found.terms and (found.is_zero(y) or y in nulls)
            else in_dtype_of(y, found.under(guards, y))
            for y in step.outputs
        ]
        try:
            terms = step.op.L_op(step.inputs, step.outputs, output_grads)
        except MethodNotDefined as error:
            if not is_all_zero:
                extend_message(error, step.blame())
                raise
        if not isinstance(terms, list | tuple) or len(terms) != len(step.inputs):
            raise ValueError(f"grad must return a list of {len(step.inputs)} gradients.{step.blame()}")
    for position, (x, term, outputs) in enumerate(zip(step.inputs, terms, reached)):
        if not outputs:
            continue
        term = next((nulls[y] for y in outputs if y in nulls), term)
        if term is None and is_all_zero:
            found.add(x, None)
        elif not is_disconnected(term := _checked(term, x, position, step)):
            for guard in reversed(guards) if isinstance(term, Tensor) and not is_zero(term) else ():
                term = guarded(term, guard, x)
            found.add(x, term)


def _checked(term: Any, x: Any, position: int, step: Step) -> Any:
    try:
        term = conform(term, x, f"the one for input {position}.")
    except (TypeError, ValueError) as error:
        extend_message(error, step.blame())
        raise
    if isinstance(term, Tensor) and _is_discrete(term):
        return math.cast(term, zero_gradient(x).dtype)
    return term


def grad(
    cost: Any,
    wrt: Any,
    consider_constant: Any = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Any, Any] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Any:
    """The gradient of the scalar `cost` with respect to `wrt`, a variable or a list of them.

    Nothing flows back through the variables of `consider_constant`. `known_grads` maps variables to
    gradients that replace their own; with it `cost` may be None. If the cost does not depend on one of
    `wrt`, `disconnected_inputs` says whether to "raise", "warn" or "ignore", and `return_disconnected`
    whether to return "zero", "None" or "Disconnected". An undefined gradient raises, unless
    `null_gradients` is "return".
    """
    seeds = [
        (y, g if isinstance(g, Variable) else as_tensor_variable(g)) for y, g in (known_grads or {}).items()
    ]
    if cost is not None:
        if isinstance(cost, Variable) and is_null(cost):
            raise NullTypeGradError(f"The cost has no value. {cost.type.why_null}")
        if not isinstance(cost, Tensor) or cost.ndim != 0:
            raise TypeError(
                f"The cost must be a scalar, not {getattr(cost, 'type', cost)}. Sum it, or use Lop."
            )
        if cost not in (known_grads or {}):
            seeds.append((cost, ones_like(cost, gradient_dtype(cost.dtype))))
    elif known_grads is None:
        raise ValueError("grad needs a cost, or known_grads.")
    policy = Policy("disconnected_inputs", disconnected_inputs, return_disconnected, null_gradients)
    gradients = _gradients(seeds, wrt, consider_constant, policy, final=True)
    for variable, gradient in zip(as_list(wrt), gradients):
        is_new = gradient is not None and gradient.owner is not None and gradient.name is None
        if add_names and is_new and cost is not None and cost.name and variable.name:
            gradient.name = f"(d{cost.name}/d{variable.name})"
    return shaped_like(wrt, gradients)


def _gradients(
    seeds: Sequence[tuple[Any, Any]], wrt: Any, consider_constant: Any, policy: Policy, final: bool
) -> list[Any]:
    variables = as_list(wrt)
    blocked = (
        [consider_constant] if isinstance(consider_constant, Variable) else list(consider_constant or ())
    )
    for variable in variables + blocked:
        if not isinstance(variable, Variable):
            raise TypeError(
                f"Only a variable, or a list of them, can be differentiated for, not {variable!r}."
            )
    return list(map(policy.settle, backpropagate(seeds, variables, blocked, final), variables))


def Lop(
    f: Any, wrt: Any, eval_points: Any, consider_constant: Any = None, disconnected_inputs: str = "raise"
) -> Any:
    """`eval_points` times the Jacobian of `f` with respect to `wrt`. Each may be a variable or a list."""
    results, points = as_list(f), as_list(eval_points)
    if len(results) != len(points):
        raise ValueError(
            f"Lop needs one evaluation point for each of {len(results)} results, not {len(points)}."
        )
    seeds = [(y, g if isinstance(g, Variable) else as_tensor_variable(g)) for y, g in zip(results, points)]
    policy = Policy("disconnected_inputs", disconnected_inputs)
    return shaped_like(wrt, _gradients(seeds, wrt, consider_constant, policy, final=False))
