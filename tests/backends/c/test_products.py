"""Matrix products at the sizes where they take other paths: blocks, packing, slices of the sum, dots."""

import itertools

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.tensor import slinalg

SIZES = [
    (1, 700, 300),
    (2, 2, 77),
    (4, 7, 513),
    (5, 3, 1100),
    (13, 17, 1030),
    (100, 130, 600),
    (300, 1, 900),
    (3, 5, 70_000),
    (50, 999, 40),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_small_integers_are_exact(dtype, rng):
    a, b, at, bt = (T.matrix(dtype=dtype) for _ in range(4))
    f = graphc.function(
        [a, b, at, bt], [a @ b, at.T @ b, a @ bt.T, at.T @ bt.T, a[:, ::-1] @ b[::-1]], "FAST_RUN"
    )
    for m, n, k in SIZES:
        left, right = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(m, k), (k, n)])
        for found in f(left, right, left.T.copy(), right.T.copy()):
            np.testing.assert_array_equal(found, left @ right)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_stacks_of_tiny_matrices(dtype, rng):
    a, b = T.tensor3(dtype=dtype), T.tensor3(dtype=dtype)
    f = graphc.function([a, b], [a @ b, (b.swapaxes(1, 2) @ a.swapaxes(1, 2)).swapaxes(1, 2)], "FAST_RUN")
    for batch, m, n, k in itertools.product([1, 1100], [1, 3, 7], [1, 2, 7], range(1, 7)):
        left, right = (rng.integers(-3, 4, (batch, *shape)).astype(dtype) for shape in [(m, k), (k, n)])
        np.testing.assert_array_equal(f(left, right), [left @ right] * 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_triangular_systems_with_small_integer_solutions_are_exact(dtype, rng):
    a, lower, upper = (T.matrix(dtype=dtype) for _ in range(3))
    solutions = [slinalg.solve_lower_triangular(a, lower), slinalg.solve_upper_triangular(a, upper)]
    f = graphc.function([a, lower, upper], solutions, "FAST_RUN")
    for m, n in itertools.product([0, 1, 7, 8, 21, 270], [0, 1, 2, 8, 9, 24, 25, 48, 53, 97]):
        square, x = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(m, m), (m, n)])
        np.fill_diagonal(square, rng.choice([-2, 1, 4], m))
        np.testing.assert_array_equal(f(square, np.tril(square) @ x, np.triu(square) @ x), [x, x])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cholesky_factors_of_small_integers_are_exact(dtype, rng):
    a = T.matrix(dtype=dtype)
    f = graphc.function([a], [slinalg.Cholesky(lower=lower)(a) for lower in (True, False)], "FAST_RUN")
    for n in 0, 1, 7, 8, 9, 24, 25, 53, 97, 300:
        factor = np.tril(rng.integers(-2, 3, (n, n)), -1) + np.diag(rng.choice([1, 2, 4], n))
        square = (factor @ factor.T).astype(dtype)
        np.testing.assert_array_equal(f(square), [factor, factor.T])
    square[-1, -1] -= 17
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        f(square)


def test_a_large_cholesky_factor_loses_few_digits(rng):
    a, noise = T.fmatrix(), rng.normal(size=(1200, 1200))
    square = (noise @ noise.T / len(noise) + np.eye(len(noise))).astype("float32")
    found = graphc.function([a], slinalg.cholesky(a), "FAST_RUN")(square)
    np.testing.assert_allclose(found, np.linalg.cholesky(square.astype("float64")), rtol=0, atol=5e-7)
