"""Gives a linear operation its gradient at the places that a sparse operand does not store, too."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.op import Op
from graphc.ops.sparse.types import is_sparse


class FullGradient(Op):
    """From `(value, *operands)`: the `value`, which `function(*operands, **options)` computed from parts.

    Derivatives pass it by: `transpose(g, *operands, **options)` gives those of the operands, each sparse or
    dense. The function is linear in each operand, or if `is_sum` in all of them together.
    """

    __props__ = ("function", "transpose", "is_sum", "options")
    passes_zero_gradients = True

    def __init__(
        self,
        function: Callable[..., Any],
        transpose: Callable[..., Any],
        is_sum: bool = False,
        **options: Any,
    ) -> None:
        self.function, self.transpose, self.is_sum = function, transpose, is_sum
        self.options = tuple(options.items())

    def make_node(self, value: Any, *operands: Any) -> Apply:
        return Apply(self, [value, *operands], [value.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = inputs[0]

    def do_constant_folding(self, node: Apply) -> bool:
        return False

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position > 0] for position in range(len(node.inputs))]

    def L_op(self, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]) -> list[Any]:
        return [disconnected_type(), *self.transpose(output_grads[0], *inputs[1:], **dict(self.options))]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        from graphc.ops.sparse.structure import csr_from_dense  # noqa: PLC0415  (it builds on this module)

        operands, function = inputs[1:], functools.partial(self.function, **dict(self.options))
        points = [
            csr_from_dense(point) if point and is_sparse(x) and not is_sparse(point) else point
            for x, point in zip(operands, eval_points[1:])
        ]
        if self.is_sum:
            return [function(*[point or x.zeros_like() for x, point in zip(operands, points)])]
        terms = [
            function(*operands[:k], point, *operands[k + 1 :]) for k, point in enumerate(points) if point
        ]
        return [functools.reduce(operator.add, terms)]

    def __str__(self) -> str:
        return f"FullGradient{{{self.function.__name__.lstrip('_')}}}"
