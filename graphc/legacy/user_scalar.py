"""Scalar operations that users write in Python, and the Op that applies one to each element."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.basic import Apply, Variable, as_list
from graphc.graph.dtypes import float_dtypes, upcast, upcast_to_float
from graphc.graph.op import MethodNotDefined, Op, Storage
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.ir import Array, Builder
from graphc.ops.base import zero_gradient
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import fill
from graphc.ops.elemwise.op import broadcast_shape, pad_rank, static_broadcast_shape, sum_broadcast

#: The name of a function of whole arrays, and its numbers of inputs and of outputs.
UfuncSpec = tuple[str, int, int]
_TypeRule = Callable[..., Sequence[TensorType]]


def Scalar(dtype: DTypeLike) -> TensorType:
    """The type of one number. graphc has no scalars but tensors of rank 0."""
    return TensorType(dtype, ())


# Each of these gives the types of an operation's results from those of its operands.


def upcast_out(*types: TensorType) -> list[TensorType]:
    """The smallest type that holds every operand."""
    return [Scalar(upcast(*[type.dtype for type in types]))]


def upgrade_to_float(*types: TensorType) -> list[TensorType]:
    """The smallest floating type that holds every operand."""
    return [Scalar(upcast_to_float(*[type.dtype for type in types]))]


def same_out(type: TensorType) -> list[TensorType]:
    """The type of the one operand."""
    return [type]


def float_out(*types: TensorType) -> list[TensorType]:
    """Always float64."""
    return [Scalar("float64")]


def int_out(*types: TensorType) -> list[TensorType]:
    """Always int64."""
    return [Scalar("int64")]


class specific_out:
    """Always the given types."""

    def __init__(self, *spec: Any) -> None:
        self.spec = spec

    def __call__(self, *types: TensorType) -> list[TensorType]:
        return list(self.spec)


class transfer_type(specific_out):
    """For each result, the type of the operand at a given position. None is `upcast_out`."""

    def __call__(self, *types: TensorType) -> list[TensorType]:
        chosen = [types[entry] if isinstance(entry, int) else entry for entry in self.spec]
        return [upcast_out(*types)[0] if type is None else type for type in chosen]


class ScalarOp:
    """A function of `nin` numbers. `Elemwise` of it works on tensors, and so does calling it.

    A subclass defines `impl`, which takes numbers, and may define `grad` or `L_op`. Those two get whole
    tensors, and build their results from elementwise operations. `nfunc_spec = (name, nin, nout)` names a
    function of whole arrays, such as "scipy.special.i0e", to run in the place of `impl`.
    """

    nin, nout = -1, 1
    name: str | None = None
    nfunc_spec: UfuncSpec | None = None
    output_types_preference: _TypeRule | None = None

    def __init__(self, output_types_preference: _TypeRule | None = None, name: str | None = None) -> None:
        self.name = name
        if output_types_preference is not None:
            self.output_types_preference = output_types_preference

    def output_types(self, types: Sequence[TensorType]) -> list[TensorType]:
        """The results' types, from the operands'."""
        if self.output_types_preference is None:
            raise MethodNotDefined(f"{self} needs an output_types_preference, such as upgrade_to_float.")
        return list(self.output_types_preference(*types))

    def impl(self, *inputs: Any) -> Any:
        """The result for these numbers, or a tuple of `nout` results."""
        hint = " graphc does not run an Op's own C code." if hasattr(self, "c_code") else ""
        raise MethodNotDefined(f"{self} cannot run: it must define impl.{hint}")

    def grad(self, inputs: Sequence[Tensor], output_gradients: Sequence[Tensor]) -> Sequence[Variable]:
        """The gradient for each input."""
        raise MethodNotDefined(f"{self} cannot be differentiated: it must define grad or L_op.")

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_gradients: Sequence[Tensor]
    ) -> Sequence[Variable]:
        """The same as `grad`, for a rule that also uses the outputs."""
        return self.grad(inputs, output_gradients)

    def elemwise(self, name: str | None = None, nfunc_spec: UfuncSpec | None = None) -> Callable[..., Any]:
        """What `Elemwise(self)` gives."""
        return PythonElemwise(self, name, nfunc_spec)

    def __call__(self, *inputs: TensorLike, **options: Any) -> Any:
        return self.elemwise()(*inputs, **options)

    def _key(self) -> object:
        if hasattr(self, "__props__"):
            return tuple(getattr(self, name) for name in self.__props__)
        # Instances whose attributes differ may compute different things, so they must not be merged.
        return {name: id(value) for name, value in vars(self).items() if name != "name"}

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return self.name or type(self).__name__


class UnaryScalarOp(ScalarOp):
    """A function of one number."""

    nin = 1


class BinaryScalarOp(ScalarOp):
    """A function of two numbers."""

    nin = 2


class PythonElemwise(Op):
    """Calls a user's `ScalarOp` for each element of its broadcast inputs."""

    __props__ = ("scalar_op",)
    is_elementwise = True

    def __init__(
        self, scalar_op: ScalarOp, name: str | None = None, nfunc_spec: UfuncSpec | None = None
    ) -> None:
        self.scalar_op, self.name, self.nfunc_spec = scalar_op, name, nfunc_spec or scalar_op.nfunc_spec

    def __hash__(self) -> int:
        # A subclass that defines `__eq__` alone has no hash.
        return hash(type(self.scalar_op))

    def make_node(self, *inputs: TensorLike) -> Apply:
        if self.scalar_op.nin not in (-1, len(inputs)):
            raise TypeError(f"{self} takes {self.scalar_op.nin} inputs, not {len(inputs)}.")
        variables = list(map(as_tensor_variable, inputs))
        variables = [pad_rank(x, max(x.ndim for x in variables)) for x in variables]
        shape = static_broadcast_shape(self, variables)
        return Apply(self, variables, [TensorType(dtype, shape=shape)() for dtype in self._dtypes(variables)])

    def _dtypes(self, variables: Sequence[Tensor]) -> list[str]:
        scalars = [Scalar(x.dtype) for x in variables]
        if make_node := getattr(self.scalar_op, "make_node", None):
            return [output.dtype for output in make_node(*[type() for type in scalars]).outputs]
        return [type.dtype for type in self.scalar_op.output_types(scalars)]

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: Storage) -> None:
        # This raises the same error for shapes that do not agree as a built-in Op does.
        shapes = [Array(x.shape, "").shape for x in inputs]
        broadcast_shape(Builder(), shapes, [x.broadcastable for x in node.inputs])
        with np.errstate(all="ignore"):
            results = self._on_arrays(*inputs)
        for cell, output, result in zip(output_storage, node.outputs, results, strict=True):
            cell[0] = np.asarray(result).astype(output.dtype)

    def _on_arrays(self, *arrays: np.ndarray) -> list[np.ndarray]:
        if self.nfunc_spec is not None and self.nfunc_spec[1] == len(arrays):
            name = self.nfunc_spec[0]
            return as_list(pkgutil.resolve_name(name if "." in name else f"numpy.{name}")(*arrays))
        # NumPy's scalars, unlike Python's, give inf for a division by 0, and have a dtype.
        elements = np.broadcast(*arrays)
        results = np.array([self.scalar_op.impl(*numbers) for numbers in elements], object)
        columns = results.reshape(elements.size, self.scalar_op.nout).T
        return [column.reshape(elements.shape) for column in columns]

    def infer_shape(self, *arguments: Any) -> list[tuple[IntLike, ...]]:
        node, shapes = arguments[-2:]
        # Each length is that of the first input that does not broadcast along the axis.
        lengths = [
            next((s[axis] for s, x in zip(shapes, node.inputs) if not x.broadcastable[axis]), shapes[0][axis])
            for axis in range(node.inputs[0].ndim)
        ]
        return [tuple(lengths)] * len(node.outputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return getattr(self.scalar_op, "connection_pattern", super().connection_pattern)(node)

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> Sequence[Variable]:
        if not any(output.dtype in float_dtypes for output in outputs):
            return list(map(zero_gradient, inputs))
        terms = self.scalar_op.L_op(inputs, outputs, output_grads)
        if not isinstance(terms, list | tuple) or len(terms) != len(inputs):
            raise ValueError(f"grad of {self.scalar_op} must return a list of {len(inputs)} gradients.")
        return [
            sum_broadcast(fill(outputs[0], term), x) if isinstance(term.type, TensorType) else term
            for term, x in zip(terms, inputs)
        ]

    def __str__(self) -> str:
        return self.name or f"Elemwise{{{self.scalar_op}}}"
