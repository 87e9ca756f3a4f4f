"""Theano's pooling functions."""

from __future__ import annotations

from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.legacy.pool_spellings import newer_spelling
from graphc.ops.convert import as_tensor_variable
from graphc.ops.windows.pooling.ops import MaxPoolGrad, Pool
from graphc.ops.windows.pooling.settings import PoolingError

_NO_PAD = {2: (0, 0), 3: (0, 0, 0)}
_Geometry = tuple[ShapeLike | None, ...]


def _pool(
    ndim: int, x: TensorLike, ignore_border: bool | None, mode: str, new: _Geometry, old: _Geometry
) -> Tensor:
    """`new` has `(ws, stride, pad)`, and `old` the same under their older names."""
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
    """The maximum, the sum or the average of each window on the last two axes.

    Parameters
    ----------
    ws
        The rows and columns of a window. It may be symbolic, as may `stride` and `pad`.
    ignore_border
        Whether to drop the windows that the image's edge cuts. By default they are kept.
    stride
        The step between windows. By default it is `ws`.
    pad
        The padding on both sides of each axis. It needs `ignore_border`, and must be less than `ws`.
    mode
        "max", "sum", "average_inc_pad" or "average_exc_pad". The last leaves the padding out of the count.
    ds, st, padding
        Older names for `ws`, `stride` and `pad`.

    Notes
    -----
    Each of a window's equal maxima gets its whole gradient. In `nn.pool`, by default only the first does.

    Examples
    --------
    >>> from graphc.tensor.signal.pool import pool_2d
    >>> image = T.constant([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    >>> pool_2d(image, (2, 2), ignore_border=True).eval()
    array([[5]])
    >>> pool_2d(image, (2, 2), ignore_border=False).eval()
    array([[5, 6],
           [8, 9]])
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
    """`input` with zeros for all but the maximum of each patch of its last two axes.

    The patches lie side by side. What is left over at the edges becomes 0.

    Examples
    --------
    >>> from graphc.tensor.signal.pool import max_pool_2d_same_size
    >>> max_pool_2d_same_size([[1.0, 4.0], [3.0, 2.0]], (2, 2)).eval()
    array([[0., 4.],
           [0., 0.]])
    """
    maxima = Pool(ignore_border=True)(input, patch_size)
    return MaxPoolGrad(ignore_border=True)(input, maxima, maxima, patch_size)
