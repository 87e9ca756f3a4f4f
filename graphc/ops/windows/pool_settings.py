"""What a pooling Op and its derivatives have in common, and how Theano's constructors spell it."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphc import ir
from graphc.ir import Builder, Shape
from graphc.ops.windows.geometry import Sliding
from graphc.ops.windows.layout import Windows, spatial_slice
from graphc.ops.windows.options import is_sequence, whole_number, whole_numbers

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
    #: Which maxima of a window count: "all", the "first", or with "exclusive" the first, unless a later
    #: window has the same one.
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


def theano_sliding(ndim: int, ignore_border: bool) -> Sliding:
    """Theano's conventions."""
    if ignore_border:
        return Sliding((None,) * ndim, (1,) * ndim, "floor", fewest=None)
    return Sliding(((0, 0),) * ndim, (1,) * ndim, "ceil_inside")


_OLD_ORDER = ("ds", "ignore_border", "st", "padding", "mode", "openmp")
_OLD_NAMES = {"ws": "ds", "stride": "st", "pad": "padding"}


def from_theano(
    arguments: Sequence[Any], keywords: Mapping[str, Any], order: Sequence[str], mode: str, allowed_pad: str
) -> Pooling:
    """Reads a constructor's arguments: in `order`, or in the older form that starts with the window."""
    keywords = {_OLD_NAMES.get(name, name): value for name, value in keywords.items()}
    if arguments and is_sequence(arguments[0]):
        order = _OLD_ORDER
    others = [name for name in (*_OLD_ORDER, "ndim") if name not in order]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None) for n in order]
    parameters += [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in others]
    bound = inspect.Signature(parameters).bind(*arguments, **keywords).arguments
    given = {name: value for name, value in bound.items() if value is not None}
    ndim = whole_number(given.get("ndim", len(given["ds"]) if "ds" in given else 2), "ndim", 1)
    geometry = None
    if "ds" in given:
        geometry = (
            whole_numbers(given["ds"], ndim, "The window"),
            whole_numbers(given.get("st", given["ds"]), ndim, "The stride"),
            whole_numbers(given.get("padding", 0), ndim, "The padding", least=0),
        )
    elif "st" in given or "padding" in given:
        raise TypeError("Give the stride and the padding with the window: all here, or all with the image.")
    ignore_border = bool(given.get("ignore_border"))
    pooling = Pooling(
        given.get("mode", mode),
        theano_sliding(ndim, ignore_border),
        allowed_pad=allowed_pad if ignore_border else "zero",
        geometry=geometry,
    )
    if geometry is not None:
        b = Builder()
        pooling.windows(
            b, tuple(b.symbol() for _ in range(ndim)), *[tuple(map(ir.index, v)) for v in geometry]
        )
    return pooling
