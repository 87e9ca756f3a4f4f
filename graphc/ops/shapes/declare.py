"""Makes symbolic inputs: `scalar` to `tensor7`, with a letter for the dtype, and their plurals.

The letters are b (int8), w (int16), i (int32), l (int64), f (float32) and d (float64).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol

from numpy.typing import DTypeLike

from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType

_SHAPES = {"scalar": (), "vector": (None,), "matrix": (None, None), "row": (1, None), "col": (None, 1)}
_SHAPES |= {f"tensor{ndim}": (None,) * ndim for ndim in range(3, 8)}


def tensor(
    dtype: DTypeLike | None = None,
    broadcastable: Iterable[bool] | None = None,
    name: str | None = None,
    *,
    shape: Iterable[int | None] | None = None,
) -> Tensor:
    """A symbolic input of any dtype and shape.

    Parameters
    ----------
    dtype
        By default `config.floatX`.
    broadcastable
        For each axis, whether its length is 1. Give this or `shape`.
    shape
        For each axis its length, or None if each call may bring another.

    Examples
    --------
    >>> T.tensor("float32", shape=(None, 3)).type
    TensorType(float32, (None, 3))
    """
    return TensorType(dtype, broadcastable, shape=shape)(name)


class _Declare(Protocol):
    def __call__(
        self,
        name: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        shape: Iterable[int | None] | None = None,
    ) -> Tensor: ...


def _singulars(
    kind: str,
) -> tuple[_Declare, TensorType, TensorType, TensorType, TensorType, TensorType, TensorType]:
    """The function for any dtype, and a type for each letter. Calling a type makes a variable."""

    def declare(
        name: str | None = None, dtype: DTypeLike | None = None, *, shape: Iterable[int | None] | None = None
    ) -> Tensor:
        type = TensorType(dtype, shape=_SHAPES[kind])
        if shape is not None and not type.admits(shape := tuple(shape)):
            raise ValueError(f"A {kind} cannot have the shape {shape}. For any shape, use tensor().")
        return type.clone(shape=shape)(name)

    declare.__name__ = declare.__qualname__ = kind
    declare.__doc__ = f"A symbolic {kind}: an input of a graph. Its dtype is by default `config.floatX`."
    declare.__doc__ += "\n\n`shape` gives its static lengths, with None for a free one."
    dtypes = "int8", "int16", "int32", "int64", "float32", "float64"
    return declare, *[TensorType(dtype, shape=_SHAPES[kind]) for dtype in dtypes]  # type: ignore[return-value]


def _plurals(kind: str) -> list[Callable[..., list[Tensor]]]:
    def plural(declare: Callable[..., Tensor], dtype: str) -> Callable[..., list[Tensor]]:
        def declare_several(*names: str | int) -> list[Tensor]:
            match names:
                case [int(count)]:
                    return [declare() for _ in range(count)]
                case [str(letter)] if len(letter) == 1:
                    # As in Theano, one letter gives a variable and no list.
                    return declare(letter)  # type: ignore[return-value]
            return list(map(declare, names[0] if len(names) == 1 else names))  # type: ignore[arg-type]

        declare_several.__doc__ = f"""Several inputs that are each a {kind} of {dtype}.

        Give their names, one string of one-letter names, or their count.
        """
        return declare_several

    declare, *types = _singulars(kind)
    return [plural(declare, "`config.floatX`"), *[plural(type, type.dtype) for type in types]]


scalar, bscalar, wscalar, iscalar, lscalar, fscalar, dscalar = _singulars("scalar")
vector, bvector, wvector, ivector, lvector, fvector, dvector = _singulars("vector")
matrix, bmatrix, wmatrix, imatrix, lmatrix, fmatrix, dmatrix = _singulars("matrix")
row, brow, wrow, irow, lrow, frow, drow = _singulars("row")
col, bcol, wcol, icol, lcol, fcol, dcol = _singulars("col")
tensor3, btensor3, wtensor3, itensor3, ltensor3, ftensor3, dtensor3 = _singulars("tensor3")
tensor4, btensor4, wtensor4, itensor4, ltensor4, ftensor4, dtensor4 = _singulars("tensor4")
tensor5, btensor5, wtensor5, itensor5, ltensor5, ftensor5, dtensor5 = _singulars("tensor5")
tensor6, btensor6, wtensor6, itensor6, ltensor6, ftensor6, dtensor6 = _singulars("tensor6")
tensor7, btensor7, wtensor7, itensor7, ltensor7, ftensor7, dtensor7 = _singulars("tensor7")

scalars, bscalars, wscalars, iscalars, lscalars, fscalars, dscalars = _plurals("scalar")
vectors, bvectors, wvectors, ivectors, lvectors, fvectors, dvectors = _plurals("vector")
matrices, bmatrices, wmatrices, imatrices, lmatrices, fmatrices, dmatrices = _plurals("matrix")
rows, brows, wrows, irows, lrows, frows, drows = _plurals("row")
cols, bcols, wcols, icols, lcols, fcols, dcols = _plurals("col")
tensor3s, btensor3s, wtensor3s, itensor3s, ltensor3s, ftensor3s, dtensor3s = _plurals("tensor3")
tensor4s, btensor4s, wtensor4s, itensor4s, ltensor4s, ftensor4s, dtensor4s = _plurals("tensor4")
tensor5s, btensor5s, wtensor5s, itensor5s, ltensor5s, ftensor5s, dtensor5s = _plurals("tensor5")
tensor6s, btensor6s, wtensor6s, itensor6s, ltensor6s, ftensor6s, dtensor6s = _plurals("tensor6")
tensor7s, btensor7s, wtensor7s, itensor7s, ltensor7s, ftensor7s, dtensor7s = _plurals("tensor7")
