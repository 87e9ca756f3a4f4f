"""Ops and types that users write."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc import Apply, Op, function, grad
from graphc.gradient import DisconnectedInputError, DisconnectedType, NullTypeGradError, grad_undefined
from graphc.testing import check_op


class Scale(Op):
    __props__ = ("factor",)
    itypes = otypes = (T.dvector,)

    def __init__(self, factor):
        self.factor = factor

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = inputs[0] * self.factor

    def infer_shape(self, node, shapes):
        return shapes

    def grad(self, inputs, output_grads):
        return [self(output_grads[0])]


class ExpAndSum(Op):
    """Has two outputs, `L_op`, the newer `infer_shape`, and an input that gives only a length."""

    __props__ = ()

    def make_node(self, x, n):
        return Apply(self, [x, T.as_tensor_variable(n)], [x.type(), T.dscalar()])

    def perform(self, node, inputs, output_storage):
        x, n = inputs
        output_storage[0][0], output_storage[1][0] = np.exp(x), x[:n].sum()

    def infer_shape(self, fgraph, node, shapes):
        return [shapes[0], ()]

    def connection_pattern(self, node):
        return [[True, True], [False, False]]

    def L_op(self, inputs, outputs, output_grads):
        of_exp, of_sum = (0 if isinstance(g.type, DisconnectedType) else g for g in output_grads)
        return [T.inc_subtensor((of_exp * outputs[0])[: inputs[1]], of_sum), DisconnectedType()()]


def test_an_op_with_only_a_gradient_has_all_derivatives():
    x = np.array([0.5, -1.0, 2.0])
    check_op(lambda x: T.sin(Scale(3)(x * x)), [x], lambda x: np.sin(3 * x * x))
    check_op(ExpAndSum(), [x, np.array(2)], lambda x, n: [np.exp(x), x[:n].sum()])


def test_each_op_answers_grad_and_l_op():
    x, g = T.dvectors(2)
    (own,) = Scale(3).L_op([x], [Scale(3)(x)], [g])
    (built_in,) = T.sqr.grad([x], [g])
    assert function([x, g], [own, built_in])([5], [2]) == [6, 20]


def test_the_connection_pattern_decides_what_is_disconnected():
    x, n = T.dvector(), T.lscalar()
    total = ExpAndSum()(x, n)[1]
    assert_array_equal(grad(total, x).eval({x: [1, 2, 3], n: 2}), [1, 1, 0])
    with pytest.raises(DisconnectedInputError):
        grad(total, n)


def test_shapes_come_from_either_form_of_infer_shape():
    x = T.dvector()
    f = function([x], ExpAndSum()(Scale(2)(x), 1)[0].shape)
    assert f([1, 2, 3]) == [3]
    assert not any(isinstance(node.op, Scale | ExpAndSum) for node in f.maker.fgraph.toposort())


def test_props_make_ops_equal_and_merge_their_nodes(mode):
    assert Scale(2) == Scale(2) != Scale(3)
    assert (hash(Scale(2)), str(Scale(2))) == (hash(Scale(2)), "Scale{factor=2}")
    x = T.dvector()
    f = function([x], [Scale(2)(x), Scale(2)(x), Scale(3)(x)], mode)
    assert f([1]) == [2, 2, 3]
    assert len(f.maker.fgraph.toposort()) == 2


def test_two_ops_that_print_alike_are_not_mistaken_for_each_other(mode):
    x = T.dvector()
    for amount in (1, 2):
        shift = graphc.as_op([T.dvector], [T.dvector])(lambda value, amount=amount: value + amount)
        assert function([x], shift(x) * 2, mode)([0]) == [2 * amount]


def test_an_op_may_keep_or_return_views_of_its_inputs(mode):
    seen = []

    @graphc.as_op([T.dmatrix], [T.dmatrix])
    def flipped(value):
        seen.append(value)
        return value.T[::-1]

    x = T.dmatrix()
    f = function([x], flipped(x + 1) * 2, mode)
    values = [np.arange(6.0).reshape(2, 3), np.zeros((2, 3))]
    for value in values:
        assert_array_equal(f(value), (value + 1).T[::-1] * 2)
    assert_array_equal(seen, np.add(values, 1))


def test_an_op_that_declares_overwriting_gets_a_copy(mode):
    class Clear(Scale):
        destroy_map = {0: [0]}  # noqa: RUF012

        def perform(self, node, inputs, output_storage):
            inputs[0][:] = 0
            output_storage[0][0] = inputs[0]

    x, value = T.dvector(), np.ones(2)
    assert_array_equal(function([x], Clear(0)(x) + x, mode)(value), [1, 1])
    assert_array_equal(value, [1, 1])


def test_an_exception_keeps_its_class_and_gains_the_line(mode):
    @graphc.as_op([T.dscalar], [T.dscalar])
    def reciprocal(value):
        return 1 / float(value)

    s, calls = T.dscalar(), graphc.shared(0)
    f = function([s], reciprocal(s) + 1, mode, updates={calls: calls + 1})
    with pytest.raises(ZeroDivisionError, match=r"reciprocal\(s\) \+ 1"):
        f(0)
    assert (f(2), calls.get_value()) == (1.5, 1)


@pytest.mark.parametrize("result", [np.ones((2, 2)), np.ones(2), None, "text"])
def test_a_result_of_another_type_is_refused(result, mode):
    x = T.fvector()
    wrong = graphc.as_op([T.fvector], [T.fvector])(lambda _: result)
    with pytest.raises(TypeError, match="declared"):
        function([x], wrong(x) + 1, mode)([1, 2])


def test_a_false_infer_shape_cannot_make_a_kernel_read_out_of_range(mode):
    x = T.dvector()
    short = graphc.as_op([T.dvector], [T.dvector], infer_shape=lambda node, shapes: shapes)(lambda x: x[:1])
    with pytest.raises(ValueError):
        function([x], short(x) + x, mode)(np.ones(1000))


def test_what_an_op_lacks_is_named(mode):
    class Bare(Op):
        itypes = otypes = (T.dvector,)

    class Opaque(Scale):
        def grad(self, inputs, output_grads):
            return [Bare()(output_grads[0])]

    class Undefined(Scale):
        def grad(self, inputs, output_grads):
            return [grad_undefined(self, 0, inputs[0], "It jumps.")]

    x = T.dvector()
    with pytest.raises(NotImplementedError, match=r"Bare .* perform"):
        function([x], Bare()(x), mode)([1])
    with pytest.raises(NotImplementedError, match=r"Bare .* grad"):
        grad(Bare()(x).sum(), x)
    with pytest.raises(NotImplementedError, match=r"Opaque.* R_op"):
        graphc.Rop(Opaque(1)(x), x, x)
    with pytest.raises(NullTypeGradError, match="It jumps"):
        grad(Undefined(1)(x).sum(), x)
    with pytest.raises(TypeError):
        Bare()(T.fvector())


@pytest.mark.parametrize("gradients", [lambda g: [], lambda g: [g.sum()], lambda g: g])
def test_a_malformed_gradient_is_blamed_on_its_op(gradients):
    class Malformed(Scale):
        def grad(self, inputs, output_grads):
            return gradients(output_grads[0])

    x = T.dvector()
    with pytest.raises(ValueError, match="Malformed"):
        grad(Malformed(1)(x).sum(), x)


class Text(graphc.Type):
    def filter(self, value, strict=False, allow_downcast=None):
        if not isinstance(value, str):
            raise TypeError("Not text.")
        return value


def test_values_need_not_be_tensors(mode):
    text = Text()
    repeat = graphc.as_op([text, T.lscalar], [text])(lambda word, n: word * int(n))
    length = graphc.as_op([text], [T.lscalar])(len)
    word, n, last = text("word"), T.lscalar(), graphc.shared("")
    repeated = repeat(word, n + 1)
    stored = graphc.as_op([text], [last.type])(str.upper)(repeated)
    outputs = [repeated, T.sqrt(length(repeated) + length(text.make_constant("abc"))), last]
    f = function([word, n], outputs, mode, updates={last: stored})
    first, second = f("ab", 2), f("c", 0)
    assert (first[::2], second[::2], last.get_value()) == (["ababab", ""], ["c", "ABABAB"], "C")
    assert_allclose([first[1], second[1]], [3, 2])
    with pytest.raises(TypeError, match="Not text"):
        f(1, 1)
