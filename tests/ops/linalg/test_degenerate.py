"""At singular matrices and repeated values, also up to rounding, a derivative is right or NaN."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T
from graphc.tensor import nlinalg, slinalg

x, d = T.dmatrices("x", "d")
WEIGHTS = np.array([[0.9, -0.3, 0.5], [0.4, -1.1, 0.7], [-0.8, 0.2, 0.6]])
TURN = scipy.linalg.expm(WEIGHTS - WEIGHTS.T)
SYMMETRIC = WEIGHTS + WEIGHTS.T


def with_values(*values):
    """A diagonal matrix, whose equal values are found equal, and a rotated one, where rounding parts them."""
    return [np.diag(np.array(values, float)), TURN * values @ TURN.T]


def difference(function, matrix, direction, step=1e-6):
    return (function(matrix + step * direction) - function(matrix - step * direction)) / (2 * step)


def slopes(y, mode):
    """The derivative of a scalar along `d`, by both modes."""
    return graphc.function([x, d], [(graphc.grad(y, x) * d).sum(), graphc.Rop(y, x, d)], mode)


def rebuilt_by_svd():
    u, s, vh = nlinalg.svd(x)
    return (u * s) @ vh


def rebuilt_by_eigh(shift=0):
    # Two calls give two nodes, so the vectors' gradient cannot see that the values have one too.
    w, v = nlinalg.eigh(x)[0], nlinalg.eigh(x)[1]
    return v @ T.diag(w - shift) @ v.T


@pytest.mark.parametrize("build", [rebuilt_by_svd, rebuilt_by_eigh, lambda: rebuilt_by_eigh(2)])
def test_a_rebuilt_matrix_has_its_slope_or_nan(build, mode):
    weights = graphc.shared(WEIGHTS)
    f = slopes((build() * weights).sum(), mode)
    for chosen in (WEIGHTS, np.eye(3, k=-1) * [1, 0, 0]):
        weights.set_value(chosen)
        right = (chosen * SYMMETRIC).sum()
        for matrix in with_values(1, 2, 5) + with_values(0, 2, 5) + with_values(2, 2 + 1e-7, 5):
            assert_allclose(f(matrix, SYMMETRIC), right, 1e-6)
        for values in [(2, 2, 5), (0, 0, 5), (0, 0, 0), (2, 2, 2), (2, 2 + 1e-14, 5)]:
            for matrix in with_values(*values):
                assert np.isnan(f(matrix, SYMMETRIC)).all()


def test_one_element_of_a_logarithm_at_the_identity_is_nan(mode):
    w, v = nlinalg.eigh(x)
    assert np.isnan(slopes((v * T.log(w) @ v.T)[1, 0], mode)(np.eye(3), SYMMETRIC)).all()


COSTS_THAT_EXIST = {
    "values": lambda m, a: (m.eigh(a)[0] ** 3).sum() + (m.svd(a)[1] ** 3).sum(),
    "top eigenpair": lambda m, a: m.eigh(a)[0][-1] * (m.eigh(a)[1][:, -1] @ WEIGHTS[0]) ** 2,
    "projected first": lambda m, a: (m.eigh(a)[1].T @ WEIGHTS)[-1, 0] ** 2 + (m.eigh(a)[0] ** 2).sum(),
    "best rank 1": lambda m, a: ((usv := m.svd(a))[0][:, :1] * usv[1][:1] @ usv[2][:1] * WEIGHTS).sum(),
}


@pytest.mark.parametrize("cost", COSTS_THAT_EXIST.values(), ids=COSTS_THAT_EXIST)
def test_values_and_the_vectors_of_simple_values_keep_their_derivatives(cost, mode):
    f = slopes(cost(nlinalg, x), mode)
    for matrix in with_values(2, 2, 5) + with_values(0, 0, 5):
        assert_allclose(
            f(matrix, SYMMETRIC), difference(lambda a: cost(np.linalg, a), matrix, SYMMETRIC), 1e-6
        )


def test_a_spectral_function_that_is_flat_at_the_tie_has_its_gradient(mode):
    def positive_part(m, maximum, a):
        w, v = m.eigh(a)
        return (v * maximum(w, 0) @ v.T * WEIGHTS).sum()

    f = graphc.function([x], graphc.grad(positive_part(nlinalg, T.maximum, x), x), mode)
    for matrix in with_values(-1, -1, 5):
        right = difference(lambda a: positive_part(np.linalg, np.maximum, a), matrix, SYMMETRIC)
        assert_allclose((f(matrix) * SYMMETRIC).sum(), right, 1e-6)


@pytest.mark.parametrize("values", [lambda: nlinalg.eigh(x)[0], lambda: nlinalg.svd(x, compute_uv=False)])
def test_second_derivatives_of_tied_values_are_right_or_nan(values, mode):
    gradients = [graphc.grad(y, x) for y in (((values() - 1) ** 2).sum(), values().max())]
    seconds = [op(g, x, d) for g in gradients for op in (graphc.Lop, graphc.Rop)]
    f = graphc.function([x, d], [(second * d).sum() for second in seconds], mode)
    across = np.eye(3, k=1) + np.eye(3, k=-1)
    assert_allclose(f(with_values(1, 2, 5)[1], across)[:2], 8)
    for matrix in with_values(1, 1, 1) + with_values(2, 2, 5):
        assert np.isnan(f(matrix, across)[:2]).all()
    # Between the two largest values, 5 and 2, the direction has the weight 1.
    assert_allclose(f(np.diag([2.0, 2, 5]), across)[2], 2 / 3)


def test_vectors_at_a_singular_value_of_zero(mode):
    u, _, vh = nlinalg.svd(x, full_matrices=False)
    tall, direction = np.r_[with_values(0, 2, 5)[1], np.zeros((1, 3))], np.r_[WEIGHTS, [[1, 2, 3]]]
    right = difference(lambda a: np.linalg.svd(a)[2][-1, 0] ** 2, tall, direction)
    assert_allclose(slopes(vh[-1, 0] ** 2, mode)(tall, direction), right, 1e-6)
    assert np.isnan(slopes(u[3, -1] ** 2, mode)(tall, direction)).all()


@pytest.mark.parametrize("factor", [lambda: nlinalg.svd(x)[0], lambda: nlinalg.qr(x, "complete")[0]])
def test_a_gradient_through_one_of_several_surplus_vectors_is_nan(factor, mode):
    f = graphc.function([x], graphc.grad(factor()[0, -1] ** 2, x), mode)
    assert np.isnan(f(WEIGHTS[:, :1])).all()
    right = difference(lambda a: scipy.linalg.null_space(a.T)[0, 0] ** 2, WEIGHTS[:, :2], TURN[:, :2])
    assert_allclose((f(WEIGHTS[:, :2]) * TURN[:, :2]).sum(), right, 1e-6)


def test_qr_and_slogdet_of_dependent_columns(mode):
    q, r = nlinalg.qr(x)
    rebuilt, logarithm = slopes((q @ r * WEIGHTS).sum(), mode), slopes(nlinalg.slogdet(x)[1], mode)
    for matrix in (WEIGHTS, WEIGHTS * [1e-30, 1, 1e30]):
        assert_allclose(logarithm(matrix, matrix), 3)
    assert_allclose(rebuilt(WEIGHTS * [1e-3, 1, 1e3], TURN), (WEIGHTS * TURN).sum(), 1e-8)
    rounded = with_values(0, 2, 5)[1]
    for matrix in (rounded, np.zeros((3, 3)), with_values(0, 0, 5)[1]):
        assert np.isnan(rebuilt(matrix, TURN)).all()
    try:
        assert np.isnan(logarithm(rounded, TURN)).all()
    except np.linalg.LinAlgError as error:
        assert "singular" in str(error)


def test_cholesky_of_a_matrix_that_is_definite_only_by_rounding(mode, rng):
    factor = slinalg.Cholesky(on_error="nan")(x)
    f = graphc.function([x], [factor, graphc.grad((factor @ factor.T).sum(), x)], mode)
    passed = 0
    for tall in rng.normal(size=(40, 6, 5)):
        found, gradient = f(tall @ tall.T)
        passed += np.isfinite(found).all()
        assert np.isnan(gradient[0, 0])
        scales = 10.0 ** np.arange(6)[:, None] / 1e3
        assert_allclose(f(tall @ tall.T + 1e-9 * np.eye(6))[1], 2 * np.tri(6) - np.eye(6), 1e-3)
        assert np.isfinite(f(scales**9 * (tall @ tall.T + np.eye(6)) * scales.T**9)[1]).all()
    assert passed > 5


def test_pinv_along_changes_that_keep_the_rank(mode):
    def cost(pinv, a):
        return (pinv(a @ TURN[:2]) * WEIGHTS).sum()

    right = difference(lambda a: cost(scipy.linalg.pinv, a), WEIGHTS[:, :2], TURN[:, 1:])
    assert_allclose(slopes(cost(nlinalg.pinv, x), mode)(WEIGHTS[:, :2], TURN[:, 1:]), right, 1e-6)


def mixed_derivative(matrix, directions):
    """The determinant is linear in each row. So each direction replaces another row, in every way."""
    total = 0
    for rows in itertools.permutations(range(len(matrix)), len(directions)):
        replaced = matrix.copy()
        replaced[list(rows)] = [direction[row] for direction, row in zip(directions, rows)]
        total += np.linalg.det(replaced)
    return total


def test_det_to_the_fourth_order_at_every_rank(mode, rng):
    directions, results = T.dmatrices(4), [nlinalg.det(x)]
    for direction, forward in zip(directions, (False, False, True, False)):
        y = results[-1]
        results.append(graphc.Rop(y, x, direction) if forward else (graphc.grad(y, x) * direction).sum())
    f = graphc.function([x, *directions], results[1:], mode)
    for side, rank in [(1, 0), (2, 1), *[(5, rank) for rank in range(6)]]:
        matrix = rng.normal(size=(side, rank)) @ rng.normal(size=(rank, side))
        along = rng.normal(size=(4, side, side))
        right = [mixed_derivative(matrix, along[:order]) for order in range(1, 5)]
        assert_allclose(f(matrix, *along), right, 1e-10, 1e-11)
    graded = rng.normal(size=(5, 5)) * np.array([1e-20, 1, 1e-20, 1e-20, 1e-40])[:, None]
    assert_allclose(f(graded, *along), [mixed_derivative(graded, along[:k]) for k in range(1, 5)], 1e-10)


def test_second_derivative_of_a_determinant_that_is_zero_by_rounding(mode):
    second = graphc.grad(graphc.grad(nlinalg.det(x), x)[0, 0], x)
    found = graphc.function([x], second, mode)(np.arange(1, 10).reshape(3, 3) / 10)
    assert_allclose(found, [[0, 0, 0], [0, 0.9, -0.8], [0, -0.6, 0.5]], atol=1e-15)
