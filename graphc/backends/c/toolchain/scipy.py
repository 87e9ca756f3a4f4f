"""Connects the runtime to SciPy's compiled special functions, on first use."""

import ctypes
import re

from graphc.backends.c.toolchain import tables
from graphc.ir.routines import SCIPY_FUNCTIONS

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _address(name: str, operand_count: int) -> int:
    """Cython exports each version of a function as a capsule, whose name is its signature."""
    from scipy.special import cython_special  # noqa: PLC0415

    signature = f"double ({'double, ' * operand_count}int __pyx_skip_dispatch)".encode()
    for key, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and _name_of(capsule) == signature:
            return _address_of(capsule, signature)
    raise ImportError(f"This SciPy does not export {name} as a C function of doubles. Try another release.")


def prepare(library: ctypes.CDLL) -> None:
    """Makes the routine `scipy` of `library` ready to be called."""
    tables.store(library, "gc_scipy_functions", [_address(*entry) for entry in SCIPY_FUNCTIONS.items()])
