"""A graph inside an Op."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from graphc.graph.basic import Apply, Constant
from graphc.graph.equality import equal_computations
from graphc.graph.evaluate import Evaluator
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.traversal import graph_inputs, rebuild, toposort
from graphc.ops.base import TensorOp


class Body:
    """The nodes from `inputs`, which have no owners, to `outputs`. It never changes, so Ops can share it."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)

    @classmethod
    def cut(cls, inputs: Sequence[Any], outputs: Sequence[Any]) -> "Body":
        """A private copy of the part of a graph between any variables `inputs` and `outputs`."""
        fresh = [variable.type(variable.name) for variable in inputs]
        return cls(fresh, rebuild(outputs, dict(zip(inputs, fresh)), copy_all=True))

    @functools.cached_property
    def nodes(self) -> list[Apply]:
        """The nodes, in order."""
        return toposort(self.outputs)

    @functools.cached_property
    def fgraph(self) -> FunctionGraph:
        """The same nodes, with their readers. It is not for rewriting."""
        return FunctionGraph(self.inputs, self.outputs, clone=False)

    @functools.cached_property
    def evaluate(self) -> Evaluator:
        """Gives the outputs' values for a list of the inputs' values."""
        return Evaluator(self.inputs, self.outputs)

    @functools.cached_property
    def links(self) -> list[set[int]]:
        """For each output, the positions of the inputs whose elements affect it."""
        sources: dict[Any, set[int]] = {variable: {position} for position, variable in enumerate(self.inputs)}
        for node in self.nodes:
            pattern = node.op.connection_pattern(node)
            for j, output in enumerate(node.outputs):
                sources[output] = set().union(
                    *[sources.get(x, ()) for x, row in zip(node.inputs, pattern) if row[j]]
                )
        return [sources.get(output, set()) for output in self.outputs]

    def on(self, inputs: Sequence[Any]) -> list[Any]:
        """The outputs, built anew on other inputs."""
        return rebuild(self.outputs, dict(zip(self.inputs, inputs, strict=True)), copy_all=True)

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Body) or hash(self) != hash(other):
            return False
        return equal_computations(self.outputs, other.outputs, self.inputs, other.inputs)

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        ops = [node.op for node in self.nodes if type(node.op).__hash__ is not None]
        constants = [x.signature() for x in graph_inputs(self.outputs) if isinstance(x, Constant)]
        return hash((frozenset(ops), frozenset(constants), *[x.type for x in self.inputs + self.outputs]))

    def __getstate__(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "outputs": self.outputs}


class GraphOp(TensorOp):
    """An Op that holds `bodies`, which are rewritten and lowered as part of the graph around them."""

    bodies: tuple[Body, ...]
    passes_zero_gradients = False
    keeps_float16 = True

    @functools.cached_property
    def has_effects(self) -> bool:  # type: ignore[override]
        """Whether a node of a body has."""
        return any(node.op.has_effects for body in self.bodies for node in body.nodes)

    @property
    def inner_graph(self) -> FunctionGraph:
        """The bodies, for printing."""
        inputs = dict.fromkeys(variable for body in self.bodies for variable in body.inputs)
        return FunctionGraph(list(inputs), [y for body in self.bodies for y in body.outputs], clone=False)

    def with_bodies(self, *bodies: Body, **changes: Any) -> Self:
        """This Op around other bodies."""
        twin = copy.copy(self)
        vars(twin).pop("has_effects", None)
        vars(twin).update(changes, bodies=bodies)
        return twin

    def do_constant_folding(self, node: Apply) -> bool:
        # A loop can be long, and runs far faster once compiled.
        return False

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        for cell, value in zip(output_storage, self.compute(*inputs), strict=True):
            cell[0] = value


def depending_on(variables: Iterable[Any], nodes: Sequence[Apply]) -> set[Any]:
    """`variables`, and all that the sorted `nodes` compute from them."""
    found = set(variables)
    for node in nodes:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def captured(outputs: Sequence[Any], is_inside: Callable[[Any], bool]) -> list[Any]:
    """The variables at which a walk back from `outputs` leaves the part where `is_inside(variable)`."""
    found: dict[Any, None] = {}
    seen: set[Any] = set()
    pending = list(outputs)[::-1]
    while pending:
        variable = pending.pop()
        if variable in seen or isinstance(variable, Constant):
            continue
        seen.add(variable)
        if not is_inside(variable):
            found[variable] = None
        elif variable.owner is not None:
            pending += reversed(variable.owner.inputs)
    return list(found)
