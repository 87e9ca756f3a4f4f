"""Operators that read and write by index."""

from typing import Any

from graphc.formats.onnx import limits
from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.operators.table import Integers, Node, chosen, operator, scalar
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.loops.folds import folded_in
from graphc.ops.control.checks import checked
from graphc.ops.convert import normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import cast, switch
from graphc.ops.indexing import nonzero
from graphc.ops.indexing.extremes import extreme_at
from graphc.ops.indexing.gather import inverse_permutation
from graphc.ops.indexing.subtensor import inc_subtensor, set_subtensor, take
from graphc.ops.reductions import counting, sorting
from graphc.ops.shapes.along import lying_along, positions
from graphc.ops.shapes.create import arange, zeros
from graphc.ops.shapes.shape import expand_dims, extent, flatten

#: Exporters write a bound of at least this size for "to the end".
_FAR = 2**31 - 1
_ENDS = _FAR, 2**63 - 1
_Index = int | Tensor


def _backwards(start: _Index, end: _Index, step: _Index, length: _Index) -> tuple[_Index, _Index]:
    """Python's bounds for those of ONNX, where the step may be negative.

    From before the first element, ONNX still takes that one. For ONNX Runtime, the largest int32 or int64
    means "to the end" in either direction.
    """
    if not (isinstance(start, int) and start >= -1):
        start = math.maximum(start, -length)
    if isinstance(end, int) and isinstance(step, int):
        return start, -_FAR if end in _ENDS else end
    is_endless = (step < 0) & math.or_(*[math.eq(end, largest) for largest in _ENDS])
    return start, switch(is_endless, -1 - length, end)


@operator("Slice")
def _slice(
    node: Node,
    x: Tensor,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Integers | None = None,
) -> Tensor:
    firsts, key = node.integers(starts), [slice(None)] * x.ndim
    strides = [1] * len(firsts) if steps is None else node.integers(steps)
    over = node.axes(range(len(firsts)) if axes is None else axes, x.ndim)
    for axis, start, end, step in zip(over, firsts, node.integers(ends), strides, strict=True):
        if not (isinstance(step, int) and step > 0):
            start, end = _backwards(start, end, step, node.shape(x)[axis])
        is_open = isinstance(end, int) and isinstance(step, int) and end * (1 if step > 0 else -1) >= _FAR
        key[axis] = slice(start, None if is_open else end, step)
    return x[tuple(key)]


@operator("Gather")
def _gather(node: Node, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return take(x, indices, axis)


def _elements_key(indices: Tensor, axis: int) -> tuple[Any, ...]:
    axis = normalize_axis(axis, indices.ndim)
    return tuple(indices if other == axis else positions(indices, other) for other in range(indices.ndim))


def _tuples_key(node: Node, indices: Any, batch_dims: int = 0) -> tuple[Any, ...]:
    """The key for indices whose last axis holds one for each axis of the data."""
    depth = node.known(node.shape(indices)[-1], "The last extent of the indices")
    if depth == 0:
        raise UnsupportedError("Index tuples of length 0 are not supported.")
    columns = [indices[..., axis] for axis in limits.parts(depth, "The length of an index tuple")]
    return (*[positions(columns[0], axis) for axis in range(batch_dims)], *columns)


@operator("GatherElements")
def _gather_elements(node: Node, x: Tensor, indices: Any, *, axis: int) -> Any:
    return x[_elements_key(indices, axis)]


@operator("GatherND")
def _gather_tuples(node: Node, x: Tensor, indices: Any, *, batch_dims: int = 0) -> Any:
    return x[_tuples_key(node, indices, batch_dims)]


def _averaged_in(x: Tensor, key: tuple[Any, ...], updates: Any) -> Any:
    counts = inc_subtensor(x.ones_like("int64")[key], 1)
    if x.dtype in float_dtypes:
        return cast(inc_subtensor(cast(x, "float64")[key], updates) / counts, x.dtype)
    # Quotients and remainders apart, so that no sum overflows.
    wide = "uint64" if x.dtype == "uint64" else "int64"
    counts = cast(counts, wide)
    whole, rest = (
        inc_subtensor(op(cast(x, wide), counts)[key], op(updates, counts[key]))
        for op in (math.int_div, math.mod)
    )
    return cast(whole + rest // counts, x.dtype)


_SCATTERS = {
    "none": lambda x, key, updates: set_subtensor(x[key], updates),
    "add": lambda x, key, updates: inc_subtensor(x[key], updates),
    "mul": lambda *operands: folded_in(math.mul, *operands),
    "max": lambda *operands: extreme_at("max", *operands),
    "min": lambda *operands: extreme_at("min", *operands),
    "mean": _averaged_in,
}


@operator("ScatterElements", "Scatter")
def _scatter_elements(
    node: Node, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    return chosen(_SCATTERS, reduction)(x, _elements_key(indices, axis), updates)


@operator("ScatterND")
def _scatter_tuples(node: Node, x: Tensor, indices: Any, updates: Any, *, reduction: str = "none") -> Any:
    return chosen(_SCATTERS, reduction)(x, _tuples_key(node, indices), updates)


@operator("TensorScatter")
def _write_cache(node: Node, cache: Any, update: Any, starts: Any = None, *, mode: str, axis: int) -> Any:
    if starts is not None:
        starts = checked(starts, starts >= 0, "The write_indices cannot be negative.", IndexError)
    places = positions(update, axis) + (0 if starts is None else lying_along(starts, 0, update.ndim))
    if chosen({"linear": False, "circular": True}, mode):
        places = places % extent(cache, axis)
    return set_subtensor(cache[_elements_key(math.fill(update, places), axis)], update)


def checked_lengths(lengths: Any, steps: Any) -> Any:
    """The lengths of a batch's sequences, for which there are `steps` rows."""
    message = "Each of sequence_lens must lie between 0 and the length of the time axis."
    return checked(lengths, (lengths >= 0) & (lengths <= steps), message)


@operator("ReverseSequence")
def _reverse_sequence(node: Node, x: Tensor, lengths: Any, *, batch_axis: int, time_axis: int) -> Any:
    lengths = checked_lengths(lengths, node.shape(x)[time_axis])
    times, lengths = positions(x, time_axis), lying_along(lengths, batch_axis, 2)
    times = lying_along(flatten(times), time_axis, 2)
    return x[_elements_key(switch(times < lengths, lengths - 1 - times, times), time_axis)]


@operator("OneHot")
def _one_hot(node: Node, indices: Any, depth: Any, values: Any, *, axis: int) -> Any:
    depth, indices = cast(scalar(depth), "int64"), expand_dims(cast(indices, "int64"), axis)
    classes = lying_along(arange(depth), axis % indices.ndim, indices.ndim)
    return switch(math.eq(switch(indices < 0, indices + depth, indices), classes), values[1], values[0])


@operator("Compress")
def _compress(node: Node, x: Tensor, condition: Any, *, axis: int | None = None) -> Any:
    return nonzero.compress(condition, x, axis)


@operator("NonZero")
def _nonzero(node: Node, x: Tensor) -> Any:
    return (
        nonzero.nonzero(x, return_matrix=True)
        if x.ndim
        else zeros([0, cast(math.neq(x, 0), "int64")], "int64")
    )


@operator("TopK")
def _top(node: Node, x: Tensor, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> Any:
    # graphc refuses to pick nothing, so at least one is picked, and then cut off.
    k = math.cast(scalar(k), "int64")
    found = sorting.topk_and_argtopk(x, math.maximum(k, 1) * (1 if largest else -1), axis)
    return [y[(slice(None),) * normalize_axis(axis, x.ndim) + (slice(k),)] for y in found]


@operator("Unique")
def _unique(node: Node, x: Tensor, *, sorted: int, axis: int | None = None) -> Any:
    values, first, inverse, counts = counting.unique(x, True, True, True, axis)
    if sorted:
        return [values, first, inverse, counts]
    order = sorting.argsort(first)
    return [take(values, order, axis or 0), first[order], inverse_permutation(order)[inverse], counts[order]]
