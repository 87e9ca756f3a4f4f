"""Comparisons with a sparse matrix. They give ones and zeros: sparse for two sparse operands, else dense."""

from collections.abc import Callable

from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import math
from graphc.ops.sparse import arithmetic, structure
from graphc.ops.sparse.parts import Parts
from graphc.ops.sparse.types import Operand, OperandLike, Sparse, as_sparse_or_tensor_variable


def _comparison(compare: Callable[..., Tensor], holds_for_zeros: bool) -> Callable[..., Operand]:
    def compared(x: OperandLike, y: OperandLike) -> Operand:
        x, y = as_sparse_or_tensor_variable(x), as_sparse_or_tensor_variable(y)
        if not (isinstance(x, Sparse) and isinstance(y, Sparse)):
            return math.cast(compare(structure.as_dense(x), structure.as_dense(y)), "uint8")
        if holds_for_zeros:
            return getattr(structure, f"{x.format}_from_dense")(compared(x, structure.as_dense(y)))
        either = Parts.of(arithmetic.add(structure.sp_ones_like(x), structure.sp_ones_like(y)))
        found = math.cast(compare(either.sample(x), either.sample(y)), "uint8")
        return either.with_data(found).without_zeros().matrix()

    return compared


lt, gt, neq = (_comparison(compare, False) for compare in (math.lt, math.gt, math.neq))
le, ge, eq = (_comparison(compare, True) for compare in (math.le, math.ge, math.eq))
