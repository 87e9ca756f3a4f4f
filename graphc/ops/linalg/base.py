"""What the Ops that run through LAPACK share."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.linalg import LinAlgError

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, as_list
from graphc.graph.dtypes import arithmetic_dtype, upcast_to_float
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, routines
from graphc.ops.base import TensorOp
from graphc.ops.complex.parts import adjoint
from graphc.ops.convert import as_tensor_variable
from graphc.ops.derivatives import tangent
from graphc.ops.elemwise import math
from graphc.ops.elemwise.scaling import exponent_of
from graphc.ops.reductions import reduce
from graphc.ops.shapes.along import converted, positions
from graphc.ops.shapes.diagonals import tril
from graphc.ops.shapes.shape import swapaxes


class MatrixOp(TensorOp):
    """An Op on each matrix in the last two axes. It computes in floats.

    A matrix that holds a NaN or an infinity gives NaN. A subclass writes `compute_one` in place of `compute`.
    """

    #: The message of the LinAlgError, for a matrix that the Op cannot work on.
    failure: ClassVar[str] = "The iteration did not converge."
    #: LAPACK counts in 32 bits, so its workspace limits the shorter side of a matrix.
    max_side: ClassVar[int] = 46_000

    def make_node(self, x: TensorLike, *others: TensorLike) -> Apply:
        x = as_tensor_variable(x)
        if x.ndim < 2:
            raise TypeError(f"{self} needs a matrix or a stack of matrices, but {x} is a {x.type}.")
        return super().make_node(x, *others)

    def side(self, b: Builder, x: Array) -> Expr:
        """The number of rows of `x`, which must be square."""
        message = "{} needs a square matrix, not the shape {}."
        return b.same(x.shape[-2], x.shape[-1], message, str(self), x.shape)

    def run(
        self, b: Builder, routine: str, operands: Sequence[Array], cores: Sequence[ir.Shape], option: int = 0
    ) -> list[Array]:
        """Calls a LAPACK routine on stacks of one shape. `cores` has each result's shape for one matrix."""
        *stack, rows, columns = operands[-1].shape
        fits = (ir.minimum(rows, columns) <= self.max_side) & (rows * columns < 2**31)
        b.require(fits, ValueError, "A matrix of shape {} is too large for LAPACK.", (rows, columns))
        dtype = upcast_to_float(*[x.dtype for x in operands])
        results = [Array([*stack, *core], dtype) for core in cores]
        sizes = tuple(ir.product(x.shape[len(stack) :]) for x in (*operands, *results))
        counts, failures = (len(operands), len(sizes)), {1: (LinAlgError, self.failure)}
        call = routines.Lapack(
            ir.product(stack), rows, columns, option, *counts, sizes, variant=routine, failures=failures
        )
        b.call(call, [converted(b, x, dtype) for x in operands], results)
        return results

    def read_part(self, x: np.ndarray) -> np.ndarray:
        """The first input, with zeros in place of the elements that the Op does not read."""
        return x

    def compute_one(self, *matrices: Any) -> Any:
        """The result, or a list of them, for one finite matrix of each input."""
        raise NotImplementedError

    def compute(self, *inputs: np.ndarray) -> np.ndarray | list[np.ndarray]:
        b = Builder()
        b.broadcastable = [(False,) * x.ndim for x in inputs]
        arrays = as_list(self.lower(b, *[Array(x.shape, x.dtype.name) for x in inputs]))
        results = [np.full([n.value for n in array.shape], np.nan, array.dtype) for array in arrays]
        x, *others = (value.astype(results[0].dtype) for value in inputs)
        x = self.read_part(x)
        has_elements = any(result.size for result in results)
        for at in np.ndindex(x.shape[:-2]) if has_elements else ():
            if np.isfinite(x[at]).all():
                try:
                    found = self.compute_one(x[at], *[other[at] for other in others])
                except LinAlgError:
                    raise LinAlgError(self.failure) from None
                for result, value in zip(results, found if len(results) > 1 else [found], strict=True):
                    result[at] = value
        return results if len(results) > 1 else results[0]


class NoDerivative(TensorOp):
    """`NoDerivative()(x, where)` is `x`, but its derivative is NaN where the bool `where` holds."""

    data_inputs = slice(1)

    def lower(self, b: Builder, x: Array, where: Array) -> Array:
        return x

    def compute(self, x: np.ndarray, where: np.ndarray) -> np.ndarray:
        return x

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, where: Tensor) -> list[Tensor]:
        return [math.nan_unless(~where, g)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        return [math.nan_unless(~inputs[1], tangent(inputs, eval_points))]


def epsilon(x: Tensor) -> float:
    """The relative rounding error of one step of a factorisation of `x`."""
    return float(np.finfo(arithmetic_dtype(x.dtype)).eps)


def rounding_noise(x: Tensor) -> float:
    """The error that rounding may add to the eigenvalues or singular values of `x`, relative to the largest.

    Equal values of rotated matrices of 2 to 200 rows come out up to 16 epsilons apart.
    """
    return 32 * epsilon(x)


def scale_of(x: Tensor) -> Tensor:
    """For each matrix, a power of 2 near the mean magnitude of its elements. It has no gradient."""
    exponent = exponent_of(reduce.mean(abs(x), (-2, -1), keepdims=True))
    return math.exp2(math.minimum(exponent, np.finfo(x.dtype).maxexp - 1))


def probe(x: Tensor, axis: int) -> Tensor:
    """A fixed test vector along `axis` of `x`, of quasi-random numbers between 0 and 1."""
    turns = math.sqr(math.cast(positions(x, axis), "float64") + 1) * ((1 + 5**0.5) / 2)
    return math.cast(turns - math.floor(turns), x.dtype)


def equilibrated(x: np.ndarray, always: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A matrix in float64 with its rows and columns scaled to about 1, and the scales' binary exponents.

    Unless `always` is set, a matrix is scaled only if its elimination might overflow or underflow.
    """
    limit, sizes = 2.0 ** (np.finfo(x.dtype).maxexp // 4), abs(x).max(1, initial=0)
    rows = columns = np.zeros(len(x), int)
    if always or ((sizes > limit) | (sizes < 1 / limit)).any():
        rows = -np.frexp(sizes)[1]
        exponents = np.ma.array(np.frexp(x)[1] + rows[:, None], mask=x == 0)
        columns = -exponents.max(0).filled(0)
    return np.ldexp(x.astype("float64"), rows[:, None] + columns), rows, columns


def flipped(x: TensorLike) -> Tensor:
    """The transpose of each matrix."""
    return swapaxes(x, -1, -2)


def on_diagonal(x: Tensor) -> Tensor:
    """Whether each element is on the diagonal of its matrix."""
    return math.eq(positions(x, -2), positions(x, -1))


def half_triangle(x: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal."""
    return tril(math.switch(on_diagonal(x), x / 2, x))


def triangle_gradient(g: Tensor, is_lower: bool) -> Tensor:
    """The gradient for the one triangle that was read, given `g` for the whole Hermitian matrix."""
    folded = half_triangle(g + adjoint(g))
    return folded if is_lower else adjoint(folded)
