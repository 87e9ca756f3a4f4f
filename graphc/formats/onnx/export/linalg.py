"""Linear systems, determinants and Cholesky factors, as loops over the columns."""

from typing import Any

from graphc import ir
from graphc.formats.onnx.export.builder import OnnxBuilder, form
from graphc.formats.onnx.export.nodes import Value
from graphc.graph.dtypes import arithmetic_dtype
from graphc.ir import Array, Expr
from graphc.ir.builder import Iteration
from graphc.ops.linalg.determinants import Det, SLogDet
from graphc.ops.linalg.systems import Cholesky, MatrixInverse, Solve
from graphc.ops.reductions.reduce import Argmax
from graphc.ops.shapes.along import converted


def _eliminated(b: OnnxBuilder, a: Array, rhs: Array, pivots: bool = True) -> tuple[Array, Array]:
    """By the method of Gauss and Jordan: the solution, and factors whose product along axis 0 is `det(a)`."""
    *stack, side, _ = a.shape

    def step(k: Expr, states: list[Array]) -> Iteration:
        left = states[0]
        sizes = b.map([*stack, side], a.dtype, lambda *i: ir.select(i[-1] >= k, abs(left[(*i, k)]), -1))
        largest = Argmax(-1).lower(b, sizes)

        def source(s: Any, row: Expr) -> Expr:
            """Row `k` changes places with the pivot's."""
            chosen = ir.index(largest[s]) if pivots else k
            return ir.select(ir.equal(row, k), chosen, ir.select(ir.equal(row, chosen), k, row))

        def swept(x: Array) -> Array:
            def element(*i: Expr) -> Expr:
                *s, row, column = i
                top, own = (*s, source(s, k)), (*s, source(s, row))
                # Below a pivot of 0 there is nothing to take away, and the determinant is 0.
                share = x[(*top, column)] / left[(*top, k)]
                rest = x[(*own, column)] - ir.select(ir.equal(left[(*own, k)], 0), 0, left[(*own, k)] * share)
                return ir.select(ir.equal(row, k), share, rest)

            return b.map(x.shape, x.dtype, element)

        def factor(*s: Expr) -> Expr:
            pivot = left[(*s, source(s, k), k)]
            return ir.select(ir.equal(source(s, k), k), pivot, -pivot)

        return Iteration(list(map(swept, states)), [b.map(stack, a.dtype, factor)])

    (_, solution), (factors,), _ = b.loop(side, [a, rhs], step, backwards=False)
    return solution, factors


def _triangle(b: OnnxBuilder, x: Array, dtype: str, is_lower: bool) -> Array:
    return b.map(
        x.shape, dtype, lambda *i: ir.select(i[-1] <= i[-2] if is_lower else i[-2] <= i[-1], x[i], 0)
    )


@form(Solve)
def _solve(b: OnnxBuilder, op: Solve, results: list[Array], a: Array, rhs: Array) -> Value:
    dtype = arithmetic_dtype(results[0].dtype)
    a = _triangle(b, a, dtype, op.is_lower) if op.is_triangular else converted(b, a, dtype)
    columns = converted(b, rhs if rhs.ndim == a.ndim else b.reshape(rhs, [*rhs.shape, ir.index(1)]), dtype)
    return b.reshaped(_eliminated(b, a, columns, pivots=not op.is_triangular)[0], results[0].shape)


@form(MatrixInverse)
def _inverse(b: OnnxBuilder, op: MatrixInverse, results: list[Array], x: Array) -> Value:
    dtype = arithmetic_dtype(results[0].dtype)
    identity = b.map(x.shape, dtype, lambda *i: ir.equal(i[-2], i[-1]))
    return b.values[_eliminated(b, converted(b, x, dtype), identity)[0]]


@form(Det, SLogDet)
def _determinant(b: OnnxBuilder, op: Any, results: list[Array], x: Array) -> Value | list[Value]:
    x = converted(b, x, arithmetic_dtype(results[0].dtype))
    if isinstance(op, Det) and x.dtype == "float32":
        return b.nodes("Det", b.values[x], ndim=x.ndim - 2)
    _, factors = _eliminated(b, x, x)

    def total(combiner: str, term: Any) -> Value:
        return b.values[b.reduce(combiner, factors.shape, [0], x.dtype, lambda *i: term(factors[i]))]

    if isinstance(op, Det):
        return total("mul", lambda factor: factor)
    return [total("mul", lambda f: ir.call("Sign", f)), total("add", lambda f: ir.call("log", abs(f)))]


@form(Cholesky)
def _cholesky(b: OnnxBuilder, op: Cholesky, results: list[Array], x: Array) -> Value:
    *stack, side, _ = x.shape
    dtype, swapped = arithmetic_dtype(results[0].dtype), [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
    lower = x if op.is_lower else b.array(b.nodes.transpose(b.values[x], swapped), x.shape)

    def step(k: Expr, states: list[Array]) -> Iteration:
        (rest,) = states

        def entry(*i: Expr) -> Expr:
            return ir.select(i[-1] >= k, rest[(*i, k)] / ir.primitive("sqrt", rest[(*i[:-1], k, k)]), 0)

        column = b.map([*stack, side], dtype, entry)
        reduced = b.map(x.shape, dtype, lambda *i: rest[i] - column[i[:-1]] * column[(*i[:-2], i[-1])])
        return Iteration([reduced], [column])

    _, (columns,), _ = b.loop(side, [converted(b, lower, dtype)], step, backwards=False)
    # One NaN means that the matrix is not positive definite, and spoils all of its factor.
    spoilt = b.reduce("add", columns.shape, [0, columns.ndim - 1], dtype, lambda *i: columns[i] * 0)
    row, column = (-2, -1) if op.is_lower else (-1, -2)
    return b.values[b.map(x.shape, dtype, lambda *i: columns[(i[column], *i[:-2], i[row])] + spoilt[i[:-2]])]
