"""The type of a sparse matrix, and its variables, constants and shared variables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import DTypeLike

from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Constant, Type, Variable
from graphc.graph.dtypes import complex_dtypes, dtype_name
from graphc.graph.shared import SharedVariable, shared_constructors
from graphc.graph.shared import shared as any_shared
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.ops.convert import as_tensor_variable
from graphc.ops.sparse import storage


class SparseType(Type):
    """SciPy's sparse matrices and arrays of one `format`, "csr" or "csc", and one `dtype`."""

    ndim = 2

    def __init__(self, format: str, dtype: DTypeLike | None) -> None:
        self.format, self.dtype = storage.checked_format(format), dtype_name(dtype)
        if self.dtype in complex_dtypes:
            raise TypeError("A sparse matrix cannot be complex. Use one for each part.")
        if self.dtype == "float16":
            raise TypeError("SciPy's sparse matrices cannot hold float16. Use float32.")

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        """Another format, or a dense matrix, is converted. The dtype may widen but not narrow."""
        is_sparse = storage.is_scipy_sparse(value)
        if is_sparse and value.ndim != 2:
            raise TypeError(f"Wrong number of dimensions: expected 2, got the shape {value.shape}.")
        if is_sparse and (value.format, value.dtype) == (self.format, self.dtype):
            return value
        if strict:
            raise TypeError(f"In strict mode the value must be a {self.format} matrix of dtype {self.dtype}.")
        if not is_sparse:
            dense = TensorType(self.dtype, shape=(None, None)).filter(value, allow_downcast=allow_downcast)
            return storage.in_format(dense, self.format)
        data, *pattern = storage.take_apart(storage.in_format(value, self.format))
        data = TensorType(self.dtype, shape=(None,)).filter(data, allow_downcast=allow_downcast)
        return storage.put_together(self.format, data, *pattern)

    def make_variable(self, name: str | None = None) -> SparseVariable:
        return SparseVariable(self, name=name)

    def make_constant(self, value: object, name: str | None = None) -> SparseConstant:
        return SparseConstant(self, value, name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (self.format, self.dtype) == (other.format, other.dtype)

    def __hash__(self) -> int:
        return hash((self.format, self.dtype))

    def __repr__(self) -> str:
        return f"Sparse[{self.dtype}, {self.format}]"


if TYPE_CHECKING:
    from graphc.methods.sparse import Sparse as Sparse
else:

    class Sparse(Variable):
        """Its methods need the Ops, which need this class. So `graphc.methods.sparse` adds them."""


#: A sparse or dense variable.
Operand: TypeAlias = Sparse | Tensor
#: A sparse variable, or a SciPy matrix, which becomes a constant.
SparseLike: TypeAlias = Sparse | storage.ScipyMatrix
OperandLike: TypeAlias = SparseLike | TensorLike


class SparseVariable(Sparse):
    """A sparse matrix that is an input of a graph, or is computed in it."""


class SparseConstant(Sparse, Constant):
    """A sparse matrix whose value is fixed. It holds its own read-only copy."""

    def __init__(self, type: SparseType, data: object, name: str | None = None) -> None:
        super().__init__(type, data, name)
        self.data = storage.put_together(type.format, *storage.take_apart(self.data))
        self.data.data.flags.writeable = False


class SparseTensorSharedVariable(Sparse, SharedVariable):
    """A shared variable that holds a sparse matrix."""


def is_sparse(x: object) -> bool:
    """Whether `x` is a sparse variable, or one of SciPy's matrices."""
    return isinstance(x, Sparse) or storage.is_scipy_sparse(x)


def _type_of(value: Any) -> SparseType:
    if not storage.is_scipy_sparse(value):
        found = getattr(value, "type", type(value).__name__)
        raise TypeError(f"Expected a sparse matrix, not a {found}. Convert it with csr_from_dense.")
    return SparseType(value.format if value.format in storage.LINE_AXIS else "csr", value.dtype)


def constant(x: object, name: str | None = None) -> SparseConstant:
    """A constant copy of a SciPy matrix. Every format but CSC becomes CSR."""
    return _type_of(x).make_constant(x, name)


def as_sparse_variable(x: object, name: str | None = None) -> Sparse:
    """`x` itself if it is a sparse variable, or the constant for a SciPy matrix."""
    x = x.out if isinstance(x, Apply) else x
    return x if isinstance(x, Sparse) else constant(x, name)


def as_sparse_or_tensor_variable(x: object, name: str | None = None) -> Operand:
    """`x` as a sparse variable if it is sparse, else as a tensor."""
    return as_sparse_variable(x, name) if is_sparse(x) else as_tensor_variable(x, name)


def matrix(format: str, name: str | None = None, dtype: DTypeLike | None = None) -> SparseVariable:
    """A new variable for a sparse matrix.

    Parameters
    ----------
    format
        "csr" or "csc".
    dtype
        By default floatX.
    """
    return SparseType(format, dtype).make_variable(name)


def csr_matrix(name: str | None = None, dtype: DTypeLike | None = None) -> SparseVariable:
    """A new variable for a sparse matrix that is stored by rows, by default of floatX.

    Its value may be a SciPy matrix or array of any format, or a dense matrix.

    Examples
    --------
    >>> import scipy.sparse
    >>> x = graphc.sparse.csr_matrix("x", "float64")
    >>> (2 * x).eval({x: scipy.sparse.eye(2)}).toarray()
    array([[2., 0.],
           [0., 2.]])
    """
    return matrix("csr", name, dtype)


def csc_matrix(name: str | None = None, dtype: DTypeLike | None = None) -> SparseVariable:
    """A new variable for a sparse matrix that is stored by columns, by default of floatX."""
    return matrix("csc", name, dtype)


csr_fmatrix, csr_dmatrix = SparseType("csr", "float32"), SparseType("csr", "float64")
csc_fmatrix, csc_dmatrix = SparseType("csc", "float32"), SparseType("csc", "float64")


def shared(
    value: storage.ScipyMatrix,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    format: str | None = None,
) -> SparseTensorSharedVariable:
    """`graphc.shared` of a SciPy matrix, which is first converted to `format` if that is given."""
    own = _type_of(value)
    converted = SparseType(format or own.format, own.dtype).filter(value)
    return any_shared(converted, name, strict, allow_downcast, borrow)


def _shared_variable(
    value: object, name: str | None, strict: bool, allow_downcast: bool | None
) -> SparseTensorSharedVariable | None:
    if not storage.is_scipy_sparse(value):
        return None
    type = _type_of(value)
    return SparseTensorSharedVariable(name, type, type.filter(value), strict, allow_downcast)


shared_constructors.append(_shared_variable)
