"""The factorisations that need LAPACK's complex routines.

Their Ops take and give *woven* arrays: the two parts of each number lie side by side in the last axis. The
gradient of a woven array, read as complex numbers, is the slope in the real part plus `i` times the other.
"""

from collections.abc import Callable, Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import as_list
from graphc.graph.dtypes import complex_dtype, complex_dtypes, upcast_to_float
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.base import zero_gradient
from graphc.ops.complex.parts import adjoint, as_pairs, complex, conj, from_pairs, imag, real
from graphc.ops.convert import as_tensor_variable
from graphc.ops.derivatives import may_be_nonzero, tangent
from graphc.ops.elemwise import math
from graphc.ops.indexing.gather import take_along_axis
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.linalg.base import MatrixOp, epsilon, on_diagonal
from graphc.ops.linalg.orthogonal import SVD, Eigh
from graphc.ops.linalg.systems import matrix_inverse, solve
from graphc.ops.reductions import reduce
from graphc.ops.reductions.sorting import argsort
from graphc.ops.shapes.shape import expand_dims, extent, extents, patternbroadcast, reshape


def woven(z: Tensor) -> Tensor:
    """A complex tensor as a woven one."""
    return reshape(as_pairs(z), [*extents(z)[:-1], 2 * extent(z, -1)])


def unwoven(x: Tensor) -> Tensor:
    """The inverse of `woven`."""
    return from_pairs(reshape(x, [*extents(x)[:-1], extent(x, -1) // 2, 2]))


def _unwoven_gradient(g: Tensor, output: Tensor) -> Tensor:
    """The same for the gradient of an output. That it is zero can still be seen."""
    return unwoven(g) if may_be_nonzero(g) else zero_gradient(unwoven(output))


def _numbers(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x).view(complex_dtype(x.dtype.name))


def _reals(z: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(z).view(z.real.dtype)


class _OnWoven(MatrixOp):
    """An Op whose operand is woven."""

    max_side = 16_000

    def columns(self, b: Builder, x: Array) -> Expr:
        """The number of complex columns."""
        count = x.shape[-1] // 2
        b.require(
            ir.equal(count * 2, x.shape[-1]), ValueError, "A row of {} reals is not complex.", x.shape[-1]
        )
        return count

    def side(self, b: Builder, x: Array) -> Expr:
        return super().side(b, Array([*x.shape[:-1], self.columns(b, x)], x.dtype))


class ComplexEigh(_OnWoven, Eigh):
    """`Eigh` of a Hermitian matrix. The eigenvalues are real."""

    def lower(self, b: Builder, x: Array) -> list[Array]:
        side = self.side(b, x)
        return self.run(b, "complex_eigh", [x], [(side,), (side, side * 2)], int(self.UPLO == "L"))

    def read_part(self, x: np.ndarray) -> np.ndarray:
        return _reals(super().read_part(_numbers(x)))

    def compute_one(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        values, vectors = super().compute_one(_numbers(x))
        return values, _reals(vectors)

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        given = [g[0], _unwoven_gradient(g[1], output[1])]
        return [woven(super().gradients(given, [output[0], unwoven(output[1])], unwoven(x))[0])]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        (w, v), change = self(*inputs), tangent(inputs, eval_points)
        of_values, of_vectors = self.tangents(w, unwoven(v), unwoven(change))
        return [of_values, woven(of_vectors)]


class ComplexSVD(_OnWoven, SVD):
    """`SVD` of a complex matrix. The singular values are real."""

    def lower(self, b: Builder, x: Array) -> Array | list[Array]:
        return self.factors(b, x, "complex_svd", self.columns(b, x), width=2)

    def compute_one(self, x: np.ndarray) -> np.ndarray | tuple[np.ndarray, ...]:
        u, s, vh = np.linalg.svd(_numbers(x), self.full_matrices)
        return (_reals(u), s, _reals(vh)) if self.compute_uv else s

    def gradients(self, g: Tensor | list[Tensor], output: Tensor | list[Tensor], x: Tensor) -> list[Tensor]:
        if self.compute_uv:
            g = [_unwoven_gradient(g[0], output[0]), g[1], _unwoven_gradient(g[2], output[2])]
            output = [unwoven(output[0]), output[1], unwoven(output[2])]
        return [woven(super().gradients(g, output, unwoven(x))[0])]

    def value_tangents(self, x: Tensor, change: Tensor) -> Tensor:
        return super().value_tangents(unwoven(x), unwoven(change))


class ComplexDet(_OnWoven):
    """The determinant and its sign, each as a pair, and the logarithm of its magnitude."""

    __call__: Callable[..., list[Tensor]]  # type: ignore[assignment]

    def lower(self, b: Builder, x: Array) -> list[Array]:
        self.side(b, x)
        return self.run(b, "complex_determinant", [x], [(ir.index(2),), (ir.index(2),), ()])

    def compute_one(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        sign, log = np.linalg.slogdet(_numbers(x))
        return _reals(np.linalg.det(_numbers(x))), _reals(sign), log

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        g_value, g_sign, g_log = (each if may_be_nonzero(each) else None for each in g)
        terms = [] if g_log is None else [g_log]
        if g_value is not None:
            terms.append(from_pairs(g_value) * conj(from_pairs(output[0])))
        if g_sign is not None:
            terms.append(complex(0, imag(from_pairs(g_sign) * conj(from_pairs(output[1])))))
        if not terms:
            return [zero_gradient(x)]
        return [woven(math.add(*terms)[..., None, None] * adjoint(matrix_inverse(unwoven(x))))]


class Eig(_OnWoven):
    """The eigenvalues and eigenvectors of any square matrix. With `is_real`, only real parts are read."""

    __props__ = ("is_real",)
    __call__: Callable[..., list[Tensor]]  # type: ignore[assignment]

    def __init__(self, is_real: bool) -> None:
        self.is_real = is_real

    def lower(self, b: Builder, x: Array) -> list[Array]:
        side = self.side(b, x)
        return self.run(b, "complex_eig", [x], [(side * 2,), (side, side * 2)], int(self.is_real))

    def compute_one(self, x: np.ndarray) -> list[np.ndarray]:
        found = np.linalg.eig(x[:, ::2] if self.is_real else _numbers(x))
        return [_reals(each.astype(complex_dtype(x.dtype.name))) for each in found]

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        values, vectors = map(unwoven, output)
        row, is_own = expand_dims(values, -2), on_diagonal(vectors)
        inner = math.switch(is_own, expand_dims(_unwoven_gradient(g[0], output[0]), -2), 0)
        if may_be_nonzero(g[1]):
            g_vectors = unwoven(g[1])
            # The vectors keep their length, so a gradient along one does not count.
            across = g_vectors - vectors * reduce.sum(real(conj(vectors) * g_vectors), -2, keepdims=True)
            gaps = math.switch(is_own, 1, conj(row - row.mT))
            inner = math.switch(is_own, inner, adjoint(vectors) @ across / gaps)
        found = solve(adjoint(vectors), inner @ adjoint(vectors))
        return [woven(complex(real(found), 0) if self.is_real else found)]


def _turn_to_real(anchors: Tensor) -> Tensor:
    """The factors of size 1 that take each of `anchors` to the real axis, unless it is too near 0.

    LAPACK fixes the phase of each vector by making one element real. The Ops' derivatives ignore that, and
    these factors, which are then 1, bring it in.
    """
    anchors = math.switch(abs(anchors) > epsilon(real(anchors)) ** (1 / 3), anchors, 1)
    return conj(math.sgn(anchors)) * math.switch(real(anchors) < 0, -1, 1)


def hermitian_eigenpairs(op: Eigh, z: Tensor) -> list[Tensor]:
    """The form of `eigh`."""
    values, vectors = ComplexEigh(op.UPLO)(woven(z))
    vectors = patternbroadcast(unwoven(vectors), z.broadcastable)
    ends = vectors[..., :1, :] if op.UPLO == "L" else vectors[..., -1:, :]
    return [values, vectors * _turn_to_real(reduce.sum(ends, -2, keepdims=True))]


def singular_triples(op: SVD, z: Tensor) -> Tensor | list[Tensor]:
    """The form of `svd`."""
    found = as_list(ComplexSVD(op.full_matrices, op.compute_uv)(woven(z)))
    if not op.compute_uv:
        return found[0]
    u, s, vh, count = unwoven(found[0]), found[1], unwoven(found[2]), extent(found[1], -1)
    left, right = u[..., :count], vh[..., :count, :]
    anchors = math.switch(extent(z, -2) < extent(z, -1), adjoint(left[..., :1, :]), right[..., :1])
    turns = _turn_to_real(reduce.sum(anchors, -1, keepdims=True))
    return [set_subtensor(left, left * adjoint(turns)), s, set_subtensor(right, right * turns)]


def eig(a: TensorLike) -> list[Tensor]:
    """The eigenvalues and eigenvectors of a square matrix, or of each in a stack. Both are always complex.

    Returns
    -------
    w, v
        The eigenvalues in no particular order, and a matrix with their eigenvectors as columns. Each has the
        length 1, and its largest element is real.

    Notes
    -----
    A repeated eigenvalue has no derivative. For a symmetric matrix, `eigh` is faster and more accurate.

    Examples
    --------
    >>> T.nlinalg.eig([[0.0, -1.0], [1.0, 0.0]])[0].eval()
    array([0.+1.j, 0.-1.j])
    """
    a = as_tensor_variable(a)
    if a.ndim < 2:
        raise TypeError(f"eig needs a matrix or a stack of matrices, but {a} is a {a.type}.")
    z = math.cast(a, complex_dtype(upcast_to_float(a.dtype)))
    values, vectors = map(unwoven, Eig(a.dtype not in complex_dtypes)(woven(z)))
    # Rounding must not choose between elements of equal size: the one that LAPACK took is real.
    sizes = abs(real(vectors)) - abs(imag(vectors))
    order = argsort(sizes, -2)
    anchors = reduce.sum(take_along_axis(vectors, order[..., -1:, :], -2), -2, keepdims=True)
    return [values, vectors * _turn_to_real(anchors)]
