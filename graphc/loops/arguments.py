"""The many forms of `scan`'s arguments, and of what its step function returns."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graphc.graph.basic import Variable, as_list
from graphc.graph.shared import SharedVariable
from graphc.graph.traversal import as_pairs
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast


class OrderedUpdates(OrderedDict[Any, Any]):
    """The next values of shared variables. Two of these add up, unless they disagree on a variable."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, SharedVariable):
            raise TypeError(f"Only a shared variable can be updated, and {key} is not one.")
        super().__setitem__(key, value)

    def __add__(self, other: Any) -> "OrderedUpdates":
        joined = OrderedUpdates(self)
        for variable, value in as_pairs(other, "updates"):
            if joined.setdefault(variable, value) is not value:
                raise KeyError(f"There are two updates of {variable}.")
        return joined

    def __radd__(self, other: Any) -> "OrderedUpdates":
        return OrderedUpdates(other) + self


class until:
    """Returned last by a step function, it ends the loop after the step in which `condition` holds."""

    def __init__(self, condition: Any) -> None:
        self.condition = as_tensor_variable(condition)
        if self.condition.ndim != 0:
            raise TypeError(f"The condition of until must be a scalar, not a {self.condition.type}.")


@dataclass
class Tapped:
    """A tensor, and the offsets from the present step at which the step function reads it."""

    value: Any
    taps: list[int]


def parse_sequence(entry: Any) -> Tapped:
    """An entry of `sequences`: a tensor, or a dict with "input" and "taps"."""
    entry = entry if isinstance(entry, Mapping) else {"input": entry}
    taps = entry.get("taps")
    sequence = Tapped(
        as_tensor_variable(entry["input"]), [0] if taps is None else list(map(int, as_list(taps)))
    )
    if sequence.value.ndim == 0:
        raise TypeError(f"A sequence needs an axis to step along, but {sequence.value} is a scalar.")
    return sequence


def parse_output(entry: Any) -> Tapped | None:
    """An entry of `outputs_info`: an initial value, a dict with "initial" and "taps", or None."""
    entry = entry if isinstance(entry, Mapping) else {"initial": entry}
    initial, taps = entry.get("initial"), entry.get("taps")
    if initial is None:
        if taps:
            raise ValueError("An output with taps needs an initial value.")
        return None
    output = Tapped(as_tensor_variable(initial), [-1] if taps is None else list(map(int, as_list(taps))))
    if any(tap >= 0 for tap in output.taps):
        raise ValueError(f"The taps of an output must lie in the past, below 0, but they are {output.taps}.")
    if len(set(output.taps)) < len(output.taps):
        raise ValueError(f"The taps of an output must differ, but they are {output.taps}.")
    return output if output.taps else None


def _is_updates(item: Any) -> bool:
    if isinstance(item, list | tuple) and item:
        return all(
            isinstance(p, list | tuple) and len(p) == 2 and isinstance(p[0], SharedVariable) for p in item
        )
    return isinstance(item, Mapping)


def parse_returned(returned: Any) -> tuple[list[Any], list[tuple[Any, Any]], list[Any]]:
    """The outputs, the updates, and the stop condition if there is one, from what a step function gave."""
    outputs: list[Any] = []
    updates: list[tuple[Any, Any]] = []
    stop: list[Any] = []
    for item in [returned] if _is_updates(returned) else as_list(returned):
        if stop:
            raise ValueError("until(...) must be the last thing that the step function returns.")
        if isinstance(item, until):
            stop.append(cast(item.condition, "bool"))
        elif _is_updates(item):
            updates += as_pairs(item, "updates")
        else:
            outputs += as_list(item)
    return [y if isinstance(y, Variable) else as_tensor_variable(y) for y in outputs], updates, stop
