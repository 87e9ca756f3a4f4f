import numpy as np

import graphc.tensor as T
from graphc.ops.indexing.sparse_update import SparseUpdate
from tests.cases import Case, floats, integers


def basic(x, i):
    return [x[i], x[-1, ::-1], x[i:, None, 1:-1:2], x[..., i], x[::-2][1:], x[:i, :0], x[i, i]]


def advanced(x, i, j):
    return [
        x[i],
        x[:, j],
        x[i, j],
        x[i[:, None], j],
        x[None, -1, j],
        x.take(j),
        x.take(i * 9, 1, mode="wrap"),
    ]


def updated(x, key, y, ufunc):
    x = x.copy()
    if ufunc:
        ufunc.at(x, key, y)
    else:
        x[key] = y
    return x


def updates(keys):
    def build(x, y, *indices):
        return [f(x[key], y) for key in keys(*indices) for f in (T.inc_subtensor, T.set_subtensor)]

    def reference(x, y, *indices):
        return [updated(x, key, y, ufunc) for key in keys(*indices) for ufunc in (np.add, None)]

    return {"build": build, "reference": reference}


def index_arrays(length, limit):
    return [
        integers(length, low=-limit, high=limit, dtype=dtype, seed=len(dtype)) for dtype in ("int8", "int64")
    ]


def sparse_keys(i, j):
    return [i, (i, j), np.s_[::2, j], i[:, None] * j[:2] % 3, np.s_[1:, 0]]


def sparse_updates(x, y, i, j):
    nodes = [x[key].owner for key in sparse_keys(i, j)]
    return [SparseUpdate(node.op.pattern)(x, y, T.zeros_like(y), *node.inputs[1:]) for node in nodes]


CASES = [
    Case(
        "basic",
        basic,
        [floats(4, 5), np.array(2)],
        basic,
        also=[[floats(1, 1), np.array(-1)], [floats(9, 37), np.array(-9)]],
    ),
    Case(
        "advanced",
        advanced,
        [floats(3, 4), *index_arrays(5, 3)],
        advanced,
        also=[[floats(3, 4), *index_arrays(0, 3)], [floats(1, 1), *index_arrays(1, 1)]],
        order=1,
    ),
    Case(
        "basic-updates",
        values=[floats(4, 3), floats(3), np.array(1)],
        also=[[floats(1, 0), floats(0), np.array(0)], [floats(5, 35), floats(35), np.array(-5)]],
        **updates(lambda i: [i, np.s_[i::2], np.s_[:i, ::-1]]),
    ),
    Case(
        "updates-with-repeats",
        values=[floats(3, 4), floats(7, 4), np.array([0, 2, 0, -1, 1, 0, 2])],
        also=[[floats(3, 4), floats(0, 4), np.zeros(0, "int64")], [floats(2, 35), floats(3, 35), [1, 1, 1]]],
        **updates(lambda i: [i]),
    ),
    Case(
        "updates-of-elements",
        values=[floats(3, 4), floats(20), *index_arrays(20, 3)],
        **updates(lambda i, j: [(i, j)]),
    ),
    Case(
        "extremes",
        lambda x, y, i: [x.at[i].max(y), x.at[i, 1:].min(y[:, :1].max(keepdims=True))],
        [floats(3, 4), floats(7, 4), np.array([0, 2, 0, -1, 1, 0, 2])],
        lambda x, y, i: [updated(x, i, y, np.maximum), updated(x, np.s_[i, 1:], y[:, 0].max(), np.minimum)],
        also=[[floats(2, 35), floats(3, 35), [1, 1, 1]], [[[np.nan, 0.0]], [[1, np.nan], [2, 3]], [0, 0]]],
    ),
    Case(
        "sparse-updates",
        sparse_updates,
        [floats(3, 4), floats(), *index_arrays(5, 3)],
        lambda x, y, i, j: [updated(x, key, y, np.add) for key in sparse_keys(i, j)],
        also=[[floats(3, 4), floats(), *index_arrays(n, 3)] for n in (0, 2, 40)]
        + [[floats(50, 37), floats(), *index_arrays(9, 3)]],
    ),
    Case(
        "updates-of-integers",
        values=[integers(3, 4, dtype="int8"), np.array(100, "int8"), np.array([1, 1, 1], "uint8")],
        dtype="int8",
        **updates(lambda i: [np.s_[:, i], np.s_[1:, -1]]),
    ),
]
