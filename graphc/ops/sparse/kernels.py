"""Products on the parts of a matrix `A` that is stored by rows. Each is a derivative of the other.

Their routines check the index arrays as they read them.
"""

from collections.abc import Sequence

import numpy as np

from graphc.graph.dtypes import upcast_to_float
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, routines
from graphc.ops.base import TensorOp
from graphc.ops.derivatives import product_rule
from graphc.ops.elemwise import math
from graphc.ops.shapes.along import converted
from graphc.ops.shapes.shape import extent
from graphc.ops.sparse.storage import BAD_INDICES, BAD_INDPTR, BAD_LENGTHS, validate

_FAILURES = {1: (ValueError, BAD_INDPTR), 2: (ValueError, BAD_INDICES)}
MISMATCH = "Shape mismatch in a sparse product: the inner extents {} and {} differ."


class _Bilinear(TensorOp):
    """Linear in each of its first two inputs. The next two are the `indices` and `indptr` of `A`."""

    data_inputs = slice(2)

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        return [math.add(*product_rule(self, inputs, eval_points[:2]))]


def _rows(indptr: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


class SparseProduct(_Bilinear):
    """From `(data, dense, indices, indptr, columns of A)`: `A @ dense`, or `A.T @ dense` if `transposed`."""

    __props__ = ("transposed",)

    def __init__(self, transposed: bool) -> None:
        self.transposed = transposed

    def lower(self, b: Builder, data: Array, dense: Array, *pattern: Array) -> Array:
        indices, indptr = (converted(b, part, "int32") for part in pattern[:2])
        rows, columns = indptr.size - 1, b.integer(pattern[2])
        b.require((rows >= 0) & (columns >= 0), ValueError, BAD_LENGTHS)
        b.same(data.size, indices.size, BAD_LENGTHS)
        outer, inner = (columns, rows) if self.transposed else (rows, columns)
        b.same(inner, dense.shape[0], MISMATCH, inner, dense.shape[0])
        result = Array([outer, dense.shape[1]], upcast_to_float(data.dtype, dense.dtype))
        operands = [converted(b, data, result.dtype), converted(b, dense, result.dtype), indices, indptr]
        variant = "transposed_product" if self.transposed else "product"
        sizes = rows, columns, data.size, dense.shape[1]
        b.call(routines.SparseProduct(*sizes, variant=variant, failures=_FAILURES), operands, [result])
        return result

    def compute(self, data: np.ndarray, dense: np.ndarray, *pattern: np.ndarray) -> np.ndarray:
        indices, indptr, columns = pattern
        shape = len(indptr) - 1, int(columns)
        validate("csr", data, indices, indptr, shape)
        targets, sources = (indices, _rows(indptr)) if self.transposed else (_rows(indptr), indices)
        result = np.zeros((shape[1] if self.transposed else shape[0], dense.shape[1]))
        for column in range(dense.shape[1]):
            terms = data * dense[sources, column].astype("float64")
            result[:, column] = np.bincount(targets, terms, len(result))
        return result

    def gradients(
        self, g: Tensor, output: Tensor, data: Tensor, dense: Tensor, *pattern: Tensor
    ) -> list[Tensor]:
        factors = (dense, g) if self.transposed else (g, dense)
        for_data = SampledProduct()(*factors, *pattern[:2])
        return [for_data, SparseProduct(not self.transposed)(data, g, *pattern)]


class SampledProduct(_Bilinear):
    """From `(x, y, indices, indptr)`: the elements of `x @ y.T` at the places that `A` stores."""

    def lower(self, b: Builder, x: Array, y: Array, *pattern: Array) -> Array:
        indices, indptr = (converted(b, part, "int32") for part in pattern)
        b.same(x.shape[0] + 1, indptr.size, BAD_LENGTHS)
        inner = b.same(x.shape[1], y.shape[1], MISMATCH, x.shape[1], y.shape[1])
        result = Array(indices.shape, upcast_to_float(x.dtype, y.dtype))
        operands = [converted(b, x, result.dtype), converted(b, y, result.dtype), indices, indptr]
        sizes = x.shape[0], y.shape[0], indices.size, inner
        b.call(routines.SampledProduct(*sizes, failures=_FAILURES), operands, [result])
        return result

    def compute(self, x: np.ndarray, y: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> np.ndarray:
        validate("csr", indices, indices, indptr, (len(x), len(y)))
        return np.einsum("ki,ki->k", x[_rows(indptr)], y[indices], dtype="float64")

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, y: Tensor, *pattern: Tensor) -> list[Tensor]:
        pattern = (*pattern, extent(y, 0))
        return [SparseProduct(False)(g, y, *pattern), SparseProduct(True)(g, x, *pattern)]
