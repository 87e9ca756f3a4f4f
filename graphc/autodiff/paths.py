"""What both directions of differentiation share: the steps between the variables and the results.

Like the variables of a node, derivatives are typed as tensors. One may also be sparse, null or disconnected.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard, TypeVar

from graphc.graph.basic import Apply, Variable, as_list, typed_as_tensors
from graphc.graph.dtypes import continuous_dtypes, discrete_dtypes
from graphc.graph.gradient_types import disconnected_type, is_disconnected, is_null
from graphc.graph.op import Op
from graphc.graph.origin import Origin, blame, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.ops.base import zero_gradient
from graphc.ops.control.gradient_control import view_op
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.elemwise.stable import stable_form
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import patternbroadcast
from graphc.ops.sparse.types import Sparse

#: A derivative is the same kind of variable as the one that it belongs to.
Kind = TypeVar("Kind", Tensor, Sparse, Variable)
#: Variables through which no gradient flows back.
Blocked: TypeAlias = Variable | Iterable[Variable] | None
#: Where differentiation starts: variables, each with its derivative.
Seeds: TypeAlias = Sequence[tuple[Tensor, Tensor]]


@dataclass
class Step:
    """A node as differentiation sees it. `links[i][j]` says whether input i changes output j."""

    op: Op
    inputs: list[Tensor]
    outputs: list[Tensor]
    origin: Origin | None
    links: list[list[bool]]

    def blame(self) -> str:
        """The closing lines of an error about this step."""
        return blame(self.op, self.origin)


def steps_between(
    sources: Collection[Tensor], results: Sequence[Tensor], blocked: Collection[Tensor] = ()
) -> list[Step]:
    """The steps that carry a change of `sources` to `results`, in order, and not through `blocked`.

    An expression that has a numerically stable form, such as `log(1 + x)`, is differentiated in that form.
    """
    opaque = {*sources, *blocked, *results}
    affected = set(sources)
    steps: list[Step] = []
    visited = set(blocked)
    # A node that has a stable form comes up twice. The second time, the steps of that form are done.
    pending: list[tuple[Apply, Tensor | None]] = [(n, None) for n in reversed(toposort(results, blocked))]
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


def _links(node: Apply, affected: set[Tensor], blocked: Collection[Tensor]) -> list[list[bool]]:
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


def as_variables(items: object) -> list[Tensor]:
    """One item or a list of them as a list of variables. What is no variable becomes a tensor."""
    return typed_as_tensors(x if isinstance(x, Variable) else as_tensor_variable(x) for x in as_list(items))


def disconnected() -> Tensor:
    """A new disconnected derivative."""
    return disconnected_type()  # type: ignore[return-value]


def zeros_for(variable: Variable) -> Tensor:
    """A gradient of zero for a variable of any type."""
    if isinstance(variable, Tensor):
        return zero_gradient(variable)
    return variable.zeros_like() if hasattr(variable, "zeros_like") else disconnected()


def or_zeros(derivative: Tensor | None, variable: Tensor) -> Tensor:
    """`derivative`, or in the place of None zeros for `variable`."""
    return zeros_for(variable) if derivative is None else derivative


def is_continuous(variable: Variable) -> TypeGuard[Tensor]:
    """Whether `variable` is a tensor through which a derivative can flow."""
    return isinstance(variable, Tensor) and variable.dtype in continuous_dtypes


def is_discrete(variable: Variable) -> bool:
    """Whether `variable` holds integers or booleans, which a small change does not move."""
    return getattr(variable.type, "dtype", None) in discrete_dtypes


def is_zero(derivative: Variable) -> bool:
    """Whether `derivative` is known to be zero everywhere."""
    return isinstance(derivative, Tensor) and uniform_value(derivative) == 0


def in_dtype_of(variable: Tensor, derivative: Tensor) -> Tensor:
    """`derivative` as an Op gets it: one float64 in a cost must not widen all of a float32 graph."""
    if is_continuous(variable) and isinstance(derivative, Tensor):
        return cast(derivative, variable.dtype)
    return derivative


def conform(derivative: object, variable: Variable, what: str) -> Tensor:
    """`derivative` with the broadcastable axes of `variable`. An error calls it `what`."""
    if not isinstance(derivative, Variable):
        raise TypeError(f"A derivative must be a variable, not {derivative!r}: {what}")
    if is_null(derivative) or is_disconnected(derivative) or not isinstance(variable, Tensor):
        return derivative  # type: ignore[return-value]
    if not isinstance(derivative, Tensor) or derivative.ndim != variable.ndim:
        raise ValueError(f"A {derivative.type} cannot be a derivative for a {variable.type}: {what}")
    return patternbroadcast(derivative, variable.broadcastable)
