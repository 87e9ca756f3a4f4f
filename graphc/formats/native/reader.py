"""From the JSON and the arrays to a model. Each node is built by its Op, as if a user had written it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphc.formats.model import Model, ModelFileError
from graphc.formats.native.archive import reading
from graphc.formats.native.fields import (
    COUNT,
    FLAG,
    MAX_AXES,
    TEXT,
    TYPE,
    VERSION,
    expect,
    members,
    optional,
)
from graphc.formats.native.operators import Row, read_op
from graphc.formats.native.writer import SPARSE_PARTS
from graphc.graph.shared import TensorSharedVariable
from graphc.loops.body import Body, GraphOp
from graphc.ops.sparse import storage
from graphc.ops.sparse.types import SparseTensorSharedVariable, SparseType

#: Compiling recurses into loops and branches.
MAX_NESTING = 32
_BODY_KEYS = ("inputs", "constants", "nodes", "outputs")
_MODEL_KEYS = ("format", "version", "ops", "shared", "updates", "default_updates", *_BODY_KEYS)


def read_model(description: Any, array: Callable[[str], np.ndarray]) -> Model:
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


def _entries(data: Any) -> list[Any]:
    return expect(isinstance(data, list), "a list", data)


def _earlier(items: list[Any], number: Any, what: str) -> Any:
    return items[expect(type(number) is int and 0 <= number < len(items), f"an earlier {what}", number)]


def _declared(data: Any, *keys: str) -> tuple[Any, str | None]:
    """The type and the name of a variable, whose JSON also has `keys`."""
    members(data, ["type", *keys], ["name"])
    return TYPE.read(data["type"], None), TEXT.read(data["name"], None) if "name" in data else None


class _Reader:
    def __init__(self, array: Callable[[str], np.ndarray]) -> None:
        self._array = array
        self._ops: list[tuple[Row, Any]] = []
        self._nestings: dict[int, int] = {}
        #: The first variable of each value. Later ones share its memory, so a small file makes a small model.
        self._holders: dict[int, Any] = {}

    def model(self, data: dict[str, Any]) -> Model:
        for number, entry in enumerate(_entries(data["ops"])):
            with reading(f"Op {number}"):
                self._ops.append(read_op(entry, self))
                self._limit_nesting(self._ops[-1][1])
        variables = self._variables(data)

        def pairs(key: str) -> list[list[Any]]:
            found = [self._picked(variables, pair) for pair in _entries(data[key])]
            return expect(all(len(pair) == 2 for pair in found), f"pairs as {key}", found)

        for variable, value in pairs("default_updates"):
            expect(hasattr(variable, "container"), "a shared variable to update", variable)
            variable.default_update = variable.type.filter_variable(value)
        return Model(
            variables[: len(data["inputs"])], self._picked(variables, data["outputs"]), pairs("updates")
        )

    def body(self, data: Any) -> Body:
        variables = self._variables(members(data, _BODY_KEYS))
        return Body(variables[: len(data["inputs"])], self._picked(variables, data["outputs"]))

    def _limit_nesting(self, op: Any) -> None:
        if isinstance(op, GraphOp):
            inner = [self._nestings.get(id(node.op), 0) for body in op.bodies for node in body.nodes]
            self._nestings[id(op)] = 1 + max(inner, default=0)
            if self._nestings[id(op)] > MAX_NESTING:
                raise ValueError(f"graphs lie more than {MAX_NESTING} deep within each other.")

    @staticmethod
    def _picked(variables: list[Any], numbers: Any) -> list[Any]:
        return [_earlier(variables, number, "variable") for number in _entries(numbers)]

    def _variables(self, graph: dict[str, Any]) -> list[Any]:
        """All variables of a graph, by number."""
        variables: list[Any] = []
        parts: dict[str, Callable[[Any], list[Any]]] = {
            "inputs": self._input,
            "shared": self._shared,
            "constants": self._constant,
            "nodes": lambda data: self._node(data, variables),
        }
        for key, read in parts.items():
            for position, entry in enumerate(_entries(graph.get(key, []))):
                with reading(f"entry {position} of the {key}"):
                    variables += read(entry)
        return variables

    def _input(self, data: Any) -> list[Any]:
        declared, name = _declared(data)
        return [declared(name)]

    def _shared(self, data: Any) -> list[Any]:
        declared, name = _declared(data, "value", "strict", "allow_downcast")
        cls = SparseTensorSharedVariable if isinstance(declared, SparseType) else TensorSharedVariable
        options = FLAG.read(data["strict"], self), optional(FLAG).read(data["allow_downcast"], self)
        return [self._holder(data, declared, name, lambda value: cls(name, declared, value, *options))]

    def _constant(self, data: Any) -> list[Any]:
        declared, name = _declared(data, "value")
        return [self._holder(data, declared, name, declared.make_constant)]

    def _holder(self, data: Any, declared: Any, name: str | None, make: Callable[[Any], Any]) -> Any:
        number = COUNT.read(data["value"], self)
        if number not in self._holders:
            variable = self._holders[number] = make(
                declared.filter(self._value(number, declared), strict=True)
            )
        else:
            variable = self._holders[number].clone()
            if variable.type != declared or hasattr(variable, "container") != ("strict" in data):
                raise ValueError(f"the value {number} belongs to a variable of another type or kind.")
        variable.name = name
        return variable

    def _value(self, number: int, declared: Any) -> Any:
        if not isinstance(declared, SparseType):
            return self._array(f"arrays/{number}.npy")
        data, *pattern = (self._array(f"arrays/{number}.{name}.npy") for name in SPARSE_PARTS)
        if any(part.dtype != "int32" for part in pattern):
            raise ValueError("the indices, the indptr and the shape of a sparse matrix must be int32.")
        return storage.put_together(declared.format, data, *pattern)

    def _node(self, data: Any, variables: list[Any]) -> list[Any]:
        members(data, ["op", "inputs", "outputs"])
        row, op = _earlier(self._ops, data["op"], "Op")
        made = row.apply(op, self._picked(variables, data["inputs"])).outputs
        if len(made) != len(_entries(data["outputs"])):
            raise ValueError(f"{op} has {len(made)} outputs, not {len(data['outputs'])}.")
        outputs = []
        for output, entry in zip(made, data["outputs"]):
            declared, name = _declared(entry)
            expect(output.ndim <= MAX_AXES, f"at most {MAX_AXES} axes", output.ndim)
            # Replacing a part of a graph keeps its types, so they may know other extents than the Op infers
            # now. What the file claims beyond those is checked when the graph runs.
            outputs.append(declared.filter_variable(output))
            outputs[-1].name = name
        return outputs
