"""The supported dtypes, and the rules that choose among them."""

import functools
import math

import numpy as np
from numpy.typing import DTypeLike

from graphc.config import config

int_dtypes = ["int8", "int16", "int32", "int64"]
uint_dtypes = ["uint8", "uint16", "uint32", "uint64"]
integer_dtypes = int_dtypes + uint_dtypes
discrete_dtypes = ["bool"] + integer_dtypes
float_dtypes = ["float16", "float32", "float64"]
real_dtypes = discrete_dtypes + float_dtypes
complex_dtypes = ["complex64", "complex128"]
#: The dtypes that have derivatives.
continuous_dtypes = float_dtypes + complex_dtypes
all_dtypes = real_dtypes + complex_dtypes
#: Python numbers, such as those that a weak tensor was made from. A complex one counts as its two parts.
Numbers = tuple[int | float, ...]
#: The relative and the absolute difference that count as rounding, unless the caller says otherwise.
CLOSENESS = {"float16": (1e-2, 1e-3), "float32": (1e-5, 1e-5), "float64": (1e-5, 1e-8)}
CLOSENESS |= {"complex64": CLOSENESS["float32"], "complex128": CLOSENESS["float64"]}
_PARTS = {"complex64": "float32", "complex128": "float64"}


def dtype_name(dtype: DTypeLike | None) -> str:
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
def upcast(*dtypes: DTypeLike) -> str:
    """The smallest dtype that holds all of `dtypes`."""
    return np.result_type(*dtypes).name


def upcast_to_float(*dtypes: str) -> str:
    """The smallest floating dtype that holds all of `dtypes`. Integers alone take at least float32."""
    return upcast(*dtypes) if "float16" in dtypes else upcast("float32", *dtypes)


def arithmetic_dtype(dtype: str) -> str:
    """The dtype of arithmetic on values of `dtype`. float16 is only for storage."""
    return "float32" if dtype == "float16" else dtype


def part_dtype(dtype: str) -> str:
    """The dtype of the real part."""
    return _PARTS.get(dtype, dtype)


def complex_dtype(dtype: str) -> str:
    """The smallest complex dtype that holds `dtype`."""
    return upcast("complex64", dtype)


def widened(value: np.ndarray) -> np.ndarray:
    """`value` in the dtype of its arithmetic."""
    return value.astype("float32") if value.dtype == np.float16 else value


def gradient_dtype(dtype: str) -> str:
    """The dtype of a derivative with respect to a value of `dtype`."""
    return dtype if dtype in continuous_dtypes else config.floatX


def number_dtype(number: complex) -> str:
    """The dtype of a Python number by itself."""
    if isinstance(number, complex):
        return complex_dtype(config.floatX)
    if isinstance(number, float):
        return config.floatX
    for dtype in ("int64", "uint64"):
        if holds(dtype, (number,)):
            return dtype
    raise OverflowError(f"{number} does not fit in 64 bits. Write it as a float.")


@functools.lru_cache(maxsize=1024)
def holds(dtype: str, numbers: Numbers) -> bool:
    """Whether a numeric dtype holds each of `numbers` exactly."""
    if dtype in integer_dtypes:
        return all(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max for number in numbers)
    with np.errstate(over="ignore"):
        return all(float(np.array(number, dtype)) == number or math.isnan(number) for number in numbers)
