"""What a sparse variable can do: SciPy's operators and methods."""

from __future__ import annotations

from typing import NoReturn

from graphc.graph.basic import Variable
from graphc.graph.tensor import Tensor
from graphc.methods import fills
from graphc.ops.sparse import arithmetic, comparisons, parts, products, structure, types


@fills(types.Sparse)
class Sparse(Variable):
    """A symbolic sparse matrix: an input of a graph, a result, a constant or a shared variable."""

    type: types.SparseType
    ndim, broadcastable = 2, (False, False)
    # NumPy then leaves `array * x` to the reflected operators.
    __array_ufunc__ = None

    __add__, __sub__, __mul__ = arithmetic.add, arithmetic.sub, arithmetic.mul
    __truediv__, __neg__, sum = arithmetic.true_div, arithmetic.neg, arithmetic.sp_sum
    __matmul__, dot, __getitem__ = products.dot, products.dot, products.get_item
    __lt__, __le__, __gt__, __ge__ = comparisons.lt, comparisons.le, comparisons.gt, comparisons.ge
    transpose, astype = structure.transpose, structure.cast
    toarray, zeros_like = structure.dense_from_sparse, structure.sp_zeros_like

    def __radd__(self, other: types.OperandLike) -> Sparse | Tensor:
        return arithmetic.add(other, self)

    def __rsub__(self, other: types.OperandLike) -> Sparse | Tensor:
        return arithmetic.sub(other, self)

    def __rmul__(self, other: types.OperandLike) -> Sparse:
        return arithmetic.mul(other, self)

    def __rmatmul__(self, other: types.OperandLike) -> Tensor:
        return products.dot(other, self)

    @property
    def T(self) -> Sparse:
        """The transpose, which has the other format."""
        return structure.transpose(self)

    @property
    def dtype(self) -> str:
        """The name of the elements' type."""
        return self.type.dtype

    @property
    def format(self) -> str:
        """Either "csr" or "csc"."""
        return self.type.format

    @property
    def shape(self) -> Tensor:
        """The numbers of rows and of columns, as a symbolic int64 vector."""
        return parts.csm_shape(self).astype("int64")

    @property
    def size(self) -> Tensor:
        """The number of stored elements, as a symbolic int64."""
        return parts.csm_data(self).size

    def __iter__(self) -> NoReturn:
        raise TypeError(f"The length of {self} is not known before the call. Index it.")
