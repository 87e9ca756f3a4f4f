"""All contact with SciPy's matrices. Its compiled routines trust index arrays, so they are checked first."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

#: For each format, the axis that `indptr` runs along. Its rows or columns are called lines.
LINE_AXIS = {"csr": 0, "csc": 1}
MAX_INDEX = 2**31 - 1

BAD_SHAPE = "A sparse matrix has 2 extents, and they and its stored count must lie between 0 and 2**31 - 1."
BAD_LENGTHS = "indptr must have one entry more than there are lines, and indices as many entries as data."
BAD_INDPTR = "indptr must start at 0, never fall, and end at the number of stored elements."
BAD_INDICES = "An index of a sparse matrix is negative, or lies beyond its shape."


class ScipyMatrix(Protocol):
    """A SciPy sparse matrix or array. SciPy ships no types, so a type checker knows one by its `nnz`."""

    @property
    def nnz(self) -> int: ...


def checked_format(format: str) -> str:
    """`format`, if it is supported."""
    if format not in LINE_AXIS:
        raise ValueError(f"The format of a sparse matrix is 'csr' or 'csc', not {format!r}.")
    return format


def is_scipy_sparse(value: object) -> bool:
    """Whether `value` is a sparse matrix or array. If SciPy was never imported, there is none."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(value)


def validate(
    format: str, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Iterable[int]
) -> None:
    """Raises ValueError unless these are the parts of a matrix."""
    shape = tuple(map(int, shape))
    if len(shape) != 2 or min(shape) < 0 or max(*shape, data.size) > MAX_INDEX:
        raise ValueError(f"{BAD_SHAPE} The shape is {shape}.")
    lines, width = shape[LINE_AXIS[format]], shape[1 - LINE_AXIS[format]]
    if indptr.shape != (lines + 1,) or not indices.shape == data.shape == (data.size,):
        found = f"indptr has {indptr.size}, indices {indices.size} and data {data.size}"
        raise ValueError(f"{BAD_LENGTHS} There are {lines} lines, and {found}.")
    if indptr[0] != 0 or indptr[-1] != data.size or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"{BAD_INDPTR} There are {data.size}, and indptr is {indptr}.")
    if data.size and not 0 <= indices.min() <= indices.max() < width:
        found = f"The indices go from {indices.min()} to {indices.max()}"
        raise ValueError(f"{BAD_INDICES} {found}, and the shape is {shape}.")


def take_apart(matrix: Any, canonical: bool = False) -> list[np.ndarray]:
    """The data, indices, indptr and shape. If `canonical`, the indices of each line rise strictly."""
    data, indices, indptr = matrix.data, matrix.indices, matrix.indptr
    if indptr.size and 0 <= indptr[-1] < data.size == indices.size:
        # SciPy may keep spare room behind the stored elements.
        data, indices = data[: indptr[-1]], indices[: indptr[-1]]
    validate(matrix.format, data, indices, indptr, matrix.shape)
    if canonical and not _is_canonical(indices, indptr):
        merged = put_together(matrix.format, data, indices, indptr, matrix.shape)
        merged.sum_duplicates()
        return take_apart(merged)
    return [data, np.asarray(indices, "int32"), np.asarray(indptr, "int32"), np.array(matrix.shape, "int32")]


def _is_canonical(indices: np.ndarray, indptr: np.ndarray) -> bool:
    # SciPy's own flag is cached, and so may be stale.
    is_in_order = np.empty(indices.size + 1, bool)
    np.greater(indices[1:], indices[:-1], out=is_in_order[1:-1])
    is_in_order[indptr] = True
    return bool(is_in_order.all())


def put_together(
    format: str, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Iterable[int]
) -> Any:
    """A SciPy matrix that holds copies of these parts."""
    validate(format, data, indices, indptr, shape)
    parts = data.copy(), indices.astype("int32"), indptr.astype("int32")
    return _scipy_class(format)(parts, tuple(map(int, shape)))


def in_format(value: Any, format: str) -> Any:
    """A 2-D array, or a sparse matrix of any format, as a SciPy matrix of `format`."""
    if is_scipy_sparse(value):
        if value.format in LINE_AXIS:
            take_apart(value)
        elif value.format == "bsr":
            value.check_format(full_check=True)
        else:
            # The constructor checks the coordinates.
            value = value.tocoo()
            value = _scipy_class("coo")((value.data, (value.row, value.col)), value.shape)
    return _scipy_class(format)(value)


def _scipy_class(format: str) -> Callable[..., Any]:
    import scipy.sparse  # noqa: PLC0415

    return getattr(scipy.sparse, f"{format}_matrix")
