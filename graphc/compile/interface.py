"""From the arguments of `function` to one closed graph: inputs, givens, shared variables and updates."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphc.compile.copying import ClosedGraph
from graphc.graph.basic import Constant, Variable
from graphc.graph.origin import current_origin
from graphc.graph.shared import Container, SharedVariable
from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import ancestors, as_pairs, rebuild, replacements
from graphc.graph.walks import shared_in_order
from graphc.ops.convert import as_tensor_variable


class UnusedInputError(Exception):
    """An input of a function is not needed for its outputs or updates."""


@dataclass(eq=False)
class In:
    """An input with options.

    `name` is its keyword, by default the variable's name. `value` is its default, and `update` an
    expression that replaces the default at each call. With `strict` only an array of the very dtype passes,
    and with `allow_downcast` any. Inputs are never changed, so `mutable` and `borrow` have no effect.
    """

    variable: Any
    name: str | None = None
    value: Any = None
    update: Any = None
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
    """An output with options. A result is never overwritten, so `borrow` has no effect."""

    variable: Any
    borrow: bool = False


def _checked_update(variable: Any, value: Any) -> Any:
    try:
        return variable.type.filter_variable(value)
    except TypeError as error:
        raise TypeError(f"An update must have the type of its variable, {variable}. {error}") from None


def close_graph(
    inputs: Sequence[In],
    outputs: Sequence[Any],
    updates: Any,
    givens: Any,
    no_default_updates: Any,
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
        graph = ClosedGraph(arguments + shared, [*results, *new_values.values()], new_values)
    return graph, shared, [positions[variable] for variable in new_values]


def _with_givens(arguments: list[Any], givens: Any, strict: bool) -> dict[Any, Any]:
    """A memo for `rebuild` that keeps the arguments, and replaces what `givens` does."""
    substitutes = replacements(givens, strict, "givens")
    if both := [variable for variable in arguments if variable in substitutes]:
        raise RuntimeError(
            f"{both[0]} is an input, so givens cannot replace it. Leave it out of one of them."
        )
    memo = {variable: variable for variable in arguments}
    for old, new in substitutes.items():
        # A later substitute sees the earlier ones.
        (memo[old],) = rebuild([new], dict(memo), strict)
    return memo


def _as_output(output: Any) -> Any:
    output = output.variable if isinstance(output, Out) else output
    if not isinstance(output, Variable):
        raise TypeError(f"An output must be a variable or an Out, not {output!r}. Use as_tensor_variable.")
    return output


def _collect_updates(
    results: list[Any], updates: Any, no_default_updates: Any, arguments: list[Any], memo: Any, strict: bool
) -> dict[Any, Any]:
    """The given updates, and the default ones of all shared variables that the growing graph holds."""
    if not isinstance(no_default_updates, bool | list):
        raise TypeError("no_default_updates must be a bool or a list of shared variables.")
    given: dict[Any, Any] = {}
    for variable, value in as_pairs(updates, "updates"):
        if not isinstance(variable, SharedVariable):
            raise TypeError(f"Only a shared variable can be updated, and {variable} is not one.")
        if variable in given:
            raise ValueError(f"There are two updates of {variable}. Combine them into one.")
        is_list = (
            isinstance(variable, Tensor)
            and isinstance(value, list)
            and any(isinstance(v, Variable) for v in value)
        )
        given[variable] = as_tensor_variable(value) if is_list else value

    found: dict[Any, Any] = {}
    visited = set(arguments)
    frontier = list(results)
    while given or frontier:
        values = rebuild(
            [_checked_update(variable, value) for variable, value in given.items()], memo, strict
        )
        found.update(zip(given, map(_checked_update, given, values)))
        reached = ancestors(frontier + values, visited)
        visited.update(reached)
        frontier = []
        given = {
            variable: variable.default_update
            for variable in reached
            if isinstance(variable, SharedVariable)
            and hasattr(variable, "default_update")
            and variable not in found
            if no_default_updates is False
            or (no_default_updates is not True and variable not in no_default_updates)
        }
    return found


def _report_unused(arguments: Sequence[Any], used: set[Any], on_unused_input: str) -> None:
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
