"""`Elemwise` applies a scalar operation to each element of its broadcast inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import Numbers, arithmetic_dtype, float_dtypes, upcast, widened
from graphc.graph.gradient_types import disconnected_type, is_null
from graphc.graph.op import Op, Storage
from graphc.graph.origin import as_conflict, blame, current_origin
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.graph.tensor_type import TensorType
from graphc.ir import Array, Builder, Expr
from graphc.ir.builder import Element
from graphc.ops import weak
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.convert import as_tensor_variable, constant
from graphc.ops.elemwise import typing_rules

#: From the inputs' dtypes: the dtype that each is converted to, and the result's.
Typing = Callable[..., tuple[Sequence[str], str]]
#: Computes the result in NumPy, from one array for each input.
Reference = Callable[..., ArrayLike]
#: `(g, z, *inputs)` gives `g` times the partial derivative of the result `z` in one input.
#: Like the inputs of a node, it is typed as a tensor, though it may be a null gradient.
Partial = Callable[..., Tensor]
#: Takes an input's position and its term of a derivative, and gives the term to use instead.
Finish = Callable[[int, Tensor], Tensor]

BROADCAST_ERROR = (
    "Input dimension mis-match: the shapes {} and {} differ in axis {}. An axis broadcasts only if its type "
    "says so: declare it broadcastable, or use addbroadcast or dimshuffle."
)


class ScalarOp:
    """One row of the table of elementwise operations.

    `reference` computes it in NumPy. `element` builds its expression, and by default calls the function
    `name`. `partials` has one rule for each input, or None where the derivative is zero.
    """

    def __init__(
        self,
        name: str,
        typing: Typing,
        reference: Reference,
        element: Element | None,
        partials: Sequence[Partial | None],
    ) -> None:
        self.name, self.typing, self.reference, self.partials = name, typing, reference, partials
        self.element = element or functools.partial(ir.call, name)
        self.nin = len(partials)
        #: The inputs before this one are a condition or a model of the shape. They have no say in the dtype.
        self.first_value = 1 if typing in (typing_rules.choosing, typing_rules.last) else 0

    def evaluate(self, *values: np.ndarray) -> np.ndarray:
        """The result for NumPy arrays of any dtypes."""
        operand_dtypes, dtype = self.typing(*[value.dtype.name for value in values])
        operands = [value.astype(wanted, copy=False) for value, wanted in zip(values, operand_dtypes)]
        return np.asarray(self.reference(*map(widened, operands)), dtype)

    def express(self, *values: Expr) -> Expr:
        """The result for expressions of any dtypes."""
        operand_dtypes, dtype = self.typing(*[value.dtype for value in values])
        operands = map(ir.cast, values, operand_dtypes)
        return ir.cast(self.element(*[ir.cast(x, arithmetic_dtype(x.dtype)) for x in operands]), dtype)

    def check(self, b: Builder, *inputs: Array) -> None:
        """States what the inputs' values must satisfy."""

    def impl(self, *numbers: ArrayLike) -> np.generic | np.ndarray:
        """The result for single numbers."""
        return self.evaluate(*map(np.asarray, numbers))[()]

    def __call__(self, *inputs: TensorLike) -> Tensor:
        return (Elemwise if len(inputs) == self.nin else Variadic)(self)(*inputs)

    def __reduce__(self) -> tuple[object, ...]:
        return _row, (self.name,)

    def __repr__(self) -> str:
        return self.name


#: Every row, by name.
SCALAR_OPS: dict[str, ScalarOp] = {}


def _row(name: str) -> ScalarOp:
    """Finds a row again. Stored pickles name this function."""
    if name not in SCALAR_OPS:
        import graphc.ops.complex.elementary  # noqa: F401, PLC0415  (its rows are entered on first use)

    return SCALAR_OPS[name]


class Elemwise(TensorOp):
    """Applies `scalar_op` element by element. Only axes whose extent is statically 1 broadcast.

    `inplace_pattern` and `openmp` have no effect. For a user's own operation, the Op runs in Python.
    """

    __props__ = ("scalar_op",)
    # Its scalar operation widens and rounds, so fusing several changes no result.
    keeps_float16 = True

    def __new__(
        cls,
        scalar_op: object = None,
        inplace_pattern: object = None,
        name: str | None = None,
        nfunc_spec: object = None,
        openmp: object = None,
    ) -> Self:
        # A user's scalar operation makes an Op of its own, which runs in Python.
        make_op = getattr(scalar_op, "elemwise", None)
        return super().__new__(cls) if make_op is None else make_op(name, nfunc_spec)

    def __init__(self, scalar_op: object, *unused: object, **options: object) -> None:
        if not isinstance(scalar_op, ScalarOp):
            raise TypeError(f"Elemwise takes an instance of a ScalarOp, not {scalar_op!r}.")
        self.scalar_op = scalar_op

    def __eq__(self, other: object) -> bool:
        # Whatever the class: `add` takes any number of operands, and must equal the Op of its nodes.
        return isinstance(other, Elemwise) and self.scalar_op == other.scalar_op

    def __hash__(self) -> int:
        return hash(self.scalar_op)

    def make_node(self, *inputs: TensorLike) -> Apply:
        # Most nodes are of this Op, so its type is worked out directly rather than by lowering.
        if len(inputs) != self.scalar_op.nin:
            raise TypeError(f"{self} takes {self.scalar_op.nin} inputs, not {len(inputs)}.")
        variables = self.adapted([as_tensor_variable(value) for value in inputs])
        ndim = max(variable.ndim for variable in variables)
        variables = [pad_rank(variable, ndim) for variable in variables]
        shape = static_broadcast_shape(self, variables)
        _, dtype = self.scalar_op.typing(*[variable.dtype for variable in variables])
        return Apply(self, variables, [TensorType(dtype, shape=shape)()])

    def adapted(self, variables: list[Tensor]) -> list[Tensor]:
        """The operands, with each weak one cast to the dtype of the others: see `ops.weak`."""
        if all(x.weak is None for x in variables):
            return variables
        first = self.scalar_op.first_value
        variables[first:] = weak.adapted(variables[first:])
        dtypes = [x.dtype for x in variables]
        _, dtype = self.scalar_op.typing(*dtypes)
        becomes_float = dtype in float_dtypes and upcast(*dtypes[first:]) not in float_dtypes
        if becomes_float and weak.gives_weak(variables[first:]):
            variables[first:] = [x if x.weak is None else weak.as_float(x) for x in variables[first:]]
        return variables

    def weak_numbers(self, node: Apply) -> Numbers | None:
        operands, dtype = node.inputs[self.scalar_op.first_value :], node.outputs[0].dtype
        if dtype == "bool" or not weak.gives_weak(operands):
            return None
        if dtype in float_dtypes or self.scalar_op.first_value:
            return weak.joined_numbers(operands)
        return weak.computed_numbers(operands, self.scalar_op.evaluate)

    def lower(self, b: Builder, *inputs: Array) -> Array:
        shape = broadcast_shape(b, [x.shape for x in inputs], b.broadcastable)
        self.scalar_op.check(b, *inputs)
        _, dtype = self.scalar_op.typing(*[x.dtype for x in inputs])
        return b.map(shape, dtype, lambda *i: self.scalar_op.express(*[x[i] for x in inputs]))

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        result = self.scalar_op.evaluate(*inputs)
        return np.broadcast_to(result, np.broadcast_shapes(*[x.shape for x in inputs]))

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: Storage) -> None:
        # NumPy would broadcast any axis of length 1. The check is slow, so it runs only if shapes differ.
        if len({x.shape for x, variable in zip(inputs, node.inputs) if not all(variable.broadcastable)}) > 1:
            shapes = [tuple(map(ir.index, x.shape)) for x in inputs]
            broadcast_shape(Builder(), shapes, [variable.broadcastable for variable in node.inputs])
        with np.errstate(all="ignore"):
            output_storage[0][0] = self.compute(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[partial is not unconnected] for partial in self.scalar_op.partials]

    def gradients(self, g: Tensor, output: Tensor, *inputs: Tensor) -> list[Variable]:
        return self.gradient_terms(g, output, inputs, _unfinished)

    def gradient_terms(
        self, g: Tensor, z: Tensor, inputs: Sequence[Tensor], finish: Finish
    ) -> list[Variable]:
        """`gradients`, with each term passed through `finish` before it is summed over broadcast axes."""
        found: list[Variable] = []
        for position, (x, partial) in enumerate(zip(inputs, self.scalar_op.partials)):
            if partial is unconnected:
                found.append(disconnected_type())
            elif partial is None or z.dtype not in float_dtypes:
                found.append(zero_gradient(x))
            else:
                term = partial(g, z, *inputs)
                found.append(term if is_null(term) else sum_broadcast(finish(position, term), x))
        return found

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        return self.tangents(inputs, eval_points, _unfinished)

    def tangents(
        self, inputs: Sequence[Tensor], points: Sequence[Tensor | None], finish: Finish
    ) -> list[Tensor]:
        """`R_op`, with each input's term passed through `finish` before they are added."""
        output = self(*inputs)
        terms = {
            position: partial(point, output, *inputs)
            for position, (point, partial) in enumerate(zip(points, self.scalar_op.partials))
            if point is not None and partial and partial is not unconnected and output.dtype in float_dtypes
        }
        if not terms:
            return [zero_gradient(output)]
        if nulls := list(filter(is_null, terms.values())):
            return nulls[:1]
        return [tangent_of(output, [finish(position, term) for position, term in terms.items()])]

    def __str__(self) -> str:
        return f"Elemwise{{{self.scalar_op}}}"


class Variadic(Elemwise):
    """Takes any number of inputs, and builds a chain of binary `Elemwise` nodes."""

    def make_node(self, *inputs: TensorLike) -> Apply:
        if len(inputs) < 2:
            raise TypeError(f"A node of {self} needs at least 2 inputs, not {len(inputs)}.")
        binary, operands = Elemwise(self.scalar_op), list(map(as_tensor_variable, inputs))
        if len(operands) == 2:
            return binary.make_node(*operands)
        first, *others = weak.adapted(operands)
        # No link of the chain may wrap or round in a dtype narrower than the result's.
        if (dtype := self.scalar_op.typing(first.dtype, *[x.dtype for x in others])[1]) != first.dtype:
            first = first.astype(dtype)
        return binary.make_node(functools.reduce(binary, others[:-1], first), others[-1])

    def __call__(self, *inputs: object, **options: Any) -> Any:
        return as_tensor_variable(inputs[0]) if len(inputs) == 1 else super().__call__(*inputs, **options)


def _unfinished(position: int, term: Tensor) -> Tensor:
    return term


def tangent_of(output: Tensor, terms: Sequence[Tensor]) -> Tensor:
    """The sum of `terms`, in the shape and dtype of `output`.

    It mentions `output` even where the shapes agree, so that no input of a linear Op counts as unused.
    """
    return output.fill(SCALAR_OPS["add"](*terms).astype(output.dtype))


def unconnected(*_: Tensor) -> Any:
    """The partial for an input that gives only its shape."""
    return disconnected_type()


def elemwise(
    name: str,
    typing: Typing,
    reference: Reference,
    element: Element | None,
    *partials: Partial | None,
    row: type[ScalarOp] = ScalarOp,
    op: type[Elemwise] = Elemwise,
) -> Elemwise:
    """Adds a row of the class `row` to the table, and returns its Op, which is of the class `op`."""
    SCALAR_OPS[name] = row(name, typing, reference, element, partials)
    return op(SCALAR_OPS[name])


def pad_rank(x: Tensor, ndim: int) -> Tensor:
    """`x` with leading broadcastable axes, up to `ndim` axes."""
    if x.ndim == ndim:
        return x
    if not isinstance(x, TensorConstant):
        return as_tensor_variable(x, ndim=ndim)
    padded = constant(x.data, ndim=ndim)
    padded.weak = x.weak
    return padded


def static_broadcast_shape(op: Op, variables: Sequence[Tensor]) -> list[int | None]:
    """The static shape to which operands with equally many axes broadcast. An error names `op`."""
    shape = []
    for axis, lengths in enumerate(zip(*[variable.type.shape for variable in variables])):
        known = set(lengths) - {1, None}
        if len(known) > 1:
            shapes = [x.type.shape for x in variables if x.type.shape[axis] in known]
            message = BROADCAST_ERROR.format(min(shapes, key=str), max(shapes, key=str), axis)
            raise as_conflict(ValueError(message + blame(op, current_origin())))
        shape.append(known.pop() if known else None if None in lengths else 1)
    return shape


def broadcast_shape(
    b: Builder, shapes: Sequence[ir.Shape], broadcastable: Sequence[Sequence[bool]]
) -> list[Expr]:
    """The common shape of operands of one rank. Requires the extents that do not broadcast to agree."""
    common = []
    for axis in range(len(shapes[0])):
        first, *others = [s for s, pattern in zip(shapes, broadcastable) if not pattern[axis]] or [shapes[0]]
        extent = first[axis]
        for other in others:
            extent = b.same(extent, other[axis], BROADCAST_ERROR, first, other, axis)
        common.append(extent)
    return common


def sum_broadcast(g: Tensor, x: Tensor) -> Tensor:
    """The gradient for `x`: the gradient `g` for the broadcast `x`, summed over the broadcast axes."""
    if not isinstance(g.type, TensorType):
        return g
    added = g.ndim - x.ndim
    pattern = (True,) * added + x.broadcastable
    axes = [axis for axis in range(g.ndim) if pattern[axis] and not g.broadcastable[axis]]
    return as_tensor_variable(g.sum(axes, keepdims=True) if axes else g, ndim=x.ndim)
