"""Theano's pooling functions."""

from __future__ import annotations

from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.legacy.pool_spellings import newer_spelling
from graphc.ops.convert import as_tensor_variable
from graphc.ops.windows.pooling.ops import MaxPoolGrad, Pool
from graphc.ops.windows.pooling.settings import PoolingError

_NO_PAD = {2: (0, 0), 3: (0, 0, 0)}


def _pool(
    ndim: int,
    x: TensorLike,
    ignore_border: bool | None,
    mode: str,
    new: tuple[ShapeLike | None, ...],
    old: tuple[ShapeLike | None, ...],
) -> Tensor:
    x = as_tensor_variable(x)
    ws = newer_spelling("ws", new[0], "ds", old[0])
    stride = newer_spelling("stride", new[1], "st", old[1])
    pad = newer_spelling("pad", new[2], "padding", old[2], _NO_PAD[ndim])
    if ws is None:
        raise ValueError(f"pool_{ndim}d needs a window: pass ws.")
    if x.ndim < ndim:
        raise PoolingError(f"pool_{ndim}d needs an input of at least {ndim} dimensions, not {x.ndim}.")
    return Pool(bool(ignore_border), mode, ndim)(x, ws, stride, pad)


def pool_2d(
    input: TensorLike,
    ws: ShapeLike | None = None,
    ignore_border: bool | None = None,
    stride: ShapeLike | None = None,
    pad: ShapeLike = _NO_PAD[2],
    mode: str = "max",
    ds: ShapeLike | None = None,
    st: ShapeLike | None = None,
    padding: ShapeLike | None = None,
) -> Tensor:
    """Pools the last two axes in windows of the extents `ws`, which lie `stride` apart, by default `ws`.

    `mode` is "max", "sum", "average_inc_pad" or "average_exc_pad". Unless `ignore_border` is true, windows
    that the edge cuts are kept, and there can be no `pad`. The geometry may be symbolic. `ds`, `st` and
    `padding` are older names for `ws`, `stride` and `pad`.
    """
    return _pool(2, input, ignore_border, mode, (ws, stride, pad), (ds, st, padding))


def pool_3d(
    input: TensorLike,
    ws: ShapeLike | None = None,
    ignore_border: bool | None = None,
    stride: ShapeLike | None = None,
    pad: ShapeLike = _NO_PAD[3],
    mode: str = "max",
    ds: ShapeLike | None = None,
    st: ShapeLike | None = None,
    padding: ShapeLike | None = None,
) -> Tensor:
    """The same as `pool_2d`, on the last three axes."""
    return _pool(3, input, ignore_border, mode, (ws, stride, pad), (ds, st, padding))


def max_pool_2d_same_size(input: TensorLike, patch_size: ShapeLike) -> Tensor:
    """`input` with zeros for all but the maxima of the whole patches that tile its last two axes."""
    maxima = Pool(ignore_border=True)(input, patch_size)
    return MaxPoolGrad(ignore_border=True)(input, maxima, maxima, patch_size)
