"""Convolution and its two gradients.

All three are derivatives of one number, the sum of `conv(x, w) * y`. Each Op takes two of `x`, `w` and `y`
and gives an array shaped like the third, so the gradients of each are the other two.

`x` is padded with zeros, so an infinity or a NaN of `w` or `y` gives NaN where it meets the padding. `y` has
no padding, and no zeros between its elements: the gradient for `x` sums only over the windows that exist.
"""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from graphc import ir
from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.basic import Apply
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, Shape, routines
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_integer, as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.shapes.shape import extents
from graphc.ops.windows.geometry import Axis, Sliding
from graphc.ops.windows.layout import require_shape
from graphc.ops.windows.reference import tap_offsets

#: The most spatial axes that the native routines take.
MAX_AXES = 8


class ConvolutionOp(TensorOp):
    """The base of the three. `x` is (..., C, *n), `w` is (O, C / groups, *k) and `y` is (..., O, *m)."""

    __props__ = ("sliding", "stride", "groups")
    data_inputs = slice(2)
    #: A rewrite chooses "direct" or "winograd". The routine uses the second where the sizes suit it.
    method: str | None = None
    #: The variant of `routines.Convolution` that computes it.
    variant: str
    #: Which of "x", "w" and "y" the two operands and the result are.
    roles: tuple[str, str, str]

    def __init__(self, sliding: Sliding, stride: tuple[int, ...], groups: int) -> None:
        self.sliding, self.stride, self.groups = sliding, stride, groups
        self.ndim = sliding.ndim
        if self.ndim > MAX_AXES:
            raise ValueError(f"A convolution may have up to {MAX_AXES} spatial axes, not {self.ndim}.")

    def with_method(self, method: str) -> Self:
        """The same Op, computed by `method`."""
        op = copy.copy(self)
        op.method = method
        return op

    def image_and_filters(self, first: Shape, second: Shape, spatial: Shape) -> tuple[Shape, Shape]:
        """The shapes of `x` and `w`, from those of the operands and the result's spatial extents."""
        raise NotImplementedError

    def add_tap(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, read: np.ndarray) -> None:
        """Adds one tap's part to the result, where the planes `x[..., read]` meet those of `y`."""
        raise NotImplementedError

    def make_node(self, first: TensorLike, second: TensorLike, *spatial: IntLike) -> Apply:
        operands = as_tensor_variable(first), as_tensor_variable(second)
        if {operand.dtype for operand in operands} not in [{dtype} for dtype in float_dtypes]:
            raise TypeError(f"{self} needs two operands of one floating dtype.")
        for role, operand in zip(self.roles, operands):
            if role == "w" and operand.ndim != self.ndim + 2:
                raise TypeError(f"The filters must have {self.ndim + 2} axes, not {operand.ndim}.")
            if operand.ndim <= self.ndim:
                raise TypeError(
                    f"An image needs channels and {self.ndim} more axes, not {operand.ndim} in all."
                )
        return super().make_node(*operands, *[as_integer(extent, "An extent") for extent in spatial])

    def layout(self, b: Builder, inputs: Sequence[Array]) -> tuple[dict[str, Shape], list[Axis]]:
        """The checked shape for each role, and the spatial axes."""
        spatial = tuple(map(b.integer, inputs[2:]))
        message = "The result cannot have the negative extents {}."
        b.require(ir.all_of(extent >= 0 for extent in spatial), ValueError, message, spatial)
        spatial = tuple(ir.maximum(extent, 0) for extent in spatial)
        x, w = self.image_and_filters(inputs[0].shape, inputs[1].shape, spatial)
        channels = self._channels(x)
        for name, count in ("input", channels), ("output", w[0]):
            message = f"{self.groups} groups do not divide the {{}} {name} channels."
            b.require(ir.equal(count % self.groups, 0), ValueError, message, count)
        message = (
            f"The image has {{}} channels, but filters of shape {{}} in {self.groups} group(s) take {{}}."
        )
        b.same(channels, w[1] * self.groups, message, channels, w, w[1] * self.groups)
        axes = self.sliding.axes(b, x[-self.ndim :], w[2:], self.stride)
        y = (*self._leading(x), w[0], *[axis.count for axis in axes])
        if "y" in self.roles[:2]:
            given = inputs[self.roles.index("y")].shape
            message = (
                "An image of shape {} and filters of shape {} give the shape {}, but the gradient has {}."
            )
            require_shape(b, given, y, message, x, w, y, given)
        return {"x": x, "w": w, "y": y}, axes

    def _leading(self, image: Shape) -> Shape:
        return image[: -self.ndim - 1]

    def _channels(self, image: Shape) -> Expr:
        return image[-self.ndim - 1]

    def lower(self, b: Builder, *inputs: Array) -> Array:
        shapes, axes = self.layout(b, inputs)
        x, w = shapes["x"], shapes["w"]
        batch = ir.product(self._leading(x))
        spatial = tuple(
            routines.ConvolutionAxis(a.extent, a.taps, a.count, a.stride, a.dilation, a.low) for a in axes
        )
        variant = f"{self.variant}_winograd".lstrip("_") if self.method == "winograd" else self.variant
        routine = routines.Convolution(
            self.ndim, batch, self.groups, self._channels(x), w[0], spatial, variant=variant
        )
        result = Array(shapes[self.roles[2]], inputs[0].dtype)
        b.call(routine, inputs[:2], [result])
        return result

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        b = Builder()
        shapes, axes = self.layout(b, [b.literal(value) for value in inputs])
        shape = [extent.value for extent in shapes[self.roles[2]]]
        # In float64, so that long sums keep their small terms.
        arrays = dict(zip(self.roles, [*[a.astype("float64") for a in inputs[:2]], np.zeros(shape)]))
        x, y = (self._by_group(arrays[role], -self.ndim - 1, -self.ndim) for role in "xy")
        w = self._by_group(arrays["w"], 0, 2)
        # A tap outside the image has the offset -1, so one zero at the end of a plane is all its padding.
        x = np.pad(x, [(0, 0)] * 3 + [(0, 1)])
        for tap, offsets in enumerate(tap_offsets(axes).T):
            self.add_tap(x, w[0, ..., tap], y, offsets)
        return {"x": x[..., :-1], "w": w, "y": y}[self.roles[2]].astype(inputs[0].dtype).reshape(shape)

    def _by_group(self, array: np.ndarray, channel_axis: int, spatial_axis: int) -> np.ndarray:
        """`array` with its channels split by group, and its leading and its spatial axes each collapsed."""
        channels, *others = array.shape[channel_axis:spatial_axis]
        batch, plane = math.prod(array.shape[:channel_axis]), math.prod(array.shape[spatial_axis:])
        return array.reshape(batch, self.groups, channels // self.groups, *others, plane)

    def gradients(
        self, g: Tensor, output: Tensor, first: Tensor, second: Tensor, *spatial: Tensor
    ) -> list[Tensor]:
        known = dict(zip(self.roles, (first, second, cast(g, output.dtype))))

        def gradient(role: str) -> Tensor:
            kind = {"y": Conv, "x": ConvInputGrad, "w": ConvFilterGrad}[role]
            size = [] if role == "y" else extents(known[role])[-self.ndim :]
            return kind(self.sliding, self.stride, self.groups)(*[known[r] for r in kind.roles[:2]], *size)

        return [gradient(role) for role in self.roles[:2]]

    def __str__(self) -> str:
        settings = f"stride={self.stride}, pad={self.sliding.pads}, dilation={self.sliding.dilation}"
        if self.sliding.rounding != "floor":
            settings += f", rounding={self.sliding.rounding!r}"
        return f"{type(self).__name__}{{{settings}, groups={self.groups}}}"


class Conv(ConvolutionOp):
    """`y` from `(x, w)`: a cross-correlation, with zeros outside `x`."""

    variant, roles = "", ("x", "w", "y")

    def image_and_filters(self, first: Shape, second: Shape, spatial: Shape) -> tuple[Shape, Shape]:
        return first, second

    def add_tap(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, read: np.ndarray) -> None:
        y += w @ x[..., read]


class ConvInputGrad(ConvolutionOp):
    """The transpose of `Conv` in `x`, from `(y, w, *n)`."""

    variant, roles = "input_grad", ("y", "w", "x")

    def image_and_filters(self, first: Shape, second: Shape, spatial: Shape) -> tuple[Shape, Shape]:
        return (*self._leading(first), second[1] * self.groups, *spatial), second

    def add_tap(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, read: np.ndarray) -> None:
        x[..., read] += w.mT @ y


class ConvFilterGrad(ConvolutionOp):
    """The transpose of `Conv` in `w`, from `(x, y, *k)`."""

    variant, roles = "filter_grad", ("x", "y", "w")

    def image_and_filters(self, first: Shape, second: Shape, spatial: Shape) -> tuple[Shape, Shape]:
        return first, (self._channels(second), self._channels(first) // self.groups, *spatial)

    def add_tap(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, read: np.ndarray) -> None:
        w += (y @ x[..., read].mT).sum(axis=0)
