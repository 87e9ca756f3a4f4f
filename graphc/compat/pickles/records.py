"""Holds what a pickle says about an object of Theano's that has no twin in graphc."""

import copyreg
import functools
from typing import Any, ClassVar

from graphc.compat.pickles.translation import apply_pickled_op


class _RecordClass(type):
    """A pickle may hold one of these classes itself, in the place of a function that graphc lacks."""


class Record(metaclass=_RecordClass):
    """Keeps the state, and takes all else that an unpickler does. The record of an Op can be applied."""

    __slots__ = ("__dict__", "__weakref__", "arguments")
    arguments: tuple[Any, ...]
    full_name: ClassVar[str]

    def __new__(cls, *arguments: Any, **options: Any) -> "Record":
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self).setdefault("entries", {})[key] = value

    def extend(self, items: Any) -> None:
        """Takes the items of a subclass of list."""
        vars(self).setdefault("items", []).extend(items)

    def __getattr__(self, name: str) -> Any:
        if name == "arguments":
            return ()
        if name.startswith("__"):
            raise AttributeError(name)
        # A pickle holds a bound method as its object and its name.
        return record_class(self.full_name, name)()

    def __call__(self, *inputs: Any) -> Any:
        return apply_pickled_op(self, *inputs)

    def __reduce__(self) -> Any:
        return type(self), self.arguments, vars(self)

    def __repr__(self) -> str:
        return f"<{self.full_name} from a pickle>"


@functools.cache
def record_class(module: str, name: str) -> Any:
    """The class of the records of `module.name`. Pickles name this function, so it stays where it is."""
    return _RecordClass(name, (Record,), {"full_name": f"{module}.{name}", "__module__": module})


copyreg.pickle(_RecordClass, lambda cls: (record_class, (cls.__module__, cls.__name__)))
