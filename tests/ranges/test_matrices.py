"""Matrix functions whose results fit, though a step on the way to them might not. mpmath judges."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T
from graphc.tensor import nlinalg, slinalg

DTYPES = ["float32", "float64"]
DENSE = np.array(
    [[0.9, -0.3, 0.5, 0.2], [0.4, -1.1, 0.7, -0.6], [-0.8, 0.2, 0.6, 1.3], [0.3, 0.5, -0.4, -0.7]]
)
GRADES = 10.0 ** np.array([0, 60, -70, 120])
STEEP = np.triu(DENSE * 1e20, 1) + np.diag([1, 2, -3, 0])
EXPONENTS = [
    [[1, 1e8], [0, -1]],
    [[0, 1e9], [-1e-9, 0]],
    [[0, 1e300], [-1e-300, 0]],
    [[1, 0], [1e300, -1]],
    [[-800, 1e300], [0, -800]],
    [[-1e10, 1], [1, -1]],
    [[-1e300, 1e300], [0, -1]],
    [[5e6, -5e6], [5e6, -5e6]],
    [[0, 1e150, 0], [0, 0, 1e150], [0, 0, 0]],
    DENSE * 1e-200,
    DENSE * GRADES[:, None] / GRADES,
    STEEP[[2, 0, 3, 1]][:, [2, 0, 3, 1]],
]


def exactly(function, matrix):
    with mp.workdps(700):
        found = function(mp.matrix(np.asarray(matrix, float).tolist()))
        return np.array(found.tolist() if isinstance(found, mp.matrix) else found, float)


def test_expm_is_right_in_each_element(mode):
    x = T.dmatrix()
    f = graphc.function([x], slinalg.expm(x), mode)
    for matrix in EXPONENTS:
        assert_allclose(f(matrix), exactly(mp.expm, matrix), 1e-12)


def test_gradient_of_expm_is_right_in_each_element(mode):
    x, g = T.dmatrices(2)
    f = graphc.function([x, g], graphc.Lop(slinalg.expm(x), x, g), mode)
    for matrix, size in zip(np.array(EXPONENTS[:2] * 2), [1, 1, 1e-280, 1e280]):
        block = np.block([[matrix.T, DENSE[:2, :2]], [0 * matrix, matrix.T]])
        assert_allclose(f(matrix, DENSE[:2, :2] * size), exactly(mp.expm, block)[:2, 2:] * size, 1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
def test_elimination_with_rows_and_columns_of_any_scale(dtype, mode):
    x, b = T.matrix(dtype=dtype), T.vector(dtype=dtype)
    det, log = nlinalg.det(x), nlinalg.slogdet(x)[1]
    outputs = [det, log, nlinalg.matrix_inverse(x), *[graphc.grad(y, x).T for y in (det, log)]]
    f = graphc.function([x, b], [*outputs, slinalg.solve(x, b)], mode)
    far, tolerance = 2.0 ** (np.finfo(dtype).maxexp * 2 // 3), 2000 * np.finfo(dtype).eps
    grades, ones = np.array([far, 1 / far, 1, 1]), np.ones(4)
    for rows, columns in [(grades, ones), (ones, grades), (grades[::-1], ones * 3)]:
        matrix = (DENSE * rows[:, None] * columns).astype(dtype)
        unscaled = matrix / rows[:, None] / columns
        inverse, wanted = (
            np.linalg.inv(unscaled) / columns[:, None] / rows,
            np.linalg.det(unscaled) * columns.prod(),
        )
        solution = np.linalg.solve(unscaled, ones) / columns
        expected = [wanted, np.log(abs(wanted)), inverse, inverse * wanted, inverse, solution]
        for found, right in zip(f(matrix, rows.astype(dtype)), expected):
            assert_allclose(found, right, tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gradient_of_a_determinant_that_does_not_fit(dtype, mode):
    x = T.matrix(dtype=dtype)
    f = graphc.function([x], graphc.grad(nlinalg.det(x), x), mode)
    far = 2.0 ** (np.finfo(dtype).maxexp * 2 // 3)
    for size in (far, 1 / far):
        assert_allclose(f(np.diag([size, 3 * size]).astype(dtype)), np.diag([3 * size, size]), 1e-6)
        assert_allclose(f(np.diag([size, size, 0, 1 / size]).astype(dtype)), np.diag([0, 0, size, 0]), 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_factorisations_and_their_gradients_scale_with_the_matrix(dtype, mode):
    x = T.matrix(dtype=dtype)
    (u, s, vh), (w, v), (q, r) = nlinalg.svd(x, False), nlinalg.eigh(x[:3]), nlinalg.qr(x)
    norms = [nlinalg.norm(x, order) for order in ("fro", "nuc", 2, -2, 1)]
    # Each cost is of the degree 0 or 1 in x.
    free = [(u @ vh)[0, 1], v[0, 0] ** 2, q[1, 1], (nlinalg.pinv(x) @ x[::-1])[0, 1]]
    costs = [*free, s[1], w[0], r[0, 1], *norms]
    f = graphc.function([x], [T.stack(costs), T.stack([graphc.grad(y, x) for y in costs])], mode)
    matrix, tolerance = DENSE[:, :3].astype(dtype), 300 * np.finfo(dtype).eps
    values, gradients = f(matrix)
    assert_allclose(values[4], scipy.linalg.svdvals(matrix)[1], tolerance)
    for exponent in np.array([1, -1]) * (np.finfo(dtype).maxexp - 12):
        found, slopes = f(np.ldexp(matrix, exponent))
        degrees = np.arange(len(costs)) >= len(free)
        assert_allclose(np.ldexp(found, -exponent * degrees), values, tolerance)
        assert_allclose(np.ldexp(slopes, exponent * ~degrees[:, None, None]), gradients, tolerance, tolerance)
