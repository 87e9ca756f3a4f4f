"""The many forms of `scan`'s arguments, and of what its step function returns."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeGuard

from graphc.autodiff.paths import as_variables
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Variable, as_list
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import Pairs, as_pairs
from graphc.ops.convert import as_tensor_variable

#: `sequences`, `outputs_info` or `non_sequences`: one entry, a list of them, or None.
Entries: TypeAlias = Variable | TensorLike | Mapping[str, object] | Sequence[object] | None


class OrderedUpdates(OrderedDict[SharedVariable, Tensor]):
    """A dict from shared variables to their next values, as `scan` returns it.

    `+` joins it with another dict or a list of pairs. That raises KeyError if they disagree on a variable.

    Examples
    --------
    >>> a, b = graphc.shared(0, "a"), graphc.shared(0, "b")
    >>> list(graphc.OrderedUpdates({a: a + 1}) + [(b, a)])
    [a, b]
    """

    def __setitem__(self, key: SharedVariable, value: Any) -> None:
        if not isinstance(key, SharedVariable):
            raise TypeError(f"Only a shared variable can be updated, and {key} is not one.")
        super().__setitem__(key, value)

    def __add__(self, other: Pairs) -> OrderedUpdates:
        joined = OrderedUpdates(self)
        for variable, value in as_pairs(other, "updates"):
            if joined.setdefault(variable, value) is not value:
                raise KeyError(f"There are two updates of {variable}.")
        return joined

    def __radd__(
        self, other: dict[SharedVariable, Tensor] | Iterable[tuple[SharedVariable, Tensor]]
    ) -> OrderedUpdates:
        return OrderedUpdates(other) + self


class until:
    """Ends a `scan` after the step in which the scalar `condition` holds.

    The step function returns it last. `n_steps` or a sequence sets a limit. Without either, there is none.

    Parameters
    ----------
    on_limit
        If the limit is reached and the condition has not held, "raise" gives a RuntimeError.

    Examples
    --------
    >>> def double(x):
    ...     return 2 * x, graphc.until(2 * x > 20)
    >>> powers, _ = graphc.scan(double, outputs_info=np.float64(1))
    >>> powers.eval()
    array([ 2.,  4.,  8., 16., 32.])
    """

    def __init__(self, condition: TensorLike, on_limit: Literal["stop", "raise"] = "stop") -> None:
        if on_limit not in ("stop", "raise"):
            raise ValueError(f"on_limit is 'stop' or 'raise', not {on_limit!r}.")
        self.condition, self.on_limit = as_tensor_variable(condition), on_limit
        if self.condition.ndim != 0:
            raise TypeError(f"The condition of until must be a scalar, not a {self.condition.type}.")


@dataclass
class Tapped:
    """A tensor, and the offsets from the present step at which the step function reads it."""

    value: Tensor
    taps: list[int]


def _tapped(value: TensorLike, taps: int | Sequence[int] | None, default: int) -> Tapped:
    return Tapped(as_tensor_variable(value), [default] if taps is None else list(map(int, as_list(taps))))


def parse_sequence(entry: Any) -> Tapped:
    """An entry of `sequences`: a tensor, or a dict with "input" and "taps"."""
    entry = entry if isinstance(entry, Mapping) else {"input": entry}
    sequence = _tapped(entry["input"], entry.get("taps"), default=0)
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
    output = _tapped(initial, taps, default=-1)
    if any(tap >= 0 for tap in output.taps):
        raise ValueError(f"The taps of an output must lie in the past, below 0, but they are {output.taps}.")
    if len(set(output.taps)) < len(output.taps):
        raise ValueError(f"The taps of an output must differ, but they are {output.taps}.")
    return output if output.taps else None


def _is_updates(item: object) -> TypeGuard[Pairs]:
    if isinstance(item, list | tuple) and item:
        return all(
            isinstance(p, list | tuple) and len(p) == 2 and isinstance(p[0], SharedVariable) for p in item
        )
    return isinstance(item, Mapping)


def parse_returned(
    returned: object,
) -> tuple[list[Tensor], list[tuple[SharedVariable, object]], until | None]:
    """The outputs, the updates, and the `until` if there is one, from what a step function gave."""
    outputs: list[object] = []
    updates: list[tuple[SharedVariable, object]] = []
    stop = None
    for item in [returned] if _is_updates(returned) else as_list(returned):
        if stop is not None:
            raise ValueError("until(...) must be the last thing that the step function returns.")
        if isinstance(item, until):
            stop = item
        elif _is_updates(item):
            updates += as_pairs(item, "updates")
        else:
            outputs += as_list(item)
    return as_variables(outputs), updates, stop
