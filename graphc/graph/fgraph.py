"""A private copy of a graph that knows who reads each variable, and that rewrites change in place."""

from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.gradient_types import is_null
from graphc.graph.traversal import rebuild, toposort

#: A node and the position among its inputs, or "output" and the position among the graph's outputs.
Client = tuple[Any, int]


class MissingInputError(Exception):
    """A graph needs a variable that is not among its inputs."""


class FunctionGraph:
    """The nodes between `inputs` and `outputs`. With `clone`, they are copies of the given ones."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], clone: bool = True) -> None:
        self.inputs: list[Any] = list(inputs)
        self.outputs: list[Any] = list(outputs)
        if clone:
            self.inputs = [v.type(v.name) if isinstance(v, Constant) else v.clone() for v in inputs]
            self.outputs = rebuild(outputs, dict(zip(inputs, self.inputs)), copy_all=True)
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
        """Calls `feature.on_attach(self)`. The graph itself does what Theano's own features did."""
        feature.on_attach(self)

    def toposort(self) -> list[Apply]:
        """The nodes in an order in which they can run."""
        return toposort(self.outputs)

    def replace(self, old: Variable, new: Variable) -> None:
        """Makes all present readers of `old` read `new`, and drops the nodes that are then unused."""
        readers = list(self.clients.get(old, ()))
        if old is new or not readers:
            return
        self._redirect(readers, old, new)

    def change_input(self, reader: Any, position: int, new: Variable) -> None:
        """Makes one input of a node, or with "output" one output of the graph, read `new`."""
        old = (self.outputs if reader == "output" else reader.inputs)[position]
        self._redirect([(reader, position)], old, new)

    def _redirect(self, readers: Sequence[Client], old: Variable, new: Variable) -> None:
        self._import(new)
        for reader, position in readers:
            (self.outputs if reader == "output" else reader.inputs)[position] = new
            del self.clients[old][reader, position]
            self.clients[new][reader, position] = None
            if reader != "output":
                self._notify(reader)
        self._prune(old)

    def replace_validate(self, old: Variable, new: Any, reason: Any = None) -> None:
        """`replace`, once `new` is converted to the type of `old`. `reason` has no effect."""
        self.replace(old, old.type.filter_variable(new))

    def _notify(self, node: Apply) -> None:
        for listener in self.listeners:
            listener(node)

    def _import(self, variable: Variable) -> None:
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
    if is_null(variable):
        raise TypeError(f"The graph holds a gradient that has no value. {variable.type.why_null}")
    if not isinstance(variable, Constant):
        where = f" It was made at:\n  {variable.origin}" if variable.origin else ""
        raise MissingInputError(
            f"The graph needs {variable}, which is not an input. Add it to the inputs, or to givens.{where}"
        )
