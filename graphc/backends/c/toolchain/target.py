"""All that graphc's Python knows of operating systems and processors. runtime/platform.h is C's side."""

import contextlib
import ctypes
import itertools
import os
import shlex
import subprocess
import sys
import sysconfig
from dataclasses import dataclass

import numpy as np

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


@dataclass(frozen=True)
class Target:
    """A platform to build for. `system` is as in `sys.platform`. `machine` is "x86_64" or "aarch64"."""

    system: str
    machine: str

    def __str__(self) -> str:
        system = {"linux": "Linux", "darwin": "macOS", "win32": "Windows"}.get(self.system, self.system)
        return f"{system} on {self.machine}"

    @property
    def compilers(self) -> list[str]:
        """What to look for on the PATH. Gcc for Windows misaligns vectors, so zig serves there."""
        return [] if self.system == "win32" else ["cc", "gcc", "clang"]

    @property
    def remedy(self) -> str:
        """How a user gets a compiler, beside zig."""
        known = {"darwin": "Or run `xcode-select --install`.", "win32": ""}
        return known.get(
            self.system, "Or install gcc or clang, and name it in config.cc if it is not on the PATH."
        )

    @property
    def processor_flags(self) -> list[str]:
        """The flags that let the compiler use all of this processor."""
        if self.machine == "x86_64":
            # Under Rosetta, an Arm build of clang would take "native" for an Apple chip.
            return [] if _sysctl("sysctl.proc_translated") else ["-march=native", "-mprefer-vector-width=512"]
        # On macOS the default is the M1 already, and Apple's clang before version 15 knows no "native".
        return ["-mcpu=native"] if self.machine == "aarch64" and self.system == "linux" else []

    @property
    def architecture_flags(self) -> list[str]:
        """Apple's clang builds for the Mac's own chip, even for a Python that runs under Rosetta."""
        return ["-arch", self.machine.replace("aarch64", "arm64")] if self.system == "darwin" else []

    @property
    def library_suffix(self) -> str:
        """The end of the name of a shared library."""
        return {"darwin": ".dylib", "win32": ".dll"}.get(self.system, ".so")

    @property
    def system_libraries(self) -> list[str]:
        """What the runtime links beside the math library. Before glibc 2.34 these were apart from libc."""
        return ["-pthread", "-ldl"] if self.system == "linux" else []

    @property
    def signs_libraries(self) -> bool:
        """Whether the system checks a library by its signature, which allows nothing behind it."""
        return self.system == "darwin"

    @property
    def has_modes(self) -> bool:
        """Whether a file's owner and mode tell who can write to it. Windows inherits access lists instead."""
        return self.system != "win32"

    @property
    def can_emulate_a_gpu(self) -> bool:
        """The emulator switches stacks and catches faults as Linux does."""
        return self.system == "linux"

    @property
    def quiet_process_flags(self) -> int:
        """For `subprocess`: keeps a program without a console from flashing one for each compiler."""
        return getattr(subprocess, "CREATE_NO_WINDOW", 0)

    def split(self, command: str) -> list[str]:
        """The words of a command line. On Windows a backslash is part of a path."""
        return shlex.split(command.replace("\\", "\\\\") if self.system == "win32" else command)

    def is_stub(self, compiler: str) -> bool:
        """Whether running `compiler` would only open the dialog in which a Mac offers its developer tools."""
        if self.system != "darwin" or os.path.dirname(compiler) != "/usr/bin":
            return False
        found = subprocess.run(["xcode-select", "--print-path"], capture_output=True, text=True)
        return not os.path.isdir(found.stdout.strip())

    def processor(self) -> str:
        """Text that differs between processors, which may share a cache but no native code."""
        if self.system == "linux":
            with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
                wanted = ("model name", "flags", "Features", "CPU implementer", "CPU part")
                return "".join(
                    line for line in itertools.takewhile(str.strip, lines) if line.startswith(wanted)
                )
        name = _sysctl("machdep.cpu.brand_string").decode() or os.environ.get("PROCESSOR_IDENTIFIER", "")
        # A virtual machine may hide instructions from a chip of the same name.
        features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
        return " ".join([name, *[feature for feature, is_there in features.items() if is_there]])

    def cores(self) -> int:
        """The cores that this process may use. Apple's efficiency cores would only hold up each job."""
        if fast := int.from_bytes(_sysctl("hw.perflevel0.logicalcpu"), "little"):
            return fast
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _sysctl(name: str) -> bytes:
    """A fact from the kernel of macOS, without its final zeros. Empty if it is unknown, or elsewhere."""
    if HOST.system != "darwin":
        return b""
    value, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    failed = ctypes.CDLL(None).sysctlbyname(
        name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return b"" if failed else value.raw[: size.value].rstrip(b"\0")


# It is this Python's machine that counts: an Arm computer may run one for x86.
_machine = os.uname().machine if hasattr(os, "uname") else sysconfig.get_platform().removeprefix("win-")
#: The platform of this process.
HOST = Target(sys.platform, _MACHINES.get(_machine, _machine))
