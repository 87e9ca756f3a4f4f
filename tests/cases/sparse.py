"""The checker feeds tensors, so each case puts its matrices together from a vector of data."""

import numpy as np
import scipy.sparse

from graphc import sparse
from tests.cases import Case, floats

# Three lines of four. One is empty, one is unsorted, and one has two elements at one place.
INDICES, INDPTR = np.array([3, 0, 1, 2, 2, 0], "int32"), np.array([0, 3, 3, 6], "int32")
DATA = floats(6, low=0.5)


def symbolic(data, format):
    return sparse.CSM(format)(data, INDICES, INDPTR, (3, 4) if format == "csr" else (4, 3))


def dense(data, format):
    matrix = scipy.sparse.csr_matrix((data, INDICES, INDPTR), (3, 4)).toarray()
    return matrix if format == "csr" else matrix.T


def products(name, dot, order):
    def results(matrix, dot, data, w, v):
        x, y = matrix(data, "csr"), matrix(data, "csc")
        return [dot(x, w) ** 2, dot(w.T, y) ** 2, dot(y, v) ** 2, dot(v, x) ** 2]

    return Case(
        name,
        lambda *inputs: results(symbolic, dot, *inputs),
        [DATA, floats(4, 2), floats(3)],
        lambda *values: results(dense, np.dot, *values),
        also=[[DATA, floats(4, width), floats(3)] for width in (0, 1, 11)],
        order=order,
    )


def arithmetic(data, m, s):
    x, y = symbolic(data, "csr"), sparse.csc_from_dense(m)
    results = [(x - y) * x * s, sparse.vstack([x * m, y])]
    return [*map(sparse.dense_from_sparse, results), (x * x).sum(0), sparse.dot(x, y.T)]


def arithmetic_reference(data, m, s):
    x = dense(data, "csr")
    return [(x - m) * x * s, np.vstack([x * m, m]), (x * x).sum(0), x @ m.T]


CASES = [
    products("dot", sparse.dot, 2),
    products("structured_dot", sparse.structured_dot, 3),
    Case("arithmetic", arithmetic, [DATA, floats(3, 4), floats()], arithmetic_reference, order=1),
    Case(
        "properties",
        lambda data: sparse.csm_properties(symbolic(data, "csc")),
        [DATA],
        lambda data: [data, INDICES, INDPTR, [4, 3]],
    ),
]
