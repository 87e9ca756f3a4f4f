"""Symbolic arrays and the functions on them."""

# fmt: off
from types import ModuleType

from graphc.autodiff.forward import Rop
from graphc.autodiff.reverse import Lop, grad
from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.dtypes import (
    all_dtypes, complex_dtypes, discrete_dtypes, float_dtypes, int_dtypes, integer_dtypes, uint_dtypes,
)
from graphc.graph.op import Op
from graphc.graph.tensor import TensorConstant, TensorVariable
from graphc.graph.tensor_type import TensorType, TensorType as Tensor
from graphc.loops.jacobian import hessian, jacobian
from graphc.ops.base import NotScalarConstantError
from graphc.ops.complex.parts import angle, complex, conj, imag, real
from graphc.ops.convert import AsTensorError, as_tensor_variable, as_tensor_variable as as_tensor, constant
from graphc.ops.elemwise.math import (
    abs_, add, and_, and_ as bitwise_and, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, cast,
    ceil, ceil_intdiv, clip, cos, cosh, deg2rad, divmod, eq, exp, exp2, expm1, fill, floor, ge, gt,
    identity as tensor_copy, int_div, int_div as floor_div, inv, invert, invert as bitwise_not, iround,
    isclose, isinf, isnan, largest, le, log, log10, log1p, log2, lt, maximum, minimum, mod, mul, neg, neq,
    or_, or_ as bitwise_or, pow, pow as power, rad2deg, round_half_away_from_zero, round_half_to_even, second,
    sgn, sin, sinh, smallest, sqr, sqr as square, sqrt, sub, switch, tan, tanh, true_div, trunc, xor,
    xor as bitwise_xor,
)
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.elemwise.bessel import i0, i1, iv, j0, j1, jv
from graphc.ops.elemwise.incomplete import chi2sf, gammainc, gammaincc, gammal, gammau
from graphc.ops.elemwise.special import (
    erf, erfc, erfcinv, erfcx, erfinv, gamma, gammaln, polygamma, psi, tri_gamma,
)
from graphc.ops.indexing.gather import (
    advanced_inc_subtensor1, advanced_set_subtensor1, advanced_subtensor1, choose, inverse_permutation,
    permute_row_elements, ravel_multi_index, take_along_axis, unravel_index,
)
from graphc.ops.indexing.nonzero import compress, flatnonzero, nonzero, nonzero_values, where
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor, inc_subtensor, set_subtensor, take
from graphc.ops.linalg.einsum import einsum
from graphc.ops.linalg.products import (
    BatchedDot, Dot, batched_dot, batched_tensordot, dot, matmul, outer, tensordot,
)
from graphc.ops.reductions.counting import bincount, unique
from graphc.ops.reductions.cumulative import cumprod, cumsum, diff
from graphc.ops.reductions.reduce import (
    Argmax, Max, Prod, Reduction as CAReduce, Sum, all, allclose, any, argmax, argmin, max, max_and_argmax,
    mean, min, prod, ptp, sum,
)
from graphc.ops.reductions.softmax import logsumexp
from graphc.ops.reductions.sorting import argsort, argtopk, searchsorted, sort, topk, topk_and_argtopk
from graphc.ops.shapes.broadcast import broadcast_to
from graphc.ops.shapes.create import (
    ARange, Alloc, alloc, arange, full, get_scalar_constant_value, ones, ones_like, zeros, zeros_like,
)
from graphc.ops.shapes.declare import (
    bcol, bcols, bmatrices, bmatrix, brow, brows, bscalar, bscalars, btensor3, btensor3s, btensor4, btensor4s,
    btensor5, btensor5s, btensor6, btensor6s, btensor7, btensor7s, bvector, bvectors, col, cols, dcol, dcols,
    dmatrices, dmatrix, drow, drows, dscalar, dscalars, dtensor3, dtensor3s, dtensor4, dtensor4s, dtensor5,
    dtensor5s, dtensor6, dtensor6s, dtensor7, dtensor7s, dvector, dvectors, fcol, fcols, fmatrices, fmatrix,
    frow, frows, fscalar, fscalars, ftensor3, ftensor3s, ftensor4, ftensor4s, ftensor5, ftensor5s, ftensor6,
    ftensor6s, ftensor7, ftensor7s, fvector, fvectors, icol, icols, imatrices, imatrix, irow, irows, iscalar,
    iscalars, itensor3, itensor3s, itensor4, itensor4s, itensor5, itensor5s, itensor6, itensor6s, itensor7,
    itensor7s, ivector, ivectors, lcol, lcols, lmatrices, lmatrix, lrow, lrows, lscalar, lscalars, ltensor3,
    ltensor3s, ltensor4, ltensor4s, ltensor5, ltensor5s, ltensor6, ltensor6s, ltensor7, ltensor7s, lvector,
    lvectors, matrices, matrix, row, rows, scalar, scalars, tensor, tensor3, tensor3s, tensor4, tensor4s,
    tensor5, tensor5s, tensor6, tensor6s, tensor7, tensor7s, vector, vectors, wcol, wcols, wmatrices, wmatrix,
    wrow, wrows, wscalar, wscalars, wtensor3, wtensor3s, wtensor4, wtensor4s, wtensor5, wtensor5s, wtensor6,
    wtensor6s, wtensor7, wtensor7s, wvector, wvectors,
)
from graphc.ops.shapes.diagonals import (
    diag, diagonal, eye, fill_diagonal, fill_diagonal_offset, identity_like, trace, tri, tril, triu,
)
from graphc.ops.shapes.grids import bartlett, linspace, mgrid, ogrid
from graphc.ops.shapes.join import (
    Join, Split, concatenate, horizontal_stack, join, split, stack, stacklists, vertical_stack,
)
from graphc.ops.shapes.rearrange import flip, pad, repeat, roll, tile
from graphc.ops.shapes.shape import (
    DimShuffle, Reshape, Shape, ShapeError, SpecifyShape, addbroadcast, expand_dims, flatten,
    get_vector_length, patternbroadcast, reshape, shape, shape_padaxis, shape_padleft, shape_padright,
    specify_shape, squeeze, swapaxes, transpose, unbroadcast,
)
from graphc.tensor import extra_ops, fft, nlinalg, nnet, shared_randomstreams, signal, slinalg
from graphc.tensor._namesakes import identity, round, std, var
from graphc.testing.gradients import verify_grad

# `graphc._aliases` makes these.
opt: ModuleType
sharedvar: ModuleType
xlogx: ModuleType

__all__ = [
    "ARange", "Alloc", "Apply", "Argmax", "AsTensorError", "BatchedDot", "CAReduce", "Constant", "DimShuffle",
    "Dot", "Elemwise", "IncSubtensor", "Join", "Lop", "Max", "NotScalarConstantError", "Op", "Prod",
    "Reshape", "Rop", "Shape", "ShapeError", "SpecifyShape", "Split", "Subtensor", "Sum", "Tensor",
    "TensorConstant", "TensorType", "TensorVariable", "Variable", "abs_", "add", "addbroadcast",
    "advanced_inc_subtensor1", "advanced_set_subtensor1", "advanced_subtensor1", "all", "all_dtypes",
    "allclose", "alloc", "and_", "angle", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "argsort", "argtopk", "as_tensor", "as_tensor_variable",
    "bartlett", "batched_dot", "batched_tensordot", "bcol", "bcols", "bincount", "bitwise_and", "bitwise_not",
    "bitwise_or", "bitwise_xor", "bmatrices", "bmatrix", "broadcast_to", "brow", "brows", "bscalar",
    "bscalars", "btensor3", "btensor3s", "btensor4", "btensor4s", "btensor5", "btensor5s", "btensor6",
    "btensor6s", "btensor7", "btensor7s", "bvector", "bvectors", "cast", "ceil", "ceil_intdiv", "chi2sf",
    "choose", "clip", "col", "cols", "complex", "complex_dtypes", "compress", "concatenate", "conj",
    "constant", "cos", "cosh", "cumprod", "cumsum", "dcol", "dcols", "deg2rad", "diag", "diagonal", "diff",
    "discrete_dtypes", "divmod", "dmatrices", "dmatrix", "dot", "drow", "drows", "dscalar", "dscalars",
    "dtensor3", "dtensor3s", "dtensor4", "dtensor4s", "dtensor5", "dtensor5s", "dtensor6", "dtensor6s",
    "dtensor7", "dtensor7s", "dvector", "dvectors", "einsum", "eq", "erf", "erfc", "erfcinv", "erfcx",
    "erfinv", "exp", "exp2", "expand_dims", "expm1", "extra_ops", "eye", "fcol", "fcols", "fft", "fill",
    "fill_diagonal", "fill_diagonal_offset", "flatnonzero", "flatten", "flip", "float_dtypes", "floor",
    "floor_div", "fmatrices", "fmatrix", "frow", "frows", "fscalar", "fscalars", "ftensor3", "ftensor3s",
    "ftensor4", "ftensor4s", "ftensor5", "ftensor5s", "ftensor6", "ftensor6s", "ftensor7", "ftensor7s",
    "full", "fvector", "fvectors", "gamma", "gammainc", "gammaincc", "gammal", "gammaln", "gammau", "ge",
    "get_scalar_constant_value", "get_vector_length", "grad", "gt", "hessian", "horizontal_stack", "i0", "i1",
    "icol", "icols", "identity", "identity_like", "imag", "imatrices", "imatrix", "inc_subtensor", "int_div",
    "int_dtypes", "integer_dtypes", "inv", "inverse_permutation", "invert", "iround", "irow", "irows",
    "iscalar", "iscalars", "isclose", "isinf", "isnan", "itensor3", "itensor3s", "itensor4", "itensor4s",
    "itensor5", "itensor5s", "itensor6", "itensor6s", "itensor7", "itensor7s", "iv", "ivector", "ivectors",
    "j0", "j1", "jacobian", "join", "jv", "largest", "lcol", "lcols", "le", "linspace", "lmatrices",
    "lmatrix", "log", "log10", "log1p", "log2", "logsumexp", "lrow", "lrows", "lscalar", "lscalars", "lt",
    "ltensor3", "ltensor3s", "ltensor4", "ltensor4s", "ltensor5", "ltensor5s", "ltensor6", "ltensor6s",
    "ltensor7", "ltensor7s", "lvector", "lvectors", "matmul", "matrices", "matrix", "max", "max_and_argmax",
    "maximum", "mean", "mgrid", "min", "minimum", "mod", "mul", "neg", "neq", "nlinalg", "nnet", "nonzero",
    "nonzero_values", "ogrid", "ones", "ones_like", "opt", "or_", "outer", "pad", "patternbroadcast",
    "permute_row_elements", "polygamma", "pow", "power", "prod", "psi", "ptp", "rad2deg", "ravel_multi_index",
    "real", "repeat", "reshape", "roll", "round", "round_half_away_from_zero", "round_half_to_even", "row",
    "rows", "scalar", "scalars", "searchsorted", "second", "set_subtensor", "sgn", "shape", "shape_padaxis",
    "shape_padleft", "shape_padright", "shared_randomstreams", "sharedvar", "signal", "sin", "sinh",
    "slinalg", "smallest", "sort", "specify_shape", "split", "sqr", "sqrt", "square", "squeeze", "stack",
    "stacklists", "std", "sub", "sum", "swapaxes", "switch", "take", "take_along_axis", "tan", "tanh",
    "tensor", "tensor3", "tensor3s", "tensor4", "tensor4s", "tensor5", "tensor5s", "tensor6", "tensor6s",
    "tensor7", "tensor7s", "tensor_copy", "tensordot", "tile", "topk", "topk_and_argtopk", "trace",
    "transpose", "tri", "tri_gamma", "tril", "triu", "true_div", "trunc", "uint_dtypes", "unbroadcast",
    "unique", "unravel_index", "var", "vector", "vectors", "verify_grad", "vertical_stack", "wcol", "wcols",
    "where", "wmatrices", "wmatrix", "wrow", "wrows", "wscalar", "wscalars", "wtensor3", "wtensor3s",
    "wtensor4", "wtensor4s", "wtensor5", "wtensor5s", "wtensor6", "wtensor6s", "wtensor7", "wtensor7s",
    "wvector", "wvectors", "xlogx", "xor", "zeros", "zeros_like",
]
# fmt: on
