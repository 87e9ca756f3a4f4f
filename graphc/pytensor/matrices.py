"""PyTensor's linear algebra. As there, a matrix that has no factor or no solution gives NaN."""

import numpy as np

import graphc.tensor as T
from graphc.graph.tensor import Tensor
from graphc.ops.complex.parts import adjoint
from graphc.ops.convert import is_complex
from graphc.ops.linalg.systems import Cholesky, SolveOrNaN
from graphc.ops.shapes.shape import extent
from graphc.pytensor.translation import TABLE, Site, plainly, translates
from graphc.pytensor.variables import in_dtype, is_none
from graphc.scipy import linalg
from graphc.tensor import nlinalg
from graphc.tensor.slinalg import kron

#: A Sylvester equation with up to so many unknowns is solved as one linear system.
MAX_SYLVESTER_UNKNOWNS = 1024


def _float(site: Site, x: Tensor) -> Tensor:
    """In the dtype of the last result."""
    return x if is_complex(x) else in_dtype(x, site.node.outputs[-1].type.dtype)


def _floats(site: Site, *operands: Tensor) -> list[Tensor]:
    return [_float(site, x) for x in operands]


def _identity(a: Tensor) -> Tensor:
    return T.eye(extent(a, -1), dtype=a.dtype)


def _substituted(triangle: Tensor, b: Tensor, is_lower: bool) -> Tensor:
    return SolveOrNaN("lower_triangular" if is_lower else "upper_triangular")(triangle, b)


def _with_factor(factor: Tensor, b: Tensor, is_lower: bool) -> Tensor:
    lower = factor if is_lower else adjoint(factor)
    return _substituted(adjoint(lower), _substituted(lower, b, True), False)


@translates("Solve")
def _solve(site: Site, a: Tensor, b: Tensor) -> Tensor:
    (a, b), kind, is_lower = _floats(site, a, b), site.op.assume_a, site.op.lower
    if kind == "pos":
        return _with_factor(Cholesky(is_lower, "nan")(a), b, is_lower)
    if kind == "tridiagonal":
        below, above = T.pad(T.diagonal(a, -1), [(1, 0)]), T.pad(T.diagonal(a, 1), [(0, 1)])
        columns = linalg.tridiagonal_solve(below, T.diagonal(a), above, b if b.ndim == 2 else b[:, None])
        return columns if b.ndim == 2 else columns[:, 0]
    if kind in ("sym", "her"):
        inside = T.tril(a, -1) if is_lower else T.triu(a, 1)
        a = (T.tril if is_lower else T.triu)(a) + (inside.mT if kind == "sym" else adjoint(inside))
    return SolveOrNaN()(a, b)


@translates("SolveTriangular")
def _solve_triangular(site: Site, a: Tensor, b: Tensor) -> Tensor:
    a, b = _floats(site, a, b)
    return _substituted(T.where(_identity(a), 1, a) if site.op.unit_diagonal else a, b, site.op.lower)


@translates("Eigh", "Eigvalsh")
def _eigh(site: Site, a: Tensor, *metric: Tensor) -> list[Tensor]:
    is_lower = site.op.UPLO == "L" if hasattr(site.op, "UPLO") else site.op.lower
    if not metric or is_none(metric[0]):
        return nlinalg.eigh(_float(site, a), "L" if is_lower else "U")[: len(site.node.outputs)]
    a, b = _floats(site, *[x if is_lower else adjoint(x) for x in (a, *metric)])
    lower, whole = Cholesky()(b), T.tril(a) + adjoint(T.tril(a, -1))
    values, vectors = nlinalg.eigh(_substituted(lower, adjoint(_substituted(lower, whole, True)), True))
    return [values, _substituted(adjoint(lower), vectors, False)][: len(site.node.outputs)]


@translates("EighGrad")
def _eigh_gradient(site: Site, a: Tensor, values: Tensor, vectors: Tensor, *gradients: Tensor) -> Tensor:
    turns = (gradients[1].T @ vectors) / (values[:, None] - values)
    whole = vectors @ T.where(_identity(a), gradients[0], turns) @ vectors.T
    lower = T.tril(whole) + T.triu(whole, 1).T
    return lower if site.op.UPLO == "L" else lower.T


@translates("QR")
def _qr(site: Site, a: Tensor) -> list[Tensor]:
    if site.op.pivoting or site.op.mode == "raw":
        raise NotImplementedError("with pivoting, or in the raw mode")
    return list(linalg.qr(_float(site, a), mode=site.op.mode))


@translates("LUFactor")
def _lu_factor(site: Site, a: Tensor) -> list[Tensor]:
    factors, swaps = linalg.lu_factor(a)
    return [T.where(T.diagonal(factors).all(), factors, np.nan), swaps]


@translates("PivotToPermutations")
def _permutation(site: Site, swaps: Tensor) -> Tensor:
    order = linalg.row_order(swaps)
    return order if site.op.inverse else T.argsort(order)


@translates("LU")
def _lu(site: Site, a: Tensor) -> list[Tensor]:
    factors, swaps = linalg.lu_factor(a)
    rows, lower = T.argsort(linalg.row_order(swaps)), T.tril(factors, -1) + _identity(factors)
    if site.op.permute_l:
        return [lower[rows], T.triu(factors)]
    return [rows if site.op.p_indices else _identity(factors)[rows], lower, T.triu(factors)]


def _has_few_unknowns(x: Tensor) -> bool:
    rows, columns = x.type.shape[-2:]
    return (
        x.ndim == 2 and rows is not None and columns is not None and rows * columns <= MAX_SYLVESTER_UNKNOWNS
    )


@translates("SolveSylvester")
def _sylvester(site: Site, a: Tensor, b: Tensor, q: Tensor) -> Tensor | list[Tensor]:
    if not _has_few_unknowns(q):
        return TABLE["OpFromGraph"](site, a, b, q)
    return SolveOrNaN()(kron(a, _identity(b)) + kron(_identity(a), b.mT), q.ravel()).reshape(q.shape)


@translates("SolveBilinearDiscreteLyapunov")
def _lyapunov(site: Site, a: Tensor, q: Tensor) -> Tensor | list[Tensor]:
    if not (_has_few_unknowns(a) and q.ndim == 2):
        return TABLE["OpFromGraph"](site, a, q)
    both = kron(a, a.conj())
    return SolveOrNaN()(_identity(both) - both, q.ravel()).reshape(q.shape)


@translates("LogDet")
def _log_of_determinant(site: Site, a: Tensor) -> Tensor:
    return nlinalg.slogdet(a)[1]


TABLE.update(
    BatchedDot=plainly(T.batched_dot),
    BlockDiagonal=plainly(linalg.block_diag),
    Cholesky=lambda site, a: Cholesky(site.op.lower, "nan")(_float(site, a)),
    CholeskySolve=lambda site, a, b: _with_factor(_float(site, a), _float(site, b), site.op.lower),
    Det=lambda site, a: nlinalg.det(_float(site, a)),
    Dot=plainly(T.dot),
    Eig=plainly(nlinalg.eig),
    Expm=lambda site, a: linalg.expm(_float(site, a)),
    MatrixInverse=lambda site, a: nlinalg.matrix_inverse(_float(site, a)),
    MatrixPinv=lambda site, a: np.linalg.pinv(_float(site, a), hermitian=site.op.hermitian),
    PosDefMatrix=lambda site, a: ~T.isnan(Cholesky(False, "nan")(a)).any((-2, -1)),
    SLogDet=lambda site, a: list(nlinalg.slogdet(_float(site, a))),
    SVD=lambda site, a: nlinalg.svd(_float(site, a), site.op.full_matrices, site.op.compute_uv),
    TensorInv=lambda site, a: nlinalg.tensorinv(a, site.op.ind),
    TensorSolve=lambda site, a, b: nlinalg.tensorsolve(a, b, site.op.axes),
)
