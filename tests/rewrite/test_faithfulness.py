"""A rule may round differently. It never hides a NaN of the data, and never loses a sum of small terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc.rewrite import engine

x, y = T.dvectors("x", "y")


@pytest.mark.parametrize("row", [(), (3,)], ids=["numbers", "embedding"])
@pytest.mark.parametrize("rows", [4, 200_000], ids=["few rows", "many rows"])
def test_many_small_steps_move_a_float32_parameter(rows, row):
    w, i = graphc.shared(np.full((rows, *row), 10, "float32")), T.lvector()
    slope = graphc.grad(((w[i] - 10.5) ** 2).mean(0).sum(), w)
    train = graphc.function([i], [], "FAST_RUN", updates=[(w, w - np.float32(0.01) * slope)])
    for _ in range(20):
        train(np.arange(100_000) % 4)
    assert_allclose(w.get_value()[:4] - 10, 0.5 * (1 - 0.995**20), 1e-3)
    assert (w.get_value()[4:] == 10).all()


def test_increments_that_are_each_too_small_count_together(fast):
    indices, zeros = T.lvectors(3), T.zeros_like(x)
    terms = [T.inc_subtensor(zeros[i], 0.4) for i in [*indices, 0]]
    f = graphc.function([x, *indices], [x + terms[0], x - 2 * sum(terms[1:])], fast)
    first, second = f([2.0**52 + 8, 0], [0] * 10, [0, 1], [[0]][0])
    assert first.tolist() == [2**52 + 12, 0] and second.tolist() == [2**52 + 6, -0.8]


@pytest.mark.parametrize("size", [1, 5_000_000])
def test_a_long_float32_scatter_does_not_drift(size, mode):
    totals, i = T.fvector(), T.lvector()
    f = graphc.function([totals, i], T.inc_subtensor(totals[i], np.float32(0.1)), mode)
    assert_allclose(f(np.zeros(size, "float32"), np.zeros(2_000_000, int))[0], 200_000, 1e-6)


@pytest.mark.parametrize("rows", [(), (2,)])
def test_a_long_float32_product_does_not_drift(rows):
    a, b, count = T.tensor("float32", shape=[None] * (len(rows) + 1)), T.fvector(), 4_000_000
    f = graphc.function([a, b], T.dot(a, b), "FAST_RUN")
    assert_allclose(f(np.full((*rows, count), 0.1, "float32"), np.ones(count, "float32")), count / 10, 2e-5)


def test_the_gradient_of_a_long_float32_loop_does_not_drift():
    s, rows = T.fscalar(), T.fvector()
    stack, _ = graphc.scan(lambda row: row * s, rows)
    f = graphc.function([s, rows], graphc.grad(stack.sum(), s), "FAST_RUN")
    assert_allclose(f(1, np.full(3_000_000, 0.1, "float32")), 300_000, 1e-6)


@pytest.mark.parametrize("rate", [np.nan, np.inf, 2])
@pytest.mark.parametrize("key", [[1, 1], slice(1, 2)])
def test_a_rate_that_is_not_finite_reaches_every_row(rate, key, fast):
    w, k = graphc.shared(np.ones(3)), T.dscalar()
    graphc.function([k], [], fast, updates=[(w, w - k * graphc.grad(w[key].mean(), w))])(rate)
    with np.errstate(invalid="ignore"):
        assert_array_equal(w.get_value()[::2], (1 - rate * np.array([0, 1, 0]))[::2])


@pytest.mark.parametrize("formula", [lambda x, y: x * y / y, lambda x, y: x / y * y, lambda x, y: 0 * y + x])
def test_no_factor_is_cancelled(formula, fast):
    values = np.full(4, 3.0), np.array([0, np.nan, np.inf, 2])
    with np.errstate(all="ignore"):
        assert_array_equal(graphc.function([x, y], formula(x, y), fast)(*values), formula(*values))


@pytest.mark.parametrize("error", [IndexError, ValueError])
def test_a_rule_that_fails_is_named(error, monkeypatch):
    monkeypatch.setattr(engine, "RULES", dict(engine.RULES))

    @engine.rule(T.exp)
    def faulty(fgraph, node):
        raise error("out of range")

    with pytest.raises(error, match=r"out of range\nThe rewrite faulty failed"):
        graphc.function([x], T.exp(x), graphc.Mode("py", "fast_run"))
