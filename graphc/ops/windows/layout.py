"""The two ways to visit the pairs of an element and a window that reads it: by window, and by element."""

import functools
import operator
from collections.abc import Callable, Sequence

from graphc import ir
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes
from graphc.ir import Builder, Expr, Shape
from graphc.ir.array import flat_offset
from graphc.ops.windows.geometry import Axis

Term = Callable[[Shape], Expr]
#: `Axis.tap` or `Axis.reader`.
_Move = Callable[[Axis, Expr, Expr], tuple[Expr, Expr]]

#: A sum runs axis by axis. It is done in float32 only where the axes have no more taps than this in all.
MAX_FLOAT32_TAPS = 128


def widest_dtype(dtype: str) -> str:
    """float64 for any floating dtype. Integers keep theirs, since their sums are exact."""
    return "float64" if dtype in float_dtypes else dtype


def spatial_slice(rank: int, ndim: int, channel_last: bool) -> slice:
    """Where the `ndim` spatial axes lie among the `rank` axes of an image."""
    end = rank - 1 if channel_last else rank
    if end < ndim:
        channels = ", and then the channels" if channel_last else ""
        raise TypeError(f"The image must have {ndim} spatial axes{channels}, but it has {rank} axes in all.")
    return slice(end - ndim, end)


def require_shape(b: Builder, actual: Shape, wanted: Shape, message: str, *details: object) -> None:
    """Raises a ValueError unless two shapes are equal."""
    b.same(ir.index(len(actual)), ir.index(len(wanted)), message, *details)
    for one, other in zip(actual, wanted):
        b.same(one, other, message, *details)


class Windows:
    """Windows on an image. A `source` is a position in the image, and a `target` one in the result."""

    def __init__(self, image_shape: Shape, spatial: slice, axes: Sequence[Axis]) -> None:
        self.image_shape, self.spatial, self.axes = image_shape, spatial, axes
        self.pooled_shape = self._moved(image_shape, [axis.count for axis in axes])

    def _moved(self, position: Shape, coordinates: Sequence[Expr]) -> Shape:
        """`position` with these spatial coordinates in place of its own."""
        return (*position[: self.spatial.start], *coordinates, *position[self.spatial.stop :])

    def sum_dtype(self, dtype: str) -> str:
        """The dtype in which a sum of `dtype` over taps or readers keeps its small terms."""
        taps = [axis.taps.value for axis in self.axes]
        is_short = None not in taps and sum(taps) <= MAX_FLOAT32_TAPS
        return arithmetic_dtype(dtype) if is_short else widest_dtype(dtype)

    def over_taps(self, combiner: str, target: Shape, term: Term) -> Expr:
        """Combines `term(source)` over the elements that the window at `target` reads."""
        return self._fold(combiner, target, [axis.tap_steps for axis in self.axes], Axis.tap, term)

    def over_readers(self, combiner: str, source: Shape, term: Term) -> Expr:
        """Combines `term(target)` over the windows that read `source`. It is the transpose of `over_taps`."""
        return self._fold(combiner, source, [axis.reader_steps for axis in self.axes], Axis.reader, term)

    def _fold(self, combiner: str, position: Shape, extents: Sequence[Expr], move: _Move, term: Term) -> Expr:
        """Axis by axis, so that one guard serves a whole row of a window."""

        def inner_axes(*coordinates: Expr) -> Expr:
            depth = len(coordinates)
            if depth == len(self.axes):
                return term(self._moved(position, coordinates))

            def guarded(step: Expr) -> Expr:
                coordinate, condition = move(self.axes[depth], position[self.spatial][depth], step)
                value = inner_axes(*coordinates, coordinate)
                return ir.guard(condition, value, ir.identity_of(combiner, value.dtype))

            return ir.fold(combiner, [extents[depth]], guarded, within=extents[depth + 1 :])

        return inner_axes()

    def divisor(self, mode: str, target: Shape, dtype: str) -> Expr:
        """What the sum of the window at `target` is divided by, in one of the averaging modes."""
        counts = [
            axis.taps if mode == "average_full" else axis.taps_inside(window, mode == "average_inc_pad")
            for axis, window in zip(self.axes, target[self.spatial])
        ]
        return functools.reduce(operator.mul, [ir.cast(ir.maximum(count, 1), dtype) for count in counts])

    def place(self, position: Shape, shape: Shape) -> Expr:
        """The place of `position` in the row-major order of its spatial axes."""
        return flat_offset(position[self.spatial], shape[self.spatial])
