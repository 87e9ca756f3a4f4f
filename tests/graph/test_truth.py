"""`==` compares elements where it is an operand, and `if` never guesses at a value."""

import copy
import pickle

import numpy as np
import pytest

import graphc
import graphc.tensor as T

x, y, s = T.dvector("x"), T.dvector("y"), T.dscalar("s")


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, x, y: xp.where(x == 2, 0, x),
        lambda xp, x, y: xp.mean(x == y),
        lambda xp, x, y: (x != y).sum(),
        lambda xp, x, y: x == x,
        lambda xp, x, y: 2 != x,
        lambda xp, x, y: np.array([1, 0, 3, 0]) == x,
        lambda xp, x, y: x == [1, 0, 3, 0],
        lambda xp, x, y: y[x == 2],
        lambda xp, x, y: (x == 1) | ~(y == 5),
        lambda xp, x, y: (x == y) == (x == 1),
        lambda xp, x, y: (x == 3) * y,
    ],
)
def test_an_equality_that_is_an_operand_compares_elements(expression, mode):
    values = np.array([1, 2, 3, np.nan]), np.array([1.0, 5, 3, 7])
    f = graphc.function([x, y], expression(T, x, y), mode, on_unused_input="ignore")
    np.testing.assert_array_equal(f(*values), expression(np, *values), strict=True)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph))])
def test_an_equality_can_be_copied(duplicate):
    source, result = duplicate((x, x == 2))
    assert result.eval({source: [1, 2]}).tolist() == [False, True]


def test_containers_find_variables_by_identity():
    three, four = T.constant([1, 2, 3]), T.constant([1, 2, 3, 4])
    assert x in [y, x] and x not in [y, s] and three not in [four] and s in [0, None, "s", (1, 2), s]
    assert [y, 1, x].index(x) == 2 and {x: 1, y: 2}[y] == 2 and [x, y] == [x, y] != [y, x]
    assert x == x and x != y and x != []


@pytest.mark.parametrize(
    "condition",
    [
        lambda: s > 5,
        lambda: (x > 5).any(),
        lambda: T.eq(x, y),
        lambda: (s > 0) & (s < 1),
        lambda: T.isnan(x),
        lambda: T.allclose(x, y),
        lambda: s,
        lambda: x.sum(),
        lambda: s == 0,
        lambda: x != 0,
        lambda: x.shape[0] == 3,
        lambda: x.shape == (3,),
        lambda: x.size,
    ],
)
def test_an_unknown_value_has_no_truth(condition):
    with pytest.raises(TypeError, match="switch or ifelse"):
        bool(condition())


def test_a_static_shape_has_its_truth():
    m = T.tensor("float64", shape=(3, 4))
    assert m.shape[0] == 3 and m.shape[1] != 3 and m.shape[1] > 3 and not m.shape[0] > 3 and m.size == 12
    assert m.shape == (3, 4) and m.shape != (4, 3) and m.shape != (3,) and s.shape == ()
    assert m.shape[0] in (2, 3) and not T.constant(0)


def test_an_array_of_numbers_counts_as_given():
    assert (None or x or y) is x
