"""Theano's class for each row of the table of elementwise operations, and its groups of scalar types."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from graphc.graph.basic import shaped_like
from graphc.graph.traversal import rebuild
from graphc.legacy.user_scalar import Scalar, ScalarOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import op as elemwise


class TypeGroup(tuple[Any, ...]):
    """Scalar types. A tensor's type is among them if its dtype is, since `grad` is given whole tensors."""

    def __contains__(self, type: Any) -> bool:
        return any(getattr(type, "dtype", None) == member.dtype for member in self)

    def __add__(self, other: Any) -> "TypeGroup":
        return TypeGroup([*self, *other])


class _RowClass(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return instance is vars(cls).get("row", cls) or super().__instancecheck__(instance)


class Builtin(ScalarOp, metaclass=_RowClass):
    """Making an instance gives the built-in `row`. A user's subclass inherits its meaning, in Python."""

    row: ClassVar[elemwise.ScalarOp]

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        return vars(cls).get("row") or super().__new__(cls)

    def output_types(self, types: Sequence[Any]) -> list[Any]:
        if self.output_types_preference is None:
            return [Scalar(self.row.typing(*[type.dtype for type in types])[1])]
        return super().output_types(types)

    def impl(self, *inputs: Any) -> Any:
        return self.row.evaluate(*map(np.asarray, inputs))[()]

    def grad(self, inputs: Sequence[Any], output_gradients: Sequence[Any]) -> list[Any]:
        (g,), output = output_gradients, self(*inputs)
        return [partial(g, output, *inputs) if partial else g.zeros_like() for partial in self.row.partials]


def scalar_names(classes: dict[str, Any], module: str) -> dict[str, Any]:
    """For Ops by the names of their classes: those classes, and each Op's row under the Op's name."""
    names: dict[str, Any] = {}
    for name, op in classes.items():
        row = op.scalar_op
        members = {"row": row, "nin": row.nin, "__module__": module, "__doc__": f"The class of `{row}`."}
        names[name] = _RowClass(name, (Builtin,), members)
        names[row.name + "_" * (row.name in ("abs", "and", "or"))] = row
    return names


class Composite(ScalarOp):
    """The operation that computes the scalars `outputs` from the scalars `inputs`. It runs natively."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.inputs, self.outputs, self.nin, self.nout = (
            list(inputs),
            list(outputs),
            len(inputs),
            len(outputs),
        )

    def elemwise(self, name: str | None = None, nfunc_spec: Any = None) -> Any:
        return self

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        memo = dict(zip(self.inputs, map(as_tensor_variable, inputs), strict=True))
        return shaped_like(self.outputs if self.nout > 1 else None, rebuild(self.outputs, memo, strict=False))
