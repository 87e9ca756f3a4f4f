"""From the JSON and the arrays to a model. Each node is built by its Op, as if a user had written it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from graphc.formats.model import Model, ModelFileError, require_bounded_expansion
from graphc.formats.native.archive import reading
from graphc.formats.native.fields import (
    COUNT,
    FLAG,
    MAX_AXES,
    TEXT,
    TYPE,
    VERSION,
    JsonObject,
    entries,
    expect,
    members,
    optional,
    unexpected,
)
from graphc.formats.native.operators import Row, read_op
from graphc.formats.native.writer import SPARSE_PARTS
from graphc.graph.basic import Variable
from graphc.graph.op import Op
from graphc.graph.shared import SharedVariable, TensorSharedVariable
from graphc.graph.tensor_type import TensorType
from graphc.loops.body import Body, GraphOp
from graphc.ops.sparse import storage
from graphc.ops.sparse.types import SparseTensorSharedVariable, SparseType

#: Compiling recurses into loops and branches.
MAX_NESTING = 32
_BODY_KEYS = ("inputs", "constants", "nodes", "outputs")
_MODEL_KEYS = ("format", "version", "ops", "shared", "updates", "default_updates", *_BODY_KEYS)
_Type = TensorType | SparseType
_Item = TypeVar("_Item")


def read_model(description: object, array: Callable[[str], np.ndarray]) -> Model:
    """The model that the JSON describes. `array` gives a member by its name."""
    if not isinstance(description, dict) or description.get("format") != "graphc":
        raise ModelFileError('it is corrupt or no graphc model: its JSON lacks "format": "graphc".')
    version = description.get("version")
    if type(version) is int and version > VERSION:
        raise ModelFileError(
            f"it has the format version {version}, which is newer than the version {VERSION} that this "
            "release reads. Upgrade graphc."
        )
    with reading("the graph is invalid"):
        expect(type(version) is int and version >= 1, "a format version", version)
        return _Reader(array).model(members(description, _MODEL_KEYS))


def _earlier(items: list[_Item], number: object, what: str) -> _Item:
    """The item that a later part of the file refers to by its number."""
    if type(number) is not int or not 0 <= number < len(items):
        raise unexpected(f"an earlier {what}", number)
    return items[number]


def _picked(variables: list[_Item], numbers: object) -> list[_Item]:
    return [_earlier(variables, number, "variable") for number in entries(numbers)]


class _Reader:
    def __init__(self, array: Callable[[str], np.ndarray]) -> None:
        self._array = array
        self._ops: list[tuple[Row, Op]] = []
        #: For the id of each Op with bodies: how deep they nest.
        self._nestings: dict[int, int] = {}
        #: For the same Ops: how many nodes they hold at any depth. And how many the file has stored so far.
        self._sizes: dict[int, int] = {}
        self._node_count = 0
        #: The first variable of each value. Later ones share its memory, so a small file makes a small model.
        self._holders: dict[int, Variable] = {}

    def model(self, data: JsonObject) -> Model:
        for number, entry in enumerate(entries(data["ops"])):
            with reading(f"Op {number}"):
                self._ops.append(read_op(entry, self))
                self._limit_nesting(self._ops[-1][1])
        variables = self._variables(data)

        def pairs(key: str) -> list[list[Variable]]:
            found = [_picked(variables, pair) for pair in entries(data[key])]
            return expect(all(len(pair) == 2 for pair in found), f"pairs as {key}", found)

        for variable, value in pairs("default_updates"):
            if not isinstance(variable, SharedVariable):
                raise unexpected("a shared variable to update", variable)
            variable.default_update = variable.type.filter_variable(value)
        inputs = variables[: len(entries(data["inputs"]))]
        return Model(inputs, _picked(variables, data["outputs"]), pairs("updates"))

    def body(self, data: object) -> Body:
        graph = members(data, _BODY_KEYS)
        variables = self._variables(graph)
        return Body(variables[: len(entries(graph["inputs"]))], _picked(variables, graph["outputs"]))

    def _limit_nesting(self, op: Op) -> None:
        if isinstance(op, GraphOp):
            inner = [self._nestings.get(id(node.op), 0) for body in op.bodies for node in body.nodes]
            self._sizes[id(op)] = sum(
                1 + self._sizes.get(id(n.op), 0) for body in op.bodies for n in body.nodes
            )
            self._nestings[id(op)] = 1 + max(inner, default=0)
            if self._nestings[id(op)] > MAX_NESTING:
                raise ValueError(f"graphs lie more than {MAX_NESTING} deep within each other.")

    def _variables(self, graph: JsonObject) -> list[Variable]:
        """All variables of a graph, by number."""
        variables: list[Variable] = []
        for key, read in ("inputs", self._input), ("shared", self._shared), ("constants", self._constant):
            for position, entry in enumerate(entries(graph.get(key, []))):
                with reading(f"entry {position} of the {key}"):
                    variables.append(read(entry))
        expanded = 0
        for position, entry in enumerate(entries(graph["nodes"])):
            with reading(f"entry {position} of the nodes"):
                data = members(entry, ["op", "inputs", "outputs"])
                expanded += 1 + self._sizes.get(id(_earlier(self._ops, data["op"], "Op")[1]), 0)
                self._node_count += 1
                require_bounded_expansion(expanded, self._node_count)
                variables += self._node(data, variables)
        return variables

    def _declared(self, data: object, *keys: str) -> tuple[_Type, str | None, JsonObject]:
        """The type and the name of a variable, and its JSON, which also has `keys`."""
        fields = members(data, ["type", *keys], ["name"])
        declared = TYPE.read(fields["type"], self)
        return declared, TEXT.read(fields["name"], self) if "name" in fields else None, fields

    def _input(self, data: object) -> Variable:
        declared, name, _ = self._declared(data)
        return declared(name)

    def _shared(self, data: object) -> Variable:
        declared, name, fields = self._declared(data, "value", "strict", "allow_downcast")
        cls = SparseTensorSharedVariable if isinstance(declared, SparseType) else TensorSharedVariable
        options = FLAG.read(fields["strict"], self), optional(FLAG).read(fields["allow_downcast"], self)
        return self._holder(declared, name, fields, lambda value: cls(name, declared, value, *options))

    def _constant(self, data: object) -> Variable:
        declared, name, fields = self._declared(data, "value")
        return self._holder(declared, name, fields, declared.make_constant)

    def _holder(
        self, declared: _Type, name: str | None, fields: JsonObject, make: Callable[[object], Variable]
    ) -> Variable:
        """A shared variable or a constant: made from its value, or a clone of the first that has it."""
        number = COUNT.read(fields["value"], self)
        if number not in self._holders:
            value = declared.filter(self._value(number, declared), strict=True)
            variable = self._holders[number] = make(value)
        else:
            variable = self._holders[number].clone()
            if variable.type != declared or isinstance(variable, SharedVariable) != ("strict" in fields):
                raise ValueError(f"the value {number} belongs to a variable of another type or kind.")
        variable.name = name
        return variable

    def _value(self, number: int, declared: _Type) -> object:
        if not isinstance(declared, SparseType):
            return self._array(f"arrays/{number}.npy")
        data, *pattern = (self._array(f"arrays/{number}.{name}.npy") for name in SPARSE_PARTS)
        if any(part.dtype != "int32" for part in pattern):
            raise ValueError("the indices, the indptr and the shape of a sparse matrix must be int32.")
        return storage.put_together(declared.format, data, *pattern)

    def _node(self, data: JsonObject, variables: list[Variable]) -> list[Variable]:
        row, op = _earlier(self._ops, data["op"], "Op")
        made = row.apply(op, _picked(variables, data["inputs"])).outputs
        if len(made) != len(listed := entries(data["outputs"])):
            raise ValueError(f"{op} has {len(made)} outputs, not {len(listed)}.")
        outputs = []
        for output, entry in zip(made, listed):
            declared, name, _ = self._declared(entry)
            expect(output.ndim <= MAX_AXES, f"at most {MAX_AXES} axes", output.ndim)
            # Replacing a part of a graph keeps its types, so their static shapes may differ from those that
            # the Op infers now. A length that only the file claims is checked when the graph runs.
            outputs.append(declared.filter_variable(output))
            outputs[-1].name = name
        return outputs
