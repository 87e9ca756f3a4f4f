"""Runs nodes through their Ops' `perform`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.graph.basic import Apply, Constant, Type, Variable
from graphc.graph.origin import blame, extend_message
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import toposort


def perform(node: Apply, inputs: Sequence[object], caller_copies_arrays: bool = False) -> list[Any]:
    """The node's outputs, each checked against its type. An error names the Op and the user's line.

    A user's Op gets copies of arrays and sparse matrices, and those that it gives are copied in turn.
    """

    def private(value: Any) -> object:
        needs_copy = not caller_copies_arrays if isinstance(value, np.ndarray) else hasattr(value, "nnz")
        return value.copy() if needs_copy else value

    is_users = node.op.runs_users_code
    inputs = list(map(private, inputs) if is_users else inputs)
    for destroyed in getattr(node.op, "destroy_map", {}).values():
        for position in destroyed:
            inputs[position] = copy.deepcopy(inputs[position])
    storage: list[list[object]] = [[None] for _ in node.outputs]
    try:
        params = [node.op.get_params(node)] if hasattr(node.op, "get_params") else []
        node.op.perform(node, inputs, storage, *params)
        results = [_checked(output.type, cell[0]) for output, cell in zip(node.outputs, storage)]
        return list(map(private, results)) if is_users else results
    except Exception as error:
        shapes = [getattr(value, "shape", None) for value in inputs]
        extend_message(error, f"\nThe inputs' shapes: {shapes}{blame(node.op, node.origin)}")
        raise


class Evaluator:
    """Computes `outputs` from `inputs` node by node, and drops each value after its last use."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs, self.nodes = inputs, outputs, toposort(outputs)
        last_reader: dict[Variable, Apply | None] = {x: node for node in self.nodes for x in node.inputs}
        last_reader.update(dict.fromkeys(outputs))
        self._constants: dict[Variable, object] = {x: x.data for x in last_reader if isinstance(x, Constant)}
        self._expiring = {node: {x for x in node.inputs if last_reader[x] is node} for node in self.nodes}

    def perform(self, node: Apply, operands: Sequence[object]) -> list[Any]:
        """Runs one node."""
        return perform(node, operands)

    def __call__(self, given: Sequence[object]) -> list[Any]:
        values = self._constants | dict(zip(self.inputs, given, strict=True))
        for node in self.nodes:
            values.update(zip(node.outputs, self.perform(node, [values[x] for x in node.inputs])))
            for variable in self._expiring[node]:
                del values[variable]
        return [values[output] for output in self.outputs]


def _checked(declared: Type, value: Any) -> object:
    if not isinstance(declared, TensorType):
        return value
    if type(value) is np.ndarray and value.dtype == declared.dtype and declared.admits(value.shape):
        return value
    try:
        return declared.filter(value)
    except TypeError:
        found = "nothing" if value is None else f"{np.asarray(value).dtype} of shape {np.shape(value)}"
        raise TypeError(f"perform stored {found} for an output that was declared {declared}.") from None
