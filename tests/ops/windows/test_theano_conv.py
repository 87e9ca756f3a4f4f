"""Convolution with Theano's interface."""

import numpy as np
import pytest
from graphc.tensor.nnet.neighbours import images2neibs, neibs2images
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc.tensor.nnet import abstract_conv, conv2d, conv2d_transpose, conv3d, separable_conv2d
from tests.ops.windows import naive


def counting(*shape):
    return T.constant(np.arange(1.0, 1 + np.prod(shape)).reshape(shape))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("border", ["valid", "half", "full", 2, "pairs"])
def test_every_border_mode_with_its_gradients(border, ndim, mode):
    rng = np.random.default_rng([ndim, *str(border).encode()])
    stride, dilation, window = rng.integers(1, 3, ndim), rng.integers(1, 3, ndim), rng.integers(1, 4, ndim)
    flip, groups = bool(rng.integers(2)), int(rng.integers(1, 3))
    border = ((1, 2), 0, 1)[:ndim] if border == "pairs" else border
    spans = (window - 1) * dilation + 1
    axes = naive.lines(
        (6, 5, 5)[:ndim],
        window,
        stride,
        {"valid": 0, "half": spans // 2, "full": spans - 1}.get(border, border),
        dilation,
    )
    image, filters = rng.normal(size=(2, 2 * groups, *[a.n for a in axes])), rng.normal(size=(2, 2, *window))
    weights = rng.normal(size=naive.conv_shape(image, filters, axes))
    turned = (..., *[slice(None, None, -1 if flip else 1)] * ndim)
    y, gx, gw = naive.conv_all(image, filters[turned], weights, axes, groups)

    x, w, g = (T.TensorType("float64", [False] * (ndim + 2))() for _ in range(3))
    options = {
        "border_mode": border,
        "subsample": stride,
        "filter_flip": flip,
        "filter_dilation": dilation,
        "num_groups": groups,
    }
    result = (conv2d if ndim == 2 else conv3d)(x, w, **options)
    results = [
        result,
        *graphc.Lop(result, [x, w], g),
        getattr(abstract_conv, f"conv{ndim}d_grad_wrt_inputs")(g, w, (None, None, *x.shape[2:]), **options),
        getattr(abstract_conv, f"conv{ndim}d_grad_wrt_weights")(x, g, filters.shape, **options),
        getattr(abstract_conv, f"AbstractConv{ndim}d_gradInputs")(kshp=filters.shape, **options)(
            w, g, x.shape[2:]
        ),
        getattr(abstract_conv, f"AbstractConv{ndim}d_gradWeights")(image.shape, **options)(x, g, window),
    ]
    found = graphc.function([x, w, g], results, mode)(image, filters, weights)
    for value, expected in zip(found, [y, *[gx, gw[turned]] * 3], strict=True):
        assert_allclose(value, expected, atol=1e-12, strict=True)
    assert (
        abstract_conv.get_conv_output_shape(image.shape, filters.shape, border, stride, dilation) == y.shape
    )


def test_results_that_theano_gives(mode):
    pairs = [
        (conv2d([[[[1.0, 2, 3]]]], [[[[1.0, 10]]]]), [[[[12, 23]]]]),
        (conv2d(counting(1, 1, 4, 4), counting(1, 1, 2, 2), border_mode="half").shape, [1, 1, 5, 5]),
        (conv2d(counting(1, 1, 2, 2), counting(1, 1, 3, 3)), np.zeros((1, 1, 0, 0))),
        (
            T.nnet.conv.conv2d(
                counting(1, 1, 3, 4), counting(1, 1, 2, 2), None, None, "full", (2, 2), verbose=0
            ),
            [[[[1, 7, 8], [24, 76, 56]]]],
        ),
        (
            separable_conv2d(
                counting(1, 2, 3, 3), counting(4, 1, 2, 2), counting(1, 4, 1, 1), 2, subsample=(2, 1)
            ),
            [[[[4412, 4832]]]],
        ),
        (
            conv2d_transpose(
                counting(1, 1, 2, 2), counting(1, 2, 2, 2), (None, 2, 3, 4), input_dilation=(1, 2)
            )[0, 0],
            [[4, 3, 8, 6], [14, 10, 20, 14], [6, 3, 8, 4]],
        ),
        (
            abstract_conv.bilinear_upsampling(counting(1, 1, 1, 2), 4)[0, 0, 3],
            [1, 1, 1.25, 1.5, 1.75, 2, 2, 2],
        ),
        (abstract_conv.bilinear_kernel_1D(3, normalize=False), [1, 2, 3, 2, 1]),
        (abstract_conv.bilinear_kernel_2D(2), [[0.25, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 0.25]]),
        (images2neibs(counting(1, 1, 3, 4), (2, 2), mode="ignore_borders"), [[1, 2, 5, 6], [3, 4, 7, 8]]),
        (
            neibs2images(counting(2, 4), (2, 2), (1, 1, 3, 5), "ignore_borders")[0, 0],
            [[1, 2, 5, 6, 0], [3, 4, 7, 8, 0], [0] * 5],
        ),
    ]
    for value, (_, expected) in zip(graphc.function([], [y for y, _ in pairs], mode)(), pairs):
        assert_array_equal(value, expected)


def test_the_result_has_the_float_dtype_of_the_input(mode):
    f, d, i = T.ftensor4(), T.dtensor4(), T.itensor4()
    results = [conv2d(f, d), conv2d(d, f), conv2d(i, d), conv2d(i, i), graphc.grad(conv2d(f, d).sum(), d)]
    found = graphc.function([f, d, i], results, mode)([[[[3]]]], [[[[0.5]]]], [[[[40001]]]])
    assert [value.dtype.name for value in found[:4]] == ["float32", "float64", "float64", "int32"]
    assert [value.item() for value in found] == [1.5, 1.5, 20000.5, 40001**2, 3]


def test_a_declared_extent_of_one_does_not_broadcast():
    y = conv2d(T.tensor4(), T.tensor4(), (1, 1, None, 3), (1, 1, 2, 2))
    assert y.broadcastable == (False,) * 4


def test_output_shapes_may_be_unknown_or_symbolic():
    assert abstract_conv.get_conv_output_shape((None, 2, 5, None), (3, 2, 2, 2), "half", (2, 2)) == (
        None,
        3,
        3,
        None,
    )
    n = T.lscalar()
    assert (
        abstract_conv.get_conv_output_shape((1, 1, n, 4), (1, 1, 3, 3), "full", (2, 1))[2].eval({n: 7}) == 5
    )
