"""Where windows lie: the one description that pooling, convolution and their derivatives share.

A *tap* is one element that a window reads. The *readers* of an element are the windows that read it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphc import ir
from graphc.ir import Builder, Expr
from graphc.ir.polynomial import TRUE, ZERO

#: The padding of one axis: a (low, high) pair, a name, or None for an amount that the node has as an input.
Pad = tuple[int, int] | str | None
_Indices = Sequence[Expr | int]

#: A loop of at most this many steps runs in full. A longer or symbolic one is clipped to the image.
MAX_UNCLIPPED_STEPS = 16


def ceil_divide(a: Expr, b: Expr) -> Expr:
    """`a / b`, rounded up."""
    return (a - 1) // b + 1


#: The low padding of each kind of "same", from the total that the windows need and the span of one.
SAME_PADS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "same_upper": lambda total, span: ir.maximum(total, 0) // 2,
    "same_lower": lambda total, span: (ir.maximum(total, 0) + 1) // 2,
    "same_center": lambda total, span: (total + span % 2) // 2,
}
#: The padding on both sides for each of Theano's border modes, from the span of a window.
BORDER_PADS: dict[str, Callable[[Any], Any]] = {
    "valid": lambda span: 0 * span,
    "half": lambda span: span // 2,
    "full": lambda span: span - 1,
}


def _unless(proof: Expr, condition: Expr) -> Expr:
    """`condition`, which is left out if `proof` is known to hold before the call."""
    return TRUE if proof is TRUE else condition


def _is_few(steps: Expr) -> bool:
    return steps.value is not None and steps.value <= MAX_UNCLIPPED_STEPS


@dataclass(frozen=True)
class Axis:
    """One spatial axis. Tap `j` of window `o` reads the position `o * stride - low + j * dilation`."""

    extent: Expr
    taps: Expr
    #: The number of windows.
    count: Expr
    stride: Expr
    dilation: Expr
    low: Expr
    high: Expr
    #: Whether the last window may reach beyond the padding, as it does in a ceil mode.
    overhangs: bool

    @property
    def span(self) -> Expr:
        """The distance that one window covers."""
        return (self.taps - 1) * self.dilation + 1

    def start(self, window: Expr) -> Expr:
        """The position of the first tap of `window`."""
        return window * self.stride - self.low

    @property
    def _is_interior(self) -> bool:
        """Whether every tap is known to lie in the image."""
        return not self.overhangs and ((self.low <= 0) & (self.high <= 0)) is TRUE

    @property
    def _skips_taps(self) -> bool:
        """Whether the loop over a window's taps starts at the first one inside the image."""
        return not (self._is_interior or _is_few(self.taps))

    @property
    def tap_steps(self) -> Expr:
        """How many steps of `tap` it takes to visit all that a window reads."""
        if self._skips_taps:
            return ir.minimum(self.taps, ceil_divide(self.extent, self.dilation))
        return self.taps

    def tap(self, window: Expr, step: Expr) -> tuple[Expr, Expr]:
        """A position that `window` reads, and the condition that it does and that it is in the image."""
        start = self.start(window)
        tap = step + self._taps_before(ZERO, start) if self._skips_taps else step
        position = start + tap * self.dilation
        is_before_end = position < self.extent
        if not self.overhangs:
            is_before_end = _unless(tap * self.dilation + self.high < self.span, is_before_end)
        return position, (position >= 0) & is_before_end & (tap < self.taps)

    def _taps_before(self, position: Expr, start: Expr) -> Expr:
        """How many taps of a window that begins at `start` lie before `position`."""
        return ir.maximum(ceil_divide(position - start, self.dilation), 0)

    @property
    def _overlaps(self) -> Expr:
        """The most windows that can cover one position."""
        return ceil_divide(self.span, self.stride)

    @property
    def _is_sparse(self) -> bool:
        """Whether dilation makes most of the windows that cover a position pass over it."""
        return _is_few(self.taps) and (self.taps < self._overlaps) is TRUE

    @property
    def reader_steps(self) -> Expr:
        """How many steps of `reader` it takes to visit all the windows that read a position."""
        if self._is_sparse:
            return self.taps
        return self._overlaps if _is_few(self._overlaps) else ir.minimum(self._overlaps, self.count)

    def reader(self, position: Expr, step: Expr) -> tuple[Expr, Expr]:
        """A window that may read `position`, and the condition that it exists and does."""
        padded = position + self.low
        if self._is_sparse:
            start = padded - step * self.dilation
            window = start // self.stride
            return window, ir.inside(window, self.count) & ir.equal(start % self.stride, 0)
        if _is_few(self._overlaps):
            window = padded // self.stride - step
            surely_covers = (step + 1) * self.stride <= self.span
        else:
            window = ir.minimum(padded // self.stride, self.count - 1) - step
            surely_covers = ~TRUE
        offset = padded - window * self.stride
        reads = _unless(surely_covers, offset < self.span) & ir.equal(offset % self.dilation, 0)
        return window, ir.inside(window, self.count) & reads

    def taps_inside(self, window: Expr, with_padding: bool) -> Expr:
        """How many taps of `window` lie in the image, or in the padded image."""
        if self._is_interior or (with_padding and not self.overhangs):
            return self.taps
        start = self.start(window)
        end = self.extent + self.high if with_padding else self.extent
        first = ZERO if with_padding else self._taps_before(ZERO, start)
        return ir.maximum(ir.minimum(self._taps_before(end, start), self.taps) - first, 0)


@dataclass(frozen=True)
class Sliding:
    """The conventions by which windows are laid on an image. They are fixed when the graph is built."""

    pads: tuple[Pad, ...]
    dilation: tuple[int, ...]
    #: Which windows there are at the end of an axis. "floor" keeps those that fit. "ceil" adds one if that
    #: reaches new input or padding, and "ceil_inside" does so only if it starts inside the image.
    #: "all_starts" keeps every window that starts before the image ends.
    rounding: str = "floor"
    #: When rounding down, fewer windows than this are an error. With None, an image may be of any size.
    fewest: int | None = 1

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.pads)

    def axes(
        self, b: Builder, extents: _Indices, window: _Indices, stride: _Indices, pad: _Indices = ()
    ) -> list[Axis]:
        """The axes of an image with these `extents`. `pad` has the amounts that `pads` leaves open."""
        extents, window, stride, pad = (tuple(map(ir.index, v)) for v in (extents, window, stride, pad))
        for name, values, least in ("window", window, 1), ("stride", stride, 1), ("padding", pad, 0):
            message = f"The {name} must be at least {least} on each axis, but it is {{}}."
            b.require(ir.all_of(value >= least for value in values), ValueError, message, values)
        # The checks above make these maxima redundant, but they tell the simplifier the signs.
        return [
            self._axis(b, i, extents[i], ir.maximum(window[i], 1), ir.maximum(stride[i], 1), pad)
            for i in range(self.ndim)
        ]

    def _axis(self, b: Builder, i: int, extent: Expr, taps: Expr, stride: Expr, given: ir.Shape) -> Axis:
        pad, dilation = self.pads[i], ir.index(self.dilation[i])
        span = (taps - 1) * dilation + 1
        if isinstance(pad, str) and pad in SAME_PADS:
            count = ceil_divide(extent, stride)
            total = (count - 1) * stride + span - extent
            low = SAME_PADS[pad](total, span)
            return Axis(extent, taps, count, stride, dilation, low, total - low, overhangs=False)
        if isinstance(pad, tuple):
            low, high = map(ir.index, pad)
        else:
            low = high = ir.maximum(given[i], 0) if pad is None else BORDER_PADS[pad](span)
        slack = extent + low + high - span
        starts = ceil_divide(extent + low, stride)
        covering = ceil_divide(ir.maximum(slack, 0), stride) + 1
        count = {
            "floor": slack // stride + 1,
            "ceil": covering,
            "ceil_inside": ir.minimum(covering, starts),
            "all_starts": starts,
        }[self.rounding]
        if self.rounding == "floor" and self.fewest is not None:
            message = (
                "A window that spans {} does not fit into spatial axis {}, of extent {} with the padding {}. "
                "Use a larger image, a smaller window or more padding."
            )
            b.require(count >= self.fewest, ValueError, message, span, i, extent, (low, high))
        return Axis(extent, taps, ir.maximum(count, 0), stride, dilation, low, high, self.rounding != "floor")
