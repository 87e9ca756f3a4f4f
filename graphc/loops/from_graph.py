"""`OpFromGraph`: a graph as one Op, whose derivatives may be overridden."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphc.autodiff.forward import propagate, transpose_gradient, transpose_tangent
from graphc.autodiff.paths import or_zeros, zeros_for
from graphc.autodiff.reverse import backpropagate
from graphc.graph.annotations import Variables
from graphc.graph.basic import Apply, Constant, Variable, as_list
from graphc.graph.gradient_types import is_disconnected
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import graph_inputs, rebuild
from graphc.ir import Array, Builder
from graphc.loops.body import Body, GraphOp

#: What replaces one derivative, or all of them.
_Entry: TypeAlias = str | Variable | Callable[..., Variables] | None
Override: TypeAlias = _Entry | Sequence[_Entry]


class OpFromGraph(GraphOp):
    """Makes one Op of the graph from `inputs` to `outputs`, and can give it other derivatives.

    The shared variables of the graph become hidden inputs.

    Parameters
    ----------
    inline
        Has no effect: compiling always inlines the graph.
    lop_overrides
        Replaces the gradients. Its functions take `(inputs, outputs, output_grads)`.
    grad_overrides
        The same, with functions that take `(inputs, output_grads)`. Give only one of the two.
    rop_overrides
        Replaces the tangents of `Rop`. Its functions take `(inputs, eval_points)`.
    connection_pattern
        For each input, and for each output: whether the input affects the output.

    Notes
    -----
    An override is "default", a function that gives all derivatives, or a list with an entry for each. An
    entry is "default", a function that gives that derivative, a null or disconnected gradient, or None for
    zero. If only one direction is overridden, the other is its transpose.

    Examples
    --------
    Rounding, with the gradient of the identity:

    >>> x = T.dvector("x")
    >>> rounded = graphc.OpFromGraph([x], [T.round(x)], grad_overrides=lambda inputs, grads: grads)
    >>> y = rounded(x)
    >>> graphc.function([x], [y, graphc.grad(y.sum(), x)])([0.2, 1.7])
    [array([0., 2.]), array([1., 1.])]
    """

    # Two of them may have one graph and different derivatives.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        inline: bool = False,
        lop_overrides: Override = "default",
        grad_overrides: Override = "default",
        rop_overrides: Override = "default",
        connection_pattern: list[list[bool]] | None = None,
        name: str | None = None,
        **options: object,
    ) -> None:
        if not isinstance(inputs, list | tuple) or not isinstance(outputs, list | tuple):
            raise TypeError("The inputs and the outputs of OpFromGraph must be lists of variables.")
        if any(not isinstance(x, Variable) or isinstance(x, Constant | SharedVariable) for x in inputs):
            raise TypeError("An input of OpFromGraph must be a variable that is neither constant nor shared.")
        if unsupported := options.keys() - {"mode", "on_unused_input"}:
            raise TypeError(f"OpFromGraph does not support {sorted(unsupported)}.")
        if lop_overrides != "default" and grad_overrides != "default":
            raise ValueError("Give lop_overrides or grad_overrides, not both.")
        self.shared = [x for x in graph_inputs(outputs, inputs) if isinstance(x, SharedVariable)]
        self.bodies = (Body.cut([*inputs, *self.shared], outputs),)
        _ = self.bodies[0].fgraph  # raises MissingInputError now, rather than when compiling
        self.input_count, self.name, self._pattern = len(inputs), name, connection_pattern
        self.lop_overrides, self.grad_overrides = lop_overrides, grad_overrides
        self.rop_overrides = rop_overrides

    @property
    def _has_lop_override(self) -> bool:
        return _overrides(self.lop_overrides) or _overrides(self.grad_overrides)

    @property
    def _has_rop_override(self) -> bool:
        return _overrides(self.rop_overrides)

    def make_node(self, *inputs: object) -> Apply:
        (body,) = self.bodies
        if len(inputs) not in (self.input_count, len(body.inputs)):
            raise ValueError(f"{self} takes {self.input_count} inputs, not {len(inputs)}.")
        given = [*inputs, *self.shared][: len(body.inputs)]
        operands = [x.type.filter_variable(value) for x, value in zip(body.inputs, given)]
        return Apply(self, operands, [output.type() for output in body.outputs])

    def lower(self, b: Builder, *operands: Array) -> list[Array]:
        return b.graph(self.bodies[0].fgraph, operands)

    def compute(self, *operands: np.ndarray) -> list[np.ndarray]:
        return self.bodies[0].evaluate(operands)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        (body,) = self.bodies
        # An override may connect each visible input to any output.
        overridden = self.input_count if self._has_lop_override or self._has_rop_override else 0
        found = [[i < overridden or i in sources for sources in body.links] for i in range(len(body.inputs))]
        return found if self._pattern is None else [*self._pattern, *found[len(self._pattern) :]]

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> Sequence[Variable]:
        if self._has_rop_override and not self._has_lop_override:
            return transpose_tangent(self, inputs, output_grads)
        (body,) = self.bodies
        own = list(inputs[: self.input_count])
        filled = [zeros_for(y) if is_disconnected(g) else g for y, g in zip(outputs, output_grads)]
        if self.grad_overrides != "default":
            found = _overridden(self, self.grad_overrides, own, own, filled)
        else:
            found = _overridden(self, self.lop_overrides, own, own, list(outputs), filled)
        found += [None] * len(self.shared)
        missing = [position for position, gradient in enumerate(found) if gradient is None]
        cotangents = [g if is_disconnected(g) else g.type() for g in output_grads]
        default = backpropagate(list(zip(body.outputs, cotangents)), [body.inputs[p] for p in missing])
        default = rebuild(default, dict(zip([*body.inputs, *cotangents], [*inputs, *output_grads])))
        supply = iter(default)
        return [next(supply) if gradient is None else gradient for gradient in found]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> Sequence[Variable]:
        if self._has_lop_override and not self._has_rop_override:
            return transpose_gradient(self, inputs, eval_points)
        (body,) = self.bodies
        own = list(inputs[: self.input_count])
        filled = list(map(or_zeros, eval_points, own))
        found = _overridden(self, self.rop_overrides, self.make_node(*inputs).outputs, own, filled)
        moving = [(x, point.type(), point) for x, point in zip(body.inputs, eval_points) if point is not None]
        missing = [y for y, tangent in zip(body.outputs, found) if tangent is None]
        default = propagate(missing, [(x, tangent) for x, tangent, _ in moving])
        outer = [*zip(body.inputs, inputs), *[(inner, point) for _, inner, point in moving]]
        supply = iter(rebuild(default, dict(outer)))
        return [next(supply) if tangent is None else tangent for tangent in found]

    def __str__(self) -> str:
        return self.name or "OpFromGraph"


def _overrides(override: Override) -> bool:
    """Whether an argument overrides any derivative."""
    entries = override if isinstance(override, list | tuple) else [override]
    return not all(isinstance(entry, str) for entry in entries)


def _overridden(
    op: OpFromGraph, override: Override, variables: Sequence[Variable], *arguments: Sequence[Variable]
) -> list[Variable | None]:
    """For each of `variables`, the derivative that `override` gives it, or None for the default one."""
    entries: Sequence[Override]
    if isinstance(override, OpFromGraph):
        entries = as_list(override(*[variable for group in arguments for variable in group]))
    elif callable(override):
        entries = as_list(override(*arguments))
    else:
        entries = list(override) if isinstance(override, list | tuple) else [override] * len(variables)
    if len(entries) != len(variables):
        raise ValueError(f"An override of {op} must give {len(variables)} derivatives, not {len(entries)}.")

    def derivative(entry: Any, variable: Variable) -> Variable | None:
        if entry is None or isinstance(entry, str):
            return zeros_for(variable) if entry is None else None
        return entry if isinstance(entry, Variable) else entry(*arguments)

    return list(map(derivative, entries, variables))
