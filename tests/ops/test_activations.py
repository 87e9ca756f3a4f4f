import numpy as np
import pytest
from scipy import special

import graphc
import graphc.tensor as T
from graphc.tensor import nnet


def test_slopes_at_zero_and_far_out(mode):
    x = T.dvector()
    results = [nnet.relu(x), nnet.relu(x, 0.1), nnet.elu(x, 2), nnet.softsign(x), nnet.ultra_fast_sigmoid(x)]
    slopes = graphc.function([x], [graphc.grad(y.sum(), x) for y in results], mode)(
        [-np.inf, 0, 1000, np.inf]
    )
    expected = [[0, 0.5, 1, 1], [0.1, 0.55, 1, 1], [0, 2, 1, 1], [0, 1, 1001**-2, 0], [0, 0.375, 0, 0]]
    np.testing.assert_allclose(slopes, expected)


def test_ultra_fast_sigmoid_has_theanos_values(mode):
    x = T.dvector()
    f = graphc.function([x], nnet.ultra_fast_sigmoid(x), mode)
    expected = [0.00247262315663, 0.01394294682656, 0.05, 0.5, 0.75, 0.97170686456401, 0.96770453530155]
    np.testing.assert_allclose(f([-9, -5, -3, 0, 1, 3.39, 3.4]), expected, rtol=1e-10)
    grid = np.linspace(-10, 10, 2001)
    np.testing.assert_allclose(f(grid), special.expit(grid), atol=0.03)


def test_softmax_of_a_vector_is_a_row():
    assert nnet.softmax(T.fvector()).type == nnet.logsoftmax(T.fvector()).type == T.frow().type
    with pytest.raises(ValueError, match="at least one axis"):
        nnet.softmax(T.dscalar())


def test_long_float32_rows_sum_to_one(mode):
    x = T.fmatrix()
    value = np.tile(np.float32([0, -0.3]), (1, 1_000_000))
    assert graphc.function([x], nnet.softmax(x), mode)(value).sum(dtype="float64") == pytest.approx(
        1, abs=1e-6
    )


def test_bad_labels_are_errors(mode):
    p, labels = T.dmatrix(), T.ivector()
    f = graphc.function([p, labels], nnet.categorical_crossentropy(nnet.softmax(p), labels), mode)
    with pytest.raises(IndexError):
        f(np.ones((2, 3)), [0, 3])
    with pytest.raises(IndexError, match="mis-match"):
        f(np.ones((2, 3)), [0])
    with pytest.raises(TypeError, match="labels must be integers"):
        nnet.categorical_crossentropy(p, T.dvector())
