"""Pooling and convolution.

Pooling that ONNX's operators cannot describe keeps its lowering, as do its gradients. ONNX Runtime convolves
only float32, so float64 gathers the windows and multiplies matrices.
"""

from collections.abc import Sequence
from typing import Any

from graphc import ir
from graphc.formats.onnx.export.builder import OnnxBuilder, form
from graphc.formats.onnx.export.nodes import Value
from graphc.graph.dtypes import arithmetic_dtype
from graphc.ir import Array, Expr
from graphc.ops.shapes.along import moved
from graphc.ops.windows.convolution.ops import Conv, ConvFilterGrad, ConvInputGrad, ConvolutionOp
from graphc.ops.windows.geometry import Axis, Sliding
from graphc.ops.windows.options import read_vector
from graphc.ops.windows.pooling.ops import Pool

_AUTO_PADS = {"same_upper": "SAME_UPPER", "same_lower": "SAME_LOWER"}


def _numbers(extents: Sequence[Expr]) -> list[int] | None:
    """The extents as numbers, if all are known and none is negative, else None."""
    return [n.value for n in extents] if all(n.op == "const" and n.value >= 0 for n in extents) else None


def _padding(sliding: Sliding, axes: Sequence[Axis]) -> dict[str, Any] | None:
    """The attribute that says how the image is padded, if there is one."""
    if pads := _numbers([axis.low for axis in axes] + [axis.high for axis in axes]):
        return {"pads": pads}
    # Runtimes disagree on "same" padding with dilation, and where it would be negative.
    is_plain = all(axis.dilation.value == 1 and (axis.stride <= axis.taps).value for axis in axes)
    if is_plain and len(set(sliding.pads)) == 1 and sliding.pads[0] in _AUTO_PADS:
        return {"auto_pad": _AUTO_PADS[str(sliding.pads[0])]}
    return None


def _steps(axes: Sequence[Axis]) -> dict[str, Any]:
    return {"strides": _numbers([a.stride for a in axes]), "dilations": _numbers([a.dilation for a in axes])}


def _batched(b: OnnxBuilder, x: Array, ndim: int) -> Array:
    """An image with exactly one axis before its channels."""
    shape = [ir.product(x.shape[: -ndim - 1]), *x.shape[-ndim - 1 :]]
    return b.array(b.nodes.cast(b.reshaped(x, shape), arithmetic_dtype(x.dtype)), shape)


def _unbatched(b: OnnxBuilder, y: Value, shape: Sequence[Expr]) -> Value:
    return y if y.ndim == len(shape) else b.reshaped(y, shape)


@form(Pool)
def _pool(b: OnnxBuilder, op: Pool, results: list[Array], x: Array, *geometry: Array) -> Value | None:
    pooling, emit = op.pooling, b.nodes
    axes = pooling.windows(b, x.shape, *[read_vector(b, v, op.ndim, "") for v in geometry]).axes
    window, padding, steps = _numbers([a.taps for a in axes]), _padding(pooling.sliding, axes), _steps(axes)
    dtypes = (
        ["float16", "float32", "float64", "int8", "uint8"] if op.mode == "max" else ["float16", "float32"]
    )
    if not (window and padding and steps["strides"] and op.ndim <= 3 and x.dtype in dtypes):
        return None
    is_ceil, pads = pooling.sliding.rounding == "ceil_inside", padding.get("pads", [])
    is_padded = not pads or any(pads)
    counts_pads = op.mode in ("sum", "average_full") or (op.mode == "average_inc_pad" and is_padded)
    is_too_small = any((a.extent + a.low + a.high < a.span).value for a in axes)
    # Runtimes also disagree on whether what a ceil mode adds counts as padding.
    if pooling.sliding.rounding == "all_starts" or (is_ceil and counts_pads) or is_too_small:
        return None
    if any(pad >= taps for pad, taps in zip(pads, window * 2)):
        return None
    order = moved(range(x.ndim), -1, -op.ndim - 1) if pooling.channel_last else list(range(x.ndim))
    image = emit.cast(emit.transpose(b.values[x], order), arithmetic_dtype(x.dtype))
    if x.ndim != op.ndim + 2:
        shape = [x.shape[axis] for axis in order]
        image = b.reshaped(image, [ir.product(shape[: -op.ndim]), 1, *shape[-op.ndim :]])
    options = {"kernel_shape": window, "ceil_mode": int(is_ceil), **padding, **steps}
    if op.mode == "max":
        y = emit("MaxPool", image, **options)
    else:
        y = emit("AveragePool", image, count_include_pad=int(counts_pads), **options)
    if op.mode == "sum":
        y = emit("Mul", y, emit.constant(ir.product(a.taps for a in axes).value, y.dtype))
    y = _unbatched(b, y, [results[0].shape[a] for a in order])
    return emit.transpose(y, [order.index(axis) for axis in range(x.ndim)])


def _padded(b: OnnxBuilder, x: Value, low: Sequence[Expr], high: Sequence[Expr]) -> Value:
    """An image with zeros added to its spatial axes, or with elements cut where a width is negative."""
    return b.nodes("Pad", x, b.vector([0, 0, *low, 0, 0, *high]), ndim=x.ndim)


def _reach(axis: Axis, count: Expr) -> Expr:
    """How far `count` windows reach beyond the end of the image."""
    return (count - 1) * axis.stride + axis.span - axis.low - axis.extent


def _windows_as_columns(b: OnnxBuilder, op: ConvolutionOp, x: Array, axes: Sequence[Axis]) -> Value:
    """For each image and group, a matrix with a row for each channel and tap, and a column a window."""
    batch, depth = x.shape[0], x.shape[1] // op.groups
    taps, counts = [axis.taps for axis in axes], [axis.count for axis in axes]

    def element(image: Expr, group: Expr, channel: Expr, *i: Expr) -> Expr:
        pixel = [a.start(o) + j * a.dilation for a, j, o in zip(axes, i[: op.ndim], i[op.ndim :])]
        is_inside = ir.all_of(ir.inside(position, axis.extent) for position, axis in zip(pixel, axes))
        return ir.guard(is_inside, x[image, group * depth + channel, *pixel], 0)

    patches = b.map([batch, op.groups, depth, *taps, *counts], x.dtype, element)
    return b.reshaped(patches, [batch, op.groups, depth * ir.product(taps), ir.product(counts)])


def _folded(
    b: OnnxBuilder, op: ConvolutionOp, columns: Value, leading: Sequence[Expr], axes: Sequence[Axis]
) -> Array:
    """The transpose of `_windows_as_columns`. `leading` has the numbers of images and of channels."""
    taps = [axis.taps for axis in axes]
    shape = [*leading, *taps, *[axis.count for axis in axes]]
    patches = b.array(b.reshaped(columns, shape), shape)

    def term(image: Expr, channel: Expr, *i: Expr) -> Expr:
        starts = [p + a.low - j * a.dilation for a, j, p in zip(axes, i[: op.ndim], i[op.ndim :])]
        windows = [start // axis.stride for start, axis in zip(starts, axes)]
        is_read = ir.all_of(
            ir.inside(o, a.count) & ir.equal(o * a.stride, start)
            for a, o, start in zip(axes, windows, starts)
        )
        return ir.guard(is_read, patches[image, channel, *i[: op.ndim], *windows], 0)

    terms = (*leading, *taps, *[axis.extent for axis in axes])
    return b.reduce("add", terms, range(2, 2 + op.ndim), columns.dtype, term)


def _planes(b: OnnxBuilder, op: ConvolutionOp, y: Array) -> Value:
    """For each image and group, a matrix with a row for each channel."""
    return b.reshaped(y, [y.shape[0], op.groups, y.shape[1] // op.groups, ir.product(y.shape[2:])])


def _by_group(b: OnnxBuilder, op: ConvolutionOp, w: Array) -> Value:
    return b.reshaped(w, [op.groups, w.shape[0] // op.groups, ir.product(w.shape[1:])])


@form(Conv)
def _conv(b: OnnxBuilder, op: Conv, results: list[Array], x: Array, w: Array) -> Value:
    (_, axes), emit, shape = op.layout(b, [x, w]), b.nodes, results[0].shape
    x = _batched(b, x, op.ndim)
    # With stored filters, ONNX Runtime skips the padding. That would hide their NaN and infinities.
    if x.dtype == "float64" or b.values[w] in emit.not_finite:
        filters = emit.cast(_by_group(b, op, w), x.dtype)
        return b.reshaped(emit("MatMul", filters, _windows_as_columns(b, op, x, axes)), shape)
    image, padding = b.values[x], _padding(op.sliding, axes)
    if padding is None or op.sliding.rounding != "floor":
        image, padding = _padded(b, image, [a.low for a in axes], [_reach(a, a.count) for a in axes]), {}
    y = emit("Conv", image, emit.cast(b.values[w], x.dtype), group=op.groups, **padding, **_steps(axes))
    return _unbatched(b, y, shape)


@form(ConvInputGrad)
def _conv_input_grad(
    b: OnnxBuilder, op: ConvInputGrad, results: list[Array], y: Array, w: Array, *size: Array
) -> Value:
    (_, axes), emit, shape = op.layout(b, [y, w, *size]), b.nodes, results[0].shape
    counts, y = y.shape[-op.ndim :], _batched(b, y, op.ndim)
    if y.dtype == "float64":
        filters = emit.transpose(_by_group(b, op, w), (0, 2, 1))
        columns = emit("MatMul", filters, _planes(b, op, y))
        return b.reshaped(_folded(b, op, columns, [y.shape[0], w.shape[1] * op.groups], axes), shape)
    # By the sizes as they were given: in `axes` they are guarded against being negative.
    spare = [_reach(a, m) + a.extent - b.integer(n) for a, m, n in zip(axes, counts, size)]
    pads = _numbers([a.low for a in axes] + [ir.maximum(n, 0) for n in spare])
    extras = _numbers([ir.maximum(-n, 0) for n in spare])
    is_static = pads and extras and all(extra < stride for extra, stride in zip(extras, op.stride))
    options: dict[str, Any] = {"pads": pads, "output_padding": extras} if is_static else {}
    x = emit(
        "ConvTranspose",
        b.values[y],
        emit.cast(b.values[w], y.dtype),
        group=op.groups,
        **options,
        **_steps(axes),
    )
    return _unbatched(
        b, x if is_static else _padded(b, x, [-a.low for a in axes], [-n for n in spare]), shape
    )


@form(ConvFilterGrad)
def _conv_filter_grad(
    b: OnnxBuilder, op: ConvFilterGrad, results: list[Array], x: Array, y: Array, *size: Array
) -> Value:
    (_, axes), emit = op.layout(b, [x, y, *size]), b.nodes
    x, y = _batched(b, x, op.ndim), _batched(b, y, op.ndim)
    rows = _planes(b, op, y)
    products = emit("MatMul", rows, emit.transpose(_windows_as_columns(b, op, x, axes), (0, 1, 3, 2)))
    return b.reshaped(emit.reduce("add", products, [0]), results[0].shape)
