"""What each Op means for complex operands: a graph of real Ops on their parts."""

import functools
from collections.abc import Callable, Sequence

from graphc.graph.basic import as_list
from graphc.graph.dtypes import complex_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops import weak
from graphc.ops.base import TensorOp, no_complex_form
from graphc.ops.complex import factorisations, matrices, running
from graphc.ops.complex.arithmetic import ELEMENTWISE
from graphc.ops.complex.parts import complex, from_pairs, imag, real
from graphc.ops.control.gradient_control import ViewOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import Elemwise, Variadic
from graphc.ops.indexing.nonzero import FlatNonzero
from graphc.ops.linalg.base import NoDerivative
from graphc.ops.linalg.determinants import Det, SLogDet
from graphc.ops.linalg.exponential import Expm
from graphc.ops.linalg.norms import Norm
from graphc.ops.linalg.orthogonal import SVD, Eigh
from graphc.ops.linalg.products import Product
from graphc.ops.linalg.systems import Cholesky, MatrixInverse, MatrixPinv, Solve
from graphc.ops.reductions.cumulative import CumOp
from graphc.ops.reductions.reduce import All, Any_, Prod
from graphc.ops.windows.convolution.ops import Conv


def _elementwise(op: Elemwise, *operands: Tensor) -> Tensor:
    if op == math.fill:
        model, value = real(operands[0]), operands[1]
        return (
            _on_parts(op, model, value, data=slice(1, 2))[0]
            if value.dtype in complex_dtypes
            else op(model, value)
        )
    if (form := ELEMENTWISE.get(op.scalar_op)) is None:
        raise no_complex_form(op)
    first = op.scalar_op.first_value
    operands = (*operands[:first], *weak.adapted(operands[first:]))
    return functools.reduce(form, operands) if isinstance(op, Variadic) else form(*operands)


def _on_parts(op: TensorOp, *operands: object, data: slice | None = None) -> list[Tensor]:
    """The form of an Op that is linear in its data, with real coefficients."""
    data = op.data_inputs if data is None else data
    numbers = weak.adapted(list(map(as_tensor_variable, operands[data])))

    def results(part: Callable[[Tensor], Tensor]) -> list[Tensor]:
        own = list(operands)
        own[data] = map(part, numbers)
        return op(*own, return_list=True)

    if not any(x.dtype in complex_dtypes for x in numbers):
        raise no_complex_form(op)
    return list(map(complex, results(real), results(imag)))


def _determinant(op: Det | SLogDet, z: Tensor) -> list[Tensor]:
    value, sign, log = factorisations.ComplexDet()(factorisations.woven(z))
    return [from_pairs(value)] if isinstance(op, Det) else [from_pairs(sign), log]


#: Each takes the Op and its operands as tensors. The first that fits counts.
_FORMS: dict[type | tuple[type, ...], Callable[..., Tensor | list[Tensor]]] = {
    Elemwise: _elementwise,
    (ViewOp, NoDerivative): functools.partial(_on_parts, data=slice(1)),
    (All, Any_, FlatNonzero): lambda op, z, *lengths: op(math.neq(z, 0), *lengths),
    Prod: running.product,
    CumOp: lambda op, z: _on_parts(op, z) if op.is_linear else running.running_product(op, z),
    Norm: lambda op, z, order: op(abs(z), real(order)),
    (Product, Conv): matrices.bilinear,
    Solve: matrices.solution,
    Cholesky: matrices.cholesky_factor,
    (MatrixInverse, MatrixPinv, Expm): matrices.embedded,
    (Det, SLogDet): _determinant,
    Eigh: factorisations.hermitian_eigenpairs,
    SVD: factorisations.singular_triples,
}


def on_complex(op: TensorOp, operands: Sequence[object]) -> list[Tensor]:
    """The results of `op`, of whose operands one is complex."""
    for kinds, form in _FORMS.items():
        if isinstance(op, kinds):
            return as_list(form(op, *map(as_tensor_variable, operands)))
    if not op.is_linear:
        raise no_complex_form(op)
    return _on_parts(op, *operands)
