"""Walks over graphs, and copies of them. All are iterative: graphs are thousands of nodes deep."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, overload

from graphc.graph.annotations import Variables
from graphc.graph.basic import Apply, Constant, Variable, as_list, shaped_like
from graphc.graph.origin import inherit_origin
from graphc.graph.tensor import TensorOrVariable

#: Variables, each with a value or an expression: a dict, a list of pairs, or None for none.
Pairs: TypeAlias = Mapping[Any, object] | Iterable[Sequence[object]] | None
#: What replaces each variable.
Memo: TypeAlias = dict[Variable, Variable]


def toposort(outputs: Iterable[Variable], blockers: Collection[Variable] = ()) -> list[Apply]:
    """The nodes behind `outputs`, each after those that it reads. The walk stops at `blockers`."""
    blockers = blockers if isinstance(blockers, set | dict) else set(blockers)
    order: list[Apply] = []
    seen: set[Apply] = set()
    stack: list[tuple[Apply | None, Iterator[Variable]]] = [(None, iter(outputs))]
    while stack:
        node, pending = stack[-1]
        for variable in pending:
            owner = variable.owner
            if owner is not None and owner not in seen and variable not in blockers:
                seen.add(owner)
                stack.append((owner, iter(owner.inputs)))
                break
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


def ancestors(outputs: Iterable[Variable], blockers: Collection[Variable] | None = None) -> list[Variable]:
    """`outputs` and all the variables that they depend on, depth first. The walk stops at `blockers`."""
    blockers = set(blockers or ())
    found: dict[Variable, None] = {}
    stack = list(outputs)[::-1]
    while stack:
        variable = stack.pop()
        if variable not in found:
            found[variable] = None
            if variable.owner is not None and variable not in blockers:
                stack.extend(reversed(variable.owner.inputs))
    return list(found)


def graph_inputs(outputs: Iterable[Variable], blockers: Collection[Variable] | None = None) -> list[Variable]:
    """The ancestors that no node computes: inputs, constants and shared variables."""
    return [variable for variable in ancestors(outputs, blockers) if variable.owner is None]


def rebuild(
    outputs: Iterable[TensorOrVariable], memo: Memo, strict: bool = True, copy_all: bool = False
) -> list[TensorOrVariable]:
    """`outputs` with each key of `memo` replaced by its value. `memo` receives all that is rebuilt.

    Nodes that depend on no replacement are reused, unless `copy_all`.
    """
    outputs = list(outputs)
    for node in toposort(outputs, blockers=memo):
        if copy_all:
            # A FunctionGraph clears `weak` in its variables, so it must not get the user's own.
            memo.update({x: x.clone() for x in node.inputs if x not in memo and x.weak is not None})
        inputs = [memo.get(variable, variable) for variable in node.inputs]
        if copy_all or any(new is not old for new, old in zip(inputs, node.inputs)):
            with inherit_origin(node.origin):
                twin = node.clone_with_new_inputs(inputs, strict)
            for old, new in zip(node.outputs, twin.outputs):
                memo.setdefault(old, new)
    if copy_all:
        memo.update({y: y.clone() for y in outputs if y not in memo and y.weak is not None})
    return [memo.get(variable, variable) for variable in outputs]  # type: ignore[misc]


def as_pairs(pairs: Pairs, what: str) -> list[tuple[Any, Any]]:
    """A mapping, a list of pairs or None as a list of pairs. An error calls it `what`."""
    if isinstance(pairs, Variable):
        raise ValueError(f"{what} must be a dict or a list of (variable, value) pairs, not a variable.")
    items = list(pairs.items() if isinstance(pairs, Mapping) else pairs or ())
    if not all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        raise ValueError(f"{what} must be a dict or a list of (variable, value) pairs.")
    return [(key, value) for key, value in items]


def replacements(pairs: Pairs, strict: bool, what: str) -> Memo:
    """Checked replacements for `rebuild`. A value that is no variable becomes a constant."""
    memo = {}
    for old, new in as_pairs(pairs, what):
        if not isinstance(old, Variable):
            raise TypeError(f"The keys of {what} must be variables, not {old!r}.")
        memo[old] = old.type.filter_variable(new) if strict or not isinstance(new, Variable) else new
    return memo


@overload
def clone(
    output: TensorOrVariable, replace: Pairs = None, strict: bool = True, share_inputs: bool = True
) -> TensorOrVariable: ...
@overload
def clone(
    output: Sequence[TensorOrVariable], replace: Pairs = None, strict: bool = True, share_inputs: bool = True
) -> list[TensorOrVariable]: ...
def clone(
    output: Variables,
    replace: Pairs = None,
    strict: bool = True,
    share_inputs: bool = True,
) -> Variables:
    """A copy of the graph behind `output`, with some variables replaced.

    Parameters
    ----------
    output
        A variable, or a list of them. The result has the same form.
    replace
        A dict, or a list of pairs, from variables to what replaces them. All are replaced at once.
    strict
        Whether each replacement must have the type of its variable.
    share_inputs
        Whether the copy reads the same inputs. If not, they are copied too. The copy of a shared variable
        shares its storage.

    Examples
    --------
    >>> x, y = T.dvectors("x", "y")
    >>> graphc.pprint(graphc.clone(T.exp(x) + x, {x: -y}))
    '(exp((-y)) + (-y))'
    """
    outputs: list[Variable] = as_list(output)
    memo = replacements(replace, strict, "replace")
    if not share_inputs:
        roots = [x for x in graph_inputs(outputs, memo) if x not in memo] + graph_inputs(memo.values())
        copies = {root: root.clone() for root in roots if not isinstance(root, Constant)}
        memo = copies | dict(zip(memo, rebuild(memo.values(), dict(copies))))
    return shaped_like(output, rebuild(outputs, memo, strict, copy_all=True))
