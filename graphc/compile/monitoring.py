"""Modes for finding faults. They run node by node on NumPy, and look at each node's values."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from graphc.backends.python import NumPyFunction
from graphc.backends.request import Request
from graphc.compile.mode import Mode
from graphc.graph.basic import Apply
from graphc.graph.evaluate import Evaluator
from graphc.graph.origin import blame

#: Takes a node's number, the node, and an object whose `inputs` and `outputs` hold each value in a list.
Monitor = Callable[[int, Apply, Any], Any]
#: `NanGuardMode` takes a number beyond this for one that is about to overflow.
BIG = 1e10


class _MonitoredEvaluator(Evaluator):
    def __init__(self, plain: Evaluator, mode: "MonitorMode") -> None:
        super().__init__(plain.inputs, plain.outputs)
        self.mode, self.numbers = mode, {node: number for number, node in enumerate(self.nodes)}

    def perform(self, node: Apply, operands: Sequence[Any]) -> list[Any]:
        cells = SimpleNamespace(inputs=[[x] for x in operands], outputs=[[None] for _ in node.outputs])
        if self.mode.pre_func is not None:
            self.mode.pre_func(self.numbers[node], node, cells)
        results = super().perform(node, operands)
        cells.outputs = [[value] for value in results]
        if self.mode.post_func is not None:
            self.mode.post_func(self.numbers[node], node, cells)
        return results


class MonitorMode(Mode):
    """Calls `pre_func(i, node, fn)` before each node runs, and `post_func` after it.

    `fn.inputs[k][0]` and `fn.outputs[k][0]` are the node's values. A loop is one node. Nodes are not fused,
    so that each has one line of the program. `linker` has no effect.
    """

    def __init__(
        self,
        pre_func: Monitor | None = None,
        post_func: Monitor | None = None,
        optimizer: Any = "default",
        linker: Any = None,
    ) -> None:
        super().__init__("py", optimizer)
        self.optimizer = self.optimizer.excluding("fusion")
        self.pre_func, self.post_func = pre_func, post_func

    def link(self, request: Request) -> Any:
        linked = NumPyFunction(request)
        linked.evaluate = _MonitoredEvaluator(linked.evaluate, self)
        return linked


class NanGuardMode(MonitorMode):
    """Raises AssertionError at the first node that meets a NaN, an infinity or a number beyond 1e10."""

    def __init__(
        self,
        nan_is_error: bool | None = None,
        inf_is_error: bool | None = None,
        big_is_error: bool | None = None,
        optimizer: Any = "default",
        linker: Any = None,
    ) -> None:
        super().__init__(None, self._check, optimizer)
        wanted = {"NaN": nan_is_error, "Inf": inf_is_error, "Big value": big_is_error}
        self.faults = [fault for fault, is_error in wanted.items() if is_error is None or is_error]

    def _check(self, number: int, node: Apply, cells: Any) -> None:
        for side, values in [("input", cells.inputs), ("output", cells.outputs)]:
            for position, (value,) in enumerate(values):
                numbers = np.asarray(value.data if hasattr(value, "nnz") else value)
                if numbers.dtype.kind != "f":
                    continue
                size = np.abs(numbers, dtype="float64")
                found = {
                    "NaN": np.isnan(size),
                    "Inf": np.isinf(size),
                    "Big value": np.isfinite(size) & (size > BIG),
                }
                if fault := next((fault for fault in self.faults if found[fault].any()), None):
                    raise AssertionError(
                        f"{fault} detected in {side} {position}.{blame(node.op, node.origin)}"
                    )
