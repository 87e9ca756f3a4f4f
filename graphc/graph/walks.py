"""The walks over graphs that Theano's programs know. The order of each result is Theano's."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from graphc.graph.basic import Apply, Variable
from graphc.graph.operand_order import noted_operands, operands_of
from graphc.graph.shared import SharedVariable
from graphc.graph.traversal import toposort

_Item = TypeVar("_Item")
#: Gives the neighbours of an item, or None if it has none.
_Expand: TypeAlias = Callable[[_Item], Iterable[_Item] | None]


def walk(nodes: Iterable[_Item], expand: _Expand[_Item], bfs: bool = True) -> Iterator[_Item]:
    """All that is reached from `nodes`, where `expand(item)` gives an item's neighbours or None."""
    pending = collections.deque(nodes)
    seen: dict[int, _Item] = {}
    while pending:
        item = pending.popleft() if bfs else pending.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            neighbours = expand(item)
            yield item
            pending.extend(neighbours or ())


def stack_search(
    start: Iterable[_Item], expand: _Expand[_Item], mode: str = "bfs", build_inv: bool = False
) -> Any:
    """The items of `walk`, as a list.

    `mode` is "bfs" or "dfs". With `build_inv`, it also returns a dict from each item to those that led to it.
    """
    if mode not in ("bfs", "dfs"):
        raise ValueError(f"mode is 'bfs' or 'dfs', not {mode!r}.")
    leading: dict[_Item, list[_Item]] = {}

    def expand_and_note(item: _Item) -> list[_Item]:
        neighbours = list(expand(item) or ())
        for neighbour in neighbours:
            leading.setdefault(neighbour, []).append(item)
        return neighbours

    found = list(walk(start, expand_and_note if build_inv else expand, bfs=mode == "bfs"))
    return (found, leading) if build_inv else found


def ancestors(
    variable_list: Iterable[Variable], blockers: Collection[Variable] | None = None
) -> list[Variable]:
    """The variables and all that they depend on. The walk stops at `blockers`.

    It starts from the last variable, and goes depth first through each node's operands from the first.
    """
    stops = set(blockers or ())

    def operands(x: Variable) -> list[Variable]:
        return [] if x.owner is None or x in stops else operands_of(x.owner, stops)[::-1]

    return stack_search(variable_list, operands, "dfs")


def inputs(variable_list: Iterable[Variable], blockers: Collection[Variable] | None = None) -> list[Variable]:
    """The `ancestors` that no node computes: inputs, constants and shared variables."""
    return [x for x in ancestors(variable_list, blockers) if x.owner is None]


def shared_in_order(
    outputs: Iterable[Variable], updates: Mapping[SharedVariable, Variable], blockers: Collection[Variable]
) -> list[SharedVariable]:
    """A function's shared variables: those of each output, then of each update's value, then its variable."""
    roots = list(outputs)
    for variable, value in updates.items():
        roots += value, variable
    return [x for x in ancestors(reversed(roots), blockers) if isinstance(x, SharedVariable)]


def general_toposort(
    outputs: Iterable[_Item], deps: _Expand[_Item], *, clients: dict[_Item, list[_Item]] | None = None
) -> list[_Item]:
    """`outputs` and all that they depend on, each after its `deps(item)`. A cycle is a ValueError.

    This is Kahn's algorithm, first in first out. `clients` receives the items that depend on each item.
    """
    needs: dict[_Item, list[_Item]] = {}
    reached, readers = stack_search(
        outputs, lambda item: needs.setdefault(item, list(deps(item) or ())), "dfs", build_inv=True
    )
    if clients is not None:
        clients.update(readers)
    waiting = {item: len(set(needs[item])) for item in reached}
    ready = collections.deque(item for item in reached if not waiting[item])
    order = []
    while ready:
        order.append(item := ready.popleft())
        for reader in dict.fromkeys(readers.get(item, ())):
            waiting[reader] -= 1
            if not waiting[reader]:
                ready.append(reader)
    if len(order) < len(reached):
        raise ValueError("The graph has a cycle.")
    return order


def io_toposort(
    inputs: Iterable[Variable],
    outputs: Iterable[Variable],
    orderings: Mapping[Apply, Iterable[Apply]] | None = None,
    clients: dict[Variable | Apply, list[Variable | Apply]] | None = None,
) -> list[Apply]:
    """The nodes between `inputs` and `outputs` in order. `orderings` maps nodes to others that go first.

    `clients` receives the nodes that read each variable, and the outputs of each node.
    """
    stops = set(inputs)
    if not orderings and clients is None:
        return _last_operands_first(stops, outputs)

    def needs(item: Variable | Apply) -> Sequence[Variable | Apply]:
        if isinstance(item, Apply):
            return [*item.inputs, *(orderings or {}).get(item, ())]
        return [] if item in stops else item.get_parents()

    return [item for item in general_toposort(outputs, needs, clients=clients) if isinstance(item, Apply)]


def _last_operands_first(stops: set[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """Depth first, from the first output and from each node's last operand."""

    def owners(variables: Iterable[Variable]) -> list[Apply]:
        return [x.owner for x in variables if x.owner is not None and x not in stops]

    done: dict[Apply, None] = {}
    pending = owners(outputs)[::-1]
    while pending:
        node = pending[-1]
        operands = [*node.inputs, *noted_operands(node, stops)]
        if missing := [owner for owner in owners(operands) if owner not in done]:
            pending += missing
        else:
            done[pending.pop()] = None
    return list(done)


def list_of_nodes(inputs: Iterable[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """The nodes between `inputs` and `outputs`, breadth first from the outputs."""
    stops = {x.owner for x in inputs} | {None}
    owners = [y.owner for y in outputs if y.owner is not None]
    return stack_search(owners, lambda node: [x.owner for x in node.inputs if x.owner not in stops])


def ops(i: Iterable[Variable], o: Iterable[Variable]) -> set[Apply]:
    """The nodes between the variables `i` and `o`."""
    return set(toposort(o, set(i)))


def variables_and_orphans(
    i: Iterable[Variable], o: Iterable[Variable]
) -> tuple[list[Variable], list[Variable]]:
    """Both `variables` and `orphans`."""
    stops = set(i)

    def neighbours(x: Variable) -> list[Variable]:
        return [] if x.owner is None or x in stops else (operands_of(x.owner, stops) + x.owner.outputs)[::-1]

    found = stack_search(o, neighbours, "dfs")
    return found, [x for x in found if x.owner is None and x not in stops]


def variables(i: Iterable[Variable], o: Iterable[Variable]) -> list[Variable]:
    """The `ancestors` of `o` up to `i`, with the other outputs of their nodes."""
    return variables_and_orphans(i, o)[0]


def orphans(i: Iterable[Variable], o: Iterable[Variable]) -> list[Variable]:
    """What `o` needs that no node computes and that is not among `i`."""
    return variables_and_orphans(i, o)[1]


def is_in_ancestors(l_node: Apply, f_node: Apply) -> bool:
    """Whether `l_node` is `f_node`, or depends on it."""
    return f_node in toposort(l_node.outputs)


def clone_get_equiv(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    copy_inputs: bool = True,
    copy_orphans: bool = True,
    memo: dict[Any, Any] | None = None,
) -> dict[Any, Any]:
    """Copies the graph between `inputs` and `outputs`. Returns the copy of each variable and node."""
    memo = {} if memo is None else memo
    for x in inputs:
        memo.setdefault(x, x.clone() if copy_inputs else x)

    def copy_of(x: Variable) -> Variable:
        if x not in memo:
            memo[x] = x.clone() if copy_orphans else x
        return memo[x]

    for node in io_toposort(inputs, outputs):
        twin = memo.setdefault(node, node.clone_with_new_inputs(list(map(copy_of, node.inputs))))
        for old, new in zip(node.outputs, twin.outputs):
            memo.setdefault(old, new)
    for y in outputs:
        copy_of(y)
    return memo


def clone_between(
    i: Sequence[Variable], o: Sequence[Variable], copy_inputs: bool = True, copy_orphans: bool | None = None
) -> tuple[list[Variable], list[Variable]]:
    """The inputs and the outputs of a copy of the graph between `i` and `o`."""
    memo = clone_get_equiv(i, o, copy_inputs, copy_inputs if copy_orphans is None else copy_orphans)
    return [memo[x] for x in i], [memo[y] for y in o]
