import copy
import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphc
import graphc.tensor as T
from graphc import In, Out, function, shared
from graphc.compile import UnusedInputError


def test_the_form_of_the_results_follows_that_of_the_outputs(mode):
    s = T.dscalar()
    single = function([s], s * 2, mode)(1)
    assert (type(single), single.shape, single) == (np.ndarray, (), 2)
    assert function([s], (s * 2,), mode)(1) == [2]
    assert function([s], [Out(s * 2, borrow=True)], mode)(1) == [2]
    assert function([s], {"twice": s * 2, "same": s}, mode)(1) == {"twice": 2, "same": 1}
    assert function([], None, mode)() == function([], [], mode)() == []


def test_results_share_memory_with_nothing(mode):
    x, w, fixed = T.dmatrix(), shared(np.ones((2, 2))), T.constant(np.ones((2, 2)))
    doubled = x * 2
    f = function(
        [x], [x, x.T, x[0], x.reshape((-1,)), w, fixed, doubled, doubled], mode, updates={w: doubled}
    )
    value = np.ones((2, 2))
    arrays = [value, *f(value), *f(value), w.get_value(borrow=True), fixed.data]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    assert all(array.flags.writeable for array in arrays[:-1])


def test_arguments_may_have_any_layout(mode):
    x = T.dmatrix()
    f = function([x], x * 2, mode)
    base = np.arange(24.0).reshape(4, 6)
    unaligned = np.frombuffer(b"\0" + base.tobytes(), offset=1).reshape(4, 6)
    for value in [base.T, base[::-1, ::2], np.broadcast_to(base[0], (3, 6)), base.astype(">f8"), unaligned]:
        assert_array_equal(f(value), value * 2)


def test_keywords_and_defaults(mode):
    a, b, c = T.dscalars("abc")
    f = function([a, In(b, value=2), In(c, name="scale", value=10)], (a - b) * c, mode, name="f")
    assert (f(5), f(5, 1), f(5, scale=2), f(scale=1, b=0, a=7)) == (30, 40, 6, 7)
    f["scale"] = 3
    assert (f(5), f[b], f.name) == (9, 2, "f")
    for arguments, keywords in [((), {}), ((1, 2, 3, 4), {}), ((1,), {"a": 1}), ((1,), {"c": 1})]:
        with pytest.raises(TypeError):
            f(*arguments, **keywords)


def test_an_input_can_carry_state(mode):
    step, total = T.dscalars(2)
    f = function([step, In(total, value=0, update=total + step)], total, mode)
    assert [f(2), f(3), f(0), f(1, 100), f(0)] == [0, 2, 5, 100, 101]


@pytest.mark.parametrize(
    ("type", "passing", "failing"),
    [
        (
            T.fvector,
            [np.ones(2, "int8"), [0.5, 1], (), range(3)],
            [np.ones(2), [0.1], 1.0, [[1]], None, ["a"]],
        ),
        (T.ivector, [np.ones(2, "int16"), [1.0], [True]], [np.ones(2, "int64"), [1.5], [2**40], [np.nan]]),
        (T.fscalar, [0.5, np.float64(0.5), 3], [0.1, np.array(0.5), [0.5], 1j]),
        (T.drow, [[[1, 2]]], [np.ones((2, 2)), np.ma.ones((1, 2)), T.drow()]),
    ],
)
def test_arguments_may_widen_but_not_narrow(type, passing, failing, mode):
    x = type("x")
    f = function([x], x, mode)
    for value in passing:
        assert_array_equal(f(value), np.asarray(value, type.dtype), strict=True)
    for value in failing:
        with pytest.raises(TypeError, match="Bad input argument 0, for x"):
            f(value)


def test_downcasting_can_be_allowed_or_forbidden(mode):
    i, s = T.ivector(), T.fscalar()
    assert function([i], i, mode, allow_input_downcast=True)([1.5]) == [1]
    assert function([In(i, allow_downcast=True)], i, mode)(np.array([1.5])) == [1]
    with pytest.raises(TypeError, match="strict"):
        function([In(i, strict=True)], i, mode)([1])
    with graphc.change_flags(floatX="float32"):
        assert function([s], s, mode)(0.1) == np.float32(0.1)
        with pytest.raises(TypeError):
            function([s], s, mode, allow_input_downcast=False)(0.1)


def test_an_intermediate_variable_may_be_an_input(mode):
    middle = T.exp(T.dscalar())
    assert function([middle], T.log(middle) + middle, mode)(1) == 1


def test_givens_take_arrays_and_variables_and_reach_updates(mode):
    x, y, i = T.dvector(), T.dvector(), T.lscalar()
    data, total = shared(np.arange(6.0)), shared(0.0)
    givens = [(x, data[i * 2 : i * 2 + 2]), (y, np.array([1.0, 10.0]))]
    f = function([i], x * y, mode, updates=[(total, total + x.sum())], givens=givens)
    assert [f(0).tolist(), f(2).tolist(), total.get_value()] == [[0, 10], [4, 50], 10]


def test_givens_can_replace_a_shared_variable(mode):
    w, s = shared(1.0), T.dscalar()
    assert function([s], w * 2, mode, givens={w: s})(4) == 8
    assert function([], w * 2, mode, givens={w: w + 1})() == 4


def test_an_update_may_change_the_shape_or_be_a_number(mode):
    items, count = shared(np.zeros(0)), shared(5.0)
    f = function([], [], mode, updates={items: T.concatenate([items, [count]]), count: 0})
    f()
    f()
    assert_array_equal(items.get_value(), [5, 0])


def test_updating_never_overwrites_what_the_user_holds(mode):
    lent = np.zeros(3)
    w = shared(lent, borrow=True)
    for update in (w + 1, T.inc_subtensor(w[[1]], 1)):
        f = function([], w, mode, updates={w: update})
        results = [f() for _ in range(4)]
        assert [result[1] - results[0][1] for result in results] == [0, 1, 2, 3]
    assert_array_equal(lent, 0)


def test_default_updates(mode):
    a, b = shared(0), shared(0)
    assert not hasattr(a, "default_update")
    a.default_update, b.default_update = a + 1 + 0 * b, b + 10

    def after(**options):
        function([], 0 * a, mode, **options)()
        return a.get_value(), b.get_value()

    assert after() == (1, 10)
    assert after(no_default_updates=True) == (1, 10)
    assert after(no_default_updates=[b]) == (2, 10)
    assert after(updates={a: a - 2}) == (0, 10)
    b.eval()
    assert b.get_value() == 20


def test_a_failed_call_updates_nothing_and_the_function_still_works(mode):
    count, table, i, x = shared(0), shared(np.zeros(3)), T.lvector(), T.dvector()
    updates = {count: count + 1, table: T.inc_subtensor(table[i], 1)}
    f = function([i, x], x + table, mode, updates=updates)
    for error, arguments in [
        (IndexError, ([0, 3], [1, 2, 3])),
        (ValueError, ([0], [1])),
        (TypeError, ([0], 1)),
    ]:
        with pytest.raises(error):
            f(*arguments)
        assert (count.get_value(), table.get_value().tolist()) == (0, [0, 0, 0])
    f([0, 0], [1, 2, 3])
    assert (count.get_value(), table.get_value().tolist()) == (1, [2, 0, 0])


s, v, w = T.dscalar("s"), T.dvector("v"), shared(np.float32(1), "w")


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (TypeError, {"inputs": s, "outputs": s}),
        (TypeError, {"inputs": [w], "outputs": w}),
        (TypeError, {"inputs": [T.constant(1)]}),
        (TypeError, {"inputs": [], "outputs": 1}),
        (UnusedInputError, {"inputs": [s, s], "outputs": s}),
        (UnusedInputError, {"inputs": [s, v], "outputs": s}),
        (graphc.MissingInputError, {"inputs": [s], "outputs": s * v}),
        (TypeError, {"inputs": [s], "updates": {s: s}}),
        (TypeError, {"inputs": [s], "updates": {w: s}}),
        (TypeError, {"inputs": [], "updates": {shared(1.0): w}}),
        (ValueError, {"inputs": [], "updates": [(w, w), (w, w + 1)]}),
        (TypeError, {"inputs": [v], "outputs": s, "givens": {s: v}}),
        (RuntimeError, {"inputs": [s], "outputs": s, "givens": {s: s + 1}}),
        (ValueError, {"inputs": [], "mode": "FASTEST"}),
    ],
)
def test_a_bad_declaration_is_refused(error, arguments):
    with pytest.raises(error):
        function(**arguments)


def test_an_unused_input_may_be_allowed(mode):
    assert function([s, v], s, mode, on_unused_input="ignore")(1, []) == 1
    with pytest.warns(UserWarning, match="Input 1, v") as caught:
        function([s, v], s, mode, on_unused_input="warn")
    assert caught[0].filename == __file__


def test_a_missing_input_is_traced_to_its_line():
    with pytest.raises(graphc.MissingInputError, match=r'forgotten = T.dscalar\("lost"\)'):
        forgotten = T.dscalar("lost")
        function([], forgotten + 1)


def test_compiling_leaves_the_graph_alone(mode):
    left, right = T.exp(s), T.exp(s)
    total = left + right * 1
    before = [(node, list(node.inputs)) for node in graphc.graph.traversal.toposort([total])]
    function([s], total, mode).maker.fgraph.toposort()
    assert [(node, node.inputs) for node in graphc.graph.traversal.toposort([total])] == before


def test_modes_are_copied_and_take_attributes(mode):
    own = copy.copy(mode)
    own.check_isfinite = False
    assert not hasattr(mode, "check_isfinite")
    for chosen, count in [(own.including("canonicalize"), 1), (graphc.Mode(own.linker, None), 2)]:
        f = function([s], [T.exp(s), T.exp(s)], chosen.excluding("fusion"))
        assert sum(node.op == T.exp for node in f.maker.fgraph.toposort()) == count
        assert f(0) == [1, 1]


def test_a_graph_may_be_thousands_of_nodes_deep(mode):
    x = y = T.dvector()
    for _ in range(2500):
        y = -y + 0.5
    y = graphc.clone(y, {x: x * 2})
    f = function([x], [y, y.shape, graphc.grad(y.sum(), x), graphc.Rop(y, x, x)], mode)
    assert [result.tolist() for result in f([1, 2])] == [[2, 4], [2], [2, 2], [2, 4]]


def test_a_function_describes_itself():
    x, scale = T.matrix("x", "float32", shape=(None, 3)), T.dscalar("scale")
    f = graphc.function(
        [x, T.lscalar(), graphc.In(scale, value=2)], x.sum(0) * scale, on_unused_input="ignore", name="f"
    )
    assert repr(f) == "<function f(x: float32[?, 3], int64[], scale: float64[]) -> float64[3]>"
    assert str(inspect.signature(f)) == "(x, _1, scale=array(2.))"


def test_an_update_in_the_wrong_precision_names_its_line_and_floatx():
    w = graphc.shared(np.zeros(2, "float32"))
    with pytest.raises(TypeError, match=r"(?s)floatX.*w - 0.1 \* w"):
        graphc.function([], updates={w: w - 0.1 * w})


def test_a_shared_dict_of_arrays_is_not_silent():
    with pytest.warns(UserWarning, match="tree_map"):
        graphc.shared({"w": np.ones(2)})
