"""Operators that read an image between its pixels."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphc.formats.onnx import limits
from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.operators.table import Node, chosen, operator
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import cast, like, switch
from graphc.ops.indexing.subtensor import take
from graphc.ops.reductions import reduce
from graphc.ops.shapes.along import lying_along
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import dimshuffle, shape_padright


def _real(x: float | Tensor) -> Any:
    return cast(x, "float64") if isinstance(x, Tensor) else constant(x, dtype="float64")


def _index(position: Any, extent: Any) -> Any:
    """A whole position, moved into the image. A NaN becomes 0."""
    return cast(switch(position > 0, math.minimum(position, extent - 1), 0), "int64")


def _triangle(distance: Any, a: float) -> Any:
    # Not by `abs`, whose derivative is 0 on a pixel: the slope there is that towards the next one.
    return switch(distance > 0, switch(distance > 1, 0, 1 - distance), switch(distance > -1, 1 + distance, 0))


def _cubic(distance: Any, a: float) -> Any:
    """The kernel of Keys (1981)."""
    d = abs(distance)
    near = (like(a + 2, d) * d - like(a + 3, d)) * d * d + 1
    return switch(d <= 1, near, switch(d < 2, like(a, d) * (((d - 5) * d + 8) * d - 4), 0))


#: For each kind of interpolation: how far it reaches, and the weight of a pixel at a distance.
_KERNELS = {"linear": (1, _triangle), "cubic": (2, _cubic)}

# Resize

Rounding = Callable[[Tensor], Tensor]
#: For ONNX Runtime, a position this near the middle between two pixels is a tie.
_TIE = 1e-6
_ROUNDINGS: dict[str, Rounding] = {
    "round_prefer_floor": lambda p: math.ceil(p - 0.5 - _TIE),
    "round_prefer_ceil": lambda p: math.floor(p + 0.5 + _TIE),
    "floor": math.floor,
    "ceil": math.ceil,
}


def _single(x: Tensor) -> Any:
    """A float64, rounded to float32. No rewrite of the arithmetic before it can change that rounding."""
    return cast(cast(x, "float32"), "float64")


def _sources(mode: str, n: Any, m: Any, scale: Any, box: tuple[Any, Any], rounded: Rounding) -> Any:
    """Where each of `m` outputs lies among `n` inputs. Each step's result is `rounded`.

    A pixel is chosen by rounding a position, so its last bit counts. The steps are those of ONNX Runtime.
    """
    o, n, m, (start, end) = _real(arange(m)), _real(n), _real(m), box
    gaps, middle = math.maximum(m - 1, 1), rounded((o + 0.5) / scale)
    centred = rounded(middle - 0.5)
    offset = rounded(n / 2 * rounded(1 - rounded(m / rounded(scale * n))))
    along_box = rounded(rounded(rounded(o * rounded(end - start)) * (n - 1)) / gaps)
    modes = {
        "asymmetric": rounded(o / scale),
        "align_corners": rounded(rounded(o * (n - 1)) / gaps),
        "half_pixel": centred,
        "half_pixel_symmetric": rounded(offset + (o + 0.5) / scale - 0.5),
        "pytorch_half_pixel": switch(m > 1, centred, 0),
        "tf_half_pixel_for_nn": switch(math.eq(scale, 1), o, middle),
        "tf_crop_and_resize": rounded(
            switch(m > 1, rounded(start * (n - 1)) + along_box, rounded(start + end) * (n - 1) / 2)
        ),
    }
    return chosen(modes, mode)


def _interpolated(
    x: Tensor, axis: int, sources: Any, mode: str, a: float, shrink: Any, only_inside: bool
) -> Any:
    """`x` at `sources` along `axis`. A `shrink` below 1 widens the kernel, against aliasing."""
    radius, kernel = chosen(_KERNELS, mode)
    reach = radius if shrink is None else cast(math.ceil(radius / shrink), "int64")
    places = math.floor(sources) + shape_padright(arange(1 - reach, reach + 1))
    weights = kernel((places - sources) * (1 if shrink is None else shrink), a)
    if only_inside:
        weights = switch((places >= 0) & (places < x.shape[axis]), weights, 0)
    if only_inside or shrink is not None:
        weights = weights / reduce.sum(weights, 0, keepdims=True)
    weights = shape_padright(cast(weights, x.dtype), x.ndim - axis - 1)
    return reduce.sum(take(x, _index(places, x.shape[axis]), axis) * weights, axis, acc_dtype=x.dtype)


def _floats(node: Node, x: Tensor) -> list[Any]:
    """The elements of a vector, as numbers if they are known. An absent vector has none."""
    if x is None:
        return []
    if (value := node.value(x)) is not None:
        return value.tolist()
    what = "The number of scales"
    return [x[i] for i in limits.parts(node.known(node.shape(x)[0], what), what)]


def _scaled_extent(n: Any, scale: Any) -> Any:
    if isinstance(scale, float) and scale.is_integer():
        return n * int(scale)
    return cast(math.floor(cast(_real(n), "float32") * cast(_real(scale), "float32")), "int64")


def _targets(node: Node, old: list[Any], scales: Any, sizes: Any, policy: str) -> list[tuple[Any, Any]]:
    """For each axis: its new extent, and the scale, which is None if it is just the ratio of the extents."""
    if scales := _floats(node, scales):
        return [(_scaled_extent(n, scale), scale) for n, scale in zip(old, scales, strict=True)]
    sizes = node.integers(sizes)
    pick = chosen({"stretch": None, "not_larger": math.smallest, "not_smaller": math.largest}, policy)
    if pick is None:
        return [(m, None) for m in sizes]
    scale = pick(*[_real(m) / _real(n) for m, n in zip(sizes, old, strict=True)])
    return [(cast(math.floor(_single(_single(scale) * n) + 0.5), "int64"), scale) for n in old]


@operator("Resize")
def _resize(
    node: Node,
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str,
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: str | None = None,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    if node.version < 11:
        roi, scales = None, roi
    dtype, axes, crops = (
        x.dtype,
        node.axes(axes, x.ndim),
        coordinate_transformation_mode == "tf_crop_and_resize",
    )
    old = [node.shape(x)[axis] for axis in axes]
    targets = _targets(node, old, scales, sizes, keep_aspect_ratio_policy)
    box = list(map(_real, _floats(node, roi) if crops else [0] * len(axes) + [1] * len(axes)))
    if mode != "nearest":
        x = cast(x, arithmetic_dtype(dtype) if dtype in float_dtypes else "float64")
    is_same_size = math.and_(True, *[math.eq(m, n) for (m, _), n in zip(targets, old)])
    for i in reversed(np.argsort(axes)):
        axis, n, (m, scale) = axes[i], old[i], targets[i]
        is_kept = node.extents.are_equal(m, n) if scale is None else isinstance(scale, float) and scale == 1
        if is_kept and not crops:
            continue
        # As in ONNX Runtime, an image that keeps its size is not resampled. Antialiasing decides by axis.
        stays = math.eq(m, n) if antialias else is_same_size
        ratio = switch(stays, 1, _real(m) / _real(n) if scale is None else _real(scale))
        place = functools.partial(
            _sources, coordinate_transformation_mode, n, m, box=tuple(box[i :: len(axes)])
        )
        sources = place(_single(ratio), rounded=_single)
        if mode != "nearest":
            shrink, exact = math.minimum(ratio, 1) if antialias else None, place(ratio, rounded=_real)
            x = _interpolated(x, axis, exact, mode, cubic_coeff_a, shrink, bool(exclude_outside))
        elif nearest_mode is None:
            # Before opset 11 the rounding was left open. This is ONNX Runtime's.
            x = take(x, _index(switch(ratio < 1, math.ceil(sources), math.floor(sources)), n), axis)
        else:
            x = take(x, _index(chosen(_ROUNDINGS, nearest_mode)(sources), n), axis)
        if crops:
            is_inside = lying_along((sources >= 0) & (sources <= n - 1), axis, x.ndim)
            x = switch(is_inside, x, like(extrapolation_value, x))
    if dtype not in float_dtypes and mode != "nearest":
        x = math.clip(math.round(x), float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    return cast(x, dtype)


@operator("Upsample")
def _upsample(node: Node, x: Tensor, scales: Any, *, mode: str) -> Any:
    return _resize(node, x, scales, mode=mode)


# Sampling at given points


def _neighbours(position: Any, mode: str) -> list[tuple[Any, Any]]:
    """The pixels of one axis that are read for `position`: the place and the weight of each."""
    if mode == "nearest":
        return [(math.round(position), like(1, position))]
    reach, kernel = chosen(_KERNELS, mode)
    places = [math.floor(position) + step for step in range(1 - reach, reach + 1)]
    return [(place, kernel(place - position, -0.75)) for place in places]


def _terms(x: Tensor, images: Any, taps: Sequence[Sequence[tuple[Any, Any]]]) -> list[Any]:
    """For each choice of one (index, weight) on each spatial axis: the weighted pixels, channels last."""
    pixels = dimshuffle(x, [0, *range(2, x.ndim), 1])
    return [
        pixels[images, *[index for index, _ in corner]] * shape_padright(math.mul(*[w for _, w in corner]))
        for corner in itertools.product(*taps)
    ]


def _reflected(position: Any, low: Any, high: Any) -> Any:
    span = high - low
    return switch(span > 0, high - abs((position - low) % math.maximum(2 * span, 1) - span), 0)


@operator("GridSample")
def _grid_sample(
    node: Node, x: Tensor, grid: Any, *, mode: str, padding_mode: str, align_corners: int
) -> Any:
    if padding_mode not in ("zeros", "border", "reflection"):
        raise UnsupportedError(f"The padding mode {padding_mode!r} is not supported.")
    grid, taps = cast(grid, arithmetic_dtype(grid.dtype)), []
    for axis in range(2, x.ndim):
        n, coordinate = cast(x.shape[axis], grid.dtype), grid[..., x.ndim - 1 - axis]
        position = (coordinate + 1) / 2 * (n - 1) if align_corners else ((coordinate + 1) * n - 1) / 2
        found = []
        for place, weight in _neighbours(position, mode.removeprefix("bi")):
            if padding_mode == "reflection":
                place = _reflected(place, 0, n - 1) if align_corners else _reflected(place, -0.5, n - 0.5)
            elif padding_mode == "zeros":
                weight = switch((place >= 0) & (place < n), weight, 0)
            found.append((_index(place, n), weight))
        taps.append(found)
    y = math.add(*_terms(x, shape_padright(arange(x.shape[0]), x.ndim - 2), taps))
    return cast(dimshuffle(y, [0, x.ndim - 1, *range(1, x.ndim - 1)]), x.dtype)


@operator("AffineGrid")
def _affine_grid(node: Node, theta: Any, size: Any, *, align_corners: int) -> Any:
    # ONNX's own definition divides by 0 for an axis of one pixel.
    extents = node.integers(size)[2:]
    matrices = dimshuffle(cast(theta, arithmetic_dtype(theta.dtype)), [2, 0, *["x"] * len(extents), 1])
    y = matrices[-1]
    for axis, n in enumerate(extents):
        o, n = _real(arange(n)), _real(n)
        on_corners = switch(n > 1, 2 * o / math.maximum(n - 1, 1) - 1, 1)
        places = cast(on_corners if align_corners else (2 * o + 1) / n - 1, y.dtype)
        y = y + matrices[len(extents) - 1 - axis] * lying_along(places, 1 + axis, y.ndim)
    return cast(y, theta.dtype)


@operator("RoiAlign")
def _roi_align(
    node: Node,
    x: Tensor,
    boxes: Any,
    images: Any,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Any:
    images = checked(images, images >= 0, "The batch_indices cannot be negative.", IndexError)
    is_centred = chosen({"half_pixel": True, "output_half_pixel": False}, coordinate_transformation_mode)
    boxes = cast(boxes, arithmetic_dtype(boxes.dtype))
    boxes = shape_padright(boxes * like(spatial_scale, boxes) - like(0.5 * is_centred, boxes), 4)
    # The axes of the samples: the box, the two of its bins, and the two of a bin's samples.
    taps, counts, exists = [], [], []
    for axis, bins in enumerate((output_height, output_width)):
        start, n = boxes[:, 1 - axis], cast(x.shape[2 + axis], boxes.dtype)
        length = boxes[:, 3 - axis] - start
        step = (length if is_centred else math.maximum(length, 1)) / like(bins, boxes)
        count = like(sampling_ratio, boxes) if sampling_ratio else math.ceil(step)
        most = sampling_ratio or cast(
            reduce.max(join(0, count.flatten(), constant([1], dtype=boxes.dtype))), "int64"
        )
        sample = lying_along(arange(most, dtype=boxes.dtype), 3 + axis, 5)
        position = lying_along(arange(bins, dtype=boxes.dtype), 1 + axis, 5) + (sample + 0.5) / math.maximum(
            count, 1
        )
        position = start + position * step
        is_near = (position >= -1) & (position <= n)
        neighbours = _neighbours(math.clip(position, 0, n - 1), "linear")
        taps.append([(_index(place, n), switch(is_near, weight, 0)) for place, weight in neighbours])
        counts.append(math.maximum(count, 1))
        exists.append(shape_padright(sample < count))
    terms, is_sample = _terms(x, shape_padright(images, 4), taps), math.and_(*exists)
    if chosen({"avg": True, "max": False}, mode):
        shares = math.add(*terms) / shape_padright(math.mul(*counts))
        y = reduce.sum(switch(is_sample, shares, 0), (3, 4))
    else:
        # ONNX takes the greatest of the weighted corners, not of the interpolated values.
        y = reduce.max(switch(is_sample, math.largest(*terms), like(-np.inf, x)), (3, 4))
        y = switch(reduce.any(is_sample, (3, 4)), y, 0)
    return cast(dimshuffle(y, (0, 3, 1, 2)), x.dtype)
