import numpy as np
import scipy.linalg

from graphc.ops.linalg.systems import SolveOrNaN
from graphc.scipy import linalg
from graphc.tensor import nlinalg, slinalg
from tests.cases import Case, floats

SHAPES = [(4, 2), (2, 4), (3, 3), (1, 1), (0, 2), (2, 0)]


def regular(*stack, n, dtype="float64"):
    """Far from singular, and each triangle is that of a positive definite matrix."""
    return floats(*stack, n, n, low=-1, high=1, dtype=dtype) + np.diag(n + 2 * np.arange(n)).astype(dtype)


def squares(*stack, sizes=(1, 0, 9)):
    return [[regular(*stack, n=n)] for n in sizes]


def rectangles(shapes=SHAPES):
    return [[floats(*shape)] for shape in shapes]


def solutions(a, b):
    solvers = slinalg.solve, slinalg.solve_lower_triangular, slinalg.solve_upper_triangular
    return [solver(a, b) for solver in solvers]


def expected_solutions(a, b):
    return [np.linalg.solve(part, b) for part in (a, np.tril(a), np.triu(a))]


def eigen(eigh, triangle):
    """The sign of each vector is free, so the vectors are squared."""

    def build(x):
        values, vectors = eigh(x, triangle)
        return [values, vectors * vectors]

    return build


def singular(svd):
    def build(x):
        u, s, vh = svd(x, False)
        return [u * u, s, vh * vh, u @ vh]

    return build


def complete(svd):
    """The vectors beyond the rank are free, but not the space that they span."""

    def build(x):
        u, s, vh = svd(x)
        left, right = u[:, s.shape[0] :], vh[s.shape[0] :]
        return [left @ left.T, right.T @ right, svd(x, compute_uv=False)]

    return build


def complete_qr(qr):
    def build(x):
        q, r = qr(x, "complete")
        return [q[:, : x.shape[1]], q[:, x.shape[1] :] @ q[:, x.shape[1] :].T, r, qr(x, "r")]

    return build


def norms(norm):
    return lambda x: (
        [norm(x, order) for order in (None, "fro", "nuc", 1, -2, np.inf)]
        + [norm(x, order, 0, True) for order in (0, 1, 3, -np.inf)]
    )


def powers(power):
    return lambda x: [power(x, n) for n in (0, 1, 5, -2)]


def singles(module, solve, cholesky, expm):
    def build(x):
        q, r = module.qr(x)
        exact = [module.det(x), module.pinv(x), module.eigh(x)[0], module.svd(x)[1], q, r]
        return [*exact, solve(x, x[0]), cholesky(x), expm(x / 9)]

    return build


def eliminations(module):
    def build(a, b):
        factors = module.lu_factor(a)
        solved = [module.lu_solve(factors, b, trans) for trans in (0, 1)]
        return [*factors, *solved, module.block_diag(a, b, b[0])]

    return build


CASES = [
    Case("lu", eliminations(linalg), [regular(n=3)[::-1], floats(3, 2)], eliminations(scipy.linalg), order=1),
    Case(
        "tridiagonal",
        lambda bands, b: linalg.solve_banded((1, 1), bands, b),
        [floats(3, 5), floats(5, 2)],
        lambda bands, b: scipy.linalg.solve_banded((1, 1), bands, b),
        also=[[floats(3, 2), floats(2, 1)]],
    ),
    Case(
        "solve_vector",
        solutions,
        [regular(n=4), floats(4)],
        expected_solutions,
        also=[[regular(n=0), floats(0)]],
    ),
    Case(
        "solve_stacks",
        solutions,
        [regular(2, n=3), floats(3, 2)],
        expected_solutions,
        order=1,
        also=[
            [regular(0, n=2), floats(2, 1)],
            [regular(1, n=2), floats(2, 0)],
            [regular(40, n=12), floats(12, 3)],
        ],
    ),
    Case("solve_or_nan", SolveOrNaN(), [regular(n=3), floats(3, 2)], np.linalg.solve),
    Case("solve_stack_for_vector", slinalg.solve, [regular(3, n=3), floats(3)], np.linalg.solve, order=1),
    Case("inverse", nlinalg.matrix_inverse, [floats(3, 3)], np.linalg.inv, also=squares()),
    Case("pinv", nlinalg.pinv, [floats(3, 2)], np.linalg.pinv, also=[*rectangles(), [np.eye(3)]]),
    Case("cholesky", slinalg.cholesky, [regular(n=4)], np.linalg.cholesky, also=squares()),
    Case(
        "cholesky_upper",
        slinalg.Cholesky(lower=False, on_error="nan"),
        [regular(2, n=3)],
        lambda x: np.linalg.cholesky(x, upper=True),
        order=1,
    ),
    Case(
        "determinants",
        lambda x: [nlinalg.det(x), *nlinalg.slogdet(x)],
        [floats(3, 4, 4)],
        lambda x: [np.linalg.det(x), *np.linalg.slogdet(x)],
        also=squares(2, sizes=(0, 1, 2)),
    ),
    Case(
        "singular_determinants",
        nlinalg.det,
        [np.array([[1.0, 2, 3], [2, 4, 6], [5, 1, 1]])],
        np.linalg.det,
        also=[[np.zeros((1, 1))], [np.zeros((3, 3))], [np.eye(4, k=1)], [np.ones((2, 2))]],
        order=3,
    ),
    Case("eigh", eigen(nlinalg.eigh, "L"), [floats(4, 4)], eigen(np.linalg.eigh, "L"), also=squares()),
    Case("eigh_upper", eigen(nlinalg.eigh, "U"), [floats(2, 3, 3)], eigen(np.linalg.eigh, "U"), order=1),
    Case("eigvalsh", slinalg.eigvalsh, [floats(3, 3), regular(n=3)], scipy.linalg.eigvalsh, order=1),
    Case("svd", singular(nlinalg.svd), [floats(3, 2)], singular(np.linalg.svd), also=rectangles()),
    Case(
        "svd_complete",
        complete(nlinalg.svd),
        [floats(5, 2)],
        complete(np.linalg.svd),
        also=rectangles(),
        order=1,
    ),
    Case("qr", nlinalg.qr, [floats(3, 2)], np.linalg.qr, also=rectangles()),
    Case(
        "qr_complete",
        complete_qr(nlinalg.qr),
        [floats(5, 2)],
        complete_qr(np.linalg.qr),
        also=rectangles(),
        order=1,
    ),
    Case(
        "expm",
        slinalg.expm,
        [floats(3, 3)],
        scipy.linalg.expm,
        also=[[np.zeros((2, 2))], [floats(1, 1)], [floats(0, 0)], [floats(5, 5) - 12 * np.eye(5)]],
    ),
    Case("norm", norms(nlinalg.norm), [floats(3, 4)], norms(np.linalg.norm), order=1),
    Case(
        "matrix_power", powers(nlinalg.matrix_power), [floats(3, 3)], powers(np.linalg.matrix_power), order=1
    ),
    Case(
        "products",
        lambda a, b: [slinalg.kron(a, b), slinalg.kron(a[0], b), nlinalg.matrix_dot(a, b, b[0])],
        [floats(2, 3), floats(3, 4)],
        lambda a, b: [np.kron(a, b), np.kron(a[0], b), a @ b @ b[0]],
        order=1,
    ),
    Case(
        "tensor_systems",
        lambda a, b: [nlinalg.tensorinv(a, 1), nlinalg.tensorsolve(a, b, (0,))],
        [regular(n=6).reshape(6, 2, 3), floats(2, 3)],
        lambda a, b: [np.linalg.tensorinv(a, 1), np.linalg.tensorsolve(a, b, (0,))],
        order=0,
    ),
    Case(
        "float32",
        singles(nlinalg, slinalg.solve, slinalg.cholesky, slinalg.expm),
        [regular(n=3, dtype="float32")],
        singles(np.linalg, np.linalg.solve, np.linalg.cholesky, scipy.linalg.expm),
        dtype="float32",
        order=0,
    ),
]
