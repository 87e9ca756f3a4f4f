"""An unpickled function compiles its graph at its first use.

It cannot do so while it is loaded, since the graph may not be whole yet: a variable's tag can lead to the
function that computes it.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

from graphc.graph.pickling import empty

_waking = threading.RLock()


@functools.cache
def dormant_class(cls: type, compile: Callable[..., object]) -> type:
    """The class of such a function until then. A `__getattr__` in `cls` itself would slow its calls.

    `compile(_pending, by_alias=_needs_alias)` gives a function, from which it takes the missing attributes.
    """

    def wake_and_look_up(self: Any, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        with _waking:
            if "_pending" in vars(self):
                vars(self).update(vars(compile(self._pending, by_alias=self._needs_alias)) | vars(self))
                del self._pending
                self.__class__ = cls
        return object.__getattribute__(self, name)

    def reduce(self: object, protocol: int) -> tuple[object, ...]:
        return empty, (cls,), dict(vars(self))

    return type(cls.__name__, (cls,), {"__getattr__": wake_and_look_up, "__reduce_ex__": reduce})
