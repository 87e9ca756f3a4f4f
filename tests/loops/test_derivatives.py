"""Derivatives of loops. The expected ones come from the same steps, written out without a loop."""

import numpy as np
import pytest
from graphc.scan_module import until

import graphc
import graphc.tensor as T
from graphc import Rop, function, grad, scan
from graphc.gradient import DisconnectedInputError, NullTypeGradError, disconnected_grad, hessian, jacobian
from graphc.tensor.signal.pool import pool_2d

x, m, w = T.dvector("x"), T.dmatrix("m"), T.dmatrix("w")


@pytest.fixture
def agree(mode, assert_close):
    def compare(values, found, expected):
        f = function(list(values), found, mode, on_unused_input="ignore")
        reference = function(list(values), expected, "FAST_COMPILE", on_unused_input="ignore")
        assert_close(f(*values.values()), reference(*values.values()))
        assert mode.linker == "py" or f.python_nodes == []

    return compare


def test_the_gradient_of_a_loop_that_stops(mode, assert_close):
    sums, _ = scan(lambda e, total: (total + e**2, until(total + e**2 > 10)), x, np.float64(0))
    assert_close(
        function([x], [sums, grad(sums[-1], x)], mode)([1, 2, 3, 4, 5]), [[1, 5, 14], [2, 4, 6, 0, 0]]
    )


@pytest.mark.parametrize(("backwards", "stop", "truncate"), [(1, 9, -1), (0, 3, -1), (1, 9, 2), (0, 4, 3)])
def test_taps_with_until_and_truncation(agree, rng, backwards, stop, truncate):
    def step(early, late, old, new):
        return T.tanh(T.dot(old, w) * early + new * late)

    def counted(early, late, old, new, count):
        return [step(early, late, old, new), count + 1], until(count + 1 >= stop)

    sequence, outputs = {"input": m, "taps": [-1, 0]}, [{"initial": w, "taps": [-2, -1]}, np.int32(0)]
    (stack, _), _ = scan(counted, sequence, outputs, go_backwards=backwards, truncate_gradient=truncate)
    steps = [(m[t], m[t + 1]) for t in range(5)][:: -1 if backwards else 1][:stop]
    values = [w[0], w[1]]
    for t, rows in enumerate(steps):
        if t == len(steps) - truncate:
            values = list(map(disconnected_grad, values))
        values.append(step(*rows, *values[-2:]))

    def results(stack):
        return [stack, *grad((stack**2).sum(), [m, w])]

    given = {m: rng.normal(size=(6, 2)), w: rng.normal(size=(2, 2))}
    agree(given, results(stack), results(T.stack(values[2:])))


def test_a_masked_lstm_with_tied_weights(agree, rng):
    """Written as the recurrent layers of the libraries are: sliced weights, masks, clipped gradients."""
    rows, mask, b = T.dtensor3(), T.bmatrix(), T.dvector()

    def step(row, keep, h, c):
        gates = graphc.gradient.grad_clip(T.dot(row, w[:3]) + T.dot(h, w[3:]) + b, -0.5, 0.5)
        i, f, o = (T.nnet.sigmoid(gates[:, 2 * k : 2 * k + 2]) for k in range(3))
        cell = f * c + i * T.tanh(T.dot(h, w[3:, :2].T))
        return [T.switch(keep, o * T.tanh(cell), h), T.switch(keep, cell, c)]

    keep, first = mask.dimshuffle(0, 1, "x"), T.dot(T.ones((rows.shape[1], 1)), w[:1, :2])
    (stack, _), _ = scan(step, [rows, keep], [first, first])
    states = [[first, first]]
    for t in range(3):
        states.append(step(rows[t], keep[t], *states[-1]))
    given = {rows: rng.normal(size=(3, 4, 3)), w: rng.normal(size=(5, 6)), b: rng.normal(size=6)}
    given[mask] = rng.integers(2, size=(3, 4), dtype="int8")
    written_out = T.stack([h for h, _ in states[1:]])
    agree(given, *[grad(T.sin(y).sum(), [rows, w, b]) for y in (stack, written_out)])


def test_mixed_dtypes_and_an_integer_state(mode):
    narrow = T.fvector()
    (_, stack), _ = scan(lambda e, i, h: [i + 1, h * e + x[i]], narrow, [np.int8(0), np.float64(1)])
    f = function([narrow, x], grad(stack[-1], [narrow, x]), mode)
    assert [g.tolist() for g in f([2, 3], [5, 7, 9])] == [[3, 7], [3, 1, 0]]


def test_a_convolution_and_large_kernels_in_the_body(agree, rng):
    images, filters = T.dtensor4(), T.dtensor4()

    def step(h):
        y = T.tanh(T.nnet.conv2d(h, filters, border_mode="half"))
        return y - y.mean()

    stack, _ = scan(step, None, images, n_steps=2)
    given = {images: rng.normal(size=(4, 2, 100, 120)), filters: rng.normal(size=(2, 2, 3, 3)) / 4}
    agree(given, *[[y, *grad((y**2).mean(), [images, filters])] for y in (stack[-1], step(step(images)))])


def test_grad_in_a_body_on_a_graph_from_outside(agree, rng):
    y = pool_2d(m**2, (2, 2), ignore_border=True).flatten()
    stack, _ = scan(lambda i, y, m, w: (grad(y[i], m) * w).sum(), T.arange(y.shape[0]), None, [y, m, w])
    agree({m: rng.normal(size=(4, 6)), w: rng.normal(size=(4, 6))}, [stack], [Rop(y, m, w)])


def test_jacobian_and_hessian_of_a_loop(mode, assert_close):
    products, _ = scan(lambda e, h: h * e, x, np.float64(1))
    f = function([x], [jacobian(products, x), hessian(products[-1], x), hessian(x.sum(), x)], mode)
    expected = [[[1, 0, 0], [3, 2, 0], [15, 10, 6]], [[0, 5, 3], [5, 0, 2], [3, 2, 0]], np.zeros((3, 3))]
    assert_close(f([2, 3, 5]), expected)


def test_a_long_body_is_differentiated_without_recursion():
    def step(h):
        for _ in range(600):
            h = T.dot(h, w)
        return h

    stack, _ = scan(step, None, m, n_steps=2)
    assert function([m, w], grad(stack[-1].sum(), w), "FAST_COMPILE")([[1]], [[1]]) == 1200


def test_only_what_passes_an_op_without_a_gradient_is_null():
    opaque = graphc.as_op([T.dscalar], [T.dscalar])(np.copy)
    stack, _ = scan(lambda e, row, h: h * opaque(e) + row, [x, m], w[0])
    grad(stack.sum(), [m, w])
    with pytest.raises(NullTypeGradError):
        grad(stack.sum(), x)


def test_rop_of_what_does_not_depend_on_the_variable():
    class Rigid(graphc.Op):
        itypes = otypes = (T.dvector,)

        def R_op(self, inputs, eval_points):
            return [None]

    for y in (m.sum(0), T.exp(Rigid()(x))):
        with pytest.raises(DisconnectedInputError):
            Rop(y, x, x)
    assert function([x], Rop(grad(x.sum(), x), x, x), "FAST_COMPILE")([3]).tolist() == [0]


@pytest.mark.parametrize(("stop", "truncate"), [(9, 2), (3, 2), (9, 0), (9, 7)])
def test_rop_of_a_truncated_loop_is_the_transpose_of_its_gradient(mode, rng, stop, truncate):
    def step(row, h, count):
        return [T.tanh(T.dot(h, w) + row), count + 1], until(count + 1 >= stop)

    (stack, _), _ = scan(step, m, [w[0], 0], truncate_gradient=truncate)
    values, tangents = ([rng.normal(size=shape) for shape in [(5, 2), (2, 2)]] for _ in range(2))
    weights = rng.normal(size=(min(stop, 5), 2))
    pushed = (graphc.Rop(stack, [m, w], tangents) * weights).sum()
    pulled = sum((g * t).sum() for g, t in zip(graphc.Lop(stack, [m, w], weights), tangents))
    np.testing.assert_allclose(*graphc.function([m, w], [pushed, pulled], mode)(*values), atol=1e-14)
