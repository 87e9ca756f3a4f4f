"""Watches the global and closed-over names that a function reads, so that `jit` knows when to trace again."""

import dis
import functools
import sysconfig
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, MethodType

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_UNBOUND = object()


class Bindings:
    """The values that some names had when functions were traced."""

    def __init__(self) -> None:
        self._globals: list[tuple[dict[str, object], str, object]] = []
        self._cells: list[tuple[CellType, object]] = []
        self._seen: dict[int, object] = {}

    def hold(self) -> bool:
        """Whether each name still has its value."""
        for names, name, value in self._globals:
            if names.get(name, _UNBOUND) is not value and not _is_same(names.get(name), value):
                return False
        for cell, value in self._cells:
            if cell.cell_contents is not value and not _is_same(cell.cell_contents, value):
                return False
        return True

    def watch(self, roots: Iterable[object]) -> None:
        """Adds the names that these functions read, and those of the user's functions that they may call."""
        pending = [(root, None) for root in roots]
        while pending:
            value, package = pending.pop()
            if id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            if not isinstance(value, FunctionType):
                pending += [(part, package) for part in _callables_in(value)]
            elif _package_of(value) == "graphc":
                pending += [(content, package) for _, _, content in _closure(value)]
            elif package in (None, _package_of(value)) or not value.__code__.co_filename.startswith(
                _LIBRARIES
            ):
                pending += [(found, _package_of(value)) for found in self._watch_names(value)]  # type: ignore[misc]

    def _watch_names(self, function: FunctionType) -> list[object]:
        read, written = _names_in(function.__code__)
        names = function.__globals__
        # A name that the function binds itself, such as a count of its traces, says nothing about its input.
        watched = [(names, name, names[name]) for name in read - written if name in names]
        cells = [(cell, content) for name, cell, content in _closure(function) if name not in written]
        self._globals += watched
        self._cells += cells
        return [entry[-1] for entry in [*watched, *cells]]


def _is_same(new: object, old: object) -> bool:
    return type(new) is type(old) and isinstance(old, int | float | complex | str) and repr(new) == repr(old)


def _package_of(value: object) -> str:
    if isinstance(value, FunctionType):
        # `functools.wraps` overwrites a function's own `__module__`.
        return str(value.__globals__.get("__name__")).partition(".")[0]
    return type(value).__module__.partition(".")[0]


def _closure(function: FunctionType) -> Iterator[tuple[str, CellType, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        if cell != CellType():
            yield name, cell, cell.cell_contents


def _callables_in(value: object) -> list[object]:
    """What a call of `value`, or of one of its methods or items, may run."""
    if isinstance(value, MethodType):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, functools.partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, list | tuple | dict):
        parts = list(value.values() if isinstance(value, dict) else value)
    elif isinstance(value, type):
        parts = [
            part for cls in value.__mro__ for part in vars(cls).values() if isinstance(part, FunctionType)
        ]
    elif callable(value) and _package_of(value) == "graphc":
        parts = list(getattr(value, "__dict__", {}).values())
    else:
        parts = [type(value), getattr(value, "__dict__", {}).get("__wrapped__")]
    return [part for part in parts if callable(part) or isinstance(value, MethodType)]


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[set[str], set[str]]:
    """The global names that `code` and the functions within it read, and the outer names that they bind."""
    instructions = list(dis.get_instructions(code))
    read = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    written = {each.argval for each in instructions if each.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            read, written = read | _names_in(inner)[0], written | _names_in(inner)[1]
    return read, written - set(code.co_cellvars)
