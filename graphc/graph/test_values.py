"""Computes each variable as it is made, from the inputs' `tag.test_value`, so a fault shows at its line."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from graphc.config import config
from graphc.graph.basic import Apply, Constant, Variable, as_list
from graphc.graph.evaluate import perform
from graphc.graph.gradient_types import is_disconnected, is_null
from graphc.graph.origin import extend_message
from graphc.graph.shared import SharedVariable
from graphc.graph.suspension import are_checks_suspended, checks_suspended
from graphc.graph.traversal import toposort

P = ParamSpec("P")
R = TypeVar("R")

#: For each node that could not be computed, the input that lacks a test value. It saves searching again.
_blamed: weakref.WeakKeyDictionary[Apply, Variable] = weakref.WeakKeyDictionary()


class TestValueError(AttributeError, ValueError):
    """A variable has no test value."""

    __test__ = False


def wants_test_values() -> bool:
    """Whether a variable that is made now should get a test value."""
    return config.compute_test_value != "off" and not are_checks_suspended()


def has_test_value(x: Variable) -> bool:
    """Whether `get_test_value` has an answer without computing."""
    return isinstance(x, Constant | SharedVariable) or hasattr(x.tag, "test_value")


def get_test_value(v: object) -> Any:
    """The value of a constant or a shared variable, or else `tag.test_value`. A plain value is returned."""
    if not isinstance(v, Variable):
        return v
    if isinstance(v, Constant):
        return v.data
    if isinstance(v, SharedVariable):
        return v.container.value
    if not hasattr(v.tag, "test_value") and (lacking := _compute(v)) is not None:
        raise TestValueError(_complaint(lacking))
    try:
        return v.type.filter(v.tag.test_value)
    except TypeError as error:
        extend_message(error, f"\nThat is the test value of {v}{_made_at(v)}")
        raise


def _made_at(x: Variable) -> str:
    return f", made at:\n  {x.origin}" if x.origin else "."


def _complaint(x: Variable) -> str:
    return f"There is no test value. Set tag.test_value of the input {x}{_made_at(x)}"


class _Known(set[Variable]):
    """Where the walk back from a variable stops."""

    def __contains__(self, x: object) -> bool:
        return isinstance(x, Variable) and (has_test_value(x) or x.owner in _blamed)


def _compute(x: Variable) -> Variable | None:
    """Gives `x` and all behind it test values. Returns an input that lacks one, if that prevents it."""
    for node in toposort([x], _Known()):
        if lacking := [x for x in map(_lacking_input, node.inputs) if x is not None]:
            _blamed[node] = lacking[0]
            continue
        results = perform(node, list(map(get_test_value, node.inputs)))
        for output, value in zip(node.outputs, results):
            # A view would follow later changes of a shared variable's array.
            output.tag.test_value = value.copy() if getattr(value, "base", None) is not None else value
    return _lacking_input(x)


def _lacking_input(x: Variable) -> Variable | None:
    if has_test_value(x):
        return None
    return x if x.owner is None else _blamed[x.owner]


def attach_test_values(variables: Iterable[object]) -> None:
    """Gives new variables their test values, as the setting `compute_test_value` says."""
    for x in variables:
        if not isinstance(x, Variable) or x.owner is None or is_null(x) or is_disconnected(x):
            continue
        if (lacking := _compute(x)) is None:
            if config.print_test_value:
                print(x.tag.test_value)
        elif config.compute_test_value == "raise":
            raise TestValueError(_complaint(lacking))
        elif config.compute_test_value == "warn":
            warnings.warn(_complaint(lacking), stacklevel=2)


def builds_inner_graphs(build: Callable[P, R]) -> Callable[P, R]:
    """A decorator. Only the function's results get test values, since the inputs that it makes have none."""

    @functools.wraps(build)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> R:
        with checks_suspended():
            results = build(*arguments, **options)
        if wants_test_values():
            attach_test_values(as_list(results))
        return results

    return wrapped


def lend_test_value(inner: Variable, outer: Variable, first_row: bool = False) -> None:
    """Gives the input `inner` of a loop's body the test value of `outer`, or of its first row."""
    if wants_test_values() and _compute(outer) is None:
        value = get_test_value(outer)
        if first_row:
            # A loop of no steps has no row to show, so its body is tried on zeros.
            value = value[0] if len(value) else value.sum(0, value.dtype)
        inner.tag.test_value = value
