"""What the pooling Ops share: their settings, the checks of their inputs, and where their windows lie."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Self, TypeVar

import numpy as np

from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import float_dtypes, upcast
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Shape
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.windows.layout import Windows, require_shape, widest_dtype
from graphc.ops.windows.options import integer_vector, read_vector
from graphc.ops.windows.pooling.settings import AVERAGES, Pooling, theano_pooling
from graphc.ops.windows.reference import TapTable

_GEOMETRY = ("ws", "stride", "pad")
_Kind = TypeVar("_Kind", bound="PoolingOp")
#: The lengths of the axes of each input or output of a node.
Shapes = Sequence[Sequence[IntLike]]


class PoolingOp(TensorOp):
    """The base of the pooling Ops. A node's inputs are its arrays, then `ws`, `stride` and `pad`."""

    __props__ = ("pooling",)
    data_inputs = slice(-len(_GEOMETRY))
    #: The modes that the Op can have.
    modes: Sequence[str] = ("max",)

    def __init__(self, pooling: Pooling) -> None:
        if pooling.mode not in self.modes:
            raise ValueError(
                f"The mode of {type(self).__name__} is one of {self.modes}, not {pooling.mode!r}."
            )
        self.pooling, self.mode, self.ndim = pooling, pooling.mode, pooling.sliding.ndim
        self.ignore_border = pooling.sliding.rounding == "floor"

    @classmethod
    def of(cls, pooling: Pooling) -> Self:
        """The Op with these settings, which can say more than the constructor: a dilation, for one."""
        op = object.__new__(cls)
        PoolingOp.__init__(op, pooling)
        return op

    def derivative(self, kind: type[_Kind]) -> _Kind:
        """The Op of another kind, for the same windows. A derivative takes padding of any width."""
        allowed_pad = "any" if self.pooling.allowed_pad == "narrow" else self.pooling.allowed_pad
        return kind.of(dataclasses.replace(self.pooling, allowed_pad=allowed_pad))

    def node_for(
        self, arrays: Sequence[TensorLike], ws: ShapeLike, stride: ShapeLike | None, pad: ShapeLike | None
    ) -> Apply:
        """The node. By default the stride is the window, and there is no padding."""
        ws = integer_vector(ws, "ws")
        stride = ws if stride is None else integer_vector(stride, "stride")
        pad = integer_vector((0,) * self.ndim if pad is None else pad, "pad")
        tensors = [as_tensor_variable(array) for array in arrays]
        if len({x.ndim for x in tensors}) > 1:
            raise TypeError(f"The arrays of {self} must have one rank, not {[x.ndim for x in tensors]}.")
        return super().make_node(*tensors, ws, stride, pad)

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> Sequence[Variable]:
        return self.grad(inputs, output_grads)

    def windows(self, b: Builder, x: Array, geometry: Sequence[Array]) -> Windows:
        """While lowering: the windows on the image `x`."""
        values = [read_vector(b, v, self.ndim, name) for v, name in zip(geometry, _GEOMETRY, strict=True)]
        return self.pooling.windows(b, x.shape, *values)

    def tap_table(self, x: np.ndarray, geometry: Sequence[np.ndarray]) -> TapTable:
        """For `compute`: the elements of `x` that each window reads."""
        b = Builder()
        return TapTable(self.windows(b, b.literal(x), [b.literal(vector) for vector in geometry]))

    def term_dtype(self, *dtypes: str) -> str:
        """The dtype of what is summed."""
        dtype = upcast(*dtypes)
        return "float64" if self.mode in AVERAGES and dtype not in float_dtypes else dtype

    def reference_dtype(self, *arrays: np.ndarray) -> str:
        """The dtype in which `compute` sums."""
        return widest_dtype(self.term_dtype(*[array.dtype.name for array in arrays]))

    def __str__(self) -> str:
        name, sliding = type(self).__name__, self.pooling.sliding
        settings = f"mode={self.mode!r}, ndim={self.ndim}"
        if sliding == theano_pooling(self.ignore_border, self.mode, self.ndim).sliding:
            return f"{name}{{ignore_border={self.ignore_border}, {settings}}}"
        settings += f", pad={sliding.pads}, dilation={sliding.dilation}, rounding={sliding.rounding!r}"
        if self.mode == "max":
            settings += f", ties={self.pooling.ties!r}"
        if self.pooling.channel_last:
            settings += ", channel_last"
        return f"{name}{{{settings}}}"


def geometry_gradients() -> list[Variable]:
    """The gradients for `ws`, `stride` and `pad`, which only say where to read."""
    return [disconnected_type() for _ in _GEOMETRY]


def gradient_dtype(x: Array, gz: Array) -> str:
    """That of the image, as in Theano, unless integers would lose the gradient."""
    return x.dtype if x.dtype in float_dtypes else upcast(x.dtype, gz.dtype)


def require_shape_of(b: Builder, name: str, array: Array, wanted: Shape, x: Array) -> None:
    """Requires the input `name` to have the shape that belongs to the image `x`."""
    message = f"For an image of shape {{}}, {name} must have the shape {{}}, but it has {{}}."
    require_shape(b, array.shape, wanted, message, x.shape, wanted, array.shape)
