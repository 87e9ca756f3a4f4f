"""Singular, indefinite, degenerate and non-finite matrices."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T
from graphc.tensor import nlinalg, slinalg

x = T.dmatrix("x")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nlinalg.matrix_inverse(x), "singular"),
        (lambda: slinalg.solve(x, x[0]), "singular"),
        (lambda: slinalg.solve_upper_triangular(x, x), "singular"),
        (lambda: slinalg.cholesky(x), "positive definite"),
    ],
)
def test_singular_and_oblong_matrices_raise(mode, build, message):
    f = graphc.function([x], build(), mode)
    with pytest.raises(LinAlgError, match=message):
        f([[1, 2], [0, 0]])
    with pytest.raises(ValueError, match="square"):
        f(np.ones((3, 2)))
    assert_allclose(f(np.eye(1)), 1)


def test_cholesky_may_give_nan_for_just_the_indefinite_matrices(mode):
    stack = T.dtensor3()
    factors = slinalg.Cholesky(on_error="nan")(stack)
    f = graphc.function([stack], [factors, graphc.grad(factors.sum(), stack)], mode)
    factor, gradient = f([4 * np.eye(2), -np.eye(2)])
    assert_allclose(factor, [2 * np.eye(2), np.full((2, 2), np.nan)])
    assert_allclose(gradient, [[[0.25, 0], [0.5, 0.25]], [[np.nan, 0], [np.nan, np.nan]]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_and_infinity_give_nan(mode, dtype, capfd):
    a = T.matrix(dtype=dtype)
    results = [
        f(a) for f in (nlinalg.det, nlinalg.matrix_inverse, nlinalg.pinv, slinalg.cholesky, slinalg.expm)
    ]
    results += [y for f in (nlinalg.slogdet, nlinalg.eigh, nlinalg.svd, nlinalg.qr) for y in f(a)]
    results += [slinalg.solve(a, a[0]), slinalg.solve_lower_triangular(a, a[0])]
    f = graphc.function([a], results, mode)
    for size, bad in [(1, np.nan), (3, np.inf), (40, np.nan), (40, -np.inf)]:
        matrix = np.eye(size, dtype=dtype)
        matrix[-1, 0] = bad
        assert all(np.isnan(result).all() for result in f(matrix))
    # LAPACK prints nothing. graphc itself says when it first builds a library.
    assert all(line.startswith("graphc: building") for line in "".join(capfd.readouterr()).splitlines())


def test_the_unread_triangle_may_hold_anything(mode):
    results = [slinalg.cholesky(x), nlinalg.eigh(x)[0], slinalg.solve_lower_triangular(x, [4, 9])]
    factor, values, solution = graphc.function([x], results, mode)([[4, np.nan], [0, 9]])
    assert (factor.tolist(), values.tolist(), solution.tolist()) == ([[2, 0], [0, 3]], [4, 9], [1, 1])


def test_slogdet_reaches_beyond_the_range_of_det(mode):
    f = graphc.function([x], nlinalg.slogdet(x), mode)
    assert_allclose(f(-1e-5 * np.eye(101)), [-1, 101 * np.log(1e-5)])
    assert_allclose(f(np.ones((2, 2))), [0, -np.inf])


def test_repeated_values_do_not_spoil_gradients_that_exist(mode):
    values, vectors = nlinalg.eigh(x)
    costs = [(values**2).sum(), nlinalg.svd(x)[1].sum(), vectors[0, -1] * vectors[-1, -1]]
    f = graphc.function([x], [graphc.grad(cost, x) for cost in costs], mode)
    of_values, of_singular, of_top_vector = f(np.diag([1.0, 1, 3]))
    assert_allclose(of_values, np.diag([2, 2, 6]))
    assert_allclose(of_singular, np.eye(3))
    assert_allclose(of_top_vector, [[0, 0, 0], [0, 0, 0], [0.5, 0, 0]])


def test_pinv_of_a_matrix_of_low_rank(mode, rng):
    matrix = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 20))
    assert_allclose(
        graphc.function([x], nlinalg.pinv(x), mode)(matrix), scipy.linalg.pinv(matrix), atol=1e-12
    )


def test_gradient_of_expm_is_exact_for_a_large_cost(mode, rng):
    matrix, weights = rng.normal(size=(2, 4, 4))
    f = graphc.function([x], graphc.grad((slinalg.expm(x) * weights).sum() * 1e30, x), mode)
    assert_allclose(f(matrix), 1e30 * scipy.linalg.expm_frechet(matrix.T, weights)[1], rtol=1e-11)


def test_integers_give_floats(mode):
    matrix = T.imatrix()
    inverse = graphc.function([matrix], nlinalg.matrix_inverse(matrix), mode)([[2, 0], [0, 4]])
    assert (inverse.dtype, inverse.tolist()) == ("float64", [[0.5, 0], [0, 0.25]])
    assert slinalg.solve(T.bmatrix(), T.fvector()).dtype == "float32"
