"""`ifelse` computes only the chosen side."""

import functools

import numpy as np
import pytest
import scipy.sparse

import graphc
import graphc.tensor as T
from graphc import Rop, function, grad, scan
from graphc.ifelse import ifelse
from graphc.loops.body import GraphOp

x, a, c, d = T.dvector("x"), T.dscalar("a"), T.lscalar("c"), T.lscalar("d")


def test_the_other_side_is_not_run_by_any_derivative(mode, logged, assert_close):
    y = ifelse(c, (logged(x) ** 2).sum() * x[1], (x**3).sum())
    first = grad(y, x)
    f = function([c, x], [y, first, Rop(y, x, x), grad(first.sum(), x)], mode)
    assert_close(f(0, [-2]), [-8, [12], -24, [-12]])
    assert logged.calls == []
    assert_close(f(1, [1, 2]), [40, [16, 52], 120, [24, 56]])
    assert logged.calls == [[1, 2]]


def test_work_that_two_choices_share_runs_once_or_not_at_all(mode, logged, assert_close):
    root = T.sqrt(logged(a))
    y = ifelse(c, root, a) + ifelse(d, a, 3 * root)
    f = function([c, d, a], [y, grad(y, a)], mode)
    assert_close(f(0, 1, -1), [-2, 2])
    assert logged.calls == []
    assert_close(f(1, 0, 2), [8, 2])
    assert logged.calls == [2]


def test_shared_work_with_several_results(mode):
    low, high = T.split(x, [1, 1], 2)
    choices = [ifelse(c > i, low * i + high, x[:0]) for i in range(6)]
    f = function([c, x], T.concatenate(choices), mode)
    assert f(3, [1, 10]).tolist() == [10, 11, 12]
    assert f(0, []).tolist() == []


def test_an_inner_condition_is_asked_only_if_it_is_reached(mode, logged, assert_close):
    y = ifelse(c, ifelse(logged(a) > x[3], a * a, a), -a)
    assert_close(function([c, a, x], [y, grad(y, a)], mode)(0, -1, []), [1, -1])


def test_a_side_may_hold_a_loop_and_a_loop_a_side(mode, logged, assert_close):
    stack, _ = scan(lambda e, h: ifelse(e > 0, h * logged(e), h), x, x[0])
    y = ifelse(x.shape[0] > 0, stack[-1], a)
    f = function([x, a], [y, grad(y, x)], mode)
    assert_close(f([], 7), [7, []])
    assert_close(f([1, -1, 3], 7), [12, [24, 0, 4]])


def test_the_gradient_of_a_condition_is_zero():
    assert (
        function([a, x], grad(ifelse(a > 0, x.sum(), x.prod()), a), "FAST_COMPILE", on_unused_input="ignore")(
            1, [2]
        )
        == 0
    )


def test_sparse_sides(mode):
    s = graphc.sparse.csr_matrix(dtype="float64")
    y = graphc.sparse.dot(ifelse(c, 2 * s, s), x.dimshuffle(0, "x"))[0, 0]
    f = function([c, s, x], [y, grad(y, s)], mode)
    value, gradient = f(0, scipy.sparse.csr_matrix([[1.0, 2], [3, 4]]), [1, 10])
    assert value == 21
    assert scipy.sparse.csr_matrix(gradient).toarray().tolist() == [[1, 10], [0, 0]]


def test_sides_of_any_type(mode):
    first, second = graphc.Generic()(), graphc.Generic()()
    f = function([c, first, second], ifelse(c, first, second), mode)
    assert [f(1, "yes", "no"), f(0, "yes", "no")] == ["yes", "no"]


def test_bad_sides():
    for arguments, error in [((x, a, a), TypeError), ((c, a, x), TypeError), ((c, [a], [a, a]), ValueError)]:
        with pytest.raises(error, match="ifelse"):
            ifelse(*arguments)


def else_if(choose, k, a, count):
    y = a
    for i in range(count):
        y = choose(k <= i, y * 1.01, a * i)
    return y


def fibonacci(choose, k, a, count):
    old, new = a, a * 2
    for i in range(count):
        old, new = new, choose((k + i) % 3 > 0, new * 1.01, old + a)
    return new


def in_series(choose, k, a, count):
    y = a
    for i in range(count):
        y = choose(y > i / 2, y * 0.9, y + a)
    return choose(k > 0, y, a)


def size(nodes):
    return sum(
        1 + sum(size(body.nodes) for body in n.op.bodies) if isinstance(n.op, GraphOp) else 1 for n in nodes
    )


def chain_function(chain, count, mode):
    y = chain(ifelse, c, a, count)
    f = function([c, a], [y, grad(y, a)], mode)

    def expected(k, a):
        return chain(lambda condition, first, second: first if condition else second, k, a, count)

    for k in (0, 1, count // 2):
        slope = (expected(k, 1.2345 + 1e-7) - expected(k, 1.2345 - 1e-7)) / 2e-7
        np.testing.assert_allclose(f(k, 1.2345), [expected(k, 1.2345), slope], rtol=1e-6)
    return f


@pytest.mark.parametrize("chain", [else_if, fibonacci, in_series])
def test_chains_of_choices(chain, mode):
    chain_function(chain, 12, mode)


@pytest.mark.parametrize("chain", [else_if, fibonacci, in_series])
def test_long_chains_grow_in_proportion(chain):
    short, long = (size(chain_function(chain, n, "FAST_COMPILE").maker.fgraph.toposort()) for n in (25, 75))
    assert long < 4 * short


@pytest.mark.parametrize("seed", range(30))
def test_random_choices_run_just_what_is_needed(seed, logged):
    rng = np.random.default_rng(seed)
    variables, thunks, reached = [a], [lambda: (0.3, 1.0)], set()

    def add(kind, i, j, k, mark):
        if kind == 0:
            variables.append(ifelse(T.sin(7 * variables[k]) > 0, variables[i], variables[j]))
            return lambda: thunks[i if np.sin(7 * thunks[k]()[0]) > 0 else j]()
        variables.append(logged(T.cos(variables[i]) + mark) / 2 - mark + variables[j])

        def compute():
            (u, du), (v, dv) = thunks[i](), thunks[j]()
            reached.add(mark)
            return np.cos(u) + v, dv - np.sin(u) * du

        return compute

    for position in range(1, 16):
        picks = rng.integers(max(position - 5, 0), position, size=3)
        thunks.append(functools.cache(add(rng.integers(2), *picks, 10 * position)))
    f = function([a], [variables[-1], grad(variables[-1], a)], "FAST_COMPILE")
    np.testing.assert_allclose(f(0.3), thunks[-1](), atol=1e-9)
    assert {round(value, -1) for value in logged.calls} == reached


@pytest.mark.parametrize("constant", [T.constant, T.dvector.make_constant])
def test_a_gradient_of_a_static_shape_need_not_fit_the_side_that_is_not_taken(constant, mode):
    condition, x = T.bscalar(), T.dvector()
    slope = graphc.Lop(ifelse(condition, x[[0, 1]], 2 * x), x, constant(np.ones(3)))
    assert graphc.function([condition, x], slope, mode)(0, [1, 2, 3]).tolist() == [2, 2, 2]
