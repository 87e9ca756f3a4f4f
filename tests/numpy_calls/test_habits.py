"""What a user of NumPy writes out of habit gives NumPy's value, or an error that names the way out."""

import collections
import inspect
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special

import graphc
import graphc.tensor as T
from graphc import sparse
from tests.numpy_calls.comparing import check

x, y, m, s, i = T.dvector("x"), T.dvector("y"), T.dmatrix("m"), T.dscalar("s"), T.lvector("i")
M = np.array([[1.0, 2], [3, 4]])


def test_the_first_faults_that_users_met(mode):
    outputs = [np.dot(m, x), np.dot(M, x), np.linalg.norm(x + 2), ((y.reshape(-1, 1) - y) ** 2).sum()]
    found = graphc.function([m, x, y], outputs, mode)(M, [1, 2], [1, 2, 4])
    assert [value.tolist() for value in found] == [[5, 11], [5, 11], 5, 28]


METHODS = """
x.device == "cpu"
x.reshape(-1, 1); x.reshape(1, -1); v.reshape(2, 2); t.reshape(2, n, -1); m.reshape(-1); m.reshape((6, 2))
m.reshape(4, 3, order="F"); m.reshape(m.shape[1], m.shape[0]); s.reshape(1, 1); x[:1].reshape(())
m.flatten("F"); m.flatten(order="C"); m.ravel("F"); m.copy(order="F"); m.copy("C"); x.astype(int, copy=False)
m.sum(0, None, None, True); m.sum(axis=1, initial=2); m.sum(0, float, None); m.prod(0, None, None, True)
m.mean(0, None, None, True); m.mean(out=None); m.max(0, None); m.max(0, None, True); m.min(initial=-9)
m.var(0, float); m.var(0, None, None, 1); m.std(0, None, None, 1, True); f.std(dtype="float64")
m.var(0, ddof=1); t.swapaxes(0, 2)
m.argmax(0, None); m.argmin(1, out=None, keepdims=True); j.all(0, keepdims=True); j.any(1, None)
k.cumsum(); p.cumsum(); k.cumprod(); j.cumsum(0); m.cumsum(0, "float32"); k.cumprod(dtype=float)
m.round(2); m.round(decimals=1); m.round(); k.round(-1); round(s[()], 1)
x.clip(0, None); x.clip(None, 0); x.clip(0); x.clip(min=0, max=1); x.clip(max=0); x.clip(-1, 1, None)
x.compress(b); m.compress([0, 1, 1], axis=0); m.take([0, 9], 1, None, "wrap"); m.take(j, axis=1)
i.choose([x, y], mode="clip"); m.repeat(2, 0); rising.searchsorted(x, "right"); x.argsort(stable=True)
m.trace(1, 0, 1, "float32"); t.diagonal(1, 1, 2); m.dot(v, None); j.nonzero(); m[:1].squeeze(0)
t.transpose(1, 0, 2); t.transpose(); t.T; t.mT; x.real; x.imag; x.conj(); x.conjugate(); t.size; t.ndim
i << 2; k >> 1; 1 << i; 64 >> i; divmod(x, w); abs(x); +x; ~k
T.var(m, 0, None, None, 1); T.std(m, 0, float); T.round(m, 1); T.concatenate([m], None); T.cumsum(p)
T.stack([x, y], 1); T.max(m, 0, None); T.mean(m, 0, None, None, True); T.zeros((*x.shape, 2), float)
"""


@pytest.mark.parametrize("calls", METHODS.strip().splitlines())
def test_numpys_arguments_give_numpys_value(calls):
    for call in calls.split("; "):
        check(call)


def test_every_attribute_of_an_array_is_compared_or_absent():
    shared = {name for name in dir(np.ndarray) if name[0] != "_" and name in dir(x)}
    # The manual lists these.
    differing = {"dtype", "fill", "sort"}
    assert {name for name in shared if f".{name}" not in METHODS} == differing


def test_theanos_arguments_keep_their_meaning():
    outputs = [m.reshape(i, 1), m.reshape(i, ndim=1), m.reshape((4,), 1), m.reshape(4, ndim=1), m.flatten(1)]
    outputs += [m.var(0, 1), m.sum(0, None, True), m.mean(0, None, True), m.max(0, True), T.std(m, 0, 1)]
    outputs += [(m / 2).round("half_away_from_zero")]
    expected = [M.ravel()] * 5 + [[2, 2], [[4, 6]], [[2, 3]], [[3, 4]], [2**0.5] * 2, [[1, 1], [2, 2]]]
    for found, wanted in zip(graphc.function([m, i], outputs)(M, [4]), expected, strict=True):
        np.testing.assert_array_equal(found, np.array(wanted, float), strict=True)


def test_a_function_that_takes_both_kinds_of_arguments_is_an_ordinary_one():
    assert pickle.loads(pickle.dumps(T.var)) is T.var and "ddof" in inspect.signature(T.std).parameters


def test_the_builtins_work_on_a_static_length():
    check("sum(m), list(x)[1], [*zip(x, y)][0]", is_static=True)


@pytest.mark.parametrize(
    ("misuse", "way_out"),
    [
        ("x.shape + (1,)", r"\(\*x.shape, 1\)"),
        ("(2,) + m.shape[1:]", r"\(\*x.shape, 1\)"),
        ("x.shape + m.shape[:1]", "tensor.add"),
        ("m * M.view(np.matrix)", "write @"),
        ("M.view(np.matrix) * m", "write @"),
        ("3 in T.constant([1, 3])", r"\.any\(\)"),
        ("T.identity(3)", "Use eye"),
        ("T.identity(m.shape[0])", "Use eye"),
        ("T.reshape(x, -1, 1)", r"\(-1, 1\)"),
        ("x.sum(where=x > 0)", "np.where"),
        ("sum(x)", "specify_shape"),
        ("max(x, y)", "switch"),
        ("len(x)", "no len"),
        ("reversed(x)", "no len"),
        ("bool(np.float64(0) == s)", "switch"),
        ("bool(np.not_equal(M, m))", "switch"),
    ],
)
def test_an_ambiguous_habit_is_refused(misuse, way_out):
    with pytest.raises(TypeError, match=way_out):
        eval(misuse)


def test_what_is_not_ambiguous_is_kept():
    assert (m.shape + 1).eval({m: M}).tolist() == (m.shape + [1, 1]).eval({m: M}).tolist() == [3, 3]
    assert x in [M, np.float32(1), x] and x not in [M] and None not in m.shape
    assert np.array([x, y], object)[1] is y and T.identity(x).owner.op == T.identity


@pytest.mark.parametrize(
    "conversion",
    [
        "M.dot(x)",
        "M.dot(s)",
        "np.asarray(x)",
        "np.asarray(graphc.shared(M))",
        "np.array([x, y])",
        "np.array([[s, 0], [0, s]])",
        "np.array(s, float)",
        "np.mean([s, s])",
        "np.full(3, s)",
        "M[i]",
        "M[0, i[0]]",
        "M.take(i)",
        "M.copy().__setitem__(0, x)",
        "np.float64(s)",
        "np.float32(x)",
        "np.vectorize(abs)(x)",
        "np.random.default_rng(0).normal(x)",
        "np.polynomial.Polynomial(x)",
        "np.ma.exp(x)",
        "float(s)",
        "int(i[0])",
        "range(x.shape[0])",
        "np.zeros(m.shape)",
        "math.exp(s)",
        "scipy.linalg.expm(m)",
        "scipy.special.logsumexp(x)",
        "scipy.sparse.eye_array(2) @ x",
        "np.dot(M, sparse.csr_dmatrix())",
    ],
)
def test_a_variable_does_not_become_an_array_or_a_number(conversion):
    with pytest.raises(TypeError, match=r"is symbolic, so it cannot become .* eval"):
        eval(conversion, globals() | {"math": math})


def test_an_array_is_not_changed_by_a_variable():
    total = np.zeros(2)
    with pytest.raises(TypeError, match=r"a = a \+ x"):
        total += x
    # NumPy has its own error for one element, with graphc's as the cause.
    with pytest.raises(ValueError) as error:
        total[0] = s
    assert "s is symbolic" in str(error.value.__cause__)


def test_pandas_leaves_an_operator_to_the_variable():
    pandas = pytest.importorskip("pandas")
    series, frame = pandas.Series([1.0, 2]), pandas.DataFrame(M)
    outputs = [series * x, x - series, np.add(series, x), frame * x, series > x]
    assert [v.tolist() for v in graphc.function([x], outputs)([1, 1])] == [
        [1, 2],
        [0, -1],
        [2, 3],
        M.tolist(),
        [0, 1],
    ]
    for conversion in (lambda: pandas.Series(x), lambda: series.dot(x), lambda: pandas.DataFrame(m)):
        with pytest.raises(TypeError, match=r"symbolic|not known"):
            conversion()


def test_scipys_sparse_matrices_leave_an_operator_to_a_sparse_variable():
    matrix = sparse.csr_dmatrix()
    product = scipy.sparse.csr_array(M) @ matrix
    assert product.eval({matrix: scipy.sparse.csr_array(M)}).tolist() == (M @ M).tolist()


class Length(np.ndarray):
    """Like the quantities of the libraries for units."""

    def __array_ufunc__(self, *arguments, **options):
        return NotImplemented


class FileColumn:
    def __array__(self, dtype=None, copy=None):
        return np.ma.array(M, mask=M > 3)


row = np.ma.array([1.0, 2], mask=[False, True])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ma.array(M), "Masked"),
        ([row, row], "Masked"),
        ((M[0], row), "Masked"),
        ([[1.0, 2], row], "Masked"),
        ([list(row), [1, 2]], "Masked"),
        ([[1, 2], [3.0, np.ma.array(4.0)]], "Masked"),
        (collections.deque([row]), "Masked"),
        (FileColumn(), "Masked"),
        (M.view(Length), "own arithmetic"),
        ([M[0].view(Length)], "own arithmetic"),
    ],
)
def test_a_mask_or_a_unit_is_never_dropped(value, message, mode):
    uses = [graphc.function([m], m + 1, mode), graphc.shared(M).set_value, T.constant, T.as_tensor_variable]
    uses += [lambda value: T.constant(value, dtype="float32"), lambda value: np.add(m, value)]
    if not isinstance(value, FileColumn):
        uses += [graphc.shared, lambda value: m + value, lambda value: T.dot(m, [value, m])]
    for use in uses:
        with pytest.raises(TypeError, match=message):
            use(value)


def test_other_containers_give_their_numbers(tmp_path, mode):
    np.save(tmp_path / "m.npy", M)
    f = graphc.function([m], m * m, mode)
    for value in (np.load(tmp_path / "m.npy", "r"), M.view(np.matrix), [range(1, 3), (3, 4)], list(M)):
        assert f(value).tolist() == [[1, 4], [9, 16]]


def test_theanos_programs_keep_what_they_rely_on():
    program = """
import numpy as np, graphc.compat
graphc.compat.install()
import theano, theano.tensor as T
x, m, s = T.dvector(), T.dmatrix(), T.dscalar()
M = np.array([[1.0, 2], [3, 4]])
total = np.ones(2)
total += x
outputs = [total, np.sum([s, 2 * s]), T.dot(np.array([[s, 0], [0, s]]), x), np.prod(m.shape)]
outputs += [m.shape + (1, 1), np.squeeze(m[:1]), m * M.view(np.matrix), (x > 1).compress(x), np.dot(m, x)]
found = [value.tolist() for value in theano.function([x, m, s], outputs)([1, 2], M, 3)]
assert found == [[2, 3], 9, [3, 6], 4, [3, 3], [[1, 2]], [[1, 4], [9, 16]], [2], [5, 11]], found
assert np.atleast_1d(x)[0] is x and (np.atleast_1d(m.shape) == 1).tolist() == [False]
assert [y is x for y in np.repeat([x, m], [2, 1])] == [True, True, False]
assert np.asarray(0.5 * np.ones_like(x)) == 0.5 and np.ones_like(x).sum().eval({x: [5, 7]}) == 2
try:
    M.dot(x)
except TypeError:
    print("refused")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "refused\n", done.stderr


def test_a_list_of_scalars_has_its_sum_and_product_but_no_maximum():
    a = T.dscalar()
    assert graphc.function([a], [np.sum([a, 2 * a]), np.prod([a, 2])], "FAST_COMPILE")(3) == [9, 6]
    with pytest.raises(TypeError, match="truth value"):
        np.max([a, 2 * a])


def test_a_static_shape_gives_len_range_and_unpacking():
    p = T.vector("p", shape=(3,))
    (length,) = p.shape
    assert len(p) == int(length) == 3 and list(range(p.shape[0])) == [0, 1, 2]
    assert not hasattr(T.vector(), "__len__")
    for needs_length in len, lambda x: range(x.shape[0]):
        with pytest.raises(TypeError):
            needs_length(T.vector())
    with pytest.raises(ValueError, match="A vector cannot have the shape"):
        T.vector(shape=(2, 2))


def test_clip_takes_none_and_softmax_an_axis():
    assert T.clip([-1, 5], 0, None).eval().tolist() == [0, 5]
    assert T.clip([-1, 5], None, 0).eval().tolist() == [-1, 0]
    np.testing.assert_allclose(T.nnet.softmax(np.log([1.0, 3.0]), axis=0).eval(), [0.25, 0.75], strict=True)
