"""An Op that shows a value while a function runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.op import Op, Storage
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable


def _print_attributes(op: Print, value: object) -> None:
    for name in op.attrs:
        attribute = getattr(value, name)
        print(op.message, name, "=", attribute() if callable(attribute) else attribute)


class Print(Op):
    """`Print(message)(x)` is `x`, and prints it each time that it is computed.

    Each of `attrs` names an attribute or a method of the value to print, such as "shape" or "max".
    `global_fn(op, value)` replaces the printing. Derivatives pass through without being printed.
    """

    __props__ = ("message", "attrs", "global_fn")
    has_effects = True
    passes_zero_gradients = True

    def __init__(
        self,
        message: str = "",
        attrs: Sequence[str] = ("__str__",),
        global_fn: Callable[[Print, Any], object] = _print_attributes,
    ) -> None:
        self.message, self.attrs, self.global_fn = message, tuple(attrs), global_fn

    def make_node(self, x: Variable | TensorLike) -> Apply:
        x = x if isinstance(x, Variable) else as_tensor_variable(x)
        return Apply(self, [x], [x.type()])

    def perform(self, node: Apply, inputs: Sequence[object], output_storage: Storage) -> None:
        self.global_fn(self, inputs[0])
        output_storage[0][0] = inputs[0]

    def infer_shape(self, *arguments: object) -> object:
        return arguments[-1]

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> list[Tensor]:
        return list(output_grads)

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor | None]:
        return list(eval_points)

    def __str__(self) -> str:
        return f"Print{{{self.message!r}}}"
