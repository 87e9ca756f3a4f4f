"""Connects the runtime to the LAPACK of the `scipy-openblas32` wheel, on first use."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path

_REMEDY = "Run `pip install --force-reinstall scipy-openblas32`."


def find_openblas() -> Path:
    """The wheel's shared library. The package is never imported: it would take over SciPy's own BLAS."""
    spec = importlib.util.find_spec("scipy_openblas32")
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in sorted(Path(folder, "lib").glob("libscipy_openblas*")):
            if path.suffix in (".so", ".dylib"):
                return path
    raise ImportError(f"Linear algebra needs the package scipy-openblas32, which is missing. {_REMEDY}")


@functools.cache
def prepare(library: Path, bits: int) -> ctypes.CDLL:
    """Makes the routines of the built `library`, for floats of so many bits, ready to be called."""
    loaded = ctypes.CDLL(str(library))
    open_lapack = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)((f"gc_open_lapack_float{bits}", loaded))
    if reason := open_lapack(os.fsencode(find_openblas())):
        raise ImportError(f"Cannot load LAPACK: {os.fsdecode(reason)}. {_REMEDY}")
    return loaded
