"""PyTensor's Ops on sparse matrices."""

import graphc.sparse as S
import graphc.tensor as T
from graphc.graph.tensor import Tensor
from graphc.ops.sparse.types import SparseVariable
from graphc.pytensor.translation import TABLE, Site, Translation, plainly


def _dot(x: SparseVariable, y: SparseVariable) -> Tensor:
    product = S.dot(x, y)
    return product if isinstance(product, Tensor) else S.dense_from_sparse(product)


def _stored_products(site: Site, indices: Tensor, starts: Tensor, b: Tensor, g: Tensor) -> Tensor:
    """The gradient of a product in the stored elements of its sparse factor."""
    outer = T.repeat(T.arange(starts.shape[0] - 1), starts[1:] - starts[:-1])
    rows, columns = (outer, indices) if type(site.op).__name__.endswith("CSR") else (indices, outer)
    g, b = (x if isinstance(x, Tensor) else S.dense_from_sparse(x) for x in (g, b))
    return (g[rows] * b[columns]).sum(1)


def _stacked(stack: Translation) -> Translation:
    return lambda site, *blocks: stack(blocks, site.op.format, site.op.dtype)


#: Names that differ between releases are listed together.
_SPARSE: dict[str, Translation] = {
    "AddSparseDense AddSparseSparse AddSparseSparseData AddSD AddSS AddSSData": plainly(S.add),
    "MultiplySparseDense MultiplySparseSparse SparseDenseMultiply SparseSparseMultiply": plainly(S.mul),
    "MultiplySparseDenseVector SparseDenseVectorMultiply": plainly(S.col_scale),
    "Cast": lambda site, x: S.cast(x, site.op.out_type),
    "ColScaleCSC": plainly(S.col_scale),
    "CSM": lambda site, *parts: S.CSM(site.op.format)(*parts),
    "CSMProperties": lambda site, x: list(S.csm_properties(x)),
    "DenseFromSparse": plainly(S.dense_from_sparse),
    "Dot": plainly(_dot),
    "EnsureSortedIndices": plainly(S.ensure_sorted_indices),
    "GetItemScalar": lambda site, x, row, column: S.get_item(x, (row, column)),
    "HStack": _stacked(S.hstack),
    "Remove0": plainly(S.remove0),
    "RowScaleCSC": plainly(S.row_scale),
    "SamplingDot": plainly(S.sampling_dot),
    "SparseFromDense": lambda site, x: getattr(S, f"{site.op.format}_from_dense")(x),
    "SpSum": lambda site, x: S.sp_sum(x, site.op.axis, site.op.structured),
    "StructuredDot": plainly(S.structured_dot),
    "StructuredDotGradCSC StructuredDotGradCSR": _stored_products,
    "Transpose": plainly(S.transpose),
    "TrueDot": plainly(S.true_dot),
    "VStack": _stacked(S.vstack),
}
TABLE.update({f"sparse.{name}": found for names, found in _SPARSE.items() for name in names.split()})
