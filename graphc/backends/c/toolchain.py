"""The C compiler, and the folder that caches what it builds."""

import concurrent.futures
import functools
import hashlib
import itertools
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from graphc.config import config

FOLDER = Path(__file__).parent
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-pipe", "-w", "-fno-strict-aliasing", "-fno-math-errno"]
_FLAGS += ["-march=native", "-mprefer-vector-width=512"] if _IS_X86 else []
LINK_FLAGS = ["-shared", *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else [])]


class CompileError(RuntimeError):
    """The C compiler is missing, or has failed."""


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def digest(*parts: str | bytes) -> str:
    """A short name for this content."""
    data = [part.encode(errors="surrogatepass") if isinstance(part, str) else part for part in parts]
    return hashlib.blake2b(b"\0".join(data), digest_size=14).hexdigest()


def _processor() -> str:
    try:
        with open("/proc/cpuinfo") as lines:
            first = list(itertools.takewhile(str.strip, lines))
    except OSError:
        return platform.processor()
    wanted = ("model name", "flags", "Features", "CPU part")
    return "".join(line for line in first if line.startswith(wanted))


class Toolchain:
    """One compiler with its flags, on this processor. All that it builds lies in `folder`."""

    def __init__(self, cc: str, cflags: str, cache_dir: str) -> None:
        program, *options = shlex.split(cc) or [""]
        found = shutil.which(program)
        if found is None:
            raise CompileError(
                f"There is no C compiler {program!r}. Install gcc or clang and name it in config.cc, "
                "or run on NumPy with mode='FAST_COMPILE'."
            )
        self.command = [found, *options, *_FLAGS, *shlex.split(cflags)]
        binary = os.stat(found)
        sources = [path.read_bytes() for path in [*sorted(FOLDER.glob("include/*")), FOLDER / "library.py"]]
        identity = digest(*self.command, str((binary.st_size, binary.st_mtime)), _processor(), *sources)
        self.folder = Path(cache_dir).absolute() / identity
        try:
            Path(cache_dir).mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise CompileError(
                f"Cannot make the cache: {error}. Set GRAPHC_CACHE_DIR to another folder."
            ) from None

    @functools.cached_property
    def vector_bytes(self) -> int:
        """The size of the processor's vectors. The flag `-DGC_VECTOR_BYTES=` overrides it."""
        note = self.folder / "vector_bytes"
        if not note.exists():
            macros = dict(
                line.split(" ", 2)[1:] for line in self.run("-dM", "-E", "-x", "c", os.devnull).splitlines()
            )
            widest = (
                64
                if {"__AVX512VL__", "__AVX512DQ__"} <= macros.keys()
                else 32
                if "__AVX2__" in macros
                else 16
            )
            self.publish(note, macros.get("GC_VECTOR_BYTES", str(widest)).encode())
        return int(note.read_text())

    def run(self, *arguments: str | Path) -> str:
        """Runs the compiler, and returns what it printed."""
        done = subprocess.run(
            [*self.command, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        if done.returncode:
            raise CompileError(
                f"The C compiler failed: {shlex.join(map(str, done.args))}\n{done.stderr[-4000:]}"
            )
        return done.stdout

    def run_all(self, jobs: Sequence[Sequence[str | Path]]) -> None:
        """Runs the compiler once for each list of arguments, on all cores."""
        with concurrent.futures.ThreadPoolExecutor(core_count()) as pool:
            list(pool.map(lambda arguments: self.run(*arguments), jobs))

    def workshop(self) -> tempfile.TemporaryDirectory[str]:
        """A private folder to build in. Files enter the cache from it whole, so processes need no lock."""
        return tempfile.TemporaryDirectory(prefix="building-", dir=self.folder)

    def publish(self, path: Path, content: bytes) -> None:
        """Writes a file of the cache in one step."""
        with self.workshop() as workshop:
            draft = Path(workshop, path.name)
            draft.write_bytes(content)
            draft.replace(path)


_toolchain = functools.cache(Toolchain)


def current_toolchain() -> Toolchain:
    """The toolchain that `config` names."""
    toolchain = _toolchain(config.cc, config.cflags, config.cache_dir)
    # The user may clear the cache at any time.
    toolchain.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return toolchain
