"""`ifelse`: a choice between values, of which only the chosen are computed."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphc.graph.basic import Apply, Variable, as_list, shaped_like
from graphc.graph.gradient_types import disconnected_type
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.convert import as_tensor_variable
from graphc.ops.create import uniform_value
from graphc.ops.math import cast

#: A condition, and whether it must hold or fail.
Guard = tuple[Any, bool]


def choose(b: Builder, condition: Array, *sides: Callable[[], list[Array]]) -> list[Array]:
    """Lowers the first of two sides if `condition` is true, and else the second."""
    is_true = b.integer(b.map((), "bool", lambda: condition[()])) > 0
    return b.branch(is_true, *sides) if is_true.value is None else sides[not is_true.value]()


class IfElse(TensorOp):
    """`IfElse(n)(condition, *if_true, *if_false)` gives one of the two lists of `n` values.

    In a graph both lists are ordinary inputs. Compiling moves what only one of them needs into a branch.
    """

    __props__ = ("n_outs",)
    data_inputs = slice(1, None)

    def __init__(self, n_outs: int) -> None:
        self.n_outs = n_outs

    def make_node(self, condition: Any, *values: Any) -> Apply:
        condition = as_tensor_variable(condition)
        if condition.ndim != 0:
            raise TypeError(f"The condition of ifelse must be a scalar, not a {condition.type}. Use switch.")
        variables = [x if isinstance(x, Variable) else as_tensor_variable(x) for x in values]
        types = list(map(_common_type, variables[: self.n_outs], variables[self.n_outs :]))
        converted = [type.filter_variable(x) for type, x in zip(types * 2, variables, strict=True)]
        return Apply(self, [condition, *converted], [type() for type in types])

    def lower(self, b: Builder, condition: Array, *values: Array) -> list[Array]:
        return choose(b, condition, lambda: list(values[: self.n_outs]), lambda: list(values[self.n_outs :]))

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        for cell, value in zip(output_storage, inputs[1:] if inputs[0] else inputs[1 + self.n_outs :]):
            cell[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        outputs = range(self.n_outs)
        return [[False] * self.n_outs] + [[i == j for j in outputs] for i in outputs] * 2

    def L_op(self, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]) -> list[Any]:
        guards = [(inputs[0], True)] * self.n_outs + [(inputs[0], False)] * self.n_outs
        terms = zip(list(output_grads) * 2, guards, inputs[1:])
        return [
            disconnected_type(),
            *[guarded(g, guard, x) if isinstance(g, Tensor) else g for g, guard, x in terms],
        ]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        points = [point or zero_gradient(x) for point, x in zip(eval_points[1:], inputs[1:])]
        dtypes = [np.result_type(a.dtype, b.dtype) for a, b in zip(points, points[self.n_outs :])]
        return self.make_node(inputs[0], *map(cast, points, dtypes * 2)).outputs


def _common_type(a: Any, b: Any) -> Any:
    if isinstance(a, Tensor) and isinstance(b, Tensor) and (a.dtype, a.ndim) == (b.dtype, b.ndim):
        return a.type.clone(shape=[m if m == n else None for m, n in zip(a.type.shape, b.type.shape)])
    if a.type != b.type:
        raise TypeError(
            f"The sides of ifelse must have one dtype and rank, not {a.type} and {b.type}. Cast one."
        )
    return a.type


def ifelse(condition: Any, then_branch: Any, else_branch: Any, name: str | None = None) -> Any:
    """`then_branch` if the scalar `condition` is true, else `else_branch`. Each is a variable or a list.

    Only the chosen side is computed, in gradients too. `name` has no effect.
    """
    if_true, if_false = as_list(then_branch), as_list(else_branch)
    if len(if_true) != len(if_false):
        raise ValueError(f"The sides of ifelse have {len(if_true)} and {len(if_false)} values.")
    return shaped_like(then_branch, IfElse(len(if_true)).make_node(condition, *if_true, *if_false).outputs)


def guarded(gradient: Any, guard: Guard, variable: Any) -> Any:
    """`gradient` under `guard`, and otherwise zeros shaped like `variable`."""
    sides = [gradient, variable.zeros_like(gradient.dtype)]
    return ifelse(guard[0], *(sides if guard[1] else sides[::-1]))


def without_guards(gradient: Any, most: int = -1) -> tuple[tuple[Guard, ...], Any]:
    """Undoes `guarded`, `most` times if given: the guards, the outermost first, and what they let through."""
    guards: list[Guard] = []
    while len(guards) != most and gradient.owner is not None and gradient.owner.op == IfElse(1):
        condition, if_true, if_false = gradient.owner.inputs
        if uniform_value(if_true) != 0 and uniform_value(if_false) != 0:
            break
        holds = bool(uniform_value(if_false) == 0)
        guards.append((condition, holds))
        gradient = if_true if holds else if_false
    return tuple(guards), gradient


def sides_of(node: Apply) -> tuple[list[Any], list[Any]]:
    """The two lists of values of an `IfElse` node."""
    return node.inputs[1 : 1 + node.op.n_outs], node.inputs[1 + node.op.n_outs :]


def certain_nodes(nodes: Sequence[Apply], outputs: Sequence[Any]) -> set[Apply]:
    """Those of the sorted `nodes` behind `outputs` that run whichever way the conditions fall."""
    if not any(isinstance(node.op, IfElse) for node in nodes):
        return set(nodes)
    # For each node, one bit for each node that is sure to run if it does.
    needs: dict[Any, int] = {None: 0}

    def needed_by(variables: Sequence[Any]) -> int:
        return functools.reduce(operator.or_, [needs[variable.owner] for variable in variables], 0)

    for position, node in enumerate(nodes):
        if isinstance(node.op, IfElse):
            if_true, if_false = map(needed_by, sides_of(node))
            needs[node] = 1 << position | needed_by(node.inputs[:1]) | (if_true & if_false)
        else:
            needs[node] = 1 << position | needed_by(node.inputs)
    certain = needed_by(outputs)
    return {node for position, node in enumerate(nodes) if certain >> position & 1}
