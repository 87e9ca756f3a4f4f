"""The walks over graphs that Theano's programs know, beyond those that graphc itself needs."""

import collections
import graphlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.traversal import ancestors, toposort


def stack_search(
    start: Iterable[Any], expand: Callable[[Any], Any], mode: str = "bfs", build_inv: bool = False
) -> Any:
    """All that is reached from `start`, where `expand(item)` gives an item's neighbours or None.

    `mode` is "bfs" or "dfs". With `build_inv`, it also returns a dict from each item to those that led to it.
    """
    if mode not in ("bfs", "dfs"):
        raise ValueError(f"mode is 'bfs' or 'dfs', not {mode!r}.")
    pending = collections.deque(start)
    found: dict[int, Any] = {}
    leading: dict[Any, list[Any]] = {}
    while pending:
        item = pending.popleft() if mode == "bfs" else pending.pop()
        if id(item) not in found:
            found[id(item)] = item
            for neighbour in expand(item) or ():
                pending.append(neighbour)
                if build_inv:
                    leading.setdefault(neighbour, []).append(item)
    return (list(found.values()), leading) if build_inv else list(found.values())


def general_toposort(outputs: Iterable[Any], deps: Callable[[Any], Any]) -> list[Any]:
    """`outputs` and all that they depend on, each after its `deps(item)`. A cycle is a ValueError."""
    reached = stack_search(outputs, deps, "dfs")
    return list(graphlib.TopologicalSorter({item: deps(item) or () for item in reached}).static_order())


def io_toposort(
    inputs: Iterable[Any], outputs: Iterable[Any], orderings: Mapping[Apply, Any] | None = None
) -> list[Apply]:
    """The nodes between `inputs` and `outputs` in order. `orderings` maps nodes to others that go first."""
    blockers = set(inputs)
    nodes = toposort(outputs, blockers)
    if not orderings:
        return nodes
    before = {n: [x.owner for x in n.inputs if x.owner and x not in blockers] for n in nodes}
    return general_toposort(nodes, lambda node: [*before.get(node, ()), *orderings.get(node, ())])


def ops(i: Iterable[Any], o: Iterable[Any]) -> set[Apply]:
    """The nodes between the variables `i` and `o`."""
    return set(io_toposort(i, o))


def variables(i: Iterable[Any], o: Iterable[Any]) -> list[Any]:
    """The variables between `i` and `o`, with these, and with the unused outputs of their nodes."""
    i, o = list(i), list(o)
    return list(dict.fromkeys(ancestors(o, i) + [y for node in io_toposort(i, o) for y in node.outputs]))


def orphans(i: Iterable[Any], o: Iterable[Any]) -> list[Any]:
    """What `o` needs that no node computes and that is not among `i`."""
    given = set(i)
    return [x for x in ancestors(o, given) if x.owner is None and x not in given]


def is_in_ancestors(l_node: Apply, f_node: Apply) -> bool:
    """Whether `l_node` is `f_node`, or depends on it."""
    return f_node in toposort(l_node.outputs)


def clone_get_equiv(
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    copy_inputs: bool = True,
    copy_orphans: bool = True,
    memo: dict[Any, Any] | None = None,
) -> dict[Any, Any]:
    """Copies the graph between `inputs` and `outputs`. Returns the copy of each variable and node."""
    memo = {} if memo is None else memo
    for x in inputs:
        memo.setdefault(x, x.clone() if copy_inputs else x)
    for x in orphans(inputs, outputs):
        memo.setdefault(x, x.clone() if copy_orphans else x)
    for node in io_toposort(inputs, outputs):
        twin = memo.setdefault(node, node.clone_with_new_inputs([memo[x] for x in node.inputs]))
        for old, new in zip(node.outputs, twin.outputs):
            memo.setdefault(old, new)
    return memo


def clone_between(
    i: Sequence[Any], o: Sequence[Any], copy_inputs: bool = True, copy_orphans: bool | None = None
) -> tuple[list[Any], list[Any]]:
    """The inputs and the outputs of a copy of the graph between `i` and `o`."""
    memo = clone_get_equiv(i, o, copy_inputs, copy_inputs if copy_orphans is None else copy_orphans)
    return [memo[x] for x in i], [memo[y] for y in o]
