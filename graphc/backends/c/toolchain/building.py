"""Builds native code into the cache: the fixed runtime, its routines, and kernels."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from graphc.backends.c.bytecode.encoded import KernelSource, translation_unit
from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain.compiler import FOLDER, Toolchain, digest
from graphc.backends.c.toolchain.cores import core_count

#: A value has the same bits in every kernel only if the compiler fuses and reorders nothing by itself.
_KERNEL_FLAGS = ["-ffp-contract=off", "-fwrapv", "-fno-tree-vectorize", f"-I{FOLDER / 'include'}"]
#: Kernels come vectorised and without repeated work. -O2 would take half as long again, and gain nothing.
#: Without the second flag, gcc leaves the upper halves of registers dirty, which slows the code that follows.
_GCC_FLAGS, _CLANG_FLAGS = ["-O1", "-fexpensive-optimizations"], ["-O1"]
_RUNTIME = FOLDER / "runtime"
#: A family of routines is the files whose names start with one word. Each is a library of its own for each
#: dtype, so that a user waits only for what is needed. These also need the files of another family.
_FAMILIES_NEEDED = {"matmul": set(), "conv": {"matmul"}}
#: A line that defines a routine starts with its type, or with the macro that writes it.
_DEFINITION = re.compile(r"^(?:int |(?!GC_)[A-Z_]+\()(GC_TYPED\()?gc_(\w+)", re.MULTILINE)


class Unit(NamedTuple):
    """A C file, and for a routine the bits of the floats that it is compiled for."""

    source: Path
    bits: int = 0

    @property
    def family(self) -> str:
        """The first word of its name."""
        return self.source.stem.partition("_")[0]


@functools.cache
def routine_files() -> dict[str, tuple[Path, bool]]:
    """For each routine: the file that defines it, and whether there is one for each dtype."""
    sources = sorted(_RUNTIME.glob("routines/*.c"))
    found = [(source, _DEFINITION.findall(source.read_text("utf-8"))) for source in sources]
    return {name: (source, bool(typed)) for source, definitions in found for typed, name in definitions}


def routine_units(name: str, dtype: str) -> list[Unit]:
    """All that makes up the library of a routine. The first one defines it."""
    if not (found := routine_files().get(f"{name}_{dtype}") or routine_files().get(name)):
        raise NotImplementedError(f"The C backend has no routine {name} for {dtype}.")
    # What is the same for each dtype is compiled with float64.
    first = Unit(found[0], 32 if found[1] and dtype == "float32" else 64)
    sources = sorted(_RUNTIME.glob("routines/*.c"))
    families = {first.family, "imports", *_FAMILIES_NEEDED.get(first.family, {"rows"})}
    others = [Unit(each, 64 if each.stem in ("imports", "rows") else first.bits) for each in sources]
    return [first, *[unit for unit in others if unit.family in families and unit != first]]


def build_runtime(toolchain: Toolchain) -> Path:
    """The library of the interpreter, the thread pool and the allocator. It is built unless it is cached."""
    return _build_library(toolchain, "runtime", list(map(Unit, sorted(_RUNTIME.glob("*.c")))))


def build_routines(toolchain: Toolchain, units: Sequence[Unit]) -> Path:
    """The library of what `routine_units` gives. It is built unless it is cached."""
    return _build_library(toolchain, f"{units[0].family}_float{units[0].bits}", units)


@functools.cache
def _runtime_digest() -> str:
    return digest(*[path.read_bytes() for path in sorted(_RUNTIME.rglob("*.[ch]"))])


def _build_library(toolchain: Toolchain, name: str, units: Sequence[Unit]) -> Path:
    """Links `units`. Those that no earlier library has needed are compiled first."""
    path = toolchain.library(name, toolchain.folder / f"runtime_{_runtime_digest()}")
    if cache.is_sound(path):
        return path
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
        # On Arm, gcc would move a tile's loads up until its sums no longer fit the registers.
        flags += [] if toolchain.is_clang else ["-fno-schedule-insns"]
        toolchain.run_all([[*flags, f"-DGC_BITS={u.bits}", u.source, "-o", to] for u, to in drafts.items()])
        for unit, draft in drafts.items():
            cache.enter(cache.seal(draft), objects[unit])
        draft = Path(folder, path.name)
        toolchain.run("-shared", *objects.values(), "-o", draft, "-lm", *toolchain.target.system_libraries)
        cache.enter(cache.seal(draft), path)
    return path


@functools.lru_cache(maxsize=4096)
def kernel_name(source: KernelSource) -> str:
    """The name of a kernel's function, and of its file in the cache."""
    return f"kernel_{digest(source.body)}"


def build_kernels(toolchain: Toolchain, sources: Sequence[KernelSource]) -> None:
    """Compiles on all cores. Afterwards each kernel is in the library of its name."""
    # Starting the compiler costs as much as a small kernel, so each core gets one file of several.
    batches: list[list[KernelSource]] = [[] for _ in range(min(core_count(), len(sources)))]
    for source in sorted(sources, key=lambda source: -len(source.body)):
        min(batches, key=lambda batch: sum(len(member.body) for member in batch)).append(source)
    # The sources lie outside the cache, since Zig stumbles over some characters that its path may have.
    with toolchain.build_folder() as folder, TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        files = [Path(scratch, f"{number}.c") for number in range(len(batches))]
        for file, batch in zip(files, batches):
            file.write_text(translation_unit((kernel_name(source), source) for source in batch))
        libraries = [toolchain.library(file.stem, folder) for file in files]
        flags = [*_KERNEL_FLAGS, *(_CLANG_FLAGS if toolchain.is_clang else _GCC_FLAGS), "-shared"]
        toolchain.run_all([[*flags, file, "-o", library, "-lm"] for file, library in zip(files, libraries)])
        for library, batch in zip(libraries, batches):
            cache.seal(library)
            for name in map(kernel_name, batch):
                # Each kernel is cached by its own content: as a link to the library that holds it.
                entry = toolchain.library(name, folder)
                try:
                    os.link(library, entry)
                except OSError:
                    shutil.copy(library, entry)
                cache.enter(entry, toolchain.library(name))
