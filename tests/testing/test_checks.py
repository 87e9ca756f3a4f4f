"""The checks pass a right Op, and catch each fault that is planted in it."""

import pickle
from unittest import mock

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import testing
from graphc.rewrite.engine import RULES, Rule
from graphc.testing import GradientError, WrongValue, assert_allclose, check_op, verify_grad


class Cube(graphc.Op):
    """The cubes of all rows but the first, with one fault or none."""

    __props__ = ("fault",)

    def __init__(self, fault=None):
        self.fault = fault

    def make_node(self, x):
        shape = (1, None) if self.fault == "type" else (None, None)
        return graphc.Apply(self, [x], [x.type.clone(shape=shape)()])

    def perform(self, node, inputs, output_storage):
        (x,) = inputs
        output_storage[0][0] = x[1:] ** 3 + (1e-7 if self.fault == "value" else 0)

    def infer_shape(self, node, shapes):
        rows, columns = shapes[0]
        return [(columns, rows - 1) if self.fault == "infer_shape" else (rows - 1, columns)]

    def slope(self, x):
        return 3 * x[1:] * (graphc.gradient.zero_grad(x) if self.fault == "second order" else x)[1:]

    def grad(self, inputs, output_grads):
        (x,), (g,) = inputs, output_grads
        g = T.inc_subtensor(g[1, 2], g[1, 2]) if self.fault == "grad" else g
        g = graphc.gradient.zero_grad(g) if self.fault == "linearity" else g
        return [T.set_subtensor(x.zeros_like()[1:], g * self.slope(x))]

    def R_op(self, inputs, eval_points):
        return [eval_points[0][1:] * self.slope(inputs[0]) * (1.001 if self.fault == "R_op" else 1)]


X = np.linspace(0.5, 2, 12).reshape(3, 4)


def cubes(x):
    return x[1:] ** 3


class Overwriting(graphc.TensorOp):
    def lower(self, b, x):
        return b.map(x.shape, x.dtype, lambda *i: x[i] * 2)

    def compute(self, x):
        x *= 2
        return x


def test_check_op_catches_a_changed_argument():
    as_built_in = mock.patch.object(Overwriting, "runs_users_code", False)
    with as_built_in, pytest.raises(WrongValue, match="Argument 0 was overwritten"):
        check_op(Overwriting(), [X], lambda x: x * 2, order=0)


def test_check_op_passes_a_right_op():
    check_op(Cube(), [X], cubes, order=3, dtype="float64", also=[[X[:1]]])


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("value", {}, "Result 0 .* is wrong in 8 of 8"),
        ("infer_shape", {"order": 0}, r"infer_shape of Cube.* gives \(4, 2\), but the shape is \(2, 4\)"),
        ("grad", {}, "finite difference, Lop of order 1"),
        ("R_op", {}, "finite difference, Rop of order 1"),
        ("R_op", {"smooth": False}, "transpose"),
        ("second order", {}, "of order 2"),
        ("linearity", {}, "of order 2"),
        (None, {"dtype": "float32"}, "dtypes"),
    ],
)
def test_check_op_catches(fault, options, message):
    with pytest.raises(WrongValue, match=message):
        check_op(Cube(fault), [X], cubes, **options)


def test_check_op_catches_a_wrong_static_shape():
    with pytest.raises(TypeError, match="declared"):
        check_op(Cube("type"), [X], cubes)


def test_check_op_catches_a_faulty_rewrite_of_a_backend_that_joins_the_list(monkeypatch):
    planted = Rule(
        "planted", lambda _, node: node.inputs[0][1:], (Cube,), ("device",), frozenset(["planted"])
    )
    monkeypatch.setitem(RULES, "planted", planted)
    monkeypatch.setitem(testing.BACKENDS, "extra", (graphc.Mode("py").including("planted"),))
    with pytest.raises(WrongValue, match=r"Result 0 .*planted"):
        check_op(Cube(), [X], cubes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_verify_grad_passes_a_right_op(dtype, mode):
    verify_grad(op=Cube(), pt=[X.astype(dtype)], mode=mode, order=2)


def test_verify_grad_takes_several_arguments_and_results():
    verify_grad(lambda x, row, unused: [x * row, T.exp(x).sum()], [X, X[:1], 1.0], rng=np.random)


def test_verify_grad_names_the_worst_element():
    with pytest.raises(verify_grad.E_grad, match=r"position \(2, 2\) of argument 1") as caught:
        graphc.gradient.verify_grad(lambda s, x: s * Cube("grad")(x), [1.0, X], 1, np.random.RandomState(0))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.arg, error.err_pos, error.shape) == (1, 10, (3, 4))
    assert error.val1 == pytest.approx(2 * error.val2)
    assert (error.abs_err, error.rel_err) == pytest.approx((error.val2, 1 / 3))


@pytest.mark.parametrize("fault", ["second order", "linearity"])
def test_verify_grad_finds_a_fault_at_its_order(fault):
    verify_grad(Cube(fault), [X])
    with pytest.raises(GradientError, match="order 2"):
        verify_grad(Cube(fault), [X], order=2)


def test_verify_grad_honours_its_tolerances():
    def off_by_a_hundredth(x):
        return graphc.gradient.grad_scale(x, 1.01)

    verify_grad(off_by_a_hundredth, [X], rel_tol=0.01)
    verify_grad(off_by_a_hundredth, [X], abs_tol=0.02)
    with pytest.raises(GradientError):
        verify_grad(off_by_a_hundredth, [X])


@pytest.mark.parametrize(("pt", "error"), [([[1, 2]], TypeError), (X, TypeError), ([-X], ValueError)])
def test_verify_grad_refuses_a_point_without_a_gradient(pt, error):
    with pytest.raises(error):
        T.verify_grad(T.sqrt, pt)


def test_assert_allclose():
    assert_allclose([1, np.nan, np.inf], [1 + 1e-6, np.nan, np.inf])
    assert_allclose(np.float32(0), 1e-6)
    for expected, value in [(0, 1e-6), (1, np.nan), (np.inf, -np.inf), ([1, 1], [1, 1, 1])]:
        with pytest.raises(WrongValue):
            assert_allclose(expected, value)
    with pytest.raises(WrongValue, match=r"2 of 3 .* at \(2,\), is 9, not 3"):
        assert_allclose([1, 2, 3], [1, 3, 9])
    with pytest.raises(WrongValue):
        assert_allclose(2**53, 2**53 + 1, 0, 0)


def test_the_seed_is_a_setting():
    with graphc.change_flags({"unittests.rseed": 5}):
        assert (testing.fetch_seed(), testing.fetch_seed(0), testing.seed_rng()) == (5, 0, 5)
    assert np.random.rand() == np.random.RandomState(5).rand()


class TestInferShapeTester(testing.InferShapeTester):
    def check(self, op, value=X, cls=Cube, **options):
        x = T.dmatrix()
        self._compile_and_check([x], [op(x)], [value], cls, **options)

    def test_passes_a_right_op(self):
        self.check(Cube())
        self.check(lambda x: T.dot(x, x.T), cls=T.Dot)
        self.check(lambda x: x.sum(axis=0), cls=T.Sum)

    def test_catches_a_wrong_shape(self):
        self.assertRaisesRegex(WrongValue, "infer_shape", self.check, Cube("infer_shape"))

    def test_catches_an_op_that_must_run_for_its_shape(self):
        opaque = graphc.as_op([T.dmatrix], [T.dmatrix])(cubes)
        self.assertRaisesRegex(AssertionError, "without running", self.check, opaque, cls=type(opaque))
        self.check(opaque, cls=type(opaque), check_topo=False)

    def test_catches_the_wrong_class(self):
        self.assertRaisesRegex(AssertionError, "computes", self.check, Cube(), cls=T.Dot)

    def test_warns_of_equal_extents(self):
        self.assertWarnsRegex(UserWarning, "Equal extents", self.check, Cube(), X[:, :3])


class TestInferShapeTesterWithoutRewrites(TestInferShapeTester):
    mode = "FAST_COMPILE"
