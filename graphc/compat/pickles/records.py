"""Holds what a pickle says about an object of Theano's that has no counterpart in graphc."""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

from graphc.compat.pickles.translation import apply_pickled_op
from graphc.graph.tensor import Tensor


class _RecordClass(type):
    """A pickle may hold one of these classes itself, in the place of a function that graphc lacks."""


class Record(metaclass=_RecordClass):
    """Accepts whatever an unpickler does to an object, and keeps it. The record of an Op can be called."""

    __slots__ = ("__dict__", "__weakref__", "arguments")
    arguments: tuple[Any, ...]
    full_name: ClassVar[str]

    def __new__(cls, *arguments: object, **options: object) -> Self:
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})

    def __setitem__(self, key: object, value: object) -> None:
        vars(self).setdefault("entries", {})[key] = value

    def extend(self, items: Iterable[object]) -> None:
        """Takes the items of a subclass of list."""
        vars(self).setdefault("items", []).extend(items)

    def __getattr__(self, name: str) -> Any:
        if name == "arguments":
            return ()
        if name.startswith("__"):
            raise AttributeError(name)
        # A pickle holds a bound method as its object and its name.
        return record_class(self.full_name, name)()

    def __call__(self, *inputs: Tensor) -> Tensor | Sequence[Tensor]:
        return apply_pickled_op(self, *inputs)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.arguments, vars(self)

    def __repr__(self) -> str:
        return f"<{self.full_name} from a pickle>"


@functools.cache
def record_class(module: str, name: str) -> _RecordClass:
    """The class of the records of `module.name`. Pickles name this function, so it stays where it is."""
    return _RecordClass(name, (Record,), {"full_name": f"{module}.{name}", "__module__": module})


copyreg.pickle(_RecordClass, lambda cls: (record_class, (cls.__module__, cls.__name__)))
