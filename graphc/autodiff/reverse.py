"""Reverse mode: `grad` and `Lop`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from graphc.autodiff import masks
from graphc.autodiff.guards import Guard, union
from graphc.autodiff.masks import Mask
from graphc.autodiff.paths import Step, conform, in_dtype_of, is_zero, steps_between, zeros_for
from graphc.autodiff.policy import NullTypeGradError, Policy
from graphc.graph.basic import Variable, as_list, shaped_like
from graphc.graph.dtypes import discrete_dtypes, gradient_dtype
from graphc.graph.gradient_types import disconnected_type, is_disconnected, is_null
from graphc.graph.op import MethodNotDefined
from graphc.graph.origin import extend_message, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import builds_inner_graphs
from graphc.ops.base import zero_gradient
from graphc.ops.control.conditional import IfElse, unguarded
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import ones_like


class _Gradients:
    """The terms of each variable's gradient, by the guard under which they count. No terms mean zero.

    Guards keep `ifelse` lazy: what only some sides read is differentiated only where one of them is taken.
    """

    def __init__(self) -> None:
        self.terms: dict[Any, dict[Guard, Any]] = {}
        self.masks: dict[Any, list[Mask]] = {}
        self.nulls: dict[Any, Any] = {}
        #: The guards of all terms, of those that are zero too.
        self.reached: dict[Any, list[Guard]] = {}
        self.final: set[Any] = set()
        self.always = Guard()

    def add(self, variable: Any, term: Any | None, guard: Guard, mask: Mask = None) -> None:
        if variable in self.final:
            return
        terms = self.terms.setdefault(variable, {})
        while term is not None and (parts := unguarded(term)):
            term, guard = parts[0], guard.on_side(*parts[1:])
        self.reached.setdefault(variable, []).append(guard)
        if term is not None and is_null(term):
            self.nulls.setdefault(variable, term)
        elif term is not None and not is_zero(term):
            terms[guard] = terms[guard] + term if guard in terms else term
            self.masks.setdefault(variable, []).append(mask)

    def is_zero(self, variable: Any) -> bool:
        """Whether nothing flows back. A small change does not move an integer."""
        return not self.terms.get(variable) or _is_discrete(variable) or variable in self.nulls

    def guard_of(self, variables: Sequence[Any]) -> Guard:
        """The guard without which all the gradients of `variables` are zero."""
        guards = [guard for x in variables for guard in self.terms.get(x, ())]
        return union(guards or [guard for x in variables for guard in self.reached.get(x, ())])

    def mask(self, variable: Any, guard: Guard) -> Mask:
        """The mask of `total(variable, guard)`."""
        if self.is_zero(variable):
            return None
        mask = masks.union(self.masks[variable])
        # A tensor that was computed on one side of a choice must not be needed on the other.
        return mask if list(self.terms[variable]) == [guard] else masks.loosened([mask])

    def total(self, variable: Any, guard: Guard) -> Any:
        """The gradient of `variable`, where `guard` holds."""
        if variable not in self.terms:
            return disconnected_type()
        if variable in self.nulls or not self.terms[variable]:
            return self.nulls.get(variable) or zeros_for(variable)
        first, *others = [own.widen(term, guard, variable) for own, term in self.terms[variable].items()]
        return sum(others, first)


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
            seed = conform(gradient, variable, f"the one given for {variable}.")
            found.add(variable, seed, found.always, masks.seed_mask())
    found.final = set(found.terms) if final else set()
    for step in reversed(steps_between(wrt, list(found.terms), set(blocked))):
        with inherit_origin(step.origin):
            _step_back(step, found)
    return [found.total(variable, found.always) for variable in wrt]


def _step_back(step: Step, found: _Gradients) -> None:
    reached = [
        [y for y, linked in zip(step.outputs, row) if linked and y in found.terms] for row in step.links
    ]
    if not any(reached):
        return
    terms: Sequence[Any] = [None] * len(step.inputs)
    term_masks: Sequence[Mask] = [None] * len(step.inputs)
    guard = found.guard_of(step.outputs)
    is_all_zero = all(map(found.is_zero, step.outputs))
    if not (is_all_zero and step.op.passes_zero_gradients):
        output_grads = [
            zeros_for(y) if y in found.terms and found.is_zero(y) else in_dtype_of(y, found.total(y, guard))
            for y in step.outputs
        ]
        try:
            terms, term_masks = masks.pull_back(
                step, output_grads, [found.mask(y, guard) for y in step.outputs]
            )
        except MethodNotDefined as error:
            if not is_all_zero:
                extend_message(error, step.blame())
                raise
        if not isinstance(terms, list | tuple) or len(terms) != len(step.inputs):
            raise ValueError(f"grad must return a list of {len(step.inputs)} gradients.{step.blame()}")
    for position, (x, term, outputs) in enumerate(zip(step.inputs, terms, reached)):
        if not outputs:
            continue
        term = next((found.nulls[y] for y in outputs if y in found.nulls), term)
        # A term shows its side of a choice by itself, but not if it is zero.
        is_side = isinstance(step.op, IfElse) and position > 0
        own = guard.on_side(step.inputs[0], position <= len(step.outputs)) if is_side else guard
        if term is None and is_all_zero:
            found.add(x, None, own)
        elif not is_disconnected(term := _checked(term, x, position, step)):
            found.add(x, term, own, term_masks[position])


def _checked(term: Any, x: Any, position: int, step: Step) -> Any:
    try:
        term = conform(term, x, f"the one for input {position}.")
    except (TypeError, ValueError) as error:
        extend_message(error, step.blame())
        raise
    if isinstance(term, Tensor) and _is_discrete(term):
        return math.cast(term, zero_gradient(x).dtype)
    return term


@builds_inner_graphs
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


@builds_inner_graphs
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
