"""Bounds on what a model may ask of its reader. docs/onnx.md lists them."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from graphc.formats.model import ModelFileError
from graphc.graph.basic import Apply, Variable
from graphc.graph.evaluate import Evaluator
from graphc.ir import Array, Builder, Patch, product
from graphc.ir.expr import walk
from graphc.ir.routines import Routine
from graphc.loops.body import Body, GraphOp
from graphc.ops.base import TensorOp, lower_node

#: Protobuf reads no larger message.
MAX_FILE_BYTES = 2**31 - 1
#: How deep functions and subgraphs may nest. A function that calls itself ends here.
MAX_DEPTH = 40
#: The most tensors that one node may make or take apart, as the pieces of a `Split`.
MAX_PARTS = 10_000
#: The elements that may be computed from constants while loading: for any model, and more for each node.
SPARE_WORK, WORK_PER_NODE = 10**7, 10**5
#: Running one Op takes about as long as computing so many elements.
_WORK_OF_A_CALL = 1000


def parts(count: int, what: str) -> range:
    """`range(count)`, for a count that the file has merely stated."""
    if count > MAX_PARTS:
        raise ModelFileError(f"{what} is {count:,}, and the limit is {MAX_PARTS:,}.")
    return range(count)


class ConstantFolder:
    """Computes the constants that a graph's structure depends on, within a budget for the whole model."""

    def __init__(self, node_count: int) -> None:
        self.work_left = SPARE_WORK + WORK_PER_NODE * node_count

    def __call__(self, inputs: Sequence[Variable], output: Variable, values: Sequence[object]) -> np.ndarray:
        return np.asarray(_Metered(inputs, [output], self)(values)[0])


class _Metered(Evaluator):
    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], folder: ConstantFolder
    ) -> None:
        super().__init__(inputs, outputs)
        self._folder, self._twins = folder, dict[Apply, GraphOp]()

    def perform(self, node: Apply, operands: Sequence[Any]) -> list[Any]:
        meter = _Meter()
        if isinstance(node.op, TensorOp) and not isinstance(node.op, GraphOp):
            lower_node(meter, node.op, node.inputs, [meter.literal(np.asarray(x)) for x in operands])
        self._spend(meter.work)
        return (
            self._twin(node, node.op).compute(*operands)
            if isinstance(node.op, GraphOp)
            else super().perform(node, operands)
        )

    def __call__(self, given: Sequence[object]) -> list[Any]:
        # The steps of a loop count even if they do nothing.
        self._spend(0)
        return super().__call__(given)

    def _spend(self, work: int) -> None:
        if work + _WORK_OF_A_CALL > self._folder.work_left:
            raise ModelFileError(
                "Its shapes or axes come from constants that take too long to compute. Store their values."
            )
        self._folder.work_left -= work + _WORK_OF_A_CALL

    def _twin(self, node: Apply, op: GraphOp) -> GraphOp:
        """The Op, with bodies that draw on the same budget."""
        if node not in self._twins:
            bodies = [Body(body.inputs, body.outputs) for body in op.bodies]
            for body in bodies:
                body.evaluate = _Metered(body.inputs, body.outputs, self._folder)
            self._twins[node] = op.with_bodies(*bodies)
        return self._twins[node]


class _Meter(Builder):
    """Adds up the elements that an Op computes, before it has computed any."""

    work = 0

    def store(self, target: Array, patch: Patch, kind: Literal["map", "reduce", "patch"]) -> None:
        value = patch.value(*[self.symbol() for _ in patch.extents])
        folds = [part.args[0].extent.bounds[1] for part in walk([value]) if part.op == "fold"]
        terms = np.prod([extent for extent in folds if np.isfinite(float(extent))], dtype=object)
        self.work += (product(patch.extents).value or 0) * int(terms)

    def call(self, routine: Routine, operands: Sequence[Array], results: Sequence[Array]) -> None:
        self.work += sum(array.size.value or 0 for array in [*operands, *results])
