"""Reads the arguments that layers share."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.annotations import TensorLike
from graphc.graph.dtypes import discrete_dtypes, upcast_to_float
from graphc.graph.tensor import Tensor
from graphc.ops.control.agreement import agreeing
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_tensor_variable, constant
from graphc.ops.elemwise import math
from graphc.ops.random.streams import RandomStreams, Seed
from graphc.ops.shapes.shape import extent, extents, with_static_shape

#: Where a layer takes its random numbers from.
SeedOrStreams = Seed | RandomStreams


def as_floating(x: TensorLike) -> Tensor:
    """`x` as a tensor. Integers become the narrowest floats that hold them."""
    x = as_tensor_variable(x)
    return math.cast(x, upcast_to_float(x.dtype)) if x.dtype in discrete_dtypes else x


def number(
    value: TensorLike, dtype: str, is_valid: Callable[[Any], bool | Tensor] | None = None, rule: str = ""
) -> Tensor:
    """A plain or symbolic scalar in `dtype`. If it fails `is_valid`, the error states `rule`."""
    if isinstance(value, numbers.Real):
        if is_valid and not is_valid(value):
            raise ValueError(f"{rule}, but it is {value}.")
        return constant(value, dtype=dtype)
    value = as_tensor_variable(value)
    if value.ndim:
        raise TypeError(f"Expected a scalar, but {value} is a {value.type}.")
    return math.cast(checked(value, is_valid(value), f"{rule}.") if is_valid else value, dtype)


def parameter_for(value: TensorLike, x: Tensor, axes: Sequence[int], what: str) -> Tensor:
    """`value` with its axes at `axes` of `x`, so that it broadcasts. The lengths must match."""
    value = as_tensor_variable(value)
    if value.ndim != len(axes):
        raise TypeError(f"{what} must have {len(axes)} dimensions, but it has {value.ndim}.")
    message = f"{what} has the extents {{}}, where {{}} are needed."
    value = agreeing(value, extents(value), [extent(x, axis) for axis in axes], message)
    value = with_static_shape(value, [x.type.shape[axis] for axis in axes])
    return value.dimshuffle([axes.index(axis) if axis in axes else "x" for axis in range(x.ndim)])


def streams_of(seed: SeedOrStreams) -> RandomStreams:
    """`seed` itself if it is a stream, else a new one that starts from it."""
    return seed if isinstance(seed, RandomStreams) else RandomStreams(seed)
