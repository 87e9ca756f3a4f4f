"""The overrides of an `OpFromGraph`'s derivatives. They are Python functions, so are stored as graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphc.autodiff.paths import zeros_for
from graphc.graph.basic import Variable
from graphc.graph.gradient_types import NullType, disconnected_type, is_disconnected, is_null
from graphc.graph.tensor import Tensor
from graphc.loops.body import Body
from graphc.loops.from_graph import OpFromGraph, _overridden

KINDS = ("default", "given", "disconnected", "undefined")


@dataclass(frozen=True)
class Override:
    """For `lop_overrides` or `rop_overrides`. `body` gives the derivatives whose kind is "given"."""

    kinds: tuple[str, ...]
    body: Body

    def __post_init__(self) -> None:
        if self.kinds.count("given") != len(self.body.outputs):
            raise ValueError("An override needs one output for each derivative that it gives.")

    def __call__(self, *groups: Sequence[Tensor]) -> list[Any]:
        arguments = [variable for group in groups for variable in group]
        pairs = zip(self.body.inputs, arguments, strict=True)
        given = iter(self.body.on([x.type.filter_variable(_in_dtype_of(x, value)) for x, value in pairs]))
        others = {"disconnected": disconnected_type(), "undefined": NullType("It was saved as undefined.")()}
        return [next(given) if kind == "given" else others.get(kind, kind) for kind in self.kinds]


def _in_dtype_of(x: Tensor, value: Variable) -> Variable:
    return value.astype(x.dtype) if isinstance(value, Tensor) else value


def reverse_override(op: OpFromGraph) -> Override | None:
    """What replaces the gradients, from all the node's inputs, its outputs and their gradients."""
    inputs, outputs = ([x.type() for x in side] for side in (op.bodies[0].inputs, op.bodies[0].outputs))
    own, gradients = inputs[: op.input_count], [zeros_for(y).type() for y in outputs]
    if op.grad_overrides != "default":
        found = _overridden(op, op.grad_overrides, own, own, gradients)
    else:
        found = _overridden(op, op.lop_overrides, own, own, outputs, gradients)
    return _traced([*inputs, *outputs, *gradients], found + [None] * (len(inputs) - len(own)))


def forward_override(op: OpFromGraph) -> Override | None:
    """What replaces the tangents, from all the node's inputs and their tangents."""
    if op.rop_overrides == "default":
        return None
    inputs = [x.type() for x in op.bodies[0].inputs]
    tangents, own = [zeros_for(x).type() for x in inputs], slice(op.input_count)
    # The zero that an override of None stands for is shaped like an output.
    outputs = op.bodies[0].on(inputs)
    found = _overridden(op, op.rop_overrides, outputs, inputs[own], tangents[own])
    return _traced([*inputs, *tangents], found)


def _traced(arguments: Sequence[Tensor], derivatives: Sequence[Variable | None]) -> Override | None:
    """The override that gives these derivatives, or None if all are the default ones."""

    def kind(derivative: Variable | None) -> str:
        if derivative is None:
            return "default"
        if is_disconnected(derivative):
            return "disconnected"
        return "undefined" if is_null(derivative) else "given"

    kinds = tuple(map(kind, derivatives))
    given = [each for each in derivatives if each is not None and kind(each) == "given"]
    return Override(kinds, Body(arguments, given)) if set(kinds) - {"default"} else None
