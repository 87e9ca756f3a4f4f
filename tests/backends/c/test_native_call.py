"""`Function.native`: a function as a C address."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.integrate

import graphc
import graphc.tensor as T
from graphc.tensor import slinalg

x, i = T.dvector("x"), T.lscalar("i")


def call(native, *arguments):
    results = [np.empty_like(result) for result in native.results]
    inputs, outputs = (np.array([a.ctypes.data for a in group], np.uintp) for group in (arguments, results))
    return native.ctypes(inputs.ctypes.data, outputs.ctypes.data, native.data), results


def test_threads_call_one_address_at_once(rng):
    weights = graphc.shared(rng.normal(size=(50, 50)))
    y = graphc.scan(lambda h: T.tanh(weights @ h), outputs_info=x, n_steps=20)[0][-1]
    native = graphc.function([x], [y, x, y.sum()]).native(np.zeros(50))
    points = rng.normal(size=(200, 50)) / 1e12
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda point: call(native, point), points))
    for point, (status, results) in zip(points, found):
        h = point
        for _ in range(20):
            h = np.tanh(weights.get_value() @ h)
        assert status == 0
        np.testing.assert_allclose(np.hstack(results), [*h, *point, h.sum()], 1e-6, 1e-6)


def test_a_failure_has_a_status_and_a_cause_and_harms_no_later_call():
    native = graphc.function([x, i], x[i:] * x[i]).native([1, 2, 3], 1)
    values = np.array([4.0, 5, 6])
    assert call(native, values, np.array(7))[0] != 0
    assert "out of" in native.error()
    assert call(native, values, np.array(0))[0] != 0  # The result would not fit.
    status, (result,) = call(native, values, np.array(1))
    assert (status, result.tolist()) == (0, [25, 30])


def test_a_matrix_that_inline_code_cannot_handle_is_still_solved():
    a = T.dmatrix("a")
    native = graphc.function([a, x], slinalg.solve(a, x)).native(np.eye(2), np.ones(2))
    status, (result,) = call(native, np.array([[0, 1e-300], [1e300, 0]]), np.array([1e-300, 2e300]))
    assert (status, result.tolist()) == (0, [2, 1])
    assert call(native, np.zeros((2, 2)), np.ones(2))[0] != 0
    assert "ingular" in native.error()


def test_scipy_integrates_it():
    t, rate = T.dscalars("t", "rate")
    integrand = graphc.function([t, rate], T.exp(-rate * t)).native(0, 1).for_quad()
    assert scipy.integrate.quad(integrand, 0, np.inf, args=(4,))[0] == pytest.approx(0.25)


def test_what_has_no_address_says_why():
    total = graphc.shared(0.0)
    with pytest.raises(ValueError, match="updates"):
        graphc.function([x], x, updates={total: total + 1}).native([1])
    with pytest.raises(ValueError, match="FAST_RUN"):
        graphc.function([x], x, "FAST_COMPILE").native([1])
    with pytest.raises(NotImplementedError, match="Print"):
        graphc.function([x], graphc.printing.Print()(x)).native([1])
    with pytest.raises(TypeError, match="scalars"):
        graphc.function([x], x).native([1]).for_quad()
