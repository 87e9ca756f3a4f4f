"""Theano's class for each row of the table of elementwise operations, and its groups of scalar types."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Variable
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import rebuild
from graphc.legacy import user_scalar
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.op import Elemwise, ScalarOp


class TypeGroup(tuple[TensorType, ...]):
    """Scalar types. A tensor's type is among them if its dtype is, since `grad` is given whole tensors."""

    def __contains__(self, type: object) -> bool:
        return any(getattr(type, "dtype", None) == member.dtype for member in self)

    def __add__(self, other: Any) -> "TypeGroup":
        return TypeGroup([*self, *other])


class _RowClass(type):
    """Makes a built-in row count as an instance of its class, as in `isinstance(op.scalar_op, Add)`."""

    def __instancecheck__(cls, instance: object) -> bool:
        return instance is vars(cls).get("row", cls) or super().__instancecheck__(instance)


class Builtin(user_scalar.ScalarOp, metaclass=_RowClass):
    """Making an instance gives the built-in `row`. A user's subclass inherits its meaning, in Python."""

    row: ClassVar[ScalarOp]

    def __new__(cls, *arguments: object, **options: object) -> Any:
        return vars(cls).get("row") or super().__new__(cls)

    def output_types(self, types: Sequence[TensorType]) -> list[TensorType]:
        if self.output_types_preference is None:
            return [user_scalar.Scalar(self.row.typing(*[type.dtype for type in types])[1])]
        return super().output_types(types)

    def impl(self, *inputs: ArrayLike) -> Any:
        return self.row.evaluate(*map(np.asarray, inputs))[()]

    def grad(self, inputs: Sequence[Tensor], output_gradients: Sequence[Tensor]) -> list[Tensor]:
        (g,), output = output_gradients, self(*inputs)
        return [partial(g, output, *inputs) if partial else g.zeros_like() for partial in self.row.partials]


def scalar_names(classes: Mapping[str, Elemwise], module: str) -> dict[str, object]:
    """For Ops by the names of their classes: those classes, and each Op's row under the Op's name."""
    names: dict[str, object] = {}
    for name, op in classes.items():
        row = op.scalar_op
        members = {"row": row, "nin": row.nin, "__module__": module, "__doc__": f"The class of `{row}`."}
        names[name] = _RowClass(name, (Builtin,), members)
        names[f"{row.name}_" if row.name in ("abs", "and", "or") else row.name] = row
    return names


class Composite(user_scalar.ScalarOp):
    """The operation that computes the scalars `outputs` from the scalars `inputs`. It runs natively."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.nin, self.nout = len(inputs), len(outputs)

    def elemwise(self, name: str | None = None, nfunc_spec: object = None) -> Self:
        return self

    def __call__(self, *inputs: TensorLike, **options: object) -> Any:
        memo: dict[Variable, Variable] = dict(zip(self.inputs, map(as_tensor_variable, inputs), strict=True))
        results = rebuild(self.outputs, memo, strict=False)
        return list(results) if self.nout > 1 else results[0]
