"""Loops whose rows are independent are split among the threads. Those that only look so are not."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.planner.pipeline import make_program
from graphc.planner.program import Choose, Repeat

rows, first, w, v = T.dtensor3("rows"), T.dmatrix("first"), T.dmatrix("w"), T.dvector("v")

APART = {
    "recurrent": lambda x, h: T.tanh(x + T.dot(h, w) + v),
    "transposed weights": lambda x, h: T.tanh(T.dot(x * h, w.T)),
    "two products": lambda x, h: T.dot(T.tanh(T.dot(h, w)), w) / 3 + T.dot(x, w),
    "normalised": lambda x, h: T.nnet.softmax(h + x) + T.exp(x[0, 0]),
    "numbered": lambda x, h: T.sin(h + x[::-1]) + T.arange(h.shape[0])[:, None],
}
TIED = {
    "centred": lambda x, h: T.tanh(x + h - h.mean(0)),
    "reversed": lambda x, h: T.tanh(x + h[::-1]),
    "first row": lambda x, h: T.tanh(x + h[:1].sum(0)),
    "reversed operand": lambda x, h: T.tanh(x + T.dot(h[::-1], w)),
    "state on the right": lambda x, h: T.tanh(T.dot(T.dot(x, x.T), h) / 99),
    "regrouped": lambda x, h: T.tanh(x + h.reshape(h.shape[::-1]).T),
}


def is_split(steps):
    nested = [step.if_true for step in steps if isinstance(step, Choose)]
    nested += [step.body for step in steps if isinstance(step, Repeat)]
    return any(isinstance(s, Repeat) and s.is_parallel for s in steps) or any(map(is_split, nested))


@pytest.mark.parametrize("name", APART | TIED)
def test_values_and_gradients(name, rng):
    inputs = [rows, first, w, v]
    stack, _ = graphc.scan((APART | TIED)[name], rows, first)
    forward = graphc.function(inputs, stack, graphc.Mode("py", "fast_run"), on_unused_input="ignore")
    assert is_split(make_program(forward.maker.fgraph).steps) == (name in APART)

    outputs = [stack, stack[-1], *graphc.grad((stack**2).sum(), inputs, disconnected_inputs="ignore")]
    native, plain = (graphc.function(inputs, outputs, mode) for mode in ("FAST_RUN", "FAST_COMPILE"))
    for steps, height, width in [(1, 1, 1), (3, 2, 3), (9, 37, 37), (6, 131, 65), (2, 3, 530), (3, 4999, 2)]:
        shapes = (steps, height, width), (height, width), (width, width), (width,)
        values = [rng.normal(size=shape) / np.sqrt(width) for shape in shapes]
        if height < 1000 or name != "state on the right":
            for found, expected in zip(native(*values), plain(*values)):
                np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)
