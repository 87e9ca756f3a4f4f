"""Runs a node through its Op's `perform`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.graph.basic import Apply
from graphc.graph.origin import blame, extend_message
from graphc.graph.tensor_type import TensorType


def perform(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    """The node's outputs, each checked against its type. An error names the Op and the user's line."""
    inputs = list(inputs)
    for destroyed in getattr(node.op, "destroy_map", {}).values():
        for position in destroyed:
            inputs[position] = copy.deepcopy(inputs[position])
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    try:
        node.op.perform(node, inputs, storage)
        return [_checked(output.type, cell[0]) for output, cell in zip(node.outputs, storage)]
    except Exception as error:
        shapes = [getattr(value, "shape", None) for value in inputs]
        extend_message(error, f"\nThe inputs' shapes: {shapes}{blame(node.op, node.origin)}")
        raise


def _checked(declared: Any, value: Any) -> Any:
    if not isinstance(declared, TensorType):
        return value
    if type(value) is np.ndarray and value.dtype == declared.dtype and declared.admits(value.shape):
        return value
    try:
        return declared.filter(value)
    except TypeError:
        found = "nothing" if value is None else f"{np.asarray(value).dtype} of shape {np.shape(value)}"
        raise TypeError(f"perform stored {found} for an output that was declared {declared}.") from None
