"""Lets `pickle` and `copy.deepcopy` take graphs of any depth.

Both would recurse from a variable to its owner, from that to its inputs, and so on. Here an object is first
made empty, and a neighbour that its state refers to stays empty until its turn in a queue. The helpers below
do that by deciding what they are only when they are reduced. The pickler's own memo keeps each object single,
so many variables of one graph cost no more than one.

Stored pickles name `empty`, `fill` and `nothing`, so these keep their names and their module.
"""

import threading
import weakref
from typing import Any, Self


class Linked:
    """The base of variables and nodes."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        is_custom = hasattr(self, "__setstate__") or type(self).__reduce__ is not object.__reduce__
        if is_custom:
            return super().__reduce_ex__(protocol)
        return empty, (type(self), _Pass.current()), _Contents(self)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__())  # type: ignore[call-overload]
        return twin


def empty(cls: type, *_: Any) -> Any:
    """An instance without attributes."""
    return object.__new__(cls)


def fill(*items_and_states: Any) -> None:
    """Gives each empty object the attributes that follow it."""
    for item, state in zip(items_and_states[::2], items_and_states[1::2]):
        vars(item).update(state)


def nothing(*_: Any) -> dict[str, Any]:
    """An empty state. What counts is that the arguments were made."""
    return {}


class _Pass:
    """The notes of one pickler, or of one deep copy, whose memo keeps them alive."""

    _latest = threading.local()

    def __init__(self) -> None:
        self.is_taken = False
        #: The queue that each neighbour joins when the pickler meets it.
        self.awaited: dict[Linked, list[Linked]] = {}
        self._latest.reference = weakref.ref(self)

    @classmethod
    def current(cls) -> "_Pass":
        return getattr(cls._latest, "reference", lambda: None)() or cls()

    def __reduce__(self) -> Any:
        # A pickler reduces an object once. A second time, another pickler is at work, and gets its own notes.
        if self.is_taken:
            return nothing, (_Pass(),)
        self.is_taken = True
        return nothing, ()


class _Contents:
    """The state of `item`: nothing if it waits in a queue, and else all the work of a new queue."""

    def __init__(self, item: Linked) -> None:
        self.item = item

    def __reduce__(self) -> Any:
        notes = _Pass.current()
        if (queue := notes.awaited.pop(self.item, None)) is not None:
            queue.append(self.item)
            return dict, ()
        return nothing, (_Turns([self.item], notes, 1),)


class _Turns:
    """`count` turns at the queue, and then twice as many if it has refilled. So the nesting stays shallow."""

    def __init__(self, queue: list[Linked], notes: _Pass, count: int) -> None:
        self.queue, self.notes, self.count = queue, notes, count

    def __reduce__(self) -> Any:
        if not self.queue:
            return dict, ()
        turns = [_Turn(self.queue, self.notes) for _ in range(self.count)]
        return nothing, (*turns, _Turns(self.queue, self.notes, 2 * self.count))


class _Turn:
    """Fills all that is in the queue now."""

    def __init__(self, queue: list[Linked], notes: _Pass) -> None:
        self.queue, self.notes = queue, notes

    def __reduce__(self) -> Any:
        items_and_states: list[Any] = []
        for item in self.queue:
            state = item.__getstate__()
            self.notes.awaited.update(dict.fromkeys(_neighbours(state), self.queue))
            items_and_states += item, state
        self.queue.clear()
        return fill, tuple(items_and_states)


def _neighbours(state: Any) -> list[Linked]:
    """What a state and its tag refer to. A graph inside an Op is not: it is whole before the Op is."""
    values = [*state.values(), *getattr(state.get("tag"), "__dict__", {}).values()]
    members = [member for value in values if isinstance(value, list | tuple) for member in value]
    return [value for value in values + members if isinstance(value, Linked)]
