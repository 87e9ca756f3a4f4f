"""When `jit` traces, what the traced function sees, and what becomes of the compiled one."""

import collections
import dataclasses
import functools
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.numpy as gnp
import graphc.tensor as T
from graphc.func import custom_vjp, grad, jit, scan, tree_map, value_and_grad

X, M = np.array([1.0, -2.0, 3.0]), np.arange(6.0).reshape(2, 3)
Pair = collections.namedtuple("Pair", "left right")
SCALE = 2.0


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    name: str = dataclasses.field(default="layer", metadata={"static": True})


def counted(fun, **options):
    """`jit(fun)`, and a list that has an entry for each trace."""
    traces = []

    @functools.wraps(fun)
    def noting(*arguments, **keywords):
        traces.append(None)
        return fun(*arguments, **keywords)

    return jit(noting, **options), traces


def test_a_function_is_traced_once_for_each_signature(each_mode):
    f, traces = counted(lambda x, y: x * y)
    calls = [(X, X), (X[:2], X[:2]), (X.astype("float32"), 2.0), (X.astype("float32"), np.float64(2)), (X, 2)]
    calls += [(X, True), (M, X), (M[:, :1], X), (np.float32(3), np.array(2, "int8"))]
    for x, y in calls * 3 + [(M[0, ::-1], X), (np.asfortranarray(M), X), (X, 7)]:
        assert_array_equal(f(x, y), x * y, strict=True)
    assert len(traces) == len(calls)


def test_trees_go_in_and_out(each_mode):
    f = jit(
        lambda tree, *, gain: {"sum": tree["p"].left + tree["p"].right, "rest": tree["rest"], "n": gain * 2}
    )
    for gain in 1, 5:
        found = f({"p": Pair(X, 1.0), "rest": [None, (Layer(M, "a"),)]}, gain=gain)
        assert_array_equal(found["sum"], X + 1)
        assert found["n"] == 2 * gain and found["rest"][0] is None and found["rest"][1][0].name == "a"
        assert_array_equal(found["rest"][1][0].weights, M)


def test_a_structure_that_differs_is_another_trace():
    f = jit(lambda tree: tree)
    trees = [
        (X, X),
        [X, X],
        Pair(X, X),
        {"a": X},
        {"b": X},
        Layer(X, "a"),
        Layer(X, "b"),
        (X, None),
        (X, (X,)),
    ]
    for tree in trees * 2:
        assert repr(f(tree)) == repr(tree)


def test_the_order_of_a_dict_never_matters():
    for first, second in ("ab", "ba"), ("ba", "ab"):
        f = jit(lambda d: np.stack(list(d.values())))
        for keys in first, second:
            assert f({key: np.array(ord(key)) for key in keys}).tolist() == [97, 98]


def test_static_arguments():
    f, traces = counted(
        lambda x, count, how="sum": getattr(np, how)(x[:count]) * count,
        static_argnums=1,
        static_argnames="how",
    )
    assert [f(X, 2), f(X, 2), f(X, 3), f(X, count=2), f(X, 2, "max"), f(X, 2, how="min")] == [
        -2,
        -2,
        6,
        -2,
        2,
        -4,
    ]
    assert len(traces) == 5
    g = jit(lambda x, k: x * k, static_argnums=-1)
    assert [g(np.array(2), k).dtype for k in (1, 1.0, 1)] == ["int64", "float64", "int64"]
    with pytest.raises(ValueError, match="hashable"):
        f(X, [1])
    with pytest.raises(ValueError, match="no parameter 'cuont'"):
        jit(lambda x, count: x, static_argnames="cuont")


def scaled(x):
    return SCALE * x


def test_a_name_that_is_bound_anew_is_traced_again(monkeypatch):
    offset, traces = X, 0

    def shifted(x):
        nonlocal traces
        traces += 1
        return scaled(x).sum() + (offset * x).sum()

    f = jit(grad(shifted))
    assert_array_equal(f(X), 2 + X)
    offset = 10 * X
    assert_array_equal(f(X), 2 + 10 * X)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert_array_equal(f(X), 5 + 10 * X)
    monkeypatch.setitem(globals(), "SCALE", float("5"))
    offset[:] = 0
    assert_array_equal(f(X), 5 + 10 * X)
    assert traces == 3


def test_without_jit_each_call_sees_the_present_values():
    data = {"w": np.ones(40)}
    slope = grad(lambda x: (data["w"] * x).sum())
    assert slope(1.0) == 40
    data["w"][:] = 2
    assert slope(1.0) == 80


def test_a_method_and_a_function_in_a_function():
    class Model:
        factor = 3

        @functools.partial(jit, static_argnums=0)
        def apply(self, x):
            return jit(lambda y: y * x)(self.factor)

    assert_array_equal(Model().apply(X), 3 * X)


def test_on_variables_it_builds_a_graph():
    x, w = T.dmatrix(), graphc.shared(X)
    y = jit(lambda x: grad(lambda v: np.sum((x @ v) ** 2) / x.shape[0])(w))(x)
    assert_allclose(graphc.function([x], y)(M), 2 * M.T @ M @ X / 2)
    assert_allclose(grad(lambda v: (x @ v).sum())(X).eval({x: M}), M.sum(0))
    f = jit(lambda x: x @ w)
    f(M), w.set_value(2 * X)
    assert_array_equal(f(M), 2 * M @ X)


def test_the_function_sees_numpys_habits(each_mode):
    def habits(m, i):
        (rows, columns), (top, bottom) = m.shape, m
        assert (len(m), m.size, np.shape(m), m.dtype, m.shape[1:] + (1,)) == (
            2,
            6,
            (2, 3),
            np.float32,
            (3, 1),
        )
        assert m.dtype.kind == "f" and list(range(rows)) == [0, 1] and type(columns) is int
        masked = m[m > 1]
        return [
            m == 1, top != bottom, m * 0.1 + 1e-3, m / columns, np.float32(2) * m, i / 2, i * 0.5, i + 1,
            m + i, m[:, :1] + m[:1], m.round(1), m.mT, i.mean(), i.sum(), -i // 2, masked,
            masked - masked.mean(), m.std(ddof=1), 2**i, X * m, m[:, X > 0].shape[1],
        ]  # fmt: skip

    m, i = M.astype("float32"), np.array([1, 2, 3], "int8")
    for found, expected in zip(jit(habits)(m, i), habits(m, i), strict=True):
        assert_allclose(found, expected, 1e-6, strict=True)


def test_a_python_number_stays_weak(each_mode):
    single = X.astype("float32")
    found = jit(lambda x, rate, n: x * (1 - rate**n) / gnp.sqrt(len(x)) + np.exp(rate))(single, 0.1, 3)
    assert_allclose(found, single * (1 - 0.1**3) / 3**0.5 + float(np.exp(0.1)), 1e-6, strict=True)
    small = np.ones(2, "int8")
    assert_array_equal(jit(lambda x, n: [x + n, x < 100 * n])(small, 100)[0], small + 100, strict=True)
    with pytest.raises(OverflowError, match="int8"):
        jit(lambda x, n: x + n)(small, 300)


def assign(x):
    x[0] = 1


def sort_in_place(x):
    x.sort()


@pytest.mark.parametrize(
    ("fun", "way_out"),
    [
        (lambda x: 1 if x[0] > 0 else 2, "np.where or graphc.func.cond"),
        (lambda x: x or x, "np.where"),
        (lambda x: x[0] == x[1] and 1, "np.where"),
        (lambda x: max(x[0], x[1]), "np.where"),
        (assign, r"x\.at\[key\]\.set"),
        (sort_in_place, r"np\.sort"),
        (lambda x: float(x[0]), "static_argnums"),
        (lambda x: np.array([x[0], x[1]]), "np.stack"),
        (lambda x: X[x.argmax()], r"asarray\(a\)\[i\]"),
    ],
)
def test_what_needs_a_value_shows_the_line_and_the_way_out(fun, way_out):
    with pytest.raises(TypeError, match=way_out) as error:
        jit(fun)(X)
    assert inspect.getsource(fun).strip().splitlines()[-1].strip() in str(error.value)


def test_bad_arguments_and_results():
    with pytest.raises(TypeError, match="static_argnums"):
        jit(lambda x: x)("text")
    with pytest.raises(TypeError, match="only arrays"):
        jit(lambda x: "text")(X)
    with pytest.raises(TypeError, match="Masked"):
        jit(lambda x: x)(np.ma.ones(2))


@pytest.mark.parametrize(
    "pick", [lambda x, i: x[i], lambda x, i: x.at[i].set(0), lambda x, i: x.at[i[None]].max(0)]
)
def test_an_index_out_of_range_is_an_error(pick, each_mode):
    with pytest.raises(IndexError):
        jit(pick)(X, 3)


@pytest.mark.parametrize("key", [1, slice(1, None), (0, [2, 0, 2]), ([1, 1], slice(None)), M > 2])
@pytest.mark.parametrize(
    ("name", "ufunc"),
    [
        ("add", np.add),
        ("subtract", np.subtract),
        ("mul", np.multiply),
        ("divide", np.divide),
        ("min", np.minimum),
        ("max", np.maximum),
    ],
)
def test_at_counts_each_repeated_index(key, name, ufunc, rng):
    values, expected = rng.normal(2, 1, M[key].shape), M.copy()
    ufunc.at(expected, key, values)
    with graphc.change_flags(mode="FAST_COMPILE"):
        assert_allclose(jit(lambda m, v: getattr(m.at[key], name)(v))(M, values), expected)


def test_at_keeps_the_dtype():
    assert jit(lambda x: x.at[0].set(0.1))(X.astype("float32")).dtype == "float32"
    with pytest.raises(TypeError, match="cannot hold"):
        jit(lambda i: i.at[0].set(0.5))(np.arange(3))


@custom_vjp
def passing(x):
    return np.round(x)


passing.defvjp(lambda x: (passing(x), None), lambda _, g: (g,))


@jit
def cost(p, x):
    return scan(lambda total, row: (total + passing(row @ p["w"]) ** 2, None), p["b"], x)[0]


def test_the_compiled_function_pickles_saves_and_exports(tmp_path):
    p, rounded = {"w": X / 7, "b": np.array(1.0)}, np.round(M @ X / 7)
    f = jit(value_and_grad(cost)).compile(p, M)
    assert isinstance(f, graphc.compile.Function) and f.python_nodes == []
    for each in f, pickle.loads(pickle.dumps(f)):
        value, slopes = each(p, M)
        assert_allclose([value, slopes["b"], *slopes["w"]], [1 + rounded @ rounded, 1, *(2 * rounded @ M)])
    assert pickle.loads(pickle.dumps(cost)) is cost
    f.save(tmp_path / "f.graphc")
    model = graphc.load(tmp_path / "f.graphc")
    assert_allclose(model(p["b"], p["w"], M)[2], 2 * rounded @ M)
    # A file has no rule, and the derivative of `round` must not stand in for it.
    with pytest.raises(graphc.gradient.NullTypeGradError):
        graphc.grad(model.outputs[0], model.inputs[1])
    graphc.export_c(f, tmp_path / "c")
    assert "model_run" in (tmp_path / "c" / "model.h").read_text()


def test_tree_map():
    found = tree_map(
        lambda a, b: a + b, {"x": Layer(1), "y": [None, (2,)]}, {"y": [None, (20,)], "x": Layer(10)}
    )
    assert found == {"x": Layer(11), "y": [None, (22,)]}
