import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.compile import FAST_COMPILE
from graphc.graph.traversal import toposort


def check(subscripts, arrays):
    inputs = [T.tensor(array.dtype, [n == 1 for n in array.shape]) for array in arrays]
    found = graphc.function(inputs, T.einsum(subscripts, *inputs), FAST_COMPILE)(*arrays)
    np.testing.assert_array_equal(found, np.einsum(subscripts, *arrays), subscripts, strict=True)


def test_random_subscripts(rng):
    for _ in range(150):
        sizes = dict(zip("ijkL", rng.choice([0, 1, 2, 3, 4], 4, p=[0.04, 0.16, 0.3, 0.3, 0.2])))
        terms = ["".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))]
        letters = sorted(set("".join(terms)))
        result = "".join(rng.permutation(letters)[: rng.integers(len(letters) + 1)])
        arrays = [
            np.asarray(
                rng.integers(-9, 9, [sizes[letter] for letter in term]), rng.choice(["int8", "float32"])
            )
            for term in terms
        ]
        check(",".join(terms) + ("->" + result) * (rng.random() < 0.7), arrays)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("...ij,...jk->...ik", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...,i...", [(2, 3, 4), (2, 4)]),
        ("i...i -> ...", [(2, 3, 2)]),
        ("a...b->b...a", [(2, 3)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ba", [(2, 3)]),
        ("iijj->ji", [(2, 2, 3, 3)]),
        (",...", [(), (2, 3)]),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "bool"])
def test_ellipses_and_broadcasting(subscripts, shapes, dtype, rng):
    check(subscripts, [np.asarray(rng.integers(-1, 2, shape), dtype) for shape in shapes])


def test_a_chain_that_ends_in_a_vector_multiplies_no_matrices():
    a, b, v = T.dmatrix(), T.dmatrix(), T.dvector()
    nodes = toposort([T.einsum("ij,jk,k->i", a, b, v)])
    assert [node.out.ndim for node in nodes if isinstance(node.op, T.Dot)] == [1, 1]


@pytest.mark.parametrize(
    "subscripts", ["i", "ijk", "ij,j", "ij->k", "ij->ii", "i.", "...i->i", "i1", "ij->i->j"]
)
def test_bad_subscripts_are_refused(subscripts):
    with pytest.raises(ValueError, match=r"(?i)subscripts|result"):
        T.einsum(subscripts, T.dmatrix())


def test_a_diagonal_needs_equal_extents(mode):
    m = T.dmatrix()
    with pytest.raises(ValueError, match="Shape mismatch"):
        graphc.function([m], T.einsum("ii", m), mode)(np.ones((2, 3)))
