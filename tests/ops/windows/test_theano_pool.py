"""Pooling with Theano's interface."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc.tensor.signal import downsample
from graphc.tensor.signal.pool import (
    AveragePoolGrad,
    DownsampleFactorMaxGradGrad,
    MaxPoolGrad,
    Pool,
    max_pool_2d_same_size,
    pool_2d,
    pool_3d,
)
from graphc.testing import InferShapeTester, verify_grad
from tests.ops.windows import naive

MODES = ["max", "sum", "average_inc_pad", "average_exc_pad"]
INF, NAN = np.inf, np.nan


def tensor_of(ndim, dtype="float64"):
    return T.TensorType(dtype, [False] * ndim)()


def random_geometry(rng, ndim, ignore_border):
    """Spatial extents, and a window, a stride and a padding. Some windows are larger than the image."""
    ws = rng.integers(1, 6 if ndim < 3 else 4, ndim)
    pad = rng.integers(0, ws) * rng.integers(0, 2) * ignore_border
    return tuple(rng.integers(1, 9 if ndim < 3 else 5, ndim)), (ws, rng.integers(1, 5, ndim), pad)


def derivatives(y, x, direction):
    """The first three derivatives of a quartic in `y`. The later ones are taken along `direction`."""
    found = [graphc.grad((y**4).sum(), x)]
    for _ in range(2):
        found.append(graphc.Lop(found[-1], x, direction))
    return found


def check_derivatives(evaluate, rng, shape, axes, pool_mode):
    """`evaluate(x, direction)` gives a pooling and its `derivatives`."""
    # Values far apart keep each maximum in place during a finite difference.
    x = (rng.permutation(np.prod(shape)).reshape(shape) + rng.uniform(0, 0.5, shape)) / np.prod(shape) - 0.5
    direction, step = rng.uniform(-1, 1, shape), 1e-6
    y, *found = evaluate(x, direction)
    assert_allclose(y, naive.pool(x, axes, pool_mode), atol=1e-12, strict=True)
    dy = naive.pool_derivatives(x, y, direction, axes, pool_mode)[1]
    for value, weight in zip(found, [4 * y**3, 12 * y**2 * dy, 24 * y * dy**2], strict=True):
        assert_allclose(
            value, naive.pool_derivatives(x, weight, x, axes, pool_mode)[0], 1e-10, 1e-10, strict=True
        )
    ahead, behind = (evaluate(x + by * direction, direction) for by in (step, -step))
    slope = ((ahead[0] ** 4).sum() - (behind[0] ** 4).sum()) / (2 * step)
    assert_allclose((found[0] * direction).sum(), slope, 1e-5, 1e-5)
    for order in (1, 2):
        assert_allclose(found[order], (ahead[order] - behind[order]) / (2 * step), 1e-5, 1e-5)


@pytest.mark.parametrize("pool_mode", MODES)
@pytest.mark.parametrize(
    ("ndim", "leading", "ignore_border"), [(1, (), False), (2, (2, 1), True), (2, (2,), False), (3, (), True)]
)
def test_symbolic_geometry_to_the_third_derivative(ndim, leading, ignore_border, pool_mode, mode, rng):
    x, direction = tensor_of(len(leading) + ndim), tensor_of(len(leading) + ndim)
    geometry = T.lvectors(3)
    y = Pool(ignore_border, pool_mode, ndim)(x, *geometry)
    f = graphc.function([*geometry, x, direction], [y, *derivatives(y, x, direction)], mode)
    for _ in range(8):
        extents, values = random_geometry(rng, ndim, ignore_border)
        axes = naive.lines(extents, *values, ceil_mode=not ignore_border)
        check_derivatives(lambda *a, values=values: f(*values, *a), rng, leading + extents, axes, pool_mode)


@pytest.mark.parametrize("pool_mode", MODES)
@pytest.mark.parametrize(("ndim", "ignore_border"), [(1, True), (2, True), (2, False), (3, False), (4, True)])
def test_constant_geometry_to_the_third_derivative(ndim, ignore_border, pool_mode, mode):
    rng = np.random.default_rng([ndim, ignore_border, MODES.index(pool_mode)])
    x, direction = tensor_of(ndim + 1), tensor_of(ndim + 1)
    _, geometry = random_geometry(rng, ndim, ignore_border)
    y = Pool(ignore_border, pool_mode, ndim)(x, *geometry)
    f = graphc.function([x, direction], [y, *derivatives(y, x, direction)], mode)
    for _ in range(3):
        extents, _ = random_geometry(rng, ndim, ignore_border)
        # The last axis is sometimes long enough for whole vectors.
        shape = (2, *extents[:-1], extents[-1] + 40 * rng.integers(0, 2) * (ndim < 3))
        check_derivatives(
            f, rng, shape, naive.lines(shape, *geometry, ceil_mode=not ignore_border), pool_mode
        )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_maximum_of_a_fused_expression_loses_no_gradient(dtype, mode, rng):
    a, b, c = (tensor_of(3, dtype) for _ in range(3))
    costs = [pool_2d(z, (2, 2), True).sum() for z in (a * b + c, T.tanh(a) * T.exp(b) / 3 + c)]
    f = graphc.function([a, b, c], [graphc.grad(cost, c) for cost in costs], mode)
    for gradient in f(*rng.normal(size=(3, 3, 20, 74)).astype(dtype)):
        assert_array_equal(gradient.reshape(3, 10, 2, 37, 2).sum(axis=(2, 4)), 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_is_the_maximum_of_its_window(dtype, mode):
    x = tensor_of(2, dtype)
    y = pool_2d(x, (2, 2), ignore_border=True)
    f = graphc.function([x], [y, graphc.grad(y.sum(), x)], mode)
    for row, column in np.ndindex(2, 2):
        image = np.array([[1, 2, 5, 6], [3, 4, 7, 8]], dtype)
        image[row, column] = NAN
        for copies in (1, 19):
            value, gradient = f(np.tile(image, copies))
            assert_array_equal(value, [[NAN, 8] * copies])
            assert_array_equal(gradient, np.tile(np.isnan(image) | (image == 8), copies))


def test_padding_never_wins_a_maximum(mode):
    x, image = T.dmatrix(), [[-3, -INF], [-1, -2]]
    y = pool_2d(x, (2, 2), True, stride=(2, 2), pad=(1, 1))
    found = graphc.function([x], [y, graphc.grad(y.sum(), x), graphc.Rop(y, x, T.ones_like(x))], mode)(image)
    assert_array_equal(found, [image, np.ones((2, 2)), np.ones((2, 2))])


def test_the_inferred_shape_is_that_of_the_value(mode):
    x = T.dmatrix()
    y = pool_2d(x, (5, 5), False, stride=(2, 2))
    value, shape = graphc.function([x], y, mode), graphc.function([x], y.shape, mode)
    for image, expected in (
        (np.arange(40.0).reshape(5, 8), [[36, 38, 39]]),
        (np.arange(6.0).reshape(2, 3), [[5]]),
    ):
        assert_array_equal(value(image), expected)
        assert (
            list(shape(image)) == Pool.out_shape(image.shape, (5, 5), False, (2, 2)) == [1, len(expected[0])]
        )


def test_derivatives_agree_at_ties(mode):
    x, v = T.dmatrices(2)
    y = pool_2d(x, (1, 2), True, stride=(1, 1))
    f = graphc.function([x, v], [graphc.grad(y.sum(), x), graphc.Rop(y, x, v)], mode)
    gradient, tangent = f([[7, 7, 7, 2]], [[1, 10, 100, 1000]])
    assert_array_equal(gradient, [[1, 2, 2, 0]])
    assert_array_equal(tangent, [[11, 110, 100]])


def test_a_huge_window_costs_no_more_than_the_image(mode):
    x, ws, image = T.dmatrix(), T.lvector(), np.arange(12.0).reshape(3, 4)
    huge = (10**12, 10**12)
    ys = [pool_2d(x, ws, False, (1, 1)), pool_2d(x, huge, False, (1, 1), mode="average_exc_pad")]
    ys.append(pool_2d(x, ws, True, ws, ws // 2, mode="sum"))
    found = graphc.function([x, ws], ys + [graphc.grad(y.sum(), x) for y in ys], mode)(image, huge)
    assert_array_equal(found[:3], [[[11]], [[5.5]], [[66]]])
    assert_allclose(found[3:], [image == 11, np.full((3, 4), 1 / 12), np.ones((3, 4))])


def test_geometry_may_be_shared_or_hold_scalars(mode, rng):
    x, k, ws, image = T.dmatrix(), T.iscalar(), graphc.shared(np.array([2, 2])), rng.normal(size=(6, 7))
    f = graphc.function([x, k], pool_2d(x, ws, True, (k, 1), [k - 2, 0]), mode)
    for window, stride in ((2, 2), 2), ((4, 3), 3):
        ws.set_value(np.array(window))
        axes = naive.lines(image.shape, window, (stride, 1), (stride - 2, 0))
        assert_array_equal(f(image, stride), naive.pool(image, axes, "max"))


IMPOSSIBLE = [
    (True, (0, 2), (1, 1), (0, 0), "window must be at least 1"),
    (True, (2, 2), (1, 0), (0, 0), r"stride must be at least 1 on each axis, but it is \(1, 0\)"),
    (True, (2, 2), (1, 1), (-1, 0), "padding must be at least 0"),
    (True, (2, 2), (1, 1), (0, 2), "smaller than the window"),
    (False, (2, 2), (1, 1), (1, 0), "needs ignore_border=True"),
    (True, (2,), (1, 1), (0, 0), "ws must have 2 values"),
    (True, (2, 2), (1, 1, 1), (0, 0), "stride must have 2 values"),
]


@pytest.mark.parametrize(("ignore_border", "ws", "stride", "pad", "message"), IMPOSSIBLE)
def test_impossible_geometry_is_refused(ignore_border, ws, stride, pad, message, mode):
    x, geometry = T.dmatrix(), T.lvectors(3)
    with pytest.raises(ValueError, match=message):
        pool_2d(x, ws, ignore_border, stride, pad)
    f = graphc.function([x, *geometry], Pool(ignore_border)(x, *geometry), mode)
    with pytest.raises(ValueError, match=message):
        f(np.ones((4, 4)), ws, stride, pad)


def test_wrong_arguments_are_refused():
    x = T.dmatrix()
    for error, build in [
        (TypeError, lambda: pool_2d(x, (2.0, 2.0), True)),
        (TypeError, lambda: pool_2d(x, 2, True)),
        (TypeError, lambda: Pool(ndim=3)(x, (2, 2, 2))),
        (TypeError, lambda: Pool()(x)),
        (TypeError, lambda: Pool(st=(1, 1))),
        (TypeError, lambda: Pool(border=True)),
        (TypeError, lambda: MaxPoolGrad(True)(x, x, x[0], (2, 2))),
        (NotImplementedError, lambda: pool_3d(x, (2, 2, 2), True)),
        (NotImplementedError, lambda: Pool((2, 2), padding=(1, 1))),
        (ValueError, lambda: pool_2d(x)),
        (ValueError, lambda: pool_2d(x, (2, 2), ds=(2, 2))),
        (ValueError, lambda: pool_2d(x, (2, 2), mode="mean")),
        (ValueError, lambda: AveragePoolGrad(True, "max")),
    ]:
        with pytest.raises(error):
            build()


def test_a_gradient_of_the_wrong_shape_is_refused(mode):
    x, gz = T.dmatrices(2)
    f = graphc.function([x, gz], AveragePoolGrad(True)(x, gz, (2, 2)), mode)
    with pytest.raises(ValueError, match=r"must have the shape \(2, 3\), but it has \(2, 2\)"):
        f(np.ones((4, 6)), np.ones((2, 2)))


def test_gradient_ops_take_wide_padding_and_any_maxima(mode, rng):
    geometry, image = ((2, 2), (2, 1), (2, 3)), rng.normal(size=(3, 4))
    gz = rng.normal(size=Pool.out_shape(image.shape, geometry[0], True, *geometry[1:]))
    for pool_mode in MODES[1:]:
        op = AveragePoolGrad(True, pool_mode)
        verify_grad(lambda x, g, op=op: op(x, g, *geometry), [image, gz], mode=mode)
    x = T.dvector()
    spread = MaxPoolGrad(True, 1)(x, [1.0, 9.0], [10.0, 20.0], (2,))
    gathered = DownsampleFactorMaxGradGrad(True, ndim=1)(x, [1.0, 9.0], x * 3, (2,))
    found = graphc.function([x], [spread, gathered], mode)([1, 2, 3, 4])
    assert [value.tolist() for value in found] == [[10, 0, 0, 0], [3, 0]]


def test_the_older_constructors_make_the_same_nodes(rng):
    x, gz = T.dmatrices(2)
    ws, stride, pad = (3, 2), (2, 1), (1, 1)
    out = Pool(True)(x, ws, stride, pad)
    pairs = [
        (Pool(ws, True, stride, pad)(x), out),
        (Pool(ds=ws, ignore_border=True, st=stride, padding=pad)(x), out),
        (downsample.max_pool_2d(x, ds=ws, ignore_border=True, st=stride, padding=pad), out),
        (Pool(ws, mode="sum")(x), Pool(False, "sum", 2)(x, ws=ws)),
        (MaxPoolGrad(ws, True, st=stride, padding=pad)(x, out, gz), graphc.Lop(out, x, gz)),
        (Pool(ws, True, stride, pad).grad([x], [gz])[0], graphc.Lop(out, x, gz)),
        (
            AveragePoolGrad(ws, True, stride, pad, "sum")(x, gz),
            AveragePoolGrad(True, "sum")(x, gz, ws, stride, pad),
        ),
        (DownsampleFactorMaxGradGrad(ws, True, stride, pad)(x, out, x), graphc.Rop(out, x, x)),
    ]
    values = rng.normal(size=(5, 4)), rng.normal(size=(3, 5))
    for old, new in pairs:
        assert type(old.owner.op) is type(new.owner.op)
        assert_array_equal(
            *graphc.function([x, gz], [old, new], "FAST_COMPILE", on_unused_input="ignore")(*values)
        )


def test_ops_are_values():
    assert (
        Pool(True, "sum")
        == Pool(ignore_border=True, mode="sum", ndim=2)
        == pickle.loads(pickle.dumps(Pool(True, "sum")))
    )
    assert len({Pool(True), Pool(False), Pool(True, ndim=3), Pool((2, 2)), Pool([2, 2]), Pool((2, 3))}) == 5
    assert str(Pool(True)) == "Pool{ignore_border=True, mode='max', ndim=2}"


def test_out_shape_takes_integers_and_variables():
    assert Pool.out_shape((9, None, 7, 6), ds=(2, 4), st=(2, 1)) == [9, None, 4, 3]
    assert Pool.out_shape((None, 3), (2, 4), True) == [None, 0]
    assert all(type(extent) is int for extent in Pool.out_shape((7, 6, 5), (2, 2, 2), ndim=3))
    x, ws = T.dtensor3(), T.lvector()
    shape = Pool.out_shape(x.shape, ws, True, (2, 2), (1, 0))
    assert graphc.function([x, ws], shape, "FAST_COMPILE")(np.ones((2, 7, 9)), (3, 2)) == [2, 4, 4]
    mixed = Pool.out_shape((x.shape[1], 9), (2, 2))
    assert mixed[1] == 5 and mixed[0].eval({x: np.ones((1, 5, 1))}) == 3


def test_results_have_the_dtype_of_the_image(mode):
    f, d, i = T.fmatrix(), T.dmatrix(), T.imatrix()
    ys = [
        MaxPoolGrad(True)(f, pool_2d(f, (1, 2), True).astype("float64"), d, (1, 2)),
        AveragePoolGrad(True)(f, d, (1, 2)),
        graphc.Rop(pool_2d(f, (1, 2), True), f, f * d[0, 0]).astype("float32"),
        MaxPoolGrad(True)(i, pool_2d(i, (1, 2), True), d, (1, 2)),
    ]
    found = graphc.function([f, d, i], ys, mode)([[1, 2]], [[0.5]], [[4, 3]])
    assert [value.dtype.name for value in found] == ["float32"] * 3 + ["float64"]
    assert [value.tolist() for value in found] == [[[0, 0.5]], [[0.25, 0.25]], [[1]], [[0.5, 0]]]


def test_same_size_keeps_the_maxima_in_place(mode):
    x = T.dmatrix()
    found = graphc.function([x], max_pool_2d_same_size(x, (2, 2)), mode)(np.arange(15.0).reshape(3, 5))
    assert_array_equal(found, [[0] * 5, [0, 6, 0, 8, 0], [0] * 5])


def test_the_ops_stay_visible_in_a_compiled_graph(mode):
    a = T.dtensor4()
    g = graphc.grad((pool_2d(a, (2, 2), True) ** 2).sum(), a)
    nodes = graphc.function([a], graphc.gradient.Lop(g, a, a), mode).maker.fgraph.toposort()
    assert {Pool, MaxPoolGrad, DownsampleFactorMaxGradGrad} <= {type(node.op) for node in nodes}


class TestShapesNeedNoPooling(InferShapeTester):
    def test_each_op(self):
        x, out, gz = T.dtensor3s(3)
        image, pooled, geometry = np.ones((2, 7, 9)), np.ones((2, 4, 4)), {"ws": (2, 3), "pad": (1, 2)}
        for kind, inputs, values in [
            (Pool, [x], [image]),
            (MaxPoolGrad, [x, out, gz], [image, pooled, pooled]),
            (AveragePoolGrad, [x, gz], [image, pooled]),
            (DownsampleFactorMaxGradGrad, [x, out, gz], [image, pooled, image]),
        ]:
            self._compile_and_check(inputs, [kind(True)(*inputs, **geometry)], values, kind, warn=False)
