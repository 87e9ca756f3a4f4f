"""The C compiler, and the folder that caches what it builds."""

import concurrent.futures
import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain.cores import core_count
from graphc.backends.c.toolchain.target import HOST, Target
from graphc.config import config

FOLDER = Path(__file__).parents[1]
_FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-pipe", "-w", "-fno-strict-aliasing", "-fno-math-errno"]
#: Zig's defaults trap at undefined behaviour, and add debugging information.
_ZIG_FLAGS = ["cc", "-fno-sanitize=undefined", "-g0"]

#: Pruning looks at every file, so it waits this long between runs.
PRUNING_SECONDS = 600
_DISK_TROUBLE = re.compile("No space left|quota exceeded|Read-only file system|No such file or directory")

Built = TypeVar("Built")


class CompileError(RuntimeError):
    """The C compiler is missing, or has failed."""


class NoCompilerError(CompileError):
    """There is no C compiler, or none whose code this Python can run."""


def digest(*parts: str | bytes) -> str:
    """A short name for this content."""
    data = [part.encode(errors="surrogatepass") if isinstance(part, str) else part for part in parts]
    return hashlib.blake2b(b"\0".join(data), digest_size=14).hexdigest()


def find_compiler(cc: str, target: Target = HOST) -> list[str]:
    """The command for `cc`. For the default, any compiler will do."""
    program, *options = [cc] if os.path.isfile(cc) else target.split(cc) or [""]
    for name in target.compilers if cc == "cc" else [] if program == "zig" else [program]:
        if (found := shutil.which(name)) and not target.is_stub(found):
            return [found, *target.architecture_flags, *options]
    if program in ("cc", "zig") and (zig := _find_zig()):
        return [zig, *_ZIG_FLAGS, *[option for option in options if option != "cc"]]
    raise NoCompilerError(
        f"There is no C compiler {program!r}. Run `pip install ziglang`, which is the extra 'compiler'. "
        + target.remedy
    )


def require_native_code(cc: str) -> None:
    """Raises NoCompilerError, with the way out, unless this process can build and run native code."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise NoCompilerError("graphc's native code needs the GIL. Use a Python that is not free-threaded.")
    find_compiler(cc)


def _find_zig() -> str | None:
    package = importlib.util.find_spec("ziglang")
    folders = (package and package.submodule_search_locations) or []
    return shutil.which("zig", path=os.pathsep.join([*folders, *os.get_exec_path()]))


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

    def __init__(self, cc: str, cflags: str, cache_dir: str, target: Target = HOST) -> None:
        compiler = find_compiler(cc, target)
        self.target = target
        self.command = [*compiler, *_FLAGS, *target.processor_flags, *target.split(cflags)]
        binary = os.stat(compiler[0])
        sources = [
            path.read_bytes()
            for path in [*sorted(FOLDER.glob("include/*")), FOLDER / "toolchain/building.py"]
        ]
        identity = digest(*self.command, str((binary.st_size, binary.st_mtime)), target.processor(), *sources)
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
    def _macros(self) -> dict[str, str]:
        """Those of the compiler's own macros that tell what it is, and what it builds for."""
        note = self.folder / "macros"
        if (noted := cache.read(note)) is None:
            with self.build_folder() as folder:
                (empty := Path(folder, "empty.c")).touch()
                found = re.findall(r"define (__AVX\w+|__clang__|GC_\w+) (.*)", self.run("-dM", "-E", empty))
            cache.publish(note, noted := json.dumps(dict(found)).encode())
        return json.loads(noted)

    @property
    def is_clang(self) -> bool:
        """Whether the compiler is clang, as zig's and Apple's are."""
        return "__clang__" in self._macros

    @property
    def vector_bytes(self) -> int:
        """The size of the processor's vectors. The flag `-DGC_VECTOR_BYTES=` overrides it."""
        macros = self._macros
        widest = (
            64 if {"__AVX512VL__", "__AVX512DQ__"} <= macros.keys() else 32 if "__AVX2__" in macros else 16
        )
        return int(macros.get("GC_VECTOR_BYTES", widest))

    def library(self, name: str, folder: str | Path | None = None) -> Path:
        """The path of a shared library: in the cache, unless `folder` is given."""
        return Path(folder or self.folder, name + self.target.library_suffix)

    def run(self, *arguments: str | Path) -> str:
        """Runs the compiler, and returns what it printed."""
        # Zig would keep a copy of all that it builds, without a limit.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            done = subprocess.run(
                [*self.command, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"ZIG_LOCAL_CACHE_DIR": scratch},
                creationflags=HOST.quiet_process_flags,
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
