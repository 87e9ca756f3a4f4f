"""From the arguments of `function` to one closed graph: inputs, givens, shared variables and updates."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from graphc.config import config
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Constant, Variable
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import current_origin
from graphc.graph.shared import Container, SharedVariable, with_default_update
from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import Memo, Pairs, ancestors, as_pairs, rebuild, replacements
from graphc.graph.walks import shared_in_order
from graphc.ops.convert import as_tensor_variable

#: The next value of each shared variable that a function updates.
Updates: TypeAlias = dict[SharedVariable, Variable]


class UnusedInputError(Exception):
    """An input of a function is not needed for its outputs or updates."""


@dataclass(eq=False)
class In:
    """An input of `function`, with options.

    Parameters
    ----------
    name
        Its keyword in a call. By default it is the variable's name, unless `autoname` is False.
    value
        Its default value, or another function's `container` for it, which the two then share.
    update
        An expression whose value replaces the default after each call.
    strict
        Whether only an array of exactly the variable's dtype passes.
    allow_downcast
        Whether an argument may lose precision.
    mutable, implicit, borrow
        These have no effect: a function never changes its arguments.

    Examples
    --------
    >>> x, scale = T.dscalars("x", "scale")
    >>> f = graphc.function([x, graphc.In(scale, value=2)], scale * x)
    >>> f(3), f(3, scale=10)
    (array(6.), array(30.))
    """

    variable: Variable
    name: str | None = None
    value: object = None
    update: Variable | TensorLike | None = None
    mutable: bool | None = None
    strict: bool = False
    allow_downcast: bool | None = None
    autoname: bool = True
    implicit: bool | None = None
    borrow: bool | None = None
    #: Tells it from a `SharedIn`.
    shared = False

    def __post_init__(self) -> None:
        if isinstance(self.variable, SharedVariable):
            raise TypeError(
                f"The shared variable {self.variable} cannot be an input. Replace it through givens."
            )
        if isinstance(self.variable, Constant) or not isinstance(self.variable, Variable):
            raise TypeError(f"An input must be a variable that is not constant, not {self.variable!r}.")
        if self.name is None and self.autoname:
            self.name = self.variable.name


class SharedIn(NamedTuple):
    """A shared variable, as one of a function's `maker.inputs`. `update` is its next value, if it has one."""

    variable: SharedVariable
    name: str | None
    value: Container
    update: Variable | None
    implicit: bool = True
    shared: bool = True


@dataclass(eq=False)
class Out:
    """An output of `function`, with options. `borrow` has no effect: a result is never overwritten."""

    variable: Variable
    borrow: bool = False


class ClosedGraph(FunctionGraph):
    """A function's private graph. It remembers the user's variables, which no rewrite changes."""

    def __init__(self, inputs: Sequence[Variable], results: list[Variable], updates: Updates) -> None:
        super().__init__(inputs, [*results, *updates.values()])
        self.results, self.updates = results, updates


def _checked_update(variable: Variable, value: object) -> Variable:
    try:
        return variable.type.filter_variable(value)
    except TypeError as error:
        message = f"An update must have the type of its variable, {variable}. {error}"
        dtypes = getattr(variable, "dtype", None), getattr(value, "dtype", None)
        if dtypes == ("float32", "float64"):
            message += (
                " An operand was float64: an array, an integer tensor, or a number such as 0.1 while floatX "
                f"is {config.floatX}. Set graphc.config.floatX = 'float32', or write np.float32(0.1)."
            )
        origin = getattr(value, "origin", None)
        raise TypeError(message + (f"\nThe update was made at:\n  {origin}" if origin else "")) from None


def close_graph(
    inputs: Sequence[In],
    outputs: Sequence[Variable | Out],
    updates: Pairs,
    givens: Pairs,
    no_default_updates: bool | Sequence[Variable],
    rebuild_strict: bool,
    on_unused_input: str,
) -> tuple[ClosedGraph, list[SharedVariable], list[int]]:
    """A private copy of the graph, the shared variables that it reads, and which of them it updates.

    Its inputs are `inputs`, then the shared variables. Its outputs are `outputs`, the updates of inputs,
    then those of shared variables.
    """
    arguments = [given.variable for given in inputs]
    if len(set(arguments)) != len(arguments):
        twice = next(variable for variable in arguments if arguments.count(variable) > 1)
        raise UnusedInputError(f"The variable {twice} is given twice as an input.")
    with checks_suspended():
        memo = _with_givens(arguments, givens, rebuild_strict)
        substitutes = list(memo.values())
        results = [_as_output(output) for output in outputs]
        results += [_checked_update(x.variable, x.update) for x in inputs if x.update is not None]
        results = rebuild(results, memo, rebuild_strict)
        new_values = _collect_updates(results, updates, no_default_updates, arguments, memo, rebuild_strict)

    used = set(ancestors([*results, *new_values.values()], arguments))
    _report_unused(arguments, used, on_unused_input)
    # Programs store the values of `get_shared()` as a list, so the order is Theano's.
    in_order = shared_in_order(substitutes + results, new_values, arguments)
    shared = [variable for variable in in_order if variable in used or variable in new_values]
    positions = {variable: position for position, variable in enumerate(shared)}
    with checks_suspended():
        graph = ClosedGraph(arguments + shared, results, new_values)
    return graph, shared, [positions[variable] for variable in new_values]


def _with_givens(arguments: list[Variable], givens: Pairs, strict: bool) -> Memo:
    """A memo for `rebuild` that keeps the arguments, and replaces what `givens` does."""
    substitutes = replacements(givens, strict, "givens")
    for x in arguments:
        if x in substitutes:
            raise RuntimeError(f"{x} is an input, so givens cannot replace it. Leave it out of one of them.")
    memo = {variable: variable for variable in arguments}
    for old, new in substitutes.items():
        # A later substitute sees the earlier ones.
        (memo[old],) = rebuild([new], dict(memo), strict)
    return memo


def _as_output(output: Variable | Out) -> Variable:
    output = output.variable if isinstance(output, Out) else output
    if not isinstance(output, Variable):
        raise TypeError(f"An output must be a variable or an Out, not {output!r}. Use as_tensor_variable.")
    return output


def _given_updates(updates: Pairs) -> dict[SharedVariable, object]:
    given: dict[SharedVariable, object] = {}
    for variable, value in as_pairs(updates, "updates"):
        if not isinstance(variable, SharedVariable):
            raise TypeError(f"Only a shared variable can be updated, and {variable} is not one.")
        if variable in given:
            raise ValueError(f"There are two updates of {variable}. Combine them into one.")
        is_stack = isinstance(value, list) and any(isinstance(item, Variable) for item in value)
        given[variable] = as_tensor_variable(value) if is_stack and isinstance(variable, Tensor) else value
    return given


def _collect_updates(
    results: list[Variable],
    updates: Pairs,
    no_default_updates: bool | Sequence[Variable],
    arguments: list[Variable],
    memo: Memo,
    strict: bool,
) -> Updates:
    """The given updates, and the default ones of all shared variables that the growing graph holds."""
    if not isinstance(no_default_updates, bool | list):
        raise TypeError("no_default_updates must be a bool or a list of shared variables.")
    turned_off = no_default_updates if isinstance(no_default_updates, list) else []
    found: Updates = {}
    pending, frontier, visited = _given_updates(updates), results, set(arguments)
    while pending or frontier:
        values = rebuild([_checked_update(x, value) for x, value in pending.items()], memo, strict)
        found.update(zip(pending, map(_checked_update, pending, values)))
        reached = ancestors(frontier + values, visited)
        visited.update(reached)
        defaults = [] if no_default_updates is True else with_default_update(reached)
        pending = {x: x.default_update for x in defaults if x not in found and x not in turned_off}
        frontier = []
    return found


def _report_unused(arguments: Sequence[Variable], used: set[Variable], on_unused_input: str) -> None:
    if on_unused_input not in ("raise", "warn", "ignore"):
        raise ValueError(f"on_unused_input must be 'raise', 'warn' or 'ignore', not {on_unused_input!r}.")
    for position, variable in enumerate(arguments):
        if variable not in used and on_unused_input != "ignore":
            message = (
                f"Input {position}, {variable}, is not needed for the outputs. "
                "Pass on_unused_input='ignore' if that is meant."
            )
            if on_unused_input == "raise":
                raise UnusedInputError(message)
            file, line = current_origin() or ("<unknown>", 0)
            warnings.warn_explicit(message, UserWarning, file, line)
