"""Makes an Op of a Python function."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import SupportsIndex

from graphc.graph.basic import Apply, Type, as_list
from graphc.graph.op import Op, Storage

_Types = Type | Sequence[Type]
#: A user's function: of values, or of a node and its inputs' shapes.
_Function = Callable[..., object]


class FromFunctionOp(Op):
    """Calls `function` on its inputs' values. It has no gradient."""

    __props__ = ("function",)
    runs_users_code = True

    def __init__(
        self, function: _Function, itypes: _Types, otypes: _Types, infer_shape: _Function | None = None
    ) -> None:
        self.function, self.itypes, self.otypes = function, as_list(itypes), as_list(otypes)
        if not all(isinstance(declared, Type) for declared in [*self.itypes, *self.otypes]):
            raise TypeError("itypes and otypes must be lists of types, such as [tensor.dmatrix].")
        if infer_shape is not None:
            vars(self)["infer_shape"] = infer_shape

    def _props(self) -> tuple[object, ...]:
        return self.function, tuple(self.itypes or ()), tuple(self.otypes or ())

    def perform(self, node: Apply, inputs: Sequence[object], output_storage: Storage) -> None:
        results = self.function(*inputs)
        results = results if isinstance(results, list | tuple) else [results]
        if len(results) != len(output_storage):
            raise ValueError(f"The function gave {len(results)} results for {len(output_storage)} otypes.")
        for cell, result in zip(output_storage, results):
            cell[0] = result

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        # Under the decorator, the function's name leads to this Op: pickle could not find the function by it.
        module, name = (getattr(self.function, part, "") for part in ("__module__", "__qualname__"))
        if getattr(sys.modules.get(module), name, None) is self:
            return pkgutil.resolve_name, (f"{module}:{name}",)
        return super().__reduce_ex__(protocol)

    def __str__(self) -> str:
        return f"FromFunctionOp{{{getattr(self.function, '__name__', 'function')}}}"


def as_op(
    itypes: _Types, otypes: _Types, infer_shape: _Function | None = None
) -> Callable[[_Function], FromFunctionOp]:
    """A decorator that turns a function of NumPy arrays into an Op with these input and output types."""
    return lambda function: FromFunctionOp(function, itypes, otypes, infer_shape)
