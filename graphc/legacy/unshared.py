"""The convolution in which each position of the result has filters of its own."""

from collections.abc import Sequence

from graphc.graph.annotations import IntLike
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.elemwise import math
from graphc.ops.linalg.einsum import einsum
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.join import stack
from graphc.ops.shapes.rearrange import pad
from graphc.ops.shapes.shape import extents
from graphc.ops.windows.geometry import Pad, Sliding


def _widths(border: Pad, span: Tensor) -> tuple[IntLike, IntLike]:
    """The padding before and after an axis, for a filter that reaches over `span` elements."""
    if isinstance(border, tuple):
        return border
    width: IntLike = span // 2 if border == "half" else span - 1 if border == "full" else 0
    return width, width


def unshared_conv(x: Tensor, w: Tensor, sliding: Sliding, stride: Sequence[int], groups: int) -> Tensor:
    """`w` has the shape `(outputs, result's rows, result's columns, channels / groups, rows, columns)`."""
    outputs, *counts, channels, rows, columns = extents(w)
    padding, reads = [stack([0, 0])] * 2, []
    for length, count, taps, border, dilation, step in zip(
        extents(x)[2:], counts, (rows, columns), sliding.pads, sliding.dilation, stride
    ):
        span = (taps - 1) * dilation + 1
        before, after = _widths(border, span)
        fits = math.eq(count, (length + before + after - span) // step + 1)
        w = checked(w, fits, "Unshared filters must have the rows and the columns of the result.")
        padding.append(stack([before, after]))
        reads.append(step * arange(count)[:, None] + dilation * arange(taps))
    patches = pad(x, stack(padding))[:, :, reads[0][:, None, :, None], reads[1][None, :, None, :]]
    batch = extents(x)[0]
    patches = patches.reshape([batch, groups, channels, *counts, rows, columns])
    filters = w.reshape([groups, outputs // groups, *counts, channels, rows, columns])
    return einsum("bgcijuv,goijcuv->bgoij", patches, filters).reshape([batch, outputs, *counts])
