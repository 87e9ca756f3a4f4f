"""The C compiler, and the folder that caches what it builds."""

import concurrent.futures
import contextlib
import functools
import hashlib
import importlib.util
import itertools
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain.cores import core_count
from graphc.config import config

FOLDER = Path(__file__).parents[1]
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-pipe", "-w", "-fno-strict-aliasing", "-fno-math-errno"]
_FLAGS += ["-march=native", "-mprefer-vector-width=512"] if _IS_X86 else []
LINK_FLAGS = ["-shared", *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else [])]


#: Pruning looks at every file, so it waits this long between runs.
PRUNING_SECONDS = 600
_DISK_TROUBLE = re.compile("No space left|quota exceeded|Read-only file system|No such file or directory")

Built = TypeVar("Built")


class CompileError(RuntimeError):
    """The C compiler is missing, or has failed."""


class NoCompilerError(CompileError):
    """There is no C compiler."""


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


def find_compiler(cc: str) -> list[str]:
    """The command for `cc`. For the default, any compiler will do."""
    program, *options = shlex.split(cc) or [""]
    for name in [program, "gcc", "clang"] if cc == "cc" else [program]:
        if found := shutil.which(name):
            return [found, *options]
    if cc in ("cc", "zig") and (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        # Zig's defaults trap at undefined behaviour, and add debugging information.
        return [str(Path(zig.origin).with_name("zig")), "cc", "-fno-sanitize=undefined", "-g0"]
    raise NoCompilerError(
        f"There is no C compiler {program!r}. Install gcc or clang, and name it in config.cc if it is "
        "not on the PATH. Or run `pip install ziglang`, which is the extra 'compiler'."
    )


def surviving_the_cache(build: Callable[..., Built]) -> Callable[..., Built]:
    """`build(toolchain, ...)`, tried once more in a temporary folder if the cache is read-only or full."""

    @functools.wraps(build)
    def attempt(toolchain: "Toolchain", *arguments: Any) -> Built:
        try:
            return build(toolchain, *arguments)
        except (OSError, CompileError) as error:
            if toolchain.is_temporary or not (isinstance(error, OSError) or _DISK_TROUBLE.search(str(error))):
                raise
            # A folder that was cleared in the meantime is no reason to leave it.
            if isinstance(error, FileNotFoundError) or "No such file" in str(error):
                cache.make_private(toolchain.folder)
            else:
                toolchain.give_up_cache(error)
        return build(toolchain, *arguments)

    return attempt


class Toolchain:
    """One compiler with its flags, on this processor. All that it builds lies in `folder`."""

    def __init__(self, cc: str, cflags: str, cache_dir: str) -> None:
        compiler = find_compiler(cc)
        self.command = [*compiler, *_FLAGS, *shlex.split(cflags)]
        binary = os.stat(compiler[0])
        sources = [
            path.read_bytes() for path in [*sorted(FOLDER.glob("include/*")), FOLDER / "toolchain/library.py"]
        ]
        identity = digest(*self.command, str((binary.st_size, binary.st_mtime)), _processor(), *sources)
        self.folder = Path(cache_dir).absolute() / identity
        self.is_temporary = False

    def give_up_cache(self, reason: Exception) -> None:
        """Builds in a temporary folder from now on."""
        warnings.warn(
            f"graphc cannot use its cache, so this process compiles everything anew: {str(reason)[-300:]}. "
            "Set GRAPHC_CACHE_DIR to a folder of your own that has room.",
            stacklevel=2,
        )
        self.folder, self.is_temporary = cache.temporary_folder(), True

    @functools.cached_property
    @surviving_the_cache
    def vector_bytes(self) -> int:
        """The size of the processor's vectors. The flag `-DGC_VECTOR_BYTES=` overrides it."""
        note = self.folder / "vector_bytes"
        if (noted := cache.read(note)) is None:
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
            cache.publish(note, noted := macros.get("GC_VECTOR_BYTES", str(widest)).encode())
        return int(noted)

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

    @contextlib.contextmanager
    def build_folder(self) -> Iterator[str]:
        """A private folder to build in. Afterwards, and now and then, the cache is pruned."""
        with cache.build_folder(self.folder) as folder:
            yield folder
        stamp = self.folder / "pruned"
        with contextlib.suppress(OSError):
            if self.is_temporary:
                return
            if not stamp.exists() or time.time() - stamp.stat().st_mtime >= PRUNING_SECONDS:
                stamp.touch()
                cache.prune(self.folder.parent, config.cache_megabytes * 10**6)


_toolchain = functools.cache(Toolchain)


def current_toolchain() -> Toolchain:
    """The toolchain that `config` names."""
    toolchain = _toolchain(config.cc, config.cflags, config.cache_dir)
    try:
        # The user may clear the cache at any time.
        cache.make_private(toolchain.folder)
    except OSError as error:
        toolchain.give_up_cache(error)
    return toolchain
