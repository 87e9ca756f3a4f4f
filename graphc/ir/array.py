"""Arrays as kernels see them: contiguous, in row-major order, with symbolic extents."""

from collections.abc import Sequence

from graphc.ir.expr import Expr, load
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.scalar import index, product

Shape = tuple[Expr, ...]
#: The dtype of the stand-in for a value that is no tensor. Only Python can use one.
OBJECT = "object"


class Array:
    """A tensor during lowering. `x[i, j]` is the expression for one of its elements."""

    #: Its name in a printed plan. It never reaches generated code.
    label: str | None = None

    def __init__(self, shape: Sequence[Expr | int], dtype: str) -> None:
        self.shape: Shape = tuple([index(extent) for extent in shape])
        self.dtype = dtype
        #: All elements in row-major order, where they are few and worth knowing, as those of a shape are.
        self.elements: list[Expr] | None = None

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Expr:
        """The number of elements."""
        return product(self.shape)

    def __getitem__(self, position: Expr | int | Sequence[Expr | int]) -> Expr:
        position = position if isinstance(position, Sequence) else (position,)
        indices = [ZERO if n is ONE else index(i) for i, n in zip(position, self.shape, strict=True)]
        if self.elements is not None:
            offset = flat_offset(indices, self.shape).value
            if offset is not None and 0 <= offset < len(self.elements):
                return self.elements[offset]
        return load(self, indices)

    def flat(self, offset: Expr) -> Expr:
        """The element at `offset` in row-major order: a load with one index, whatever the rank."""
        if self.elements is not None and offset.value in range(len(self.elements)):
            return self.elements[offset.value]
        return self[()] if self.ndim == 0 else load(self, [offset])

    def __repr__(self) -> str:
        return self.label or f"{self.dtype}@{id(self) & 0xFFFFF:x}"


def flat_offset(indices: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    """The row-major offset of the element at `indices`. A single index is an offset already."""
    if len(indices) == 1:
        return indices[0]
    offset = ZERO
    for position, extent in zip(indices, shape, strict=True):
        offset = offset * extent + position
    return offset


def unflatten(offset: Expr, shape: Sequence[Expr]) -> list[Expr]:
    """The indices of the element at a row-major offset."""
    indices = []
    for extent in shape[:0:-1]:
        offset, position = offset // extent, offset % extent
        indices.append(position)
    return [offset, *reversed(indices)]
