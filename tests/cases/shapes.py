import numpy as np
from graphc.compile.ops import view_op

import graphc
import graphc.tensor as T
from graphc import scalar
from graphc.gradient import disconnected_grad, grad_clip, grad_scale, undefined_grad, zero_grad
from tests.cases import Case, floats, integers

SAMPLES = [[floats(*shape)] for shape in [(1, 1, 1), (2, 0, 4), (3, 5, 17)]]


def moves(xp):
    def build(x):
        moved = [x.T, x.transpose(1, 2, 0), x.swapaxes(0, -1), xp.expand_dims(x, (0, 2))]
        return [*moved, xp.squeeze(x[:1], 0), x.T.ravel(), x.reshape((x.shape[0], 1, -1))]

    return build


def joins(xp):
    def build(a, b):
        stacks = [xp.stack([a, 2 * a], axis=-1), xp.stack([a.sum(), b.sum(), 1.5])]
        return [xp.concatenate([a, b, a]), xp.concatenate([b.T, a.T], axis=1), *stacks]

    return build


@graphc.as_op([T.dvector], [T.dvector, T.lscalar], infer_shape=lambda node, shapes: [shapes[0], ()])
def sorted_and_length(x):
    return np.sort(x), len(x)


class Cube(scalar.UnaryScalarOp):
    def impl(self, x):
        return x**3

    def grad(self, inputs, output_gradients):
        return [output_gradients[0] * 3 * inputs[0] ** 2]


CASES = [
    Case("moves", moves(T), [floats(2, 3, 4)], moves(np), also=SAMPLES),
    Case("moves-of-int8", moves(T), [integers(2, 3, 4, dtype="int8")], moves(np), dtype="int8"),
    Case(
        "extents",
        lambda x: [x.shape, x.shape[1], x.size, x.shape[::-1] * 2, x.sum().shape, x.flatten(2)],
        [floats(2, 3, 4)],
        lambda x: [x.shape, x.shape[1], x.size, np.multiply(x.shape[::-1], 2), (), x.reshape(len(x), -1)],
        also=SAMPLES,
    ),
    Case(
        "reshape-to-values",
        lambda x, shape: x.reshape(shape, ndim=3),
        [floats(4, 6), np.array([2, -1, 3])],
        lambda x, shape: x.reshape(shape),
        also=[[floats(0, 3), np.array([5, 0, 1])], [floats(1, 1), np.array([1, 1, -1])]],
    ),
    Case(
        "static-extents",
        lambda x, row: [
            T.addbroadcast(x[:1], 0) + x,
            T.unbroadcast(row, 0),
            row.dimshuffle(1, "x"),
            T.specify_shape(x, (2, row.shape[1])),
        ],
        [floats(2, 3), floats(1, 3)],
        lambda x, row: [x[:1] + x, row, row.T, x],
        types=[None, T.drow],
    ),
    Case(
        "alloc",
        lambda s, v, n: [
            T.alloc(s, n, 2),
            T.alloc(v, n, v.shape[0]),
            T.zeros((n, 1), "int8"),
            T.ones_like(v),
        ],
        [floats(), floats(4), np.array(3)],
        lambda s, v, n: [np.full((n, 2), s), np.tile(v, (n, 1)), np.zeros((n, 1)), np.ones_like(v)],
        also=[[floats(), floats(length), np.array(n)] for length, n in [(0, 2), (2, 0), (1, 1), (37, 5)]],
    ),
    Case(
        "arange-of-integers",
        lambda start, stop, step: [T.arange(start, stop, step), T.arange(stop, dtype="float32")],
        np.array([2, 40, 3], "int8"),
        lambda start, stop, step: [np.arange(int(start), int(stop), int(step)), np.arange(stop)],
        also=np.array([[5, 5, 1], [5, 2, 1], [5, -3, -2], [-100, 100, 127], [2, 5, -1]], "int8"),
        dtype=["int64", "float32"],
    ),
    Case(
        "arange-of-floats", T.arange, [0.5, 4.0, 0.3], np.arange, also=[[1.0, 0.5, 1.0], [2.0, -1.1, -0.25]]
    ),
    Case(
        "joins",
        joins(T),
        [floats(2, 3), floats(4, 3)],
        joins(np),
        also=[
            [floats(m, n), floats(k, n, seed=1)] for m, k, n in [(0, 2, 3), (1, 1, 1), (2, 3, 0), (5, 9, 35)]
        ],
    ),
    Case(
        "join-of-mixed-dtypes",
        lambda *parts: T.concatenate(parts),
        [floats(2, dtype="float32"), integers(3, dtype="uint8"), integers(2, dtype="bool")],
        lambda *parts: np.concatenate(parts),
        dtype="float32",
    ),
    Case(
        "split",
        lambda x, sizes: T.split(x, sizes, 3, axis=1)[::2] + T.split(x, [x.shape[0]], 1),
        [floats(2, 6), np.array([1, 2, 3])],
        lambda x, sizes: np.split(x, sizes.cumsum()[:2], axis=1)[::2] + [x],
        also=[[floats(2, 3), np.array([0, 3, 0])], [floats(0, 2), np.array([1, 0, 1])]],
    ),
    Case(
        "symbolic-axis",
        lambda a, b, axis: [T.join(axis, a, b), *T.split(a, [1, a.shape[axis] - 1], 2, axis)],
        [floats(2, 3), floats(4, 3), np.array(0)],
        lambda a, b, axis: [np.concatenate([a, b], axis), *np.split(a, [1], axis)],
        also=[[floats(2, 3), floats(2, 1), np.array(axis)] for axis in (1, -1)],
        order=1,
    ),
    Case("view", lambda x: view_op(x) * x, [floats(3)], np.square),
    Case(
        "gradient-control",
        lambda x: [zero_grad(x) * x, disconnected_grad(x) * x, grad_scale(x, 3), grad_clip(x, -9, 9)],
        [floats(3)],
        lambda x: [x * x, x * x, x, x],
        smooth=False,
    ),
    Case(
        "python-scalar",
        lambda x: T.Elemwise(Cube(scalar.upgrade_to_float))(x),
        [floats(2, 3)],
        lambda x: x**3,
    ),
    Case("undefined-gradient", undefined_grad, [floats(3)], np.copy, order=0),
    Case(
        "python-function",
        lambda x: [y * 2 for y in sorted_and_length(-x)],
        [floats(5)],
        lambda x: [np.sort(-x) * 2, len(x) * 2],
        order=0,
    ),
]
