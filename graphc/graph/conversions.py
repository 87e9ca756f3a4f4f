"""Conversion to NumPy's arrays. It refuses what would lose its meaning: a variable, a mask or a unit."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.dialect import is_tracing
from graphc.graph.origin import at_users_line

_MAX_DEPTH = 64


def has_no_value(variable: object, wanted: str) -> TypeError:
    """The error for code that asks for a variable as `wanted`, such as "a number"."""
    if is_tracing():
        return TypeError(
            f"A traced value cannot become {wanted}. Make arrays of traced values with np.stack or "
            "graphc.numpy.array, and index a NumPy array as graphc.numpy.asarray(a)[i]. Loop with "
            "graphc.func.fori_loop. For an argument that is a size, give jit its static_argnums."
            + at_users_line()
        )
    return TypeError(
        f"{variable} is symbolic, so it cannot become {wanted}. Use a function that takes variables, such "
        "as np.dot(a, x), np.exp(x), np.stack([x, y]), tensor.zeros(x.shape) or tensor.constant(a)[x]. "
        "For a value, call a compiled function, eval() or get_value()."
    )


def as_object_array(variable: object, dtype: DTypeLike | None, is_expected: bool) -> np.ndarray:
    """An object array that holds `variable`. `dtype` must be object, or None if that `is_expected`."""
    if not (is_expected if dtype is None else np.dtype(dtype) == object):
        raise has_no_value(variable, "a NumPy array")
    holder = np.empty((), object)
    holder[()] = variable
    return holder


@functools.cache
def _is_nested(kind: type) -> bool:
    """Whether values of this class hold further values. Raises for an array with a mask or a unit."""
    if issubclass(kind, np.ma.MaskedArray):
        raise TypeError("Masked arrays are not supported. Pass array.filled(value).")
    if issubclass(kind, np.ndarray) and kind.__array_ufunc__ is not np.ndarray.__array_ufunc__:
        raise TypeError(
            f"A {kind.__name__} has its own arithmetic, such as that of units, which would be lost. "
            "To use its plain numbers, pass np.asarray(value)."
        )
    return issubclass(kind, Sequence) and not issubclass(kind, str | bytes | range | memoryview)


def _are_python_numbers(items: Sequence[Any]) -> bool:
    """Whether all items are Python's numbers. A sum is several times as fast as reading each class."""
    try:
        return type(items[0]) in (int, float) and type(sum(items)) in (int, float)
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return False


def require_plain(value: object) -> None:
    """Raises TypeError if `value` is, or holds at any depth, an array with a mask or a unit."""
    level: Sequence[Any] = value if type(value) is list else [value]
    # Level by level, so that no Python code runs for each number.
    for _ in range(_MAX_DEPTH):
        if _are_python_numbers(level):
            return
        kinds = set(map(type, level))
        if not (nested := set(filter(_is_nested, kinds))):
            return
        holders = level if nested == kinds else [item for item in level if type(item) in nested]
        level = list(itertools.chain.from_iterable(holders))


def plain_array(value: object) -> np.ndarray:
    """`np.asarray(value)`, unless that would drop a mask or a unit."""
    if type(value) is np.ndarray:
        return value
    require_plain(value)
    # An object's own `__array__` may give a masked array too.
    array = np.asanyarray(value)
    if type(array) is not np.ndarray:
        require_plain(array)
    return np.asarray(array)


def pairs_view(z: np.ndarray) -> np.ndarray:
    """A complex array as reals, with a last axis for the two parts. A real array stays as it is."""
    return z[..., None].view(z.real.dtype) if z.dtype.kind == "c" else z


def complex_view(pairs: np.ndarray) -> np.ndarray:
    """The inverse of `pairs_view`, for a complex array."""
    return np.ascontiguousarray(pairs).view(np.result_type(pairs.dtype, np.complex64))[..., 0]
