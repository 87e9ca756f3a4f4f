"""Ops that pass a tensor on, once they have checked something."""

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.base import PassThroughOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.reductions import reduce


class Check(PassThroughOp):
    """`Check(error, msg)(value, *conditions)` is `value`, but raises `error` if a scalar condition is 0."""

    __props__: tuple[str, ...] = ("error", "msg")

    def __init__(self, error: type[Exception], msg: str) -> None:
        self.error, self.msg = error, msg

    def make_node(self, value: TensorLike, *conditions: TensorLike) -> Apply:
        # Not typed by lowering: a condition that is known to fail may lie in a branch that never runs.
        value, *tests = (as_tensor_variable(x) for x in (value, *conditions))
        if any(test.ndim for test in tests):
            raise TypeError(f"Each condition of {self} must be a scalar. Reduce it with all() or any().")
        return Apply(self, [value, *tests], [value.type()])

    def lower(self, b: Builder, value: Array, *conditions: Array) -> Array:
        holds = b.map((), "bool", lambda: ir.all_of(ir.cast(test[()], "bool") for test in conditions))
        b.require(b.integer(holds) > 0, self.error, "{}", self.msg)
        return b.map(value.shape, value.dtype, lambda *i: value[i])

    def compute(self, value: np.ndarray, *conditions: np.ndarray) -> np.ndarray:
        if not all(conditions):
            raise self.error(self.msg)
        return value

    def __str__(self) -> str:
        return type(self).__name__


def checked(
    value: TensorLike, condition: TensorLike, message: str, error: type[Exception] = ValueError
) -> Tensor:
    """`value`, provided that `condition` holds for all elements."""
    return Check(error, message)(value, reduce.all(condition))


class Assert(Check):
    """`Assert(msg)(value, *conditions)` is `value`, but raises AssertionError if a scalar condition is 0."""

    __props__ = ("msg",)
    has_effects = True

    def __init__(self, msg: str = "Assert failed!") -> None:
        super().__init__(AssertionError, msg)


assert_op = Assert()
