"""Connects the runtime to the LAPACK of the `scipy-openblas32` wheel, on first use."""

import functools
import importlib.util
import os
from pathlib import Path

_DECLARATIONS = (
    "const char *gc_open_lapack_float32(const char *); const char *gc_open_lapack_float64(const char *);"
)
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
def prepare(library: str | Path) -> object:
    """Makes the `lapack_` routines of the built `library` ready to be called."""
    import cffi  # noqa: PLC0415

    ffi = cffi.FFI()
    ffi.cdef(_DECLARATIONS)
    runtime, openblas = ffi.dlopen(os.fspath(library)), find_openblas()
    for open_lapack in (runtime.gc_open_lapack_float32, runtime.gc_open_lapack_float64):
        if reason := open_lapack(os.fsencode(openblas)):
            raise ImportError(f"Cannot load LAPACK: {os.fsdecode(ffi.string(reason))}. {_REMEDY}")
    # The cache holds this handle, and with it the runtime that now knows the functions.
    return runtime
