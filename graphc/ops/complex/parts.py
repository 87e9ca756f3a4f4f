"""The only Ops that have complex operands or results: they take a tensor apart, or put it together.

The gradient of a real cost in `x + iy` is its slope in `x` minus `i` times its slope in `y`, as in JAX.
"""

from collections.abc import Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply
from graphc.graph.conversions import complex_view, pairs_view
from graphc.graph.dtypes import Numbers, complex_dtype, complex_dtypes, part_dtype, upcast_to_float
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.graph.tensor_type import TensorType
from graphc.ir import Array, Builder, Patch
from graphc.ops import weak
from graphc.ops.base import TensorOp, tangent_or_zero, zero_gradient
from graphc.ops.convert import as_tensor_variable, constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import broadcast_shape

REAL, IMAGINARY = range(2)


class _Rearranging(TensorOp):
    """Only moves numbers. A lowered complex array has a last axis with the two parts."""

    takes_complex = keeps_float16 = True

    def weak_numbers(self, node: Apply) -> Numbers | None:
        return weak.joined_numbers(node.inputs) if all(x.weak is not None for x in node.inputs) else None

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        return [self(*map(tangent_or_zero, inputs, eval_points))]


def _complex_operand(op: TensorOp, z: TensorLike) -> Tensor:
    if (z := as_tensor_variable(z)).dtype not in complex_dtypes:
        raise TypeError(f"{op} takes a complex tensor, not a {z.type}.")
    return z


class Part(_Rearranging):
    """The real part if `position` is 0, and the imaginary part if it is 1."""

    __props__ = ("position",)

    def __init__(self, position: int) -> None:
        self.position = position

    def make_node(self, z: TensorLike) -> Apply:
        z = _complex_operand(self, z)
        return Apply(self, [z], [z.type.clone(part_dtype(z.dtype))()])

    def lower(self, b: Builder, z: Array) -> Array:
        return b.map(z.shape[:-1], z.dtype, lambda *i: z[(*i, self.position)])

    def compute(self, z: np.ndarray) -> np.ndarray:
        return z.imag if self.position else z.real

    def gradients(self, g: Tensor, output: Tensor, z: Tensor) -> list[Tensor]:
        return [Complex()(zero_gradient(g), -g) if self.position else Complex()(g, zero_gradient(g))]

    def __str__(self) -> str:
        return "Imag" if self.position else "Real"


class Complex(_Rearranging):
    """`Complex()(x, y)` is `x + iy`, for floats of one dtype and shape. `complex` takes any reals."""

    def make_node(self, x: TensorLike, y: TensorLike) -> Apply:
        x, y = as_tensor_variable(x), as_tensor_variable(y)
        if x.dtype not in ("float32", "float64") or (x.dtype, x.broadcastable) != (y.dtype, y.broadcastable):
            raise TypeError(f"{self} takes two floats of one type, not a {x.type} and a {y.type}.")
        shape = [n if m is None else m for m, n in zip(x.type.shape, y.type.shape)]
        return Apply(self, [x, y], [TensorType(complex_dtype(x.dtype), shape=shape)()])

    def lower(self, b: Builder, *parts: Array) -> Array:
        shape = tuple(broadcast_shape(b, [x.shape for x in parts], b.broadcastable))

        def patch(position: int) -> Patch:
            return Patch(shape, lambda *i: (*i, ir.index(position)), lambda *i: parts[position][i])

        return b.assemble([*shape, 2], parts[0].dtype, [patch(REAL), patch(IMAGINARY)])

    def compute(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return complex_view(np.stack([x, y], -1))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
        return [real(g), -imag(g)]


class AsPairs(_Rearranging):
    """The reals of a complex tensor as they lie in memory: with a last axis for the two parts."""

    def make_node(self, z: TensorLike) -> Apply:
        z = _complex_operand(self, z)
        return Apply(self, [z], [TensorType(part_dtype(z.dtype), shape=(*z.type.shape, 2))()])

    def lower(self, b: Builder, z: Array) -> Array:
        return z

    def compute(self, z: np.ndarray) -> np.ndarray:
        return pairs_view(z)

    def gradients(self, g: Tensor, output: Tensor, z: Tensor) -> list[Tensor]:
        return [conj(from_pairs(g))]


class FromPairs(_Rearranging):
    """The inverse of `AsPairs`."""

    def make_node(self, pairs: TensorLike) -> Apply:
        pairs = as_tensor_variable(pairs)
        if pairs.dtype not in ("float32", "float64") or pairs.type.shape[-1:] not in ((2,), (None,)):
            raise TypeError(f"{self} takes floats with a last axis of length 2, not a {pairs.type}.")
        return Apply(self, [pairs], [TensorType(complex_dtype(pairs.dtype), shape=pairs.type.shape[:-1])()])

    def lower(self, b: Builder, pairs: Array) -> Array:
        message = "The last axis must hold a real and an imaginary part, but the shape is {}."
        b.same(pairs.shape[-1], ir.index(2), message, pairs.shape)
        return b.map([*pairs.shape[:-1], 2], pairs.dtype, lambda *i: pairs[i])

    def compute(self, pairs: np.ndarray) -> np.ndarray:
        return complex_view(pairs)

    def gradients(self, g: Tensor, output: Tensor, pairs: Tensor) -> list[Tensor]:
        return [as_pairs(conj(g))]


as_pairs, from_pairs = AsPairs(), FromPairs()


def _part(z: Tensor, position: int) -> Tensor:
    if isinstance(z, TensorConstant) and z.weak is not None:
        part = constant(z.weak[position], ndim=z.ndim, dtype=part_dtype(z.dtype))
        part.weak = (z.weak[position],)
        return part
    return Part(position)(z)


def real(z: TensorLike) -> Tensor:
    """The real part. A real tensor is its own.

    Examples
    --------
    >>> T.real([1 + 2j, 3j]).eval()
    array([1., 0.])
    """
    z = as_tensor_variable(z)
    return _part(z, REAL) if z.dtype in complex_dtypes else z


def imag(z: TensorLike) -> Tensor:
    """The imaginary part. That of a real tensor is zeros."""
    z = as_tensor_variable(z)
    return _part(z, IMAGINARY) if z.dtype in complex_dtypes else z.zeros_like()


def complex(real: TensorLike, imag: TensorLike) -> Tensor:
    """`real + 1j * imag`, from two real tensors. An infinity in one part leaves the other as it is.

    Examples
    --------
    >>> T.complex([1.0, 2.0], 3).eval()
    array([1.+3.j, 2.+3.j])
    """
    parts = weak.adapted([as_tensor_variable(real), as_tensor_variable(imag)])
    if any(part.dtype in complex_dtypes for part in parts):
        raise TypeError("The parts of a complex number must be real.")
    dtype = upcast_to_float("float32", *[part.dtype for part in parts])
    x, y = (part if part.dtype == dtype else math.cast(part, dtype) for part in parts)
    if x.broadcastable != y.broadcastable:
        x, y = math.fill(y, x), math.fill(x, y)
    return Complex()(x, y)


def conj(z: TensorLike) -> Tensor:
    """The complex conjugate. A real tensor is its own."""
    z = as_tensor_variable(z)
    return complex(real(z), -imag(z)) if z.dtype in complex_dtypes else z


def angle(z: TensorLike) -> Tensor:
    """The angle from the positive real axis, between -pi and pi."""
    return math.arctan2(imag(z), real(z))


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix. For reals it is the transpose."""
    return conj(x).mT


def converted(x: Tensor, dtype: str) -> Tensor:
    """`cast`, where `x` or `dtype` is complex."""
    if dtype == "bool":
        return math.neq(x, 0)
    if dtype not in complex_dtypes:
        raise TypeError(
            f"Complex numbers are not supported where {dtype} is needed, since the imaginary part would be "
            "lost. Take the real part or the magnitude first."
        )
    parts = [math.cast(part, part_dtype(dtype)) for part in (real(x), imag(x))]
    return Complex()(*parts)
