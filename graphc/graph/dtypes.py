"""The supported dtypes, and the rules that choose among them."""

import functools
from typing import Any

import numpy as np

from graphc.config import config

int_dtypes = ["int8", "int16", "int32", "int64"]
uint_dtypes = ["uint8", "uint16", "uint32", "uint64"]
integer_dtypes = int_dtypes + uint_dtypes
discrete_dtypes = ["bool"] + integer_dtypes
float_dtypes = ["float16", "float32", "float64"]
all_dtypes = discrete_dtypes + float_dtypes
#: The relative and the absolute difference that count as rounding, unless the caller says otherwise.
CLOSENESS = {"float16": (1e-2, 1e-3), "float32": (1e-5, 1e-5), "float64": (1e-5, 1e-8)}


def dtype_name(dtype: Any) -> str:
    """The name of a supported dtype. None and "floatX" stand for `config.floatX`."""
    if isinstance(dtype, str) and dtype in all_dtypes:
        return str(dtype)
    if dtype is None or (isinstance(dtype, str) and dtype == "floatX"):
        return config.floatX
    name = np.dtype(dtype).name
    if name not in all_dtypes:
        raise TypeError(f"The dtype {name} is not supported. Use one of {', '.join(all_dtypes)}.")
    return name


@functools.cache
def upcast(*dtypes: Any) -> str:
    """The smallest dtype that holds all of `dtypes`."""
    return np.result_type(*dtypes).name


def upcast_to_float(*dtypes: str) -> str:
    """The smallest floating dtype that holds all of `dtypes`. Integers alone take at least float32."""
    return upcast(*dtypes) if "float16" in dtypes else upcast("float32", *dtypes)


def arithmetic_dtype(dtype: str) -> str:
    """The dtype of arithmetic on values of `dtype`. float16 is only for storage."""
    return "float32" if dtype == "float16" else dtype


def widened(value: np.ndarray) -> np.ndarray:
    """`value` in the dtype of its arithmetic."""
    return value.astype("float32") if value.dtype == np.float16 else value


def gradient_dtype(dtype: str) -> str:
    """The dtype of a derivative with respect to a value of `dtype`."""
    return dtype if dtype in float_dtypes else config.floatX


def literal_array(value: Any) -> np.ndarray:
    """`value` as an array. A Python number takes the narrowest dtype that keeps it, or floatX."""
    if isinstance(value, np.ndarray | np.generic | bool) or not isinstance(value, int | float):
        return np.asarray(value)
    if isinstance(value, int):
        for dtype in (*int_dtypes, "uint64"):
            if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                return np.asarray(value, dtype)
        raise OverflowError(f"{value} does not fit in 64 bits. Write it as a float.")
    with np.errstate(over="ignore"):
        narrow = np.asarray(value, "float16" if config.floatX == "float16" else "float32")
    keeps_value = float(narrow) == value or value != value
    return narrow if keeps_value or config.floatX != "float64" else np.asarray(value, "float64")
