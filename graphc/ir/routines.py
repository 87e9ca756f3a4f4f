"""Routines: the tuned, hand-written functions that a program calls where a generated kernel will not do.

Each class describes the call of one routine, and its docstring lists the arrays, operands first. Its fields
are the integer parameters, in the order in which the C function in `backends/c/runtime/routines/` reads them.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import ClassVar, NamedTuple, Self

from graphc.ir import small_matrices
from graphc.ir.expr import Expr
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.scalar import index
from graphc.ir.small_matrices import Expansion, Matrix

#: For each code that a routine can return: the exception's class and message.
Failures = Mapping[int, tuple[type[Exception], str]]
#: Gives the element of the operand at a position, at an offset.
Operand = Callable[[int, Expr], Expr]
#: Inline code is for products of up to so many multiplications, and for factorisations up to this side.
MAX_INLINE_PRODUCTS, MAX_INLINE_SIDE = 512, 8
#: A tall matrix times one of at most this many elements counts as a product for each row.
MAX_ROW_PRODUCTS = 16


@dataclass(frozen=True)
class Routine:
    """The base of the routines."""

    family: ClassVar[str]
    _: KW_ONLY
    #: Chooses among the functions of a family, as "solve" does in `gc_lapack_solve`.
    variant: str = ""
    failures: Failures = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The C function's name, without its prefix and dtype."""
        return f"{self.family}_{self.variant}" if self.variant else self.family

    def named_parameters(self) -> dict[str, "_Parameter"]:
        """The fields that the C function gets."""
        return {f.name: getattr(self, f.name) for f in fields(self) if not f.kw_only}

    def parameters(self) -> list[Expr]:
        """The same, as the flat list that is passed."""
        return list(_flattened(tuple(self.named_parameters().values())))

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        """This call with each extent changed."""
        changed = {name: _mapped(change, value) for name, value in self.named_parameters().items()}
        return replace(self, **changed)  # type: ignore[arg-type]

    # A routine on small matrices also has inline code. Such a call is a number of equal, independent items.

    def inline_cost(self) -> float:
        """Roughly the operations for one item. They are infinite unless it has inline code."""
        return math.inf

    def inline_count(self) -> Expr:
        """The number of items."""
        return ONE

    def inline_starts(self, item: Expr) -> list[Expr]:
        """The offset of an item in each operand."""
        raise NotImplementedError

    def expand(self, operand: Operand, item: Expr) -> Expansion:
        """The inline code for one item."""
        raise NotImplementedError


_Parameter = Expr | int | tuple["_Parameter", ...]


def _flattened(parameter: _Parameter) -> Iterator[Expr]:
    if isinstance(parameter, tuple):
        for part in parameter:
            yield from _flattened(part)
    else:
        yield index(parameter)


def _mapped(change: Callable[[Expr], Expr], parameter: _Parameter) -> _Parameter:
    if isinstance(parameter, tuple):
        return getattr(parameter, "_make", tuple)([_mapped(change, part) for part in parameter])
    return change(parameter) if isinstance(parameter, Expr) else parameter


class Strides(NamedTuple):
    """The distances, in elements, along the axes of a stack of matrices."""

    batch: Expr
    row: Expr
    column: Expr


@dataclass(frozen=True)
class MatMul(Routine):
    """`left`, `right`, their product. With the variant "packed", `right` is the result of a `PackMatrix`."""

    family = "matmul"
    batch: Expr
    rows: Expr
    columns: Expr
    terms: Expr
    #: 1 or 2 for the operand whose zeros give 0 even with a NaN or an infinity, or 0 for neither.
    masking: int
    #: Those of each operand. The planner fills them in, so that a transposed or sliced one is not copied.
    strides: tuple[Strides, ...] = ()

    def _by_items(self) -> "MatMul":
        """The same product, with the rows of a single tall matrix as its batch."""
        is_tall = self.batch is ONE and self.rows.value not in range(MAX_ROW_PRODUCTS + 1)
        if not is_tall or (self.columns * self.terms).value not in range(MAX_ROW_PRODUCTS + 1):
            return self
        left, right = self.strides
        strides = left._replace(batch=left.row), right._replace(batch=ZERO)
        return replace(self, batch=self.rows, rows=ONE, strides=strides)

    def inline_cost(self) -> float:
        each = self._by_items()
        count = (each.rows * each.columns * each.terms).value
        return count if not self.variant and count in range(1, MAX_INLINE_PRODUCTS + 1) else math.inf

    def inline_count(self) -> Expr:
        return self._by_items().batch

    def inline_starts(self, item: Expr) -> list[Expr]:
        return [item * strides.batch for strides in self._by_items().strides]

    def expand(self, operand: Operand, item: Expr) -> Expansion:
        each, (first, second) = self._by_items(), self.inline_starts(item)
        left = _matrix(operand, 0, first, each.rows, each.terms, *each.strides[0][1:])
        right = _matrix(operand, 1, second, each.terms, each.columns, *each.strides[1][1:])
        return small_matrices.multiply(left, right, bool(self.masking))


def _matrix(
    operand: Operand, position: int, start: Expr, rows: Expr, columns: Expr, down: Expr, across: Expr
) -> Matrix:
    places = [[start + down * i + across * j for j in range(columns.value)] for i in range(rows.value)]
    return [[operand(position, place) for place in row] for row in places]


@dataclass(frozen=True)
class PackMatrix(Routine):
    """The right operand of a product, and a copy in the order in which the product reads it."""

    family = "matmul_pack"
    columns: Expr
    terms: Expr
    row_stride: Expr
    column_stride: Expr


class ConvolutionAxis(NamedTuple):
    """One spatial axis. Tap `j` of window `o` reads the position `o * stride - low + j * dilation`."""

    extent: Expr
    taps: Expr
    windows: Expr
    stride: Expr
    dilation: Expr
    low: Expr


@dataclass(frozen=True)
class Convolution(Routine):
    """Two of the image, the filters and the output, and then the third. The variant says which."""

    family = "conv"
    ndim: int
    batch: Expr
    groups: int
    channels: Expr
    filters: Expr
    axes: tuple[ConvolutionAxis, ...]


@dataclass(frozen=True)
class Lapack(Routine):
    """Stacks of matrices. The variant is the factorisation or the solver, and says what `option` means."""

    family = "lapack"
    batch: Expr
    #: The shape of a matrix of the last operand.
    rows: Expr
    columns: Expr
    option: int
    operand_count: int
    array_count: int
    #: For each array, the number of elements that belong to one matrix of the stack.
    sizes: tuple[Expr, ...]

    def inline_cost(self) -> float:
        # Pivoting doubles the work of an elimination.
        passes = {"solve": 2, "adjugate": 3, "determinant": 1, "solve_triangular": 0.5, "cholesky": 0.5}
        sides = [n.value for n in (self.rows, self.columns)]
        if self.variant not in passes or any(n not in range(1, MAX_INLINE_SIDE + 1) for n in sides):
            return math.inf
        return passes[self.variant] * sides[0] ** 2 * (sum(sides) + 2)

    def inline_count(self) -> Expr:
        return self.batch

    def inline_starts(self, item: Expr) -> list[Expr]:
        return [item * size for size in self.sizes[: self.operand_count]]

    def expand(self, operand: Operand, item: Expr) -> Expansion:
        starts, is_lower = self.inline_starts(item), bool(self.option & 1)
        a = _matrix(operand, 0, starts[0], self.rows, self.rows, self.rows, ONE)
        if self.variant == "cholesky":
            return small_matrices.cholesky(a, is_lower)
        if self.operand_count == 1:
            return small_matrices.adjugate(a) if self.variant == "adjugate" else small_matrices.determinant(a)
        sides = _matrix(operand, 1, starts[1], self.rows, self.columns, self.columns, ONE)
        if self.variant == "solve":
            return small_matrices.solve(a, sides)
        return small_matrices.solve_triangular(a, sides, is_lower)


@dataclass(frozen=True)
class Fourier(Routine):
    """Rows of complex numbers as pairs, and their discrete Fourier transforms.

    With `is_real`, a row of points has `length` reals, and one of frequencies has `length // 2 + 1` pairs.
    """

    family = "fourier"
    batch: Expr
    length: Expr
    is_inverse: bool
    is_real: bool = False
    #: For complex rows: how many lie interleaved, as the columns of a matrix do.
    columns: Expr = ONE


#: The functions of `scipy.special` that programs call, each with the number of its operands.
SCIPY_FUNCTIONS = {
    "ndtri_exp": 1,
    "i0e": 1,
    "i1e": 1,
    "ive": 2,
    "kve": 2,
    "owens_t": 2,
    "betainc": 3,
    "betaincinv": 3,
    "hyp2f1": 4,
}


@dataclass(frozen=True)
class SciPy(Routine):
    """The operands of the function at position `function` of `SCIPY_FUNCTIONS`, and its results."""

    family = "scipy"
    count: Expr
    function: int
    operand_count: int


@dataclass(frozen=True)
class Cumulative(Routine):
    """`x`, the factors of a recurrence, the running totals along the middle axis, and their exponents."""

    family = "cumulative"
    outer: Expr
    length: Expr
    inner: Expr
    #: 0 for a sum, 1 for a product, 2 for a linear recurrence, and 3 for one with exponents of its own.
    kind: int
    is_reversed: bool


@dataclass(frozen=True)
class Order(Routine):
    """Rows of `length` keys, each of `key_width` int64, and the positions of each row's `wanted` least."""

    family = "order"
    batch: Expr | int
    length: Expr
    key_width: Expr | int
    wanted: Expr


@dataclass(frozen=True)
class Search(Routine):
    """A sorted vector, values, and where each would be inserted."""

    family = "search"
    length: Expr
    count: Expr
    is_after_ties: bool


@dataclass(frozen=True)
class Nonzero(Routine):
    """A mask, and the offsets of its `count` true elements."""

    family = "nonzero"
    size: Expr
    count: Expr


@dataclass(frozen=True)
class Apportion(Routine):
    """Uniform draws, conditional probabilities, each row's trials, and the multinomial counts."""

    family = "apportion"
    batch: Expr
    categories: Expr


@dataclass(frozen=True)
class SparseProduct(Routine):
    """A CSR matrix's data, a dense matrix, the first one's indices and indptr, and their product."""

    family = "sparse"
    rows: Expr
    columns: Expr
    stored: Expr
    dense_columns: Expr


@dataclass(frozen=True)
class SampledProduct(Routine):
    """`x`, `y`, the indices and indptr of a CSR matrix, and `x @ y.T` at the places that it stores."""

    family = "sampled_product"
    rows: Expr
    columns: Expr
    stored: Expr
    terms: Expr
