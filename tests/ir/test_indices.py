"""The algebra of indices, against Python's integers."""

import itertools
import operator

import numpy as np
import pytest

from graphc import ir
from graphc.ir import polynomial
from graphc.ir.array import flat_offset
from graphc.ir.polynomial import FALSE, TRUE, ZERO
from graphc.ir.scalar import substitute
from graphc.planner.unification import Unifier

N, M, SHIFT = polynomial.symbol(0), polynomial.symbol(1), polynomial.symbol(2, signed=True)
ROW, COLUMN, TAP = polynomial.axis(0, N), polynomial.axis(1, M + 1), polynomial.axis(2, ir.index(4))

#: Each operation on expressions, and on integers.
OPERATIONS = [
    *[(op, op) for op in (operator.add, operator.sub, operator.mul) * 2],
    *[(op, op) for op in (operator.floordiv, operator.mod) * 2],
    (ir.minimum, min),
    (ir.maximum, max),
    (lambda a, b: abs(a) - b,) * 2,
    (lambda a, b: ir.select(a < b, a, -b), lambda a, b: a if a < b else -b),
    (lambda a, b: ir.index(a >= b), lambda a, b: int(a >= b)),
    (lambda a, b: ir.index(~ir.equal(a, b)), lambda a, b: int(a != b)),
    (lambda a, b: ir.index(ir.inside(a, b)), lambda a, b: int(0 <= a < b)),
]


def random_point(rng):
    n, m = int(rng.integers(1, 9)), int(rng.integers(6))
    point = {N: n, M: m, SHIFT: rng.integers(-9, 9)}
    point |= {ROW: rng.integers(n), COLUMN: rng.integers(m + 1), TAP: rng.integers(4)}
    return {leaf: int(value) for leaf, value in point.items()}


def random_indices(rng, points, count=25):
    """Expressions, each with its value at each point. None divides by 0 at any."""
    made = [(leaf, [point[leaf] for point in points]) for leaf in points[0]]
    made += [(ir.index(c), [c] * len(points)) for c in (-3, -1, 0, 1, 2, 4, 6)]
    while len(made) < 13 + count:
        symbolic, concrete = OPERATIONS[rng.integers(len(OPERATIONS))]
        (a, left), (b, right) = (made[i] for i in rng.integers(len(made), size=2))
        if concrete not in (operator.floordiv, operator.mod) or 0 not in right:
            made.append((symbolic(a, b), list(map(concrete, left, right))))
    return made


def value_at(expression, point):
    return substitute(expression, {leaf: ir.index(value) for leaf, value in point.items()}).value


@pytest.mark.parametrize("seed", range(30))
def test_simplifying_keeps_the_value_and_bounds_hold(seed):
    rng = np.random.default_rng(seed)
    points = [random_point(rng) for _ in range(6)]
    for expression, values in random_indices(rng, points):
        assert [value_at(expression, point) for point in points] == values, expression
        assert expression.bounds[0] <= min(values) <= max(values) <= expression.bounds[1], expression
        assert min(values) >= 0 or not polynomial.is_nonnegative(expression), expression
        if (line := polynomial.linear_part(expression, ROW)) is not None:
            assert line[0] * ROW + line[1] is expression
            assert ROW not in line[0].axes | line[1].axes


def test_equal_polynomials_are_one_object():
    assert (N + M) * (N - M) is N * N - M * M
    assert (2 * ROW + 5) // 2 is ROW + 2
    assert ROW // 3 * 3 + ROW % 3 is ROW
    assert (N * M + M) // M is N + 1
    assert TAP // 4 is ZERO


def test_a_counter_is_known_to_lie_within_its_extent_and_no_more():
    assert ir.inside(ROW, N) is ir.inside(N - 1 - ROW, N) is ir.inside(2 * ROW + 1, 2 * N) is TRUE
    assert (TAP > 3) is FALSE
    for unknown in (ir.inside(ROW + 1, N), ir.inside(ROW, M), ir.inside(ROW - 1, N), SHIFT >= 0, N > 0):
        assert unknown.value is None


def test_flat_offsets_are_row_major():
    shape = (2, 3, 4)
    for position in np.ndindex(shape):
        found = flat_offset(*[list(map(ir.index, numbers)) for numbers in (position, shape)])
        assert found.value == np.ravel_multi_index(position, shape)


@pytest.mark.parametrize("pairs", [*itertools.permutations([(N, M), (M, SHIFT + 1), (SHIFT, ir.index(4))])])
def test_equal_extents_are_unified_in_any_order(pairs):
    equalities = Unifier()
    for a, b in pairs:
        equalities.add(a, b)
    assert value_at(equalities.resolve(N * M - SHIFT), {SHIFT: 4}) == 21
    assert equalities.resolve(N) is equalities.resolve(M)


def test_a_chain_of_equalities_may_be_long():
    equalities, extents = Unifier(), list(map(polynomial.symbol, range(2000)))
    for earlier, later in reversed(list(itertools.pairwise(extents))):
        equalities.add(later, earlier)
    assert equalities.resolve(extents[-1]) is extents[0]


def test_an_inner_block_keeps_its_equalities_to_itself():
    outer = Unifier()
    inner = Unifier(outer)
    inner.add(N, M)
    assert inner.resolve(N - M) is ZERO
    assert outer.resolve(N - M) is N - M


DTYPES = ["bool", "int8", "uint8", "int16", "uint32", "int64", "uint64", "float32", "float64"]


@pytest.mark.parametrize("source", [dtype for dtype in DTYPES if "int" in dtype])
def test_skipping_a_cast_keeps_the_value(source):
    element = ir.Array((), source)[()]
    limits = np.iinfo(source)
    for middle, last in itertools.product(DTYPES, ["bool", "int64", "float32", "float64"]):
        if middle.startswith("float") and last == "int64" and limits.bits == 64:
            continue  # out of range, and so undefined
        for number in (limits.min, limits.max, limits.max // 2 + 2):
            found = substitute(
                ir.cast(ir.cast(element, middle), last), {element: ir.constant(number, source)}
            )
            assert found.value == np.array(number, source).astype(middle).astype(last), (middle, last, number)
