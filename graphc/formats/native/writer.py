"""From a model to its JSON and its arrays."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from graphc.formats.model import Model
from graphc.formats.native.fields import TYPE, VERSION, JsonObject
from graphc.formats.native.operators import write_op
from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.op import Op
from graphc.graph.origin import blame
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import ancestors, toposort
from graphc.loops.body import Body, GraphOp
from graphc.ops.sparse import storage
from graphc.ops.sparse.types import SparseType

SPARSE_PARTS = ("data", "indices", "indptr", "shape")
_Numbers = dict[Variable, int]


def describe_model(model: Model) -> tuple[JsonObject, dict[str, np.ndarray]]:
    """The JSON, and the arrays by the names of their members."""
    writer, shared = _Writer(), model.parameters
    # The user may have changed the model's updates since it was made.
    updates = {x: x.type.filter_variable(value) for x, value in dict(model.updates).items()}
    defaults = _default_updates(model.inputs, shared)
    ends = [*model.outputs, *updates.values(), *defaults.values()]
    graph, numbers = writer.graph(model.inputs, shared, ends)
    graph["outputs"] = [numbers[output] for output in model.outputs]
    for key, pairs in (("updates", updates), ("default_updates", defaults)):
        graph[key] = [[numbers[variable], numbers[value]] for variable, value in pairs.items()]
    return {"format": "graphc", "version": VERSION, "ops": writer.ops, **graph}, writer.arrays


def _default_updates(
    inputs: Sequence[Variable], shared: Sequence[SharedVariable]
) -> dict[SharedVariable, Variable]:
    """The default updates that the model can compute. Any other is overridden by one of its updates."""
    known = {*inputs, *shared}
    found = {x: x.type.filter_variable(x.default_update) for x in shared if hasattr(x, "default_update")}

    def are_computable(values: Iterable[Variable]) -> bool:
        return all(x.owner or x in known or isinstance(x, Constant) for x in ancestors(values, known))

    if are_computable(found.values()):
        return found
    return {variable: value for variable, value in found.items() if are_computable([value])}


class _Writer:
    """Numbers the Ops and the values, which all graphs of a model share."""

    def __init__(self) -> None:
        self.ops: list[JsonObject] = []
        self.arrays: dict[str, np.ndarray] = {}
        self._op_numbers: dict[Op | int, int] = {}
        self._value_numbers: dict[Hashable, int] = {}
        #: Keeps the Ops alive, and so their ids distinct.
        self._held: list[Op] = []

    def body(self, body: Body) -> JsonObject:
        graph, numbers = self.graph(body.inputs, [], body.outputs)
        del graph["shared"]
        return graph | {"outputs": [numbers[output] for output in body.outputs]}

    def graph(
        self, inputs: Sequence[Variable], shared: Sequence[SharedVariable], ends: Sequence[Variable]
    ) -> tuple[JsonObject, _Numbers]:
        """The JSON of all that is behind `ends`, and the number of each variable."""
        given = {*inputs, *shared}
        roots = [x for x in ancestors(ends, given) if x.owner is None and x not in given]
        if others := [x for x in roots if not isinstance(x, Constant)]:
            raise NotImplementedError(f"it uses {others[0]}, which is not among its inputs.")
        constants = [x for x in roots if isinstance(x, Constant)]
        nodes = toposort(ends, given)
        numbers: _Numbers = {}
        variables = [*inputs, *shared, *constants, *[output for node in nodes for output in node.outputs]]
        for number, variable in enumerate(variables):
            # One output of a node may be an input of the model, while another is computed.
            numbers.setdefault(variable, number)
        graph: JsonObject = {
            "inputs": list(map(self._declaration, inputs)),
            "shared": list(map(self._shared, shared)),
            "constants": list(map(self._constant, constants)),
            "nodes": [self._node(node, numbers) for node in nodes],
        }
        return graph, numbers

    def _node(self, node: Apply, numbers: _Numbers) -> JsonObject:
        return {
            "op": self._op(node),
            "inputs": [numbers[x] for x in node.inputs],
            "outputs": list(map(self._declaration, node.outputs)),
        }

    def _op(self, node: Apply) -> int:
        op = node.op
        # Equal loops may differ in their names, and a user's Op may have no hash.
        key = id(op) if isinstance(op, GraphOp) or type(op).__hash__ is None else op
        if key not in self._op_numbers:
            try:
                self.ops.append(write_op(op, self))
            except UnstorableError:
                raise
            except NotImplementedError as error:
                message = f"Cannot save {op}: {error} Rebuild it from built-in Ops, or pickle the model."
                raise UnstorableError(message + blame(op, node.origin)) from None
            self._op_numbers[key] = len(self.ops) - 1
            self._held.append(op)
        return self._op_numbers[key]

    def _declaration(self, variable: Variable) -> JsonObject:
        if type(variable.type) not in (TensorType, SparseType):
            raise UnstorableError(
                f"Cannot save {variable}, of the type {variable.type}: a model file holds only tensors and "
                "sparse matrices. Pickle the model instead."
            )
        declaration = {"type": TYPE.write(variable.type, self)}
        return declaration if variable.name is None else declaration | {"name": variable.name}

    def _constant(self, constant: Constant) -> JsonObject:
        return self._declaration(constant) | {"value": self._value(constant.signature(), constant.data)}

    def _shared(self, variable: SharedVariable) -> JsonObject:
        container = variable.container
        return self._declaration(variable) | {
            "value": self._value(container, variable.get_value(borrow=True)),
            "strict": bool(container.strict),
            "allow_downcast": None if container.allow_downcast is None else bool(container.allow_downcast),
        }

    def _value(self, key: Hashable, value: Any) -> int:
        """The number of a stored value. Variables with the same `key` share one."""
        if key not in self._value_numbers:
            number = self._value_numbers[key] = len(self._value_numbers)
            if storage.is_scipy_sparse(value):
                parts = zip(SPARSE_PARTS, storage.take_apart(value))
                self.arrays.update({f"arrays/{number}.{name}.npy": part for name, part in parts})
            else:
                self.arrays[f"arrays/{number}.npy"] = np.asarray(value, order="C")
        return self._value_numbers[key]


class UnstorableError(NotImplementedError):
    """A graph holds what a model file cannot. The message names the innermost such Op."""
