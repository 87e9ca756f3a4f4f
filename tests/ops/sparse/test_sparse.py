"""Sparse matrices against dense NumPy and SciPy."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import graphc
import graphc.tensor as T
from graphc import sparse
from graphc.ifelse import ifelse
from graphc.ops.sparse.kernels import SampledProduct, SparseProduct

FORMATS = ["csr", "csc"]
SHAPES = [(5, 7), (1, 1), (40, 33), (0, 3), (3, 0)]


def random_matrix(rng, shape, format, dtype="float64", density=0.3):
    """Unsorted, and with several elements at some places."""
    lines, width = shape if format == "csr" else shape[::-1]
    indptr = np.concatenate([[0], np.cumsum(rng.binomial(width, density, lines))])
    parts = rng.uniform(1, 9, indptr[-1]).astype(dtype), rng.integers(0, max(width, 1), indptr[-1]), indptr
    return getattr(scipy.sparse, f"{format}_matrix")(parts, shape)


def as_array(value):
    if scipy.sparse.issparse(value):
        value.check_format(full_check=True)
        return value.toarray()
    return value


def assert_all_close(found, expected, rtol=1e-12):
    for position, (value, wanted) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_allclose(as_array(value), wanted, rtol, rtol, err_msg=str(position), strict=True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-12), ("float32", 1e-5), ("int64", 0)])
def test_products_with_dense_operands(format, dtype, rtol, mode, rng):
    x, w, u = sparse.matrix(format, dtype=dtype), T.matrix(dtype=dtype), T.matrix(dtype=dtype)
    outputs = [sparse.dot(x, w), sparse.structured_dot(u, x), x @ w[:, 0], graphc.dot(u[0], x)]
    f = graphc.function([x, w, u], [*outputs, sparse.sampling_dot(u.T, w, x)], mode)
    for shape, width in [*zip(SHAPES, [3, 1, 85, 2, 16]), ((900, 700), 150)]:
        a = random_matrix(rng, shape, format, dtype, density=min(0.3, 20 / max(shape)))
        right, left = (
            rng.uniform(1, 9, size).astype(dtype) for size in [(shape[1], width), (width, shape[0])]
        )
        d = a.toarray()
        assert_all_close(
            f(a, right, left),
            [d @ right, left @ d, d @ right[:, 0], left[0] @ d, d * (left.T @ right.T)],
            rtol,
        )


@pytest.mark.parametrize(("one", "other"), [("csr", "csc"), ("csc", "csc")])
def test_arithmetic(one, other, mode, rng):
    def results(x, y, m):
        rows, columns = m.sum(1)[:, None], m.sum(0)
        sparse_ones = [x + y, x - y, -x, x * y, 2 * x, x / 4, m * x, x * rows, x * columns, x.T]
        return [*sparse_ones, m + x, x - m, x + 1, x.sum(), x.sum(0), x.sum(-1), x @ y.T]

    inputs = [sparse.matrix(one, dtype="float64"), sparse.matrix(other, dtype="float64"), T.dmatrix()]
    f = graphc.function(inputs, results(*inputs), mode)
    for shape in SHAPES:
        a, b, m = random_matrix(rng, shape, one), random_matrix(rng, shape, other), rng.normal(size=shape)
        found = f(a, b, m)
        assert_all_close(found, results(a.toarray(), b.toarray(), m))
        formats = [getattr(value, "format", None) for value in found]
        assert formats == [one] * 9 + [({*FORMATS} - {one}).pop()] + [None] * 7


def test_conversions_and_stacks(mode, rng):
    x, y, m = sparse.csr_matrix(dtype="float32"), sparse.csc_matrix(dtype="float64"), T.dmatrix()
    outputs = [
        sparse.vstack([x, y, x], format="csr"),
        sparse.hstack([x, y]),
        sparse.hstack([y], dtype="int32"),
    ]
    outputs += [sparse.csr_from_dense(m), sparse.csc_from_dense(m), sparse.dense_from_sparse(y), x.shape]
    f = graphc.function([x, y, m], outputs, mode)
    for shape in SHAPES:
        a, b = random_matrix(rng, shape, "csr", "float32"), random_matrix(rng, shape, "csc")
        c, d = as_array(a.copy()), b.toarray()
        found = f(a, b, d)
        expected = [np.vstack([c, d, c]), np.hstack([c, d]), d.astype("int32"), d, d, d, np.array(shape)]
        assert_all_close(found, expected, 1e-6)
        assert [value.format for value in found[:5]] == ["csr", "csc", "csc", "csr", "csc"]
        assert found[3].nnz == found[4].nnz == np.count_nonzero(d)


@pytest.mark.parametrize("format", FORMATS)
def test_indexing(format, mode, rng):
    keys = [
        np.s_[1:4],
        np.s_[::-2, 2:],
        np.s_[[4, 0, 0]],
        np.s_[:, [-1, 3]],
        np.s_[2, -1],
        np.s_[[1, 2], [3, 0]],
    ]
    x, a = sparse.matrix(format, dtype="float64"), random_matrix(rng, (5, 7), format, density=0.7)
    f = graphc.function([x], [x[key] for key in keys], mode)
    assert_all_close(f(a), [a.toarray()[key] for key in keys])
    with pytest.raises(IndexError, match="out of bounds"):
        f(a[:3])


def test_structured_functions_see_each_stored_place_once(mode):
    a = scipy.sparse.csr_matrix(([1.0, 2.0, 0.0], [1, 1, 0], [0, 2, 3]), (2, 2))
    x = sparse.csr_matrix(dtype="float64")
    outputs = [sparse.structured_add(x, 2), sparse.structured_add(x, [10, 20]), sparse.sqr(x), x * np.inf]
    outputs += [sparse.sp_ones_like(sparse.remove0(x)), sparse.sp_zeros_like(x)]
    expected = [[[0, 5], [2, 0]], [[0, 23], [10, 0]], [[0, 9], [0, 0]], [[0, np.inf], [np.nan, 0]]]
    expected += [[[0, 1], [0, 0]], [[0, 0], [0, 0]]]
    assert_all_close(graphc.function([x], outputs, mode)(a), np.array(expected))
    assert a.nnz == 3


def test_properties_are_those_stored(mode, rng):
    x, a = sparse.csr_matrix(dtype="float64"), random_matrix(rng, (6, 5), "csr", density=0.8)
    parts = sparse.csm_properties(x)
    *found, again = graphc.function([x], [*parts, sparse.CSR(*parts)], mode)(a)
    assert_all_close(found, [a.data, a.indices, a.indptr, np.int32([6, 5])], 0)
    assert again.indices.tolist() == a.indices.tolist()
    assert not any(np.shares_memory(a.data, data) for data in (found[0], again.data))


def test_linear_operations_give_the_gradient_of_every_element(mode, rng):
    w = rng.normal(size=(4, 2))

    def cost(library, x, m, stack):
        y = stack([-x, 3 * x + x * m]).T.T
        return (
            (library.dot(y[1:], w) ** 2).sum() + (x * x).sum() + (x.sum(0) ** 2).sum() + ((x + m) ** 2).sum()
        )

    x, m, d = sparse.csr_matrix(dtype="float64"), T.dmatrix(), T.dmatrix()
    from_dense = sparse.csc_from_dense
    costs = [cost(sparse, x, m, sparse.vstack), cost(sparse, from_dense(d), m, sparse.vstack)]
    outputs = [
        *graphc.grad(costs[0], [x, m]),
        graphc.grad(costs[1], d),
        graphc.Rop(costs[0], x, from_dense(m)),
    ]
    plain = cost(T, d, m, T.concatenate)
    expected = [*graphc.grad(plain, [d, m, d]), graphc.Rop(plain, d, m)]
    a, values = random_matrix(rng, (3, 4), "csr"), rng.normal(size=(3, 4))
    wanted = graphc.function([d, m], expected, "FAST_COMPILE")(a.toarray(), values)
    assert_all_close(graphc.function([x, d, m], outputs, mode)(a, a.toarray(), values), wanted)


def test_structured_gradients_keep_the_pattern(mode, rng):
    x, w = sparse.csr_matrix(dtype="float64"), rng.normal(size=(7, 3))
    costs = [sparse.structured_dot(x, w).sum(), x.toarray().sum(), sparse.sp_sum(x, sparse_grad=True)]
    a = random_matrix(rng, (5, 7), "csr")
    found, is_stored = (
        graphc.function([x], [graphc.grad(cost, x) for cost in costs], mode)(a),
        a.toarray() != 0,
    )
    assert_all_close(found, [is_stored * w.sum(1), is_stored * 1.0, is_stored * 1.0])
    assert {value.nnz for value in found} == {is_stored.sum()}


def test_gradient_of_the_data_needs_no_dense_matrix(mode):
    data, w, n = T.dvector(), T.dmatrix(), 1_000_000
    x = sparse.CSR(data, [n - 1, 0], np.minimum(np.arange(n + 1), 2), (n, n))
    f = graphc.function([data, w], graphc.grad(sparse.dot(x.T, w).sum(), data), mode)
    assert f([1, 1], np.arange(1.0, n + 1)[:, None]).tolist() == [1, 2]


def test_python_only_takes_apart_and_puts_together():
    x, w = sparse.csr_matrix(), T.matrix()
    y = sparse.structured_add(2 * x, 1).T
    f = graphc.function([x, w], [y, graphc.grad(sparse.dot(y, w).sum(), w)], "FAST_RUN")
    assert [type(node.op) for node in f.python_nodes] == [sparse.CSMProperties, sparse.CSM]
    assert {"cancel_sparse_round_trip", "drop_full_gradient"} <= {name for name, _ in f.maker.rewrites}


def test_arguments_are_converted_but_never_narrowed(mode):
    x, d = sparse.csr_matrix(dtype="float32"), np.array([[0, 1.5], [2, 0]], "float32")
    f = graphc.function([x], x.toarray(), mode)
    kinds = ["csr_array", "csc_matrix", "coo_array", "lil_matrix", "dok_matrix", "dia_matrix", "bsr_matrix"]
    for value in [d, d.tolist(), *[getattr(scipy.sparse, kind)(d) for kind in kinds]]:
        assert_all_close([f(value)], [d])
    wide = scipy.sparse.csr_matrix(d, dtype="float64")
    with pytest.raises(TypeError, match="loss of precision"):
        f(wide)
    assert_all_close([graphc.function([x], x.toarray(), mode, allow_input_downcast=True)(wide)], [d])
    with pytest.raises(TypeError, match="dimensions"):
        f(scipy.sparse.coo_array(d[0]))


def test_shared_variables_and_constants(mode):
    a = scipy.sparse.csc_array(np.array([[0, 2.0], [1, 0]]))
    s, c = graphc.shared(a), sparse.as_sparse_variable(a)
    a.data[:] = 0
    s, c = pickle.loads(pickle.dumps([s, 2 * c]))
    cost = sparse.structured_dot(s, np.array([1.0, 10.0])).sum()
    step = graphc.function([], cost, mode, updates={s: s + c - graphc.grad(cost, s)})
    assert s.type == sparse.SparseType("csc", "float64")
    assert [step(), step()] == [21, -38]
    assert s.get_value().toarray().tolist() == [[0, -10], [3, 0]]


def test_loops(mode):
    data, h = T.dvector(), T.dvector()

    def matrix():
        return sparse.CSR(data, [1, 0], [0, 1, 2], (2, 2))

    x = matrix()
    outside = graphc.scan(lambda h: x @ h, outputs_info=h, n_steps=2)[0][-1].sum()
    inside = graphc.scan(lambda h: sparse.structured_dot(matrix(), h), outputs_info=h, n_steps=2)[0][-1].sum()
    f = graphc.function([data, h], [outside, graphc.grad(outside, h), graphc.grad(inside, data)], mode)
    assert [value.tolist() for value in f([2, 3], [1, 10])] == [66, [6, 6], [33, 22]]
    with pytest.raises(graphc.gradient.NullTypeGradError, match="inside its body"):
        graphc.grad(outside, data)


def test_branches(mode):
    x, flag = sparse.csr_matrix(dtype="float64"), T.bscalar()
    cost = ifelse(flag, sparse.structured_dot(x, [1, 2]).sum(), 0.1)
    f = graphc.function([x, flag], graphc.grad(cost, x), mode)
    assert [as_array(f(np.eye(2), value)).tolist() for value in (1, 0)] == [
        [[1, 0], [0, 2]],
        [[0, 0], [0, 0]],
    ]


MALFORMED = [
    ([0, 3], [0, 1, 2], "index"),
    ([-1, 0], [0, 1, 2], "index"),
    ([2**32, 0], [0, 1, 2], "index"),
    ([0, 1], [0, 9, 2], "never fall"),
    ([0, 1], [1, 1, 2], "start at 0"),
    ([0, 1], [0, 1, 7], "end at"),
    ([0, 1], [0, 2], "one entry more"),
    ([0, 1], [], "one entry more"),
    ([0], [0, 1, 2], "as many entries"),
]


def test_malformed_parts_are_an_error(mode):
    indices, indptr, data = T.lvector(), T.lvector(), np.ones(2)
    x, given, other = sparse.CSR(data, indices, indptr, (2, 3)), sparse.csr_matrix(), sparse.csc_matrix()
    built = [graphc.function([indices, indptr], y, mode) for y in (x, sparse.dot(x, np.ones(3)))]
    passed = [graphc.function([y], y.toarray(), mode) for y in (given, other)]
    for bad_indices, bad_indptr, message in MALFORMED:
        a = scipy.sparse.csr_matrix((2, 3))
        a.data, a.indices, a.indptr = data, np.int64(bad_indices), np.int64(bad_indptr)
        for f, arguments in [*[(f, [a.indices, a.indptr]) for f in built], *[(f, [a]) for f in passed]]:
            with pytest.raises(ValueError, match=message):
                f(*arguments)


def test_routines_check_what_they_read(mode):
    indices, indptr, data, w = T.ivector(), T.ivector(), np.ones(2), np.ones((2, 2))
    outputs = [SparseProduct(transposed)(data, w, indices, indptr, 2) for transposed in (False, True)]
    for y in [*outputs, SampledProduct()(w, w, indices, indptr)]:
        f = graphc.function([indices, indptr], y, mode)
        for bad_indices, bad_indptr, message in MALFORMED[:2] + MALFORMED[3:6]:
            with pytest.raises(ValueError, match=message):
                f(bad_indices, bad_indptr)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, y: x + y, r"\(2, 3\) and \(2, 4\)"),
        (lambda x, y: (x * y.toarray()).sum(), r"\(2, 3\) and \(2, 4\)"),
        (lambda x, y: sparse.vstack([x, y]), "columns, but there are 3 and 4"),
        (lambda x, y: sparse.dot(x, y.toarray()), "3 and 2"),
        (lambda x, y: sparse.structured_dot(x, y), "3 and 2"),
    ],
)
def test_mismatched_shapes_are_refused_with_the_numbers(build, message, mode):
    x, y = sparse.csr_matrix(), sparse.csr_matrix()
    with pytest.raises(ValueError, match=message):
        graphc.function([x, y], build(x, y), mode)(np.eye(2, 3), np.eye(2, 4))


def test_wrong_operands_are_refused_when_built():
    x = sparse.csr_matrix()
    for build in [
        lambda: sparse.dot(T.matrix(), T.matrix()),
        lambda: sparse.dot(x, T.tensor3()),
        lambda: sparse.as_sparse_variable(np.eye(2)),
        lambda: sparse.CSR([1.0], [0.5], [0, 1], (1, 1)),
        lambda: x / x,
        lambda: T.exp(x),
    ]:
        with pytest.raises(TypeError):
            build()
    with pytest.raises(ValueError, match="'csr' or 'csc'"):
        sparse.matrix("coo")


def test_scipy_is_imported_on_use():
    program = "import sys, graphc as g; g.sparse.csr_matrix() * g.shared(1); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
