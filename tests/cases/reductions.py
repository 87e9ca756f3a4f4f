import numpy as np

import graphc.tensor as T
from tests.cases import Case, floats, integers

AXES = [None, 0, 1, -1, (0, 2), ()]
SHAPES = [(1, 1, 1), (3, 1, 37), (18, 5, 1)]
EMPTY_SHAPES = [(0, 3, 2), (2, 3, 0)]


def over_axes(name, axes=AXES):
    def build(x):
        return [getattr(x, name)(axis=axis, keepdims=axis == 1) for axis in axes]

    return build


def case(name, shapes, order=2, low=-2.0, axes=AXES):
    samples = [[floats(*shape, low=low, high=1.5)] for shape in shapes]
    build = over_axes(name, axes)
    return Case(name, build, [floats(2, 3, 4)], build, also=samples, order=order)


def of_integers(x):
    names = ["sum", "prod", "max", "min", "argmax", "argmin", "all", "any", "mean"]
    return [getattr(x, name)(axis=axis) for name in names for axis in (0, 1)]


def positions(x):
    return [x.argmax(), x.argmin(0), x.argmax(1, keepdims=True), x.argmin(-1)]


def with_nans(*shape):
    x = floats(*shape)
    return np.where(x > 1.8, np.nan, np.where(x < -1.5, -np.inf, x))


def spreads(x):
    return [x.mean(), x.mean(0, keepdims=True), x.var(1), x.std(axis=(0, 1), ddof=1)]


CASES = [
    case("sum", SHAPES + EMPTY_SHAPES),
    case("prod", SHAPES + EMPTY_SHAPES, order=1, low=0.5, axes=[1, (0, 2)]),
    case("max", SHAPES),
    case("min", SHAPES, order=1, axes=[None, 1]),
    Case(
        "prod-with-zeros",
        lambda x: x.prod(axis=1),
        [np.array([[2.0, 3, 5, 7], [2, 0, 5, 7], [0, 3, 0, 7], [0, 0, 0, 7], [0, 0, 0, 0]])],
        lambda x: x.prod(axis=1),
        order=3,
    ),
    Case("mean-and-spread", spreads, [floats(3, 4)], spreads, also=[[floats(1, 2)], [floats(19, 35)]]),
    Case(
        "norms",
        lambda x, p: [x.norm(2), x.norm(2, 0, True), x.norm(3, 1), x.norm(p, 0)],
        [floats(3, 4), np.array(2.5)],
        lambda x, p: [np.linalg.norm(x, *options) for options in [(), (2, 0, True), (3, 1), (p, 0)]],
        also=[[floats(*shape, low=0.5), np.array(p)] for shape, p in [((1, 1), -1.5), ((19, 35), 0.5)]],
    ),
    Case(
        "float32",
        lambda x: [x.sum(0), x.mean(), x.max(1), x.sum(1, dtype="float64"), x.sum(acc_dtype="float32")],
        [floats(5, 21, dtype="float32")],
        lambda x: [x.sum(0), x.mean(), x.max(1), x.sum(1, dtype="float64"), x.sum()],
        dtype=["float32", "float32", "float32", "float64", "float32"],
        order=1,
    ),
    Case(
        "extremes-at-ties",
        lambda x: [x.max(0), x.min(), x.ptp(1)],
        [integers(4, 5, low=0, high=3, dtype="float64")],
        lambda x: [x.max(0), x.min(), np.ptp(x, 1)],
        smooth=False,
    ),
    Case(
        "positions",
        lambda x: [*positions(x), T.argmax(x, (0, 2)), x.max(0), x.min(2)],
        [integers(2, 3, 4, low=0, high=3, dtype="float64")],
        lambda x: [
            *positions(x),
            np.array([plane.argmax() for plane in x.swapaxes(0, 1)]),
            x.max(0),
            x.min(2),
        ],
        also=[[with_nans(*shape)] for shape in [*SHAPES, (4, 5, 70)]],
        order=0,
    ),
    *[
        Case(
            dtype,
            of_integers,
            [integers(3, 4, dtype=dtype)],
            of_integers,
            also=[
                [integers(*shape, low=-200, high=200, dtype=dtype)] for shape in [(1, 1), (5, 131), (70, 2)]
            ],
        )
        for dtype in ["bool", "int8", "uint16", "int64"]
    ],
    Case(
        "logic-of-nothing",
        lambda x: [x.all(), x.any(), x.all(0), x.any(1)],
        [np.zeros((0, 3))],
        lambda x: [x.all(), x.any(), x.all(0), x.any(1)],
        also=[[np.array([[np.nan, 0.5], [0.0, -0.0]])]],
        dtype="bool",
    ),
]
