"""Loads native code, and has it built if the cache lacks it: the fixed runtime, its routines, and kernels."""

import ctypes
import enum
import functools
import os
import runpy
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphc.backends.c.bytecode.encoded import KernelSource
from graphc.backends.c.toolchain import cache, lapack, scipy, tables
from graphc.backends.c.toolchain.building import (
    build_kernels,
    build_routines,
    build_runtime,
    kernel_name,
    routine_units,
)
from graphc.backends.c.toolchain.compiler import (
    Toolchain,
    require_native_code,
    surviving_the_cache,
)
from graphc.backends.c.toolchain.cores import thread_count

_DECLARATIONS = """
    void gc_set_threads(int);
    void gc_set_numpy(intptr_t);
    void gc_make_callable(intptr_t, int, intptr_t);
    intptr_t gc_open(const char *);
    intptr_t gc_find(intptr_t, const char *);
    void gc_close(intptr_t);
"""


class Entry(enum.IntEnum):
    """What a native callable does with its arguments."""

    RUN = 0
    #: It runs the program only if no argument needs converting, and else gives None.
    RUN_IF_EXACT = 1
    #: It chooses a version, and calls that.
    DISPATCH = 2


class Loaded:
    """A function in memory. Its library is unloaded once all of its functions are dropped."""

    def __init__(self, address: int) -> None:
        self.address = address


class Runtime:
    """The fixed library: interpreter, thread pool and allocator. A process loads one."""

    def __init__(self, toolchain: Toolchain) -> None:
        require_native_code(toolchain.command[0])
        path = build_runtime(toolchain)
        #: Functions and results outlive this object when Python exits, and ctypes never unloads a library.
        self.library = ctypes.CDLL(str(path))
        tables.connect(self.library, "gc_python", ctypes.pythonapi)
        self._functions: Any = _declarations(toolchain).dlopen(str(path))
        self._functions.gc_set_numpy(id(np._core._multiarray_umath._ARRAY_API))  # type: ignore[attr-defined]
        self._functions.gc_set_threads(thread_count())

    def find(self, path: Path, name: str) -> "Loaded | None":
        """A function of a shared library, unless that is missing, is damaged or lacks it."""
        if not cache.is_sound(path) or not (handle := self._functions.gc_open(os.fsencode(path))):
            return None
        found = Loaded(self._functions.gc_find(handle, name.encode()))
        weakref.finalize(found, self._functions.gc_close, handle).atexit = False
        return found if found.address else None

    def bind(self, *items: object, entry: Entry = Entry.RUN) -> Callable[..., Any]:
        """The native callable that runs a program, or chooses one. runtime/entry.c lists the `items`."""
        made: list[Callable[..., Any]] = []
        self._functions.gc_make_callable(id(items), entry, id(made))
        return made[0]


def _declarations(toolchain: Toolchain) -> Any:
    """cffi's description of the runtime. It is cached as a module, since parsing C takes cffi 0.1 s."""
    path = toolchain.folder / "declarations.py"
    if not cache.is_sound(path):
        import cffi  # noqa: PLC0415

        ffi = cffi.FFI()
        ffi.cdef(_DECLARATIONS)
        ffi.set_source("declarations", None)
        with toolchain.build_folder() as folder:
            cache.enter(cache.seal(Path(ffi.compile(folder))), path)
    return runpy.run_path(str(path))["ffi"]


_runtimes: list[Runtime] = []
_loading = threading.Lock()


@surviving_the_cache
def load_runtime(toolchain: Toolchain) -> Runtime:
    """The runtime of this process. The first toolchain that asks builds it."""
    with _loading:
        if not _runtimes:
            _runtimes.append(Runtime(toolchain))
    return _runtimes[0]


@functools.cache
@surviving_the_cache
def load_routine(toolchain: Toolchain, name: str, dtype: str) -> int:
    """The address of a routine. The library that holds it is built when a program first needs it."""
    units = routine_units(name, dtype)
    library = ctypes.CDLL(str(build_routines(toolchain, units)))
    tables.connect(library, "gc_runtime", load_runtime(toolchain).library)
    if units[0].family == "lapack":
        lapack.prepare(library, units[0].bits)
    elif units[0].family == "scipy":
        scipy.prepare(library)
    for symbol in (f"gc_{name}_{dtype}", f"gc_{name}"):
        if hasattr(library, symbol):
            return tables.address_of(library, symbol)
    raise NotImplementedError(f"The C backend has no routine {name} for {dtype}.")


@surviving_the_cache
def load_kernels(toolchain: Toolchain, sources: Sequence[KernelSource]) -> list[Loaded]:
    """Each kernel, loaded. Those that the cache lacks are compiled, on all cores."""

    def find(source: KernelSource) -> Loaded | None:
        name = kernel_name(source)
        return load_runtime(toolchain).find(toolchain.library(name), name)

    cached = list(map(find, sources))
    if missing := [source for source, kernel in zip(sources, cached) if kernel is None]:
        build_kernels(toolchain, missing)
    kernels = [found for source, kernel in zip(sources, cached) if (found := kernel or find(source))]
    if len(kernels) < len(sources):
        raise PermissionError(f"a compiled kernel does not load. Does {toolchain.folder} allow running code?")
    return kernels
