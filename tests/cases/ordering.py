import numpy as np

import graphc.tensor as T
from tests.cases import Case, floats, integers

SPECIAL = np.array([np.nan, 1, -0.0, np.inf, 0.0, -np.nan, -np.inf, 1, 5e-324, -3])
WIDE = np.array([2**63 - 1, -(2**63), 2**53 + 1, 2**53, -1, 0])


def sorts(xp, **options):
    return lambda x: [f(x, axis, **options) for axis in (-1, 0, None) for f in (xp.sort, xp.argsort)]


def argsorts(xp, **options):
    return lambda *xs: [xp.argsort(x, **options) for x in xs]


def of_each_dtype(values):
    return [values.astype(dtype) for dtype in ("bool", "int8", "uint8", "int64", "uint64", "float32")]


def top(x, k):
    order = np.argsort(-x if k > 0 else x, 0, kind="stable")[: abs(k)]
    return np.take_along_axis(x, order, 0), order


def searches(xp):
    return lambda x, v: [xp.searchsorted(xp.sort(x), v), xp.searchsorted(x, v, "right", xp.argsort(x))]


def running(function):
    return lambda x: [function(x, axis) for axis in (0, -1, None)]


def uniques(xp):
    return lambda x: [y for axis in (None, 1) for y in xp.unique(x, True, True, True, axis)]


CASES = [
    Case(
        "sort",
        sorts(T),
        [floats(3, 5)],
        sorts(np, kind="stable"),
        order=1,
        also=[
            [floats(2, 70)],
            [floats(0, 3)],
            [floats(1, 1)],
            [SPECIAL.reshape(2, 5)],
            [np.tile(SPECIAL, (3, 9))],
        ],
    ),
    Case(
        "argsort_dtypes",
        argsorts(T),
        of_each_dtype(integers(300)),
        argsorts(np, kind="stable"),
        also=[of_each_dtype(WIDE), of_each_dtype(np.tile(WIDE, 20))],
        dtype="int64",
    ),
    Case(
        "topk",
        lambda x, k: list(T.topk_and_argtopk(x, k, 0)),
        [floats(6, 2), 2],
        top,
        also=[[floats(90, 1), -7], [floats(90, 2), 90], [floats(3, 0), 1]],
    ),
    Case(
        "searchsorted",
        searches(T),
        [integers(30).astype(float), integers(4, 5).astype("float32")],
        searches(np),
        also=[[SPECIAL, SPECIAL[None].astype("float32")], [floats(0), floats(1, 2, dtype="float32")]],
    ),
    Case(
        "searchsorted_integers",
        lambda a, b: searches(T)(a, a) + searches(T)(b, b),
        [WIDE, WIDE.astype("uint64")],
        lambda a, b: searches(np)(a, a) + searches(np)(b, b),
    ),
    Case(
        "cumsum",
        running(T.cumsum),
        [floats(3, 4)],
        running(np.cumsum),
        also=[[floats(2, 600)], [floats(0, 2)], [floats(1, 1)]],
    ),
    Case(
        "cumprod",
        lambda x: T.cumprod(x, 1),
        [floats(2, 4, 3)],
        lambda x: np.cumprod(x, 1),
        order=3,
        also=[[np.array([[2.0, 0, 5, 1], [0, 3, 0, 0]])[..., None]], [floats(2, 0, 1)], [floats(1, 1, 2)]],
    ),
    Case(
        "running_dtypes",
        lambda b, i, f: [b.cumsum(), i.cumsum(), i.cumprod(), f.cumsum(), T.diff(b), T.diff(f, 2)],
        [integers(9) > 0, integers(9, low=1, high=99, dtype="int8"), floats(9, dtype="float32")],
        lambda b, i, f: [
            b.cumsum(),
            i.cumsum(),
            i.cumprod(),
            f.cumsum(),
            np.diff(b),
            np.diff(f, 2),
        ],
        dtype=["int64", "int64", "int64", "float32", "bool", "float32"],
        order=1,
    ),
    Case(
        "unique",
        uniques(T),
        [integers(2, 40, low=0, high=3).astype(float)],
        lambda x: [y if k == 4 else y.ravel() for k, y in enumerate(uniques(np)(x))],
        also=[[floats(2, 0)], [floats(1, 1)], [SPECIAL[None]]],
        order=1,
        smooth=False,
    ),
    Case(
        "bincount",
        lambda x, w: [T.bincount(x), T.bincount(x, w, minlength=4), T.extra_ops.to_one_hot(x, 7, "int8")],
        [integers(20, low=0, high=7, dtype="int32"), floats(20)],
        lambda x, w: [np.bincount(x), np.bincount(x, w, 4), np.eye(7)[x]],
        also=[[np.zeros(0, "int32"), floats(0)], [np.zeros(2, "int32"), floats(2)]],
        dtype=["int32", "float64", "int8"],
    ),
]
