"""`DebugMode`: checks each rewrite and each kernel against NumPy, on the arguments of each call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.backends.python import NumPyFunction
from graphc.backends.request import Request
from graphc.compile.function import function
from graphc.compile.mode import Mode
from graphc.graph.basic import Apply, Constant
from graphc.graph.dtypes import float_dtypes
from graphc.graph.evaluate import perform
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import blame
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import rebuild, toposort
from graphc.loops.body import GraphOp
from graphc.ops.base import TensorOp
from graphc.rewrite.engine import Query, Rule, optimize

#: The tolerance for each dtype. It is relative to the reference's largest finite element, or to 1 at least.
TOLERANCES = {"float16": 2e-2, "float32": 1e-3, "float64": 1e-7}
#: A rule that only stabilises replaces a form which may have lost nearly all its digits.
STABILISING_TOLERANCE = 0.1


class DebugModeError(AssertionError):
    """`DebugMode` has found a rewrite, a kernel or a value that is wrong."""


def disagreement(expected: object, found: np.ndarray, tolerance: float, may_mend: bool) -> str | None:
    """How two values differ, if they do. With `may_mend`, any number may replace a NaN or an infinity."""
    if not isinstance(expected, np.ndarray):
        return None
    if expected.shape != found.shape:
        return f"the shape is {found.shape}, not {expected.shape}"
    if expected.dtype.kind in "fc":
        is_finite = np.isfinite(expected)
        bound = tolerance * float(np.abs(expected[is_finite]).max(initial=1))
        is_wrong = ~np.isclose(found, expected, 0, bound, equal_nan=True) & (is_finite | (not may_mend))
    else:
        is_wrong = found != expected
    if not is_wrong.any():
        return None
    at = tuple(map(int, np.argwhere(is_wrong)[0]))
    return f"element {at} is {found[at]}, not {expected[at]}"


class DebugMode(Mode):
    """Checks each rewrite and each kernel against NumPy, on the arguments of each call. It is slow.

    The first one whose values differ raises `DebugModeError`. Theano's other options have no effect.

    Parameters
    ----------
    check_c_code
        False checks the rewrites only.
    check_isfinite
        False allows a NaN or an infinity, which is otherwise an error too.
    """

    def __init__(
        self,
        optimizer: str | Query | None = "fast_run",
        stability_patience: object = None,
        check_c_code: bool | None = None,
        check_py_code: object = None,
        check_isfinite: bool | None = None,
        **options: object,
    ) -> None:
        super().__init__("c", optimizer)
        self.check_c_code, self.check_isfinite = check_c_code is not False, check_isfinite is not False

    def link(self, request: Request) -> NumPyFunction:
        """Runs the graph on NumPy, and makes the checks in each call."""
        # This comes first, since linking rewrites the graph in place.
        original = FunctionGraph(request.graph.inputs, request.graph.outputs)
        linked = NumPyFunction(request)
        linked.evaluate = lambda given: _Call(self, original, given).run()  # type: ignore[assignment]
        return linked


class _Call:
    """One checked call. It rewrites a copy of the graph anew, since only now are there values to compare."""

    def __init__(self, mode: DebugMode, original: FunctionGraph, given: Sequence[object]) -> None:
        self.mode, self.graph = mode, FunctionGraph(original.inputs, original.outputs)
        #: The arguments, and the results of Python's Ops that have effects, which must run only once.
        self.fixed = dict(zip(self.graph.inputs, given, strict=True))
        self.values = dict(self.fixed)
        self.tolerance = TOLERANCES["float64"]

    def run(self) -> list[object]:
        optimize(self.graph, self.mode.query.excluding("fusion"), self._check_rewrite, self._check_bodies)
        self.values = dict(self.fixed)
        results = list(map(self._value, self.graph.outputs))
        for node in self.graph.toposort():
            self._check_finite(node)
            has_code = isinstance(node.op, TensorOp) and self.fixed.keys().isdisjoint(node.outputs)
            if self.mode.check_c_code and has_code:
                self._check_code(node.inputs, node.outputs, f"The code of {node.op}")
        if self.mode.check_c_code:
            culprit = "The fused code of the whole function"
            self._check_code(list(self.fixed), self.graph.outputs, culprit, "fusion")
        return results

    def _value(self, variable: Tensor) -> Any:
        for node in toposort([variable], self.values):
            results = dict(zip(node.outputs, perform(node, list(map(self._value, node.inputs)))))
            self.values |= results
            if node.op.has_effects and (isinstance(node.op, GraphOp) or not isinstance(node.op, TensorOp)):
                self.fixed |= results
        if isinstance(variable, Constant):
            return variable.data
        # What is computed from a narrow float has only that one's digits.
        if getattr(variable, "dtype", None) in float_dtypes:
            self.tolerance = max(self.tolerance, TOLERANCES[variable.dtype])
        return self.values[variable]

    def _check_rewrite(self, rule: Rule, old: Tensor, new: Tensor) -> None:
        least = STABILISING_TOLERANCE if rule.stages == ("stabilize",) else 0
        self._compare(old, new, f"The rewrite {rule.name}", least)

    def _check_bodies(self, node: Apply, op: GraphOp) -> None:
        if not op.has_effects:
            twin = Apply(op, node.inputs, [y.type() for y in node.outputs])
            for old, new in zip(node.outputs, twin.outputs):
                self._compare(old, new, "A rewrite inside a loop or a branch", 0)

    def _compare(self, old: Tensor, new: Tensor, culprit: str, least_tolerance: float) -> None:
        try:
            expected = self._value(old)
        except (ValueError, IndexError, ArithmeticError, AssertionError):
            # Rewriting may drop what fails. If it stays, the rewritten graph raises.
            return
        if fault := disagreement(expected, self._value(new), max(self.tolerance, least_tolerance), True):
            raise DebugModeError(f"{culprit} changes a value: {fault}.{_where(old)}")

    def _check_finite(self, node: Apply) -> None:
        for position, value in enumerate(map(self._value, node.outputs) if self.mode.check_isfinite else ()):
            if isinstance(value, np.ndarray) and not np.isfinite(value).all():
                raise DebugModeError(
                    f"Output {position} holds a NaN or an infinity. DebugMode(check_isfinite=False) allows "
                    f"that.{blame(node.op, node.origin)}"
                )

    def _check_code(self, inputs: list[Tensor], outputs: list[Tensor], culprit: str, *tags: str) -> None:
        fresh = {x: x.type() for x in inputs if not isinstance(x, Constant)}
        mode = Mode("c", None).including(*tags, *self.mode.optimizer.include & {"gpuarray"})
        mode = mode.excluding(*self.mode.optimizer.exclude)
        copies = rebuild(outputs, dict(fresh.items()))
        compiled = function(list(fresh.values()), copies, mode, on_unused_input="ignore")
        for y, found in zip(outputs, compiled(*map(self._value, fresh))):
            if fault := disagreement(self._value(y), found, self.tolerance, False):
                raise DebugModeError(f"{culprit} differs from NumPy: {fault}.{_where(y)}")


def _where(x: Tensor) -> str:
    return "" if x.owner is None else blame(x.owner.op, x.owner.origin)
