"""A `Model`, and the functions that write and read it in every format."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias, cast

import numpy as np

from graphc.compile.function import Function, function
from graphc.compile.interface import In, close_graph
from graphc.graph.basic import Variable, as_list
from graphc.graph.shared import TensorSharedVariable
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import Pairs, as_pairs

PathLike: TypeAlias = str | os.PathLike[str]
#: One variable, or a list of them.
Outputs: TypeAlias = Variable | Sequence[Variable]
#: How many more nodes a model may have than its file, in which a subgraph may be used many times.
MAX_REPEATED_NODES = 100_000


class ModelFileError(ValueError):
    """A file is damaged, is from a later release, or holds no model."""


def require_bounded_expansion(expanded: int, stored: int) -> None:
    """Refuses a file whose `stored` nodes use each other so often that they stand for too many."""
    if expanded > stored + MAX_REPEATED_NODES:
        raise ModelFileError(
            f"its {stored:,} nodes stand for {expanded:,} once its functions or loop bodies are written out. "
            f"The limit is {MAX_REPEATED_NODES:,} more than it stores."
        )


class Model:
    """A graph with its inputs, outputs and updates, as `load` returns it.

    It is an ordinary graph, which can be compiled, differentiated and extended.

    Attributes
    ----------
    inputs, outputs
        Lists of variables, even where a single output was given.
    updates
        A dict from shared variables to their next values.

    Examples
    --------
    >>> x, w = T.dvector("x"), graphc.shared(np.array([1.0, 2.0]), "w")
    >>> model = graphc.Model([x], T.dot(x, w))
    >>> model.parameters
    [w]
    >>> model.function()([3, 4])
    [array(11.)]
    >>> graphc.grad(model.outputs[0], w).eval({x: [3, 4]})
    array([3., 4.])
    """

    #: What a call has compiled, and from which variables.
    _compiled: tuple[list[int], Function] | None = None

    def __init__(self, inputs: Sequence[Variable], outputs: Outputs, updates: Pairs = None) -> None:
        if not isinstance(inputs, list | tuple):
            raise TypeError(f"The inputs must be a list, even of one variable, not {inputs!r}.")
        # As in `Apply`, they are typed as the tensors that nearly all are.
        self.inputs = cast("list[Tensor]", list(inputs))
        self.outputs = cast("list[Tensor]", as_list(outputs))
        for variable in self.inputs + self.outputs:
            if not isinstance(variable, Variable):
                raise TypeError(f"The inputs and outputs of a model are variables, not {variable!r}.")
        pairs = as_pairs(updates, "updates")
        self._shared(pairs)
        self.updates: dict[Tensor, Tensor] = {x: x.type.filter_variable(value) for x, value in pairs}

    def _shared(self, updates: Pairs) -> list[TensorSharedVariable]:
        """The shared variables that a function would use. It raises the errors that `function` would."""
        inputs = [In(variable) for variable in self.inputs]
        _, shared, _ = close_graph(inputs, self.outputs, updates, None, False, True, "ignore")
        return cast("list[TensorSharedVariable]", shared)

    @property
    def parameters(self) -> list[TensorSharedVariable]:
        """The shared variables, random state included, in the order in which they were made."""
        return sorted(self._shared(self.updates), key=lambda variable: variable.serial)

    def function(self, **options: Any) -> Function:
        """Compiles the model, with any options of `graphc.function`. A call gives the list of outputs."""
        options = {"updates": self.updates, "on_unused_input": "ignore", **options}
        return function(self.inputs, self.outputs, **options)

    def __call__(self, *arguments: object, **keywords: object) -> list[np.ndarray]:
        """The list of outputs. The first call compiles the model, as `function` does."""
        graph = self.inputs, self.outputs, list(self.updates.items())
        known = [id(x) for x in [*graph[0], *graph[1], *itertools.chain(*graph[2])]]
        if self._compiled is None or self._compiled[0] != known:
            self._compiled = known, self.function()
        return self._compiled[1](*arguments, **keywords)

    def save(self, path: PathLike) -> None:
        """Writes the model, as `graphc.save` does."""
        _format(path).write(path, self)

    def __repr__(self) -> str:
        return f"<Model from {self.inputs} to {self.outputs}>"


def _format(path: PathLike) -> ModuleType:
    """The module that has `read` and `write` for such a file."""
    # Each format builds on this module, and ONNX needs an optional package.
    if os.fsdecode(path).lower().endswith(".onnx"):
        from graphc.formats import onnx  # noqa: PLC0415

        return onnx
    from graphc.formats import native  # noqa: PLC0415

    return native


def _model(inputs: Sequence[Variable] | Function, outputs: Outputs | None, updates: Pairs) -> Model:
    """The model of a graph, or that of a compiled function."""
    if not isinstance(inputs, Function):
        if outputs is None:
            raise TypeError("Give the graph's inputs and its outputs, or a compiled function.")
        return Model(inputs, outputs, updates)
    if outputs is not None or updates is not None:
        raise TypeError("A compiled function has its own outputs and updates. Leave them out.")
    if any(given.update is not None for given in inputs.maker.arguments):
        raise NotImplementedError("A model cannot update the default of an input. Use a shared variable.")
    graph = inputs.maker._graph
    return Model([given.variable for given in inputs.maker.arguments], graph.results, graph.updates)


def save(
    path: PathLike,
    inputs: Sequence[Variable] | Function,
    outputs: Outputs | None = None,
    updates: Pairs = None,
) -> None:
    """Writes a graph to a file, with the present values of its shared variables.

    Saving is atomic: after a failure or a kill, an earlier file at `path` is intact.

    Parameters
    ----------
    path
        A path that ends in `.onnx` gets ONNX, and any other graphc's own format.
    inputs, outputs, updates
        The graph, as for `function`, or in their place a compiled function. ONNX holds no updates.

    Raises
    ------
    NotImplementedError
        If the format cannot hold a part of the graph, such as an Op of your own.

    Examples
    --------
    >>> x, w = T.dvector("x"), graphc.shared(np.array([1.0, 2.0]), "w")
    >>> graphc.save("model.graphc", [x], T.dot(x, w))
    >>> graphc.load("model.graphc").function()([3, 4])
    [array(11.)]
    """
    _model(inputs, outputs, updates).save(path)


def load(path: PathLike) -> Model:
    """Reads a model from a file. No code in the file is run.

    Parameters
    ----------
    path
        A path that ends in `.onnx` is read as ONNX, and any other as graphc's own format.

    Raises
    ------
    ModelFileError
        If the file is damaged, is from a later release, or holds no model.

    Examples
    --------
    >>> count = graphc.shared(10, "count")
    >>> graphc.save("counter.graphc", [], count, updates={count: count + 1})
    >>> model = graphc.load("counter.graphc")
    >>> step = model.function()
    >>> step(), step()
    ([array(10)], [array(11)])

    The model has its own shared variables:

    >>> model.parameters[0].get_value(), count.get_value()
    (array(12), array(10))
    """
    return _format(path).read(path)


def export_c(
    directory: PathLike | Function,
    inputs: Sequence[Variable] | Function | PathLike,
    outputs: Outputs | None = None,
    name: str = "model",
    updates: Pairs = None,
) -> None:
    """Writes a graph as C sources that need only a C compiler, and run without Python.

    The header `NAME.h` documents the entry points: `NAME_run`, and `NAME_eval`, which fills the caller's
    buffers and allocates nothing. The shared variables start from their present values.

    Parameters
    ----------
    directory
        Where to write. An earlier export of the same name is replaced, and other files are left alone.
    inputs, outputs, updates
        The graph, as for `function`. It takes and gives only dense tensors. A compiled function can stand in
        their place, before or after the directory.
    name
        The prefix of the files and of the C symbols, so that several models can link into one program.

    Raises
    ------
    NotImplementedError
        If an Op needs Python, or one of SciPy's special functions.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> graphc.export_c("exported", [x], T.tanh(x), name="net")
    >>> with open("exported/net.h") as header:
    ...     print(*[line.strip() for line in header if "net_run(" in line])
    int net_run(const net_input0 *input0, net_output0 *output0);
    """
    from graphc.formats import standalone  # noqa: PLC0415  (it builds on this module)

    if isinstance(directory, Function):
        directory, inputs = inputs, directory  # type: ignore[assignment]
    standalone.write(directory, _model(inputs, outputs, updates), name)  # type: ignore[arg-type]
