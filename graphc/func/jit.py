"""`jit`: traces a function once for each signature of its arguments, and keeps what it has compiled."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import MethodType
from typing import NamedTuple, TypeAlias, overload

import numpy as np

from graphc.compile.function import Function, function
from graphc.config import config
from graphc.func.bindings import Bindings
from graphc.func.custom import without_custom_rules
from graphc.func.tracing import (
    Traceable,
    as_constants,
    given_values,
    holds_variables,
    in_floatx,
    input_like,
    results_of,
    staged,
    traced,
)
from graphc.func.trees import Structure, Tree, leaves_like, tree_flatten, tree_map, tree_unflatten
from graphc.graph.conversions import plain_array
from graphc.graph.dialect import is_tracing, tracing
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import rebuild

#: A function keeps what it has compiled for this many signatures.
MAX_SIGNATURES = 256
#: A call first tries so many of them, the latest first.
MAX_RECENT = 4
#: The static arguments of one call, by position or by name.
_Static: TypeAlias = dict[int | str, object]


class _Compiled(NamedTuple):
    """One trace."""

    #: It takes the leaves of the arguments, and gives a list of the results' leaves, or the only one.
    function: Function
    results: Structure
    #: Puts that list together, unless it is the result already.
    unflatten: Callable[[Tree], Tree] | None
    #: It takes the arguments of a call. It runs `function` if they fit as they are, and else gives None.
    attempt: Callable[..., Tree]
    floatX: str


class Jitted:
    """A function under `jit`."""

    def __init__(self, fun: Traceable, positions: Iterable[int], names: Iterable[str]) -> None:
        if not callable(fun):
            raise TypeError(f"jit needs a function, not {fun!r}.")
        functools.update_wrapper(self, fun, updated=())
        self._fun, self._static = fun, _with_other_spellings(fun, positions, names)
        self._compiled: dict[Hashable, _Compiled] = {}
        self._recent: Sequence[_Compiled] = ()
        self._bindings = Bindings()

    def __call__(self, *arguments: Tree, **keywords: Tree) -> Tree:
        # To ask a recent trace whether the arguments fit is far quicker than to describe them.
        if not (keywords or is_tracing()) and self._bindings.hold():
            for _, _, unflatten, attempt, floatX in self._recent:
                if floatX == config.floatX and (results := attempt(*arguments)) is not None:
                    return results if unflatten is None else unflatten(results)
        if is_tracing() or holds_variables((arguments, keywords)):
            return staged(self._inlined)(*arguments, **keywords)
        compiled, leaves = self._find(arguments, keywords)
        results = compiled.function(*leaves)
        return results if compiled.unflatten is None else compiled.unflatten(results)

    def compile(self, *arguments: Tree, **keywords: Tree) -> Function:
        """The graphc function for arguments of these structures, shapes and dtypes.

        It can be pickled, saved and exported as C. It is called as this function is, but without the static
        arguments and with the others by position.

        Examples
        --------
        >>> f = graphc.func.jit(lambda x: np.sum(x * x)).compile(np.zeros(3))
        >>> f([1, 2, 3])
        array(14.)
        """
        if keywords:
            bound = inspect.signature(self._fun).bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        dynamic, named, _ = self._split(arguments, keywords)
        if named:
            raise TypeError(
                f"A compiled function takes its arguments by position, which {list(named)} cannot be."
            )
        compiled, _ = self._find(arguments, keywords)
        made = compiled.function.copy(name=compiled.function.name)
        given = tree_flatten(dynamic)[1]
        if compiled.unflatten is not None or not given.is_one_level():
            made.__class__ = TreeFunction
            forms = [each.unflatten(range(each.num_leaves)) for each in (given, compiled.results)]
            vars(made)["forms"] = forms
        return made

    def _split(
        self, arguments: Sequence[Tree], keywords: Mapping[str, Tree]
    ) -> tuple[tuple[Tree, ...], dict[str, Tree], _Static]:
        """The arguments and the keywords that are traced, and the static ones."""
        count, static = len(arguments), self._static
        fixed: _Static = {i: x for i, x in enumerate(arguments) if i in static or i - count in static}
        fixed |= {name: x for name, x in keywords.items() if name in static}
        others = tuple([x for i, x in enumerate(arguments) if i not in fixed])
        return others, {name: x for name, x in keywords.items() if name not in fixed}, fixed

    def _find(self, arguments: Sequence[Tree], keywords: Mapping[str, Tree]) -> tuple[_Compiled, list[Tree]]:
        """What is compiled for these arguments, traced now if need be, and their leaves."""
        dynamic, named, static = self._split(arguments, keywords)
        leaves, structure = tree_flatten((dynamic, named))
        key = structure, _as_key(static), config.floatX, *map(_kind_of, leaves)
        if not self._bindings.hold():
            self._compiled, self._recent, self._bindings = {}, (), Bindings()
        if (compiled := self._compiled.get(key)) is None:
            compiled = self._trace(leaves, structure, static)
            self._compiled = dict([*self._compiled.items(), (key, compiled)][-MAX_SIGNATURES:])
        self._recent = [compiled, *[other for other in self._recent if other is not compiled]][:MAX_RECENT]
        return compiled, leaves

    def _trace(self, leaves: Sequence[Tree], structure: Structure, static: _Static) -> _Compiled:
        inputs = list(map(input_like, leaves))
        dynamic, named = tree_unflatten(structure, inputs)
        for label, x in zip([p for p in _positional(self._fun) if p not in self._static], dynamic):
            if isinstance(x, Tensor):
                x.name = label
        with tracing():
            outputs, results = results_of(self._called(dynamic, named, static))
        self._bindings.watch([self._fun, *static.values()])
        outputs = without_custom_rules(list(map(in_floatx, outputs)))
        outputs = rebuild(outputs, as_constants(given_values(outputs)))
        name = getattr(self._fun, "__name__", None)
        made = function(
            inputs, outputs[0] if results.is_leaf() else outputs, name=name, on_unused_input="ignore"
        )
        is_flat = results.is_leaf() or (results.is_one_level() and results.type is list)
        attempt = self._attempt(made._exact_call(), leaves, structure, static)
        return _Compiled(made, results, None if is_flat else results.unflatten, attempt, config.floatX)

    def _attempt(
        self, run: Callable[..., Tree] | None, leaves: Sequence[Tree], structure: Structure, static: _Static
    ) -> Callable[..., Tree]:
        """The `attempt` of a trace, which was made for these leaves and static arguments."""
        (given, named), settings = structure.children(), _as_key(static)
        if run is None or named.num_children:
            return lambda *arguments: None
        numbers = [
            (i, type(leaf))
            for i, leaf in enumerate(leaves)
            if isinstance(leaf, int | float | complex | np.generic)
        ]
        if given.is_one_level() and not (self._static or numbers):
            return run

        def attempt(*arguments: Tree) -> Tree:
            if self._static:
                arguments, _, others = self._split(arguments, {})
                if _as_key(others) != settings:
                    return None
            try:
                found: list[Tree] = given.flatten_up_to(arguments)  # type: ignore[arg-type]
            except ValueError:
                return None
            for position, kind in numbers:
                if type(found[position]) is not kind:
                    return None
                found[position] = np.array(found[position])
            return run(*found)

        return attempt

    def _called(self, dynamic: Sequence[Tree], named: Mapping[str, Tree], static: _Static) -> Tree:
        supply, count = iter(dynamic), len(dynamic) + sum(isinstance(place, int) for place in static)
        by_name = {place: x for place, x in static.items() if isinstance(place, str)}
        return self._fun(
            *[static[i] if i in static else next(supply) for i in range(count)], **named, **by_name
        )

    def _inlined(self, *arguments: Tree, **keywords: Tree) -> Tree:
        dynamic, named, static = self._split(arguments, keywords)
        outputs, results = results_of(
            self._called(tree_map(traced, dynamic), tree_map(traced, named), static)
        )
        return results.unflatten(outputs)

    def __get__(self, instance: object, owner: type | None = None) -> Traceable:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        # As a decorator, this has taken the name under which pickle would look for the function.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jitted, (
            self._fun,
            [p for p in self._static if isinstance(p, int)],
            [p for p in self._static if isinstance(p, str)],
        )

    def __repr__(self) -> str:
        return f"<jit of {self._fun!r}>"


class TreeFunction(Function):
    """A function that takes and gives trees. Its inputs and outputs are their leaves."""

    #: The tuple of arguments and the result, with numbers as their leaves. A pickle holds no more than that.
    forms: list[Tree]

    @functools.cached_property
    def _structures(self) -> list[Structure]:
        return [tree_flatten(form)[1] for form in self.forms]

    def __call__(self, *arguments: Tree, **keywords: Tree) -> Tree:
        given, results = self._structures
        leaves = arguments if given.is_one_level() else leaves_like(given, arguments, "The arguments")
        found = super().__call__(*leaves, **keywords)
        return found if results.is_leaf() else results.unflatten(found)


def _kind_of(leaf: Tree) -> object:
    """What a trace knows of a leaf."""
    if not hasattr(leaf, "__array__"):
        return type(leaf)
    array = leaf if isinstance(leaf, np.ndarray) else plain_array(leaf)
    return array.shape, array.dtype


def _as_key(static: _Static) -> Hashable:
    return tuple([(place, _typed(value, place)) for place, value in static.items()])


def _typed(value: object, place: int | str) -> Hashable:
    """A static argument as a key. 1, 1.0 and True are equal, but may give different traces."""
    if isinstance(value, tuple):
        return type(value), *[_typed(item, place) for item in value]
    if not isinstance(value, Hashable):
        raise ValueError(
            f"The static argument {place!r} must be hashable, which a {type(value).__name__} is not."
        )
    return type(value), repr(value) if isinstance(value, float) else value


def _parameters(fun: Traceable) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(fun).parameters.values())
    except ValueError:  # Some functions that are written in C do not tell.
        return None


def _positional(fun: Traceable) -> list[str]:
    return [p.name for p in _parameters(fun) or () if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _with_other_spellings(
    fun: Traceable, positions: Iterable[int], names: Iterable[str]
) -> frozenset[int | str]:
    """The static parameters, each by its position and by its name."""
    static: set[int | str] = {*positions, *names}
    if not static or (parameters := _parameters(fun)) is None:
        return frozenset(static)
    pairs = list(enumerate(_positional(fun)))
    known = {*[p.name for p in parameters], *range(-len(pairs), len(pairs))}
    is_open = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
    if (unknown := static - known) and not is_open:
        raise ValueError(f"{fun} has no parameter {unknown.pop()!r} that could be static.")
    return frozenset(static.union(*[pair for pair in pairs if not static.isdisjoint(pair)]))


@overload
def jit(
    fun: Traceable,
    *,
    static_argnums: int | Iterable[int] = ...,
    static_argnames: str | Iterable[str] = ...,
    donate_argnums: object = ...,
) -> Jitted: ...
@overload
def jit(
    *,
    static_argnums: int | Iterable[int] = ...,
    static_argnames: str | Iterable[str] = ...,
    donate_argnums: object = ...,
) -> Callable[[Traceable], Jitted]: ...
def jit(
    fun: Traceable | None = None,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: object = (),
) -> Jitted | Callable[[Traceable], Jitted]:
    """Compiles `fun` at its first call. It also serves as a decorator, with or without options.

    `fun` is *traced*: it runs once on variables, which records a graph. It is traced again for other shapes
    or dtypes, and when a global or closed-over name that it reads has been bound to another value.

    Parameters
    ----------
    static_argnums, static_argnames
        The positions and the names of the arguments that are not traced. Each new value is a new trace.
    donate_argnums
        Has no effect: a function never changes its arguments.

    Examples
    --------
    >>> @graphc.func.jit(static_argnames="times")
    ... def doubled(x, times):
    ...     for _ in range(times):
    ...         x = x + x
    ...     return x
    >>> doubled(np.array([1.0, 2.0]), 3)
    array([ 8., 16.])
    """
    positions = [static_argnums] if isinstance(static_argnums, int) else list(static_argnums or ())
    names = [static_argnames] if isinstance(static_argnames, str) else list(static_argnames or ())
    return (lambda fun: Jitted(fun, positions, names)) if fun is None else Jitted(fun, positions, names)
