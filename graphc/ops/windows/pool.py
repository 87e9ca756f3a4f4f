"""Pooling and its derivatives. Each Op's gradient is another Op of this file, so every order exists."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes, upcast
from graphc.graph.tensor_type import TensorType
from graphc.ir import Array, Builder, Expr, Shape
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.convert import as_extents, as_tensor_variable
from graphc.ops.shape import extents
from graphc.ops.windows.geometry import Axis
from graphc.ops.windows.layout import Windows, require_shape, widest_dtype
from graphc.ops.windows.maxima import compute_links, lower_links
from graphc.ops.windows.options import integer_vector, newer_spelling, read_vector
from graphc.ops.windows.pool_settings import AVERAGES, MODES, Pooling, from_theano, theano_sliding
from graphc.ops.windows.reference import TapTable

_GEOMETRY = ("ws", "stride", "pad")


class PoolingOp(TensorOp):
    """The base of the pooling Ops. A node's inputs are its arrays, then `ws`, `stride` and `pad`.

    The constructor takes Theano's arguments, or the older ones that start with the window:
    `(ds, ignore_border, st, padding, mode)`. Such an Op is applied to the arrays alone.
    """

    __props__ = ("pooling",)
    data_inputs = slice(-len(_GEOMETRY))
    #: The modes that the Op has. The first is the default.
    modes: Sequence[str] = ("max",)
    _positional: Sequence[str] = ("ignore_border", "mode", "ndim", "openmp")
    _allowed_pad = "any"

    def __init__(self, *arguments: Any, pooling: Pooling | None = None, **keywords: Any) -> None:
        self.pooling = pooling or from_theano(
            arguments, keywords, self._positional, self.modes[0], self._allowed_pad
        )
        self.mode, self.ndim = self.pooling.mode, self.pooling.sliding.ndim
        self.ignore_border = self.pooling.sliding.rounding == "floor"
        geometry: Sequence[Any] = self.pooling.geometry or (None, None, None)
        self.ds, self.st, self.padding = geometry
        if self.mode not in self.modes:
            raise ValueError(f"The mode of {type(self).__name__} is one of {self.modes}, not {self.mode!r}.")

    def _node(self, arrays: Sequence[Any], ws: Any, stride: Any, pad: Any) -> Apply:
        if ws is None:
            if self.ds is None:
                raise TypeError(f"{self} needs a window: pass ws.")
            ws, stride, pad = (
                self.ds,
                self.st if stride is None else stride,
                self.padding if pad is None else pad,
            )
        ws = integer_vector(ws, "ws")
        stride = ws if stride is None else integer_vector(stride, "stride")
        pad = integer_vector((0,) * self.ndim if pad is None else pad, "pad")
        arrays = [as_tensor_variable(array) for array in arrays]
        if len({array.ndim for array in arrays}) > 1:
            raise TypeError(f"The arrays of {self} must have one rank, not {[a.ndim for a in arrays]}.")
        return super().make_node(*arrays, ws, stride, pad)

    def _windows(self, b: Builder, x: Array, geometry: Sequence[Array]) -> Windows:
        values = [read_vector(b, v, self.ndim, name) for v, name in zip(geometry, _GEOMETRY, strict=True)]
        return self.pooling.windows(b, x.shape, *values)

    def _table(self, x: np.ndarray, geometry: Sequence[np.ndarray]) -> TapTable:
        b = Builder()
        return TapTable(self._windows(b, b.literal(x), [b.literal(vector) for vector in geometry]))

    def _reference_dtype(self, *arrays: np.ndarray) -> str:
        """The dtype in which `compute` sums."""
        return widest_dtype(_term_dtype(self.mode, *[array.dtype.name for array in arrays]))

    def _relative(self, kind: type["PoolingOp"]) -> "PoolingOp":
        """The Op of another kind for the same pooling. A derivative takes padding of any width."""
        allowed_pad = "any" if self.pooling.allowed_pad == "narrow" else self.pooling.allowed_pad
        return kind(pooling=dataclasses.replace(self.pooling, allowed_pad=allowed_pad))

    @staticmethod
    def out_shape(
        imgshape: Any,
        ws: Any = None,
        ignore_border: bool = False,
        stride: Any = None,
        pad: Any = None,
        ndim: int = 2,
        ds: Any = None,
        st: Any = None,
        padding: Any = None,
    ) -> list[Any]:
        """The shape of a pooled image. An extent is an integer where it is known, and symbolic elsewhere."""
        ws = newer_spelling("ws", ws, "ds", ds)
        stride, pad = (
            newer_spelling("stride", stride, "st", st),
            newer_spelling("pad", pad, "padding", padding),
        )
        given = list(imgshape)
        pooled = given[-ndim:]
        static = [None if extent is None or isinstance(extent, Variable) else extent for extent in pooled]
        image = TensorType("float32", shape=static)()
        op = MaxPoolGrad(ignore_border, ndim)._relative(Pool)
        node = op.make_node(image, ws, stride, pad)
        spatial = as_extents([0 if extent is None else extent for extent in pooled])
        (inferred,) = op.infer_shape(node, [spatial, *map(extents, node.inputs[1:])])
        found = zip(pooled, node.outputs[0].type.shape, inferred)
        return given[:-ndim] + [m if n is None or m is not None else symbolic for n, m, symbolic in found]

    def __str__(self) -> str:
        settings = f"mode={self.mode!r}, ndim={self.ndim}"
        if self.pooling.sliding == theano_sliding(self.ndim, self.ignore_border):
            return f"{type(self).__name__}{{ignore_border={self.ignore_border}, {settings}}}"
        sliding = self.pooling.sliding
        settings += f", pad={sliding.pads}, dilation={sliding.dilation}, rounding={sliding.rounding!r}"
        settings += f", ties={self.pooling.ties!r}" * (self.mode == "max")
        return f"{type(self).__name__}{{{settings}{', channel_last' * self.pooling.channel_last}}}"


def _term_dtype(mode: str, *dtypes: str) -> str:
    """The dtype of what is summed."""
    dtype = upcast(*dtypes)
    return "float64" if mode in AVERAGES and dtype not in float_dtypes else dtype


def _safe_scale(axes: Sequence[Axis]) -> float:
    """A power of two that keeps a window's sum from overflowing. The average fits where the sum may not."""
    taps = ir.product(axis.taps for axis in axes).value
    return 0.5 ** (64 if taps is None else min(int(taps).bit_length(), 64))


def _gradient_dtype(x: Any, gz: Any) -> str:
    """That of the image, as in Theano, unless integers would lose the gradient."""
    return x.dtype if x.dtype in float_dtypes else upcast(x.dtype, gz.dtype)


def _require_shape(b: Builder, name: str, array: Array, wanted: Shape, x: Array) -> None:
    message = f"For an image of shape {{}}, {name} must have the shape {{}}, but it has {{}}."
    require_shape(b, array.shape, wanted, message, x.shape, wanted, array.shape)


class Pool(PoolingOp):
    """The maximum, the sum or the average of each window: `Pool(ignore_border, mode, ndim)(x, ws, ...)`."""

    modes = MODES
    _allowed_pad = "narrow"

    def make_node(self, x: Any, ws: Any = None, stride: Any = None, pad: Any = None) -> Apply:
        return self._node([x], ws, stride, pad)

    def lower(self, b: Builder, x: Array, *geometry: Array) -> Array:
        windows = self._windows(b, x, geometry)
        dtype = windows.sum_dtype(_term_dtype(self.mode, x.dtype))

        def maximum(target: Shape) -> Expr:
            return windows.over_taps("max", target, lambda i: ir.cast(x[i], arithmetic_dtype(x.dtype)))

        def total(target: Shape) -> Expr:
            return windows.over_taps("add", target, lambda i: ir.cast(x[i], dtype))

        def average(target: Shape) -> Expr:
            plain, divisor = total(target), windows.divisor(self.mode, target, dtype)
            if dtype != x.dtype:
                # The sum has a wider dtype, where it cannot overflow.
                return plain / divisor
            scale, is_finite = _safe_scale(windows.axes), ir.equal(plain - plain, 0)
            scaled = windows.over_taps("add", target, lambda i: x[i] * scale)
            return ir.select(is_finite, plain, scaled) / ir.select(is_finite, divisor, divisor * scale)

        combine = {"max": maximum, "sum": total}.get(self.mode, average)
        return b.map(windows.pooled_shape, x.dtype, lambda *target: ir.cast(combine(target), x.dtype))

    def compute(self, x: np.ndarray, *geometry: np.ndarray) -> Any:
        table = self._table(x, geometry)
        if self.mode == "max":
            return table.pooled(table.gather(x, ir.identity_of("max", x.dtype.name).value).max(axis=-1))
        terms = table.gather(x).astype(self._reference_dtype(x))
        sums = terms.sum(axis=-1, dtype=terms.dtype)
        if self.mode not in AVERAGES:
            return table.pooled(sums)
        scale, divisors = _safe_scale(table.axes), table.divisors(self.mode)
        scaled = (terms * scale).sum(axis=-1) / (divisors * scale)
        return table.pooled(np.where(np.isfinite(sums), sums / divisors, scaled))

    def gradients(self, g: Any, output: Any, x: Any, *geometry: Any) -> list[Any]:
        if self.mode == "max":
            return [self._relative(MaxPoolGrad)(x, output, g, *geometry)]
        return [self._relative(AveragePoolGrad)(x, g, *geometry)]


class PoolGrad(PoolingOp):
    """The base of the Ops that carry a gradient `gz` from the windows back to the image `x`."""


class AveragePoolGrad(PoolGrad):
    """The gradient of a sum or an average: `AveragePoolGrad(ignore_border, mode, ndim)(x, gz, ws, ...)`."""

    modes = (*AVERAGES, "sum")

    def make_node(self, x: Any, gz: Any, ws: Any = None, stride: Any = None, pad: Any = None) -> Apply:
        return self._node([x, gz], ws, stride, pad)

    def lower(self, b: Builder, x: Array, gz: Array, *geometry: Array) -> Array:
        windows, result_dtype = self._windows(b, x, geometry), _gradient_dtype(x, gz)
        _require_shape(b, "the gradient", gz, windows.pooled_shape, x)
        dtype = windows.sum_dtype(_term_dtype(self.mode, result_dtype, gz.dtype))

        def share(*target: Expr) -> Expr:
            return ir.cast(gz[target], dtype) / windows.divisor(self.mode, target, dtype)

        shares = b.map(windows.pooled_shape, dtype, share) if self.mode in AVERAGES else gz

        def element(*source: Expr) -> Expr:
            total = windows.over_readers("add", source, lambda target: ir.cast(shares[target], dtype))
            return ir.cast(total, result_dtype)

        return b.map(x.shape, result_dtype, element)

    def compute(self, x: np.ndarray, gz: np.ndarray, *geometry: np.ndarray) -> Any:
        table = self._table(x, geometry)
        shares = table.planes(gz).astype(self._reference_dtype(x, gz))
        if self.mode in AVERAGES:
            shares = shares / table.divisors(self.mode)
        return table.scatter(shares[..., None])

    def gradients(self, g: Any, output: Any, x: Any, gz: Any, *geometry: Any) -> list[Any]:
        return [zero_gradient(x), self._relative(Pool)(g, *geometry)]


class MaxPoolGrad(PoolGrad):
    """The gradient of a maximum: `MaxPoolGrad(ignore_border, ndim)(x, maxout, gz, ws, ...)`.

    Each element of `x` gets the sum of `gz` over its windows where it equals `maxout`.
    """

    _positional = ("ignore_border", "ndim", "openmp")

    def make_node(
        self, x: Any, maxout: Any, gz: Any, ws: Any = None, stride: Any = None, pad: Any = None
    ) -> Apply:
        return self._node([x, maxout, gz], ws, stride, pad)

    def lower(self, b: Builder, x: Array, maxout: Array, gz: Array, *geometry: Array) -> Array:
        windows, result_dtype = self._windows(b, x, geometry), _gradient_dtype(x, gz)
        _require_shape(b, "the pooled image", maxout, windows.pooled_shape, x)
        _require_shape(b, "the gradient", gz, windows.pooled_shape, x)
        is_linked = lower_links(b, windows, self.pooling.ties, x, maxout)
        dtype = windows.sum_dtype(_term_dtype(self.mode, result_dtype, gz.dtype))

        def element(*source: Expr) -> Expr:
            def term(target: Shape) -> Expr:
                return ir.select(is_linked(source, target), ir.cast(gz[target], dtype), 0)

            return ir.cast(windows.over_readers("add", source, term), result_dtype)

        return b.map(x.shape, result_dtype, element)

    def compute(self, x: np.ndarray, maxout: np.ndarray, gz: np.ndarray, *geometry: np.ndarray) -> Any:
        table = self._table(x, geometry)
        shares = table.planes(gz).astype(self._reference_dtype(x, gz))
        return table.scatter(
            np.where(compute_links(table, self.pooling.ties, x, maxout), shares[..., None], 0)
        )

    def gradients(self, g: Any, output: Any, x: Any, maxout: Any, gz: Any, *geometry: Any) -> list[Any]:
        transposed = self._relative(DownsampleFactorMaxGradGrad)(x, maxout, g, *geometry)
        return [zero_gradient(x), zero_gradient(maxout), transposed]


class DownsampleFactorMaxGradGrad(PoolingOp):
    """The transpose of `MaxPoolGrad`, with `gz` shaped like `x`.

    Each window gets the sum of `gz` over its elements where `x` equals `maxout`.
    """

    def make_node(
        self, x: Any, maxout: Any, gz: Any, ws: Any = None, stride: Any = None, pad: Any = None
    ) -> Apply:
        return self._node([x, maxout, gz], ws, stride, pad)

    def lower(self, b: Builder, x: Array, maxout: Array, gz: Array, *geometry: Array) -> Array:
        windows, result_dtype = self._windows(b, x, geometry), _gradient_dtype(x, gz)
        _require_shape(b, "the pooled image", maxout, windows.pooled_shape, x)
        _require_shape(b, "the gradient", gz, x.shape, x)
        is_linked = lower_links(b, windows, self.pooling.ties, x, maxout)
        dtype = windows.sum_dtype(_term_dtype(self.mode, result_dtype, gz.dtype))

        def element(*target: Expr) -> Expr:
            def term(source: Shape) -> Expr:
                return ir.select(is_linked(source, target), ir.cast(gz[source], dtype), 0)

            return ir.cast(windows.over_taps("add", target, term), result_dtype)

        return b.map(windows.pooled_shape, result_dtype, element)

    def compute(self, x: np.ndarray, maxout: np.ndarray, gz: np.ndarray, *geometry: np.ndarray) -> Any:
        table = self._table(x, geometry)
        terms = np.where(compute_links(table, self.pooling.ties, x, maxout), table.gather(gz), 0)
        return table.pooled(terms.sum(axis=-1, dtype=self._reference_dtype(x, gz)))

    def gradients(self, g: Any, output: Any, x: Any, maxout: Any, gz: Any, *geometry: Any) -> list[Any]:
        return [zero_gradient(x), zero_gradient(maxout), self._relative(MaxPoolGrad)(x, maxout, g, *geometry)]
