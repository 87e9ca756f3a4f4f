import numpy as np

import graphc.tensor as T
from graphc.ops.linalg.products import MaskedBatchedDot, MaskedDot
from tests.cases import Case, floats, integers


def operands(*shapes, dtype="float64"):
    make = floats if dtype.startswith("float") else integers
    return [make(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def small_dots(dot):
    return lambda u, v, a, b: [dot(u, v), dot(a, u), dot(u, b), dot(a, b)]


def small_operands(m, k, n, dtype="float64", batch=()):
    return operands((*batch, k), (*batch, k), (*batch, m, k), (*batch, k, n), dtype=dtype)


def dot_of_each(a, b):
    return np.einsum(
        f"z{'mk'[3 - a.ndim :]},z{'kn'[: b.ndim - 1]}->z{'m' * (a.ndim - 2)}{'n' * (b.ndim - 2)}", a, b
    )


def stacked(product, **options):
    return lambda a, b: np.stack([product(x, y, **options) for x, y in zip(a, b)])


def tensordots(xp):
    def build(a, b):
        return [xp.tensordot(a, b, 1), xp.tensordot(a, b, ([2, 0], [0, -1])), xp.tensordot(a[0], b[0], 0)]

    return build


def einsums(xp):
    return lambda a, m, b: [xp.einsum("zii,ij->zj", a, m), xp.einsum("...ij,jk,...kl", a, m, b)]


EXTENTS = [(1, 1, 1), (0, 3, 2), (2, 0, 3), (3, 2, 0), (19, 37, 21)]


def masked_dots(kind):
    return lambda *operands: [y for side in (0, 1) for y in small_dots(kind(side))(*operands)]


CASES = [
    *[
        Case(
            name,
            masked_dots(kind),
            small_operands(3, 4, 5, batch=batch),
            masked_dots(lambda side, product=product: product),
            also=[small_operands(*extents, batch=batch) for extents in EXTENTS],
        )
        for name, kind, product, batch in [
            ("masked-dot", MaskedDot, np.dot, ()),
            ("masked-batched-dot", MaskedBatchedDot, dot_of_each, (2,)),
        ]
    ],
    *[
        Case(
            f"dot-{dtype}",
            small_dots(T.dot),
            small_operands(3, 4, 5, dtype),
            small_dots(np.dot),
            also=[small_operands(*extents, dtype) for extents in EXTENTS],
            dtype=dtype,
            order=2 if dtype == "float64" else 1,
        )
        for dtype in ["float64", "float32", "int8", "bool"]
    ],
    Case(
        "dot-mixed-dtypes",
        lambda a, b, i: [T.dot(a, b), T.dot(i, a.T), T.dot(a, i[0])],
        [floats(3, 4, dtype="float32"), floats(4, 2), integers(5, 4, dtype="int16")],
        lambda a, b, i: [a @ b, i @ a.T, a @ i[0]],
        dtype=["float64", "float32", "float32"],
        order=1,
    ),
    Case(
        "dot-of-views",
        lambda a, b: [
            T.dot(a.T, b[::-1]),
            T.dot(a[1:, ::2], b.T[:2]),
            T.dot(T.ones((2, 5)), a),
            a.T @ b[:, 0],
        ],
        operands((5, 4), (5, 3)),
        lambda a, b: [a.T @ b[::-1], a[1:, ::2] @ b.T[:2], np.ones((2, 5)) @ a, a.T @ b[:, 0]],
        order=1,
    ),
    Case(
        "dot-of-rows-and-columns",
        lambda row, col: [T.dot(row, col), T.dot(col, row)],
        operands((1, 4), (4, 1)),
        lambda row, col: [row @ col, col @ row],
        types=[T.drow, T.dcol],
    ),
    Case(
        "dot-of-any-rank",
        lambda s, v, t, u: [T.dot(s, t), T.dot(t, v), T.dot(v, u), T.dot(t, u)],
        operands((), (4,), (2, 3, 4), (5, 4, 2)),
        lambda s, v, t, u: [np.dot(s, t), np.dot(t, v), np.dot(v, u), np.dot(t, u)],
        also=[operands((), (0,), (2, 3, 0), (5, 0, 2)), operands((), (4,), (0, 3, 4), (1, 4, 0))],
        order=1,
    ),
    *[
        Case(
            f"batched_dot-{dtype}",
            small_dots(T.batched_dot),
            small_operands(3, 4, 5, dtype, (2,)),
            small_dots(dot_of_each),
            also=[small_operands(*extents, dtype, (batch,)) for extents in EXTENTS for batch in (0, 3)],
            dtype=dtype,
        )
        for dtype in ["float64", "int32"]
    ],
    Case(
        "batched-of-any-rank",
        lambda s, a, b: [
            T.batched_dot(s, a),
            T.batched_dot(a, b),
            T.batched_tensordot(a, b, [[2, 1], [2, 3]]),
        ],
        operands((2,), (2, 3, 4), (2, 5, 4, 3)),
        lambda s, a, b: [
            stacked(np.dot)(s, a),
            stacked(np.dot)(a, b),
            stacked(np.tensordot, axes=[[1, 0], [1, 2]])(a, b),
        ],
        order=1,
    ),
    Case(
        "tensordot",
        tensordots(T),
        operands((2, 3, 4), (4, 5, 2)),
        tensordots(np),
        also=[operands((1, 0, 4), (4, 1, 1))],
        order=1,
    ),
    Case(
        "einsum",
        einsums(T),
        operands((2, 3, 3), (3, 4), (2, 4, 3)),
        einsums(np),
        also=[operands((0, 1, 1), (1, 2), (0, 2, 1))],
        order=1,
    ),
    Case("outer", T.outer, operands((2, 3), (4,)), np.outer, also=[operands((0, 3), (1,))]),
    Case(
        "matmul-broadcasts",
        lambda a, b, m: [a @ b, a @ m, m.T @ b, m[:, 0] @ b],
        operands((2, 1, 3, 4), (5, 4, 2), (4, 6)),
        lambda a, b, m: [a @ b, a @ m, m.T @ b, m[:, 0] @ b],
        types=[(False, True, False, False), None, None],
        order=1,
    ),
]
