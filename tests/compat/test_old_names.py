"""The functions that exist only under the alias, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.signal
import scipy.special

from graphc.testing import assert_allclose


@pytest.fixture(autouse=True)
def on_numpy(theano):
    # They are all made of Ops that the Op checker runs on every backend.
    with theano.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.parametrize(("x_stack", "w_stack"), [((), ()), ((2,), ()), ((), (3,)), ((2,), (3,))])
def test_signal_convolution(T, rng, x_stack, w_stack):
    x, w = rng.normal(size=(*x_stack, 5, 6)), rng.normal(size=(*w_stack, 2, 3))
    expected = [[scipy.signal.convolve2d(a, b) for b in w.reshape(-1, 2, 3)] for a in x.reshape(-1, 5, 6)]
    found = T.signal.conv.conv2d(x, w, border_mode="full").eval()
    assert found.shape == (*x_stack, *w_stack, 6, 8)
    assert_allclose(np.reshape(expected, found.shape), found)


def test_other_convolutions(T, rng):
    x, w = rng.normal(size=(1, 4, 2, 5, 5)), rng.normal(size=(1, 2, 2, 3, 3))
    expected = sum(scipy.signal.convolve(x[0, :, c], w[0, :, c], "valid") for c in range(2))
    assert_allclose(expected, T.nnet.conv3d2d.conv3d(x, w).eval()[0, :, 0])
    expected = scipy.signal.correlate(x[0, 0], w[0, 0], "valid")
    assert_allclose(expected, T.nnet.corr.CorrMM()(x[:, 0], w[:, 0]).eval()[0])
    line, taps = np.array([[[1.0, 2, 3, 4]]]), np.array([[[1.0, 10]]])
    causal = T.nnet.abstract_conv.causal_conv1d(line, taps, taps.shape, filter_dilation=2)
    assert causal.eval().tolist() == [[[1, 2, 13, 24]]]
    assert T.nnet.abstract_conv.get_conv_shape_1axis(9, 3, "half", 2) == 5


def test_fused_softmaxes(T, rng):
    x, b, labels = rng.normal(size=(3, 4)), rng.normal(size=4), np.array([1, 0, 3])
    p = scipy.special.softmax(x + b, axis=1)
    losses, found, best = T.nnet.crossentropy_softmax_argmax_1hot_with_bias(x, b, labels)
    assert_allclose(-np.log(p[range(3), labels]), losses.eval())
    assert_allclose([p, p], [found.eval(), T.nnet.softmax_with_bias(x, b).eval()])
    assert best.eval().tolist() == p.argmax(1).tolist()


def test_hierarchical_softmax(T, rng):
    x, w1, b1, w2, b2 = (rng.normal(size=shape) for shape in [(2, 4), (4, 3), 3, (3, 4, 2), (3, 2)])
    within = scipy.special.softmax(np.einsum("bi,cio->bco", x, w2) + b2, axis=2)
    expected = (scipy.special.softmax(x @ w1 + b1, axis=1)[:, :, None] * within).reshape(2, 6)[:, :5]
    assert_allclose(expected, T.nnet.h_softmax(x, 2, 5, 3, 2, w1, b1, w2, b2).eval())
    picked = T.nnet.h_softmax(x, 2, 5, 3, 2, w1, b1, w2, b2, np.array([4, 1]))
    assert_allclose(expected[[0, 1], [4, 1]], picked.eval())


def test_confusion_matrix(T):
    counts, labels = T.nnet.confusion_matrix([5, 5, 2, 7], [5, 2, 2, 5])
    assert (counts.eval().tolist(), labels.eval().tolist()) == ([[1, 0, 0], [1, 1, 0], [0, 1, 0]], [2, 5, 7])


@pytest.mark.parametrize("options", [{}, {"rowvar": False}, {"bias": True}, {"ddof": 2}])
def test_covariance(T, rng, options):
    m, y = rng.normal(size=(2, 4, 5))
    assert_allclose(np.cov(m, y, **options), T.cov(m, y, **options).eval())
    assert_allclose(np.cov(m[0]), T.cov(m[0]).eval())


def test_ops_that_are_functions_here(theano, T):
    m = T.constant(np.arange(4.0).reshape(2, 2))
    assert T.nlinalg.AllocDiag()(T.nlinalg.ExtractDiag()(m)).eval().tolist() == [[0, 0], [0, 3]]
    assert T.extra_ops.CumsumOp(0)(m).eval().tolist() == [[0, 1], [2, 4]]
    assert T.Rebroadcast((0, True))(T.matrix()).broadcastable == (True, False)
    assert T.makeKeepDims(m, m.sum(1), 1).eval().tolist() == [[1], [5]]
    assert T.extract_constant(m.shape[0]) == 2 and T.AllocEmpty("int8")(2, 3).eval().shape == (2, 3)
    assert theano._asarray([1], "floatX").dtype == "float64"


def test_param_has_its_default_second(theano, T):
    x, y = T.dscalars("xy")
    f = theano.function([x, theano.Param(y, 2, "by")], x * y)
    assert (f(3), f(3, by=4)) == (6, 12)


def test_subgraph_grad_in_two_parts_is_the_gradient(theano, T):
    u, v = theano.shared(2.0), theano.shared(3.0)
    hidden = u**2
    (for_v,), (for_hidden,) = theano.subgraph_grad([v], [hidden], cost=v * hidden)
    (for_u,), _ = theano.subgraph_grad([u], [], start={hidden: for_hidden}, cost=5 * u)
    assert (for_v.eval(), for_u.eval()) == (4, 17)


def test_alloc_stretches_a_shared_row(theano, T):
    row, count = theano.shared(np.array([[1.0, 2]])), T.lscalar()
    rows = T.alloc(row, count, 2)
    found = theano.function([count], [rows, theano.grad(rows.sum(), row)])(3)
    assert [array.tolist() for array in found] == [[[1, 2]] * 3, [[3, 3]]]


def test_the_constant_none_means_all_axes(T):
    assert T.max(np.eye(2), T.NoneConst).eval() == 1
