"""Products and factorisations of small matrices, as expressions without loops.

They hold only for *usual* data: finite, of moderate size, and not near singular. Each says when that is so. A
call with other data runs the routines instead, which scale, and raise errors.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graphc.ir.expr import Expr
from graphc.ir.polynomial import TRUE
from graphc.ir.scalar import all_of, call, constant, equal, primitive, select

Matrix = list[list[Expr]]
#: A pivot counts as 0 if it is within so many rounding errors of that.
PIVOT_MARGIN = 64


class Expansion(NamedTuple):
    """Each result's elements in row-major order, and the condition under which they are right."""

    results: list[list[Expr]]
    is_usual: Expr


def _flat(matrix: Matrix) -> list[Expr]:
    return [element for row in matrix for element in row]


def _transposed(matrix: Matrix) -> Matrix:
    return list(map(list, zip(*matrix)))


def _total(terms: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.add, terms)


def _plus_products(start: Expr, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    for a, b in zip(left, right):
        start = primitive("fma", a, b, start)
    return start


def _less_products(start: Expr, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    return _plus_products(start, [-a for a in left], right)


def multiply(a: Matrix, b: Matrix, is_masked: bool) -> Expansion:
    """`a @ b`. A product whose zeros hide NaN is the plain one, as long as that has no NaN."""
    product = [_plus_products(row[0] * column[0], row[1:], column[1:]) for row in a for column in zip(*b)]
    return Expansion([product], equal(_total(product), _total(product)) if is_masked else TRUE)


class _Eliminated(NamedTuple):
    upper: Matrix
    sides: Matrix
    determinant: Expr
    is_usual: Expr


def _eliminate(a: Matrix, sides: Matrix) -> _Eliminated:
    """Gaussian elimination with partial pivoting. Each row is swapped up if its element is the larger."""
    n, limits = len(a), np.finfo(a[0][0].dtype)
    rows, determinant = [row + side for row, side in zip(a, sides)], constant(1, a[0][0].dtype)
    for k in range(n):
        for i in range(k + 1, n):
            swaps, pairs = abs(rows[i][k]) > abs(rows[k][k]), list(zip(rows[k][k:], rows[i][k:]))
            rows[k][k:] = [select(swaps, y, x) for x, y in pairs]
            rows[i][k:] = [select(swaps, x, y) for x, y in pairs]
            determinant = select(swaps, -determinant, determinant)
        determinant = determinant * rows[k][k]
        for row in rows[k + 1 :]:
            factor = row[k] / rows[k][k]
            row[k + 1 :] = [_less_products(x, [factor], [y]) for x, y in zip(row[k + 1 :], rows[k][k + 1 :])]
    # Within these bounds, no product of the pivots leaves the range. A NaN fails them.
    size, moderate = _total(map(abs, _flat(a))), 2.0 ** (limits.maxexp // (n + 2))
    least = size * float(PIVOT_MARGIN * limits.eps) + 1 / moderate
    is_usual = all_of([size < moderate, *[abs(rows[k][k]) > least for k in range(n)]])
    return _Eliminated([row[:n] for row in rows], [row[n:] for row in rows], determinant, is_usual)


def _substitute_back(upper: Matrix, sides: Matrix) -> Matrix:
    solution: Matrix = []
    for k in reversed(range(len(upper))):
        known = _transposed(solution) or [[] for _ in sides[k]]
        solution.insert(
            0, [_less_products(x, upper[k][k + 1 :], xs) / upper[k][k] for x, xs in zip(sides[k], known)]
        )
    return solution


def solve(a: Matrix, sides: Matrix) -> Expansion:
    """The `x` with `a @ x == sides`."""
    found = _eliminate(a, sides)
    return Expansion([_flat(_substitute_back(found.upper, found.sides))], found.is_usual)


def solve_triangular(a: Matrix, sides: Matrix, is_lower: bool) -> Expansion:
    """The same for a triangle of `a`. A lower one is an upper one with both axes reversed."""
    order = -1 if is_lower else 1
    upper = [row[::order] for row in a[::order]]
    size = _total(abs(x) for k, row in enumerate(upper) for x in row[k:])
    is_usual = all_of([size < np.inf, *[abs(row[k]) > 0 for k, row in enumerate(upper)]])
    return Expansion([_flat(_substitute_back(upper, sides[::order])[::order])], is_usual)


def determinant(a: Matrix) -> Expansion:
    """The determinant, its sign, and the logarithm of its magnitude."""
    _, _, value, is_usual = _eliminate(a, [[] for _ in a])
    sign = select(value < 0, constant(-1, value.dtype), 1)
    return Expansion([[value], [sign], [call("log", abs(value))]], is_usual)


def adjugate(a: Matrix) -> Expansion:
    """The determinant times the inverse."""
    identity = [[constant(i == j, a[0][0].dtype) for j in range(len(a))] for i in range(len(a))]
    upper, sides, value, is_usual = _eliminate(a, identity)
    return Expansion([[value * x for x in _flat(_substitute_back(upper, sides))]], is_usual)


def cholesky(a: Matrix, is_lower: bool) -> Expansion:
    """The triangular factor, from that triangle of `a`."""
    zero, margin = constant(0, a[0][0].dtype), float(PIVOT_MARGIN * np.finfo(a[0][0].dtype).eps)
    lower: Matrix = []
    conditions = []
    for i, given in enumerate(a if is_lower else _transposed(a)):
        row: list[Expr] = []
        for j, earlier in enumerate(lower):
            row.append(_less_products(given[j], row, earlier) / earlier[j])
        pivot = _less_products(given[i], row, row)
        conditions.append(pivot > abs(given[i]) * margin)
        lower.append([*row, primitive("sqrt", pivot), *[zero] * (len(a) - i - 1)])
    return Expansion([_flat(lower if is_lower else _transposed(lower))], all_of(conditions))
