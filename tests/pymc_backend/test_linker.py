"""What `pytensor.function` promises, in the mode GRAPHC."""

import importlib.metadata
import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import Op
from pytensor.ifelse import ifelse
from pytensor.raise_op import CheckAndRaise

from graphc.pytensor import PythonOpWarning, releases

pytestmark = pytest.mark.filterwarnings("error::graphc.pytensor.PythonOpWarning")
x, n = pt.dvector("x"), pt.lscalar("n")


class Cube(Op):
    __props__ = ()
    itypes = otypes = (pt.dvector,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = inputs[0] ** 3


def test_shared_variables_are_read_and_updated():
    total = pytensor.shared(np.zeros(2))
    f = pytensor.function([x], total.sum(), updates={total: total + x}, mode="GRAPHC")
    assert [f([1, 2]), f([3, 4])] == [0, 3]
    total.set_value(np.ones(3))
    assert f([1, 1, 1]) == 3
    assert total.get_value().tolist() == [2, 2, 2]


def test_a_result_is_not_overwritten_and_an_argument_not_changed():
    f, argument = pytensor.function([x], [x, x[0].inc(1)], mode="GRAPHC"), np.zeros(2)
    first = f(argument)
    f(np.ones(2))
    first[0][1] = 9
    assert (first[1].tolist(), argument.tolist()) == ([1, 0], [0, 0])


def test_errors_are_pytensors():
    checked = CheckAndRaise(ZeroDivisionError, "n is 0")(x, pt.neq(n, 0))
    f = pytensor.function([x, n], checked[n] + x[:2] * x[1:], mode="GRAPHC")
    assert f([1, 2, 3], 1).tolist() == [4, 8]
    for error, arguments in {ZeroDivisionError: ([1, 2, 3], 0), IndexError: ([1, 2, 3], 3)}.items():
        with pytest.raises(error):
            f(*arguments)
    with pytest.raises(ValueError, match="shape"):
        f([1, 2, 3, 4], 1)


def test_a_branch_that_is_not_taken_does_not_run():
    f = pytensor.function([x, n], ifelse(n < x.shape[0], x[n], pt.constant(-1.0, dtype="float64")), "GRAPHC")
    assert [f([5, 6], 1), f([5, 6], 2)] == [6, -1]


def test_another_op_runs_in_python_with_one_warning():
    with pytest.warns(PythonOpWarning, match="Cube") as caught:
        f = pytensor.function([x], Cube()(Cube()(x) + 1), mode="GRAPHC")
    assert (len(caught), f([1.0]).tolist()) == (1, [8])


def test_draws_are_those_of_the_generator_also_in_a_loop():
    def draws(mode):
        stream = pt.random.RandomStream(1)
        walk, updates = pytensor.scan(lambda h: stream.normal(h, 1), outputs_info=x, n_steps=3)
        f = pytensor.function([x], [stream.gamma(2, scale=x**2), walk], mode, updates=updates)
        return [*f([1, 2]), *f([1, 2])]

    for found, expected in zip(draws("GRAPHC"), draws(Mode("py", None)), strict=True):
        np.testing.assert_allclose(found, expected, 1e-14)


def test_a_function_can_be_pickled_and_copied():
    f = pytensor.function([x], pt.exp(x).sum(), mode="GRAPHC")
    assert pickle.loads(pickle.dumps(f))([0, 0]) == f.copy()([0, 0]) == 2


def test_another_release_is_refused_with_the_supported_ones(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda package: "2.20.0")
    with pytest.raises(ImportError, match=r"pytensor 3\.4, .*2\.38, but 2\.20\.0"):
        releases.check()
