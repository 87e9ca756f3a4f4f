"""Copies the values that pass between a function and its user, other than arrays: the backends do those."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graphc.graph.basic import Variable
from graphc.graph.shared import Container
from graphc.graph.tensor_type import TensorType

_Value = TypeVar("_Value")


def own_copy(value: _Value) -> _Value:
    """A deep copy. What Python cannot copy, such as an open file, is returned as it is."""
    try:
        return copy.deepcopy(value)
    except TypeError:
        return value


def with_own_objects(
    run: Callable[..., Any], outputs: Sequence[Variable], updated: Sequence[Container], single: bool
) -> Callable[..., Any]:
    """Wraps a backend's `run`, so that it copies each result and update that is no tensor.

    `outputs` are the results, and then one for each of `updated`.
    """
    results = outputs[: len(outputs) - len(updated)]
    positions = [position for position, y in enumerate(results) if not isinstance(y.type, TensorType)]
    cells = [container.storage for container in updated if not isinstance(container.type, TensorType)]
    if not positions and not cells:
        return run

    def run_and_copy(*arguments: object) -> object:
        values = [run(*arguments)] if single else run(*arguments)
        for position in positions:
            values[position] = own_copy(values[position])
        for cell in cells:
            cell[0] = own_copy(cell[0])
        return values[0] if single else values

    return run_and_copy
