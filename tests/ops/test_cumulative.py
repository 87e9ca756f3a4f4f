import numpy as np
from numpy.testing import assert_allclose

import graphc
import graphc.tensor as T


def test_gradient_of_cumprod_is_exact_at_zeros(mode):
    x = T.dvector()
    f = graphc.function([x], graphc.grad(T.cumprod(x).sum(), x), mode)
    assert f([2, 0, 5]).tolist() == [1, 12, 0]
    assert f([0, 3, 0]).tolist() == [4, 0, 0]


def test_float32_running_sums_do_not_drift(mode):
    x = T.fmatrix()
    f = graphc.function([x], x.cumsum(0), mode)
    for columns in (1, 3):
        assert_allclose(f(np.full((1_000_000, columns), 0.7, "float32"))[-1], 700_000, rtol=1e-6)
