"""What a switch or an index does not select adds nothing to a derivative, in every mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T
from graphc import gradient, nn
from graphc.compile import Mode

x, v, m, w = T.dvector("x"), T.dvector("v"), T.dmatrix("m"), T.dmatrix("w")

# The first three derivatives at 4. At 0 and -1 the other branch is taken.
BRANCHES = {
    "sqrt": (T.sqrt, [1 / 4, -1 / 32, 3 / 256]),
    "log": (T.log, [1 / 4, -1 / 16, 1 / 32]),
    "x log x": (lambda x: x * T.log(x), [np.log(4) + 1, 1 / 4, -1 / 16]),
    "power": (lambda x: x**-0.5, [-1 / 16, 3 / 128, -15 / 1024]),
    "finite slope": (lambda x: x**1.5, [3, 3 / 8, -3 / 64]),
    "reused": (lambda x: (root := T.sqrt(x)) * root * root, [3, 3 / 8, -3 / 64]),
    "narrowed": (lambda x: T.sqrt(x).astype("float32"), [1 / 4, -1 / 32, 3 / 256]),
}


@pytest.mark.parametrize("direction", ["reverse", "forward"])
@pytest.mark.parametrize("name", BRANCHES)
def test_the_branch_not_taken_puts_no_nan_in_any_derivative(name, direction, mode):
    branch, expected = BRANCHES[name]
    derivatives = [graphc.grad(T.switch(x > 0, branch(x), 3 * x).sum(), x)]
    for _ in range(2):
        last = derivatives[-1]
        derivatives.append(
            graphc.grad(last.sum(), x) if direction == "reverse" else graphc.Rop(last, x, x * 0 + 1)
        )
    found = graphc.function([x], derivatives, mode)([4, 0, -1])
    assert_allclose(found, np.transpose([expected, [3, 0, 0], [3, 0, 0]]))


def looped(step, *sequences, **options):
    return graphc.scan(step, list(sequences), **options)[0]


#: Each takes `sqrt(x)` and `x > 0`, and sums the roots of the positive elements.
SELECTIONS = {
    "reversed": lambda y, c: T.switch(c[::-1], y[::-1], 0),
    "index vector": lambda y, c: T.switch(c[[2, 0, 1]], y[[2, 0, 1]], 0),
    "reshape": lambda y, c: T.switch(c.reshape((3, 1)), y.reshape((3, 1)), 0),
    "join": lambda y, c: T.switch(T.concatenate([c, c]), T.concatenate([y, y]), 0) / 2,
    "broadcast": lambda y, c: T.switch(c, (y[:, None] * np.full(2, 0.5)).sum(1), 0),
    "outer": lambda y, c: T.switch(c[:, None], T.dot(y[:, None], np.full((1, 2), 0.5)), 0),
    "scan": lambda y, c: T.switch(c, looped(lambda row: row * 2, y), 0) / 2,
    "root in scan": lambda y, c: T.switch(c, looped(T.sqrt, x), 0),
    "switch in scan": lambda y, c: looped(
        lambda a, b, total: total + T.switch(b, a, 0), y, c, outputs_info=0.0
    )[-1],
    "state": lambda y, c: looped(
        lambda a, b, root, total: (T.sqrt(a), total + T.switch(b, root, 0)),
        *(T.concatenate([x[1:], x[:1]]), c),
        outputs_info=[y[0], 0.0],
    )[1][-1],
    "graph": lambda y, c: T.switch(c, graphc.OpFromGraph([v], [T.sqrt(v)])(x), 0),
    "mask": lambda y, c: y[c],
    "slice": lambda y, c: y[1:2],
    "integer": lambda y, c: y[1],
    "indices": lambda y, c: y[[1, 1]] / 2,
    "overwritten": lambda y, c: T.set_subtensor(y[::2], 0),
    "split": lambda y, c: T.split(y, [1, 1, 1], 3)[1],
    "two switches": lambda y, c: T.switch(c, y, 0) / 2 + T.switch(x > 1, y, 0) / 2 + T.switch(x > 9, y, 0),
    "nested": lambda y, c: T.switch(x > 9, 0, T.switch(c, y, 0)),
    "maximum": lambda y, c: T.maximum(T.sqrt(abs(x)), 1.5),
    "max": lambda y, c: T.sqrt(abs(x)).max(),
    "top": lambda y, c: T.topk(T.sqrt(abs(x)), 1),
    "pool": lambda y, c: nn.pool(T.sqrt(abs(x)), (3,)),
    "ifelse": lambda y, c: T.switch(c, graphc.ifelse.ifelse(x[1] > 0, y, -y), 0),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_selection_is_seen_behind_any_op(name, mode):
    cost = SELECTIONS[name](T.sqrt(x), x > 0).sum()
    slope = graphc.grad(cost, x)
    outputs = [slope, gradient.hessian(cost, x), graphc.Rop(slope, x, v), graphc.Rop(cost, x, v)]
    found = graphc.function([x, v], outputs, mode)([0, 4, -1], [1, 2, 3])
    for result, expected in zip(found, [[0, 0.25, 0], np.diag([0, -1 / 32, 0]), [0, -1 / 16, 0], 0.5]):
        assert_allclose(result, expected)


def test_a_zero_of_a_matrix_does_not_select_either(mode):
    cost = T.switch(x > 0, T.dot(np.eye(2), T.sqrt(x)), 0).sum()
    assert graphc.function([x], graphc.grad(cost, x), mode)([0, 4]).tolist() == [0, 0.25]


@pytest.mark.parametrize(
    "cost",
    [
        lambda: (T.sqrt(x) ** 2).sum(),
        lambda: T.sqrt(x)[0] ** 2,
        lambda: (T.sqrt(x)[[0, 1]] ** 2).sum(),
        lambda: (T.switch(x < 9, T.sqrt(x), 0) ** 2).sum(),
        lambda: (T.switch(x < 9, T.sqrt(x)[::-1], 0) ** 2).sum(),
    ],
)
def test_a_gradient_that_is_zero_by_chance_hides_no_nan(cost, mode):
    assert np.isnan(graphc.function([x], graphc.grad(cost(), x), mode)([0, 4])[0])


def test_a_gradient_that_is_zero_by_chance_has_its_own_derivative(mode):
    cost = ((T.dot(np.eye(2), T.exp(x)) - 1)[[0, 1]] ** 2).sum()
    assert_allclose(graphc.function([x], gradient.hessian(cost, x), mode)([0, 0]), 2 * np.eye(2))


def test_a_tangent_that_was_not_selected_meets_no_slope(mode):
    ys = [T.sqrt(T.maximum(x, 0)), T.sqrt(T.set_subtensor(x[0], 0)), T.sqrt(T.concatenate([[0.0], x[1:]]))]
    assert_allclose(graphc.function([x, v], graphc.Rop(ys, x, v), mode)([-1, 4], [1, 1]), [[0, 0.25]] * 3)


def test_no_forward_value_changes(mode):
    q = T.switch(x > 0, x, 0)
    p = q / q.sum()
    assert graphc.function([x], T.switch(T.isnan(p), 0.5, p), mode)([-1, -1]).tolist() == [0.5, 0.5]


#: Each gives a row, or an element, for each row of `m`.
ROW_BY_ROW = {
    "product": lambda m: T.tanh(m @ w),
    "matrix and vector": lambda m: T.tanh(m @ w[:, 0]),
    "vector and matrix": lambda m: T.tanh(w[:, 0] @ m.T),
    "transposed": lambda m: T.tanh(w.T @ m.T).T,
    "batches": lambda m: T.batched_dot(m[:, None] * np.ones((2, 1)), T.alloc(w, m.shape[0], *w.shape)),
    "softmax": lambda m: T.nnet.softmax(m @ w) ** 2,
    "logsoftmax": lambda m: T.log(T.nnet.softmax(m @ w)),
    "logsumexp": lambda m: T.logsumexp(m @ w, 1),
    "prod": lambda m: (m @ w).prod(1),
    "cumprod": lambda m: T.cumprod(m @ w / 9, 0),
    "var": lambda m: (m @ w).var(1),
    "determinant": lambda m: T.nlinalg.det((m @ w)[:, :4].reshape((-1, 2, 2))),
    "convolution": lambda m: nn.conv(m[:, None], w.T[:, None, :2]),
    "loop": lambda m: looped(lambda row: T.tanh(row @ w), m),
    "recurrence": lambda m: looped(lambda h: T.tanh(h[:, :5] @ w), outputs_info=m @ w, n_steps=3)[-1],
}


@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_rows_of_missing_data_leave_the_gradient_of_the_others(name, mode, rng):
    data, weights = rng.normal(size=(40, 5)), rng.normal(size=(5, 19))
    data[-3, 1], data[-2], data[-1, 4] = np.nan, np.inf, -np.inf
    rows = ROW_BY_ROW[name](m)
    masked = graphc.function([m, w], graphc.grad(rows[:-3].sum(), w), mode)
    plain = graphc.function([m, w], graphc.grad(rows.sum(), w), "FAST_COMPILE")
    assert_allclose(masked(data, weights), plain(data[:-3], weights), 1e-9, 1e-12)
    data[0, 0] = np.nan
    assert np.isnan(masked(data, weights)).any()


def test_columns_of_weights_that_are_not_selected_leave_a_loops_gradient(mode, rng):
    start, weights = rng.normal(size=(9, 18)), rng.normal(size=(18, 21))
    cost = looped(lambda h: T.tanh(h @ w)[:, :18], outputs_info=m, n_steps=3).sum()
    f = graphc.function([m, w], graphc.grad(cost, m), mode)
    expected = f(start, weights[:, :18])
    weights[3, 19], weights[:, 20] = np.nan, np.inf
    assert_allclose(f(start, weights), expected, 1e-10)


def test_a_masked_product_on_the_gpu(gpu):
    slope = graphc.grad((m @ w)[:1].sum(), w)
    assert graphc.function([m, w], slope)([[1, 2], [np.nan, np.inf]], np.eye(2)).tolist() == [[1, 1], [2, 2]]


def test_nested_switches_grow_the_graph_linearly():
    def work(depth):
        h, weights = x, [T.dvector() for _ in range(depth)]
        for weight in weights:
            h = T.maximum(T.sqrt(h * weight), 0) + T.switch(h > 1, h, 0)
        f = graphc.function([x, *weights], graphc.grad(h.sum(), weights), Mode("py", None))
        return len(f.maker.fgraph.apply_nodes)

    assert work(40) < 2.2 * work(20)
