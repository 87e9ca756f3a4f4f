import numpy as np
from graphc.tensor.nnet.abstract_conv import bilinear_upsampling
from graphc.tensor.nnet.neighbours import images2neibs

import graphc.tensor as T
from graphc import nn
from graphc.tensor.signal import pool as theano_pool
from tests.cases import Case, floats, integers
from tests.ops.windows import naive

THEANO_MODES = ["max", "sum", "average_inc_pad", "average_exc_pad"]


def squared(y):
    """A nonlinear reader, without which the higher derivatives would be zero."""
    return y * y


def theano_pooling(name, mode, shape, ws, stride, pad, ignore_border, also=()):
    def build(x):
        return squared(theano_pool.Pool(ignore_border, mode, len(ws))(squared(x), ws, stride, pad))

    def reference(x):
        return (
            naive.pool(x * x, naive.lines(x.shape, ws, stride, pad, ceil_mode=not ignore_border), mode) ** 2
        )

    return Case(name, build, [floats(*shape)], reference, also=[[floats(*other)] for other in also], order=3)


def pooling(name, mode, shape, window, stride, also=(), channel_last=False, ties="first", **options):
    def build(x):
        y = nn.pool(squared(x), window, stride, mode=mode, channel_last=channel_last, ties=ties, **options)
        return squared(y)

    def reference(x):
        x = np.moveaxis(x, -1, 0) if channel_last else x
        y = naive.pool(x * x, naive.lines(x.shape, window, stride, **options), mode) ** 2
        return np.moveaxis(y, 0, -1) if channel_last else y

    return Case(name, build, [floats(*shape)], reference, also=[[floats(*other)] for other in also], order=3)


def pool_all_modes(x):
    return [theano_pool.pool_2d(x, (2, 3), False, (2, 2), mode=mode) for mode in THEANO_MODES]


def naive_all_modes(x):
    axes = naive.lines(x.shape, (2, 3), (2, 2), ceil_mode=True)
    return [naive.pool(x.astype("float64"), axes, mode).astype(x.dtype) for mode in THEANO_MODES]


CONV = {"stride": (2, 1), "pad": [(1, 2), "same_upper"], "dilation": (1, 2)}


def naive_conv(x, w, gy=None):
    axes = naive.lines(x.shape, w.shape[2:], **CONV)
    return naive.conv_all(x, w, np.zeros(naive.conv_shape(x, w, axes)) if gy is None else gy, axes, groups=2)


def naive_conv2d(x, w):
    axes = naive.lines(x.shape, w.shape[2:], (1, 2), [k - 1 for k in w.shape[2:]])
    return naive.conv(x, w[..., ::-1, ::-1], axes)


def naive_transpose(x, w, bias):
    image = np.zeros((len(x), 2 * w.shape[1], 3 * x.shape[2] + w.shape[2] - 2))
    return (
        naive.conv_all(image, w, x, naive.lines(image.shape, w.shape[2:], 3, [(1, 0)]), 2)[1] + bias[:, None]
    )


def neighbours(mode, window, step):
    return Case(
        f"images2neibs_{mode}",
        lambda x: squared(images2neibs(x, window, step, mode)),
        [floats(2, 2, 5, 4)],
        lambda x: naive.images2neibs(x, window, step, mode) ** 2,
        order=3,
    )


CASES = [
    theano_pooling("max", "max", (2, 7, 8), (3, 3), (2, 2), (1, 1), True, also=[(1, 1, 1), (0, 4, 4)]),
    theano_pooling("max_border", "max", (2, 9), (5,), (2,), (0,), False, also=[(1, 2), (3, 0)]),
    theano_pooling("sum_3d", "sum", (4, 5, 3), (2, 3, 1), (2, 1, 2), (0, 0, 0), True, also=[(1, 2, 3)]),
    theano_pooling("average_inc_pad", "average_inc_pad", (5, 6), (3, 2), (2, 3), (0, 0), False),
    theano_pooling("average_exc_pad", "average_exc_pad", (5, 6), (3, 2), (2, 1), (2, 1), True),
    pooling(
        "first_max", "max", (2, 7, 6, 3), (2, 2), (1, 2), channel_last=True, pad="same_upper", dilation=(2, 1)
    ),
    pooling("average_full", "average_full", (2, 7), (3,), (2,), pad=[(1, 0)], ceil_mode="all_starts"),
    Case(
        "pool_float32",
        pool_all_modes,
        [floats(2, 5, 6, dtype="float32")],
        naive_all_modes,
        dtype="float32",
        order=0,
    ),
    Case("pool_int16", pool_all_modes, [integers(2, 5, 6, dtype="int16")], naive_all_modes, dtype="int16"),
    Case(
        "pool_ties",
        lambda x: [nn.pool(x, (3,), 1, ties=ties) for ties in ("first", "all")],
        [integers(3, 9, low=0, high=2, dtype="float64")],
        lambda x: [naive.pool(x, naive.lines(x.shape, (3,), 1), "max")] * 2,
        smooth=False,
    ),
    Case(
        "max_unpool",
        lambda y, x: squared(nn.max_unpool(y, x, (3, 2), (1, 2), (1, 0))),
        [floats(2, 5, 3), floats(2, 5, 6)],
        lambda y, x: naive.max_unpool(y, x, naive.lines(x.shape, (3, 2), (1, 2), (1, 0))) ** 2,
        order=3,
    ),
    Case(
        "unpool",
        lambda x: squared(nn.unpool(x, (2, 3), channel_last=True)),
        [floats(2, 3, 2, 4)],
        lambda x: x.repeat(2, axis=1).repeat(3, axis=2) ** 2,
        also=[[floats(1, 0, 2, 1)]],
        order=3,
    ),
    Case(
        "conv",
        lambda x, w: squared(nn.conv(x, w, groups=2, **CONV)),
        [floats(2, 4, 5, 4), floats(6, 2, 3, 2)],
        lambda x, w: naive_conv(x, w)[0] ** 2,
        also=[[floats(0, 2, 3, 3), floats(2, 1, 1, 3)], [floats(2, 0, 3, 3), floats(2, 0, 2, 2)]],
        order=3,
    ),
    Case(
        "conv_gradients",
        lambda x, w, gy: [
            nn.conv_input_grad(gy, w, x.shape[2:], groups=2, **CONV),
            nn.conv_filter_grad(x, gy, w.shape[2:], groups=2, **CONV),
        ],
        [floats(2, 4, 5, 4), floats(6, 2, 3, 2), floats(2, 6, 3, 4)],
        lambda x, w, gy: naive_conv(x, w, gy)[1:],
        order=3,
    ),
    Case(
        "conv_transpose",
        lambda x, w, bias: nn.conv_transpose(x, w, bias, stride=3, pad=[(1, 0)], groups=2, output_padding=2),
        [floats(2, 4, 5), floats(4, 3, 2), floats(6)],
        naive_transpose,
        order=3,
    ),
    Case(
        "conv2d",
        lambda x, w: T.nnet.conv2d(x, w, border_mode="full", subsample=(1, 2)),
        [floats(2, 3, 4, 5, dtype="float32"), floats(2, 3, 2, 3, dtype="float32")],
        naive_conv2d,
        dtype="float32",
    ),
    Case(
        "fractional_max_pool",
        lambda x, rows, cols: squared(nn.fractional_max_pool(x, rows, cols, overlapping=True)[0]),
        [floats(2, 7, 6), np.array([0, 2, 3, 7]), np.array([0, 1, 4, 6])],
        lambda x, rows, cols: naive.fractional_max_pool(x, rows, cols, True)[0] ** 2,
        order=3,
    ),
    Case(
        "deformable_conv",
        lambda x, w, offset, mask: nn.deformable_conv(x, w, offset, mask, pad=(1, 0), deformable_groups=2),
        [floats(2, 2, 2, 4), floats(3, 2, 2, 3), floats(2, 24, 3, 2), floats(2, 12, 3, 2)],
        lambda x, w, *fields: naive.deformable_conv(
            x, w, *fields, naive.lines(x.shape, (2, 3), 1, (1, 0)), 1, 2
        ),
        order=3,
    ),
    neighbours("half", (3, 2), (2, 1)),
    neighbours("wrap_centered", (5, 3), (2, 3)),
    Case(
        "bilinear_upsampling",
        lambda x: bilinear_upsampling(x, frac_ratio=((4, 1), (6, 4))),
        [floats(2, 2, 3, 5)],
        lambda x: naive.bilinear_upsampling(x, (4, 3), (1, 2)),
        also=[[floats(1, 1, 1, 1)]],
        order=3,
    ),
]
