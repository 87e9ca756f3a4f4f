"""Types, variables and their operators behave as Theano's do."""

import copy
import importlib
import pickle

import numpy as np
import pytest
from graphc.tensor.var import TensorVariable
from numpy.testing import assert_array_equal

import graphc
import graphc.tensor as T
from graphc import clone, shared

f, d, i, m, s = T.fvector("f"), T.dvector("d"), T.ivector("i"), T.dmatrix("m"), T.dscalar("s")

#: An expression, its dtype, and its dtype under floatX=float32 if that is another.
DTYPES = [
    (lambda: T.constant(1), "int64"),
    (lambda: T.constant(0.5), "float64", "float32"),
    (lambda: T.constant(0.1), "float64", "float32"),
    (lambda: T.constant([1, 2]), "int64"),
    (lambda: f * 0.1, "float64", "float32"),
    (lambda: f * np.float64(0.1), "float64"),
    (lambda: np.float32(2) * f, "float32"),
    (lambda: f * 2, "float32"),
    (lambda: f * i, "float64"),
    (lambda: f * 70000, "float32"),
    (lambda: f / f.shape[0], "float64"),
    (lambda: T.alloc(0.0, 2), "float64", "float32"),
    (lambda: T.zeros((2,)), "float64", "float32"),
    (lambda: T.vector(), "float64", "float32"),
    (lambda: T.arange(3), "int64"),
    (lambda: T.arange(0, 1, 0.25), "float64", "float32"),
    (lambda: i / i, "float64", "float32"),
    (lambda: T.exp(i), "float64"),
    (lambda: i.mean(), "float64"),
    (lambda: i.sum(), "int64"),
    (lambda: i.astype("uint8").prod(), "uint64"),
    (lambda: (f > 0).sum(), "int64"),
    (lambda: f.sum(), "float32"),
    (lambda: f.var(), "float32"),
    (lambda: f > 0, "bool"),
    (lambda: 1 - (f > 0), "int64"),
    (lambda: (f > 0) * f, "float32"),
    (lambda: (f > 0).mean(), "float64"),
    (lambda: f.argmax(), "int64"),
    (lambda: T.inc_subtensor(f[:], d), "float32"),
    (lambda: shared(0), "int64"),
    (lambda: shared(0.0), "float64"),
    (lambda: graphc.grad((f * d).sum(), f), "float64"),
    (lambda: graphc.grad((f**2).mean(), f), "float32"),
    (lambda: graphc.grad(T.tanh(f).sum() / f.shape[0], f), "float32"),
    (lambda: graphc.Rop(f * f, f, d), "float32"),
    (lambda: graphc.Rop(f + d, f, f), "float64"),
]


@pytest.mark.parametrize("row", DTYPES)
def test_dtypes(row):
    build, *dtypes = row
    assert build().dtype == dtypes[0]
    with graphc.change_flags(floatX="float32"):
        assert build().dtype == dtypes[-1]


@pytest.mark.parametrize(
    ("variable", "pattern"),
    [
        (T.constant(np.ones((1, 3))), (True, False)),
        (T.zeros((1, 3)), (True, False)),
        (m.reshape((1, -1)), (True, False)),
        (m.sum(0, keepdims=True), (True, False)),
        (m.mean(0, None, True), (True, False)),
        (T.dot(T.row(), m), (True, False)),
        (T.tensor(dtype="int8", broadcastable=[0, 1]), (False, True)),
        (T.row() + T.col(), (False, False)),
        (shared(np.ones((1, 3))), (False, False)),
        (shared(np.ones((1, 3)), broadcastable=(True, False)), (True, False)),
        (m[:1], (False, False)),
        (m.squeeze(), (False, False)),
        (T.col().squeeze(), (False,)),
        (m.sum(axis=()), (False, False)),
        (T.wtensor7(), (False,) * 7),
    ],
)
def test_broadcastable_patterns(variable, pattern):
    assert variable.broadcastable == pattern


def test_values_of_small_expressions(mode):
    t = T.dtensor4()
    expected = {
        i // 2: [-4, 3],
        i % 2: [1, 1],
        f.sum(): 1,
        T.round(d): [0, 2, 2],
        T.round(d, "half_away_from_zero"): [1, 2, 3],
        t.flatten(2).shape: [2, 60],
        T.stack(d, d).shape: [2, 3],
        T.add(s, s, s): 6,
        sum([s, s]): 4,
        T.zeros(3): [0, 0, 0],
        T.dot(s, m): [[2, 4], [6, 8]],
        T.inc_subtensor(d[[0, 0]], 1): [2.5, 1.5, 2.5],
        T.set_subtensor(d[[0, 0]], [7, 8]): [8, 1.5, 2.5],
        T.set_subtensor(m[0][1], 5): [1, 5],
        np.array([2, 0, 4]) * d: [1, 0, 10],
        np.sqrt(s * 8): 4,
        np.exp(d * 0): [1, 1, 1],
        np.prod(np.stack([m.shape[0], 2])): 4,
        d.clip(a_min=1, a_max=2): [1, 1.5, 2],
    }
    compiled = graphc.function([i, f, d, s, m, t], list(expected), mode)
    found = compiled([-7, 7], [1e8, 1, -1e8], [0.5, 1.5, 2.5], 2, [[1, 2], [3, 4]], np.ones((2, 3, 4, 5)))
    assert [value.tolist() for value in found] == list(expected.values())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: (d > 0) - (d > 1),
        lambda: -(d > 0),
        lambda: bool(d > 0),
        lambda: len(d),
        lambda: float(s),
        lambda: list(s),
        lambda: d + None,
        lambda: d.__setitem__(0, 1),
        lambda: shared(s),
        lambda: T.TensorType("datetime64", ()),
    ],
)
def test_type_errors(misuse):
    with pytest.raises(TypeError):
        misuse()


def test_variables_are_compared_by_identity():
    assert len({d, d, T.dvector("d"), T.constant(1), T.constant(1)}) == 4
    assert T.cast(d, "float64") is T.as_tensor_variable(d) is T.unbroadcast(d, 0) is d


def test_only_what_has_a_known_length_unpacks():
    known = [m.shape, m.shape[1:], T.constant([1, 2, 3]), T.stack([s, s])]
    assert [len(list(vector)) for vector in known] == [2, 1, 3, 2]
    with pytest.raises(ValueError, match="length"):
        list(d)
    with pytest.raises(ValueError, match="length"):
        m.reshape(i)


def test_attributes_are_kept_by_copies_and_not_inherited():
    x = T.exp(T.dvector("x"))
    x._keras_shape, x.tag.note = (None,), "kept"
    assert not hasattr(x + 1, "_keras_shape")
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert (twin._keras_shape, twin.tag.note, twin.owner.op) == ((None,), "kept", T.exp)
        assert twin.eval({twin.owner.inputs[0]: [0]}) == 1


def test_a_type_judges_values():
    values = np.array([1.0, np.nan, np.inf])
    assert T.dvector.is_valid_value(values) and not T.fvector.is_valid_value(values)
    assert T.dvector.values_eq(values, values) and not T.dvector.values_eq(values, values + 1e-9)
    assert T.TensorType.values_eq_approx(values, values + 1e-9)
    assert not T.TensorType.values_eq_approx(values, -values)


def test_the_size_of_a_scalar_uses_it():
    assert s.size.eval({s: 5}) == 1


def test_kinds_of_variable():
    kinds = [d, T.constant(1), shared(1)]
    assert [isinstance(x, TensorVariable) for x in kinds] == [True, False, False]
    assert [hasattr(x, "get_value") for x in kinds] == [False, False, True]
    assert [x.name for x in T.dscalars("ab") + T.imatrices("one", "two")] == ["a", "b", "one", "two"]
    assert (m.T.name, d.copy(name="e").name, T.var(d).ndim) == ("m.T", "e", 0)


def test_shared_variables_copy_unless_they_borrow():
    array = np.zeros(2)
    copied, lent = shared(array), shared(array, borrow=True)
    assert lent.get_value(borrow=True) is array
    array[0] = copied.get_value()[1] = 1
    assert_array_equal([copied.get_value(), lent.get_value()], [[0, 0], [1, 0]])
    copied.set_value([1, 2, 3])
    assert_array_equal(copied.get_value(), np.array([1.0, 2, 3]), strict=True)
    assert type(shared(0).get_value()) is np.ndarray
    for value in (np.ones(2), [0.1], 1):
        with pytest.raises(TypeError):
            shared(np.ones(2, "float32")).set_value(value)


def test_constants_hold_their_own_value():
    array = np.zeros(2)
    held = T.constant(array)
    array[0] = 1
    assert_array_equal(held.eval(), [0, 0])


def test_values_known_while_the_graph_is_built():
    known = [3, T.constant(1) + 2, T.row().shape[0] * 3, T.ones_like(m) * 3, T.constant([1.0, 3.0])[1]]
    assert [T.get_scalar_constant_value(x) for x in known] == [3] * 5
    deep = s
    for _ in range(2000):
        deep = deep + 1
    for unknown in (m.shape[0], T.constant([1, 2]), shared(1), deep, None):
        with pytest.raises(T.NotScalarConstantError):
            T.get_scalar_constant_value(unknown)


def test_clone_replaces_at_once_and_keeps_the_original():
    t = T.dscalar()
    difference = s - 2 * t
    swapped, twice = clone([difference, s], {s: t, t: s})[0], clone(difference, [(s, s * 2)])
    assert graphc.function([s, t], [difference, swapped, twice, clone(difference, {t: 1.0})])(1, 5) == [
        -9,
        3,
        -8,
        -1,
    ]


def test_clone_changes_types_only_if_not_strict():
    with pytest.raises(TypeError):
        clone(d[0] * 2, {d: m})
    assert_array_equal(clone(d[0] * 2, {d: m}, strict=False).eval({m: [[1, 2]]}), [2, 4])


def test_the_clone_of_a_shared_variable_has_its_storage(mode):
    w = shared(1.0)
    twin = clone(w, share_inputs=False)
    twin.default_update = twin + 1
    graphc.function([], w + 0 * twin, mode)()
    assert twin is not w and not hasattr(w, "default_update")
    assert w.get_value() == 2


@pytest.mark.parametrize(
    ("path", "name", "expected"),
    [
        ("gof", "Op", graphc.Op),
        ("gof.op", "Op", graphc.Op),
        ("gof.graph", "Variable", graphc.Variable),
        ("gof.fg", "MissingInputError", graphc.MissingInputError),
        ("compile.ops", "as_op", graphc.as_op),
        ("compile.sharedvalue", "SharedVariable", graphc.compile.SharedVariable),
        ("configparser", "change_flags", graphc.change_flags),
        ("tensor.basic", "dot", graphc.dot),
        ("tensor.elemwise", "Sum", T.Sum),
        ("tensor.sharedvar", "TensorSharedVariable", type(shared(1))),
        ("tensor.subtensor", "set_subtensor", T.set_subtensor),
        ("tensor.type", "TensorType", T.TensorType),
    ],
)
def test_module_paths(path, name, expected):
    assert getattr(importlib.import_module(f"graphc.{path}"), name) is expected


def test_walks_and_upcast():
    assert graphc.gof.graph.inputs([T.exp(d) * s]) == [d, s]
    assert graphc.scalar.upcast("int8", "uint8") == "int16"


def test_a_tensor_has_no_more_axes_than_numpy_allows():
    with pytest.raises(ValueError, match="at most 64 axes"):
        T.scalar().dimshuffle(["x"] * 65)
