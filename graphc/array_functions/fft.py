"""`numpy.fft`. Integers are taken as float64."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from graphc.array_functions.table import Integer, Operand, Result, Unsupported, floating, provide
from graphc.graph.dtypes import arithmetic_dtype, complex_dtype
from graphc.graph.tensor import Tensor
from graphc.ops.complex.parts import as_pairs, conj, from_pairs
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_integer
from graphc.ops.elemwise import math
from graphc.ops.linalg.fourier import Fourier, InverseRealFourier, RealFourier
from graphc.ops.shapes.along import key_along
from graphc.ops.shapes.create import arange, known_value, zeros
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extent, extents, product_of, specify_shape

Norm = str | None
Lengths = Sequence[Integer | None] | None
#: The axes of a transform, each with its number of points, or None for the length that it has.
_Plan = list[tuple[int, Integer | None]]
_OPPOSITES = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _in_fft(function: Callable[..., Result]) -> Callable[..., Result]:
    return provide("numpy.fft", function)


def _plan(a: Tensor, s: Lengths, axes: Sequence[int] | None) -> _Plan:
    if axes is None:
        axes = range(a.ndim) if s is None else range(-len(s), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"There are {len(s)} lengths for {len(axes)} axes.")
    axes = [normalize_axis_index(axis, a.ndim) for axis in axes]
    lengths = [None] * len(axes) if s is None else s
    return [(axis, extent(a, axis) if type(n) is int and n == -1 else n) for axis, n in zip(axes, lengths)]


def _points(n: Integer) -> Tensor:
    count = math.cast(as_integer(n, "The number of points"), "int64")
    message = "A Fourier transform needs at least 1 point."
    if (known := known_value(count)) is not None and known < 1:
        raise ValueError(message)
    return checked(count, count > 0, message) if known is None else count


def _fitted(x: Tensor, axis: int, n: Integer | None) -> Tensor:
    """`x` cut to `n` elements along `axis`, or filled up with zeros."""
    if n is None or ((known := known_value(count := _points(n))) is not None and known == x.type.shape[axis]):
        return x
    shape = extents(x)
    shape[axis] = math.maximum(count - shape[axis], 0)
    joined = join(axis, x[key_along(axis, slice(count))], zeros(shape, x.dtype))
    return specify_shape(joined, [count if other == axis else None for other in range(x.ndim)])


def _opposite(norm: Norm) -> str:
    if norm not in _OPPOSITES:
        raise ValueError(f"The norm is 'backward', 'ortho' or 'forward', not {norm!r}.")
    return _OPPOSITES[norm]


def _scaled(x: Tensor, lengths: Sequence[Tensor], norm: Norm, is_inverse: bool) -> Tensor:
    if _opposite(norm) == ("backward" if is_inverse else "forward"):
        return x
    count = math.cast(product_of(lengths), "float64")
    return x * math.cast(1 / (math.sqrt(count) if norm == "ortho" else count), x.dtype)


def _pairs(a: Tensor) -> Tensor:
    return as_pairs(math.cast(a, complex_dtype(floating(a).dtype)))


def _along(pairs: Tensor, plan: _Plan, is_inverse: bool, lengths: list[Tensor]) -> Tensor:
    """The unscaled transform along each axis of `plan`. Their lengths are added to `lengths`."""
    for axis, n in plan:
        pairs = Fourier(axis, is_inverse)(_fitted(pairs, axis, n))
        lengths.append(extent(pairs, axis))
    return pairs


def _complex(a: Tensor, plan: _Plan, norm: Norm, is_inverse: bool) -> Tensor:
    lengths: list[Tensor] = []
    pairs = _along(_pairs(a), plan[::-1], is_inverse, lengths)
    return from_pairs(_scaled(pairs, lengths, norm, is_inverse))


def _from_reals(a: Tensor, plan: _Plan, norm: Norm) -> Tensor:
    (axis, n), last, a = plan[-1], a.ndim - 1, floating(a)
    if np.dtype(a.dtype).kind == "c":
        raise TypeError("The input must be real. For complex numbers, use fft.")
    rows = _fitted(math.cast(a, arithmetic_dtype(a.dtype)), axis, n).swapaxes(axis, last)
    lengths = [extent(rows, last)]
    pairs = _along(RealFourier()(rows).swapaxes(axis, last), plan[-2::-1], False, lengths)
    return from_pairs(_scaled(pairs, lengths, norm, is_inverse=False))


def _to_reals(a: Tensor, plan: _Plan, norm: Norm) -> Tensor:
    (axis, n), last = plan[-1], a.ndim - 1
    lengths = [count := _points(2 * (extent(a, axis) - 1) if n is None else n)]
    half = _fitted(_along(_pairs(a), plan[:-1], True, lengths), axis, count // 2 + 1)
    rows = InverseRealFourier()(half.swapaxes(axis, last), count)
    return _scaled(rows.swapaxes(axis, last), lengths, norm, is_inverse=True)


def _enter(stem: str, transform: Callable[[Tensor, _Plan, Norm], Tensor], meaning: str) -> None:
    """Enters a transform along one axis, along two and along any."""

    def one(
        a: Operand, n: Integer | None = None, axis: int = -1, norm: Norm = None, out: Unsupported = None
    ) -> Tensor:
        return transform(a, [(normalize_axis_index(axis, a.ndim), n)], norm)

    def two(
        a: Operand,
        s: Lengths = None,
        axes: Sequence[int] = (-2, -1),
        norm: Norm = None,
        out: Unsupported = None,
    ) -> Tensor:
        return transform(a, _plan(a, s, axes), norm)

    def many(
        a: Operand,
        s: Lengths = None,
        axes: Sequence[int] | None = None,
        norm: Norm = None,
        out: Unsupported = None,
    ) -> Tensor:
        return transform(a, _plan(a, s, axes), norm)

    for function, suffix, where in (one, "", "one axis"), (two, "2", "two axes"), (many, "n", "several axes"):
        function.__name__, function.__doc__ = stem + suffix, f"{meaning}, along {where}."
        _in_fft(function)


_enter("fft", functools.partial(_complex, is_inverse=False), "The discrete Fourier transform")
_enter("ifft", functools.partial(_complex, is_inverse=True), "The inverse Fourier transform")
_enter("rfft", _from_reals, "The Fourier transform of reals, without its negative frequencies")
_enter("irfft", _to_reals, "The inverse of the Fourier transform of reals")


@_in_fft
def hfft(
    a: Operand, n: Integer | None = None, axis: int = -1, norm: Norm = None, out: Unsupported = None
) -> Tensor:
    """The real spectrum of a signal with Hermitian symmetry, of which `a` is the first half."""
    return _to_reals(conj(a), [(normalize_axis_index(axis, a.ndim), n)], _opposite(norm))


@_in_fft
def ihfft(
    a: Operand, n: Integer | None = None, axis: int = -1, norm: Norm = None, out: Unsupported = None
) -> Tensor:
    """The inverse of `hfft`."""
    return conj(_from_reals(a, [(normalize_axis_index(axis, a.ndim), n)], _opposite(norm)))


def _per_length(cycles: Tensor, count: Tensor, d: Tensor) -> Tensor:
    return cycles * (1 / (math.cast(count, "float64") * d))


@_in_fft
def fftfreq(n: Integer, d: Operand = 1.0, device: Unsupported = None) -> Tensor:  # type: ignore[assignment]
    """The frequency of each element of an `fft` of `n` samples that lie `d` apart."""
    cycles = arange(count := _points(n))
    return _per_length(math.switch(2 * cycles < count, cycles, cycles - count), count, d)


@_in_fft
def rfftfreq(n: Integer, d: Operand = 1.0, device: Unsupported = None) -> Tensor:  # type: ignore[assignment]
    """The same for `rfft`."""
    return _per_length(arange((count := _points(n)) // 2 + 1), count, d)
