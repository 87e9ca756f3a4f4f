"""The base of the built-in Ops."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable, as_list
from graphc.graph.dtypes import (
    Numbers,
    complex_dtypes,
    discrete_dtypes,
    float_dtypes,
    gradient_dtype,
    upcast,
    widened,
)
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.op import MethodNotDefined, Op, Storage
from graphc.graph.origin import at_users_line, blame, current_origin, extend_message
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.graph.tensor_type import TensorType
from graphc.ir import Array, Builder, Expr, polynomial
from graphc.ir.builder import FOLLOWED_SIZE
from graphc.ops import weak
from graphc.ops.convert import as_tensor_variable, is_complex


class NotScalarConstantError(Exception):
    """A variable's value is not known when the graph is built."""


class TensorOp(Op):
    """An Op that runs natively on every backend.

    A subclass writes three methods. `lower` says what each element is; the output's type, `infer_shape`,
    the checks and all generated code follow from it. `compute` is the independent NumPy reference.
    `gradients` is the derivative.
    """

    __props__: tuple[str, ...] = ()
    passes_zero_gradients = True
    #: The inputs whose elements reach the result. The others give only geometry, such as lengths or indices.
    data_inputs = slice(None)
    #: Whether the Op is linear in its data inputs taken together. Its `R_op` is then itself.
    is_linear = False
    #: Whether the Op runs on float16 operands as they are, as one that only moves elements can. Any other
    #: sees them only to find its types: it runs on float32, and its results are rounded once.
    keeps_float16 = False
    #: Whether its nodes may have complex operands. For any other, a call builds the graph in `ops.complex`.
    takes_complex = False

    def lower(self, b: Builder, *inputs: Any) -> Array | Sequence[Array]:
        """The result, or a list of them, as arrays made through `b`. It must not read `config`."""
        raise NotImplementedError

    def compute(self, *inputs: Any) -> ArrayLike | Sequence[ArrayLike]:
        """The result, or a list of them, from NumPy arrays. It may be a view of an input."""
        raise NotImplementedError

    def gradients(self, g: Any, output: Any, *inputs: Any) -> Sequence[Variable]:
        """The gradient for each data input, given `g` for `output`. Both are lists if there are several."""
        raise MethodNotDefined(f"{self} cannot be differentiated.")

    def make_node(self, *inputs: Any) -> Apply:
        variables = [as_tensor_variable(value) for value in inputs]
        variables[self.data_inputs] = weak.adapted(variables[self.data_inputs])
        try:
            results = Inference().lower(self, variables)
        except (ValueError, IndexError) as error:
            extend_message(error, blame(self, current_origin()))
            raise
        if any(array.dtype in complex_dtypes for array in results):
            raise no_complex_form(self)
        types = [TensorType(array.dtype, shape=[n.value for n in array.shape]) for array in results]
        return Apply(self, variables, [type() for type in types])

    @overload  # type: ignore[override]
    def __call__(self, *inputs: object, return_list: Literal[True], **options: object) -> list[Tensor]: ...
    @overload
    def __call__(self, *inputs: object, return_list: Literal[False] = False, **options: object) -> Tensor: ...
    @overload
    def __call__(self, *inputs: object, return_list: bool, **options: object) -> Tensor | list[Tensor]: ...
    def __call__(
        self, *inputs: object, return_list: bool = False, **options: object
    ) -> Tensor | list[Tensor]:
        """The result. An Op with several gives a list, which a type checker knows from `return_list`."""
        if not self.takes_complex and any(map(is_complex, inputs)):
            from graphc.ops.complex.forms import on_complex  # noqa: PLC0415  (it is written with Ops)

            results = on_complex(self, inputs)
            return results if return_list or len(results) != 1 else results[0]
        outputs = super().__call__(*inputs, return_list=return_list, **options)
        is_new = isinstance(outputs, Tensor) and outputs.owner.op == self
        if is_new and any(x.weak is not None for x in outputs.owner.inputs):
            outputs.weak = self.weak_numbers(outputs.owner)
        return outputs

    def __getstate__(self) -> dict[str, object]:
        # An instance such as `tensor.exp` has a docstring of its own, which is no part of what it computes.
        return {name: value for name, value in vars(self).items() if name != "__doc__"}

    def weak_numbers(self, node: Apply) -> Numbers | None:
        """The `weak` attribute for the only output of a node that has a weak input: see `ops.weak`."""
        operands, dtype = node.inputs[self.data_inputs], node.outputs[0].dtype
        if not weak.gives_weak(operands) or dtype != upcast(*[x.dtype for x in operands]):
            return None
        may_overflow = not self.keeps_float16 and dtype not in float_dtypes
        return weak.UNBOUNDED if may_overflow else weak.joined_numbers(operands)

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: Storage) -> None:
        # Lowering with every extent known makes the checks, with the messages of the other backends.
        b = Builder()
        b.broadcastable = [variable.broadcastable for variable in node.inputs]
        self.lower(b, *map(b.literal, inputs))
        with np.errstate(all="ignore"):
            computed: Any = self.compute(*(inputs if self.keeps_float16 else map(widened, inputs)))
            results = [computed] if len(node.outputs) == 1 else computed
            for cell, output, value in zip(output_storage, node.outputs, results, strict=True):
                cell[0] = np.asarray(value, output.dtype)

    def infer_shape(self, *arguments: Any) -> Any:
        from graphc.ops.infer_shape import infer_shape  # noqa: PLC0415  (it is written with Ops)

        return infer_shape(*arguments[-2:])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        positions = range(len(node.inputs))
        return [[position in positions[self.data_inputs]] * len(node.outputs) for position in positions]

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> Sequence[Variable]:
        g, output = (output_grads[0], outputs[0]) if len(outputs) == 1 else (output_grads, outputs)
        found = [disconnected_type() for _ in inputs]
        found[self.data_inputs] = self.gradients(g, output, *inputs)
        return found

    def R_op(
        self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]
    ) -> Sequence[Variable | None]:
        if not self.is_linear:
            return super().R_op(inputs, eval_points)
        operands = list(inputs)
        for position in range(len(inputs))[self.data_inputs]:
            operands[position] = tangent_or_zero(inputs[position], eval_points[position])
        return self.make_node(*operands).outputs


class MovementOp(TensorOp):
    """An Op that only moves the elements of its first input. The other inputs say where they go."""

    data_inputs = slice(1)
    is_linear = True
    keeps_float16 = True


class PassThroughOp(TensorOp):
    """An Op whose result is its first input. Its `lower` checks something about the other inputs."""

    data_inputs = slice(1)
    is_linear = True

    def compute(self, x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return x

    def gradients(self, g: Tensor, output: Tensor, *_: Tensor) -> list[Tensor]:
        return [g]


def no_complex_form(op: Op) -> TypeError:
    """The error for an Op that does not work on complex numbers."""
    return TypeError(
        f"{op} is not supported for complex numbers. Apply it to their real part, their imaginary part or "
        f"their magnitude.{at_users_line()}"
    )


def zero_gradient(x: Tensor) -> Tensor:
    """Zeros shaped like `x`, in the dtype of its gradient. Differentiation keeps them symbolic."""
    return x.zeros_like(gradient_dtype(x.dtype))


def tangent_or_zero(x: Tensor, eval_point: Tensor | None) -> Tensor:
    """The change of the input `x` of an `R_op`, with zeros where None stands for no change."""
    return zero_gradient(x) if eval_point is None else eval_point


def lower_node(b: Builder, op: TensorOp, inputs: Sequence[Tensor], arrays: Sequence[Array]) -> list[Array]:
    """The results of `op` on `arrays`, which stand for the variables `inputs`."""
    if not op.takes_complex and any(map(is_complex, inputs)):
        raise no_complex_form(op)
    b.broadcastable = [getattr(variable, "broadcastable", ()) for variable in inputs]
    return as_list(op.lower(b, *arrays))


class Inference(Builder):
    """Lowers one node for its shapes, looking back through the integer arithmetic that feeds it."""

    DEPTH = 10

    def __init__(self, checks: bool = True) -> None:
        super().__init__()
        self.checks = checks
        self.arrays: dict[Tensor, Array] = {}
        #: The variable and axis whose extent each symbol is.
        self.extents: dict[Expr, tuple[Tensor, int]] = {}

    def lower(self, op: TensorOp, inputs: Sequence[Tensor], depth: int = DEPTH) -> list[Array]:
        """The results of `op` on these variables."""
        return lower_node(self, op, inputs, [self.describe(variable, depth) for variable in inputs])

    def require(self, condition: Expr, error: type[Exception], message: str, *details: object) -> None:
        if self.checks:
            super().require(condition, error, message, *details)

    def running_sums(self, extents: Sequence[Expr]) -> list[Expr]:
        # Of a long list, only the last sum can become a shape.
        return [*super().running_sums(extents)[:-1], polynomial.total(extents)]

    def _abbreviated(self, total: Expr) -> Expr:
        return self.symbol(signed=True)

    def graph(self, fgraph: FunctionGraph, inputs: Sequence[Array]) -> list[Array]:
        arrays = dict(zip(fgraph.inputs, inputs))
        self.follow(fgraph.toposort(), arrays)
        return [arrays.get(output) or self.declare(output) for output in fgraph.outputs]

    def follow(self, nodes: Sequence[Apply], arrays: dict[Tensor, Array]) -> None:
        """Adds to `arrays`, which has those of the inputs, the arrays of all that `nodes` compute."""
        for node in nodes:
            if isinstance(node.op, TensorOp):
                operands = [arrays.get(x) or self.declare(x) for x in node.inputs]
                arrays.update(zip(node.outputs, lower_node(self, node.op, node.inputs, operands)))
            else:
                arrays.update(zip(node.outputs, map(self.declare, node.outputs)))

    def describe(self, variable: Tensor, depth: int = DEPTH) -> Array:
        """The array that stands for `variable`."""
        if variable not in self.arrays:
            node = variable.owner
            if isinstance(variable, TensorConstant):
                array = self.literal(variable.data)
            elif depth and node is not None and isinstance(node.op, TensorOp) and may_be_shape(variable):
                array = self.lower(node.op, node.inputs, depth - 1)[variable.index]
            else:
                array = self.declare(variable)
                self.extents.update({extent: (variable, axis) for axis, extent in enumerate(array.shape)})
            self.arrays[variable] = array
        return self.arrays[variable]


def may_be_shape(variable: Variable) -> bool:
    """Whether a variable is a few integers, as a length or a shape is."""
    if not isinstance(variable, Tensor):
        return False
    is_small = variable.ndim == 0 or (variable.ndim == 1 and variable.type.shape[0] in range(FOLLOWED_SIZE))
    return is_small and variable.dtype in discrete_dtypes


def static_elements(variable: TensorLike) -> list[int | None] | None:
    """The elements of a small integer tensor, with None for those that are not known yet."""
    elements = Inference().describe(as_tensor_variable(variable)).elements
    return None if elements is None else [element.value for element in elements]
