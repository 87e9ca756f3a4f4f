"""float16 is stored as such, computed in float32, and rounded once by each Op."""

import numpy as np
import pytest

import graphc
import graphc.sparse
import graphc.tensor as T
from graphc import nn
from graphc.tensor.shared_randomstreams import RandomStreams
from graphc.testing import check_op, verify_grad
from graphc.testing.op_checker import CheckedGraph
from tests.cases import all_cases, floats

EVERY = np.arange(2**16, dtype="uint16").view("float16")
FLAGS = ["", "-DGC_VECTOR_BYTES=16", "-DGC_VECTOR_BYTES=64", "-DGC_PORTABLE_FLOAT16"]


def declare(ndim):
    return T.TensorType("float16", [False] * ndim)()


def halves(*shape, **options):
    return floats(*shape, dtype="float16", **options)


def assert_same_bits(found, expected):
    """But one NaN is as good as another."""
    assert found.dtype == expected.dtype
    bits = f"uint{8 * expected.itemsize}"
    np.testing.assert_array_equal(*[np.where(np.isnan(x), np.nan, x).view(bits) for x in (found, expected)])


def rounding_edges(dtype):
    """Every float16, every tie between two of them, and the neighbours of those in `dtype`."""
    steps = np.append(EVERY[:0x7C00].astype(dtype), np.array(2**16, dtype))
    points = np.concatenate([steps, (steps[:-1] + steps[1:]) / 2])
    far = np.array([np.finfo(dtype).max, np.finfo(dtype).tiny, 1e-30, 1e9, np.inf, np.nan], dtype)
    edges = np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, 0), far])
    return np.concatenate([edges, -edges])


@pytest.fixture(scope="module", params=FLAGS, ids=[f"native {flags}".strip() for flags in FLAGS])
def convert(request):
    """Each conversion in vectors, and then in scalars, which is how a gather is done."""
    h, f, d, i = declare(1), T.fvector(), T.dvector(), T.lvector()
    pairs = [(h, "float32"), (h, "float64"), (f, "float16"), (d, "float16")]
    results = [x.astype(dtype) for x, dtype in pairs] + [h[i].astype("float32"), f[i].astype("float16")]
    with graphc.change_flags(cflags=f"{graphc.config.cflags} {request.param}".strip()):
        return graphc.function([h, f, d, i], results, "FAST_RUN")


@np.errstate(all="ignore")
def check_conversions(convert, h, f, d):
    expected = [h.astype("float32"), h.astype("float64"), f.astype("float16"), d.astype("float16")]
    for found, wanted in zip(convert(h, f, d, np.arange(len(h))), expected + expected[::2], strict=True):
        assert_same_bits(found, wanted)


def test_conversions_match_numpy_at_every_value_and_rounding_edge(convert):
    f, d = rounding_edges("float32"), rounding_edges("float64")
    check_conversions(convert, np.resize(EVERY, len(f)), f, d)


def test_conversions_match_numpy_in_tails(convert, rng):
    pools = EVERY, rounding_edges("float32"), rounding_edges("float64")
    for length in list(range(35)) * 10:
        check_conversions(convert, *[rng.choice(pool, length) for pool in pools])


def test_fused_ops_round_as_numpy_does(mode, rng):
    def formulas(x, y, k, where):
        return [
            x * y + x / y - k,
            where(x < y, -x, abs(y)),
            (x + y).astype("float32") * x,
            (x * y).astype(bool),
        ]

    x, y, k = declare(1), declare(1), T.bvector()
    values = EVERY, rng.permutation(EVERY), rng.integers(-128, 128, len(EVERY), "int8")
    with np.errstate(all="ignore"):
        expected = formulas(*values, np.where)
    found = graphc.function([x, y, k], formulas(x, y, k, T.switch), mode)(*values)
    for result, wanted in zip(found, expected):
        np.testing.assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize(
    ("floatX", "dtypes"),
    [("float64", [32, 64, 64]), ("float32", [32, 32, 32]), ("float16", [16, 16, 16])],
)
def test_dtypes(floatX, dtypes):
    with graphc.change_flags(floatX=floatX):
        h, b = declare(1), T.bvector()
        results = [h * 0.5, h * 0.1, b / b, h + 1, h + b, T.exp(h), h.var(), h + 1000, T.exp(b), h + 100_000]
    assert [y.dtype for y in results] == [f"float{bits}" for bits in [*dtypes, 16, 16, 16, 16, 16, 32, 32]]


@pytest.mark.parametrize("name", ["relu", "elu", "hard_sigmoid", "ultra_fast_sigmoid", "softsign"])
def test_activations_keep_float16(name):
    h = declare(1)
    y = getattr(T.nnet, name)(h)
    assert y.dtype == graphc.grad(y.sum(), h).dtype == "float16"


def test_totals_are_kept_wider_than_float16(mode):
    x, i = declare(1), T.lvector()
    short, image = x[:4096], x.reshape((1, 1, -1))
    results = {
        short.sum(acc_dtype="float16"): 4096,
        T.dot(short, short): 4096,
        T.dot(short.reshape((2, -1))[:, :2047], T.ones((2047, 2), "float16"))[0, 0]: 2047,
        T.cumsum(short)[-1]: 4096,
        T.inc_subtensor(x[i], short)[0]: 4096,
        nn.conv(image[..., :4096], image[..., :4096]).sum(): 4096,
        nn.pool(image, (4096,), mode="sum").max(): 4096,
        x.mean(): 1,
        (x * np.resize([1, -1], 2**18).astype("float16")).std(): 1,
        x.norm(2): 512,
        T.nnet.softmax(x[None]).sum(): 1,
        graphc.grad(x.mean(), x).sum(): 1,
        nn.batch_norm_train(image, None, None, x[:1], x[:1], momentum=0.5)[2].sum(): 0.5,
    }
    found = graphc.function([x, i], list(results), mode)(np.ones(2**18, "float16"), np.zeros(4096, "int64"))
    np.testing.assert_array_equal(found, np.array(list(results.values()), "float16"), strict=True)


def test_max_pooling_of_a_fused_expression_loses_no_gradient(mode):
    a, b, c = declare(4), declare(4), declare(4)
    pooled = nn.pool(a * b + c, (2, 2), ties="first")
    values = [halves(2, 3, 10, 38, seed=seed) for seed in range(3)]
    found, gradient = graphc.function([a, b, c], [pooled, graphc.grad(pooled.sum(), c)], mode)(*values)
    windows = (2, 3, 5, 2, 19, 2)
    assert_same_bits(found, (values[0] * values[1] + values[2]).reshape(windows).max((3, 5)))
    assert (gradient.reshape(windows).sum((3, 5)) == 1).all()


def test_a_loop_rounds_its_state_at_each_step(mode):
    x, values = declare(1), halves(300)
    totals, _ = graphc.scan(lambda term, total: total + term, x, np.float16(100))
    assert_same_bits(graphc.function([x], totals, mode)(values), np.cumsum([np.float16(100), *values])[1:])


def test_training_with_floatx_float16(mode):
    inputs, truth = halves(64, 3), np.array([0.5, -1, 2], "float16")
    with graphc.change_flags(floatX="float16"):
        x, w = T.matrix(), graphc.shared(np.zeros(3, "float16"))
        cost = T.sqr(T.dot(x, w) - inputs @ truth).mean()
        train = graphc.function([x], cost, mode, updates={w: w - 0.2 * graphc.grad(cost, w)})
    for _ in range(30):
        train(inputs)
    np.testing.assert_allclose(w.get_value(), truth, atol=1e-2, strict=True)


def test_draws_are_rounded_from_float32_and_stay_inside_the_unit_interval(mode):
    def draws(dtype):
        streams, size = RandomStreams(3), (50_000,)
        return [streams.uniform(size, dtype=dtype), streams.normal(size, dtype=dtype)]

    uniform, normal, *wide = graphc.function([], draws("float16") + draws("float32"), mode)()
    assert 0 < uniform.min() < uniform.max() < 1 == wide[0].astype("float16").max()
    np.testing.assert_allclose(uniform, wide[0].astype("float16"), 2**-11, strict=True)
    assert_same_bits(normal, wide[1].astype("float16"))


def test_the_checkers_pass_a_right_gradient_and_find_a_wrong_one():
    point = [halves(3, 4), halves(4, 2)]
    check_op(
        lambda x, w: T.tanh(T.dot(x, w) / 4), point, lambda x, w: np.tanh(x @ w / 4), dtype="float16", order=1
    )
    verify_grad(lambda x, w: T.tanh(T.dot(x, w)), point, mode="FAST_COMPILE")
    with pytest.raises(graphc.gradient.GradientError):
        verify_grad(lambda x, w: graphc.gradient.grad_scale(T.dot(x, w), 2), point, mode="FAST_COMPILE")


def test_sparse_matrices_refuse_float16():
    with pytest.raises(TypeError, match="cannot hold float16"):
        graphc.sparse.csr_matrix(dtype="float16")


# The rows of the Op checker, against the same graphs in float32.

#: These rows are tied to float64, have no gradient, or are sparse.
NOT_SWEPT = (
    "loops-op_from_graph",
    "shapes-python-",
    "shapes-undefined-gradient",
    "random-",
    "sparse-",
)
#: These mix in wider operands or Python floats, or ask for a dtype.
MIXED = ("elemwise-powers", "elemwise-casts", "products-dot-mixed-dtypes", "shapes-joins")
MIXED += ("nnet-activations", "nnet-activations-float32")
#: SciPy's ufuncs have no float16 loops, and a solver works in float32 at least.
MIXED += (
    "special-gammaincinv_gammainccinv",
    "special-betainc_betaincinv",
    "special-ndtri_exp",
    "special-kve",
)
MIXED += ("special-i0e_i1e", "special-ive_owens_t", "special-hyp2f1", "loops-root")
NATIVE = ["nnet-crossentropies", "shapes-joins", "products-dot-of-views", "reductions-extremes-at-ties"]
CASES = {
    name: case
    for name, case in all_cases().items()
    if not name.startswith(NOT_SWEPT) and any(np.asarray(value).dtype.kind == "f" for value in case.values)
}


@np.errstate(all="ignore")
def results_and_gradients(case, dtype, mode):
    values = [
        v.astype("float16").astype(dtype) if v.dtype.kind == "f" else v for v in map(np.asarray, case.values)
    ]
    types = [
        declared.clone(value.dtype) if isinstance(declared, T.TensorType) else declared
        for declared, value in zip(case.types or [None] * len(values), values)
    ]
    graph = CheckedGraph(case.build, values, types, 0, None)
    results = [y for y in graph.outputs if y.dtype in T.float_dtypes]
    wrt = [x for k, x in enumerate(graph.inputs) if x.dtype == dtype and k in (case.wrt or [k]) and results]
    weights = [y.ones_like() for y in results]
    gradients = graphc.Lop(results, wrt, weights, disconnected_inputs="ignore") if wrt and case.order else []
    return graphc.function(graph.inputs, graph.outputs + gradients, mode, on_unused_input="ignore")(*values)


@pytest.mark.parametrize(("name", "backend"), [(n, "numpy") for n in CASES] + [(n, "native") for n in NATIVE])
def test_case_in_float16(name, backend):
    mode = "FAST_RUN" if backend == "native" else "FAST_COMPILE"
    found = results_and_gradients(CASES[name], "float16", mode)
    expected = results_and_gradients(CASES[name], "float32", graphc.Mode("py", None))
    for value, wanted in zip(found, expected, strict=True):
        if name not in MIXED:
            assert value.dtype == ("float16" if wanted.dtype == "float32" else wanted.dtype)
        with np.errstate(over="ignore"):
            rounded = wanted.astype(value.dtype).astype("float64")
        largest = np.abs(rounded[np.isfinite(rounded)]).max(initial=0)
        np.testing.assert_allclose(value.astype("float64"), rounded, 0, 1e-2 * (1 + largest), strict=True)
