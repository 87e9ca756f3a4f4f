"""A sparse matrix as tensors, and the two Ops that lead from one form to the other."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.graph.basic import Apply
from graphc.graph.dtypes import integer_dtypes
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.op import Op
from graphc.graph.tensor_type import TensorType
from graphc.ops.control.agreement import agreeing
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.indexing.nonzero import flatnonzero
from graphc.ops.indexing.subtensor import inc_subtensor
from graphc.ops.linalg.products import Dot
from graphc.ops.matching import operands_of
from graphc.ops.reductions import reduce
from graphc.ops.reductions.cumulative import cumsum, diff
from graphc.ops.reductions.sorting import argsort, searchsorted
from graphc.ops.shapes.create import arange, zeros
from graphc.ops.shapes.join import join, stack
from graphc.ops.shapes.rearrange import repeat
from graphc.ops.shapes.shape import DimShuffle, extents, with_static_shape
from graphc.ops.sparse import storage
from graphc.ops.sparse.full_gradient import FullGradient
from graphc.ops.sparse.kernels import SampledProduct
from graphc.ops.sparse.types import SparseType, as_sparse_variable, is_sparse

DIFFERENT_SHAPES = "The shapes {} and {} must be equal."


@dataclasses.dataclass(frozen=True)
class Parts:
    """The vectors `data`, `indices` and `indptr`, and the two extents of `shape`.

    Unless they are a user's own, they are canonical: the indices of each line rise strictly.
    """

    format: str
    data: Any
    indices: Any
    indptr: Any
    shape: tuple[Any, ...]

    @classmethod
    def of(cls, x: Any, canonical: bool = True) -> Parts:
        """The parts of a sparse matrix. A gradient that flows through them reaches its stored elements."""
        x = as_sparse_variable(x)
        data, indices, indptr, shape = CSMProperties(canonical)(x)
        return cls(x.format, data, indices, indptr, tuple(math.cast(n, "int64") for n in shape))

    @classmethod
    def at(cls, format: str, data: Any, coordinates: Sequence[Any], shape: Sequence[Any]) -> Parts:
        """The matrix with `data` at these rows and columns, in any order. Those that coincide are added."""
        keys = _keys(format, coordinates, shape)
        order = argsort(keys)
        is_first = math.neq(keys[order], join(0, [-1], keys[order])[:-1])
        distinct = keys[order][flatnonzero(is_first)]
        totals = inc_subtensor(zeros(distinct.shape, data.dtype)[cumsum(is_first) - 1], data[order])
        return cls.in_order(format, totals, distinct, shape)

    @classmethod
    def in_order(cls, format: str, data: Any, keys: Any, shape: Sequence[Any]) -> Parts:
        """The matrix with `data` at the rising offsets `keys`, which count line by line."""
        axis = storage.LINE_AXIS[format]
        fits = math.largest(*shape, keys.size) <= storage.LARGEST_INDEX
        keys = checked(keys, fits, storage.BAD_SHAPE)
        indptr = searchsorted(keys, arange(shape[axis] + 1) * shape[1 - axis])
        indices = keys % shape[1 - axis]
        return cls(format, data, math.cast(indices, "int32"), math.cast(indptr, "int32"), tuple(shape))

    def matrix(self, canonical: bool = True) -> Any:
        """The sparse variable that has these parts."""
        return CSM(self.format, canonical)(self.data, self.indices, self.indptr, stack(self.shape))

    @property
    def axis(self) -> int:
        """The axis that `indptr` runs along."""
        return storage.LINE_AXIS[self.format]

    @property
    def coordinates(self) -> tuple[Any, ...]:
        """The row and the column of each stored element."""
        lines = repeat(arange(self.shape[self.axis]), diff(self.indptr))
        return (self.indices, lines) if self.axis else (lines, self.indices)

    @property
    def keys(self) -> Any:
        """The offset of each stored element, counted line by line."""
        return _keys(self.format, self.coordinates, self.shape)

    @property
    def T(self) -> Parts:
        """The transpose: the same vectors, read in the other format."""
        return dataclasses.replace(self, format="csr" if self.axis else "csc", shape=self.shape[::-1])

    def holding(self, data: Any) -> Parts:
        """The same pattern with other elements."""
        return dataclasses.replace(self, data=data)

    def as_format(self, format: str) -> Parts:
        """The same matrix in `format`."""
        return self if format == self.format else Parts.at(format, self.data, self.coordinates, self.shape)

    def without_zeros(self) -> Parts:
        """The same matrix with no zero stored."""
        kept = flatnonzero(self.data)
        indptr = math.cast(searchsorted(kept, self.indptr), "int32")
        return Parts(self.format, self.data[kept], self.indices[kept], indptr, self.shape)

    def sample(self, y: Any) -> Any:
        """The elements of `y`, a sparse or dense matrix of the same shape, at the places that are stored."""
        if is_sparse(y):
            other = Parts.of(y)
            keys, wanted = other.keys, _keys(other.format, self.coordinates, self.shape)
            places = searchsorted(keys, agreeing(wanted, self.shape, other.shape, DIFFERENT_SHAPES))
            is_stored = math.eq(join(0, keys, [-1])[places], wanted)
            return join(0, other.data, np.zeros(1, y.dtype))[math.switch(is_stored, places, -1)]
        # The gradient of a product is a product of full size, of which little is needed.
        if operands_of(y, DimShuffle) and y.owner.op.new_order == (1, 0):
            return self.T.sample(y.owner.inputs[0])
        if (factors := operands_of(y, Dot)) and y.dtype.startswith("float"):
            sides = factors[0], factors[1].T
            indices = agreeing(self.indices, self.shape, [x.shape[0] for x in sides], DIFFERENT_SHAPES)
            return SampledProduct()(sides[self.axis], sides[1 - self.axis], indices, self.indptr)
        return agreeing(y, self.shape, extents(y), DIFFERENT_SHAPES)[self.coordinates]

    def validated(self) -> Parts:
        """A user's own parts, which raise at the call what `storage.validate` would."""
        lines, width = self.shape[self.axis], self.shape[1 - self.axis]
        indices, indptr, count = self.indices, self.indptr, self.data.size
        fits = (math.smallest(*self.shape) >= 0) & (math.largest(*self.shape, count) <= storage.LARGEST_INDEX)
        indptr = checked(indptr, fits, storage.BAD_SHAPE)
        have_lengths = math.eq(indptr.size, lines + 1) & math.eq(indices.size, count)
        indptr = checked(indptr, have_lengths, storage.BAD_LENGTHS)
        is_rising = math.eq(indptr[0], 0) & math.eq(indptr[-1], count) & reduce.all(indptr[1:] >= indptr[:-1])
        indptr = checked(indptr, is_rising, storage.BAD_INDPTR)
        indices = checked(indices, (indices >= 0) & (indices < width), storage.BAD_INDICES)
        return Parts(
            self.format, self.data, math.cast(indices, "int32"), math.cast(indptr, "int32"), self.shape
        )


def _keys(format: str, coordinates: Sequence[Any], shape: Sequence[Any]) -> Any:
    axis = storage.LINE_AXIS[format]
    return coordinates[axis] * shape[1 - axis] + coordinates[1 - axis]


class CSM(Op):
    """Puts a matrix of `format` together from `(data, indices, indptr, shape)`.

    Elements at one place add up. `canonical` is for parts that are known to be valid and canonical.
    """

    __props__ = ("format", "canonical")
    passes_zero_gradients = True

    def __init__(self, format: str, canonical: bool = False) -> None:
        self.format, self.canonical = storage.checked_format(format), canonical

    def make_node(self, data: Any, indices: Any, indptr: Any, shape: Any) -> Apply:
        parts = {"data": data, "indices": indices, "indptr": indptr, "shape": shape}
        for name, value in parts.items():
            is_empty_list = isinstance(value, list | tuple) and not value and name != "data"
            part = parts[name] = as_tensor_variable(np.zeros(0, "int32") if is_empty_list else value)
            if part.ndim != 1 or (name != "data" and part.dtype not in integer_dtypes):
                wanted = "a vector" if name == "data" else "a vector of integers"
                raise TypeError(f"The {name} of a sparse matrix must be {wanted}, not a {part.type}.")
        if parts["shape"].type.shape[0] not in (2, None):
            raise ValueError(f"A sparse matrix has 2 extents, not {parts['shape'].type.shape[0]}.")
        parts["shape"] = with_static_shape(parts["shape"], (2,))
        return Apply(self, list(parts.values()), [SparseType(self.format, parts["data"].dtype)()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = storage.put_together(self.format, *inputs)

    def do_constant_folding(self, node: Apply) -> bool:
        # Each call gives a new matrix, which the caller may change.
        return False

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [False], [False]]

    def L_op(self, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]) -> list[Any]:
        return [
            _data_of(output_grads[0], outputs[0], self.canonical),
            *[disconnected_type() for _ in range(3)],
        ]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        return [self(eval_points[0], *inputs[1:])]


class CSMProperties(Op):
    """Takes a sparse matrix apart into `(data, indices, indptr, shape)`. The last three are int32.

    They are as the matrix stores them, or if `canonical` sorted, with elements at one place added up.
    """

    __props__ = ("canonical",)
    passes_zero_gradients = True

    def __init__(self, canonical: bool = False) -> None:
        self.canonical = canonical

    def make_node(self, x: Any) -> Apply:
        x = as_sparse_variable(x)
        forms = [(x.dtype, None), ("int32", None), ("int32", None), ("int32", 2)]
        return Apply(self, [x], [TensorType(dtype, shape=[length])() for dtype, length in forms])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        for cell, part in zip(output_storage, storage.take_apart(inputs[0], self.canonical)):
            cell[0] = part

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, False, False, False]]

    def L_op(self, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]) -> list[Any]:
        return [CSM(inputs[0].format, self.canonical)(output_grads[0], *outputs[1:])]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        return [_data_of(eval_points[0], inputs[0], self.canonical), None, None, None]


def _data_of(derivative: Any, x: Any, canonical: bool) -> Any:
    """The elements of a sparse or dense `derivative`, in the order of the data of `x`."""
    from graphc.ops.sparse.arithmetic import add  # noqa: PLC0415  (it builds on this module)

    found, pending = [], [derivative]
    # Most derivatives are sums of terms that have the pattern of `x`, and need no sorting or searching.
    while pending:
        term = pending.pop()
        if operands_of(term, FullGradient) and term.owner.op.function is add:
            pending += term.owner.inputs[1:]
        elif _shares_pattern(term, x, canonical):
            found.append(term.owner.inputs[0])
        else:
            found.append(Parts.of(x, canonical).sample(term))
    return math.add(*found)


def _shares_pattern(y: Any, x: Any, canonical: bool) -> bool:
    """Whether `y` is put together on the very index vectors that `Parts.of(x, canonical)` gives."""
    if not operands_of(y, CSM) or y.format != x.format:
        return False
    pattern = y.owner.inputs[1:]
    if pattern == operands_of(x, CSM)[1:]:
        return x.owner.op.canonical or not canonical
    node = pattern[0].owner
    is_from_x = operands_of(pattern[0], CSMProperties) == [x] and node.outputs[1:] == pattern
    return is_from_x and node.op.canonical == canonical


CSR, CSC = CSM("csr"), CSM("csc")
csm_properties = CSMProperties()


def csm_data(csm: Any) -> Any:
    """The stored elements."""
    return csm_properties(csm)[0]


def csm_indices(csm: Any) -> Any:
    """The column of each stored element of a CSR matrix, or the row of each of a CSC matrix."""
    return csm_properties(csm)[1]


def csm_indptr(csm: Any) -> Any:
    """Where each line starts among the stored elements, and then their number."""
    return csm_properties(csm)[2]


def csm_shape(csm: Any) -> Any:
    """The two extents, as an int32 vector."""
    return csm_properties(csm)[3]
