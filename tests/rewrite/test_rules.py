"""Each rule fires, and keeps the value. Expressions that only look alike keep their values and errors."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.compile import Mode
from graphc.ops.indexing.sparse_update import SparseUpdate
from graphc.rewrite.engine import RULES
from graphc.tensor import nnet

x, y, v, row, s, b = (
    T.dmatrix("x"),
    T.dmatrix("y"),
    T.dvector("v"),
    T.drow("row"),
    T.dscalar("s"),
    T.bvector("b"),
)
VALUES = {
    x: [[1.5, -2, 0.25], [4, 0.5, -3]],
    y: [[-1, 3, 2], [0.75, -0.5, 6]],
    v: [2, -1, 0.5],
    row: [[3, -4, 5]],
    s: 0.3,
    b: [-128, 127, 3],
}
PLAIN = Mode("py", None)
SPECTRUM = np.fft.rfft(v)


def scattered(key, values):
    return T.inc_subtensor(T.zeros_like(x)[key], values)


EXAMPLES = {
    "constant_folding": [x + T.exp(T.constant(2.0))],
    "useless_copy": [x.copy(), graphc.gradient.grad_clip(x, 0, 1)],
    "useless_cast": [b.astype("int32").astype("float32")],
    "useless_dimshuffle": [x.dimshuffle(0, 1), row.dimshuffle("x", 1)],
    "join_dimshuffles": [x.dimshuffle(1, "x", 0).dimshuffle(2, 0)],
    "useless_reshape": [T.exp(x).reshape(x.shape), v.reshape(-1)],
    "join_reshapes": [x.flatten().reshape((3, 2)), x.reshape((-1,)).reshape((3, -1))],
    "useless_slice": [x[0:, ::1], x[: x.shape[0]], v[:, None]],
    "useless_reduction": [row.sum(0), row.max(0), x.prod(())],
    "useless_static_shape": [T.vector().type.filter_variable(T.stack([s, s])) + 1],
    "join_static_shapes": [T.addbroadcast(T.unbroadcast(row, 0), 0)],
    "untranspose_product": [
        T.dot(x.T, y[:, 0]),
        T.dot(v, x.T),
        T.batched_dot(T.stack([x, y]).swapaxes(1, 2), x[:, 1:]),
    ],
    "fill_to_alloc": [T.fill(x, s), T.fill(row, v[:, None])],
    "useless_alloc": [T.alloc(x * y, y.shape[0], x.shape[1])],
    "join_allocs": [T.alloc(T.alloc(s, 3), 2, 3)],
    "lift_alloc_from_dimshuffle": [T.alloc(v, 2, 3).T],
    "lift_alloc": [T.exp(T.alloc(s, 2, 3)), T.alloc(v, 2, 3) * y],
    "lift_shape": [T.dot(x, y.T).shape, T.concatenate([x, y])[1:].shape[0]],
    "split_shape": [x.shape],
    "static_extent": [row.shape[0]],
    "index_vector": [x.shape[::-1], x.shape[T.constant(1)], T.stack([b[0], s])[0], x.shape[2:]],
    "neutral_operand": [x + 0, 0 + x, x - 0, 1 * x, x / 1, x**1, b * 1.0, row * np.ones((2, 3))],
    "minus_one": [x * -1, x / -1, b * -1.0],
    "times_zero": [x * 0, 0.0 * b, T.zeros_like(row) / y, v * np.zeros((2, 3))],
    "double_negation": [T.neg(-x), T.neg(-b)],
    "negated_term": [x + -y, -x + y, x - -y],
    "negated_factors": [-x * -y, -x / 2, 3 * -b],
    "small_power": [x**2, x**-1, b**2, b**2.0],
    "cancel": [x * y / y, y * (row / y), s * y / y],
    "gather_constants": [x * 2 * 3, 100 + b + 100, b * 7 * 9],
    "useless_switch": [
        T.switch(1, row, y),
        T.switch(0, x, b),
        T.switch(x > 0, v, v).sum() + T.switch(x > 0, y, y),
    ],
    "store_as_increment": [T.set_subtensor(x[[1, 0]], x[[1, 0]] + v)],
    "sum_repeats_first": [T.inc_subtensor(x.astype("float32")[[0, 0]], v).astype("float64")],
    "sparse_increment": [
        y + scattered([1, 1], v),
        scattered(0, v) + row,
        y - s * scattered([1, 0, 1], v) / 2,
        y - T.inc_subtensor(scattered(0, v)[[1, 1]], s),
    ],
    "whole_increment": [
        T.inc_subtensor(x[:], v),
        T.set_subtensor(x[:, None], s),
        T.set_subtensor(b[:], v * 2),
    ],
    "use_stable_form": [T.log(1 + T.exp(x))],
    "complement_of_sigmoid": [1 - nnet.sigmoid(x)],
    "sum_of_shares": [
        (x / x.sum(1, keepdims=True)).sum(1),
        (v / v.sum())[None].sum(-1, keepdims=True),
        (x / x.sum(0)).T.sum(1),
        (x[:, :0] / x[:, :0].sum(1)[:, None]).sum(1),
    ],
    "share_exponentials": [nnet.softmax(x) * nnet.logsoftmax(x)],
    "parts_of_complex": [(x * 1j + y).imag, np.fft.irfft(np.fft.rfft(v))],
    "complex_of_parts": [T.complex(SPECTRUM.real, SPECTRUM.imag)],
    "fuse_elemwise": [T.tanh(x) * y + (b > 0)],
}


def compiled(outputs, mode):
    return graphc.function(list(VALUES), outputs, mode, on_unused_input="ignore")


def assert_keeps_values(outputs, mode):
    for found, expected in zip(*[compiled(outputs, m)(*VALUES.values()) for m in (mode, PLAIN)]):
        np.testing.assert_allclose(found, expected, rtol=1e-14, strict=True)


def test_every_rule_has_an_example_and_states_its_identity():
    own = {name: r for name, r in RULES.items() if r.transform.__module__.split(".")[-1] in SUBJECTS}
    assert set(own) == set(EXAMPLES)
    assert all("->" in r.transform.__doc__ for r in own.values())


SUBJECTS = [
    "algebra",
    "allocs",
    "branches",
    "complex",
    "folding",
    "fusion",
    "increments",
    "shapes",
    "stability",
    "views",
]


@pytest.mark.parametrize("name", EXAMPLES)
def test_rule_fires_unless_it_is_excluded(name):
    mode = Mode("py", "fast_run").including("theano")
    for example in EXAMPLES[name]:
        assert name in dict(compiled(example, mode).maker.rewrites), graphc.pp(example)
        assert name not in dict(compiled(example, mode.excluding(name)).maker.rewrites)


@pytest.mark.parametrize("name", EXAMPLES)
def test_rule_keeps_values(name, fast):
    assert_keeps_values(EXAMPLES[name], fast.including(name))


def test_lookalikes_keep_their_values(fast):
    zero = x - x
    unsigned = b.astype("uint8")
    outputs = [zero / zero, 1 / (0 - zero), (x / 0) * 0, x + -b, v - -unsigned, (-b) * -v, (b * 2) * 3.0]
    outputs += [(b * b) / b, v.astype("float32").astype("float64") / 3, x.astype("int8").astype("float64")]
    outputs += [
        (x + 1e20) + -1e20,
        T.exp(100 * x) * 2.0**-600 * 2.0**-600,
        b.sum(()),
        v[0::-1],
        v[:-1],
        v[0:2],
    ]
    outputs += [y + T.set_subtensor(T.zeros_like(x)[[0, 0]], v), y + T.inc_subtensor(T.ones_like(x)[0], v)]
    outputs += [y + x * scattered(0, v), y + s / scattered(0, v), scattered(0, v) - y]
    outputs += [(s * x).prod(axis=0), (s * x).prod(axis=1), y / T.switch(x > 0, x, 0)]
    assert_keeps_values(outputs, fast)


@pytest.mark.parametrize(
    "output",
    [
        x * np.ones((3, 3)),
        x + T.zeros((5, 3)),
        x + T.zeros_like(y.T),
        x * y.T / y.T,
        T.switch(1, x, y.T),
        T.switch(x > 0, y.T, y.T),
        T.switch(x > 0, 1.0, 0) * y.T,
        x.reshape((4, -1)).reshape((6,)),
        T.alloc(T.alloc(v, 4), 2, 3 + x.shape[0] - 1),
        T.unbroadcast(T.addbroadcast(x, 0), 0),
        y.T + scattered(0, v),
        T.inc_subtensor(row[:], x),
        T.set_subtensor(x[:], y.T),
        T.log(T.ones_like(y.T) + T.exp(x)),
    ],
    ids=graphc.pp,
)
def test_shape_errors_stay(output, fast):
    for mode in (PLAIN, fast):
        f = compiled(output, mode)
        with pytest.raises(ValueError):
            f(*VALUES.values())


def test_a_sparse_update_touches_no_dense_tensor(fast):
    table, rows = graphc.shared(np.ones((5, 2))), T.ivector()
    cost = (table[rows] ** 2).sum() + table[0].sum() + table[1:3].sum()
    f = graphc.function([rows, s], updates=[(table, table - s * graphc.grad(cost, table))], mode=fast)
    result = f.maker.fgraph.outputs[0]
    assert isinstance(result.owner.op, SparseUpdate) and result.owner.inputs[0] in f.maker.fgraph.inputs
    f([4, 4, 0], 0.25)
    np.testing.assert_array_equal(table.get_value()[:, 0], [0.25, 0.75, 0.75, 1, 0])


def test_a_long_sum_of_increments_is_one_chain():
    cost = sum((v[position % 3] * position for position in range(1, 200)), v[0])
    f = compiled(graphc.grad(cost, v), Mode("py", "fast_run"))
    assert sum(isinstance(node.op, T.Alloc) for node in f.maker.fgraph.toposort()) == 1
    assert len(f.maker.rewrites) < 10 * 200
    np.testing.assert_array_equal(f(*VALUES.values()), [sum(range(k, 200, 3)) + (k == 0) for k in range(3)])


@pytest.mark.parametrize(
    "wide, narrow, value", [("float64", "float32", 0.1), ("int64", "int8", 300), ("int32", "uint32", -1)]
)
def test_a_cast_that_loses_something_stays(wide, narrow, value):
    x, value = T.scalar(dtype=wide), np.array(value, wide)
    last = "float64" if wide == "float64" else "int64"
    f = graphc.function([x], x.astype(narrow).astype(last), graphc.Mode("py", "fast_run"))
    assert f(value) == value.astype(narrow).astype(last) != value
