"""A private copy of a graph that knows who reads each variable, and that rewrites change in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from graphc.graph.basic import Apply, Constant, Variable, typed_as_tensors
from graphc.graph.gradient_types import NullType
from graphc.graph.traversal import rebuild, toposort

#: What reads a variable: a node, or the graph's list of outputs.
Reader: TypeAlias = Apply | Literal["output"]
#: A reader, and the position at which it reads the variable.
Client: TypeAlias = tuple[Reader, int]


class MissingInputError(Exception):
    """A graph needs a variable that is not among its inputs."""


class FunctionGraph:
    """The nodes between `inputs` and `outputs`, with the readers of each variable.

    Parameters
    ----------
    clone
        Whether to work on a copy, so that the given graph stays as it is.

    Attributes
    ----------
    clients
        For each variable, its readers: a node and the position among its inputs, or "output" and the
        position among the graph's outputs.

    Raises
    ------
    MissingInputError
        If the outputs need a variable that is neither an input nor a constant.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> fgraph = graphc.FunctionGraph([x], [T.exp(x) + x])
    >>> len(fgraph.toposort()), len(fgraph.clients[fgraph.inputs[0]])
    (2, 2)
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], clone: bool = True) -> None:
        if clone:
            copies = [x.type(x.name) if isinstance(x, Constant) else x.clone() for x in inputs]
            inputs, outputs = copies, rebuild(outputs, dict(zip(inputs, copies)), copy_all=True)
        self.inputs, self.outputs = typed_as_tensors(inputs), typed_as_tensors(outputs)
        # Dicts serve as ordered sets, which keeps rewriting deterministic.
        self.apply_nodes: dict[Apply, None] = {}
        self.clients: dict[Variable, dict[Client, None]] = {variable: {} for variable in self.inputs}
        #: Each is told of a node that is new, has a new input, or has lost a reader.
        self.listeners: list[Callable[[Apply], None]] = []
        for position, output in enumerate(self.outputs):
            self._import(output)
            self.clients[output]["output", position] = None

    @property
    def variables(self) -> set[Variable]:
        """All variables of the graph."""
        return set(self.clients)

    def attach_feature(self, feature: Any) -> None:
        """Calls `feature.on_attach(self)`. Theano's built-in features are not needed."""
        feature.on_attach(self)

    def toposort(self) -> list[Apply]:
        """The nodes in an order in which they can run."""
        return toposort(self.outputs)

    def replace(self, old: Variable, new: Variable) -> None:
        """Makes all present readers of `old` read `new`, and drops the nodes that are then unused."""
        readers = list(self.clients.get(old, ()))
        if old is not new and readers:
            self._redirect(readers, old, new)

    def change_input(self, reader: Reader, position: int, new: Variable) -> None:
        """Makes one input of a node, or with "output" one output of the graph, read `new`."""
        self._redirect([(reader, position)], self._read_by(reader)[position], new)

    def _read_by(self, reader: Reader) -> list[Any]:
        return self.outputs if reader == "output" else reader.inputs

    def _redirect(self, readers: Sequence[Client], old: Variable, new: Variable) -> None:
        self._import(new)
        for reader, position in readers:
            self._read_by(reader)[position] = new
            del self.clients[old][reader, position]
            self.clients[new][reader, position] = None
            if reader != "output":
                self._notify(reader)
        self._prune(old)

    def replace_validate(self, old: Variable, new: object, reason: object = None) -> None:
        """`replace`, once `new` is converted to the type of `old`. `reason` has no effect."""
        self.replace(old, old.type.filter_variable(new))

    def _notify(self, node: Apply) -> None:
        for listener in self.listeners:
            listener(node)

    def _import(self, variable: Variable) -> None:
        """Adds the nodes behind `variable` that the graph does not have yet."""
        stack = [variable]
        while stack:
            variable = stack[-1]
            node = variable.owner
            if variable.weak is not None:
                # Rules combine variables anew, and must not change a dtype by that.
                variable.weak = None
            if variable in self.clients:
                stack.pop()
            elif node is None:
                _check_root(variable)
                self.clients[variable] = {}
            elif missing := [operand for operand in node.inputs if operand not in self.clients]:
                stack.extend(reversed(missing))
            else:
                self.apply_nodes[node] = None
                self.clients.update({output: {} for output in node.outputs})
                for position, operand in enumerate(node.inputs):
                    self.clients[operand][node, position] = None
                self._notify(node)

    def _prune(self, variable: Variable) -> None:
        """Removes `variable` if nothing reads it, and then all that only it needed."""
        stack = [variable]
        while stack:
            variable = stack.pop()
            node = variable.owner
            if isinstance(variable, Constant) and not self.clients.get(variable, True):
                del self.clients[variable]
            elif node not in self.apply_nodes:
                continue
            elif any(self.clients[output] for output in node.outputs):
                self._notify(node)
            else:
                del self.apply_nodes[node]
                for output in node.outputs:
                    del self.clients[output]
                for position, operand in enumerate(node.inputs):
                    del self.clients[operand][node, position]
                    stack.append(operand)

    def __repr__(self) -> str:
        return f"FunctionGraph({len(self.inputs)} inputs, {len(self.apply_nodes)} nodes, {self.outputs})"


def _check_root(variable: Variable) -> None:
    if isinstance(variable.type, NullType):
        raise TypeError(f"The graph holds a gradient that has no value. {variable.type.why_null}")
    if not isinstance(variable, Constant):
        where = f" It was made at:\n  {variable.origin}" if variable.origin else ""
        raise MissingInputError(
            f"The graph needs {variable}, which is not an input. Add it to the inputs, or to givens.{where}"
        )
