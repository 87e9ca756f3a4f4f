"""`Branch`: an `IfElse` that holds the work which only one side needs. Rewriting makes these."""

import numpy as np

from graphc.graph.basic import Apply, Variable
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.loops.body import Body, GraphOp
from graphc.ops.control.conditional import choose


class Branch(GraphOp):
    """Runs the first body if its first input is true, else the second. The other inputs go to the body."""

    __props__ = ("bodies",)

    def __init__(self, if_true: Body, if_false: Body) -> None:
        self.bodies = if_true, if_false

    def make_node(self, condition: Tensor, *operands: Variable) -> Apply:
        return Apply(self, [condition, *operands], [output.type() for output in self.bodies[0].outputs])

    def lower(self, b: Builder, condition: Array, *operands: Array) -> list[Array]:
        if_true, if_false = (body.fgraph for body in self.bodies)
        return choose(b, condition, lambda: b.graph(if_true, operands), lambda: b.graph(if_false, operands))

    def compute(self, condition: np.ndarray, *operands: np.ndarray) -> list[np.ndarray]:
        return self.bodies[0 if condition else 1].evaluate(operands)

    def __str__(self) -> str:
        return "Branch"
