"""The operators of `graphc.nn` against naive NumPy, over seeded random geometry."""

import numpy as np
import pytest
from graphc.tensor.nnet.neighbours import images2neibs
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T
from graphc import nn
from tests.ops.windows import naive

MODES = ["max", "max", "sum", "average_inc_pad", "average_exc_pad", "average_full"]
SAME = ["same_upper", "same_lower", "same_center"]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def tensors(count, ndim, dtype="float64"):
    return [T.TensorType(dtype, [False] * ndim)() for _ in range(count)]


def random_options(rng, ndim):
    ceil_mode = pick(rng, [False, False, True, "all_starts"])
    pads = [0, 1, 3, (0, 2), (1, 0)] + SAME * (not ceil_mode)
    return {
        "stride": rng.integers(1, 4, ndim).tolist(),
        "pad": [pick(rng, pads) for _ in range(ndim)],
        "dilation": [pick(rng, [1, 1, 2, 3]) for _ in range(ndim)],
        "ceil_mode": ceil_mode,
    }


def random_axes(rng, window, options, pooling):
    """An image that holds a window. Its last axis is sometimes long enough for whole vectors."""
    while True:
        extents = rng.integers(1, 9, len(window))
        extents[-1] += 40 * (len(window) < 3 and rng.random() < 0.3)
        axes = naive.lines(extents, window, **options, pooling=pooling)
        if all(axis.m for axis in axes):
            return axes


class Layout:
    """Moves the channels of NumPy arrays to where a function has them, and back."""

    def __init__(self, rng, ndim):
        self.channel_last = bool(rng.integers(2))
        self.axes = (-ndim - 1, -1) if self.channel_last else (0, 0)

    def check(self, f, arguments, expected, where, tolerance=1e-10):
        found = f(*[np.moveaxis(a, *self.axes) if a.ndim > 1 else a for a in arguments])
        for value, wanted in zip(found, expected, strict=True):
            wanted = np.moveaxis(wanted, *self.axes)
            assert value.shape == wanted.shape, where
            assert_allclose(value, wanted, tolerance, tolerance, err_msg=str(where))


@pytest.mark.parametrize("seed", range(18))
def test_pooling_and_its_derivatives(seed, mode):
    rng = np.random.default_rng(seed)
    ndim, pool_mode, ties = pick(rng, [1, 2, 2, 3]), MODES[seed % 6], pick(rng, ["first", "first", "all"])
    window, options, layout = rng.integers(1, 4, ndim).tolist(), random_options(rng, ndim), Layout(rng, ndim)
    x, gy, dx = tensors(3, ndim + 2)
    y = nn.pool(x, window, mode=pool_mode, ties=ties, channel_last=layout.channel_last, **options)
    f = graphc.function([x, gy, dx], [y, graphc.Lop(y, x, gy), graphc.Rop(y, x, dx)], mode)
    for _ in range(4):
        axes = random_axes(rng, window, options, pooling=True)
        # So few distinct values make many ties.
        image = rng.integers(-2, 2, (2, pick(rng, [1, 3]), *[axis.n for axis in axes])).astype("float64")
        pooled = naive.pool(image, axes, pool_mode)
        arguments = image, rng.normal(size=pooled.shape), rng.normal(size=image.shape)
        layout.check(f, arguments, [pooled, *naive.pool_derivatives(*arguments, axes, pool_mode, ties)], axes)


@pytest.mark.parametrize("seed", range(6))
def test_unpooling(seed, mode):
    rng = np.random.default_rng([1, seed])
    ndim = seed % 3 + 1
    window, options, layout = rng.integers(1, 4, ndim).tolist(), random_options(rng, ndim), Layout(rng, ndim)
    y, x, g = tensors(3, ndim + 1)
    spread = nn.max_unpool(y, x, window, channel_last=layout.channel_last, **options)
    results = [spread, *graphc.Lop(spread, [y, x], g), nn.unpool(y, window, channel_last=layout.channel_last)]
    f = graphc.function([y, x, g], results, mode)
    for _ in range(4):
        axes = random_axes(rng, window, options, pooling=True)
        image = rng.integers(0, 4, (2, *[axis.n for axis in axes])).astype("float64")
        pooled, weights = rng.normal(size=(2, *[axis.m for axis in axes])), rng.normal(size=image.shape)
        expected = naive.max_unpool(pooled, image, axes)
        # The values are distinct, so each one that survives is found by its value.
        gradient = np.reshape([weights[expected == value].sum() for value in pooled.flat], pooled.shape)
        repeated = np.kron(pooled, np.ones((1, *window)))
        layout.check(f, [pooled, image, weights], [expected, gradient, 0 * image, repeated], axes)


@pytest.mark.parametrize("seed", range(12))
def test_convolution_and_its_gradients(seed, mode):
    rng = np.random.default_rng([2, seed])
    ndim, groups, dtype = seed % 3 + 1, pick(rng, [1, 1, 2, 3]), pick(rng, ["float32", "float64"])
    leading, options, layout = (
        pick(rng, [(), (2,), (2,), (2, 3)]),
        random_options(rng, ndim),
        Layout(rng, ndim),
    )
    (x, gy), (w,), (bias,) = (
        tensors(2, len(leading) + ndim + 1, dtype),
        tensors(1, ndim + 2, dtype),
        tensors(1, 1, dtype),
    )
    spatial = slice(-ndim - 1, -1) if layout.channel_last else slice(-ndim, None)
    settings = {**options, "groups": groups, "channel_last": layout.channel_last}
    y = nn.conv(x, w, bias, **settings)
    by_hand = [
        nn.conv_input_grad(gy, w, x.shape[spatial], **settings),
        nn.conv_filter_grad(x, gy, w.shape[spatial], **settings),
    ]
    f = graphc.function([x, w, bias, gy], [y, *graphc.Lop(y, [x, w], gy), *by_hand], mode)
    for _ in range(3):
        window, (inputs, outputs) = rng.integers(1, 4, ndim), rng.integers(1, 3, 2)
        axes = random_axes(rng, window, options, pooling=False)
        image = rng.normal(size=(*leading, groups * inputs, *[axis.n for axis in axes])).astype(dtype)
        filters = rng.normal(size=(groups * outputs, inputs, *window)).astype(dtype)
        offsets = rng.normal(size=len(filters)).astype(dtype)
        weights = rng.normal(size=naive.conv_shape(image, filters, axes)).astype(dtype)
        result, *gradients = naive.conv_all(image, filters, weights, axes, groups)
        expected = [result + offsets.reshape(-1, *[1] * ndim), *gradients, *gradients]
        layout.check(
            f, [image, filters, offsets, weights], expected, axes, 1e-4 if dtype == "float32" else 1e-10
        )


@pytest.mark.parametrize("seed", range(6))
def test_transposed_convolution(seed, mode):
    rng = np.random.default_rng([3, seed])
    ndim, groups = seed % 3 + 1, pick(rng, [1, 2])
    options, layout = random_options(rng, ndim), Layout(rng, ndim)
    del options["ceil_mode"]
    options["pad"] = [pick(rng, [0, (1, 0), (0, 1), *SAME]) for _ in range(ndim)]
    extras = [0 if pad in SAME else int(rng.integers(s)) for s, pad in zip(options["stride"], options["pad"])]
    x, w = tensors(2, ndim + 2)
    y = nn.conv_transpose(
        x, w, groups=groups, output_padding=extras, channel_last=layout.channel_last, **options
    )
    f = graphc.function([x, w], [y], mode)
    for _ in range(3):
        counts, window = rng.integers(2, 5, ndim), rng.integers(1, 4, ndim)
        size = [
            n * s if pad in SAME else (n - 1) * s + (k - 1) * d + 1 - np.sum(pad) + extra
            for n, k, extra, s, pad, d in zip(counts, window, extras, *options.values())
        ]
        image, filters = rng.normal(size=(2, 2 * groups, *counts)), rng.normal(size=(2 * groups, 1, *window))
        axes = naive.lines(size, window, **options)
        expected = naive.conv_all(np.zeros((2, groups, *size)), filters, image, axes, groups)[1]
        layout.check(f, [image, filters], [expected], axes)


@pytest.mark.parametrize("seed", range(3))
def test_deformable_convolution(seed, mode):
    rng = np.random.default_rng([4, seed])
    options, layout, groups, blocks = random_options(rng, 2), Layout(rng, 2), seed % 2 + 1, seed + 1
    del options["ceil_mode"]
    inputs = tensors(4, 4)
    y = nn.deformable_conv(
        *inputs, groups=groups, deformable_groups=blocks, channel_last=layout.channel_last, **options
    )
    f = graphc.function(inputs, [y], mode)
    for _ in range(2):
        window = rng.integers(1, 3, 2)
        axes = naive.lines(rng.integers(4, 7, 2), window, **options)
        image, filters = (
            rng.normal(size=(2, 6, *[a.n for a in axes])),
            rng.normal(size=(2, 6 // groups, *window)),
        )
        offset, mask = (
            rng.normal(0, 2, (2, k * blocks * window.prod(), *[a.m for a in axes])) for k in (2, 1)
        )
        offset.flat[:3] = 1e30, -1e30, -1
        arguments = image, filters, offset, mask
        layout.check(f, arguments, [naive.deformable_conv(*arguments, axes, groups, blocks)], axes)


@pytest.mark.parametrize("overlapping", [False, True])
def test_fractional_max_pooling(overlapping, mode):
    rng = np.random.default_rng([5, overlapping])
    (x, gy), sequences, layout = tensors(2, 4), T.lvectors(2), Layout(rng, 2)
    y = nn.fractional_max_pool(x, *sequences, overlapping=overlapping, channel_last=layout.channel_last)[0]
    f = graphc.function([x, *sequences, gy], [y, graphc.Lop(y, x, gy)], mode)
    for _ in range(10):
        rows, cols = (np.cumsum([0, *rng.integers(1, 4, rng.integers(1, 5))]) for _ in range(2))
        image = rng.integers(0, 3, (2, 2, rows[-1], cols[-1] + rng.integers(2))).astype("float64")
        weights = rng.normal(size=(2, 2, len(rows) - 1, len(cols) - 1))
        expected = naive.fractional_max_pool(image, rows, cols, overlapping, weights)
        layout.check(f, [image, rows, cols, weights], expected, (rows, cols))


@pytest.mark.parametrize("border", ["valid", "ignore_borders", "half", "full", "wrap_centered"])
def test_neighbours(border, mode, rng):
    x, g, window, step = T.dtensor4(), T.dmatrix(), *T.lvectors(2)
    y = images2neibs(x, window, step, border)
    f = graphc.function([x, g, window, step], [y, graphc.Lop(y, x, g)], mode)
    for _ in range(10):
        taps, steps = rng.integers(1, 5, (2, 2))
        taps |= border == "wrap_centered"
        pad = {"half": taps // 2, "full": taps - 1}.get(border, 0)
        extents = taps - 2 * pad + steps * rng.integers(3, 6, 2)
        if border in ("ignore_borders", "wrap_centered"):
            extents = taps + rng.integers(-(border == "ignore_borders"), 5, 2)
        image = rng.normal(size=(2, 3, *extents))
        expected = naive.images2neibs(image, taps, steps, border)
        weights = rng.normal(size=expected.shape)
        value, gradient = f(image, weights, taps, steps)
        assert_allclose(value, expected, strict=True)
        assert_allclose(gradient.ravel(), [weights[expected == element].sum() for element in image.flat])
