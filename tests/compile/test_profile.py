import io

import numpy as np
import pytest

import graphc
import graphc.tensor as T


def test_a_profile_names_each_step_with_its_lines_and_changes_no_result(mode, rng):
    x = T.dmatrix("x")
    product = T.dot(x, x)
    called_back = graphc.as_op([T.dmatrix], [T.dmatrix])(np.negative)(product)
    squashed = T.tanh(called_back)
    f = graphc.function([x], squashed, mode=mode, profile="three steps")
    value = rng.normal(size=(9, 9))
    for _ in range(3):
        np.testing.assert_allclose(f(value), np.tanh(-value @ value), atol=1e-12)
    profile = f.profile
    lines = {line for step in profile.steps for line in step.lines}
    assert lines == {product.origin, called_back.origin, squashed.origin}
    assert all(step.seconds > 0 for step in profile.steps)
    assert profile.call_count == 3 and "rewrite" in profile.stages
    profile.summary(report := io.StringIO())
    assert "Profile of three steps" in report.getvalue() and "T.dot(x, x)" in report.getvalue()
    profile.call_count = 0  # or it is printed when the tests end


def test_a_function_has_no_profile_unless_asked(mode):
    x = T.dscalar()
    assert graphc.function([x], x + 1, mode=mode).profile is None


def test_a_profile_and_a_memory_error_name_the_line_behind_an_array():
    n = T.lscalar("n")
    square = T.ones((n, n))
    f = graphc.function([n], [square, T.arange(n)], mode=graphc.Mode("c", "fast_run"), profile=True)
    f(1000)
    largest, *_ = f.profile.arrays
    assert (largest.bytes, largest.lines) == (8_000_000, [square.origin])
    assert 8_008_000 <= f.profile.peak_bytes < 8_010_000
    with pytest.raises(MemoryError, match=r"(?s)800,000,000,000,000 bytes.*square = T.ones"):
        f(10**7)
    f.profile.call_count = 0
