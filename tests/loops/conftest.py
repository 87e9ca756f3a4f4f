import numpy as np
import pytest

import graphc


class Logged(graphc.Op):
    """A user's Op: `2 * x`, which keeps each argument in `calls`, and refuses a negative one."""

    def __init__(self):
        self.calls = []

    def make_node(self, x):
        return graphc.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        self.calls.append(inputs[0].tolist())
        if np.any(inputs[0] < 0):
            raise ArithmeticError("negative")
        output_storage[0][0] = np.asarray(2 * inputs[0])

    def R_op(self, inputs, eval_points):
        return [2 * eval_points[0]]

    def L_op(self, inputs, outputs, output_grads):
        # Reading the result makes the gradient run the Op.
        return [2 * output_grads[0] * (outputs[0] >= 0)]


@pytest.fixture
def logged():
    return Logged()


@pytest.fixture
def assert_close():
    """Compares two lists of arrays: their shapes, and their values."""

    def compare(found, expected):
        for value, wanted in zip(found, expected, strict=True):
            assert np.shape(value) == np.shape(wanted)
            np.testing.assert_allclose(value, wanted, rtol=1e-9, atol=1e-12)

    return compare
