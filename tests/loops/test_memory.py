"""A long loop and its gradient hold no more than they need. The bytes are those that the runtime counts."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc import grad, scan, until
from graphc.loops.loop import Loop
from graphc.planner.pipeline import make_program
from graphc.planner.program import Allocate, all_steps

x, w, s, n = T.dvector("x"), T.dmatrix("w"), T.dscalar("s"), T.lscalar("n")


def run(inputs, outputs, *values, megabytes=0.1):
    """The results, and the most bytes that the call held."""
    with graphc.change_flags(loop_megabytes=megabytes):
        f = graphc.function(inputs, outputs, graphc.Mode("c", "fast_run"), profile=True)
    results = f(*values)
    f.profile.call_count = 0  # or it is printed when the tests end
    return results, f.profile.peak_bytes


def copies_in_loops(inputs, outputs):
    """How many arrays the program allocates at the size of `x`, which has 1,000 elements."""
    fgraph = graphc.function(inputs, outputs, graphc.Mode("py", "fast_run")).maker.fgraph
    loops = [step for step in all_steps(make_program(fgraph).steps) if hasattr(step, "counter")]
    allocations = {id(step): step for loop in loops for step in loop.body if isinstance(step, Allocate)}
    return sum(step.size.value == 1000 and step.original is None for step in allocations.values())


def test_hoisting_keeps_a_users_blocking(rng):
    blocks, points = T.dtensor3(), rng.normal(size=(2000, 4))
    nearest, _ = graphc.map(lambda block: (block @ w.T).max(1), blocks)
    (found, gradient), peak = run(
        [blocks, w], [nearest, grad(nearest.sum(), w)], points.reshape(-1, 10, 4), points
    )
    products = points @ points.T
    assert_allclose(found.ravel(), products.max(1))
    assert_allclose(gradient, np.eye(2000)[products.argmax(1)].T @ points, atol=1e-12)
    assert peak < 20 * 10 * 2000 * 8


@pytest.mark.parametrize(
    "step",
    [
        lambda h: T.tanh(h @ (w * s)),
        lambda h: T.tanh(h @ (w @ w.T) + s),
        lambda h: T.logsumexp(h[:, None] + w, 0) * s,
    ],
)
def test_a_gradient_saves_no_matrix_for_each_step(step, rng):
    states, _ = scan(step, outputs_info=x, n_steps=200)
    values = rng.normal(size=50), rng.normal(size=(50, 50)) / 10
    (slope,), peak = run([x, w, s], [grad(states.sum(), s)], *values, 0.5, megabytes=1000)
    f = graphc.function([x, w, s], states.sum())
    assert_allclose(slope, (f(*values, 0.5 + 1e-6) - f(*values, 0.5 - 1e-6)) / 2e-6, 1e-6)
    assert peak < 8 * 200 * 50 * 8


def test_a_gradient_saves_nothing_that_comes_from_shapes_alone():
    x = T.dvector("x")
    states, _ = scan(lambda h: h * h[h.shape[0] // 2], outputs_info=x, n_steps=2)
    f = graphc.function([x], grad(states[-1].sum(), x), "FAST_RUN")
    # The sum is (x[0] + x[1] + x[2]) * x[1] ** 3.
    assert_allclose(f([1, 2, 3]), [8, 80, 8])
    loops = [node for node in f.maker.fgraph.toposort() if isinstance(node.op, Loop)]
    assert {y.dtype for node in loops for y in node.outputs if y.ndim} == {"float64"}


def test_an_invariant_is_differentiated_only_if_a_step_runs():
    states, _ = scan(lambda h: h @ T.slinalg.cholesky(w), outputs_info=x, n_steps=n)
    assert_array_equal(run([x, w, n], [grad(states.sum(), w)], [1, 1], -np.eye(2), 0)[0], np.zeros((1, 2, 2)))


def test_a_clipped_gradient_is_clipped_in_each_step():
    states, _ = scan(lambda h: h + graphc.gradient.grad_clip(x * 2, -1, 1) * 5, outputs_info=x * 0, n_steps=3)
    assert run([x], [grad(states[-1].sum(), x)], [1.0])[0] == [6]


def test_a_buffer_is_changed_in_place_both_ways(rng):
    fixed, values = T.tensor("float64", shape=(1000,)), rng.uniform(size=1000)

    def step(i, buffer):
        return T.set_subtensor(buffer[i], T.sin(buffer[i - 1]) + fixed[i])

    last = scan(step, T.arange(1, 1000), fixed)[0][-1]
    outputs = [last, grad(last[5], fixed)]
    (found, gradient), peak = run([fixed], outputs, values, megabytes=1000)
    expected = functools.reduce(
        lambda done, value: [*done, np.sin(done[-1]) + value], values[1:], [values[0]]
    )
    assert_allclose(found, expected)
    assert_allclose(gradient[:7], [*[np.prod(np.cos(expected[i:5])) for i in range(6)], 0])
    assert peak < 20 * 1000 * 8 and copies_in_loops([fixed], outputs) == 0


@pytest.mark.parametrize("key", [np.s_[-2:], -9, np.s_[::250], 7, np.s_[:-4:-1]])
def test_only_the_rows_that_are_read_are_kept(key):
    states, _ = scan(lambda h: h + 1, outputs_info=x, n_steps=n)
    (found,), peak = run([x, n], [states[key]], np.zeros(500), 1000)
    assert_array_equal(found[..., 0], np.arange(1, 1001)[key])
    assert peak < 16 * 500 * 8


@pytest.mark.parametrize("stops", [False, True])
def test_a_truncated_gradient_keeps_its_window(stops):
    def step(h):
        return (h + x * h / h[0], until(h[0] >= 1000)) if stops else h + x * h / h[0]

    states, _ = scan(step, outputs_info=x.ones_like(), n_steps=1000, truncate_gradient=5)
    (found,), peak = run([x], [grad(states[-2:, 1].sum(), x)], np.ones(500))
    assert_allclose(found[1], 9, 0.01)
    assert peak < 30 * 500 * 8


@pytest.mark.parametrize("limit", [None, 10**12])
@pytest.mark.parametrize("size, count", [(1000, 10), (1, 200_000), (300, 1000)])
def test_until_holds_the_steps_that_it_ran(limit, size, count):
    first = T.tensor("float64", shape=(size,))
    states, _ = scan(lambda h: (h + 1, until(h[0] + 1 >= count)), outputs_info=first, n_steps=limit)
    (found,), peak = run([first], [states], np.zeros(size))
    assert_array_equal(found[:, -1], np.arange(1, count + 1))
    assert peak < 4 * found.nbytes


def test_until_can_tell_that_its_limit_was_reached(mode):
    states, _ = scan(lambda h: (h * 2, until(h * 2 > 7, on_limit="raise")), outputs_info=s, n_steps=n)
    f = graphc.function([s, n], states[-1], mode)
    assert f(1, 3) == f(1, 9) == 8
    with pytest.raises(RuntimeError, match="has not held"):
        f(1, 2)
    with pytest.raises(ValueError, match="n_steps, a sequence or until"):
        scan(lambda h: h * 2, outputs_info=s)


@pytest.mark.parametrize("stops", [False, True])
def test_checkpoints_give_the_same_bits_in_less_memory(stops, rng):
    def step(h, k):
        return ([T.sin(h) + x, k + 1], until(k + 1 >= n)) if stops else [T.sin(h) + x, k + 1]

    (states, counts), _ = scan(step, outputs_info=[x, np.int64(0)], n_steps=None if stops else n)
    outputs = [states[-1], counts[-200:], counts.sum(), grad(states[-1].sum(), x)]
    values = rng.normal(size=200), 2500
    (whole, much), (parts, little) = (run([x, n], outputs, *values, megabytes=m) for m in (1000, 0.1))
    for found, expected in zip(parts, whole):
        assert_array_equal(found, expected)
    assert much > 2500 * 200 * 8 > (8 if stops else 15) * little


def test_float32_products_over_many_chunks_lose_no_small_terms():
    rows, weights = T.ftensor3(), T.fmatrix()
    results, _ = graphc.map(lambda row: T.tanh(row @ weights), rows)
    values = np.full((20_000, 4, 8), 0.1, "float32"), np.zeros((8, 8), "float32")
    (found,), _ = run([rows, weights], [grad(results.sum(), weights)], *values, megabytes=0)
    assert_allclose(found, np.full((8, 8), 8000), 1e-6)


@pytest.mark.parametrize("is_from_the_right", [False, True])
def test_the_terms_of_a_sum_are_added_as_they_are_made(is_from_the_right, rng):
    factors, values = T.dmatrices(40), rng.normal(size=(40, 100, 2))
    terms = [a @ a.T for a in factors]
    total = functools.reduce(
        lambda so_far, term: term + so_far if is_from_the_right else so_far + term, terms
    )
    (found,), peak = run(factors, [total], *values)
    assert_allclose(found, sum(a @ a.T for a in values))
    assert peak < 8 * found.nbytes
