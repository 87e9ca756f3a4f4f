"""The checker feeds tensors, so each case puts its matrices together from a vector of data."""

import numpy as np
import scipy.sparse

from graphc import sparse
from graphc.ops.sparse.kernels import SparseProduct
from tests.cases import Case, floats

# Three lines of four. One is empty, one is unsorted, and one has two elements at one place.
INDICES, INDPTR = np.array([3, 0, 1, 2, 2, 0], "int32"), np.array([0, 3, 3, 6], "int32")
DATA = floats(6, low=0.5)


def symbolic(data):
    return sparse.CSR(data, INDICES, INDPTR, (3, 4))


def dense(data):
    return scipy.sparse.csr_matrix((data, INDICES, INDPTR), (3, 4)).toarray()


def products(dot, x, w, v):
    return [dot(x, w), dot(v, x)]


def arithmetic(x, y, s):
    return [(x - y).T.sum(0), (x * s).sum()]


def routines(data, w):
    """Both directions of the product, whose derivatives bring in the sampled one."""
    rows = SparseProduct(False)(data, w, INDICES, INDPTR, 4)
    return SparseProduct(True)(data, rows, INDICES, INDPTR, 4)


CASES = [
    Case(
        "routines",
        routines,
        [DATA, floats(4, 2)],
        lambda data, w: dense(data).T @ dense(data) @ w,
        also=[[DATA, floats(4, width)] for width in (0, 1, 43)],
        order=3,
    ),
    *[
        Case(
            dot.__name__,
            lambda data, w, v, dot=dot: products(dot, symbolic(data), w, v),
            [DATA, floats(4, 2), floats(3)],
            lambda data, w, v: products(np.dot, dense(data), w, v),
        )
        for dot in (sparse.dot, sparse.structured_dot)
    ],
    Case(
        "arithmetic",
        lambda data, m, s: arithmetic(symbolic(data), sparse.csc_from_dense(m), s),
        [DATA, floats(3, 4), floats()],
        lambda data, m, s: arithmetic(dense(data), m, s),
        order=1,
    ),
    Case(
        "properties",
        lambda data: sparse.csm_properties(symbolic(data)),
        [DATA],
        lambda data: [data, INDICES, INDPTR, [3, 4]],
    ),
]
