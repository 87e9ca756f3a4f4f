"""The ways in which programs extend Theano, written as they write them."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.special

import graphc
import graphc.tensor as T
from graphc import gof, scalar
from graphc.compile import DebugMode, MonitorMode, NanGuardMode
from graphc.rewrite.engine import RULES
from graphc.testing import assert_allclose, check_op


class I0e(scalar.UnaryScalarOp):
    def impl(self, x):
        return scipy.special.i0e(x)

    def grad(self, inputs, gradients):
        (x,), (gz,) = inputs, gradients
        assert x.type in scalar.float_types and x.type not in scalar.complex_types + scalar.discrete_types
        return [gz * (scalar.i1(x) * scalar.exp(-abs(x)) - scalar.sgn(x) * self(x))]

    def c_code(self, *arguments):
        raise AssertionError("C code is never asked for.")


class Hypot(scalar.BinaryScalarOp):
    nfunc_spec = ("hypot", 2, 1)

    def L_op(self, inputs, outputs, gradients):
        return [gradients[0] * x / outputs[0] for x in inputs]


class Scale(scalar.UnaryScalarOp):
    def __init__(self, factor):
        super().__init__(scalar.same_out)
        self.factor = factor

    def impl(self, x):
        return x * self.factor


def test_a_scalar_op_under_elemwise(rng):
    i0e = T.Elemwise(I0e(scalar.upgrade_to_float_no_complex, name="i0e"), name="i0e")
    check_op(i0e, [rng.uniform(1, 2, (2, 3))], scipy.special.i0e, order=2)
    assert i0e(T.fvector()).dtype == "float32" and i0e(T.lvector()).dtype == "float64"
    assert pickle.loads(pickle.dumps(i0e))(np.zeros((0, 2))).eval().shape == (0, 2)


def test_a_scalar_op_broadcasts(rng, mode):
    hypot = T.Elemwise(Hypot(scalar.upgrade_to_float))
    graphc.gradient.verify_grad(hypot, [rng.normal(size=(2, 3)), rng.normal(size=3)], mode=mode)
    x, y = T.dvectors("xy")
    f = graphc.function([x, y], hypot(x, y), mode)
    assert f([3], [4]) == 5
    with pytest.raises(ValueError, match="dimension mis-match"):
        f([3], [4, 4])


def test_scalar_ops_with_different_attributes_are_not_merged(mode):
    x = T.dvector()
    assert graphc.function([x], Scale(2)(x) + Scale(3)(x), mode)([1.0]) == 5


def test_theanos_scalar_classes_give_the_native_ops():
    gammaln = T.Elemwise(scalar.GammaLn(scalar.upgrade_to_float, name="scalar_gammaln"), name="gammaln")
    assert gammaln == T.gammaln and isinstance(T.psi.scalar_op, scalar.Psi)
    assert not isinstance(T.psi.scalar_op, scalar.GammaLn) and scalar.add.impl(1, 2) == 3

    class Shifted(scalar.Psi):
        def impl(self, x):
            return super().impl(x) + 1

    check_op(T.Elemwise(Shifted()), [np.array([1.5, 3.0])], lambda x: scipy.special.psi(x) + 1)


def test_a_composite_runs_natively():
    a, b = scalar.float64("a"), scalar.float64("b")
    x = T.dmatrix()
    f = graphc.function([x], T.Elemwise(scalar.Composite([a, b], [a * b + scalar.exp(a - a)]))(x, 2))
    assert f([[1, 2]]).tolist() == [[3, 5]] and f.python_nodes == []


class OnlyC(gof.Op):
    itypes = otypes = (T.dvector,)

    def c_code(self, node, name, inputs, outputs, sub):
        return "abort();"


class ScalarOnlyC(scalar.UnaryScalarOp):
    c_code = OnlyC.c_code


@pytest.mark.parametrize("op", [OnlyC(), ScalarOnlyC(scalar.same_out)])
def test_an_op_with_only_c_code_gets_a_clear_error(op, mode):
    x = T.dvector()
    with pytest.raises(NotImplementedError, match=r"OnlyC cannot run: .* does not run an Op's own C code"):
        graphc.function([x], op(x), mode)([1.0])


def test_an_op_may_run_through_a_thunk_or_take_params(mode):
    class Thunked(OnlyC):
        def make_thunk(self, node, storage_map, compute_map, no_recycling, impl=None):
            (x,), (y,) = ([storage_map[v] for v in side] for side in (node.inputs, node.outputs))
            return lambda: y.__setitem__(0, x[0] * 2)

    class WithParams(OnlyC):
        def get_params(self, node):
            return 10

        def perform(self, node, inputs, outputs, params):
            outputs[0][0] = inputs[0] + params

    x = T.dvector()
    assert graphc.function([x], WithParams()(Thunked()(x)), mode)([1.0]) == 12


@pytest.fixture
def own_rules():
    before = dict(RULES)
    yield
    RULES.clear()
    RULES.update(before)


@graphc.as_op([T.dvector], [T.dvector])
def slow_double(x):
    return 2 * x


@pytest.mark.parametrize(
    "register", [T.opt.register_canonicalize, T.opt.register_stabilize, T.opt.register_specialize]
)
def test_a_registered_local_optimizer_fires(own_rules, register):
    x = T.dvector()
    y = slow_double(x)
    assert len(graphc.function([x], y).python_nodes) == 1

    @register
    @gof.local_optimizer([slow_double])
    def fast_double(node):
        assert node.outputs[0].clients == [("output", 0)] and node in node.fgraph.apply_nodes
        return [node.inputs[0] * 2] if node.op == slow_double else False

    f = graphc.function([x], y)
    assert f.python_nodes == [] and f([2.0]) == 4
    assert len(graphc.function([x], y, graphc.Mode().excluding("fast_double")).python_nodes) == 1
    assert len(graphc.function([x], y, "FAST_COMPILE").maker.rewrites) == 0


def test_a_rule_on_built_in_ops_is_not_hidden_by_the_cache(own_rules):
    x = T.dvector()
    y = T.sin(x)
    assert graphc.function([x], y)([0.0]) == 0
    swap = gof.opt.PatternSub((T.sin, "x"), (T.cos, "x"))
    graphc.compile.optdb.register("swap", gof.opt.in2out(swap), 60, "fast_run")
    assert graphc.function([x], y)([0.0]) == 1


class Cancel(gof.opt.Optimizer):
    def apply(self, fgraph):
        for node in fgraph.toposort():
            top, bottom = node.inputs
            if node.op == T.true_div and top.owner.op == T.mul and top.owner.inputs[0] is bottom:
                fgraph.replace_validate(node.outputs[0], top.owner.inputs[1])


@pytest.mark.parametrize(
    "optimizer",
    [Cancel(), gof.opt.TopoOptimizer(gof.opt.PatternSub((T.true_div, (T.mul, "a", "b"), "a"), "b"))],
)
def test_an_optimizer_changes_a_graph(optimizer):
    x, y, z = T.dscalars("xyz")
    fgraph = gof.FunctionGraph([x, y, z], [(y + z) * x / (y + z)])
    optimizer.optimize(fgraph)
    assert len(fgraph.apply_nodes) == 4
    gof.opt.MergeOptimizer().optimize(fgraph)
    optimizer.optimize(fgraph)
    assert fgraph.outputs == fgraph.inputs[:1]


def test_an_optimizer_of_whole_graphs_cannot_be_registered():
    with pytest.raises(NotImplementedError, match="local_optimizer"):
        graphc.compile.optdb["specialize"].register("cancel", Cancel(), "fast_run")


def test_walks_over_a_graph():
    x, w = T.dvector("x"), graphc.shared(np.ones(2), "w")
    a, b = T.exp(x), T.sin(w)
    y = a * b

    def parents(v):
        return v.owner.inputs if v.owner else None

    assert gof.graph.stack_search([y], parents) == [y, a, b, x, w]
    assert gof.graph.stack_search([y], parents, "dfs", True) == (
        [y, b, w, a, x],
        {a: [y], b: [y], x: [a], w: [b]},
    )
    assert gof.graph.io_toposort([a], [y]) == [b.owner, y.owner]
    assert gof.graph.io_toposort([], [y], {a.owner: [b.owner]}) == [b.owner, a.owner, y.owner]
    assert gof.graph.ops([b], [y]) == {a.owner, y.owner} and gof.graph.orphans([x], [y]) == [w]
    assert set(gof.graph.variables([a], [y])) == {y, a, b, w}
    assert gof.graph.is_in_ancestors(y.owner, a.owner) and not gof.graph.is_in_ancestors(a.owner, b.owner)
    (new_x,), (new_y,) = gof.graph.clone([x], [y], copy_orphans=False)
    assert new_x is not x and gof.graph.inputs([new_y]) == [new_x, w]


@pytest.fixture
def x():
    x = T.dmatrix("x")
    x.tag.test_value = [[1, 2], [3, 4]]
    with graphc.change_flags(compute_test_value="raise"):
        yield x


def test_variables_get_test_values_as_they_are_made(x):
    w = graphc.shared(np.array([1.0, 10]))
    y = T.dot(x, w) + 1
    assert y.tag.test_value.tolist() == [22, 44] and gof.op.get_test_value(w).tolist() == [1, 10]
    assert graphc.grad(y.sum(), w).tag.test_value.tolist() == [4, 6]
    assert graphc.Rop(y, w, w).tag.test_value.tolist() == [21, 43]
    assert T.hessian((y**2).sum(), w).tag.test_value.tolist() == [[20, 28], [28, 40]]
    with pytest.raises(ValueError, match=r"(?s)mis-match.*x \+ x\[:1\]"):
        x + x[:1]


def test_loops_have_test_values_inside_and_out(x, mode):
    seen = []

    def step(row, total):
        seen.append((row * 2).tag.test_value.tolist())
        return total * row

    totals, _ = graphc.scan(step, x, T.ones_like(x[0]))
    assert seen == [[2, 4]] and totals.tag.test_value.tolist() == [[1, 2], [3, 8]]
    gradient = graphc.grad(totals[-1].sum(), x)
    assert gradient.tag.test_value.tolist() == [[3, 4], [1, 2]]
    assert graphc.function([x], gradient, mode)(np.ones((1, 2))).tolist() == [[1, 1]]


def test_a_missing_test_value_raises_warns_or_is_ignored(x):
    z = T.dmatrix("z")
    with pytest.raises(ValueError, match=r"Set tag\.test_value of the input z"):
        x + z
    with graphc.change_flags(compute_test_value="warn"), pytest.warns(UserWarning, match="input z"):
        x + z
    with graphc.change_flags(compute_test_value="ignore"), warnings.catch_warnings(action="error"):
        y = T.exp(x + z)
    with pytest.raises(AttributeError):
        gof.op.get_test_value(y)
    z.tag.test_value = [1.0]
    with pytest.raises(TypeError, match="test value of z"):
        x + z


def test_test_values_are_printed_but_not_while_compiling(x, capsys):
    with graphc.change_flags(print_test_value=True):
        y = T.log(1 + x[0, 0] - 1)
        assert capsys.readouterr().out.split()[-1] == "0.0"
        _ = graphc.function([x], y).maker.fgraph
    assert capsys.readouterr().out == ""


def test_float64_can_be_forbidden():
    x = T.fvector()
    with graphc.change_flags(warn_float64="raise"):
        graphc.grad(x.prod(), x)
        with pytest.raises(TypeError, match=r"(?s)float64 variable.*x \* T\.lvector"):
            x * T.lvector()
    with graphc.change_flags(warn_float64="warn"), pytest.warns(UserWarning, match="float64 variable"):
        T.dvector()


def test_a_monitor_sees_each_nodes_values():
    x, seen = T.dscalar(), []

    def note(i, node, fn):
        seen.append((i, fn.inputs[0][0], fn.outputs[0][0]))

    assert graphc.function([x], T.sqrt(x) * x, MonitorMode(note, note))(4) == 8
    assert seen == [(0, 4, None), (0, 4, 2), (1, 2, None), (1, 2, 8)]


@pytest.mark.parametrize(("value", "fault"), [(-1, "NaN"), (0, "Inf"), (1e20, "Big value")])
def test_the_nan_guard_names_the_line(value, fault):
    x = T.dscalar()
    y = T.log(x)
    z = T.exp(y) + 1
    with pytest.raises(AssertionError, match=rf"(?s){fault} detected.*T\.log\(x\)"):
        graphc.function([x], z, NanGuardMode(optimizer=None))(value)
    with np.errstate(all="ignore"):
        assert_allclose(np.log(value), graphc.function([x], y, DebugMode(check_isfinite=False))(value))
