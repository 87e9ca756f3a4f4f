"""The NumPy backend: each node runs through its Op's `perform`. It is the reference for the others."""

from typing import Any

import numpy as np

from graphc.backends.request import Request
from graphc.graph.evaluate import Evaluator


class NumPyFunction:
    """Evaluates the rewritten graph node by node."""

    def __init__(self, request: Request) -> None:
        self.request = request
        fgraph = request.rewritten()
        self.evaluate = Evaluator(fgraph.inputs, fgraph.outputs)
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


def _own(value: Any) -> Any:
    """`perform` may return a view, but a result shares memory with nothing."""
    return value.copy(order="C") if isinstance(value, np.ndarray) else value
