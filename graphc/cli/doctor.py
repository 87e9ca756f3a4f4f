"""Checks the compiler, BLAS, threads, the cache, the GPU and MPI, and says how to mend each."""

import argparse
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable

import numpy as np

import graphc
import graphc.tensor as T
from graphc.backends.c.toolchain import cache, lapack
from graphc.backends.c.toolchain.compiler import current_toolchain, require_native_code
from graphc.backends.c.toolchain.cores import core_count, thread_count
from graphc.backends.c.toolchain.target import HOST
from graphc.cli.cache import describe
from graphc.config import config
from graphc.graph.tensor import Tensor

_HOST = graphc.compile.FAST_RUN.excluding("gpuarray")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command takes no arguments."""


def _try_function(build: Callable[[Tensor], graphc.Variable], expected: float, mode: graphc.Mode) -> None:
    x = T.dmatrix()
    if not np.allclose(found := graphc.function([x], build(x), mode)(2 * np.eye(2)), expected):
        raise RuntimeError(f"A small function gives {found}, not {expected}. Check config.cflags.")


def _compiler() -> str:
    require_native_code(config.cc)
    toolchain = current_toolchain()
    return f"{toolchain.command[0]}: {toolchain.run('--version').splitlines()[0]}"


def _vectors() -> str:
    bits = 8 * current_toolchain().vector_bytes
    if bits < 256 and HOST.machine == "x86_64":
        return f"{bits} bits. An emulator or a virtual machine may hide AVX2: run on the processor itself"
    return f"{bits} bits"


def _blas() -> str:
    path = lapack.find_openblas()
    _try_function(T.nlinalg.det, 4, _HOST)
    return f"graphc's own for products, and {path.name} for factorisations"


def _threads() -> str:
    text = f"{thread_count()}, on {core_count()} cores"
    if thread_count() > core_count():
        text += ". That is too many: lower config.threads or OMP_NUM_THREADS"
    return text


def _cache() -> str:
    folder = current_toolchain().folder
    if current_toolchain().is_temporary:
        raise RuntimeError(f"{config.cache_dir} is not usable. Set GRAPHC_CACHE_DIR to a folder of your own.")
    cache.publish(folder / "doctor", b"")
    return describe()


def _gpu() -> str:
    from graphc.backends.cuda.devices import current_device  # noqa: PLC0415  (slow to import)

    current_device()
    _try_function(lambda x: (x @ x).sum(), 8, _HOST.including("gpuarray"))
    return "emulated" if config.cuda.emulate else "works. Set GRAPHC_FLAGS=device=cuda to use it"


def _mpi() -> str:
    if importlib.util.find_spec("mpi4py") is None:
        raise RuntimeError("mpi4py is missing. Install the extra 'mpi'.")
    # Loading a broken MPI can end the process, so another one tries.
    probe = "from mpi4py import MPI; print(MPI.Get_library_version().splitlines()[0])"
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, timeout=60)
    launcher = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or shutil.which("mpiexec")
    if done.returncode or launcher is None:
        package = "impi_rt" if HOST.system == "win32" else "mpich"
        raise RuntimeError(
            f"mpi4py finds no MPI with an mpiexec. Load your cluster's, or `pip install {package}`."
        )
    return f"{' '.join(done.stdout.split())}, with {launcher}"


def _function() -> str:
    require_native_code(config.cc)
    _try_function(lambda x: graphc.grad((x**3).sum(), x).sum(), 24, _HOST)
    return "a small gradient compiles to C, and gives the right value"


def main(arguments: argparse.Namespace) -> int:
    """Prints a line for each part. The status is 1 if one that every user needs is broken."""
    checks = {
        "compiler": _compiler,
        "vectors": _vectors,
        "BLAS": _blas,
        "threads": _threads,
        "cache": _cache,
        "GPU": _gpu,
        "MPI": _mpi,
        "function": _function,
    }
    optional = {"MPI", "GPU"} if config.device == "cpu" else {"MPI"}
    print(f"graphc {graphc.__version__}, Python {sys.version.split()[0]}, NumPy {np.__version__}, {HOST}")
    status = 0
    for name, check in checks.items():
        try:
            verdict, text = "ok", check()
        except Exception as error:
            is_needed = name not in optional
            verdict, text = "BROKEN" if is_needed else "absent", str(error)
            status |= is_needed
        print(f"{name:9} {verdict:7} {text}", flush=True)
    return status
