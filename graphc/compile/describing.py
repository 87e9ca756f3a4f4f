"""How a compiled function presents itself: to `repr`, and to tools that read its signature."""

from __future__ import annotations

import inspect
import keyword
from typing import TYPE_CHECKING

from graphc.graph.basic import Variable
from graphc.graph.tensor_type import TensorType

if TYPE_CHECKING:
    from graphc.compile.function import Function


def described(variable: Variable, name: str | None = None) -> str:
    """A variable in short, such as `x: float32[?, 3]`."""
    if not isinstance(type := variable.type, TensorType):
        text = str(type)
    else:
        text = f"{type.dtype}[{', '.join('?' if length is None else str(length) for length in type.shape)}]"
    return f"{name}: {text}" if name else text


class SignatureOfInputs:
    """The `__signature__` of each function. An input without a usable name is called by its position."""

    def __get__(self, function: Function | None, owner: type) -> inspect.Signature | None:
        if function is None:
            return None
        names, defaults = [given.name or "" for given in function.maker.arguments], function._defaults
        parameters = []
        for position, name in enumerate(names):
            is_usable = name.isidentifier() and not keyword.iskeyword(name) and names.count(name) == 1
            # Python's signatures have defaults only at the end.
            is_optional = all(later in defaults for later in range(position, len(names)))
            default = defaults[position] if is_optional else inspect.Parameter.empty
            label, kind = name if is_usable else f"_{position}", inspect.Parameter.POSITIONAL_OR_KEYWORD
            parameters.append(inspect.Parameter(label, kind, default=default))
        return inspect.Signature(parameters)
