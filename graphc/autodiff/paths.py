"""What both directions of differentiation share: the steps between the variables and the results."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import float_dtypes
from graphc.graph.gradient_types import disconnected_type, is_disconnected, is_null
from graphc.graph.origin import Origin, blame, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.ops.base import zero_gradient
from graphc.ops.control.gradient_control import view_op
from graphc.ops.elemwise.math import cast
from graphc.ops.elemwise.stable import stable_form
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import patternbroadcast


@dataclass
class Step:
    """A node as differentiation sees it. `links[i][j]` says whether input i changes output j."""

    op: Any
    inputs: list[Any]
    outputs: list[Any]
    origin: Origin | None
    links: list[list[bool]]

    def blame(self) -> str:
        """The closing lines of an error about this step."""
        return blame(self.op, self.origin)


def steps_between(
    sources: Collection[Any], results: Sequence[Any], blocked: Collection[Any] = ()
) -> list[Step]:
    """The steps that carry a change of `sources` to `results`, in order, and not through `blocked`.

    An expression that has a stable form is seen as the identity of that form.
    """
    opaque = {*sources, *blocked, *results}
    affected = set(sources)
    steps: list[Step] = []
    visited = set(blocked)
    pending: list[tuple[Apply, Any]] = [(node, None) for node in reversed(toposort(results, blocked))]
    while pending:
        node, stable = pending.pop()
        if stable is not None:
            step = Step(view_op, [stable], node.outputs, node.origin, [[stable in affected]])
        else:
            is_needed = not visited.issuperset(node.outputs) and not affected.isdisjoint(node.inputs)
            visited.update(node.outputs)
            if not is_needed:
                continue
            with inherit_origin(node.origin):
                stable = stable_form(node.outputs[0], opaque) if len(node.outputs) == 1 else None
            if stable is not None:
                pending.append((node, stable))
                pending += [(new, None) for new in reversed(toposort([stable], visited))]
                continue
            step = Step(node.op, node.inputs, node.outputs, node.origin, _links(node, affected, blocked))
        affected.update(output for j, output in enumerate(step.outputs) if any(row[j] for row in step.links))
        steps.append(step)
    return steps


def _links(node: Apply, affected: set[Any], blocked: Collection[Any]) -> list[list[bool]]:
    pattern = node.op.connection_pattern(node)
    if len(pattern) != len(node.inputs) or any(len(row) != len(node.outputs) for row in pattern):
        raise ValueError(
            f"connection_pattern must give {len(node.inputs)} lists of {len(node.outputs)} bools."
            + blame(node.op, node.origin)
        )
    return [
        [bool(linked) and x in affected and y not in blocked for linked, y in zip(row, node.outputs)]
        for row, x in zip(pattern, node.inputs)
    ]


def zeros_for(variable: Any) -> Any:
    """A gradient of zero for a variable of any type."""
    if isinstance(variable, Tensor):
        return zero_gradient(variable)
    return variable.zeros_like() if hasattr(variable, "zeros_like") else disconnected_type()


def is_float(variable: Any) -> bool:
    """Whether `variable` is a tensor through which a derivative can flow."""
    return isinstance(variable, Tensor) and variable.dtype in float_dtypes


def is_zero(derivative: Any) -> bool:
    """Whether `derivative` is known to be zero everywhere."""
    return isinstance(derivative, Tensor) and uniform_value(derivative) == 0


def in_dtype_of(variable: Any, derivative: Any) -> Any:
    """`derivative` as an Op gets it: one float64 in a cost must not widen all of a float32 graph."""
    return (
        cast(derivative, variable.dtype)
        if is_float(variable) and isinstance(derivative, Tensor)
        else derivative
    )


def conform(derivative: Any, variable: Any, what: str) -> Any:
    """`derivative` with the broadcastable axes of `variable`. An error calls it `what`."""
    if not isinstance(derivative, Variable):
        raise TypeError(f"A derivative must be a variable, not {derivative!r}: {what}")
    if is_null(derivative) or is_disconnected(derivative) or not isinstance(variable, Tensor):
        return derivative
    if not isinstance(derivative, Tensor) or derivative.ndim != variable.ndim:
        raise ValueError(f"A {derivative.type} cannot be a derivative for a {variable.type}: {what}")
    return patternbroadcast(derivative, variable.broadcastable)
