"""Copies and pickles of compiled functions. Both compile the graph anew, which the cache makes quick."""

import dataclasses
import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

from graphc.graph.dialect import is_theano_code
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.late import late
from graphc.graph.pickling import empty
from graphc.graph.shared import SharedVariable
from graphc.graph.traversal import rebuild


class ClosedGraph(FunctionGraph):
    """A function's private graph. It remembers the user's variables, which no rewrite changes."""

    def __init__(self, inputs: Sequence[Any], results: Sequence[Any], updates: Mapping[Any, Any]) -> None:
        """`results` ends with the values of `updates`."""
        super().__init__(inputs, results)
        self.results, self.updates = list(results[: len(results) - len(updates)]), dict(updates)


class Copyable:
    """Lets a `Function` be copied and pickled. A pickle or a deep copy has its own shared variables."""

    def _recipe(self: Any, swap: Mapping[Any, Any]) -> dict[str, Any]:
        """Arguments of `function` that give this function, with the present defaults of its inputs."""
        graph, count = self.maker._graph, len(self.maker.outputs)
        memo = {given.variable: given.variable for given in self.maker.arguments} | dict(swap)
        results = rebuild(graph.results, memo)
        outputs, next_defaults = results[:count], iter(results[count:])
        inputs = [
            dataclasses.replace(
                given,
                value=self._defaults.get(i),
                update=None if given.update is None else next(next_defaults),
            )
            for i, given in enumerate(self.maker.arguments)
        ]
        return {
            "inputs": inputs,
            "outputs": outputs[0] if self._single else _keyed(self._keys, outputs),
            "mode": self.maker.mode,
            "updates": list(zip(rebuild(graph.updates, memo), rebuild(graph.updates.values(), memo))),
            "name": self.name,
        }

    def copy(
        self: Any,
        share_memory: bool = False,
        swap: Mapping[Any, Any] | None = None,
        delete_updates: bool = False,
        name: str | None = None,
        profile: Any = None,
    ) -> Any:
        """A function of the same graph, on the same shared variables.

        `swap` maps some of them to others of the same type, which the copy reads and updates instead. With
        `delete_updates` the copy updates nothing, random state included. A function keeps no intermediate
        values, so `share_memory` has no effect.
        """
        swap = dict(swap or {})
        for old, new in swap.items():
            _check_swap(old, new, self.get_shared())
        recipe = self._recipe(swap)
        if delete_updates:
            recipe["updates"] = []
            for given in recipe["inputs"]:
                given.update = None
        recipe["name"] = name or (self.name and f"{self.name} copy")
        twin = _compile(recipe, profile)
        twin.trust_input = self.trust_input
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        del public["maker"], public["profile"]
        return public | {"_pending": self._recipe({}), "_needs_alias": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The graph may not be whole yet: a variable's tag can lead to the function that computes it.
        vars(self).update(state)
        # A mode that version 1 pickled does not say whether it is Theano's. The program that loads it does.
        if "_needs_alias" not in state:
            self._needs_alias = is_theano_code()
        self.__class__ = _dormant(type(self))  # type: ignore[arg-type]


def _keyed(keys: list[Any] | None, outputs: list[Any]) -> Any:
    return outputs if keys is None else dict(zip(keys, outputs))


def _check_swap(old: Any, new: Any, shared: list[SharedVariable]) -> None:
    if not any(old is variable for variable in shared):
        raise ValueError(f"Cannot swap {old}: it is not a shared variable of this function.")
    if not isinstance(new, SharedVariable) or new.type != old.type:
        found = getattr(new, "type", type(new).__name__)
        raise TypeError(
            f"{old} can be swapped only for a shared variable of {old.type}, not {new} ({found})."
        )


def _compile(recipe: dict[str, Any], profile: Any = None, by_alias: bool = False) -> Any:
    from graphc.compile.function import function  # noqa: PLC0415  (`Function` builds on this module)

    compile = late.theano_function if by_alias else function
    # The recipe's updates hold the default ones of the time when the function was first made.
    return compile(**recipe, no_default_updates=True, on_unused_input="ignore", profile=profile)


_waking = threading.RLock()


@functools.cache
def _dormant(cls: type) -> Any:
    """The class of an unpickled function until its first use. `__getattr__` would slow the calls of `cls`."""

    def wake(self: Any) -> Any:
        with _waking:
            if "_pending" in vars(self):
                vars(self).update(vars(_compile(self._pending, by_alias=self._needs_alias)) | vars(self))
                del self._pending
                self.__class__ = cls
        return self

    def look_up(self: Any, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return object.__getattribute__(wake(self), name)

    def reduce(self: Any, protocol: int) -> Any:
        return empty, (cls,), dict(vars(self))

    return type(cls.__name__, (cls,), {"__getattr__": look_up, "__reduce_ex__": reduce})
