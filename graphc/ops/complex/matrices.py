"""Products and linear systems of complex matrices, through real ones.

The *embedding* of a complex matrix has the block `[[x, -y], [y, x]]` for each element `x + iy`. It has the
same condition number, and a product, an inverse or an exponential of embeddings is that of the matrices.
"""

from collections.abc import Callable

from graphc.graph.dtypes import complex_dtype, complex_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ops.complex.parts import complex, conj, imag, real
from graphc.ops.elemwise import math
from graphc.ops.linalg.base import MatrixOp, on_diagonal
from graphc.ops.linalg.systems import Cholesky, Solve
from graphc.ops.reductions import reduce
from graphc.ops.shapes.join import stack
from graphc.ops.shapes.shape import expand_dims, extents, reshape


def bilinear(op: Callable[[Tensor, Tensor], Tensor], z: Tensor, w: Tensor) -> Tensor:
    """The form of a product of any kind."""
    if z.dtype not in complex_dtypes:
        return complex(op(z, real(w)), op(z, imag(w)))
    if w.dtype not in complex_dtypes:
        return complex(op(real(z), w), op(imag(z), w))
    a, b, c, d = real(z), imag(z), real(w), imag(w)
    return complex(op(a, c) - op(b, d), op(a, d) + op(b, c))


def _in_turns(even: Tensor, odd: Tensor, axis: int) -> Tensor:
    """The rows, or for the axis -1 the columns, of two matrices in turns."""
    shape = extents(even)
    shape[axis] = 2 * shape[axis]
    return reshape(stack([even, odd], axis), shape)


def _embedding(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return _in_turns(_in_turns(x, -y, -1), _in_turns(y, x, -1), -2)


def _from_rows(x: Tensor) -> Tensor:
    return complex(x[..., ::2, :], x[..., 1::2, :])


def embedded(op: MatrixOp, z: Tensor) -> Tensor:
    """The form of a function of one matrix."""
    if z.ndim < 2:
        raise TypeError(f"{op} needs a matrix or a stack of matrices, but {z} is a {z.type}.")
    return _from_rows(op(_embedding(z))[..., ::2])


def _with_real_diagonal(z: Tensor) -> Tensor:
    return complex(real(z), math.switch(on_diagonal(z), 0, imag(z)))


def cholesky_factor(op: Cholesky, z: Tensor) -> Tensor:
    """The form of `cholesky`. With a real diagonal, the embedding of a triangle is a triangle."""
    return _with_real_diagonal(embedded(op, z if z.ndim < 2 else _with_real_diagonal(z)))


def solution(op: Solve, a: Tensor, rhs: Tensor) -> Tensor:
    """The form of `solve`."""
    if a.dtype not in complex_dtypes or a.ndim < 2 or rhs.ndim == 0:
        return complex(op(real(a), real(rhs)), op(real(a), imag(rhs)))
    if rhs.ndim == 1:
        return solution(op, a, expand_dims(rhs, -1))[..., 0]
    rhs = math.cast(rhs, complex_dtype(upcast(a.dtype, rhs.dtype)))
    if op.is_triangular:
        # Each equation is turned so that its element of the diagonal is real.
        diagonal = reduce.sum(math.switch(on_diagonal(a), a, 0), -1, keepdims=True)
        a, rhs = (x * conj(math.sgn(diagonal)) for x in (op.masked(a), rhs))
    return _from_rows(op(_embedding(a), _in_turns(real(rhs), imag(rhs), -2)))
