"""What a pooling Op and its derivatives have in common."""

from dataclasses import dataclass

from graphc import ir
from graphc.ir import Builder, Shape
from graphc.ops.windows.geometry import Sliding
from graphc.ops.windows.layout import Windows, spatial_slice
from graphc.ops.windows.options import whole_number

AVERAGES = ("average_inc_pad", "average_exc_pad", "average_full")
MODES = ("max", "sum", *AVERAGES)


class PoolingError(ValueError, NotImplementedError):
    """Impossible geometry, of the kinds for which Theano raises a NotImplementedError."""


@dataclass(frozen=True)
class Pooling:
    """All that is fixed about a pooling. The window, the stride and the padding are inputs of its nodes."""

    mode: str
    sliding: Sliding
    channel_last: bool = False
    #: Which of a window's equal maxima count: "all", or the "first". "exclusive" is the first too, but an
    #: element that is the maximum of several windows then counts only for the last of them.
    ties: str = "all"
    #: What the padding input may be: "any", "zero", or "narrow" for less than the window.
    allowed_pad: str = "any"
    #: The window, the stride and the padding for a node that is given none.
    geometry: tuple[tuple[int, ...], ...] | None = None

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ValueError(f"The mode of a pooling is one of {', '.join(MODES)}, not {self.mode!r}.")

    def windows(self, b: Builder, shape: Shape, window: Shape, stride: Shape, pad: Shape) -> Windows:
        """The windows on an image of this shape."""
        spatial = spatial_slice(len(shape), self.sliding.ndim, self.channel_last)
        axes = self.sliding.axes(b, shape[spatial], window, stride, pad)
        if self.allowed_pad == "zero":
            message = "The padding is {}, but padding needs ignore_border=True."
            b.require(ir.all_of(amount <= 0 for amount in pad), PoolingError, message, pad)
        elif self.allowed_pad == "narrow":
            message = "The padding {} must be smaller than the window {}."
            b.require(ir.all_of(p < k for p, k in zip(pad, window)), PoolingError, message, pad, window)
        return Windows(shape, spatial, axes)


def theano_pooling(ignore_border: bool, mode: str, ndim: int, allowed_pad: str = "any") -> Pooling:
    """A pooling with Theano's conventions. It can have padding only with `ignore_border`."""
    ndim = whole_number(ndim, "ndim", 1)
    if ignore_border:
        sliding = Sliding((None,) * ndim, (1,) * ndim, "floor", fewest=None)
        return Pooling(mode, sliding, allowed_pad=allowed_pad)
    return Pooling(mode, Sliding(((0, 0),) * ndim, (1,) * ndim, "ceil_inside"), allowed_pad="zero")
