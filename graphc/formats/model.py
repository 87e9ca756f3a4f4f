"""A `Model`, and the functions that write and read it in every format."""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from graphc.compile.function import Function, function
from graphc.compile.interface import In, close_graph
from graphc.graph.basic import Variable, as_list
from graphc.graph.shared import SharedVariable
from graphc.graph.traversal import as_pairs


class ModelFileError(ValueError):
    """A file is damaged, is from a later release, or holds no model."""


class Model:
    """An ordinary graph, which can be compiled, differentiated and extended.

    `inputs` and `outputs` are lists of variables. `updates` maps shared variables to their next values.
    """

    def __init__(self, inputs: Sequence[Any], outputs: Any, updates: Any = None) -> None:
        if not isinstance(inputs, list | tuple):
            raise TypeError(f"The inputs must be a list, even of one variable, not {inputs!r}.")
        self.inputs: list[Any] = list(inputs)
        self.outputs: list[Any] = as_list(outputs)
        for variable in self.inputs + self.outputs:
            if not isinstance(variable, Variable):
                raise TypeError(f"The inputs and outputs of a model are variables, not {variable!r}.")
        pairs = as_pairs(updates, "updates")
        self._shared(pairs)
        self.updates: dict[Any, Any] = {
            variable: variable.type.filter_variable(value) for variable, value in pairs
        }

    def _shared(self, updates: Any) -> list[SharedVariable]:
        """The shared variables that a function would use. It raises the errors that `function` would."""
        inputs = [In(variable) for variable in self.inputs]
        _, shared, _ = close_graph(inputs, self.outputs, updates, None, False, True, "ignore")
        return shared

    @property
    def parameters(self) -> list[Any]:
        """The shared variables, random state included, in the order in which they were made."""
        return sorted(self._shared(self.updates), key=lambda variable: variable.serial)

    def function(self, **options: Any) -> Function:
        """Compiles the model, with any options of `graphc.function`. A call gives the list of outputs."""
        defaults: dict[str, Any] = {"updates": self.updates, "on_unused_input": "ignore"}
        return function(self.inputs, self.outputs, **(defaults | options))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, as `graphc.save` does."""
        _format(path).write(path, self)

    def __repr__(self) -> str:
        return f"<Model from {self.inputs} to {self.outputs}>"


def _format(path: str | os.PathLike[str]) -> ModuleType:
    """The module that has `read` and `write` for such a file."""
    # Each format builds on this module, and ONNX needs an optional package.
    if os.fsdecode(path).lower().endswith(".onnx"):
        from graphc.formats import onnx  # noqa: PLC0415

        return onnx
    from graphc.formats import native  # noqa: PLC0415

    return native


def save(path: str | os.PathLike[str], inputs: Sequence[Any], outputs: Any, updates: Any = None) -> None:
    """Writes the graph from `inputs` to `outputs`, with the present values of its shared variables.

    A path that ends in `.onnx` gets ONNX, and any other graphc's own format. If saving fails or is killed,
    an earlier file at `path` stays whole.
    """
    Model(inputs, outputs, updates).save(path)


def load(path: str | os.PathLike[str]) -> Model:
    """Reads a model: ONNX if the path ends in `.onnx`, and graphc's own format otherwise."""
    return _format(path).read(path)


def export_c(
    directory: str | os.PathLike[str],
    inputs: Sequence[Any],
    outputs: Any,
    name: str = "model",
    updates: Any = None,
) -> None:
    """Writes a header, sources and weights that build with a C compiler alone, and run without Python.

    `NAME.h` documents the entry point, `NAME_run`. The shared variables start from their present values.
    """
    from graphc.formats import standalone  # noqa: PLC0415  (it builds on this module)

    standalone.write(directory, Model(inputs, outputs, updates), name)
