"""Sparse matrices as data: CSR and CSC variables whose values are SciPy's matrices."""

# fmt: off
from types import ModuleType

from graphc.ops.sparse.arithmetic import (
    add, arcsin, arcsinh, arctan, arctanh, ceil, col_scale, expm1, floor, log1p, mul, neg, rint, row_scale,
    sgn, sin, sinh, sp_sum, sqr, sqrt, structured_add, structured_exp, structured_log, structured_maximum,
    structured_minimum, structured_pow, structured_sigmoid, sub, tan, tanh, true_div, trunc,
)
from graphc.ops.sparse.parts import (
    CSC, CSM, CSMProperties, CSR, csm_data, csm_indices, csm_indptr, csm_properties, csm_shape,
)
from graphc.ops.sparse.products import dot, get_item, sampling_dot, structured_dot, true_dot
from graphc.ops.sparse.structure import (
    cast, csc_from_dense, csr_from_dense, dense_from_sparse, ensure_sorted_indices, hstack, remove0,
    remove0 as clean, sp_ones_like, sp_zeros_like, transpose, vstack,
)
from graphc.ops.sparse.types import (
    SparseConstant, SparseTensorSharedVariable, SparseType, SparseVariable, as_sparse_or_tensor_variable,
    as_sparse_variable, as_sparse_variable as as_sparse, constant, csc_dmatrix, csc_fmatrix, csc_matrix,
    csr_dmatrix, csr_fmatrix, csr_matrix, matrix, shared,
)

# `graphc._aliases` makes it.
basic: ModuleType

__all__ = [
    "CSC", "CSM", "CSMProperties", "CSR", "SparseConstant", "SparseTensorSharedVariable", "SparseType",
    "SparseVariable", "add", "arcsin", "arcsinh", "arctan", "arctanh", "as_sparse",
    "as_sparse_or_tensor_variable", "as_sparse_variable", "basic", "cast", "ceil", "clean", "col_scale",
    "constant", "csc_dmatrix", "csc_fmatrix", "csc_from_dense", "csc_matrix", "csm_data", "csm_indices",
    "csm_indptr", "csm_properties", "csm_shape", "csr_dmatrix", "csr_fmatrix", "csr_from_dense", "csr_matrix",
    "dense_from_sparse", "dot", "ensure_sorted_indices", "expm1", "floor", "get_item", "hstack", "log1p",
    "matrix", "mul", "neg", "remove0", "rint", "row_scale", "sampling_dot", "sgn", "shared", "sin", "sinh",
    "sp_ones_like", "sp_sum", "sp_zeros_like", "sqr", "sqrt", "structured_add", "structured_dot",
    "structured_exp", "structured_log", "structured_maximum", "structured_minimum", "structured_pow",
    "structured_sigmoid", "sub", "tan", "tanh", "transpose", "true_div", "true_dot", "trunc", "vstack",
]
# fmt: on
