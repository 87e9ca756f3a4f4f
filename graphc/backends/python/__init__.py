"""The NumPy backend: each node runs through its Op's `perform`. It is the reference for the others."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.backends.profile import Profile
from graphc.backends.request import Request
from graphc.graph.basic import Apply
from graphc.graph.evaluate import Evaluator
from graphc.graph.fgraph import FunctionGraph
from graphc.planner.work import NodeOrigin


class NumPyFunction:
    """Evaluates the rewritten graph node by node."""

    def __init__(self, request: Request) -> None:
        self.request = request
        with request.profile.stage("rewrite"):
            fgraph = request.rewritten()
        self.evaluate = (
            _TimedEvaluator(fgraph, request.profile)
            if request.is_timed
            else Evaluator(fgraph.inputs, fgraph.outputs)
        )
        self.nodes = self.evaluate.nodes

    def run(self, *arguments: Any) -> Any:
        """Computes the results, and stores the updates."""
        request = self.request
        given = [request.convert(position, value) for position, value in enumerate(arguments)]
        given += [container.value for container in request.containers]
        outputs = list(map(_own, self.evaluate(given)))
        count = len(outputs) - len(request.updated)
        for position, value in zip(request.updated, outputs[count:]):
            request.containers[position].storage[0] = value
        return outputs[0] if request.single else outputs[:count]


class _TimedEvaluator(Evaluator):
    def __init__(self, fgraph: FunctionGraph, profile: Profile) -> None:
        super().__init__(fgraph.inputs, fgraph.outputs)
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        self.timers = profile.timers(
            [("Python", [NodeOrigin(str(node.op), node.origin)]) for node in self.nodes]
        )

    def perform(self, node: Apply, operands: Sequence[Any]) -> list[Any]:
        start = time.perf_counter_ns()
        results = super().perform(node, operands)
        self.timers[self.numbers[node]] += time.perf_counter_ns() - start
        return results


def _own(value: Any) -> Any:
    """`perform` may return a view, but a result shares memory with nothing."""
    return value.copy(order="C") if isinstance(value, np.ndarray) else value
