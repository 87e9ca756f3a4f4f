"""Derivatives, loops and `vmap` of functions, against closed forms and Python's own loops."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.numpy as gnp
from graphc import func, nn
from graphc.func import cond, fori_loop, grad, jit, jvp, scan, switch, vjp, vmap, while_loop

pytestmark = pytest.mark.usefixtures("each_mode")
_rng = np.random.default_rng(0)
X, Y, M, A, CUBE = (_rng.normal(size=shape) for shape in [5, 5, (3, 5), (3, 3), (2, 3, 4)])


def test_grad_in_several_trees_with_aux():
    def f(p, count, y):
        return sum((p["x"] * y).sum() for _ in range(count)), {"top": y.max(), "label": "text"}

    (value, aux), (dp, dy) = func.value_and_grad(f, (0, -1), has_aux=True)({"x": X, "unused": 1.0}, 2, Y)
    assert_allclose([value, aux["top"], dp["unused"], *dp["x"], *dy], [2 * X @ Y, Y.max(), 0, *2 * Y, *2 * X])
    assert aux["label"] == "text" and grad(f, has_aux=True)({"x": X}, 1, Y)[1]["top"] == Y.max()


def test_an_inner_derivative_takes_what_it_closes_over_for_a_constant():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(1.0) == 1
    assert grad(lambda x: grad(lambda y: x * y**2)(x))(3.0) == 12
    assert_allclose(grad(grad(grad(np.sin)))(0.5), -np.cos(0.5))


def test_vjp_and_jvp():
    y, pull_back = vjp(lambda x, s: {"a": s * np.sin(x), "n": x.argmax()}, X, 2.0)
    dx, ds = pull_back({"a": Y, "n": 0})
    assert_allclose([*y["a"], *dx, ds], [*2 * np.sin(X), *2 * np.cos(X) * Y, np.sin(X) @ Y])
    assert_allclose(jit(pull_back)({"a": X, "n": 0})[1], np.sin(X) @ X)
    _, change = jvp(lambda x, s: (s * np.sin(x), 1.0), (X, 2.0), (Y, 1.0))
    assert_allclose([*change[0], change[1]], [*(2 * np.cos(X) * Y + np.sin(X)), 0])


@pytest.mark.parametrize("jacobian", [func.jacfwd, func.jacrev])
def test_jacobians_of_any_rank_and_of_trees(jacobian):
    expected = np.einsum("ij,ik,jl->ijkl", np.cos(A @ M), A, np.eye(5))
    assert_allclose(jacobian(lambda m: np.sin(A @ m))(M), expected, atol=1e-14, strict=True)
    found = jacobian(lambda x, s: {"u": x * s, "v": x.sum()}, (0, 1))(X, 2.0)
    for block, wanted in zip([*found["u"], *found["v"]], [2 * np.eye(5), X, np.ones(5), np.array(0.0)]):
        assert_allclose(block, wanted, strict=True)
    # One element's infinite slope is not another's NaN.
    assert func.jacrev(np.sqrt)(np.array([0.0, 4.0])).tolist() == [[np.inf, 0], [0, 0.25]]


def test_a_hessian_of_a_tree():
    found = func.hessian(lambda p: (p["m"] ** 3).sum() * p["s"])({"m": M, "s": 2.0})
    assert_allclose(found["m"]["m"], np.diag(12 * M.ravel()).reshape(3, 5, 3, 5))
    assert_allclose([found["m"]["s"], found["s"]["m"]], [3 * M**2] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(np.sin)(X), r"one float scalar, not float64\[5\]"),
        (lambda: grad(np.sin)(3), "Write 3.0"),
        (lambda: grad(np.sin, 1)(3.0), "argnums=1"),
        (lambda: grad(np.sin, has_aux=True)(3.0), "pair"),
        (lambda: jvp(np.sin, X, X), "tuple of primals"),
        (lambda: jvp(np.sin, (X,), (Y[:2],)), r"must be float64\[5\] where it is float64\[2\]"),
        (lambda: scan(lambda c, x: c, 0.0, X), "pair"),
        (lambda: scan(lambda c, x: (c + x, None), np.float32(0), X), "must be float32.* where it is float64"),
        (lambda: scan(lambda c, x: ((c, c), None), 0.0, X), r"structure \*, but has \(\*, \*\)"),
        (lambda: scan(lambda c, x: (c, None), 0.0, (X, M)), r"lengths \[3, 5\]"),
        (lambda: scan(lambda c, x: (c, None), 0.0), "length"),
        (lambda: fori_loop(0, 2.5, lambda i, x: x, X), "integer"),
        (lambda: while_loop(lambda x: x > 0, np.negative, X), "scalar"),
        (lambda: cond(True, lambda: X, lambda: M), "Each branch"),
        (lambda: vmap(np.add)(X, M), r"lengths \[3, 5\]"),
        (lambda: vmap(np.add)(X, 1.0), "put None into in_axes"),
        (lambda: vmap(np.add, (0, 0, 0))(X, X), "does not fit"),
        (lambda: vmap(np.sin, out_axes=None)(X), "depends on the batch"),
    ],
)
def test_a_mistake_names_its_cause_and_its_line(call, message):
    with pytest.raises((TypeError, ValueError), match=f"(?s){message}.*test_transforms.py"):
        call()


def test_vmap_along_any_axes():
    assert_allclose(vmap(np.dot, (1, None))(M, A[0]), A[0] @ M)
    assert_allclose(vmap(np.cumsum, -1, 1)(M), np.cumsum(M, 0))
    assert_allclose(
        vmap(lambda p, k: p["a"] * p["b"] * k, ({"a": 0, "b": None},))({"a": M, "b": X}, k=A[0]),
        M * X * A[0, :, None],
    )
    sums, shared, ones = vmap(lambda row: (row.sum(), X, 1.0), out_axes=(0, None, 0))(M)
    assert_allclose([*sums, *shared, *ones], [*M.sum(1), *X, 1, 1, 1])
    assert vmap(np.sin)(M[:0]).shape == (0, 5) and vmap(lambda: X, axis_size=2)().shape == (2, 5)


def test_nested_vmaps_and_their_gradient():
    def distances(m):
        return vmap(vmap(lambda u, v: ((u - v) ** 2).sum(), (None, 0)), (0, None))(m, M)

    assert_allclose(distances(2 * M), ((2 * M[:, None] - M) ** 2).sum(-1))
    assert_allclose(grad(lambda m: distances(m).sum())(2 * M), 2 * (2 * M[:, None] - M).sum(1))
    assert_allclose(vmap(vmap(vmap(np.square)))(CUBE), CUBE**2)


def test_the_gradient_of_a_vmap_in_what_all_items_share():
    slopes = grad(lambda w, b: vmap(lambda u: np.sin(u @ w + b).sum())(M).sum(), (0, 1))(M.T, A[0])
    inner = np.cos(M @ M.T + A[0])
    assert_allclose([*slopes[0].ravel(), *slopes[1]], [*(M.T @ inner).ravel(), *inner.sum(0)])
    assert_allclose(
        grad(lambda w: vmap(lambda i: w[i] ** 2)(np.array([3, 0, 3])).sum())(X), 2 * X * [1, 0, 0, 2, 0]
    )


def test_vmap_of_loops_and_branches():
    assert_allclose(
        vmap(grad(lambda s: cond(s > 0, np.sqrt, np.negative, s)))(np.array([4.0, -1.0])), [0.25, -1]
    )
    assert vmap(lambda n: while_loop(lambda k: k * k < n, lambda k: k + 1, 0))(
        np.array([0, 5, 16])
    ).tolist() == [0, 3, 4]
    assert_allclose(vmap(lambda row: scan(lambda c, e: (c + e, c + e), 0.0, row)[1])(M), M.cumsum(1))


def _recurrent(weights, start, rows):
    def step(carry, row):
        state, count = carry
        state = np.tanh(weights @ state + row * count)
        return (state, count + 1), (state.sum(), count)

    shifted = np.sin(start)
    (last, count), (sums, counts) = scan(step, (shifted, 1.0), rows, reverse=True)
    return fori_loop(0, 3, lambda i, x: x * last[i] + shifted, last) @ last + sums @ counts * count


def _search(table, start):
    """It reads `table` only in the steps that its item takes."""
    position, total = while_loop(lambda c: c[0] < 5, lambda c: (c[0] + 1, c[1] * table[c[0]]), (start, 1.0))
    return total * position


def test_loops_that_run_for_a_whole_batch_give_what_each_item_does(rng):
    starts, rows, first = rng.normal(size=(9, 3)), rng.normal(size=(9, 4, 3)), np.array([0, 9, 4, 5, 2] * 2)
    for f, shared, batch in (_recurrent, A, (starts, rows)), (_search, X, (first,)):
        each, axes = jit(func.value_and_grad(f)), (None, *[0] * len(batch))
        values, slopes = map(np.array, zip(*[each(shared, *item) for item in zip(*batch)]))
        assert_allclose(vmap(f, axes)(shared, *batch), values)
        assert_allclose(vmap(grad(f), axes)(shared, *batch), slopes)
        assert_allclose(grad(lambda x: vmap(f, axes)(x, *batch).sum())(shared), slopes.sum(0))  # noqa: B023
    assert_array_equal(vmap(_search, (None, 0))(X, np.full(8, 7)), np.full(8, 7.0))


def test_a_loop_under_vmap_takes_each_step_for_all_items():
    chain = jit(vmap(lambda row: scan(lambda total, x: (np.sin(total) + x, None), 0.0, row)[0]))
    (loop,) = [
        node
        for node in chain.compile(np.ones((16, 5))).maker.fgraph.toposort()
        if getattr(node.op, "state_count", 0)
    ]
    assert loop.outputs[0].type.shape == (16,)


def test_values_that_tie_for_an_extreme_share_its_gradient():
    def top(x, y):
        return x.at[np.array([0, 0, 1])].max(y).sum()

    dx, dy = grad(top, (0, 1))(np.array([2.0, 1.0, 0.0]), np.array([2.0, 2.0, 0.5]))
    assert_allclose([dx, dy], [[1 / 3, 1, 1], [1 / 3, 1 / 3, 0]])


def test_each_step_and_each_item_draws_anew():
    masks = jit(vmap(lambda row: nn.dropout(row, seed=1)))
    first, second = masks(np.ones((2, 99))), masks(np.ones((2, 99)))
    assert len({row.tobytes() for row in [*first, *second]}) == 4


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    def step(carry, row):
        count, x = carry
        return (count + 1, np.tanh(x * row["m"])), {"x": x, "count": count}

    carry, ys = (0, X), {}
    for position in range(3)[:: -1 if reverse else 1]:
        carry, ys[position] = step(carry, {"m": M[position]})
    (count, last), found = scan(step, (0, X), {"m": M}, reverse=reverse)
    assert_allclose([last, *found["x"]], [carry[1], *[ys[position]["x"] for position in range(3)]])
    assert count == 3 and found["count"].tolist() == [ys[position]["count"] for position in range(3)]
    assert_array_equal(scan(step, (0, X), {"m": M[:0]})[0][1], X)


def test_a_python_number_as_the_first_carry_takes_the_dtype_of_the_step():
    single = X.astype("float32")
    assert_allclose(scan(lambda total, x: (total + x, total), 0, single)[0], single.sum(), 1e-6, strict=True)
    assert fori_loop(0, 3, lambda i, x: x + i * 0.5, single).dtype == "float32"
    assert fori_loop(0, 3, lambda i, total: total + 0.5, 0) == 1.5


def test_fori_loop_with_traced_bounds_has_derivatives():
    product = jit(func.value_and_grad(lambda x, n: fori_loop(1, n, lambda i, total: total * x[i], 1.0)))
    value, slopes = product(X, 3)
    assert_allclose([value, *slopes], [X[1] * X[2], 0, X[2], X[1], 0, 0])
    assert product(X, -4)[0] == 1


def test_while_loop_may_take_no_step_and_has_both_derivatives():
    def doubled(x):
        return while_loop(lambda y: y < 100, lambda y: 2 * y, x) ** 2

    for x, factor in (3.0, 64), (200.0, 1):
        assert grad(doubled)(x) == jvp(doubled, (x,), (1.0,))[1] == 2 * x * factor**2
        assert grad(grad(doubled))(x) == 2 * factor**2


def test_only_the_chosen_branch_runs():
    pick = jit(lambda i: cond(i < 5, lambda: gnp.asarray(X)[i], lambda: -1))
    assert [pick(2), pick(9)] == [X[2], -1]
    choose = jit(lambda k: switch(k, [np.sqrt, np.negative, np.square], 4.0))
    assert [choose(k) for k in range(-1, 4)] == [2, 2, -4, 16, 16]


@func.custom_vjp
def clipped(limit, x):
    return x


clipped.defvjp(
    lambda limit, x: (clipped(limit, x), limit), lambda limit, g: (None, np.clip(g, -limit, limit))
)


@functools.partial(func.custom_jvp, nondiff_argnums=[0])
def exaggerated(factor, x):
    return np.sin(x)


@exaggerated.defjvp
def _(factor, primals, tangents):
    return exaggerated(factor, *primals), factor * np.cos(primals[0]) * tangents[0]


def test_custom_rules_hold_in_both_modes_in_loops_and_to_second_order():
    assert_allclose(grad(lambda x: (clipped(0.5, x) * Y).sum())(X), Y.clip(-0.5, 0.5))
    assert_allclose(jit(vmap(grad(lambda x, y: clipped(0.5, x) * y)))(X, Y), Y.clip(-0.5, 0.5))
    assert grad(lambda x: fori_loop(0, 3, lambda i, y: 5 * clipped(2.0, y), x))(1.0) == 2
    tripled = functools.partial(exaggerated, 3)
    assert_allclose([grad(tripled)(1.0), jvp(tripled, (1.0,), (1.0,))[1]], 3 * np.cos(1))
    assert_allclose(grad(grad(tripled))(1.0), -3 * np.sin(1))
    assert_allclose(
        jit(lambda k: grad(lambda x: vmap(lambda e: exaggerated(k, e))(x).sum())(X))(4.0), 4 * np.cos(X)
    )


@pytest.mark.parametrize("kind", ["vjp", "jvp"])
def test_what_a_ruled_function_closes_over_has_its_plain_derivative(kind):
    def total(x, scale):
        f = getattr(func, f"custom_{kind}")(lambda y: scale * y)
        if kind == "vjp":
            f.defvjp(lambda y: (f(y), None), lambda _, g: (7 * scale * g,))
        else:
            f.defjvps(lambda t, result, y: 7 * scale * t)
        return vmap(f)(x).sum()

    dx, dscale = grad(total, (0, 1))(X, 2.0)
    assert_allclose([*dx, dscale], [*[14] * 5, X.sum()])


def test_a_graph_with_a_rule_that_calls_its_function_can_be_saved(tmp_path):
    x = graphc.tensor.dscalar()
    graphc.save(tmp_path / "m.graphc", [x], exaggerated(3, x))
    model = graphc.load(tmp_path / "m.graphc")
    assert_allclose(graphc.grad(*model.outputs, *model.inputs).eval({model.inputs[0]: 1}), 3 * np.cos(1))


def test_stop_gradient():
    assert_array_equal(grad(lambda x: (x * func.stop_gradient({"x": x})["x"]).sum())(X), X)


def test_checkpoint_gives_the_same_gradient_in_less_memory(rng):
    def block(h, w):
        for _ in range(6):
            h = np.tanh(h @ w)
        return h

    def peak_and_slope(layer):
        f = jit(grad(lambda w, h: functools.reduce(layer, [w] * 6, h).sum())).compile(w, h).copy(profile=True)
        slope, f.profile.call_count = f(w, h), 0
        return f.profile.peak_bytes, slope

    w, h = rng.normal(size=(20, 20)) / 4, rng.normal(size=(2000, 20))
    (plain, expected), (saving, found) = peak_and_slope(block), peak_and_slope(func.checkpoint(block))
    assert_allclose(found, expected, atol=1e-9)
    assert saving <= 0.6 * plain
