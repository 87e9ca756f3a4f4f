"""The rest of `theano.gradient`."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphc.autodiff.reverse import grad
from graphc.compat.old.gof import null_type
from graphc.graph.basic import as_list
from graphc.graph.tensor import Tensor
from graphc.ops.control.gradient_control import DisconnectedGrad, GradClip, GradScale, UndefinedGrad, ZeroGrad

__all__ = [
    "ConsiderConstant", "DisconnectedGrad", "GradClip", "GradScale", "UndefinedGrad", "ZeroGrad",
    "disconnected_grad_", "format_as", "null_type", "subgraph_grad", "zero_grad_",
]  # fmt: skip

ConsiderConstant = ZeroGrad
zero_grad_, disconnected_grad_ = ZeroGrad(), DisconnectedGrad()


def format_as(use_list: bool, use_tuple: bool, outputs: object) -> object:
    """`outputs` as a list, as a tuple, or else as the one item."""
    items = as_list(outputs)
    return items if use_list else tuple(items) if use_tuple else items[0]


def subgraph_grad(
    wrt: Sequence[Tensor],
    end: Sequence[Tensor],
    start: Mapping[Tensor, Tensor] | None = None,
    cost: Tensor | None = None,
    details: bool = False,
) -> tuple[Sequence[Tensor] | None, ...]:
    """The gradients for `wrt` and for `end`, from the known gradients `start` and from `cost`.

    No gradient flows back through `end`. With `details`, two more lists follow: the part that comes from
    `start` and the part that comes from `cost`, each for `wrt` and then `end`.
    """
    if start is None and cost is None:
        raise ValueError("subgraph_grad needs start, or a cost.")
    variables = list(dict.fromkeys([*wrt, *end]))
    options: dict[str, Any] = {"consider_constant": end, "disconnected_inputs": "ignore"}
    shares = (
        None if start is None else grad(None, variables, known_grads=start, **options),
        None if cost is None else grad(cost, variables, **options),
    )
    total = {x: sum(terms[1:], terms[0]) for x, *terms in zip(variables, *filter(None, shares))}
    return [total[x] for x in wrt], [total[x] for x in end], *(shares if details else ())
