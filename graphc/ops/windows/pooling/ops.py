"""Pooling and its derivatives. Each Op's derivatives are Ops of this file, so every order exists.

`lower` says what each element of the result is. C and CUDA are generated from it, for any number of axes.
`compute` is the independent reference in NumPy.

A *tap* is one element that a window reads. `source` is a position in the image, `target` one in the pooled
image. `over_taps` visits the sources of a target, and `over_readers` the targets of a source.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import ShapeLike, TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import arithmetic_dtype
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, Shape
from graphc.ops.base import zero_gradient
from graphc.ops.derivatives import tangent
from graphc.ops.infer_shape import infer_shape
from graphc.ops.windows.geometry import Axis
from graphc.ops.windows.pooling.base import (
    PoolingOp,
    Shapes,
    geometry_gradients,
    gradient_dtype,
    require_shape_of,
)
from graphc.ops.windows.pooling.maxima import compute_links, lower_links
from graphc.ops.windows.pooling.settings import AVERAGES, MODES, theano_pooling


class Pool(PoolingOp):
    """The maximum, the sum or the average of each window of an image.

    Apply it as `op(x, ws, stride, pad)`. The window `ws`, the stride and the padding may be symbolic.

    Parameters
    ----------
    ignore_border
        Whether to drop the windows that the image's edge cuts. Padding needs this.
    mode
        "max", "sum", "average_inc_pad" or "average_exc_pad". The last leaves the padding out of the count.
    ndim
        How many of the last axes are pooled.

    Examples
    --------
    >>> from graphc.tensor.signal.pool import Pool
    >>> Pool(ignore_border=True, ndim=1)([1.0, 3.0, 4.0, 2.0, 5.0], ws=(2,)).eval()
    array([3., 4.])
    """

    modes = MODES

    def __init__(self, ignore_border: bool = False, mode: str = "max", ndim: int = 2) -> None:
        super().__init__(theano_pooling(ignore_border, mode, ndim, allowed_pad="narrow"))

    def make_node(
        self, x: TensorLike, ws: ShapeLike, stride: ShapeLike | None = None, pad: ShapeLike | None = None
    ) -> Apply:
        return self.node_for([x], ws, stride, pad)

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        """Each pooled axis has the number of its windows, as `lower` counts them. The others keep theirs."""
        return infer_shape(node, shapes)

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> list[Variable]:
        """Each window's gradient goes to its maxima, or is broadcast to all its taps."""
        (x, *geometry), (gz,) = inputs, output_grads
        if self.mode == "max":
            return [self.derivative(MaxPoolGrad)(x, self(*inputs), gz, *geometry), *geometry_gradients()]
        return [self.derivative(AveragePoolGrad)(x, gz, *geometry), *geometry_gradients()]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        """A maximum moves with the taps that attain it. Sums and averages are linear."""
        (x, *geometry), dx = inputs, tangent(inputs, eval_points, 0)
        if self.mode == "max":
            return [self.derivative(DownsampleFactorMaxGradGrad)(x, self(*inputs), dx, *geometry)]
        return [self.derivative(Pool)(dx, *geometry)]

    def lower(self, b: Builder, x: Array, *geometry: Array) -> Array:
        windows = self.windows(b, x, geometry)
        dtype = windows.sum_dtype(self.term_dtype(x.dtype))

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

    def compute(self, x: np.ndarray, *geometry: np.ndarray) -> np.ndarray:
        table = self.tap_table(x, geometry)
        if self.mode == "max":
            return table.pooled(table.gather(x, ir.identity_of("max", x.dtype.name).value).max(axis=-1))
        terms = table.gather(x).astype(self.reference_dtype(x))
        sums = terms.sum(axis=-1, dtype=terms.dtype)
        if self.mode not in AVERAGES:
            return table.pooled(sums)
        scale, divisors = _safe_scale(table.axes), table.divisors(self.mode)
        scaled = (terms * scale).sum(axis=-1) / (divisors * scale)
        return table.pooled(np.where(np.isfinite(sums), sums / divisors, scaled))


class PoolGrad(PoolingOp):
    """The base of the Ops that carry a gradient `gz` from the windows back to the image `x`."""


class MaxPoolGrad(PoolGrad):
    """The gradient of max pooling, shaped like the image.

    Apply it as `op(x, maxout, gz, ws, stride, pad)`, where `maxout` is the pooled image and `gz` its
    gradient. Each element of `x` gets the sum of `gz` over the windows whose maximum it is. The parameters
    are those of `Pool`.
    """

    def __init__(self, ignore_border: bool = False, ndim: int = 2) -> None:
        super().__init__(theano_pooling(ignore_border, "max", ndim))

    def make_node(
        self,
        x: TensorLike,
        maxout: TensorLike,
        gz: TensorLike,
        ws: ShapeLike,
        stride: ShapeLike | None = None,
        pad: ShapeLike | None = None,
    ) -> Apply:
        return self.node_for([x, maxout, gz], ws, stride, pad)

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        """The shape of `x`."""
        return [shapes[0]]

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> list[Variable]:
        """It is linear in `gz`, so the gradient is its transpose. `x` and `maxout` only choose places."""
        x, maxout, _, *geometry = inputs
        transposed = self.derivative(DownsampleFactorMaxGradGrad)(x, maxout, output_grads[0], *geometry)
        return [zero_gradient(x), zero_gradient(maxout), transposed, *geometry_gradients()]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        """The Op itself, on the change of `gz`."""
        x, maxout, _, *geometry = inputs
        return [self(x, maxout, tangent(inputs, eval_points, 2), *geometry)]

    def lower(self, b: Builder, x: Array, maxout: Array, gz: Array, *geometry: Array) -> Array:
        windows, result_dtype = self.windows(b, x, geometry), gradient_dtype(x, gz)
        require_shape_of(b, "the pooled image", maxout, windows.pooled_shape, x)
        require_shape_of(b, "the gradient", gz, windows.pooled_shape, x)
        is_linked = lower_links(b, windows, self.pooling.ties, x, maxout)
        dtype = windows.sum_dtype(self.term_dtype(result_dtype, gz.dtype))

        def element(*source: Expr) -> Expr:
            def term(target: Shape) -> Expr:
                return ir.select(is_linked(source, target), ir.cast(gz[target], dtype), 0)

            return ir.cast(windows.over_readers("add", source, term), result_dtype)

        return b.map(x.shape, result_dtype, element)

    def compute(self, x: np.ndarray, maxout: np.ndarray, gz: np.ndarray, *geometry: np.ndarray) -> np.ndarray:
        table = self.tap_table(x, geometry)
        shares = table.planes(gz).astype(self.reference_dtype(x, gz))
        links = compute_links(table, self.pooling.ties, x, maxout)
        return table.scatter(np.where(links, shares[..., None], 0))


class DownsampleFactorMaxGradGrad(PoolingOp):
    """The transpose of `MaxPoolGrad`, shaped like the pooled image. It is also the `R_op` of max pooling.

    Apply it as `op(x, maxout, gz, ws, stride, pad)`, where `gz` is shaped like `x`. Each window gets the sum
    of `gz` over its maxima. The parameters are those of `Pool`, and `mode` must be "max".
    """

    def __init__(self, ignore_border: bool = False, mode: str = "max", ndim: int = 2) -> None:
        super().__init__(theano_pooling(ignore_border, mode, ndim))

    def make_node(
        self,
        x: TensorLike,
        maxout: TensorLike,
        gz: TensorLike,
        ws: ShapeLike,
        stride: ShapeLike | None = None,
        pad: ShapeLike | None = None,
    ) -> Apply:
        return self.node_for([x, maxout, gz], ws, stride, pad)

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        """The shape of `maxout`."""
        return [shapes[1]]

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> list[Variable]:
        """It is linear in `gz`, so the gradient is its transpose. `x` and `maxout` only choose places."""
        x, maxout, _, *geometry = inputs
        transposed = self.derivative(MaxPoolGrad)(x, maxout, output_grads[0], *geometry)
        return [zero_gradient(x), zero_gradient(maxout), transposed, *geometry_gradients()]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        """The Op itself, on the change of `gz`."""
        x, maxout, _, *geometry = inputs
        return [self(x, maxout, tangent(inputs, eval_points, 2), *geometry)]

    def lower(self, b: Builder, x: Array, maxout: Array, gz: Array, *geometry: Array) -> Array:
        windows, result_dtype = self.windows(b, x, geometry), gradient_dtype(x, gz)
        require_shape_of(b, "the pooled image", maxout, windows.pooled_shape, x)
        require_shape_of(b, "the gradient", gz, x.shape, x)
        is_linked = lower_links(b, windows, self.pooling.ties, x, maxout)
        dtype = windows.sum_dtype(self.term_dtype(result_dtype, gz.dtype))

        def element(*target: Expr) -> Expr:
            def term(source: Shape) -> Expr:
                return ir.select(is_linked(source, target), ir.cast(gz[source], dtype), 0)

            return ir.cast(windows.over_taps("add", target, term), result_dtype)

        return b.map(windows.pooled_shape, result_dtype, element)

    def compute(self, x: np.ndarray, maxout: np.ndarray, gz: np.ndarray, *geometry: np.ndarray) -> np.ndarray:
        table = self.tap_table(x, geometry)
        terms = np.where(compute_links(table, self.pooling.ties, x, maxout), table.gather(gz), 0)
        return table.pooled(terms.sum(axis=-1, dtype=self.reference_dtype(x, gz)))


class AveragePoolGrad(PoolGrad):
    """The gradient of sum or average pooling, shaped like the image.

    Apply it as `op(x, gz, ws, stride, pad)`, where `gz` is the gradient of the pooled image. `x` gives only
    its shape. The parameters are those of `Pool`.
    """

    modes = (*AVERAGES, "sum")

    def __init__(self, ignore_border: bool = False, mode: str = "average_inc_pad", ndim: int = 2) -> None:
        super().__init__(theano_pooling(ignore_border, mode, ndim))

    def make_node(
        self,
        x: TensorLike,
        gz: TensorLike,
        ws: ShapeLike,
        stride: ShapeLike | None = None,
        pad: ShapeLike | None = None,
    ) -> Apply:
        return self.node_for([x, gz], ws, stride, pad)

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        """The shape of `x`."""
        return [shapes[0]]

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> list[Variable]:
        """It is linear in `gz`, and its transpose is the pooling itself."""
        x, _, *geometry = inputs
        return [zero_gradient(x), self.derivative(Pool)(output_grads[0], *geometry), *geometry_gradients()]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        """The Op itself, on the change of `gz`."""
        x, _, *geometry = inputs
        return [self(x, tangent(inputs, eval_points, 1), *geometry)]

    def lower(self, b: Builder, x: Array, gz: Array, *geometry: Array) -> Array:
        windows, result_dtype = self.windows(b, x, geometry), gradient_dtype(x, gz)
        require_shape_of(b, "the gradient", gz, windows.pooled_shape, x)
        dtype = windows.sum_dtype(self.term_dtype(result_dtype, gz.dtype))

        def share(*target: Expr) -> Expr:
            return ir.cast(gz[target], dtype) / windows.divisor(self.mode, target, dtype)

        shares = b.map(windows.pooled_shape, dtype, share) if self.mode in AVERAGES else gz

        def element(*source: Expr) -> Expr:
            total = windows.over_readers("add", source, lambda target: ir.cast(shares[target], dtype))
            return ir.cast(total, result_dtype)

        return b.map(x.shape, result_dtype, element)

    def compute(self, x: np.ndarray, gz: np.ndarray, *geometry: np.ndarray) -> np.ndarray:
        table = self.tap_table(x, geometry)
        shares = table.planes(gz).astype(self.reference_dtype(x, gz))
        if self.mode in AVERAGES:
            shares = shares / table.divisors(self.mode)
        return table.scatter(shares[..., None])


def _safe_scale(axes: Sequence[Axis]) -> float:
    """A power of two that keeps a window's sum from overflowing. The average fits where the sum may not."""
    taps = ir.product(axis.taps for axis in axes).value
    return 0.5 ** (64 if taps is None else min(int(taps).bit_length(), 64))
