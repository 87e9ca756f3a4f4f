"""Compiles and links graphc's native code for macOS or Windows with zig. Any warning is an error.

It builds the runtime, the routines and the kernels of the Op cases. It runs none of them.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import graphc
from graphc.backends.c.bytecode.encoded import KernelSource
from graphc.backends.c.programs import Programs
from graphc.backends.c.toolchain import building
from graphc.backends.c.toolchain.compiler import Toolchain
from graphc.backends.c.toolchain.target import Target
from graphc.backends.python import NumPyFunction
from graphc.backends.request import Request
from graphc.planner.versions import GENERAL

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.cases import all_cases

#: By zig's names.
TARGETS = {
    "aarch64-macos": Target("darwin", "aarch64"),
    "x86_64-macos": Target("darwin", "x86_64"),
    "x86_64-windows": Target("win32", "x86_64"),
}
#: The quick form takes one case in so many, and leaves out the routines that take longest.
QUICK_STRIDE, SLOW_FAMILIES = 60, ("matmul", "conv")


class Gathering(graphc.Mode):
    """A mode that notes the kernels of each function, as `toolchain` would get them."""

    def __init__(self, toolchain: Toolchain) -> None:
        super().__init__("c", "fast_run")
        self.toolchain = toolchain
        self.kernels: set[KernelSource] = set()

    def link(self, request: Request) -> NumPyFunction:
        functions = Programs(request, self.toolchain).encoded(GENERAL).functions
        self.kernels.update(each for each in functions if isinstance(each, KernelSource))
        return NumPyFunction(request)


class Unlinked(Toolchain):
    """It only compiles. Before its first link for Windows, zig takes minutes to build a C library."""

    def run(self, *arguments: str | Path) -> str:
        if "-shared" in arguments and not any(str(word).endswith(".c") for word in arguments):
            Path(arguments[arguments.index("-o") + 1]).touch()
            return ""
        return super().run(*["-c" if word == "-shared" else word for word in arguments if word != "-lm"])


def routine_libraries() -> list[list[building.Unit]]:
    """The units of each library of routines."""
    names = building.routine_files()
    found = [building.routine_units(name, dtype) for name in names for dtype in ("float32", "float64")]
    return list({(units[0].family, units[0].bits): units for units in found}.values())


def build(name: str, is_quick: bool, folder: str) -> None:
    """Builds for one of `TARGETS`, in `folder`."""
    kind = Unlinked if is_quick and TARGETS[name].system == "win32" else Toolchain
    toolchain = kind("zig", f"-target {name} -Werror", folder, TARGETS[name])
    toolchain.command.remove("-w")
    toolchain.folder.mkdir()
    building.build_runtime(toolchain)
    libraries = routine_libraries()
    if is_quick:
        libraries = [each for each in libraries if each[0].bits == 64 and each[0].family not in SLOW_FAMILIES]
    for units in libraries:
        building.build_routines(toolchain, units)
    mode, cases = Gathering(toolchain), list(all_cases().values())[:: QUICK_STRIDE if is_quick else 1]
    for graph in (case.graph() for case in cases):
        graphc.function(graph.inputs, graph.outputs, mode, on_unused_input="ignore")
    building.build_kernels(toolchain, list(mode.kernels))
    print(
        f"{name}: the runtime, {len(libraries)} libraries of routines, "
        f"and {len(mode.kernels)} kernels of {len(cases)} cases"
    )


def main() -> None:
    """Runs the check."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--quick", action="store_true", help="build a sample, and link none for Windows")
    options = parser.parse_args()
    for name in options.targets:
        with tempfile.TemporaryDirectory() as folder:
            build(name, options.quick, folder)


if __name__ == "__main__":
    main()
