"""A weight of exactly 0 in a loss or an interpolation masks its term, in the value and in the derivatives."""

import numpy as np
from graphc.tensor.nnet.abstract_conv import bilinear_upsampling
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.tensor import nnet

INF, NAN, LOG2 = np.inf, np.nan, np.log(2)


def with_derivatives(loss, inputs, mode):
    """The loss, its gradient in each input, and its change when all of the first input rises."""
    rise = graphc.Rop(loss, inputs[0], T.ones_like(inputs[0]))
    return graphc.function(inputs, [loss, *graphc.grad(loss.sum(), inputs), rise], mode)


def test_categorical_crossentropy_of_probabilities(mode):
    p, t = T.dmatrices(2)
    f = with_derivatives(nnet.categorical_crossentropy(p, t), [p, t], mode)
    loss, by_p, by_t, rise = f([[0, NAN, 0.5, 0.25]], [[0, 0, 1, 0]])
    assert_allclose([*loss, *rise], [LOG2, -2])
    assert_allclose([*by_p, *by_t], [[0, 0, -2, 0], [0, 0, LOG2, 2 * LOG2]])
    assert f([[0, 1]], [[1e-300, 1]])[0] == INF


def test_categorical_crossentropy_of_a_softmax_stays_stable(mode):
    z, t = T.dmatrices(2)
    f = with_derivatives(nnet.categorical_crossentropy(nnet.softmax(z), t), [z, t], mode)
    loss, by_z, by_t, _ = f([[-INF, 1, 1], [0, -2000, -INF]], [[0, 1, 0], [0, 1, 0]])
    # Only rewriting makes the value itself stable.
    assert_allclose(loss, [LOG2, 2000 if mode.linker == "c" else INF])
    assert_allclose(by_z, [[0, -0.5, 0.5], [1, -1, 0]])
    assert_allclose(by_t[0], [0, LOG2, LOG2])


def test_entropy_of_masked_logits_and_of_roots(mode):
    z = T.dmatrix()
    entropy = nnet.categorical_crossentropy(p := nnet.softmax(z), p)
    loss, slope, _ = with_derivatives(entropy, [z], mode)([[-INF, 0, np.log(3)]])
    terms = -np.array([0.25, 0.75]) * np.log([0.25, 0.75])
    assert_allclose(loss, terms.sum())
    assert_allclose(slope, [[0, *(terms - [0.25, 0.75] * loss)]])
    of_roots = nnet.categorical_crossentropy(T.sqrt(z), [[0, 1]])
    assert_allclose(with_derivatives(of_roots, [z], mode)([[0, 0.25]])[1], [[0, -2]])


def test_a_weight_of_zero_keeps_its_mixed_derivative(mode):
    p, t = T.dvectors(2)
    slope = graphc.grad(nnet.categorical_crossentropy(p, t), p)
    assert_allclose(graphc.function([p, t], graphc.grad(slope.sum(), t), mode)([0.5, 0.25], [0, 1]), [-2, -4])


def test_binary_crossentropy(mode):
    p, t = T.dvectors(2)
    loss, by_p, by_t, rise = with_derivatives(nnet.binary_crossentropy(p, t), [p, t], mode)(
        [0, 1, 0.25, 0], [0, 1, 0, 1]
    )
    assert_allclose(loss, [0, 0, -np.log(0.75), INF])
    assert_allclose([by_p, rise], [[1, -1, 4 / 3, -INF]] * 2)
    assert_allclose(by_t[2], np.log(3))


def test_binary_crossentropy_of_logits(mode):
    z, t = T.dvectors(2)
    values = [-INF, INF, -INF, 900, 2], [0, 1, 1, 0, 0]
    direct = with_derivatives(nnet.sigmoid_binary_crossentropy(z, t), [z, t], mode)(*values)
    composed = with_derivatives(nnet.binary_crossentropy(nnet.sigmoid(z), t), [z, t], mode)(*values)
    for loss, by_z, by_t, rise in (direct, composed):
        assert_allclose(loss[[0, 1, 2, 4]], [0, 0, INF, np.logaddexp(0, 2)])
        assert_allclose([by_z, rise], [[0, 0, -1, 1, 1 / (1 + np.exp(-2))]] * 2)
        assert_allclose(by_t[4], -2)
    assert direct[0][3] == 900 and (composed[0][3] == 900 or mode.linker != "c")


def test_relu_with_a_slope_of_zero(mode):
    x, alpha = T.dvectors(2)
    y, by_x, by_alpha, _ = with_derivatives(nnet.relu(x, alpha), [x, alpha], mode)(
        [-INF, -INF, INF, -2, NAN], [0, 0.5, 0, 0, 0]
    )
    assert_array_equal([y, by_x], [[0, -INF, INF, 0, NAN], [0, 0.5, 1, 0, NAN]])
    assert by_alpha[3] == -2


def test_linear_resize(mode):
    x, g = T.dvectors(2)
    y = nn.resize(x, (5,), align_corners=True)
    f = graphc.function([x, g], [y, graphc.Lop(y, x, g)], mode)
    for bad in (NAN, INF):
        found, back = f([0, 1, bad], [bad, 0, 1, 0, 1])
        assert_array_equal(found, [0, 0.5, 1, bad, bad])
        assert_array_equal(back, [bad, 1, 1])


def test_bilinear_upsampling(mode):
    x = T.dtensor4()
    f = graphc.function([x], bilinear_upsampling(x, 2)[0, 0], mode)
    for bad in (NAN, INF):
        assert_array_equal(
            f([[[[0, 1, bad], [0, 1, 2]]]])[:, :4], [[0, 0.5, 1, bad]] * 2 + [[0, 0.5, 1, 1.5]] * 2
        )


def test_deformable_convolution_at_whole_offsets_and_under_a_mask(mode):
    x, mask = T.dtensor4(), T.dtensor4()
    y = nn.deformable_conv(x, np.ones((1, 1, 1, 1)), np.zeros((1, 2, 2, 2)), mask)
    f = graphc.function([x, mask], [y, graphc.grad(y.sum(), x)], mode)
    found, gradient = f([[[[1, INF], [3, NAN]]]], [[[[1, 1], [2, 0]]]])
    assert_array_equal([found[0, 0], gradient[0, 0]], [[[1, INF], [6, 0]], [[1, 1], [2, 0]]])


def test_linspace(mode):
    a, b = T.dscalars(2)
    points = T.linspace(a, b, 5)
    f = graphc.function([a, b], [points, T.stack(graphc.grad(points[1], [a, b]))], mode)
    assert_array_equal(f(1, INF)[0], [1, INF, INF, INF, INF])
    assert_array_equal(f(NAN, 2)[0], [NAN, NAN, NAN, NAN, 2])
    found, slopes = f(-1.6e308, 1.6e308)
    assert_allclose([*found, *slopes], [-1.6e308, -8e307, 0, 8e307, 1.6e308, 0.75, 0.25])
