"""The options and conventions of `grad`, `Lop` and `Rop`. The Op checker covers the rules of each Op."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import Lop, Rop, grad
from graphc.gradient import (
    DisconnectedInputError,
    DisconnectedType,
    NullType,
    NullTypeGradError,
    disconnected_grad,
    grad_clip,
    grad_scale,
    undefined_grad,
    zero_grad,
)

x, y, v = T.dscalar("x"), T.dscalar("y"), T.dvector("v")


def at(outputs, mode="FAST_COMPILE", point=3):
    """The values for x = `point`, y = 5 and v = [2, 2, 1]."""
    f = graphc.function([x, y, v], list(outputs), mode, on_unused_input="ignore")
    return [value.tolist() for value in f(point, 5, [2, 2, 1])]


def test_the_form_of_the_result_follows_the_argument():
    assert type(grad(x * y, (x, y))) is tuple
    assert type(grad(x * y, [x])) is type(Lop(x * y, [x], x)) is type(Rop([x * y], x, x)) is list
    cost = (x * y).copy(name="cost")
    assert grad(cost * 1, x).name is None
    assert grad(cost, x).name == "(dcost/dx)"


def test_conventions_at_kinks(mode):
    kinked = [T.maximum(x, 0), T.minimum(x, 0), T.clip(x, 0, 1), abs(x), x.astype("int32"), T.floor(x), x > 0]
    assert at([grad(cost, x) for cost in kinked] + [grad(v.max(), v)], mode, 0) == [
        1,
        1,
        1,
        0,
        0,
        0,
        0,
        [0.5, 0.5, 0],
    ]


def test_a_gradient_may_be_taken_at_an_intermediate_variable():
    square = x * x
    assert at(grad(square * x, [square, x])) == [3, 27]


def test_consider_constant():
    square = x * x
    assert at(grad(square * x, [x, square], consider_constant=[square])) == [9, 3]


def test_known_grads_replace_what_the_cost_would_give():
    square = x * x
    found = [grad(None, x, known_grads={square: y}), grad(square * 7 + x, x, known_grads={square: y})]
    assert at(found) == [30, 31]


def test_lop_and_rop_sum_over_lists():
    square = x * x
    assert at(Lop([square, square * y], [x, y], [1.0, 2.0])) == [66, 18]
    assert at(Rop([square, square * y], [x, y], [1.0, 2.0])) == [6, 48]


def test_the_point_of_a_linear_rop_is_no_unused_input():
    point = T.dvector()
    for linear, expected in [(v + y, [3]), (T.dot(v, [2.0]) * y, 30)]:
        assert graphc.function([v, y, point], Rop(linear, v, point), "FAST_COMPILE")([1], 5, [3]) == expected


def test_an_integer_has_a_slope_of_one_in_itself_and_passes_none_on():
    n = T.lscalar()
    assert [grad(cost, n).eval({n: 3}) for cost in (n, n * 2, n * 2.0)] == [1, 0, 2]


def test_a_hessian_vector_product_of_a_linear_cost_is_zero():
    cubic, linear = (v**3).sum(), (v * y).sum()
    assert at([Rop(grad(cubic, v), v, v), Rop(grad(linear, v), v, v)]) == [[24, 24, 6], [0, 0, 0]]


def test_disconnected_inputs():
    for cost in (y, disconnected_grad(x), T.zeros_like(x), T.alloc(x, 3).shape[0] * y):
        with pytest.raises(DisconnectedInputError, match="x"):
            grad(cost, x)
    with pytest.warns(UserWarning, match="No path") as caught:
        assert at([grad(y, v, disconnected_inputs="warn")]) == [[0, 0, 0]]
    assert caught[0].filename == __file__
    assert grad(y, x, disconnected_inputs="ignore", return_disconnected="None") is None
    marked = grad(y, x, disconnected_inputs="ignore", return_disconnected="Disconnected")
    assert isinstance(marked.type, DisconnectedType)


def test_disconnected_outputs():
    with pytest.raises(DisconnectedInputError):
        Rop(v.argmax(), x, x)
    assert Rop(y, x, x, disconnected_outputs="ignore", return_disconnected="none") is None


def test_undefined_gradients():
    cost = undefined_grad(x) * y
    with pytest.raises(NullTypeGradError):
        grad(cost, x)
    with pytest.raises(NullTypeGradError):
        Rop(cost, x, x)
    assert isinstance(grad(cost, x, null_gradients="return").type, NullType)
    assert at([grad(cost, y)]) == [3]


def test_gradient_control(mode):
    costs = [zero_grad(x), disconnected_grad(x) * x, grad_clip(x, -1, 2) * 5, grad_clip(x, -1, 2) * -5]
    assert at([grad(cost, x) for cost in [*costs, grad_scale(x, 0.5) * 5]], mode) == [0, 3, 2, -1, 2.5]


def test_the_gradient_of_a_product_survives_infinities_and_underflow(mode):
    f = graphc.function([v], grad(v.prod(), v), mode)
    assert f([np.inf, 2]).tolist() == [2, np.inf]
    assert f([2.0**-600, 2.0**-600]).tolist() == [2.0**-600] * 2


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (TypeError, lambda: grad(v, v)),
        (TypeError, lambda: grad(x, 1.0)),
        (ValueError, lambda: grad(None, x)),
        (ValueError, lambda: grad(x, x, disconnected_inputs="maybe")),
        (ValueError, lambda: Lop(v * 2, v, x)),
        (ValueError, lambda: Lop([v, x], v, [v])),
        (ValueError, lambda: Rop(v * 2, v, x)),
        (ValueError, lambda: Rop(v * x, [v, x], [v])),
        (ValueError, lambda: grad_clip(x, 1, -1)),
    ],
)
def test_misuse(error, misuse):
    with pytest.raises(error):
        misuse()


def test_error_classes_have_theanos_bases():
    assert issubclass(DisconnectedInputError, ValueError) and issubclass(NullTypeGradError, TypeError)
