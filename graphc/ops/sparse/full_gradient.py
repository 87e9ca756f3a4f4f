"""Gives a linear operation its gradient at the places that a sparse operand does not store, too."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence

from graphc.graph.basic import Apply, Variable
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.op import Op, Storage
from graphc.graph.tensor import Tensor
from graphc.ops.derivatives import product_rule
from graphc.ops.sparse.types import Operand, is_sparse


class FullGradient(Op):
    """`FullGradient(function, transpose)(value, *operands)` is `value`. The Op only changes its derivatives.

    `value` was computed from the operands' parts by `function(*operands, **options)`, so its own gradient
    would reach only stored elements. `transpose(g, *operands, **options)` gives the full gradients in its
    place, each sparse or dense. The function is linear in each operand, or if `is_sum` in all together.

    Stored graphs name both functions, so they must keep their names and modules.
    """

    __props__ = ("function", "transpose", "is_sum", "options")
    passes_zero_gradients = True

    def __init__(
        self,
        function: Callable[..., Operand],
        transpose: Callable[..., Sequence[Operand]],
        is_sum: bool = False,
        **options: Hashable,
    ) -> None:
        self.function, self.transpose, self.is_sum = function, transpose, is_sum
        self.options = tuple(options.items())

    def make_node(self, value: Operand, *operands: Operand) -> Apply:
        return Apply(self, [value, *operands], [value.type()])

    def perform(self, node: Apply, inputs: Sequence[object], output_storage: Storage) -> None:
        output_storage[0][0] = inputs[0]

    def do_constant_folding(self, node: Apply) -> bool:
        return False

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position > 0] for position in range(len(node.inputs))]

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> list[Variable]:
        return [disconnected_type(), *self.transpose(output_grads[0], *inputs[1:], **dict(self.options))]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Variable]:
        from graphc.ops.sparse.structure import csr_from_dense  # noqa: PLC0415  (it builds on this module)

        operands, function = inputs[1:], functools.partial(self.function, **dict(self.options))
        points = [
            csr_from_dense(point) if is_sparse(x) and isinstance(point, Tensor) else point
            for x, point in zip(operands, eval_points[1:])
        ]
        if self.is_sum:
            return [function(*[x.zeros_like() if dx is None else dx for x, dx in zip(operands, points)])]
        return [functools.reduce(operator.add, product_rule(function, operands, points))]

    def __str__(self) -> str:
        return f"FullGradient{{{self.function.__name__.lstrip('_')}}}"
