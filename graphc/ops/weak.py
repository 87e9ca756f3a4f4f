"""Weak typing, as in NumPy 2: a Python number takes the dtype of a tensor that it meets, if that holds it.

By itself a Python number is an int64 or a floatX. What is computed from such numbers alone is weak too, for
example `switch(c, 1, 0)`. An Op casts its weak operands when its node is made. The graph then states each
dtype, so rewrites and backends need not know of weak typing.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from graphc.graph.dialect import is_theano_code
from graphc.graph.dtypes import (
    Numbers,
    complex_dtype,
    complex_dtypes,
    continuous_dtypes,
    float_dtypes,
    holds,
    int_dtypes,
    part_dtype,
    upcast,
)
from graphc.graph.tensor import Tensor

#: Stands for integers of unknown size. Every float dtype holds it, and no integer dtype does.
UNBOUNDED: Numbers = (math.inf,)
#: A weak tensor remembers at most this many numbers.
_MAX_NUMBERS = 32
_NARROW_DTYPES = frozenset(["bool", "int8", "int16", "uint8", "uint16"])


def adapted(operands: Sequence[Tensor]) -> list[Tensor]:
    """The operands of one Op, with each weak one cast to the dtype of the others where that holds it."""
    if all(x.weak is None for x in operands):
        return list(operands)
    # For a complex operand, only the precision of its parts counts.
    asked = upcast("bool", *[part_dtype(x.dtype) for x in operands if x.weak is None])
    operands = [_adapted(x, asked) if x.dtype in continuous_dtypes else x for x in operands]
    asked = upcast(asked, *[part_dtype(x.dtype) for x in operands if x.dtype in continuous_dtypes])
    # Beside a weak float, a weak integer becomes a weak float.
    if gives_weak(operands) and asked in float_dtypes:
        return [x if x.weak is None or part_dtype(x.dtype) == asked else as_float(x, asked) for x in operands]
    return [x if x.dtype in continuous_dtypes else _adapted(x, asked) for x in operands]


def _adapted(x: Tensor, asked: str) -> Tensor:
    if x.weak is None:
        return x
    dtype = _dtype_beside(part_dtype(x.dtype), x.weak, asked)
    dtype = complex_dtype(dtype) if x.dtype in complex_dtypes else dtype
    # Every Op widens an integer to float64 by itself.
    is_implied = dtype == "float64" and x.dtype not in float_dtypes
    return x if dtype == x.dtype or is_implied else x.astype(dtype)


def _dtype_beside(own: str, numbers: Numbers, asked: str) -> str:
    """The dtype that a weak operand takes: `asked` if that holds its numbers, and else at least its `own`."""
    if own in float_dtypes:
        # As in Theano, a Python float is a float16 only if floatX is.
        least = upcast(asked, "float32") if own != "float16" else asked
        return least if asked in float_dtypes and holds(least, numbers) else upcast(own, asked)
    if asked in float_dtypes:
        return "float32" if asked == "float16" and not holds(asked, numbers) else asked
    if asked in ("uint8", "uint16", "uint32") and is_theano_code():
        # Theano's numbers are signed, and its programs rely on that in `pixels - 128`.
        return next((dtype for dtype in int_dtypes if holds(dtype, numbers)), own)
    return asked if asked != "bool" and holds(asked, numbers) else own


def as_float(x: Tensor, dtype: str | None = None) -> Tensor:
    """The weak `x` as a weak float, by default of floatX."""
    if dtype is None and x.dtype in continuous_dtypes:
        return x
    converted = x.astype(complex_dtype(dtype) if dtype and x.dtype in complex_dtypes else dtype)
    converted.weak = x.weak
    return converted


def gives_weak(operands: Sequence[Tensor]) -> bool:
    """Whether weak operands alone have decided the dtype of a result. A mask or a short integer does not."""
    strong = [x.dtype for x in operands if x.weak is None]
    return len(strong) < len(operands) and _NARROW_DTYPES.issuperset(strong)


def joined_numbers(operands: Sequence[Tensor]) -> Numbers:
    """The numbers of all `operands`, for a result that only moves their elements, or that is a float."""
    found = {number: None for x in operands for number in x.weak or _values_of_dtype(x.dtype)}
    if len(found) <= _MAX_NUMBERS:
        return tuple(found)
    # These decide which dtypes hold them all: the extremes, and one that float32 would round.
    return (min(found), max(found), *[number for number in found if not holds("float32", (number,))][:1])


def computed_numbers(operands: Sequence[Tensor], evaluate: Callable[..., np.ndarray]) -> Numbers:
    """All integers that the elementwise `evaluate` can make of `operands`, if they are few."""
    choices = [x.weak or _values_of_dtype(x.dtype) for x in operands]
    if math.prod(map(len, choices)) > _MAX_NUMBERS or any(math.inf in numbers for numbers in choices):
        return UNBOUNDED
    columns = [np.array(column, x.dtype) for column, x in zip(zip(*itertools.product(*choices)), operands)]
    try:
        with np.errstate(all="ignore"):
            return tuple(np.unique(evaluate(*columns)).tolist())
    except ValueError:  # A negative power, which the call reports if it occurs.
        return UNBOUNDED


@functools.cache
def _values_of_dtype(dtype: str) -> Numbers:
    return (0, 1) if dtype == "bool" else UNBOUNDED
