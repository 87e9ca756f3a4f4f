"""Reverse mode: `grad` and `Lop`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar, overload

from graphc.autodiff import masks
from graphc.autodiff.guards import Guard, union
from graphc.autodiff.masks import Mask
from graphc.autodiff.paths import (
    Blocked,
    Kind,
    Seeds,
    Step,
    as_variables,
    conform,
    disconnected,
    in_dtype_of,
    is_discrete,
    is_zero,
    or_zeros,
    steps_between,
    zeros_for,
)
from graphc.autodiff.policy import NullTypeGradError, Policy
from graphc.graph.annotations import Variables, VariablesLike
from graphc.graph.basic import Variable, as_list, shaped_like, typed_as_tensors
from graphc.graph.dtypes import complex_dtypes, gradient_dtype
from graphc.graph.gradient_types import NullType, is_disconnected, is_null
from graphc.graph.op import MethodNotDefined
from graphc.graph.origin import extend_message, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import builds_inner_graphs
from graphc.ops.base import zero_gradient
from graphc.ops.control.conditional import IfElse, unguarded
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import ones_like

_Output = TypeVar("_Output", bound=Variable)


class _Gradients:
    """The terms of each variable's gradient, by the guard under which they count. No terms mean zero.

    Guards keep `ifelse` lazy: a value that only one side reads is differentiated only when that side runs.
    """

    def __init__(self) -> None:
        self.terms: dict[Tensor, dict[Guard, Tensor]] = {}
        self.masks: dict[Tensor, list[Mask]] = {}
        self.nulls: dict[Tensor, Tensor] = {}
        #: The guards of all terms, including those that are zero.
        self.reached: dict[Tensor, list[Guard]] = {}
        #: The variables whose whole gradient the caller gave.
        self.final: set[Tensor] = set()
        self.always = Guard()

    def add(self, variable: Tensor, term: Tensor | None, guard: Guard, mask: Mask = None) -> None:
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

    def is_zero(self, variable: Tensor) -> bool:
        """Whether nothing flows back. A small change does not move an integer."""
        return not self.terms.get(variable) or is_discrete(variable) or variable in self.nulls

    def guard_of(self, variables: Sequence[Tensor]) -> Guard:
        """The guard outside which all the gradients of `variables` are zero."""
        guards = [guard for x in variables for guard in self.terms.get(x, ())]
        return union(guards or [guard for x in variables for guard in self.reached.get(x, ())])

    def mask(self, variable: Tensor, guard: Guard) -> Mask:
        """The mask of `total(variable, guard)`."""
        if self.is_zero(variable):
            return None
        mask = masks.union(self.masks[variable])
        # A tensor that was computed on one side of a choice must not be needed on the other.
        return mask if list(self.terms[variable]) == [guard] else masks.loosened([mask])

    def total(self, variable: Tensor, guard: Guard) -> Tensor:
        """The gradient of `variable`, where `guard` holds."""
        if variable not in self.terms:
            return disconnected()
        if variable in self.nulls or not self.terms[variable]:
            return or_zeros(self.nulls.get(variable), variable)
        first, *others = [own.widen(term, guard, variable) for own, term in self.terms[variable].items()]
        return sum(others, first)


def backpropagate(
    seeds: Seeds, wrt: Sequence[Tensor], blocked: Collection[Tensor] = (), final: bool = False
) -> list[Tensor]:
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
    terms: Sequence[Variable | None] = [None] * len(step.inputs)
    term_masks: Sequence[Mask] = [None] * len(step.inputs)
    guard = found.guard_of(step.outputs)
    is_all_zero = all(map(found.is_zero, step.outputs))
    if not (is_all_zero and step.op.passes_zero_gradients):
        output_grads = [
            zeros_for(y) if y in found.terms and found.is_zero(y) else in_dtype_of(y, found.total(y, guard))
            for y in step.outputs
        ]
        output_masks = [found.mask(y, guard) for y in step.outputs]
        try:
            terms, term_masks = masks.pull_back(step, output_grads, output_masks)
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
        # `add` finds the side of an `ifelse` from the term itself, but cannot for a term that is zero.
        is_side = isinstance(step.op, IfElse) and position > 0
        own = guard.on_side(step.inputs[0], position <= len(step.outputs)) if is_side else guard
        if term is None and is_all_zero:
            found.add(x, None, own)
        elif not is_disconnected(term := _checked(term, x, position, step)):
            found.add(x, term, own, term_masks[position])


def _checked(term: object, x: Tensor, position: int, step: Step) -> Tensor:
    try:
        term = conform(term, x, f"the one for input {position}.")
    except (TypeError, ValueError) as error:
        extend_message(error, step.blame())
        raise
    if isinstance(term, Tensor) and is_discrete(term):
        return math.cast(term, zero_gradient(x).dtype)
    return term


@overload
def grad(
    cost: Tensor | None,
    wrt: Kind,
    consider_constant: Blocked = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[_Output, object] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Kind: ...
@overload
def grad(
    cost: Tensor | None,
    wrt: Sequence[Kind],
    consider_constant: Blocked = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[_Output, object] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> list[Kind]: ...
@builds_inner_graphs
def grad(
    cost: Tensor | None,
    wrt: Variables,
    consider_constant: Blocked = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[_Output, object] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Variables:
    """The gradient of the scalar `cost` with respect to `wrt`.

    The result is symbolic: compile it with `function`, or differentiate it again.

    For a complex `x + iy` it is the slope in `x` minus `i` times the slope in `y`, as in JAX. A step of
    descent therefore subtracts its conjugate.

    Parameters
    ----------
    cost
        A scalar. It may be None if `known_grads` is given.
    wrt
        A variable, or a list of them. The result has the same form and the same shapes.
    consider_constant
        Variables through which no gradient flows back.
    disconnected_inputs
        What to do if the cost does not depend on one of `wrt`: "raise", "warn" or "ignore".
    add_names
        Whether to name each gradient, as in "(dcost/dw)", if the cost and the variable have names.
    known_grads
        A dict from variables to their gradients. These replace what the cost would give them.
    return_disconnected
        What stands for a disconnected gradient: "zero", "None", or "Disconnected" for a variable of
        `DisconnectedType`.
    null_gradients
        What to do with a gradient that is undefined: "raise", or "return" a variable of `NullType`.

    Raises
    ------
    DisconnectedInputError
        If the cost does not depend on one of `wrt`.
    NullTypeGradError
        If a gradient is undefined or not implemented.

    Examples
    --------
    >>> x, b = T.dvector("x"), T.dscalar("b")
    >>> cost = ((x - b) ** 2).sum()
    >>> graphc.grad(cost, x).eval({x: [1, 2], b: 0})
    array([2., 4.])
    >>> graphc.function([x, b], graphc.grad(cost, [x, b]))([1, 2], 0)
    [array([2., 4.]), array(-6.)]
    """
    known = known_grads or {}
    seeds = list(zip(typed_as_tensors(known), as_variables(list(known.values()))))
    if cost is not None:
        if isinstance(found := getattr(cost, "type", cost), NullType):
            raise NullTypeGradError(f"The cost has no value. {found.why_null}")
        if not isinstance(cost, Tensor) or cost.ndim != 0:
            raise TypeError(f"The cost must be a scalar, not {found}. Sum it, or use Lop.")
        if cost.dtype in complex_dtypes:
            raise TypeError("The cost must be real. Take its real part or its magnitude, or use Lop.")
        if cost not in known:
            seeds.append((cost, ones_like(cost, gradient_dtype(cost.dtype))))
    elif known_grads is None:
        raise ValueError("grad needs a cost, or known_grads.")
    policy = Policy("disconnected_inputs", disconnected_inputs, return_disconnected, null_gradients)
    gradients = _gradients(seeds, wrt, consider_constant, policy, final=True)
    if add_names and cost is not None and cost.name:
        for variable, g in zip(as_list(wrt), gradients):
            if variable.name and g is not None and g.owner is not None and g.name is None:
                g.name = f"(d{cost.name}/d{variable.name})"
    return shaped_like(wrt, gradients)


def _gradients(
    seeds: Seeds, wrt: Variables, consider_constant: Blocked, policy: Policy, final: bool
) -> list[Variable | None]:
    if isinstance(consider_constant, Variable):
        consider_constant = [consider_constant]
    variables, blocked = typed_as_tensors(as_list(wrt)), typed_as_tensors(consider_constant or ())
    for x in variables + blocked:
        if not isinstance(x, Variable):
            raise TypeError(f"Only a variable, or a list of them, can be differentiated for, not {x!r}.")
    return list(map(policy.settle, backpropagate(seeds, variables, blocked, final), variables))


@overload
def Lop(
    f: Variables,
    wrt: Kind,
    eval_points: VariablesLike,
    consider_constant: Blocked = None,
    disconnected_inputs: str = "raise",
) -> Kind: ...
@overload
def Lop(
    f: Variables,
    wrt: Sequence[Kind],
    eval_points: VariablesLike,
    consider_constant: Blocked = None,
    disconnected_inputs: str = "raise",
) -> list[Kind]: ...
@builds_inner_graphs
def Lop(
    f: Variables,
    wrt: Variables,
    eval_points: VariablesLike,
    consider_constant: Blocked = None,
    disconnected_inputs: str = "raise",
) -> Variables:
    """A vector times the Jacobian of `f`: the gradient of `sum(eval_points * f)` with respect to `wrt`.

    This is reverse mode, also called a vector-Jacobian product. It never builds the Jacobian.

    Parameters
    ----------
    f
        A variable, or a list of them.
    wrt
        A variable, or a list of them. The result has the same form and the same shapes.
    eval_points
        The weights for each of `f`, in its shape. They count as constants.
    consider_constant, disconnected_inputs
        As in `grad`.

    Examples
    --------
    >>> x, v = T.dvectors("x", "v")
    >>> graphc.Lop(x**2, x, v).eval({x: [1, 2, 3], v: [1, 0, 10]})
    array([ 2.,  0., 60.])
    """
    results, count = typed_as_tensors(as_list(f)), len(as_list(eval_points))
    if len(results) != count:
        raise ValueError(f"Lop needs one evaluation point for each of {len(results)} results, not {count}.")
    seeds = list(zip(results, as_variables(eval_points)))
    policy = Policy("disconnected_inputs", disconnected_inputs)
    return shaped_like(wrt, _gradients(seeds, wrt, consider_constant, policy, final=False))
