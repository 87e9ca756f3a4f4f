"""Theano's convolution classes. Each is called like an Op, and builds its result from the convolution Ops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from graphc.autodiff.reverse import Lop
from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Variable
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.legacy.unshared import unshared_conv
from graphc.ops.base import NotScalarConstantError
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.shapes.create import get_scalar_constant_value, zeros
from graphc.ops.shapes.shape import extents, with_static_shape
from graphc.ops.windows.convolution.functions import result_dtype, working_dtype
from graphc.ops.windows.convolution.ops import Conv, ConvFilterGrad, ConvInputGrad, ConvolutionOp
from graphc.ops.windows.geometry import BORDER_PADS, Sliding
from graphc.ops.windows.options import PadLike, parse_pad, per_axis, whole_number, whole_numbers

#: A shape in which None stands for a length that is not known.
OpenShape = Iterable[IntLike | None]
#: The shape that a program promises for an operand, if it promises one.
DeclaredShape = OpenShape | None


def border_sliding(ndim: int, border_mode: PadLike, dilation: ShapeLike | None) -> Sliding:
    """The conventions that Theano's `border_mode` and `filter_dilation` name."""
    pads = tuple(parse_pad(entry, BORDER_PADS) for entry in per_axis(border_mode, ndim, "border_mode"))
    dilations = whole_numbers(1 if dilation is None else dilation, ndim, "filter_dilation")
    return Sliding(pads, dilations, fewest=0)


def _static_length(length: object) -> int | None:
    """A declared length as a number, or None if it is not known before the call."""
    if isinstance(length, Variable):
        try:
            length = get_scalar_constant_value(length)
        except NotScalarConstantError:
            return None
    return None if length is None else whole_number(length, "A declared extent", 0)


def _declared_shape(shape: DeclaredShape, rank: int, what: str) -> tuple[int | None, ...]:
    declared = (None,) * rank if shape is None else tuple(map(_static_length, shape))
    if len(declared) != rank:
        raise ValueError(f"{what} must have {rank} extents, but it is {shape}.")
    return declared


def _checked(x: Tensor, declared: Sequence[int | None], what: str) -> Tensor:
    """`x`, which must have the declared lengths. As in Theano, they do not make an axis broadcast."""
    if x.ndim != len(declared):
        raise TypeError(f"{what} must have {len(declared)} axes, not {x.ndim}.")
    known = with_static_shape(x, [own if n is None else n for own, n in zip(x.type.shape, declared)])
    return with_static_shape(known, [own if n == 1 else n for own, n in zip(x.type.shape, known.type.shape)])


class BaseAbstractConv:
    """The settings of a convolution in `convdim` spatial axes: see `conv2d`.

    `imshp` and `kshp` declare the shapes of the image and of the filters. Their lengths may be None.
    """

    def __init__(
        self,
        convdim: int,
        imshp: DeclaredShape = None,
        kshp: DeclaredShape = None,
        border_mode: PadLike = "valid",
        subsample: ShapeLike | None = None,
        filter_flip: bool = True,
        filter_dilation: ShapeLike | None = None,
        num_groups: int = 1,
        unshared: bool = False,
    ) -> None:
        if unshared and convdim != 2:
            raise NotImplementedError("Unshared filters work only in two spatial axes.")
        self.unshared = bool(unshared)
        self.convdim, self.border_mode, self.filter_flip = convdim, border_mode, bool(filter_flip)
        self.imshp = _declared_shape(imshp, convdim + 2, "The shape of the input")
        self.kshp = _declared_shape(kshp, convdim + 2 + convdim * self.unshared, "The shape of the filters")
        self.sliding = border_sliding(convdim, border_mode, filter_dilation)
        self.filter_dilation = self.sliding.dilation
        self.subsample = whole_numbers(1 if subsample is None else subsample, convdim, "subsample")
        self.num_groups = whole_number(num_groups, "num_groups", 1)

    def _flipped(self, w: Tensor) -> Tensor:
        return w[(..., *[slice(None, None, -1)] * self.convdim)] if self.filter_flip else w

    def _apply(
        self,
        kind: type[ConvolutionOp],
        operands: Sequence[TensorLike],
        lead: TensorLike,
        shape: DeclaredShape = None,
    ) -> Tensor:
        """Applies an Op of this `kind`. As in Theano, a floating `lead` gives the result its dtype."""
        declared = {"x": self.imshp, "w": self.kshp, "y": (None,) * len(self.imshp)}
        names = {"x": "The input", "w": "The filters", "y": "The gradient"}

        def convert(role: str, value: Tensor, dtype: str) -> Tensor:
            value = _checked(cast(value, dtype), declared[role], names[role])
            return self._flipped(value) if role == "w" else value

        operands, lead = [as_tensor_variable(operand) for operand in operands], as_tensor_variable(lead)
        converted = [convert(role, a, working_dtype(*operands)) for role, a in zip(kind.roles, operands)]
        spatial = [] if shape is None else per_axis(shape, self.convdim, "The shape")
        if self.unshared:
            result = self._unshared(dict(zip(kind.roles, converted)), spatial)
        else:
            result = kind(self.sliding, self.subsample, self.num_groups)(*converted, *spatial)
        dtype = lead.dtype if lead.dtype in float_dtypes else result_dtype(*operands)
        return convert(kind.roles[2], result, dtype)

    def _unshared(self, given: dict[str, Tensor], spatial: Sequence[IntLike]) -> Tensor:
        """The one of the input "x", the filters "w" and the result "y" that is not given."""
        settings, groups = (self.sliding, self.subsample, self.num_groups), self.num_groups
        if "y" not in given:
            return unshared_conv(given["x"], given["w"], *settings)
        y = given["y"]
        if "w" in given:
            x = zeros([y.shape[0], given["w"].shape[3] * groups, *spatial], y.dtype).copy()
            return Lop(unshared_conv(x, given["w"], *settings), x, y)
        w = zeros([*extents(y)[1:], given["x"].shape[1] // groups, *spatial], y.dtype).copy()
        return Lop(unshared_conv(given["x"], w, *settings), w, y)


class AbstractConv(BaseAbstractConv):
    """The convolution of `(img, kern)`."""

    def __call__(self, img: TensorLike, kern: TensorLike) -> Tensor:
        return self._apply(Conv, (img, kern), img)


class AbstractConv_gradInputs(BaseAbstractConv):
    """The gradient for an image of the spatial `shape`, from `(kern, topgrad, shape)`."""

    def __call__(
        self, kern: TensorLike, topgrad: TensorLike, shape: OpenShape, add_assert_shape: bool = True
    ) -> Tensor:
        return self._apply(ConvInputGrad, (topgrad, kern), kern, shape)


class AbstractConv_gradWeights(BaseAbstractConv):
    """The gradient for filters of the spatial `shape`, from `(img, topgrad, shape)`."""

    def __call__(
        self, img: TensorLike, topgrad: TensorLike, shape: OpenShape, add_assert_shape: bool = True
    ) -> Tensor:
        return self._apply(ConvFilterGrad, (img, topgrad), img, shape)


class _In2d(BaseAbstractConv):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(2, *arguments, **keywords)


class _In3d(BaseAbstractConv):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(3, *arguments, **keywords)


class AbstractConv2d(_In2d, AbstractConv):
    """`AbstractConv` in two spatial axes."""


class AbstractConv3d(_In3d, AbstractConv):
    """`AbstractConv` in three spatial axes."""


class AbstractConv2d_gradInputs(_In2d, AbstractConv_gradInputs):
    """`AbstractConv_gradInputs` in two spatial axes."""


class AbstractConv3d_gradInputs(_In3d, AbstractConv_gradInputs):
    """`AbstractConv_gradInputs` in three spatial axes."""


class AbstractConv2d_gradWeights(_In2d, AbstractConv_gradWeights):
    """`AbstractConv_gradWeights` in two spatial axes."""


class AbstractConv3d_gradWeights(_In3d, AbstractConv_gradWeights):
    """`AbstractConv_gradWeights` in three spatial axes."""
