import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import nn
from tests.ops.layers import naive

GRIDS = [{}, {"align_corners": True}, {"half_pixel": True}, {"half_pixel_for_nn": True}]


def image(*shape, dtype="float64"):
    return T.TensorType(dtype, shape=shape)()


@pytest.mark.parametrize(("ndim", "channel_last"), [(1, False), (2, True), (3, False)])
def test_random_geometry(ndim, channel_last, mode, rng):
    x, size = image(*[None] * (ndim + 1)), T.lvector()
    options = [
        {"mode": how, "channel_last": channel_last, **grid} for how in ("linear", "nearest") for grid in GRIDS
    ]
    f = graphc.function([x, size], [nn.resize(x, [size[i] for i in range(ndim)], **o) for o in options], mode)
    for _ in range(40 // ndim):
        old, new = rng.integers(1, [60, 11, 5][ndim - 1], (2, ndim))
        value = rng.normal(size=(*old, rng.integers(1, 20)) if channel_last else (rng.integers(3), *old))
        for found, chosen in zip(f(value, new), options):
            wanted = naive.resize(value, new.tolist(), **chosen)
            np.testing.assert_allclose(found, wanted, 0, 1e-12, err_msg=f"{old} {new} {chosen}", strict=True)


def test_scale_rounds_down_and_static_extents_propagate(mode):
    x, scale = image(None, 10, None), T.dscalar()
    ys = [nn.resize(x, scale=(0.7, 2.5)), nn.resize(x, scale=(scale, 1)), nn.resize(x, (4, 1))]
    assert [y.type.shape for y in ys] == [(None, 7, None), (None, None, None), (None, 4, 1)]
    found = graphc.function([x, scale], ys, mode)(np.ones((2, 10, 3)), 1.29)
    assert [y.shape for y in found] == [(2, 7, 7), (2, 12, 3), (2, 4, 1)]


def test_nearest_keeps_integers(mode):
    x = T.bvector()
    found = graphc.function([x], nn.resize(x, scale=[2], mode="nearest"), mode)([1, -2])
    np.testing.assert_array_equal(found, np.int8([1, 1, -2, -2]), strict=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "either size or scale"),
        ({"size": [2], "scale": [2]}, ValueError, "either size or scale"),
        ({"size": [0]}, ValueError, "5 to 0"),
        ({"size": [-3]}, ValueError, "5 to -3"),
        ({"scale": [0.1]}, ValueError, "5 to 0"),
        ({"scale": [float("nan")]}, ValueError, "nan"),
        ({"size": [2.5]}, TypeError, "integer"),
        ({"size": 2}, TypeError, "each spatial axis"),
        ({"size": [2, 2, 2]}, TypeError, "3 spatial axes"),
        ({"size": [2], "mode": "cubic"}, ValueError, "cubic"),
        ({"size": [2], "align_corners": True, "half_pixel": True}, ValueError, "contradict"),
    ],
)
def test_impossible_arguments_are_refused_when_built(options, error, message):
    with pytest.raises(error, match=message):
        nn.resize(image(None, 5), **options)


def test_impossible_extents_are_refused_at_the_call(mode):
    x, m = T.dvector(), T.lscalar()
    f = graphc.function([x, m], nn.resize(x, [m]), mode)
    for n, size in [(0, 2), (3, 0), (3, -1)]:
        with pytest.raises(ValueError, match=f"{n} to {size}"):
            f(np.ones(n), size)
