"""Builds and loads native code: the fixed runtime, its routines, and kernels."""

import enum
import functools
import os
import re
import runpy
import shutil
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphc.backends.c.bytecode.encoded import KernelSource, translation_unit
from graphc.backends.c.toolchain import cache, lapack, scipy
from graphc.backends.c.toolchain.compiler import (
    FOLDER,
    LINK_FLAGS,
    CompileError,
    Toolchain,
    digest,
    surviving_the_cache,
)
from graphc.backends.c.toolchain.cores import core_count, thread_count

#: A value has the same bits in every kernel only if the compiler fuses and reorders nothing by itself.
KERNEL_FLAGS = ["-ffp-contract=off", "-fwrapv", "-fno-tree-vectorize", f"-I{FOLDER / 'include'}"]
#: Kernels come vectorised and without repeated work. -O2 would take half as long again, and gain nothing.
#: Without the second flag, gcc leaves the upper halves of registers dirty, which slows the code that follows.
_QUICK_FLAGS = ["-O1", "-fexpensive-optimizations"]
_RUNTIME = FOLDER / "runtime"
#: A family of routines is the files whose names start with one word. Each is a library of its own for each
#: dtype, so that a user waits only for what is needed. These also need the files of another family.
_FAMILIES_NEEDED = {"matmul": set(), "conv": {"matmul"}}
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
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            raise CompileError("The C backend needs a Python that has the GIL. Use mode='FAST_COMPILE' here.")
        self._path = path = _runtime_folder(toolchain) / "runtime.so"
        if not cache.is_sound(path):
            _build_library(toolchain, path, list(map(Unit, _RUNTIME.glob("*.c"))))
        ffi = _declarations(toolchain)
        # Routines call into the library, so it is global. Functions and results outlive this object when
        # Python exits, so it is never unloaded.
        self._library: Any = ffi.dlopen(str(path), ffi.RTLD_NOW | ffi.RTLD_GLOBAL | ffi.RTLD_NODELETE)
        self._library.gc_set_numpy(id(np._core._multiarray_umath._ARRAY_API))  # type: ignore[attr-defined]
        self._library.gc_set_threads(thread_count())

    def find(self, path: Path, name: str) -> "Loaded | None":
        """A function of a shared library, unless that is missing, is damaged or lacks it."""
        if not cache.is_sound(path) or not (handle := self._library.gc_open(os.fsencode(path))):
            return None
        found = Loaded(self._library.gc_find(handle, name.encode()))
        weakref.finalize(found, self._library.gc_close, handle).atexit = False
        return found if found.address else None

    def address_of(self, name: str) -> int:
        """The address of one of the runtime's own functions."""
        return self._library.gc_find(self._library.gc_open(os.fsencode(self._path)), name.encode())

    def bind(self, *items: object, entry: Entry = Entry.RUN) -> Callable[..., Any]:
        """The native callable that runs a program, or chooses one. runtime/entry.c lists the `items`."""
        made: list[Callable[..., Any]] = []
        self._library.gc_make_callable(id(items), entry, id(made))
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
            cache.seal(Path(ffi.compile(folder))).replace(path)
    return runpy.run_path(str(path))["ffi"]


_runtimes: list[Runtime] = []
#: Routines stay loaded for good.
_routines: list[Loaded] = []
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
    runtime, units = load_runtime(toolchain), routine_units(name, dtype)
    family, bits = _first_word(units[0].source.stem), units[0].bits
    path = _runtime_folder(toolchain) / f"{family}_float{bits}.so"
    if not cache.is_sound(path):
        _build_library(toolchain, path, units)
    if family == "lapack":
        lapack.prepare(path, bits)
    elif family == "scipy":
        scipy.prepare(path)
    found = runtime.find(path, f"gc_{name}_{dtype}") or runtime.find(path, f"gc_{name}")
    if found is None:
        raise NotImplementedError(f"The C backend has no routine {name} for {dtype}.")
    _routines.append(found)
    return found.address


class Unit(NamedTuple):
    """A C file, and for a routine the bits of the floats that it is compiled for."""

    source: Path
    bits: int = 0


def routine_units(name: str, dtype: str) -> list[Unit]:
    """All that makes up the library of a routine. The first one defines it."""
    sources = sorted(_RUNTIME.glob("routines/*.c"))
    definition = re.compile(rf"^int (GC_TYPED\()?gc_{name}(_{dtype})?\b", re.MULTILINE)
    for source in sources:
        if found := definition.search(source.read_text()):
            break
    else:
        raise NotImplementedError(f"The C backend has no routine {name} for {dtype}.")
    # What is the same for each dtype is compiled with float64.
    family, bits = _first_word(source.stem), 32 if found[1] and dtype == "float32" else 64
    families = {family, *_FAMILIES_NEEDED.get(family, {"rows"})}
    others = [other for other in sources if _first_word(other.stem) in families and other != source]
    return [Unit(each, 64 if each.stem == "rows" else bits) for each in (source, *others)]


def _first_word(name: str) -> str:
    return name.partition("_")[0]


@functools.cache
def _runtime_digest() -> str:
    return digest(*[path.read_bytes() for path in sorted(_RUNTIME.rglob("*.[ch]"))])


def _runtime_folder(toolchain: Toolchain) -> Path:
    return toolchain.folder / f"runtime_{_runtime_digest()}"


def _build_library(toolchain: Toolchain, path: Path, units: Sequence[Unit]) -> None:
    """Links `units`. Those that no earlier library has needed are compiled first."""
    objects = {unit: path.with_name(f"{unit.source.stem}_{unit.bits}.o") for unit in units}
    missing = [unit for unit, made in objects.items() if not cache.is_sound(made)]
    # The tiles take by far the longest, so they start first.
    missing.sort(key=lambda unit: unit.source.stem != "matmul_tiles")
    if missing:
        print(f"graphc: building {path.name}, once for this machine...", file=sys.stderr, flush=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with toolchain.build_folder() as folder:
        drafts = {unit: Path(folder, objects[unit].name) for unit in missing}
        flags = [f"-I{_RUNTIME}", "-ffp-contract=fast", "-c"]
        toolchain.run_all([[*flags, f"-DGC_BITS={u.bits}", u.source, "-o", to] for u, to in drafts.items()])
        for unit, draft in drafts.items():
            cache.seal(draft).replace(objects[unit])
        draft = Path(folder, path.name)
        toolchain.run(*LINK_FLAGS, *[objects[unit] for unit in units], "-o", draft, "-pthread", "-lm", "-ldl")
        cache.seal(draft).replace(path)


@functools.lru_cache(maxsize=4096)
def kernel_name(source: KernelSource) -> str:
    """The name of a kernel's function, and of its file in the cache."""
    return f"kernel_{digest(source.body)}"


@surviving_the_cache
def load_kernels(toolchain: Toolchain, sources: Sequence[KernelSource]) -> list[Loaded]:
    """Each kernel, loaded. Those that the cache lacks are compiled, on all cores."""

    def find(source: KernelSource) -> Loaded | None:
        name = kernel_name(source)
        return load_runtime(toolchain).find(toolchain.folder / f"{name}.so", name)

    cached = list(map(find, sources))
    if missing := [source for source, kernel in zip(sources, cached) if kernel is None]:
        _build_kernels(toolchain, missing)
    kernels = [found for source, kernel in zip(sources, cached) if (found := kernel or find(source))]
    if len(kernels) < len(sources):
        raise PermissionError(f"a compiled kernel does not load. Does {toolchain.folder} allow running code?")
    return kernels


def _build_kernels(toolchain: Toolchain, sources: Sequence[KernelSource]) -> None:
    # Starting the compiler costs as much as a small kernel, so each core gets one file of several.
    batches: list[list[KernelSource]] = [[] for _ in range(min(core_count(), len(sources)))]
    for source in sorted(sources, key=lambda source: -len(source.body)):
        min(batches, key=lambda batch: sum(len(member.body) for member in batch)).append(source)
    with toolchain.build_folder() as folder:
        files = [Path(folder, f"{number}.c") for number in range(len(batches))]
        for file, batch in zip(files, batches):
            file.write_text(translation_unit((kernel_name(source), source) for source in batch))
        toolchain.run_all(
            [
                [*KERNEL_FLAGS, *_QUICK_FLAGS, *LINK_FLAGS, file, "-o", file.with_suffix(".so"), "-lm"]
                for file in files
            ]
        )
        for file, batch in zip(files, batches):
            cache.seal(file.with_suffix(".so"))
            for source in batch:
                # Each kernel is cached by its own content: as a link to the library that holds it.
                entry = Path(folder, f"{kernel_name(source)}.so")
                try:
                    os.link(file.with_suffix(".so"), entry)
                except OSError:
                    shutil.copy(file.with_suffix(".so"), entry)
                entry.replace(toolchain.folder / entry.name)
