"""Makes symbolic inputs: `scalar` to `tensor7`, with their dtype prefixes and plurals."""

from collections.abc import Callable
from typing import Any

from graphc.graph.tensor_type import TensorType

_PATTERNS = {
    "scalar": (),
    "vector": (False,),
    "matrix": (False, False),
    "row": (True, False),
    "col": (False, True),
}
_PATTERNS |= {f"tensor{ndim}": (False,) * ndim for ndim in range(3, 8)}
_PREFIXES = {"b": "int8", "w": "int16", "i": "int32", "l": "int64", "f": "float32", "d": "float64"}


def tensor(
    dtype: Any = None, broadcastable: Any = None, name: str | None = None, *, shape: Any = None
) -> Any:
    """A symbolic input of any type: see `TensorType`."""
    return TensorType(dtype, broadcastable, shape=shape)(name)


def _of_any_dtype(kind: str) -> Callable[..., Any]:
    def declare(name: str | None = None, dtype: Any = None) -> Any:
        return TensorType(dtype, _PATTERNS[kind])(name)

    declare.__name__ = declare.__qualname__ = kind
    declare.__doc__ = f"A symbolic {kind}, by default of floatX."
    return declare


def _several(declare: Callable[..., Any]) -> Callable[..., Any]:
    def declare_several(*names: Any) -> Any:
        """Several inputs: from their names, from one string of one-letter names, or from their count."""
        if len(names) == 1 and isinstance(names[0], int):
            return [declare() for _ in range(names[0])]
        if len(names) == 1:
            return declare(names[0]) if len(names[0]) == 1 else list(map(declare, names[0]))
        return list(map(declare, names))

    return declare_several


#: Every constructor, by name. One with a dtype's letter is a `TensorType`: calling it makes a variable.
CONSTRUCTORS: dict[str, Callable[..., Any]] = {}
for _kind, _pattern in _PATTERNS.items():
    _plural = "matrices" if _kind == "matrix" else _kind + "s"
    _single = {"": _of_any_dtype(_kind)} | {p: TensorType(dtype, _pattern) for p, dtype in _PREFIXES.items()}
    for _prefix, _declare in _single.items():
        CONSTRUCTORS[_prefix + _kind] = _declare
        CONSTRUCTORS[_prefix + _plural] = _several(_declare)
