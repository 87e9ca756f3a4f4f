"""Routines: the tuned, hand-written functions that a program calls where a generated kernel will not do.

Each class describes the call of one routine, and its docstring lists the arrays, operands first. Its fields
are the integer parameters, in the order in which the C function in `backends/c/runtime/routines/` reads them.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import ClassVar, NamedTuple, Self

from graphc.ir.expr import Expr
from graphc.ir.scalar import index

#: For each code that a routine can return: the exception's class and message.
Failures = Mapping[int, tuple[type[Exception], str]]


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


@dataclass(frozen=True)
class Fourier(Routine):
    """Rows of complex numbers as pairs of float64, and their discrete Fourier transforms."""

    family = "fourier"
    batch: Expr
    length: Expr
    is_inverse: bool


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
