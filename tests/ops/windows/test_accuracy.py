"""Each result depends on its own window alone, and on all of it. Errors are judged element by element."""

import math

import numpy as np
import pytest
from graphc.tensor.nnet.neighbours import images2neibs

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.compile import FAST_COMPILE, FAST_RUN
from graphc.config import change_flags, config
from graphc.onnx import to_onnx
from tests.formats.onnx.test_export import session
from tests.ops.windows import naive

MODES = {"numpy": FAST_COMPILE, "native": FAST_RUN, "emulator": FAST_RUN.including("gpuarray")}


def compiled(backend, inputs, outputs):
    if backend == "onnx":
        return session(to_onnx(inputs, outputs))
    with change_flags({"cuda.emulate": True}):
        return graphc.function(inputs, outputs, MODES[backend], on_unused_input="ignore")


def tensors(count, ndim, dtype):
    return [T.TensorType(dtype, [False] * ndim)() for _ in range(count)]


def spoiled(array, rng):
    """`array` with NaN, infinities and a huge number at a few places, half of them on a border."""
    array = array.copy()
    for value in (np.nan, np.inf, -np.inf, 1e20) if array.size else ():
        place = [rng.choice([0, n - 1]) if rng.random() < 0.5 else rng.integers(n) for n in array.shape]
        array[*place] = value
    return array


def assert_accurate(found, expected, magnitudes, rounding_errors=32):
    """The same NaN and infinities, and elsewhere an error that is small beside the element's own terms."""
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.where(np.isfinite(found), 0, found), np.where(is_finite, 0, expected))
    bounds = rounding_errors * np.finfo(found.dtype).eps * magnitudes[is_finite]
    assert (abs(found[is_finite] - expected[is_finite]) <= bounds).all()


@np.errstate(invalid="ignore")
def padded_conv(x, w, g, axes, groups):
    """In float64: the convolution of an image that is really padded, and its two gradients."""
    widths = [(max(a.low, 0), max((a.m - 1) * a.s + (a.k - 1) * a.d + 1 - a.low - a.n, 0)) for a in axes]
    x, w, g = (array.astype("float64") for array in (np.pad(x, [(0, 0), (0, 0), *widths]), w, g))
    y, gx, gw = np.zeros(g.shape), np.zeros(x.shape), np.zeros(w.shape)
    rows, depth = len(w) // groups, w.shape[1]
    for group, *tap in np.ndindex(groups, *w.shape[2:]):
        starts = [max(-a.low, 0) + j * a.d for a, j in zip(axes, tap)]
        channels, outputs = (slice(group * n, (group + 1) * n) for n in (depth, rows))
        read = (slice(None), channels, *[slice(i, i + a.m * a.s, a.s) for i, a in zip(starts, axes)])
        y[:, outputs] += np.einsum("nc...,oc->no...", x[read], w[outputs, :, *tap])
        gx[read] += np.einsum("no...,oc->nc...", g[:, outputs], w[outputs, :, *tap])
        gw[outputs, :, *tap] = np.einsum("nc...,no...->oc...", x[read], g[:, outputs]).sum(
            tuple(range(2, x.ndim))
        )
    return y, gx[..., *[slice(low, low + a.n) for (low, _), a in zip(widths, axes)]], gw


def all_three(backend, dtype, ndim, channel_last=False, **options):
    """A function of `x`, `w` and `g`, with their channels first, for the convolution and its gradients."""
    inputs = tensors(3, ndim + 2, dtype)
    x, w, g = (v.transpose(0, *range(2, ndim + 2), 1) for v in inputs) if channel_last else inputs
    y = nn.conv(x, w, channel_last=channel_last, **options)
    outputs = [y, *graphc.Lop(y, [x, w], g)]
    return compiled(
        backend,
        inputs,
        [v.transpose(0, ndim + 1, *range(1, ndim + 1)) for v in outputs] if channel_last else outputs,
    )


def check_convolution(f, rng, dtype, sizes, groups=1, channel_last=False, **options):
    batch, inputs, outputs, image, window = sizes
    axes = naive.lines(image, window, **{"stride": 1, **options}, pooling=False)
    shapes = (batch, inputs * groups, *image), (outputs * groups, inputs, *window)
    clean = [
        rng.normal(size=s).astype(dtype) for s in (*shapes, (batch, outputs * groups, *[a.m for a in axes]))
    ]
    for operand in range(3):
        arrays = [spoiled(array, rng) if i == operand else array for i, array in enumerate(clean)]
        expected, magnitudes = (padded_conv(*a, axes, groups) for a in (arrays, map(abs, arrays)))
        for results in zip(f(*arrays), expected, magnitudes, strict=True):
            assert_accurate(*results)


#: Options, and sizes for them: images, channels in and out of a group, an image and a window. They reach
#: plain and sliding tiles, lines, groups that share vectors, several boxes, and windows of only padding.
CONVOLUTIONS = [
    ({"pad": 1}, [(2, 20, 35, (5, 23), (3, 3)), (2, 70, 3, (4, 40), (3, 2)), (3, 5, 18, (1, 1), (3, 3))]),
    ({"pad": 2, "groups": 19}, [(2, 1, 1, (9, 20), (3, 5)), (1, 2, 1, (0, 3), (2, 2))]),
    ({"pad": [(3, 0), (1, 2)], "stride": [2, 3], "groups": 2}, [(2, 17, 18, (7, 30), (2, 7))]),
    ({"pad": "same_center", "dilation": [3, 2], "channel_last": True}, [(2, 4, 9, (6, 21), (3, 2))]),
    ({"pad": [4], "stride": 2, "ceil_mode": True}, [(2, 3, 17, (1500,), (7,)), (1, 2, 9, (40,), (600,))]),
    ({"pad": 1, "stride": [1, 2, 1]}, [(2, 3, 10, (2, 5, 14), (3, 3, 4))]),
]


@pytest.mark.parametrize("backend", [*MODES, "onnx"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("options", "all_sizes"), CONVOLUTIONS, ids=[str(row[0]) for row in CONVOLUTIONS])
def test_a_convolution_is_that_of_the_padded_image(options, all_sizes, dtype, backend, rng):
    f = all_three(backend, dtype, len(all_sizes[0][3]), **options)
    for sizes in all_sizes:
        check_convolution(f, rng, dtype, sizes, **options)


@pytest.mark.parametrize("cflags", ["", "-DGC_VECTOR_BYTES=64", "-DGC_VECTOR_BYTES=32"])
def test_tiles_of_every_shape_agree_on_equal_windows(cflags, rng):
    all_three("native", "float32", 2)  # The runtime is built with the usual flags.
    with change_flags(cflags=f"{config.cflags} {cflags}".strip()):
        f = all_three("native", "float32", 2)
    for taps in range(1, 9):
        outputs, width = rng.integers(1, 70), taps + rng.integers(7, 40)
        check_convolution(f, rng, "float32", (2, 11, outputs, (3, width), (2, taps)))
        x = np.broadcast_to(rng.normal(size=(90, 1, 1)).astype("float32"), (2, 90, 3, width))
        w = rng.normal(size=(outputs, 90, 2, taps)).astype("float32")
        y = f(x, w, np.zeros((2, outputs, 2, width - taps + 1), "float32"))[0]
        assert (y == y[:1, :, :1, :1]).all()


@pytest.mark.parametrize("backend", [*MODES, "onnx"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_transposed_convolution_puts_no_zeros_between_elements(dtype, backend):
    x, w = tensors(2, 3, dtype)
    f = compiled(backend, [x, w], [nn.conv_transpose(x, w, stride=3, pad=[(1, 0)], output_padding=1)])
    (y,) = f(np.array([[[1, 2]]], dtype), np.array([[[np.nan, np.inf]]], dtype))
    np.testing.assert_array_equal(y, [[[np.inf, 0, np.nan, np.inf, 0]]])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("store", [graphc.shared, T.constant])
def test_exported_weights_meet_the_padding(store, dtype):
    x, w = T.tensor4(dtype=dtype), np.ones((16, 16, 3, 3), dtype)
    w[0, 0, 2, 2] = np.inf
    f = compiled("onnx", [x], [nn.conv(x, store(w)[:, :, ::-1, ::-1], pad=1)])
    (y,) = f(np.ones((1, 16, 2, 2), dtype))
    np.testing.assert_array_equal(y[0, :2], [[[np.nan, np.nan], [np.nan, np.inf]], [[64, 64], [64, 64]]])


def one_large_term(shape):
    """A sum of ones in which each part of some hundred terms is lost beside the first, in float32."""
    terms = np.ones(shape, "float32")
    terms.flat[0] = 2.0**34
    return terms


@pytest.mark.parametrize("backend", MODES)
@pytest.mark.parametrize("shape", [(2**21, 1, 1), (1, 1, 2**23), (2**11, 1, 2**12)], ids=str)
def test_a_long_filter_gradient_keeps_small_terms(shape, backend):
    x, g = tensors(2, 3, "float32")
    f = compiled(backend, [x, g], [nn.conv_filter_grad(x, g, [1])])
    (found,) = f(one_large_term(shape), np.ones(shape, "float32"))
    # No more are lost than share a block with the large one.
    assert abs(found.item() - (2**34 + math.prod(shape))) <= 2**14


@pytest.mark.parametrize("backend", MODES)
@pytest.mark.parametrize("groups", [1, 9])
def test_long_sums_of_convolutions_are_exact_for_integers(groups, backend, rng):
    sizes = {"gw": (70, 2, 3, 300, 2), "y": (2, 3000, 2, 9, 7), "gx": (2, 2, 17000, 3, 2)}
    f = all_three(backend, "float32", 1, pad=1, groups=groups)
    for batch, inputs, outputs, extent, taps in sizes.values():
        axes = naive.lines([extent], [taps], 1, pad=1)
        shapes = (batch, inputs * groups, extent), (outputs * groups, inputs, taps)
        shapes += ((batch, outputs * groups, axes[0].m),)
        arrays = [rng.integers(-3, 4, shape).astype("float32") for shape in shapes]
        for found, expected in zip(f(*arrays), padded_conv(*arrays, axes, groups)):
            np.testing.assert_array_equal(found, expected)


POOLINGS = [
    ((3, 3), {"stride": 2, "pad": 1}),
    ((2, 3), {"stride": [3, 1], "dilation": [1, 3], "ceil_mode": True}),
    ((2, 20), {"stride": [1, 3], "pad": [0, (5, 9)]}),
]


@pytest.mark.parametrize("backend", MODES)
@pytest.mark.parametrize(("window", "options"), POOLINGS, ids=str)
@np.errstate(invalid="ignore")
def test_an_element_reaches_only_the_poolings_that_hold_it(window, options, backend, rng):
    modes, (x, g, dx) = ["max", "sum", "average_exc_pad"], tensors(3, 3, "float32")
    ys = [nn.pool(x, window, mode=mode, **options) for mode in modes]
    derivatives = [d for y in ys for d in (graphc.Lop(y, x, g), graphc.Rop(y, x, dx))]
    values, slopes = compiled(backend, [x], ys), compiled(backend, [x, g, dx], derivatives)
    image = rng.normal(size=(2, 7, 37)).astype("float32")
    axes = naive.lines(image.shape, window, **options)
    wild = spoiled(image, rng)
    weights = spoiled(rng.normal(size=(2, *[axis.m for axis in axes])).astype("float32"), rng)
    found = iter(slopes(image, weights, wild))
    for mode, value in zip(modes, values(wild)):
        assert_accurate(value, *[naive.pool(a.astype("float64"), axes, mode) for a in (wild, abs(wild))])
        expected = naive.pool_derivatives(image, weights, wild, axes, mode)
        for pair in zip(expected, naive.pool_derivatives(image, abs(weights), abs(wild), axes, mode)):
            assert_accurate(next(found), *pair)


@pytest.mark.parametrize("backend", MODES)
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_long_window_keeps_small_terms(is_symbolic, backend):
    length, (x, g) = 2**16, tensors(2, 1, "float32")
    terms = np.ones(length, "float32")
    terms[[0, -1]] = 2.0**25
    window = [x.shape[0] if is_symbolic else length]
    outputs = [nn.pool(x, window, mode="sum"), nn.pool(x, window, mode="average_full") * length]
    outputs.append(graphc.Rop(nn.pool(g, window, ties="all"), g, x))
    # All windows hold the one pixel.
    outputs.append(graphc.Lop(nn.pool(g[:1], window, 1, length - 1, "sum"), g, x)[:1])
    for found in compiled(backend, [x, g], outputs)(terms, 0 * terms):
        np.testing.assert_allclose(found, [terms.sum(dtype="float64")], 1e-6)


@pytest.mark.parametrize("backend", MODES)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_many_neighbourhoods_add_up_in_one_pixel(dtype, backend):
    x, g = T.tensor4(dtype=dtype), T.matrix(dtype=dtype)
    f = compiled(backend, [x, g], [graphc.Lop(images2neibs(x, (1, 999), (1, 1), "full"), x, g)])
    weights = np.ones((999, 999), dtype)
    weights[[0, -1]] = 4 / np.finfo(dtype).eps
    (found,) = f(np.zeros((1, 1, 1, 1), dtype), weights)
    np.testing.assert_allclose(found.item(), weights[:, 0].sum(dtype="float64"), np.finfo(dtype).eps)


@pytest.mark.parametrize("backend", MODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_average_fits_where_its_sum_does_not(dtype, backend):
    x, limits = T.vector(dtype=dtype), np.finfo(dtype)
    f = compiled(backend, [x], [nn.pool(x, [taps], mode="average_full") for taps in (4, x.shape[0] // 4)])
    values = np.array([limits.max, -limits.max / 2, limits.smallest_subnormal, np.inf], dtype)
    np.testing.assert_array_equal(f(values.repeat(4)), [values] * 2)
