"""Connects the runtime to the LAPACK of the `scipy-openblas32` wheel, on first use."""

import ctypes
import importlib.util
from pathlib import Path

from graphc.backends.c.toolchain import tables
from graphc.backends.c.toolchain.target import HOST

_REMEDY = "Run `pip install --force-reinstall scipy-openblas32`."


def find_openblas() -> Path:
    """The wheel's shared library. The package is never imported: it would take over SciPy's own BLAS."""
    spec = importlib.util.find_spec("scipy_openblas32")
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in sorted(Path(folder, "lib").glob(f"*scipy_openblas*{HOST.library_suffix}")):
            return path
    raise ImportError(f"Linear algebra needs the package scipy-openblas32, which is missing. {_REMEDY}")


def prepare(library: ctypes.CDLL, bits: int) -> None:
    """Makes the routines of `library`, for floats of so many bits, ready to be called."""
    try:
        # Its symbols stay local, so that they do not replace those of the copy that SciPy uses.
        openblas = ctypes.CDLL(str(find_openblas()), ctypes.RTLD_LOCAL)
        for table in ("gc_lapack_functions", "gc_complex_functions"):
            tables.connect(library, f"{table}_float{bits}", openblas)
    except (OSError, ValueError) as error:
        raise ImportError(f"Cannot load LAPACK: {error}. {_REMEDY}") from None
    openblas.scipy_openblas_set_num_threads(1)
