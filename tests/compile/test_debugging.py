"""DebugMode names the rewrite or the kernel that is wrong, and passes what is right."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.compile import DebugMode, DebugModeError
from graphc.ops.base import TensorOp
from graphc.rewrite.engine import RULES, rule


@pytest.fixture
def wrong_rule():
    @rule(T.cos, tags=["wrong"])
    def cosine_is_sine(fgraph, node):
        return T.sin(node.inputs[0])

    yield DebugMode().including("wrong")
    del RULES["cosine_is_sine"]


def test_a_right_program_gives_its_results_and_has_its_effects_once(capsys):
    x, w = T.fmatrix(), graphc.shared(np.ones((3, 3), "float32"))
    states, _ = graphc.scan(lambda row, h: T.tanh(h @ w + row), [graphc.printing.Print("seen")(x)], [x[0]])
    loss = -T.log(T.nnet.softmax(states * 500))[:, 0].mean() + T.log(1 - T.nnet.sigmoid(x * 14)).sum()
    value, results = np.float32([[1, 0, -1], [0.5, 1, 0]]), []
    for mode in "DebugMode", "FAST_RUN":
        w.set_value(np.eye(3, dtype="float32"))
        f = graphc.function([x], loss, mode, {w: w - graphc.grad(loss, w) / 1024})
        results.append([f(value), *w.get_value().flat])
        assert capsys.readouterr().out.count("seen") == 1
    np.testing.assert_allclose(*results, 1e-4, 1e-5)


def test_a_wrong_rewrite_is_named_with_the_users_line(wrong_rule):
    x, calls = T.dvector(), graphc.shared(0)
    f = graphc.function([x], T.exp(T.cos(x)) + 1, wrong_rule, {calls: calls + 1})
    with pytest.raises(DebugModeError, match=r"(?s)rewrite cosine_is_sine.*is 0.0, not 1.0.*T.cos\(x\)"):
        f([0])
    assert calls.get_value() == 0


def test_a_wrong_rewrite_in_a_loop_is_found(wrong_rule):
    x = T.dscalar()
    with pytest.raises(DebugModeError, match="inside a loop"):
        graphc.function([x], graphc.scan(T.cos, None, [x], n_steps=3)[0], wrong_rule)(0)


class Halve(TensorOp):
    def lower(self, b, x):
        return b.map(x.shape, x.dtype, lambda *i: x[i] / 3)

    def compute(self, x):
        return x / 2


def test_a_wrong_kernel_is_named():
    x = T.dvector()
    with pytest.raises(DebugModeError, match=r"(?s)code of Halve.*element \(1,\) is 2.0, not 3.0.*Halve\(\)"):
        graphc.function([x], Halve()(x + 1) * 2, "DebugMode")([-1, 5])


def test_a_nan_is_an_error_unless_allowed():
    x = T.dscalar()
    with pytest.raises(DebugModeError, match=r"(?s)NaN.*T.sqrt"):
        graphc.function([x], T.sqrt(x) + 1, "DebugMode")(-1)
    assert np.isnan(graphc.function([x], T.sqrt(x) + 1, DebugMode(check_isfinite=False))(-1))
