"""Connects native libraries to Python and to each other. GC_TABLE in runtime/runtime.h defines a table."""

import ctypes
from collections.abc import Sequence


def address_of(library: ctypes.CDLL, name: str) -> int:
    """The address of a function or a variable. Raises ValueError if the library lacks it."""
    return ctypes.addressof(ctypes.c_char.in_dll(library, name))


def store(library: ctypes.CDLL, table: str, addresses: Sequence[int]) -> None:
    """Writes the first entries of a table."""
    (ctypes.c_void_p * len(addresses)).in_dll(library, table)[:] = list(addresses)


def connect(library: ctypes.CDLL, table: str, provider: ctypes.CDLL) -> None:
    """Fills a table with what its names stand for in `provider`."""
    names = ctypes.string_at(address_of(library, f"{table}_names")).decode().split()
    store(library, table, [address_of(provider, name) for name in names])
