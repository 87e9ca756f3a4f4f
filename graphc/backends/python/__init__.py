"""The NumPy backend: each node runs through its Op's `perform`. It is the reference for the others."""

from typing import Any

import numpy as np

from graphc.backends.request import Request
from graphc.graph.basic import Constant
from graphc.graph.evaluate import perform


class NumPyFunction:
    """Evaluates the rewritten graph node by node, and drops each value after its last use."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.fgraph = request.rewritten()
        self.constants = {v: v.data for v in self.fgraph.clients if isinstance(v, Constant)}
        self.nodes = self.fgraph.toposort()
        last_reader = {variable: node for node in self.nodes for variable in node.inputs}
        for output in self.fgraph.outputs:
            last_reader.pop(output, None)
        self.expiring = {node: {v for v in node.inputs if last_reader.get(v) is node} for node in self.nodes}

    def run(self, *arguments: Any) -> Any:
        """Computes the results, and stores the updates."""
        request = self.request
        given = [request.convert(position, value) for position, value in enumerate(arguments)]
        given += [container.value for container in request.containers]
        values = self.constants | dict(zip(self.fgraph.inputs, given, strict=True))
        for node in self.nodes:
            values.update(zip(node.outputs, perform(node, [values[x] for x in node.inputs])))
            for variable in self.expiring[node]:
                del values[variable]
        outputs = [_own(values[output]) for output in self.fgraph.outputs]
        count = len(outputs) - len(request.updated)
        for position, value in zip(request.updated, outputs[count:]):
            request.containers[position].storage[0] = value
        return outputs[0] if request.single else outputs[:count]


def _own(value: Any) -> Any:
    """`perform` may return a view, but a result shares memory with nothing."""
    return value.copy(order="C") if isinstance(value, np.ndarray) else value
