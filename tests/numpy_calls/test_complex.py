"""On complex arrays, each of NumPy's functions gives NumPy's value or a TypeError."""

import numpy as np
import pytest

from graphc.array_functions.ufuncs import FORMULAS
from tests.numpy_calls import comparing
from tests.numpy_calls.calls import CALLS

_rng = np.random.default_rng(1)
#: These stay real, since they are edges or weights.
REALS = ["rising", "w"]
NUMBERS = {
    name: (x + 1j * _rng.normal(size=x.shape)).astype(np.result_type(x, np.complex64))
    for name, x in comparing.ARRAYS.items()
    if x.dtype.kind == "f" and name not in REALS
}
NUMBERS["spd"] = NUMBERS["a"] @ NUMBERS["a"].conj().T + np.eye(3)
#: The functions of which NumPy computes some call that graphc refuses: they need an order, or drop a part.
REFUSED = """amax argmax argmin argsort array astype clip concatenate corrcoef fmax fmin geomspace greater
    greater_equal histogram histogram_bin_edges interp isin less less_equal lexsort linalg.qr max maximum mean
    median min minimum nanargmax nanargmin nanmax nanmedian nanmin ones piecewise polyfit polyint ptp
    real_if_close searchsorted select setdiff1d sort trace unique unique_counts var where"""
#: With an infinity, which part of a complex product is NaN depends on the order of the steps.
FINITE_CALLS = [call for call in CALLS if call != "np.convolve(u, odd)"]


@pytest.fixture(autouse=True)
def complex_arrays(monkeypatch):
    monkeypatch.setattr(comparing, "ARRAYS", comparing.ARRAYS | NUMBERS)


def outcome(call):
    arrays = comparing.used_arrays(call)
    if NUMBERS.keys().isdisjoint(arrays):
        return "real"
    try:
        comparing.evaluate(call, arrays)
    except (TypeError, ValueError):
        return "not in NumPy"
    try:
        comparing.check(call)
    except TypeError:
        return "refused"
    return "same"


def calls_of_ufuncs():
    ufuncs = [ufunc for ufunc in FORMULAS if hasattr(np, ufunc.__name__) and ufunc.nin < 3]
    operands = {1: ["x", "f"], 2: ["a, a.T", "a, u", "u, a", "f, 2", "1.5j, f", "i, x"]}
    return [f"np.{ufunc.__name__}({each})" for ufunc in ufuncs for each in operands[ufunc.nin]]


@pytest.mark.parametrize("calls", [FINITE_CALLS, calls_of_ufuncs()], ids=["functions", "ufuncs"])
def test_each_call_gives_numpys_value_or_is_refused(calls):
    refused = {call.partition("(")[0].removeprefix("np.") for call in calls if outcome(call) == "refused"}
    assert refused <= set(REFUSED.split())
