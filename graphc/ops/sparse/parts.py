"""A sparse matrix as tensors, and the two Ops that lead from one form to the other."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import float_dtypes, integer_dtypes
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.op import Op, Storage
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.ops.control.agreement import agreeing
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_tensor_variable
from graphc.ops.derivatives import tangent
from graphc.ops.elemwise import math
from graphc.ops.indexing.nonzero import flatnonzero
from graphc.ops.indexing.subtensor import inc_subtensor
from graphc.ops.linalg.products import Dot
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
from graphc.ops.sparse.types import Operand, OperandLike, Sparse, SparseLike, SparseType, as_sparse_variable

DIFFERENT_SHAPES = "The shapes {} and {} must be equal."


@dataclasses.dataclass(frozen=True)
class Parts:
    """The vectors `data`, `indices` and `indptr` of a sparse matrix, and its `shape`.

    A *line* is a row of a CSR matrix, or a column of a CSC matrix. Parts are *canonical* if the indices of
    each line rise strictly. All are, except those that a user gave.
    """

    format: str
    data: Tensor
    indices: Tensor
    indptr: Tensor
    shape: tuple[Tensor, ...]

    @classmethod
    def of(cls, x: OperandLike, canonical: bool = True) -> Parts:
        """The parts of a sparse matrix. A gradient that flows through them reaches its stored elements."""
        x = as_sparse_variable(x)
        data, indices, indptr, shape = CSMProperties(canonical)(x)
        return cls(x.format, data, indices, indptr, tuple(math.cast(n, "int64") for n in shape))

    @classmethod
    def at(cls, format: str, data: Tensor, coordinates: Sequence[Tensor], shape: Sequence[Tensor]) -> Parts:
        """The matrix with `data` at these rows and columns, in any order. Those that coincide are added."""
        keys = _keys(format, coordinates, shape)
        order = argsort(keys)
        is_first = math.neq(keys[order], join(0, [-1], keys[order])[:-1])
        distinct = keys[order][flatnonzero(is_first)]
        totals = inc_subtensor(zeros(distinct.shape, data.dtype)[cumsum(is_first) - 1], data[order])
        return cls.in_order(format, totals, distinct, shape)

    @classmethod
    def in_order(cls, format: str, data: Tensor, keys: Tensor, shape: Sequence[Tensor]) -> Parts:
        """The matrix with `data` at the rising offsets `keys`, which count line by line."""
        axis = storage.LINE_AXIS[format]
        fits = math.largest(*shape, keys.size) <= storage.MAX_INDEX
        keys = checked(keys, fits, storage.BAD_SHAPE)
        indptr = searchsorted(keys, arange(shape[axis] + 1) * shape[1 - axis])
        indices = keys % shape[1 - axis]
        return cls(format, data, math.cast(indices, "int32"), math.cast(indptr, "int32"), tuple(shape))

    def matrix(self, canonical: bool = True) -> Sparse:
        """The sparse variable that has these parts."""
        return CSM(self.format, canonical)(self.data, self.indices, self.indptr, stack(self.shape))

    @property
    def axis(self) -> int:
        """The axis that `indptr` runs along."""
        return storage.LINE_AXIS[self.format]

    @property
    def coordinates(self) -> tuple[Tensor, ...]:
        """The row and the column of each stored element."""
        lines = repeat(arange(self.shape[self.axis]), diff(self.indptr))
        return (self.indices, lines) if self.axis else (lines, self.indices)

    @property
    def keys(self) -> Tensor:
        """The offset of each stored element, counted line by line."""
        return _keys(self.format, self.coordinates, self.shape)

    @property
    def T(self) -> Parts:
        """The transpose: the same vectors, read in the other format."""
        return dataclasses.replace(self, format="csr" if self.axis else "csc", shape=self.shape[::-1])

    def with_data(self, data: Tensor) -> Parts:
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

    def sample(self, y: Operand) -> Tensor:
        """The elements of `y`, a sparse or dense matrix of the same shape, at the places that are stored."""
        if isinstance(y, Sparse):
            other = Parts.of(y)
            keys, wanted = other.keys, _keys(other.format, self.coordinates, self.shape)
            places = searchsorted(keys, agreeing(wanted, self.shape, other.shape, DIFFERENT_SHAPES))
            is_stored = math.eq(join(0, keys, [-1])[places], wanted)
            return join(0, other.data, np.zeros(1, y.dtype))[math.switch(is_stored, places, -1)]
        # The gradient of a product is a dense product. Only the elements that are needed are computed.
        if isinstance(op := _op_of(y), DimShuffle) and op.new_order == (1, 0):
            return self.T.sample(y.owner.inputs[0])
        if isinstance(op, Dot) and y.dtype in float_dtypes:
            sides = y.owner.inputs[0], y.owner.inputs[1].T
            indices = agreeing(self.indices, self.shape, [x.shape[0] for x in sides], DIFFERENT_SHAPES)
            return SampledProduct()(sides[self.axis], sides[1 - self.axis], indices, self.indptr)
        return agreeing(y, self.shape, extents(y), DIFFERENT_SHAPES)[self.coordinates]

    def validated(self) -> Parts:
        """A user's own parts, which raise at the call what `storage.validate` would."""
        lines, width = self.shape[self.axis], self.shape[1 - self.axis]
        indices, indptr, count = self.indices, self.indptr, self.data.size
        fits = (math.smallest(*self.shape) >= 0) & (math.largest(*self.shape, count) <= storage.MAX_INDEX)
        indptr = checked(indptr, fits, storage.BAD_SHAPE)
        have_lengths = math.eq(indptr.size, lines + 1) & math.eq(indices.size, count)
        indptr = checked(indptr, have_lengths, storage.BAD_LENGTHS)
        is_rising = math.eq(indptr[0], 0) & math.eq(indptr[-1], count) & reduce.all(indptr[1:] >= indptr[:-1])
        indptr = checked(indptr, is_rising, storage.BAD_INDPTR)
        indices = checked(indices, (indices >= 0) & (indices < width), storage.BAD_INDICES)
        indices, indptr = math.cast(indices, "int32"), math.cast(indptr, "int32")
        return Parts(self.format, self.data, indices, indptr, self.shape)


def _op_of(x: Variable) -> Op | None:
    return None if x.owner is None else x.owner.op


def _keys(format: str, coordinates: Sequence[Tensor], shape: Sequence[Tensor]) -> Tensor:
    axis = storage.LINE_AXIS[format]
    return coordinates[axis] * shape[1 - axis] + coordinates[1 - axis]


def _integer_vector(value: TensorLike, name: str) -> Tensor:
    # NumPy would make floats of an empty list.
    part = as_tensor_variable(
        np.zeros(0, "int32") if isinstance(value, list | tuple) and not value else value
    )
    if part.ndim != 1 or part.dtype not in integer_dtypes:
        raise TypeError(f"The {name} of a sparse matrix must be a vector of integers, not a {part.type}.")
    return part


class CSM(Op):
    """The Op that makes a sparse matrix of `(data, indices, indptr, shape)`. See `CSR` and `CSC`.

    Parameters
    ----------
    format
        "csr" or "csc".
    canonical
        A promise that the parts are valid, and that the indices of each row or column rise strictly.
    """

    __props__ = ("format", "canonical")
    __call__: Callable[..., Sparse]
    passes_zero_gradients = True

    def __init__(self, format: str, canonical: bool = False) -> None:
        self.format, self.canonical = storage.checked_format(format), canonical

    def make_node(self, data: TensorLike, indices: TensorLike, indptr: TensorLike, shape: ShapeLike) -> Apply:
        data = as_tensor_variable(data)
        if data.ndim != 1:
            raise TypeError(f"The data of a sparse matrix must be a vector, not a {data.type}.")
        indices, indptr, shape = map(
            _integer_vector, (indices, indptr, shape), ("indices", "indptr", "shape")
        )
        if shape.type.shape[0] not in (2, None):
            raise ValueError(f"A sparse matrix has 2 extents, not {shape.type.shape[0]}.")
        inputs = [data, indices, indptr, with_static_shape(shape, (2,))]
        return Apply(self, inputs, [SparseType(self.format, data.dtype)()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: Storage) -> None:
        output_storage[0][0] = storage.put_together(self.format, *inputs)

    def do_constant_folding(self, node: Apply) -> bool:
        # Each call gives a new matrix, which the caller may change.
        return False

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [False], [False]]

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> list[Variable]:
        for_data = _data_of(output_grads[0], as_sparse_variable(outputs[0]), self.canonical)
        return [for_data, *[disconnected_type() for _ in inputs[1:]]]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Variable | None]:
        return [self(eval_points[0], *inputs[1:])]


class CSMProperties(Op):
    """The Op of `csm_properties`.

    Parameters
    ----------
    canonical
        Whether to sort the indices, and to add up the elements that are stored at one place.
    """

    __props__ = ("canonical",)
    __call__: Callable[..., list[Tensor]]
    passes_zero_gradients = True

    def __init__(self, canonical: bool = False) -> None:
        self.canonical = canonical

    def make_node(self, x: SparseLike) -> Apply:
        x = as_sparse_variable(x)
        forms = [(x.dtype, None), ("int32", None), ("int32", None), ("int32", 2)]
        return Apply(self, [x], [TensorType(dtype, shape=[length])() for dtype, length in forms])

    def perform(self, node: Apply, inputs: Sequence[storage.ScipyMatrix], output_storage: Storage) -> None:
        for cell, part in zip(output_storage, storage.take_apart(inputs[0], self.canonical)):
            cell[0] = part

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, False, False, False]]

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> list[Variable]:
        format = as_sparse_variable(inputs[0]).format
        return [CSM(format, self.canonical)(output_grads[0], *outputs[1:])]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Variable | None]:
        for_data = _data_of(tangent(inputs, eval_points), as_sparse_variable(inputs[0]), self.canonical)
        return [for_data, None, None, None]


def _data_of(derivative: Operand, x: Sparse, canonical: bool) -> Tensor:
    """The elements of a sparse or dense `derivative`, in the order of the data of `x`."""
    from graphc.ops.sparse.arithmetic import add  # noqa: PLC0415  (it builds on this module)

    found, pending = [], [derivative]
    # Most derivatives are sums of terms that have the pattern of `x`, and need no sorting or searching.
    while pending:
        term = pending.pop()
        if isinstance(op := _op_of(term), FullGradient) and op.function is add:
            pending += term.owner.inputs[1:]
        elif _shares_pattern(term, x, canonical):
            found.append(term.owner.inputs[0])
        else:
            found.append(Parts.of(x, canonical).sample(term))
    return math.add(*found)


def _shares_pattern(y: Operand, x: Sparse, canonical: bool) -> bool:
    """Whether `y` is put together on the very index vectors that `Parts.of(x, canonical)` gives."""
    if not isinstance(op := _op_of(y), CSM) or op.format != x.format:
        return False
    pattern = y.owner.inputs[1:]
    if isinstance(op := _op_of(x), CSM) and pattern == x.owner.inputs[1:]:
        return op.canonical or not canonical
    node = pattern[0].owner
    return (
        _op_of(pattern[0]) == CSMProperties(canonical) and node.inputs == [x] and node.outputs[1:] == pattern
    )


CSR, CSC = CSM("csr"), CSM("csc")
CSR.__doc__ = """`CSR(data, indices, indptr, shape)` is the matrix that these vectors store by rows.

Row `i` has the elements `data[indptr[i]:indptr[i + 1]]`, in the columns that `indices` gives for them.
Elements at one place add up. The gradient reaches `data`.

Examples
--------
>>> graphc.sparse.CSR([5.0, 7.0], [2, 0], [0, 1, 2], (2, 3)).eval().toarray()
array([[0., 0., 5.],
       [7., 0., 0.]])
"""
CSC.__doc__ = "`CSC(data, indices, indptr, shape)` is the matrix that these store by columns. See `CSR`."
csm_properties = CSMProperties()
csm_properties.__doc__ = """The `data`, `indices`, `indptr` and `shape` of a sparse matrix, as it stores them.

The last three are int32 vectors.
"""


def csm_data(csm: SparseLike) -> Tensor:
    """The vector of the elements that a sparse matrix stores."""
    return csm_properties(csm)[0]


def csm_indices(csm: SparseLike) -> Tensor:
    """The column of each stored element of a CSR matrix, or the row of each of a CSC matrix."""
    return csm_properties(csm)[1]


def csm_indptr(csm: SparseLike) -> Tensor:
    """Where each row (CSR) or column (CSC) starts among the stored elements, and then their number."""
    return csm_properties(csm)[2]


def csm_shape(csm: SparseLike) -> Tensor:
    """The numbers of rows and of columns, as an int32 vector."""
    return csm_properties(csm)[3]
