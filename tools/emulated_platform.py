"""Runs the README's example and the tests on an emulated platform: Linux on Arm, or Windows.

It needs Debian or Ubuntu on x86-64, and micromamba, which gets the other platform's Python.
"""

import argparse
import contextlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = "3.12"
TESTS = ["tests/test_op_cases.py", "tests/loops", "tests/backends/c", "tests/formats", "tests/cli"]
TEST_PACKAGES = ["pytest", "pytest-xdist", "mpmath", "onnx", "tqdm", "mlxtend"]


def write_script(path: Path, text: str) -> Path:
    """Makes a shell script that can be run."""
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


class Platform:
    """An emulator with a Python for it, which lies in `folder`."""

    #: The Debian package of each program that it needs.
    programs: tuple[tuple[str, str], ...]
    conda_platform: str
    wheel_platforms: tuple[str, ...]
    site_packages: str
    packages: tuple[str, ...]
    #: Arguments of pytest.
    selection: tuple[str, ...] = ()

    def __init__(self, folder: Path) -> None:
        self.folder, self.prefix = folder, folder / "python"

    def set_up(self) -> None:
        """Installs what is missing."""
        if missing := [package for program, package in self.programs if not shutil.which(program)]:
            sudo = ["sudo"] if os.geteuid() else []
            subprocess.run([*sudo, "apt-get", "install", "--yes", *missing], check=True)
        if (stamp := self.folder / "complete").exists():
            return
        if not shutil.which("micromamba"):
            sys.exit("This needs micromamba on the PATH. See https://mamba.readthedocs.io.")
        create = f"micromamba create -qy -c conda-forge --platform {self.conda_platform} python={PYTHON} pip"
        subprocess.run([*create.split(), "--prefix", self.prefix], check=True)
        needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        install = f"-m pip install --quiet --upgrade --only-binary=:all: --python-version {PYTHON}".split()
        install += [f"--platform={name}" for name in self.wheel_platforms]
        target = f"--target={self.prefix / self.site_packages}"
        subprocess.run(
            [sys.executable, *install, target, *needed, *TEST_PACKAGES, *self.packages], check=True
        )
        self.adapt()
        stamp.touch()

    def adapt(self) -> None:
        """Makes the installed Python fit the emulator."""
        raise NotImplementedError

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        """What starts Python, and its environment variables."""
        raise NotImplementedError

    def run(self, *arguments: str | Path) -> int:
        """Runs the emulated Python in the checkout, and returns its status."""
        command, variables = self.command()
        variables |= {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
        # Under Wine, Python starts only if its streams are pipes.
        process = subprocess.Popen(
            [*command, *arguments],
            cwd=ROOT,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        with subprocess.Popen(["cat"], stdin=process.stdout) as copier:
            process.wait()
            # Wine's services may keep the pipe open for good.
            with contextlib.suppress(subprocess.TimeoutExpired):
                copier.wait(2)
            copier.kill()
        return process.returncode


class Arm(Platform):
    """Linux on Arm, under qemu. The compiler is a cross compiler, so it runs at full speed."""

    programs = (
        ("qemu-aarch64-static", "qemu-user-static"),
        ("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu"),
    )
    conda_platform = "linux-aarch64"
    wheel_platforms = ("manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64")
    site_packages = f"lib/python{PYTHON}/site-packages"
    packages = ()
    #: The emulated GPU is the same C on each processor, and one emulator inside another is very slow.
    #: ONNX Runtime crashes when it asks qemu about the processor, so the files that import it are left out.
    selection = (
        "-k",
        "not emulator",
        *(f"--ignore=tests/formats/onnx/test_{name}.py" for name in ("differential", "export")),
    )

    def qemu(self) -> str:
        """The command that runs a program for Arm."""
        return f"{shutil.which('qemu-aarch64-static')} -cpu neoverse-n1 -L /usr/aarch64-linux-gnu"

    def adapt(self) -> None:
        # `sys.executable` is this script, so that tests can start processes.
        script, python = self.prefix / "bin/emulated", self.prefix / f"bin/python{PYTHON}"
        write_script(script, f'exec {self.qemu()} -0 {shlex.join(map(str, [script, python]))} "$@"')
        (self.folder / "bin").mkdir(exist_ok=True)
        compiler = 'exec aarch64-linux-gnu-gcc "$@" -mcpu=neoverse-n1'
        drop_native = 'for word; do shift; [ "$word" = -mcpu=native ] || set -- "$@" "$word"; done'
        write_script(self.folder / "bin/cc", f"{drop_native}\n{compiler}")

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        return [self.prefix / "bin/emulated"], {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "GRAPHC_CACHE_DIR": str(self.folder / "cache"),
            "GRAPHC_TEST_EMULATOR": self.qemu(),
        }


class Windows(Platform):
    """Windows on x86-64, under Wine. Only zig itself runs outside it: see zig_through_wine.c."""

    programs = (("wine", "wine64"), ("wine", "wine"))
    conda_platform = "win-64"
    wheel_platforms = ("win_amd64",)
    site_packages = "Lib/site-packages"
    packages = ("ziglang", "colorama", "onnxruntime")

    def adapt(self) -> None:
        # Wine 8 lacks a function that this calls, and Python can do without it.
        (self.prefix / "DLLs/_wmi.pyd").unlink(missing_ok=True)
        zig = shutil.which("zig", path=importlib.util.find_spec("ziglang").submodule_search_locations[0])
        options = ["cc", "-target", "x86_64-windows-gnu", "-municode", ROOT / "tools/zig_through_wine.c"]
        options += [f'-DZIG="{zig}"', f'-DDRIVES="{self.folder / "wine/dosdevices"}"']
        subprocess.run(
            [zig, *options, "-o", self.prefix / self.site_packages / "ziglang/zig.exe"], check=True
        )

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        return ["wine", self.prefix / "python.exe"], {
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEDEBUG": "-all",
            "LC_ALL": "C.UTF-8",
            # Microsoft's own C library, which comes with Python, in place of Wine's.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=;ucrtbase=n,b",
            "PYTHONPATH": f"Z:{ROOT}",
        }


PLATFORMS = {"arm": Arm, "windows": Windows}


def main() -> None:
    """Runs the example, and then pytest."""
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest.")
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("--folder", type=Path, default=ROOT / ".platforms", help="where to keep its Python")
    parser.add_argument("--python", nargs=argparse.REMAINDER, help="only run Python, with these arguments")
    options, for_pytest = parser.parse_known_args()
    platform = PLATFORMS[options.platform](options.folder.absolute() / options.platform)
    platform.set_up()
    if options.python:
        sys.exit(platform.run(*options.python))
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    example.append(
        "assert 'GC_KERNEL' in train.c_source() and losses[-1] < 0.03\nprint('The example ran in C.')"
    )
    (script := platform.folder / "readme.py").write_text("\n".join(example))
    sys.exit(
        platform.run(script)
        or platform.run(
            "-m", "pytest", "-n", str(os.cpu_count()), "-ra", *platform.selection, *(for_pytest or TESTS)
        )
    )


if __name__ == "__main__":
    main()
