"""A `map` becomes the code that one would write by hand, and so do Jacobians."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T
from graphc.gradient import hessian, jacobian

x, a, b = T.dmatrices("x", "a", "b")


def test_a_map_of_products_has_no_loop_over_its_rows(rng):
    f = graphc.function([x, a, b], graphc.map(lambda row: T.tanh(row @ a) @ b, x)[0], "FAST_RUN")
    values = [rng.normal(size=shape) for shape in [(50, 20), (20, 30), (30, 17)]]
    assert_allclose(f(*values), np.tanh(values[0] @ values[1]) @ values[2], atol=1e-12)
    batch, _, steps = f.plan("batch_steps").partition("repeat")
    assert batch.count("matmul(") == 2 and "=" not in steps


def test_a_loop_with_a_state_batches_the_softmax_of_its_short_rows(rng):
    logits = T.tensor("float64", shape=(None, 3))
    levels, _ = graphc.scan(lambda row, level: T.sin(level) + T.nnet.softmax(row)[0], logits, np.zeros(3))
    f = graphc.function([logits], levels, "FAST_RUN")
    values = rng.normal(size=(50, 3))
    shares = np.exp(values) / np.exp(values).sum(axis=1, keepdims=True)
    expected = itertools.accumulate(shares, lambda level, row: np.sin(level) + row, initial=0)
    assert_allclose(f(values), list(expected)[1:])
    batch, _, steps = f.plan("batch_steps").partition("repeat")
    assert "exp(" in batch and "exp(" not in steps


def test_a_costly_function_of_a_sequence_is_batched_although_it_is_fused_with_the_state(rng):
    rates = T.dvector("rates")
    levels, _ = graphc.scan(lambda rate, level: T.sin(level) + T.exp(rate), rates, np.float64(0))
    f = graphc.function([rates], levels, "FAST_RUN")
    values = rng.normal(size=50)
    expected = itertools.accumulate(np.exp(values), lambda level, gain: np.sin(level) + gain, initial=0)
    assert_allclose(f(values), list(expected)[1:])
    batch, _, steps = f.plan("batch_steps").partition("repeat")
    assert "exp(" in batch and "exp(" not in steps


def test_a_costly_function_of_a_constant_is_hoisted_although_it_is_fused_with_the_state(rng):
    start = T.dvector("start")
    values, _ = graphc.scan(lambda value: (T.log(a) + value / 2).max(axis=1), outputs_info=start, n_steps=3)
    f = graphc.function([a, start], values[-1], "FAST_RUN")
    rewards, expected = rng.uniform(1, 2, (20, 20)), np.zeros(20)
    for _ in range(3):
        expected = (np.log(rewards) + expected / 2).max(axis=1)
    assert_allclose(f(rewards, np.zeros(20)), expected)
    before, _, steps = f.plan().partition("repeat")
    assert "log(" in before and "log(" not in steps


def test_a_batched_check_names_the_first_index_that_fails(mode):
    labels = T.lvector("labels")
    f = graphc.function([x, labels], graphc.map(lambda row, i: row[i], [x, labels])[0], mode)
    assert f(np.arange(60.0).reshape(3, 20), [1, -1, 0]).tolist() == [1, 39, 40]
    with pytest.raises(IndexError, match="77"):
        f(np.ones((3, 20)), [1, 77, 88])


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_a_jacobian_of_any_rank_is_the_same_in_the_mode_that_its_shape_chooses(rows, mode, rng):
    f = graphc.function([x, a], jacobian(T.sin(x @ a), a), mode)
    left, right = rng.normal(size=(rows, 3)), rng.normal(size=(3, 2))
    expected = np.einsum("ij,ik,jl->ijkl", np.cos(left @ right), left, np.eye(2))
    assert_allclose(f(left, right), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize(("outputs", "inputs"), [(7, 2), (2, 7)])
def test_a_jacobian_takes_the_fewer_passes(outputs, inputs):
    w = T.tensor("float64", shape=(inputs,))
    found = jacobian(T.sin(np.ones((outputs, inputs)) @ w), w)
    plan = graphc.function([w], found, "FAST_RUN").plan("lower")
    assert "of 2 steps" in plan and "of 7 steps" not in plan


def test_a_hessian_of_a_matrix(mode, rng):
    value = rng.normal(size=(2, 3))
    found = graphc.function([x], hessian((x**3).sum(), x), mode)(value)
    assert_allclose(found, np.diag(6 * value.ravel()).reshape(2, 3, 2, 3), strict=True)
