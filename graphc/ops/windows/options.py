"""Reads the geometry that users pass to the window operators."""

import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from graphc.graph.annotations import IntLike, ShapeLike
from graphc.graph.basic import Variable
from graphc.graph.dtypes import integer_dtypes
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ir import Array, Builder, Shape, index
from graphc.ops.convert import as_integer, as_tensor_variable
from graphc.ops.shapes.shape import with_static_shape
from graphc.ops.windows.geometry import SAME_PADS, Pad, Sliding

#: Padding as users give it: an amount, a (low, high) pair or a name, for all axes or for each.
PadLike: TypeAlias = IntLike | str | np.ndarray | Sequence["PadLike"]


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    """Whether `value` has an entry for each of several axes."""
    if isinstance(value, Tensor | np.ndarray):
        return value.ndim > 0
    return isinstance(value, list | tuple | range)


def per_axis(value: object, ndim: int, what: str) -> list[Any]:
    """An option that is one value, or one for each axis, as `ndim` values."""
    if not is_sequence(value):
        return [value] * ndim
    if isinstance(value, Tensor) and value.type.shape == (None,):
        return list(with_static_shape(value, (ndim,)))
    values = list(value)
    if len(values) != ndim:
        raise ValueError(f"{what} must have one value for each of {ndim} spatial axes, but it is {value}.")
    return values


def spatial_extents(value: object, usual_ndim: int, what: str) -> list[Any]:
    """An argument whose length gives the number of spatial axes. If that is unknown, it is `usual_ndim`."""
    if not is_sequence(value):
        raise TypeError(
            f"{what} must have an extent for each spatial axis, such as (2, 2), but it is {value}."
        )
    length = value.type.shape[0] if isinstance(value, Tensor) else len(value)
    return per_axis(value, usual_ndim if length is None else length, what)


def whole_number(value: Any, what: str, least: int) -> int:
    """An integer of at least `least` that is known when the graph is built."""
    try:
        number = operator.index(value.data if isinstance(value, TensorConstant) else value)
    except TypeError:
        raise TypeError(f"{what} must be a constant integer, but it is {value!r}.") from None
    if number < least:
        raise ValueError(f"{what} must be at least {least}, but it is {number}.")
    return number


def whole_numbers(value: object, ndim: int, what: str, least: int = 1) -> tuple[int, ...]:
    """A `whole_number` for each axis."""
    return tuple(whole_number(entry, what, least) for entry in per_axis(value, ndim, what))


def integer_vector(value: object, what: str) -> Tensor:
    """A sequence of integers, any of which may be symbolic, as a vector."""
    if isinstance(value, list | tuple) and any(isinstance(entry, Variable) for entry in value):
        value = [as_integer(entry, f"Each entry of {what}") for entry in value]
    vector = as_tensor_variable(value)
    if vector.ndim != 1 or vector.dtype not in integer_dtypes:
        raise TypeError(f"{what} must be a sequence or a vector of integers, but it is {value}.")
    return vector


def read_vector(b: Builder, vector: Array, length: int, what: str) -> Shape:
    """While lowering: the elements of an `integer_vector`, which must have `length` of them."""
    message = f"{what} must have {length} values, but it has {{}}."
    b.same(vector.shape[0], index(length), message, vector.shape[0])
    return tuple(b.integer(vector, offset) for offset in range(length))


def parse_pad(pad: PadLike, names: Collection[str]) -> Pad:
    """The padding of one axis, from a number, a (low, high) pair or one of `names`."""
    if isinstance(pad, str):
        if pad not in names:
            choices = ", ".join(map(repr, names))
            raise ValueError(f"Padding is a number, a (low, high) pair or one of {choices}, not {pad!r}.")
        return pad
    sides = list(pad) if is_sequence(pad) else [pad, pad]
    if len(sides) != 2:
        raise ValueError(f"The padding of one axis is a number or a (low, high) pair, not {pad}.")
    return whole_number(sides[0], "Padding", 0), whole_number(sides[1], "Padding", 0)


def parse_sliding(
    ndim: int, pad: PadLike, dilation: ShapeLike, ceil_mode: bool | str = False, ceil: str = "ceil"
) -> Sliding:
    """The conventions that the options of `graphc.nn` name. `ceil` is the rounding for `ceil_mode=True`."""
    if ndim < 1:
        raise ValueError("A window needs at least one spatial axis.")
    if ceil_mode not in (False, True, "all_starts"):
        raise ValueError(f"ceil_mode is False, True or 'all_starts', not {ceil_mode!r}.")
    # With one axis, a pair of numbers can only be (low, high).
    if ndim == 1 and is_sequence(pad) and len(pad) == 2 and not any(map(is_sequence, pad)):
        pad = [pad]
    pads = tuple(parse_pad(entry, SAME_PADS) for entry in per_axis(pad, ndim, "pad"))
    if ceil_mode and any(isinstance(entry, str) for entry in pads):
        raise ValueError(f"The padding {pad!r} fixes the result's extent, so it cannot go with a ceil_mode.")
    rounding = "floor"
    if ceil_mode:
        rounding = "all_starts" if ceil_mode == "all_starts" else ceil
    return Sliding(pads, whole_numbers(dilation, ndim, "dilation"), rounding)
