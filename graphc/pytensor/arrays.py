"""PyTensor's Ops that make, reshape, join, sort and transform arrays."""

import numpy as np

import graphc.numpy as gnp
import graphc.tensor as T
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.nn import conv
from graphc.ops.control.conditional import ifelse
from graphc.ops.convert import constant
from graphc.ops.shapes.join import MakeVector
from graphc.ops.shapes.shape import DimShuffle, Reshape, extent, extents, product_of, with_static_shape
from graphc.pytensor.translation import TABLE, Site, plainly, translates
from graphc.pytensor.variables import in_dtype, is_none


def _dtype(site: Site) -> str:
    return site.node.outputs[0].type.dtype


def _with_axis(site: Site, operands: tuple[Tensor, ...], position: int) -> tuple[int | Tensor, list[Tensor]]:
    """The axis and the other operands. In PyTensor 2, the axis is the operand at `position`."""
    others = list(operands)
    return site.op.axis if hasattr(site.op, "axis") else others.pop(position), others


@translates("DimShuffle")
def _dimshuffle(site: Site, x: Tensor) -> Tensor:
    order = site.op.new_order
    x = with_static_shape(x, [n if axis in order else 1 for axis, n in enumerate(x.type.shape)])
    op = DimShuffle(x.broadcastable, order)
    return constant(op.compute(x.data)) if isinstance(x, TensorConstant) and x.data.size == 1 else op(x)


@translates("Join")
def _join(site: Site, *operands: Tensor) -> Tensor:
    axis, parts = _with_axis(site, operands, 0)
    return T.join(axis, *[in_dtype(x, _dtype(site)) for x in parts])


@translates("Split")
def _split(site: Site, *operands: Tensor) -> list[Tensor]:
    axis, (x, sizes) = _with_axis(site, operands, 1)
    return T.split(x, sizes, site.op.len_splits, axis)


@translates("SortOp", "ArgSortOp")
def _sort(site: Site, *operands: Tensor) -> Tensor:
    axis, (x,) = _with_axis(site, operands, 1)
    return (T.argsort if "Arg" in type(site.op).__name__ else T.sort)(x, axis)  # type: ignore[arg-type]


@translates("MakeVector")
def _vector(site: Site, *elements: Tensor) -> Tensor:
    if not elements:
        return constant(np.zeros(0, _dtype(site)))
    return MakeVector()(*[in_dtype(x, _dtype(site)) for x in elements])


@translates("JoinDims")
def _join_dims(site: Site, x: Tensor) -> Tensor:
    lengths, start, stop = extents(x), site.op.start_axis, site.op.start_axis + site.op.n_axes
    return x.reshape([*lengths[:start], product_of(lengths[start:stop]), *lengths[stop:]])


def _elements(vector: Tensor, count: int) -> list[Tensor]:
    return [with_static_shape(vector, [count])[k] for k in range(count)]


@translates("SplitDims")
def _split_dims(site: Site, x: Tensor, shape: Tensor) -> Tensor:
    lengths, axis, count = extents(x), site.op.axis, site.node.outputs[0].type.ndim - x.ndim + 1
    return x.reshape([*lengths[:axis], *_elements(shape, count), *lengths[axis + 1 :]])


@translates("Unique")
def _unique(site: Site, x: Tensor) -> Tensor | list[Tensor]:
    op = site.op
    found = T.unique(x, op.return_index, op.return_inverse, op.return_counts, op.axis)
    return found if isinstance(found, Tensor) else list(found)


@translates("Convolve1d", "Convolve2d")
def _convolve(site: Site, x: Tensor, kernel: Tensor, is_full: Tensor) -> Tensor:
    if x.ndim == 1 and isinstance(is_full, TensorConstant):
        return gnp.convolve(x, kernel, "full" if is_full.data else "valid")
    x, kernel = in_dtype(x, _dtype(site)), in_dtype(kernel, _dtype(site))

    def valid(x: Tensor, kernel: Tensor) -> Tensor:
        return conv(x[None, None], T.flip(kernel)[None, None])[0, 0]

    padded = T.pad(x, [[(n - 1) * is_full] * 2 for n in extents(kernel)])
    # As in SciPy, the larger of the two is the signal.
    is_signal = T.all(T.stack([m >= n for m, n in zip(extents(padded), extents(kernel))]))
    return ifelse(is_signal, valid(padded, kernel), valid(kernel, padded))


def _last_axes(x: Tensor, count: int) -> list[int]:
    return list(range(x.ndim - count, x.ndim))


@translates("RFFTOp")
def _rfft(site: Site, x: Tensor, lengths: Tensor) -> Tensor:
    count = T.get_vector_length(lengths)
    z = gnp.fft.rfftn(x, _elements(lengths, count), _last_axes(x, count))
    return T.stack([z.real, z.imag], -1)


@translates("IRFFTOp")
def _irfft(site: Site, pairs: Tensor, lengths: Tensor) -> Tensor:
    z, count = T.complex(pairs[..., 0], pairs[..., 1]), T.get_vector_length(lengths)
    return gnp.fft.irfftn(z, _elements(lengths, count), _last_axes(z, count), "forward")


TABLE.update(
    Alloc=plainly(T.alloc),
    AllocEmpty=lambda site, *shape: T.zeros(shape, _dtype(site)),
    ARange=lambda site, start, stop, step: T.arange(start, stop, step, _dtype(site)),
    Bartlett=plainly(T.bartlett),
    Choose=lambda site, which, choices: T.choose(which, choices, mode=site.op.mode),
    CumOp=lambda site, x: (T.cumsum if site.op.mode == "add" else T.cumprod)(x, site.op.axis),
    ExtractDiag=lambda site, x: T.diagonal(x, site.op.offset, site.op.axis1, site.op.axis2),
    Eye=lambda site, rows, columns, offset: T.eye(rows, columns, offset, _dtype(site)),
    FillDiagonal=plainly(T.fill_diagonal),
    FillDiagonalOffset=plainly(T.fill_diagonal_offset),
    Nonzero=lambda site, x: list(T.nonzero(x)),
    PermuteRowElements=lambda site, x, order: T.permute_row_elements(x, order, site.op.inverse),
    RavelMultiIndex=lambda site, *xs: T.ravel_multi_index(
        xs[:-1], _elements(xs[-1], len(xs) - 1), site.op.mode, site.op.order
    ),
    Repeat=lambda site, x, counts: T.repeat(x, counts, site.op.axis),
    Reshape=lambda site, x, shape: Reshape(site.op.ndim)(x, shape),
    SearchsortedOp=lambda site, x, values, *sorter: T.searchsorted(x, values, site.op.side, *sorter),
    Shape=lambda site, x: x.shape,
    Shape_i=lambda site, x: extent(x, site.op.i) if isinstance(x, Tensor) else x.shape[site.op.i],
    SpecifyShape=lambda site, x, *shape: T.specify_shape(x, [None if is_none(n) else n for n in shape]),
    UnravelIndex=lambda site, x, shape: list(
        T.unravel_index(x, shape, site.op.order, len(site.node.outputs))
    ),
)
