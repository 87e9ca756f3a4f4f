"""`ifelse`: a choice between values, of which only the chosen are computed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Type, Variable, as_list, shaped_like
from graphc.graph.dtypes import upcast
from graphc.graph.gradient_types import is_disconnected, is_null
from graphc.graph.op import Storage
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ir import Array, Builder
from graphc.ops import weak
from graphc.ops.base import TensorOp, tangent_or_zero, zero_gradient
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.shapes.create import uniform_value, zeros
from graphc.ops.shapes.shape import StaticShape, with_static_shape

#: A side of `ifelse` that is one tensor, and one that is a list, a tuple or another kind of variable.
_Single = Tensor | float | np.ndarray | np.generic
_Branch = TypeVar("_Branch", bound=Variable | Sequence[object])


def choose(b: Builder, condition: Array, *sides: Callable[[], list[Array]]) -> list[Array]:
    """Lowers the first of two sides if `condition` is true, and else the second."""
    is_true = b.integer(b.map((), "bool", lambda: condition[()])) > 0
    return b.branch(is_true, *sides) if is_true.value is None else sides[not is_true.value]()


class IfElse(TensorOp):
    """`IfElse(n)(condition, *if_true, *if_false)` gives one of the two lists of `n` values.

    In a graph both lists are ordinary inputs. Compiling moves what only one of them needs into a branch.
    `as_view`, `gpu` and `name` have no effect.
    """

    __props__ = ("n_outs",)
    data_inputs = slice(1, None)
    keeps_float16 = takes_complex = True

    def __init__(
        self, n_outs: int, as_view: bool = False, gpu: bool = False, name: str | None = None
    ) -> None:
        self.n_outs = n_outs

    def make_node(self, condition: TensorLike, *values: object) -> Apply:
        condition = as_tensor_variable(condition)
        if condition.ndim != 0:
            raise TypeError(f"The condition of ifelse must be a scalar, not a {condition.type}. Use switch.")
        variables = [x if isinstance(x, Variable) else as_tensor_variable(x) for x in values]
        pairs = list(map(_in_one_dtype, variables[: self.n_outs], variables[self.n_outs :]))
        variables = [pair[side] for side in (0, 1) for pair in pairs]
        types = list(map(_common_type, variables[: self.n_outs], variables[self.n_outs :]))
        converted = [type.filter_variable(x) for type, x in zip(types * 2, variables, strict=True)]
        return Apply(self, [condition, *converted], [type() for type in types])

    def lower(self, b: Builder, condition: Array, *values: Array) -> list[Array]:
        return choose(b, condition, lambda: list(values[: self.n_outs]), lambda: list(values[self.n_outs :]))

    def perform(self, node: Apply, inputs: Sequence[object], output_storage: Storage) -> None:
        for cell, value in zip(output_storage, inputs[1:] if inputs[0] else inputs[1 + self.n_outs :]):
            cell[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        # The condition moves the result, in steps: its gradient is zero, not disconnected.
        outputs = range(self.n_outs)
        return [[True] * self.n_outs] + [[i == j for j in outputs] for i in outputs] * 2

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> list[Variable]:
        condition, *values = inputs
        sides = [True] * self.n_outs + [False] * self.n_outs
        terms = zip(list(map(_loosened, output_grads, outputs)) * 2, sides, values)
        return [zero_gradient(condition), *[guarded(g, condition, holds, x) for g, holds, x in terms]]

    def R_op(
        self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]
    ) -> Sequence[Variable | None]:
        if not all(isinstance(x, Tensor) for x in inputs):
            return super().R_op(inputs, eval_points)
        points = list(map(tangent_or_zero, inputs[1:], eval_points[1:]))
        dtypes = [np.result_type(a.dtype, b.dtype) for a, b in zip(points, points[self.n_outs :])]
        return self.make_node(inputs[0], *map(cast, points, dtypes * 2)).outputs


def _loosened(gradient: Variable, output: Variable) -> Variable:
    """`gradient` with the static shape of `output`. Its own may fit the side that is taken, but no other."""
    if not (isinstance(gradient, Tensor) and isinstance(output, Tensor)) or uniform_value(gradient) == 0:
        return gradient
    # A constant shows its shape whatever its type is.
    if isinstance(gradient, TensorConstant) and None in output.type.shape:
        return StaticShape(output.type.shape)(gradient)
    return with_static_shape(gradient, output.type.shape)


def _in_one_dtype(*sides: Variable) -> Sequence[Variable]:
    """The two sides, of which a weak one takes the other's dtype."""
    if not all(isinstance(x, Tensor) for x in sides):
        return sides
    tensors = weak.adapted([x for x in sides if isinstance(x, Tensor)])
    dtype = upcast(*[x.dtype for x in tensors])
    return [x if x.weak is None or x.dtype == dtype else cast(x, dtype) for x in tensors]


def _common_type(a: Variable, b: Variable) -> Type:
    if isinstance(a, Tensor) and isinstance(b, Tensor) and (a.dtype, a.ndim) == (b.dtype, b.ndim):
        return a.type.clone(shape=[m if m == n else None for m, n in zip(a.type.shape, b.type.shape)])
    if a.type != b.type:
        raise TypeError(
            f"The sides of ifelse must have one dtype and rank, not {a.type} and {b.type}. Cast one."
        )
    return a.type


@overload
def ifelse(
    condition: TensorLike, then_branch: _Single, else_branch: _Single, name: str | None = None
) -> Tensor: ...
@overload
def ifelse(
    condition: TensorLike, then_branch: _Branch, else_branch: object, name: str | None = None
) -> _Branch: ...
def ifelse(
    condition: TensorLike, then_branch: object, else_branch: object, name: str | None = None
) -> object:
    """`then_branch` if the scalar `condition` is true, else `else_branch`. Each is a variable or a list.

    Only the chosen side is computed, in gradients too. `name` has no effect.
    """
    if_true, if_false = as_list(then_branch), as_list(else_branch)
    if len(if_true) != len(if_false):
        raise ValueError(f"The sides of ifelse have {len(if_true)} and {len(if_false)} values.")
    node = IfElse(len(if_true)).make_node(condition, *if_true, *if_false)
    for output, *sides in zip(node.outputs, *sides_of(node)):
        if all(x.weak is not None for x in sides):
            output.weak = weak.joined_numbers(sides)
    return shaped_like(then_branch, node.outputs)


def guarded(gradient: Any, condition: Tensor, holds: bool, variable: Any) -> Any:
    """`gradient` if the truth of `condition` is `holds`, and otherwise zeros shaped like `variable`."""
    if is_disconnected(gradient) or is_null(gradient) or uniform_value(gradient) == 0:
        return gradient
    if isinstance(variable, Tensor):
        nothing = variable.zeros_like(gradient.dtype)
    elif isinstance(gradient, Tensor):
        # A sparse matrix may have a dense gradient.
        nothing = zeros(variable.shape, gradient.dtype)
    else:
        nothing = variable.zeros_like()
    return ifelse(condition, gradient, nothing) if holds else ifelse(condition, nothing, gradient)


def unguarded(gradient: Variable) -> tuple[Tensor, Tensor, bool] | None:
    """The first three arguments of the call of `guarded` that would give `gradient`, if there is one."""
    if gradient.owner is None or gradient.owner.op != IfElse(1) or not isinstance(gradient, Tensor):
        return None
    condition, if_true, if_false = gradient.owner.inputs
    if uniform_value(if_false) == 0:
        return if_true, condition, True
    return (if_false, condition, False) if uniform_value(if_true) == 0 else None


def sides_of(node: Apply) -> tuple[list[Tensor], list[Tensor]]:
    """The two lists of values of an `IfElse` node."""
    return node.inputs[1 : 1 + node.nout], node.inputs[1 + node.nout :]


def certain_nodes(nodes: Sequence[Apply], outputs: Sequence[Variable]) -> set[Apply]:
    """Those of the sorted `nodes` behind `outputs` that run whichever way the conditions fall."""
    if not any(isinstance(node.op, IfElse) for node in nodes):
        return set(nodes)
    # For each node, one bit for each node that is sure to run if it does.
    needs: dict[Apply | None, int] = {None: 0}

    def needed_by(variables: Sequence[Variable]) -> int:
        return functools.reduce(operator.or_, [needs[variable.owner] for variable in variables], 0)

    for position, node in enumerate(nodes):
        if isinstance(node.op, IfElse):
            if_true, if_false = map(needed_by, sides_of(node))
            needs[node] = 1 << position | needed_by(node.inputs[:1]) | (if_true & if_false)
        else:
            needs[node] = 1 << position | needed_by(node.inputs)
    certain = needed_by(outputs)
    return {node for position, node in enumerate(nodes) if certain >> position & 1}
