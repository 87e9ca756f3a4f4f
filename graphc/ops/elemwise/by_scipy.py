"""The rare special functions. A program calls SciPy's compiled code for them, by its address."""

from collections.abc import Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import upcast_to_float
from graphc.graph.gradient_types import is_null
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, routines
from graphc.ops import weak
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.elemwise.op import Partial, broadcast_shape, pad_rank, sum_broadcast, tangent_of
from graphc.ops.elemwise.special import scipy_function

#: For each function: for each operand, `g` times the partial derivative. The rules work in float64.
_PARTIALS: dict[str, Sequence[Partial]] = {}


class SciPyFunction(TensorOp):
    """The function `name` of `scipy.special`, on each element of its broadcast operands."""

    __props__ = ("name",)
    is_elementwise = True

    def __init__(self, name: str) -> None:
        self.name = name

    def make_node(self, *inputs: TensorLike) -> Apply:
        if len(inputs) != routines.SCIPY_FUNCTIONS[self.name]:
            raise TypeError(f"{self} takes {routines.SCIPY_FUNCTIONS[self.name]} inputs, not {len(inputs)}.")
        operands = weak.adapted(list(map(as_tensor_variable, inputs)))
        return super().make_node(*[pad_rank(x, max(x.ndim for x in operands)) for x in operands])

    def lower(self, b: Builder, *operands: Array) -> Array:
        shape = broadcast_shape(b, [x.shape for x in operands], b.broadcastable)

        def spread(x: Array, dtype: str = "float64") -> Array:
            return b.map(shape, dtype, lambda *i: x[i])

        result, number = Array(shape, "float64"), list(routines.SCIPY_FUNCTIONS).index(self.name)
        b.call(
            routines.SciPy(ir.product(shape), number, len(operands)), list(map(spread, operands)), [result]
        )
        return spread(result, upcast_to_float(*[x.dtype for x in operands]))

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        return scipy_function(self.name)(*operands)

    def _term(self, position: int, g: Tensor, output: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        term = _PARTIALS[self.name][position](*[cast(x, "float64") for x in (g, output, *inputs)])
        return term if is_null(term) else cast(term, output.dtype)

    def gradients(self, g: Tensor, output: Tensor, *inputs: Tensor) -> list[Variable]:
        return [sum_broadcast(self._term(k, g, output, inputs), x) for k, x in enumerate(inputs)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        output = self(*inputs)
        terms = [self._term(k, dx, output, inputs) for k, dx in enumerate(eval_points) if dx is not None]
        return list(filter(is_null, terms))[:1] or [tangent_of(output, terms)]

    def __str__(self) -> str:
        return f"SciPy{{{self.name}}}"


def by_scipy(name: str, *partials: Partial) -> SciPyFunction:
    """The Op of one of `routines.SCIPY_FUNCTIONS`, with these derivatives."""
    _PARTIALS[name] = partials
    return SciPyFunction(name)
