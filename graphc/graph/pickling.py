"""Lets `pickle` and `copy.deepcopy` take graphs of any depth.

Both would recurse from a variable to its owner, from that to its inputs, and so on, and overflow the stack.
So each variable or node is first pickled as an empty object, and joins a queue. Its attributes are pickled
when its turn comes, which adds its neighbours to the queue. The private classes below work lazily: each looks
at the queue only when the pickler calls its `__reduce__`. The pickler's memo stores each object once, so many
variables of one graph cost no more than one.

Stored pickles name `empty`, `fill` and `nothing`, so these keep their names and their module.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any, Self, SupportsIndex, TypeAlias

#: What `__reduce__` gives: a function, and the arguments with which it makes the object again.
_Reduced: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]


class Linked:
    """The base of variables and nodes."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        is_custom = hasattr(self, "__setstate__") or type(self).__reduce__ is not object.__reduce__
        if is_custom:
            return super().__reduce_ex__(protocol)
        return empty, (type(self), _Pass.current()), _Contents(self)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__())  # type: ignore[call-overload]
        return twin


def empty(cls: type, *_: object) -> object:
    """An instance without attributes."""
    return object.__new__(cls)


def fill(*items_and_states: Any) -> None:
    """Gives each empty object the attributes that follow it."""
    for item, state in zip(items_and_states[::2], items_and_states[1::2]):
        vars(item).update(state)


def nothing(*_: object) -> dict[str, object]:
    """An empty state. It exists so that unpickling evaluates its arguments."""
    return {}


class _Pass:
    """What one pickler, or one deep copy, has in progress. Its memo keeps this object alive."""

    _latest = threading.local()

    def __init__(self) -> None:
        self.is_taken = False
        #: The queue that each neighbour joins when the pickler meets it.
        self.awaited: dict[Linked, list[Linked]] = {}
        self._latest.reference = weakref.ref(self)

    @classmethod
    def current(cls) -> "_Pass":
        return getattr(cls._latest, "reference", lambda: None)() or cls()

    def __reduce__(self) -> _Reduced:
        # A pickler reduces an object once. A second time, another pickler is at work, and gets its own pass.
        if self.is_taken:
            return nothing, (_Pass(),)
        self.is_taken = True
        return nothing, ()


class _Contents:
    """The state of `item`. If a queue awaits the item, it joins that. Otherwise it starts a new queue."""

    def __init__(self, item: Linked) -> None:
        self.item = item

    def __reduce__(self) -> _Reduced:
        current_pass = _Pass.current()
        if (queue := current_pass.awaited.pop(self.item, None)) is not None:
            queue.append(self.item)
            return dict, ()
        return nothing, (_Turns([self.item], current_pass, 1),)


class _Turns:
    """`count` turns at the queue, and then twice as many if it has refilled. So the nesting stays shallow."""

    def __init__(self, queue: list[Linked], current_pass: _Pass, count: int) -> None:
        self.queue, self.current_pass, self.count = queue, current_pass, count

    def __reduce__(self) -> _Reduced:
        if not self.queue:
            return dict, ()
        turns = [_Turn(self.queue, self.current_pass) for _ in range(self.count)]
        return nothing, (*turns, _Turns(self.queue, self.current_pass, 2 * self.count))


class _Turn:
    """Fills all that is in the queue now."""

    def __init__(self, queue: list[Linked], current_pass: _Pass) -> None:
        self.queue, self.current_pass = queue, current_pass

    def __reduce__(self) -> _Reduced:
        items_and_states: list[object] = []
        for item in self.queue:
            state = item.__getstate__()
            self.current_pass.awaited.update(dict.fromkeys(_neighbours(state), self.queue))
            items_and_states += item, state
        self.queue.clear()
        return fill, tuple(items_and_states)


def _neighbours(state: Any) -> list[Linked]:
    """The variables and nodes in a state and its tag. A graph inside an Op is pickled before the Op."""
    values = [*state.values(), *getattr(state.get("tag"), "__dict__", {}).values()]
    members = [member for value in values if isinstance(value, list | tuple) for member in value]
    return [value for value in values + members if isinstance(value, Linked)]
