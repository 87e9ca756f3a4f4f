"""A graph inside an Op."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from graphc.graph.basic import Apply, Constant, Variable, typed_as_tensors
from graphc.graph.equality import equal_computations
from graphc.graph.evaluate import Evaluator
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.op import Storage
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import graph_inputs, rebuild, toposort
from graphc.ops.base import TensorOp


class Body:
    """The nodes from `inputs`, which have no owners, to `outputs`. It never changes, so Ops can share it."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = typed_as_tensors(inputs), typed_as_tensors(outputs)

    @classmethod
    def cut(cls, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Body:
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
        sources = {variable: {position} for position, variable in enumerate(self.inputs)}
        for node in self.nodes:
            pattern = node.op.connection_pattern(node)
            for j, output in enumerate(node.outputs):
                linked = [x for x, row in zip(node.inputs, pattern) if row[j]]
                sources[output] = {position for x in linked for position in sources.get(x, ())}
        return [sources.get(output, set()) for output in self.outputs]

    def on(self, inputs: Sequence[Variable]) -> list[Tensor]:
        """The outputs, built anew on other inputs."""
        return rebuild(self.outputs, dict(zip(self.inputs, inputs, strict=True)), copy_all=True)

    def __eq__(self, other: object) -> bool:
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

    def __getstate__(self) -> dict[str, object]:
        return {"inputs": self.inputs, "outputs": self.outputs}


class GraphOp(TensorOp):
    """An Op that holds `bodies`, which are rewritten and lowered as part of the graph around them."""

    bodies: tuple[Body, ...]
    passes_zero_gradients = False
    keeps_float16 = takes_complex = True

    @functools.cached_property
    def has_effects(self) -> bool:  # type: ignore[override]
        """Whether any node of a body has effects."""
        return any(node.op.has_effects for body in self.bodies for node in body.nodes)

    @property
    def inner_graph(self) -> FunctionGraph:
        """The bodies, for printing."""
        inputs = dict.fromkeys(variable for body in self.bodies for variable in body.inputs)
        return FunctionGraph(list(inputs), [y for body in self.bodies for y in body.outputs], clone=False)

    def with_bodies(self, *bodies: Body, **changes: object) -> Self:
        """This Op around other bodies."""
        twin = copy.copy(self)
        vars(twin).pop("has_effects", None)
        vars(twin).update(changes, bodies=bodies)
        return twin

    def do_constant_folding(self, node: Apply) -> bool:
        # A loop can be long, and runs far faster once compiled.
        return False

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        """The results, always in a list."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: Storage) -> None:
        for cell, value in zip(output_storage, self.compute(*inputs), strict=True):
            cell[0] = value


def depending_on(variables: Iterable[Tensor], nodes: Sequence[Apply]) -> set[Tensor]:
    """`variables`, and all that the sorted `nodes` compute from them."""
    found = set(variables)
    for node in nodes:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def captured(outputs: Sequence[Variable], is_inside: Callable[[Tensor], bool]) -> list[Tensor]:
    """What a part of a graph reads from outside, apart from constants. The part ends in `outputs`."""
    found: list[Tensor] = []
    seen: set[Tensor] = set()
    pending = typed_as_tensors(reversed(outputs))
    while pending:
        variable = pending.pop()
        if variable in seen or isinstance(variable, Constant):
            continue
        seen.add(variable)
        if not is_inside(variable):
            found.append(variable)
        elif variable.owner is not None:
            pending += reversed(variable.owner.inputs)
    return found
