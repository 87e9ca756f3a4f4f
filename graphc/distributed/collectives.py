"""Ops that all ranks run together.

Derivatives are those of the sum of all ranks' costs. So each Op's gradient is its transpose across the ranks.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from graphc.distributed.world import MPI, agree, communicator, rank, require_rank, size
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply
from graphc.graph.dtypes import float_dtypes, widened
from graphc.graph.op import Op, Storage
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.ops.base import zero_gradient
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast, eq

#: MPI before version 4 counts elements in 32 bits.
MAX_COUNT = 2**31 - 1

_Tensors = Sequence[Tensor]
#: The length of an axis: a number, a scalar, or None in a type that leaves it free.
_Length = TypeVar("_Length")
#: For each node, the memory of earlier results that are no longer in use.
_idle: weakref.WeakKeyDictionary[Apply, list[bytearray]] = weakref.WeakKeyDictionary()


def _recycled(node: Apply, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """An array for a result. Fresh pages would cost several times as much as the exchange itself."""
    idle, size = _idle.setdefault(node, []), math.prod(shape) * dtype.itemsize
    memory = idle.pop() if idle else bytearray()
    memory = memory if len(memory) == size else bytearray(size)
    # Every view of the result holds this array.
    owner = np.frombuffer(memory, dtype)
    weakref.finalize(owner, idle.append, memory)
    return owner.reshape(shape)


class Collective(Op):
    """An Op of one tensor. A subclass writes `exchange`, and `transposed` if it is linear."""

    __props__: tuple[str, ...] = ()
    has_effects = True

    def make_node(self, x: TensorLike) -> Apply:
        x = as_tensor_variable(x)
        return Apply(self, [x], [TensorType(x.dtype, shape=self.result_shape(x.type.shape))()])

    def result_shape(self, shape: Sequence[_Length]) -> Sequence[_Length | int]:
        """The result's shape, from the operand's."""
        return shape

    def exchange(self, x: np.ndarray, result: np.ndarray) -> None:
        """Fills `result`, when there are several ranks."""
        raise NotImplementedError

    def transposed(self) -> Collective:
        """The Op that gives the gradient."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: Storage) -> None:
        # MPI has no float16.
        x = np.asarray(widened(inputs[0]), order="C")
        result = _recycled(node, self.result_shape(x.shape), x.dtype)
        if MPI:
            agree(f"{self} of {inputs[0].dtype} {x.shape}")
            self._exchange_in_parts(x, result)
        else:
            result[...] = x.reshape(result.shape)
        output_storage[0][0] = result.astype(inputs[0].dtype, copy=False)

    def _exchange_in_parts(self, x: np.ndarray, result: np.ndarray) -> None:
        # A side that is longer than this has a row for each rank.
        length, step = min(x.size, result.size), MAX_COUNT // size()
        if length <= step:
            return self.exchange(x, result)
        sent, received = x.reshape(-1, length), result.reshape(-1, length)
        for start in range(0, length, step):
            columns = np.s_[:, start : start + step]
            self.exchange(
                np.ascontiguousarray(sent[columns]), part := np.ascontiguousarray(received[columns])
            )
            received[columns] = part

    def infer_shape(self, *arguments: Any) -> list[tuple[Tensor | int, ...]]:
        (shape,) = arguments[-1]
        return [tuple(self.result_shape(shape))]

    def L_op(self, inputs: _Tensors, outputs: _Tensors, output_grads: _Tensors) -> list[Tensor]:
        return [self.transposed()(output_grads[0])]

    def R_op(self, inputs: _Tensors, eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        return [self(zero_gradient(inputs[0]) if eval_points[0] is None else eval_points[0])]


class AllReduce(Collective):
    """The "sum", "max" or "min" over the ranks, on each of them."""

    __props__ = ("combiner",)

    def __init__(self, combiner: str) -> None:
        self.combiner = combiner

    def exchange(self, x: np.ndarray, result: np.ndarray) -> None:
        if self.combiner == "sum":
            return communicator.Allreduce(x, result, MPI.SUM)
        # MPI's own MAX and MIN may drop a NaN.
        communicator.Allgather(x, gathered := np.empty((size(), *x.shape), x.dtype))
        result[...] = getattr(gathered, self.combiner)(axis=0)

    def L_op(self, inputs: _Tensors, outputs: _Tensors, output_grads: _Tensors) -> list[Tensor]:
        total = AllReduce("sum")(output_grads[0])
        return [total if self.combiner == "sum" else total * eq(inputs[0], outputs[0])]

    def R_op(self, inputs: _Tensors, eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        if self.combiner == "sum" or eval_points[0] is None:
            return super().R_op(inputs, eval_points)
        return [AllReduce("sum")(eval_points[0] * eq(inputs[0], self(inputs[0])))]


class _Rooted(Collective):
    """A collective in which one rank, the root, sends or receives."""

    __props__ = ("root",)

    def __init__(self, root: int) -> None:
        require_rank(root)
        self.root = root


class Broadcast(_Rooted):
    """The root's value, on each rank."""

    def exchange(self, x: np.ndarray, result: np.ndarray) -> None:
        result[...] = x
        communicator.Bcast(result, self.root)

    def transposed(self) -> Collective:
        return SumAtRoot(self.root)


class SumAtRoot(_Rooted):
    """The sum over the ranks on the root, and zeros on the others."""

    def exchange(self, x: np.ndarray, result: np.ndarray) -> None:
        result[...] = 0
        communicator.Reduce(x, result if rank() == self.root else None, MPI.SUM, self.root)

    def transposed(self) -> Collective:
        return Broadcast(self.root)


class AllGather(Collective):
    """All ranks' values along a new first axis, on each rank."""

    def make_node(self, x: TensorLike) -> Apply:
        x = as_tensor_variable(x)
        # The number of ranks is no part of the type, so that one rank does not make the axis broadcast.
        return Apply(self, [x], [TensorType(x.dtype, shape=(None, *x.type.shape))()])

    def result_shape(self, shape: Sequence[_Length]) -> Sequence[_Length | int]:
        return size(), *shape

    def exchange(self, x: np.ndarray, result: np.ndarray) -> None:
        communicator.Allgather(x, result)

    def transposed(self) -> Collective:
        return SumAndScatter()


class SumAndScatter(Collective):
    """On rank `r`, the sum over the ranks of their `x[r]`."""

    def result_shape(self, shape: Sequence[_Length]) -> Sequence[_Length | int]:
        return shape[1:]

    def exchange(self, x: np.ndarray, result: np.ndarray) -> None:
        communicator.Reduce_scatter_block(x, result, MPI.SUM)

    def transposed(self) -> Collective:
        return AllGather()


def all_reduce(x: TensorLike, op: str = "sum") -> Tensor:
    """Combines `x` over the ranks, elementwise. Each rank gets the result.

    Parameters
    ----------
    op
        "sum", "mean", "max" or "min".

    Notes
    -----
    As with `x.sum()` and `x.mean()`, narrow integers add up in 64 bits, and their mean is a float64.
    """
    if op not in ("sum", "mean", "max", "min"):
        raise ValueError(f"all_reduce takes 'sum', 'mean', 'max' or 'min', not {op!r}.")
    x = as_tensor_variable(x)
    if op in ("max", "min"):
        return AllReduce(op)(x)
    if op == "mean":
        wide = cast(x, "float32" if x.dtype in ("float16", "float32") else "float64")
        mean = AllReduce("sum")(wide) / np.asarray(size(), wide.dtype)
        return cast(mean, x.dtype) if x.dtype in float_dtypes else mean
    if x.dtype not in float_dtypes:
        x = cast(x, "uint64" if x.dtype.startswith("uint") else "int64")
    return AllReduce("sum")(x)


def broadcast(x: TensorLike, root: int = 0) -> Tensor:
    """The value that `x` has on the rank `root`. It must have the same shape on all ranks."""
    return Broadcast(root)(x)


def all_gather(x: TensorLike) -> Tensor:
    """The values that `x` has on the ranks, stacked along a new first axis. They must have one shape."""
    return AllGather()(x)
