import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphc
import graphc.tensor as T


def test_long_rows_of_any_distribution_sort_stably(mode, rng):
    x, k = T.dmatrix(), T.lscalar()
    f = graphc.function([x, k], [x.argsort(), T.argtopk(x, k)], mode)
    n = 30_000
    any_bits = rng.integers(0, 2**64, n, "uint64").view("float64")
    doubling = 2.0 ** rng.integers(-1000, 1000, n)
    one_outlier = np.append(1 + rng.integers(0, 99, n - 1) * 2.0**-52, -1e300)
    rows = np.stack([rng.normal(size=n), any_bits, doubling, one_outlier, np.ones(n), np.arange(n)[::-1]])
    expected = rows.argsort(kind="stable")
    for count in (1, 100, n):
        order, least = f(rows, -count)
        assert_array_equal(order, expected)
        assert_array_equal(least, expected[:, :count])


def test_topk_puts_nan_and_the_earlier_of_equals_first_and_checks_k(mode):
    x, k = T.fvector(), T.lscalar()
    f = graphc.function([x, k], T.argtopk(x, k, idx_dtype="int8"), mode)
    values = np.array([1, 3, np.nan, 3, 2], "float32")
    assert f(values, 3).tolist() == [2, 1, 3]
    assert f(values, 3).dtype == "int8"
    for wrong in (0, 6, -6):
        with pytest.raises(ValueError, match=f"kth is {wrong}"):
            f(values, wrong)


def test_gradient_of_sort_follows_the_stable_order_at_ties(mode):
    x = T.dvector()
    f = graphc.function([x], graphc.grad((x.sort() * [1, 10, 100]).sum(), x), mode)
    assert f([5, 5, 0]).tolist() == [10, 100, 1]
