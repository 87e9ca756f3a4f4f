"""Static extents propagate, and geometry that cannot work is refused with its numbers."""

import numpy as np
import pytest
from graphc.tensor.nnet.neighbours import images2neibs, neibs2images

import graphc
import graphc.tensor as T
from graphc import nn


def typed(*shape, dtype="float32"):
    return T.TensorType(dtype, shape=shape)()


STATIC = [
    (lambda: nn.pool(typed(None, None, 9, None), (3, 3), 2, 1), (None, None, 5, None)),
    (lambda: nn.pool(typed(None, 9, 8, 5), (2, 2), pad="same_upper", channel_last=True), (None, 5, 4, 5)),
    (lambda: nn.pool(typed(7), (2,), 2, (0, 1)), (4,)),
    (lambda: nn.max_unpool(typed(None, None), typed(3, 8), (2,)), (3, 8)),
    (lambda: nn.unpool(typed(None, 4, None, 3), (2, 3), channel_last=True), (None, 8, None, 3)),
    (
        lambda: nn.fractional_max_pool(typed(2, None, 9, 9), [0, 4, 9], typed(5, dtype="int32"))[0],
        (2, None, 2, 4),
    ),
    (
        lambda: nn.conv(typed(None, None, 9, 9), typed(6, None, 3, None), typed(None), stride=2),
        (None, 6, 4, None),
    ),
    (
        lambda: nn.conv(typed(2, 9, None), typed(None, None, None), pad="same_lower", channel_last=True),
        (2, 9, None),
    ),
    (lambda: nn.conv_input_grad(typed(2, 4, None), typed(4, 3, 2), (7,), groups=2), (2, 6, 7)),
    (lambda: nn.conv_filter_grad(typed(None, 6, 7), typed(None, 4, 6), (2,), groups=2), (4, 3, 2)),
    (
        lambda: nn.conv_transpose(typed(None, 4, 5, None), typed(4, 3, 3, 3), stride=2, pad=1),
        (None, 3, 9, None),
    ),
    (
        lambda: nn.deformable_conv(typed(2, None, 6, 7), typed(5, None, 3, 3), typed(*[None] * 4)),
        (2, 5, 4, 5),
    ),
    (lambda: images2neibs(typed(2, 3, 4, 6), (2, 3)), (24, 6)),
    (lambda: T.nnet.conv2d(T.ftensor4(), T.ftensor4(), (None, 3, 8, 8), (5, 3, 3, 3)), (None, 5, 6, 6)),
]


@pytest.mark.parametrize(("build", "shape"), STATIC)
def test_static_extents_propagate(build, shape):
    assert build().type == T.TensorType("float32", shape=shape)


IMPOSSIBLE = [
    (
        lambda x: nn.pool(x, (3,), dilation=2),
        [(2, 4)],
        "spans 5 does not fit into spatial axis 0, of extent 4",
    ),
    (lambda y, x: nn.max_unpool(y, x, (2,)), [(2, 3), (2, 4)], r"shape \(2, 2\), but it has \(2, 3\)"),
    (
        lambda x, w: nn.conv(x, w, pad=(0, 1)),
        [(1, 2, 5, 2), (3, 2, 2, 5)],
        r"extent 2 with the padding \(1, 1\)",
    ),
    (nn.conv, [(1, 2, 5), (3, 4, 2)], r"2 channels, but filters of shape \(3, 4, 2\)"),
    (nn.conv, [(1, 2, 5), (3, 2, 0)], "window must be at least 1"),
    (nn.conv, [(1, 2, 5), (3, 2, 2), (4,)], "3.*4"),
    (lambda x, w: nn.conv(x, w, groups=2), [(1, 5, 5), (4, 2, 2)], "2 groups do not divide the 5 input"),
    (lambda x, w: nn.conv(x, w, groups=2), [(1, 4, 5), (3, 2, 2)], "2 groups do not divide the 3 output"),
    (lambda g, w: nn.conv_input_grad(g, w, (7,)), [(1, 3, 5), (3, 2, 2)], r"the gradient has \(1, 3, 5\)"),
    (lambda x, g: nn.conv_filter_grad(x, g, (2,)), [(2, 2, 5), (3, 2, 4)], r"the gradient has \(3, 2, 4\)"),
    (lambda x, w: nn.conv_transpose(x, w, pad=3), [(1, 2, 2), (2, 2, 2)], r"negative extents \(-3,\)"),
    (
        nn.deformable_conv,
        [(1, 2, 4, 4), (3, 2, 2, 2), (1, 8, 4, 4)],
        r"offset must have the shape \(1, 8, 3, 3\)",
    ),
    (
        lambda *a: nn.deformable_conv(*a, deformable_groups=2),
        [(1, 3, 2, 2), (3, 3, 1, 1), (1, 4, 2, 2)],
        "divide the 3",
    ),
    (lambda x: images2neibs(x, (2, 2)), [(1, 1, 3, 4)], r"do not end with the image \(3, 4\)"),
    (lambda x: images2neibs(x, (5, 3), mode="wrap_centered"), [(1, 1, 3, 4)], "fit into the image"),
    (lambda x: neibs2images(x, (2, 2), (1, 1, 4, 4)), [(3, 4)], r"shape \(4, 4\), not \(3, 4\)"),
    (lambda x, w: T.nnet.conv2d(x, w, (1, None, 5, 5)), [(1, 2, 4, 5), (1, 2, 2, 2)], "5, 5"),
    (T.nnet.conv2d, [(1, 1, 2, 5), (1, 1, 4, 2)], "spans 4 does not fit"),
]


@pytest.mark.parametrize(("build", "shapes", "message"), IMPOSSIBLE)
def test_impossible_geometry_is_refused_when_it_is_known(build, shapes, message, mode):
    with pytest.raises(ValueError, match=message):
        build(*[typed(*shape) for shape in shapes])
    inputs = [typed(*[None] * len(shape)) for shape in shapes]
    f = graphc.function(inputs, build(*inputs), mode)
    with pytest.raises(ValueError, match=message):
        f(*[np.ones(shape, "float32") for shape in shapes])


X, W = T.ftensor4(), T.ftensor4()
BAD_OPTIONS = [
    (ValueError, lambda: nn.pool(X, (2, 2), 0), "stride must be at least 1"),
    (ValueError, lambda: nn.pool(X, (2, 2), (1, 1, 1)), "each of 2 spatial axes"),
    (ValueError, lambda: nn.pool(X, (2, 2), pad="same"), "'same_upper'"),
    (ValueError, lambda: nn.pool(X, (2, 2), pad="same_upper", ceil_mode=True), "cannot go with a ceil_mode"),
    (ValueError, lambda: nn.pool(X, (2, 2), ceil_mode="up"), "'all_starts'"),
    (ValueError, lambda: nn.pool(X, (2, 2), ties="last"), "'first' or 'all'"),
    (ValueError, lambda: nn.pool(X, (2, 2), mode="mean"), "average_full"),
    (ValueError, lambda: nn.pool(X, ()), "at least one spatial axis"),
    (TypeError, lambda: nn.pool(X, 2), r"such as \(2, 2\)"),
    (TypeError, lambda: nn.pool(X, (2,) * 4, channel_last=True), "and then the channels"),
    (ValueError, lambda: nn.unpool(X, (2, -1)), "window must be at least 1"),
    (ValueError, lambda: nn.conv(X, W, stride=0), "stride must be at least 1"),
    (ValueError, lambda: nn.conv(X, W, dilation=(1, 0)), "dilation must be at least 1"),
    (ValueError, lambda: nn.conv(X, W, pad=[(1, 2, 3), 0]), r"\(low, high\) pair"),
    (ValueError, lambda: nn.conv(X, W, pad=-1), "at least 0"),
    (ValueError, lambda: nn.conv(X, W, groups=0), "groups must be at least 1"),
    (TypeError, lambda: nn.conv(X, W, stride=1.5), "constant integer"),
    (TypeError, lambda: nn.conv(X, W, W), "bias must be a vector"),
    (TypeError, lambda: nn.conv(X[0, 0], W), "needs channels"),
    (ValueError, lambda: nn.conv_transpose(X, W, stride=2, output_padding=2), "less than the stride"),
    (ValueError, lambda: nn.conv_transpose(X, W, stride=2, pad="same_upper", output_padding=1), "cannot go"),
    (ValueError, lambda: T.nnet.conv2d(X, W, border_mode="same"), "'half'"),
    (TypeError, lambda: T.nnet.conv2d(X[0], W), "must have 4 axes"),
    (TypeError, lambda: T.nnet.conv2d(X, W, stride=2), "does not support the argument stride"),
    (TypeError, lambda: T.nnet.conv2d(X, W, unshared=True), "must have 6 axes"),
]


@pytest.mark.parametrize(("error", "build", "message"), BAD_OPTIONS)
def test_bad_options_are_refused(error, build, message):
    with pytest.raises(error, match=message):
        build()


def test_bad_pooling_sequences_are_refused(mode):
    x, rows = T.dmatrix(), T.lvector()
    f = graphc.function([x, rows], nn.fractional_max_pool(x, rows, [0, 2])[0], mode)
    for sequence in [], [0], [-1, 2], [0, 2, 2], [0, 3, 1], [0, 4, 6], [-(2**63), 2**63 - 1], [0] * 50:
        with pytest.raises(ValueError, match="A pooling sequence"):
            f(np.ones((4, 2)), np.array(sequence, "int64"))
    assert f(np.arange(8.0).reshape(4, 2), [1, 2**63 - 1]).tolist() == [[7]]
