"""Ops that make a tensor from a value and a shape, and the search for a constant behind a variable."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from graphc import ir
from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import discrete_dtypes, dtype_name, float_dtypes, part_dtype, upcast
from graphc.graph.evaluate import perform
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.op import may_fold
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ir import Array, Builder, Expr
from graphc.ops import weak
from graphc.ops.base import MovementOp, NotScalarConstantError, TensorOp, may_be_shape, static_elements
from graphc.ops.complex.parts import Complex
from graphc.ops.convert import as_extents, as_tensor_variable, constant, is_complex
from graphc.ops.elemwise.math import cast, fill
from graphc.ops.elemwise.op import BROADCAST_ERROR, Elemwise, pad_rank, sum_broadcast
from graphc.ops.shapes.shape import DimShuffle, StaticShape, extent


class Alloc(MovementOp):
    """`Alloc()(value, *shape)` broadcasts `value` to `shape`. `alloc` is its instance."""

    def make_node(self, value: TensorLike, *shape: IntLike) -> Apply:
        value = as_tensor_variable(value)
        if value.ndim > len(shape):
            raise TypeError(f"Cannot broadcast a value of {value.ndim} dimensions to {len(shape)}.")
        return super().make_node(pad_rank(value, len(shape)), *as_extents(shape))

    def lower(self, b: Builder, value: Array, *extents: Array) -> Array:
        shape = tuple(b.integer(n) for n in extents)
        b.require(ir.all_of(n >= 0 for n in shape), ValueError, "The shape {} has a negative extent.", shape)
        result = [
            n if broadcasts else b.same(own, n, BROADCAST_ERROR, value.shape, shape, axis)
            for axis, (n, own, broadcasts) in enumerate(zip(shape, value.shape, b.broadcastable[0]))
        ]
        return b.map(result, value.dtype, lambda *i: value[i])

    def compute(self, value: np.ndarray, *extents: np.ndarray) -> np.ndarray:
        return np.broadcast_to(value, [int(n) for n in extents])

    def gradients(self, g: Tensor, output: Tensor, value: Tensor, *extents: Tensor) -> list[Tensor]:
        return [sum_broadcast(g, value)]

    def do_constant_folding(self, node: Apply) -> bool:
        # A kernel reads one value for free, but a stored array costs memory traffic.
        return all(node.outputs[0].broadcastable)


alloc = Alloc()
alloc.__doc__ = """`alloc(value, *shape)` is `value`, broadcast to a shape whose lengths may be symbolic.

Examples
--------
>>> T.alloc([1.0, 2.0], 2, 2).eval()
array([[1., 2.],
       [1., 2.]])
"""


def full(shape: ShapeLike, fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of `shape` that holds `fill_value` everywhere."""
    return alloc(fill_value if dtype is None else cast(fill_value, dtype), *as_extents(shape))


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros, by default of floatX."""
    return full(shape, constant(0, dtype=dtype_name(dtype)))


def ones(shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Ones, by default of floatX."""
    return full(shape, constant(1, dtype=dtype_name(dtype)))


def _filled(model: TensorLike, value: int, dtype: DTypeLike | None) -> Tensor:
    model = as_tensor_variable(model)
    filled = fill(model, constant(value, dtype=model.dtype if dtype is None else dtype))
    if dtype is None and model.weak is not None:
        filled.weak = (value, 0) if is_complex(filled) else (value,)
    return filled


def zeros_like(model: TensorLike, dtype: DTypeLike | None = None, opt: bool = False) -> Tensor:
    """Zeros in the shape of `model`, and by default in its dtype. `opt` has no effect."""
    return _filled(model, 0, dtype)


def ones_like(model: TensorLike, dtype: DTypeLike | None = None, opt: bool = False) -> Tensor:
    """Ones in the shape of `model`, and by default in its dtype. `opt` has no effect."""
    return _filled(model, 1, dtype)


def uniform_value(x: Variable) -> np.ndarray | None:
    """The 0-d value that every element of `x` has, if `x` is a constant or only broadcasts one."""
    while (node := x.owner) is not None:
        if isinstance(node.op, Alloc | DimShuffle | StaticShape):
            x = node.inputs[0]
        elif node.op == fill:
            x = node.inputs[1]
        elif isinstance(node.op, Complex):
            parts = list(map(uniform_value, node.inputs))
            return None if any(part is None for part in parts) else node.op.compute(*parts)  # type: ignore[arg-type]
        else:
            return None
    if not isinstance(x, TensorConstant) or x.data.size == 0:
        return None
    first = np.asarray(x.data.flat[0])
    return first if x.data.size == 1 or (x.data.flat[-1] == first and (x.data == first).all()) else None


def get_scalar_constant_value(
    orig_v: object, elemwise: bool = True, only_process_constants: bool = False, max_recur: int = 10
) -> np.ndarray:
    """The 0-d value that every element of `orig_v` has. Raises NotScalarConstantError if it is not known.

    The search goes back through at most `max_recur` nodes: none with `only_process_constants`, and no
    arithmetic without `elemwise`.
    """
    if isinstance(orig_v, int | float | np.generic):
        return np.asarray(orig_v)
    x = constant(orig_v) if isinstance(orig_v, np.ndarray) else orig_v
    searched_class = TensorConstant if only_process_constants else Tensor
    if isinstance(x, searched_class) and (value := _search_constant(x, elemwise, max_recur)) is not None:
        return value
    raise NotScalarConstantError(f"The value of {x} is not known before the call.")


def _search_constant(x: Tensor, through_elemwise: bool, depth: int) -> np.ndarray | None:
    node = x.owner
    if (value := uniform_value(x)) is not None:
        return value
    if node is None or not depth or (isinstance(node.op, Elemwise) and not through_elemwise):
        return None
    known = set(static_elements(x) or [None])
    if len(known) == 1 and None not in known:
        return np.asarray(known.pop(), x.dtype)
    if isinstance(node.op, Elemwise):
        values = [get_scalar_constant_value(operand, max_recur=depth - 1) for operand in node.inputs]
        return node.op.scalar_op.evaluate(*values)
    values = [operand.data for operand in node.inputs if isinstance(operand, TensorConstant)]
    is_foldable = x.ndim == 0 and len(values) == node.nin and may_fold(node)
    return perform(node, values)[x.index] if is_foldable else None


def known_value(x: Tensor) -> np.ndarray | None:
    """The value of a scalar or a shape, if it is known when the graph is built."""
    if x.ndim == 0:
        try:
            return get_scalar_constant_value(x)
        except NotScalarConstantError:
            return None
    elements = static_elements(x) if may_be_shape(x) else None
    return None if elements is None or None in elements else np.array(elements, x.dtype)


class ARange(TensorOp):
    """The values from `start` up to but without `stop`, in steps of `step`."""

    __props__ = ("dtype",)

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype

    def make_node(self, *bounds: TensorLike) -> Apply:
        if any(as_tensor_variable(bound).ndim for bound in bounds):
            raise TypeError("The start, stop and step of arange must be scalars.")
        return super().make_node(*bounds)

    def lower(self, b: Builder, start: Array, stop: Array, step: Array) -> Array:
        if all(bound.dtype in discrete_dtypes for bound in (start, stop, step)):
            first, last, stride = b.integer(start), b.integer(stop), b.integer(step)
            b.require(~ir.equal(stride, 0), ValueError, "The step of arange cannot be 0.")
            if stride.value not in (1, -1):
                # Rounding the length up adds a step to a bound.
                has_room = ir.all_of(abs(n) <= 2**63 - 2 - abs(stride) for n in (first, last))
                b.require(has_room, ValueError, "A bound of arange must not lie within one step of 2 ** 63.")
            return b.map([range_length(first, last, stride)], self.dtype, lambda i: first + i * stride)
        first, last, stride = (ir.cast(bound[()], "float64") for bound in (start, stop, step))
        steps = ir.primitive("ceil", (last - first) / stride)
        is_finite = abs(steps) < 2.0**62
        count = b.integer(b.map((), "int64", lambda: ir.select(is_finite, ir.maximum(steps, 0), -1)))
        b.require(count >= 0, ValueError, "The bounds of arange must be finite, and its step cannot be 0.")
        return b.map([count], self.dtype, lambda i: first + ir.cast(i, "float64") * stride)

    def compute(self, start: np.ndarray, stop: np.ndarray, step: np.ndarray) -> np.ndarray:
        first, last, stride = start.item(), stop.item(), step.item()
        if stride == 0 or not np.isfinite([first, last, stride]).all():
            raise ValueError("The bounds of arange must be finite, and its step cannot be 0.")
        return first + np.arange(len(np.arange(first, last, stride))) * stride

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [True]]

    def gradients(self, g: Tensor, output: Tensor, *bounds: Tensor) -> list[Variable]:
        g = g if self.dtype in float_dtypes else zeros_like(g)
        return [g.sum(), disconnected_type(), (g * arange(extent(output, 0), dtype=g.dtype)).sum()]


def range_length(start: Expr, stop: Expr, step: Expr) -> Expr:
    """`len(range(start, stop, step))`."""
    distance = ir.select(step > 0, stop - start, start - stop)
    return ir.maximum((distance - 1) // abs(step) + 1, 0)


def arange(
    start: TensorLike, stop: TensorLike | None = None, step: TensorLike = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """NumPy's `arange`. Integer bounds give int64 by default."""
    bounds = list(map(as_tensor_variable, (0, start, step) if stop is None else (start, stop, step)))
    if dtype is None:
        dtype = upcast(*[bound.dtype for bound in weak.adapted(bounds)])
        dtype = "int64" if dtype in discrete_dtypes else dtype
    # A Python number keeps all its digits, whatever floatX is.
    exact = [cast(x, "float64" if x.dtype in float_dtypes else x.dtype) if x.weak else x for x in bounds]
    return cast(ARange(part_dtype(dtype_name(dtype)))(*exact), dtype)
