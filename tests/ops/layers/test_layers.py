import numpy as np
import pytest
from graphc.sandbox.rng_mrg import MRG_RandomStreams
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.tensor.nnet import bn
from tests.ops.layers import naive


def tensor(*shape, dtype="float64"):
    return T.TensorType(dtype, shape=shape)()


def free(ndim, dtype="float64"):
    return tensor(*[None] * ndim, dtype=dtype)


def assert_all_close(found, expected, tolerance=1e-10):
    for value, wanted in zip(found, expected, strict=True):
        assert_allclose(value, wanted, tolerance, tolerance, strict=True)


@pytest.mark.parametrize(("ndim", "kept"), [(2, [1]), (4, [1]), (3, [2]), (4, [0, 2]), (2, [])])
def test_batch_norm_on_random_shapes(ndim, kept, mode, rng):
    inputs = [free(ndim), *[free(len(kept)) for _ in range(4)]]
    outputs = [*nn.batch_norm_train(*inputs[:3], axis=kept), nn.batch_norm(*inputs, axis=kept)]
    outputs += nn.batch_norm_train(*inputs, axis=kept, momentum=0.8)[1:]
    f = graphc.function(inputs, outputs, mode)
    for _ in range(10):
        x = rng.normal(3, 2, rng.integers(2, 20, ndim))
        scale, bias, *running = rng.uniform(1, 2, [4, *[x.shape[axis] for axis in kept]])
        y, mean, var = naive.batch_norm(x, scale, bias, kept)
        count = x.size / np.size(mean)
        moved = [0.8 * running[0] + 0.2 * mean, 0.8 * running[1] + 0.2 * var * count / (count - 1)]
        given = naive.batch_norm(x, scale, bias, kept, statistics=running)[0]
        assert_all_close(f(x, scale, bias, *running), [y, mean, var, given, *moved])


@pytest.mark.parametrize(("dtype", "mean"), [("float32", 1e6), ("float64", 1e12)])
def test_a_large_mean_does_not_spoil_the_variance(dtype, mean, mode):
    x = free(2, dtype)
    y, _, var = graphc.function([x], nn.batch_norm_train(x, eps=0), mode)(
        np.tile([[-1], [1]], (500, 2)).astype(dtype) + mean
    )
    assert var.tolist() == [1, 1]
    assert np.unique(y).tolist() == [-1, 1]


def test_running_statistics_serve_as_updates(mode):
    x, running = free(2, "float32"), [graphc.shared(np.float32([value])) for value in (0, 1)]
    y, *moved = nn.batch_norm_train(x, None, None, *running, momentum=0.5)
    f = graphc.function([x], y, mode, updates=list(zip(running, moved)))
    assert f([[1], [3]]).dtype == "float32"
    with pytest.raises(ValueError, match="at least 2 elements"):
        f([[1]])
    with pytest.raises(ValueError, match="extents 1, where 2 are needed"):
        f(np.ones((3, 2), "float32"))
    assert [variable.get_value().tolist() for variable in running] == [[1], [1.5]]


@pytest.mark.parametrize(("axes", "kept"), [("per-activation", [1, 2]), ("spatial", [1]), ((0, 1), [2])])
@pytest.mark.parametrize("keeps_axes", [False, True])
def test_theanos_batch_normalization(axes, kept, keeps_axes, mode, rng):
    x = rng.normal(size=(4, 3, 5))
    gamma, beta, *running = values = rng.uniform(1, 2, [4, *[x.shape[axis] for axis in kept]])
    shape = [n if axis in kept else 1 for axis, n in enumerate(x.shape)] if keeps_axes else gamma.shape
    inputs = [free(3), *[free(len(shape)) for _ in values]]
    assert len(bn.batch_normalization_train(*inputs[:3], axes)) == 3
    outputs = bn.batch_normalization_train(*inputs[:3], axes, running_mean=inputs[3], running_var=inputs[4])
    f = graphc.function(inputs, [bn.batch_normalization_test(*inputs, axes), *outputs], mode)
    y, mean, var = naive.batch_norm(x, gamma, beta, kept, 1e-4)
    unbiased = var * x.size / (x.size - var.size)
    statistics = [
        mean,
        (var + 1e-4) ** -0.5,
        0.9 * running[0] + 0.1 * mean,
        0.9 * running[1] + 0.1 * unbiased,
    ]
    expected = [
        naive.batch_norm(x, gamma, beta, kept, 1e-4, running)[0],
        y,
        *[s.reshape(shape) for s in statistics],
    ]
    assert_all_close(f(x, *[value.reshape(shape) for value in values]), expected)


def test_theanos_batch_normalization_from_a_deviation(mode):
    x = T.dmatrix()
    y = bn.batch_normalization(x, [2, 3], [1, 0], x.mean(0), x.std(0), mode="high_mem")
    assert graphc.function([x], y, mode)([[0, 0], [2, 4]]).tolist() == [[-1, -3], [3, 3]]


@pytest.mark.parametrize(("ndim", "channel_last"), [(2, False), (4, False), (3, True)])
def test_lrn_on_random_shapes(ndim, channel_last, mode, rng):
    x = free(ndim)
    options = [
        {
            "size": size,
            "channel_last": channel_last,
            **dict(zip(["alpha", "beta", "k"], rng.uniform(0.3, 2, 3))),
        }
        for size in (1, 2, 5, 40)
    ]
    f = graphc.function([x], [nn.lrn(x, **chosen) for chosen in options], mode)
    for _ in range(10):
        value = rng.normal(size=rng.integers(1, 12, ndim))
        assert_all_close(f(value), [naive.lrn(value, **chosen) for chosen in options])


@pytest.mark.parametrize(("lead", "features"), [(0, 1), (1, 1), (2, 1), (1, 3)])
def test_linear_on_random_shapes(lead, features, mode, rng):
    inputs = [free(lead + features), free(1 + features), free(1)]
    f = graphc.function(inputs, nn.linear(*inputs), mode)
    for _ in range(10):
        x = rng.normal(size=rng.integers(0, 7, lead + features))
        w = rng.normal(size=(rng.integers(1, 20), *x.shape[lead:]))
        bias = rng.normal(size=len(w))
        assert_all_close([f(x, w, bias)], [np.tensordot(x, np.moveaxis(w, 0, -1), features) + bias])


def test_dropout(mode, rng):
    x, rate = T.fmatrix(), T.dscalar()
    y, mask = nn.dropout(x, rate, seed=3, return_mask=True)
    f = graphc.function([x, rate], [y, mask, graphc.grad(y.sum(), x)], mode)
    value = rng.normal(size=(300, 301)).astype("float32")
    for p in (0, 0.2, 0.9):
        y, mask, gradient = f(value, p)
        assert set(np.unique(mask)) <= {0, np.float32(1 / (1 - p))}
        assert abs((mask == 0).mean() - p) <= 5 * np.sqrt(p * (1 - p) / mask.size)
        assert_all_close([y, gradient], [value * mask, mask], 0)
    assert (f(value, 0.9)[1] != mask).any()
    with pytest.raises(ValueError, match="below 1"):
        f(value, 1)


def test_dropout_follows_its_seed(mode):
    streams, x = MRG_RandomStreams(5), T.ones([99])
    seeds = [1, 1, 2, None, None, streams, streams]
    f = graphc.function([], [nn.dropout(x, seed=seed) for seed in seeds], mode)
    first = f()
    assert (first[0] == first[1]).all()
    assert len({y.tobytes() for y in first}) == 6
    streams.seed(5)
    assert (f()[-1] == first[-1]).all()


def test_dtypes_and_static_extents_are_kept():
    x, p = tensor(None, 3, 1, 5, dtype="float32"), T.fvector()
    y, *statistics = nn.batch_norm_train(x, p, p, p, p)
    results = [y, nn.batch_norm(x, p, p, p, p), nn.lrn(x), nn.dropout(x, 0.1)]
    results.append(bn.batch_normalization_train(x, p, p, "spatial")[0])
    assert {result.type for result in results} == {x.type}
    assert {(s.dtype, s.type.shape) for s in statistics} == {("float32", (3,))}
    assert nn.linear(x, tensor(7, None, dtype="float32"), p).type == x.type.clone(shape=(None, 3, 1, 7))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: nn.batch_norm(x, np.ones(4)), ValueError, "scale has the extents 4, where 3"),
        (lambda x: nn.batch_norm(x, bias=np.ones(1)), ValueError, "bias has the extents 1, where 3"),
        (lambda x: nn.batch_norm(x, np.ones((3, 1))), TypeError, "1 dimensions, but it has 2"),
        (lambda x: nn.batch_norm(x, mean=np.ones(3)), ValueError, "both mean and var"),
        (lambda x: nn.batch_norm(x, axis=(2, 1)), ValueError, "rising order"),
        (lambda x: nn.batch_norm(x, axis=3), ValueError, "axis 3"),
        (lambda x: nn.batch_norm(x, eps=-1), ValueError, "-1"),
        (lambda x: nn.batch_norm_train(x, running_var=np.ones(3)), ValueError, "both running_mean"),
        (lambda x: nn.batch_norm_train(x, momentum=1.5), ValueError, "1.5"),
        (lambda x: bn.batch_normalization_train(x, x, x[0]), ValueError, r"\[3, 2\]"),
        (lambda x: bn.batch_normalization_train(x, x, x, axes=()), ValueError, "at least one axis"),
        (lambda x: bn.batch_normalization_train(x, x, x, axes="all"), ValueError, "'all'"),
        (lambda x: nn.lrn(x, 0), ValueError, "at least 1, but it is 0"),
        (lambda x: nn.lrn(x[0, 0]), TypeError, "axis of channels"),
        (lambda x: nn.dropout(x, 1), ValueError, "but it is 1"),
        (lambda x: nn.dropout(x, -0.1), ValueError, "but it is -0.1"),
        (lambda x: nn.linear(x, np.ones((2, 5, 3))), ValueError, r"\(3, 5\), but the weights \(5, 3\)"),
        (lambda x: nn.linear(x, np.ones((2, 5)), np.ones(3)), ValueError, "extents 3, where 2"),
        (lambda x: nn.linear(x, np.ones(5)), TypeError, "2 to 4 axes, not 1"),
    ],
)
def test_impossible_arguments_are_refused_when_built(build, error, message):
    with pytest.raises(error, match=message):
        build(tensor(None, 3, 5))


@pytest.mark.parametrize(("dtype", "large"), [("float32", 1e25), ("float64", 1e200)])
def test_lrn_of_numbers_whose_squares_overflow(dtype, large, mode):
    x = T.matrix(dtype=dtype)
    found = graphc.function([x], nn.lrn(x, 1, alpha=1), mode)(np.array([[large, 1]], dtype))
    np.testing.assert_allclose(found, [[large**-0.5, 2**-0.75]], 1e-5)
