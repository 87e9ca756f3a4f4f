"""`OpFromGraph`, and its overrides."""

import pickle

import numpy as np
import pytest
from graphc.compile.builders import OpFromGraph

import graphc
import graphc.tensor as T
from graphc import Rop, function, grad, scan, shared
from graphc.gradient import DisconnectedInputError, DisconnectedType, NullType, NullTypeGradError
from graphc.ifelse import ifelse

a, b, g = T.dscalars("a", "b", "g")


def product(**overrides):
    return OpFromGraph([a, b], [a * b], **overrides)(a, b)


#: Overrides, and the gradients that they give `a * b` at (2, 3).
GRADIENTS = [
    ({}, [3, 2]),
    ({"grad_overrides": lambda inputs, grads: [grads[0] * 10, inputs[1]]}, [10, 3]),
    ({"grad_overrides": OpFromGraph([a, b, g], [g * 7, a + b])}, [7, 5]),
    ({"grad_overrides": [lambda inputs, grads: grads[0] * 10, "default"]}, [10, 2]),
    ({"grad_overrides": ["default", None]}, [3, 0]),
    ({"lop_overrides": lambda inputs, outputs, grads: [outputs[0], grads[0]]}, [6, 1]),
]


def test_overrides(mode, assert_close):
    gradients = [T.stack(grad(product(**overrides), [a, b])) for overrides, _ in GRADIENTS]
    tangents = [
        Rop(product(rop_overrides=override), [a, b], [b, b])
        for override in ("default", lambda inputs, points: [points[0] * 100], [None])
    ]
    found = function([a, b], gradients + tangents, mode)(2, 3)
    assert_close(found, [*[expected for _, expected in GRADIENTS], 15, 300, 0])


def test_null_and_disconnected_overrides():
    y = product(grad_overrides=[NullType()(), DisconnectedType()()])
    with pytest.raises(NullTypeGradError):
        grad(y, a)
    with pytest.raises(DisconnectedInputError):
        grad(y, b)


def test_an_override_holds_inside_a_loop(mode):
    rounded, x = OpFromGraph([a], [T.floor(a)], grad_overrides=lambda inputs, grads: grads), T.dvector()
    stack, _ = scan(lambda e, h: rounded(h * e), x, b)
    assert function([x, b], grad(stack[-1], x), mode)([2.5, 1.5], 1).tolist() == [1.5, 2]


def test_shared_variables_nesting_and_pickling(mode, assert_close):
    w = shared(5.0)
    inner = OpFromGraph([a], [a * w])
    y = OpFromGraph([a], [inner(inner(a))], inline=True)(b)
    twin_b, twin_w, twin = pickle.loads(pickle.dumps([b, w, y]))
    assert_close(function([twin_b], [twin, *grad(twin, [twin_b, twin_w])], mode)(2), [50, 25, 20])


def test_a_choice_inside_is_lazy(mode, logged, assert_close):
    y = OpFromGraph([a, b], [ifelse(a > 0, b, a)])(a, logged(a))
    assert_close(function([a], [y, grad(y, a)], mode)(-1), [-1, 1])


def test_bad_graphs():
    with pytest.raises(graphc.MissingInputError):
        OpFromGraph([a], [a * b])
    with pytest.raises(TypeError, match="neither constant nor shared"):
        OpFromGraph([shared(1.0)], [a])
    with pytest.raises(ValueError, match="takes 2 inputs"):
        OpFromGraph([a, b], [a * b])(a)


@pytest.mark.parametrize("override", ["grad_overrides", "lop_overrides", "rop_overrides"])
def test_one_override_serves_both_directions(override, mode):
    def halve(low, high, target):
        middle = (low + high) / 2
        return T.switch(middle**3 < target, middle, low), T.switch(middle**3 < target, high, middle)

    inner, x = T.dscalars("inner", "x")
    (lows, _), _ = graphc.scan(halve, outputs_info=[0.0, 16.0], non_sequences=inner, n_steps=60)

    def implicit(inputs, *others):
        return [others[-1][0] / (3 * cube_root(*inputs) ** 2)]

    cube_root = graphc.OpFromGraph([inner], [lows[-1]], **{override: implicit})
    slopes = [graphc.grad(cube_root(x), x), graphc.Rop(cube_root(x), x, 1.0)]
    curvatures = [d for slope in slopes for d in (graphc.grad(slope, x), graphc.Rop(slope, x, 1.0))]
    found = graphc.function([x], slopes + curvatures, mode)(8)
    np.testing.assert_allclose(found, [1 / 12] * 2 + [-1 / 144] * 4)
