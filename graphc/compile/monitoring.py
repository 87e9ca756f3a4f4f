"""Modes for finding faults. They run node by node on NumPy, and look at each node's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from graphc.backends.python import NumPyFunction
from graphc.backends.request import Request
from graphc.compile.mode import Mode
from graphc.graph.basic import Apply
from graphc.graph.evaluate import Evaluator
from graphc.graph.origin import blame
from graphc.rewrite import Query

#: Takes a node's number, the node, and an object whose `inputs` and `outputs` hold each value in a list.
Monitor: TypeAlias = Callable[[int, Apply, SimpleNamespace], object]
#: `NanGuardMode` takes a number beyond this for one that is about to overflow.
BIG = 1e10


class _MonitoredEvaluator(Evaluator):
    def __init__(self, plain: Evaluator, mode: MonitorMode) -> None:
        super().__init__(plain.inputs, plain.outputs)
        self.mode, self.numbers = mode, {node: number for number, node in enumerate(self.nodes)}

    def perform(self, node: Apply, operands: Sequence[object]) -> list[Any]:
        cells = SimpleNamespace(inputs=[[x] for x in operands], outputs=[[None] for _ in node.outputs])
        if self.mode.pre_func is not None:
            self.mode.pre_func(self.numbers[node], node, cells)
        results = super().perform(node, operands)
        cells.outputs = [[value] for value in results]
        if self.mode.post_func is not None:
            self.mode.post_func(self.numbers[node], node, cells)
        return results


class MonitorMode(Mode):
    """Calls `pre_func(i, node, fn)` before each node runs, and `post_func(i, node, fn)` after it.

    `fn.inputs[k][0]` and `fn.outputs[k][0]` are the node's values. A loop is one node. Nodes are not fused,
    so that each belongs to one line of the program. `linker` has no effect.

    Examples
    --------
    >>> def show(i, node, fn):
    ...     print(i, node.op, fn.outputs[0][0])
    >>> x = T.dvector("x")
    >>> f = graphc.function([x], T.sqrt(-x), graphc.compile.MonitorMode(post_func=show))
    >>> y = f([-4, -9])
    0 Elemwise{neg} [4. 9.]
    1 Elemwise{sqrt} [2. 3.]
    """

    def __init__(
        self,
        pre_func: Monitor | None = None,
        post_func: Monitor | None = None,
        optimizer: str | Query | None = "default",
        linker: object = None,
    ) -> None:
        super().__init__("py", optimizer)
        self.optimizer = self.optimizer.excluding("fusion")
        self.pre_func, self.post_func = pre_func, post_func

    def link(self, request: Request) -> NumPyFunction:
        """Runs the graph on NumPy, with the two functions around each node."""
        linked = NumPyFunction(request)
        linked.evaluate = _MonitoredEvaluator(linked.evaluate, self)
        return linked


class NanGuardMode(MonitorMode):
    """Raises AssertionError at the first node that meets a NaN, an infinity or a number beyond 1e10.

    The message names the Op, and the line that made it.

    Parameters
    ----------
    nan_is_error, inf_is_error, big_is_error
        False turns off that check.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> f = graphc.function([x], T.log(x), mode="NanGuardMode")
    >>> f([1, -1])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: NaN detected in output 0.
    In Elemwise{log}, made at:...
    """

    def __init__(
        self,
        nan_is_error: bool | None = None,
        inf_is_error: bool | None = None,
        big_is_error: bool | None = None,
        optimizer: str | Query | None = "default",
        linker: object = None,
    ) -> None:
        super().__init__(None, self._check, optimizer)
        wanted = {"NaN": nan_is_error, "Inf": inf_is_error, "Big value": big_is_error}
        self.faults = [fault for fault, is_error in wanted.items() if is_error is None or is_error]

    def _check(self, number: int, node: Apply, cells: SimpleNamespace) -> None:
        for side, values in [("input", cells.inputs), ("output", cells.outputs)]:
            for position, (value,) in enumerate(values):
                numbers = np.asarray(value.data if hasattr(value, "nnz") else value)
                if numbers.dtype.kind not in "fc":
                    continue
                size = np.abs(numbers, dtype="float64")
                found = {
                    "NaN": np.isnan(size),
                    "Inf": np.isinf(size),
                    "Big value": np.isfinite(size) & (size > BIG),
                }
                if fault := next((fault for fault in self.faults if found[fault].any()), None):
                    where = blame(node.op, node.origin)
                    raise AssertionError(f"{fault} detected in {side} {position}.{where}")
