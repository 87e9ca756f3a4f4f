"""The rest of `theano.gof`."""

import hashlib
import types
import warnings
from collections.abc import Hashable, Iterable

from graphc.config import config
from graphc.graph.basic import Generic, Tag, Type, Variable
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.gradient_types import NullType
from graphc.graph.op import Op
from graphc.graph.test_values import TestValueError, get_test_value

__all__ = [
    "COp", "Feature", "History", "OpenMPOp", "Params", "ParamsType", "PureOp",
    "PureType", "ReplaceValidate", "generic", "object2",
]  # fmt: skip

PureOp, PureType, scratchpad, object2 = Op, Type, Tag, object
generic, null_type = Generic(), NullType()


class OpenMPOp(Op):
    """An Op whose C code had threads. It runs through its `perform`."""

    def __init__(self, openmp: bool | None = None) -> None:
        self.openmp = openmp


class COp(Op):
    """An Op with C code in files. It runs through its `perform`."""

    def __init__(self, func_files: str | list[str], func_name: str | None = None) -> None:
        self.c_code = func_files, func_name


class ParamsType(Generic):
    """The attributes that an Op passed to its C code. `perform` reads them from the Op."""

    def __init__(self, **fields: object) -> None:
        self.fields = tuple(sorted(fields))


class Params(types.SimpleNamespace):
    """Values for a `ParamsType`, as attributes."""

    def __init__(self, params_type: ParamsType, **values: object) -> None:
        super().__init__(**values)


class Feature:
    """Something to attach to a `FunctionGraph`."""

    def on_attach(self, fgraph: FunctionGraph) -> None:
        """Runs when it is attached."""


# A graph has `replace_validate` by itself.
History = ReplaceValidate = Feature


def get_debug_values(*variables: Variable) -> list[object]:
    """A list of one entry, the variables' test values. It is empty if they are off, or one is missing."""
    if config.compute_test_value == "off":
        return []
    try:
        values = tuple(map(get_test_value, variables))
    except TestValueError:
        if config.compute_test_value == "raise":
            raise
        return []
    return [values[0] if len(values) == 1 else values]


def debug_error_message(msg: str) -> None:
    """Reports a fault in test values: a warning under `compute_test_value=warn`, else a ValueError."""
    if config.compute_test_value != "warn":
        raise ValueError(msg)
    warnings.warn(msg, stacklevel=2)


def debug_assert(condition: object, msg: str = "debug_assert failed") -> None:
    """Reports a `condition` on test values that does not hold."""
    if not condition:
        if config.compute_test_value != "warn":
            raise AssertionError(msg)
        warnings.warn(msg, stacklevel=2)


def flatten(a: object) -> list[object]:
    """The leaves of nested lists, tuples and sets."""
    return [leaf for item in a for leaf in flatten(item)] if isinstance(a, list | tuple | set) else [a]


def uniq(seq: Iterable[Hashable]) -> list[Hashable]:
    """The first of each group of equal items."""
    return list(dict.fromkeys(seq))


def hash_from_code(msg: str | bytes) -> str:
    """A digest that is a valid name."""
    return "m" + hashlib.sha256(msg.encode() if isinstance(msg, str) else msg).hexdigest()
