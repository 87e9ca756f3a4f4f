"""Groups work that can share loops, and orders the groups.

It is used twice. Stages that share their outer loops form a launch, which runs tile by tile. Within a launch,
stages that share all loops form a kernel.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from graphc.ir import Array
from graphc.planner.work import Block, Stage, Work

if TYPE_CHECKING:
    import networkx

Item = TypeVar("Item", bound=Work)


def readers_of(block: Block) -> dict[Array, list[Work]]:
    """For any array, the items of `block` that read it."""
    found: dict[Array, list[Work]] = defaultdict(list)
    for item in block.items:
        for array in dict.fromkeys(item.reads()):
            found[array].append(item)
    return found


def writers_of(block: Block) -> dict[Array, list[Work]]:
    """For each array that `block` writes, the items that do."""
    found: dict[Array, list[Work]] = {}
    for item in block.items:
        for array in item.writes():
            found.setdefault(array, []).append(item)
    return found


def downstream(items: Sequence[Work], is_source: Callable[[Work], bool]) -> set[Work]:
    """The sources, all that depends on them, and all that writes the same arrays."""
    found = set(filter(is_source, items))
    arrays = {array for item in found for array in item.writes()}
    count = -1
    while count != len(found):
        count = len(found)
        for item in items:
            if item in found or not arrays.isdisjoint([*item.reads(), *item.writes()]) or item.after & found:
                found.add(item)
                arrays.update(item.writes())
    return found


def postpone(block: Block, item: Work, last: Work) -> None:
    """Moves `item` and what depends on it behind all other work up to `last`."""
    start, stop = block.items.index(item), block.items.index(last) + 1
    later = downstream(block.items[start:stop], lambda other: other is item)
    block.items[start:stop] = sorted(block.items[start:stop], key=later.__contains__)


def dependencies(items: Sequence[Item]) -> dict[Item, list[Item]]:
    """For each item, the earlier ones that it must wait for."""
    place: dict[Work, int] = {item: position for position, item in enumerate(items)}
    writers: dict[Array, list[Item]] = defaultdict(list)
    found = {}
    for item in items:
        earlier = [writer for array in [*item.reads(), *item.writes()] for writer in writers[array]]
        earlier += [items[place[other]] for other in item.after if other in place]
        found[item] = sorted(set(earlier), key=place.__getitem__)
        for array in item.writes():
            # Nothing joins a stored stage, so it stands for all earlier writers too.
            is_barrier = isinstance(item, Stage) and item.is_stored
            writers[array] = [item] if is_barrier else [*writers[array], item]
    return found


def group(
    items: Sequence[Item],
    can_join: Callable[[Item, Item], bool],
    affinities: Callable[[Item], Iterable[Hashable]],
) -> list[list[Item]]:
    """Groups of `items` in an order in which they can run, each in its original order.

    An item may join one that it waits for if `can_join(earlier, later)`. Independent items join if they
    share one of their `affinities`. Each item gets a level, which rises wherever joining is not allowed.
    Groups lie within a level, so no two can wait for each other.
    """
    import networkx  # noqa: PLC0415  (slow to import, and not needed for a cached program)

    graph = networkx.DiGraph()
    graph.add_nodes_from(items)
    level: dict[Item, int] = {}
    for item, earlier in dependencies(items).items():
        graph.add_edges_from((other, item, {"gap": int(not can_join(other, item))}) for other in earlier)
        level[item] = max((level[other] + edge["gap"] for other, edge in graph.pred[item].items()), default=0)
    # A producer that has time to spare waits for a reader that it can join.
    for item in reversed(items):
        latest = [(level[other] - edge["gap"], edge["gap"]) for other, edge in graph.succ[item].items()]
        is_joined = any(level[other] == level[item] for other in graph.pred[item])
        if latest and min(latest)[1] == 0 and not is_joined:
            level[item] = min(latest)[0]

    joined = networkx.utils.UnionFind(items)
    first_with: dict[Hashable, Item] = {}
    for item in items:
        joined.union(item, *[other for other in graph.pred[item] if level[other] == level[item]])
        joined.union(item, *[first_with.setdefault((level[item], key), item) for key in affinities(item)])
    groups: dict[Item, list[Item]] = defaultdict(list)
    for item in items:
        groups[joined[item]].append(item)
    order = networkx.DiGraph()
    order.add_nodes_from(groups)
    order.add_edges_from((joined[a], joined[b]) for a, b in graph.edges if joined[a] is not joined[b])
    place = {item: position for position, item in enumerate(items)}
    return _in_order(groups, order, {leader: place[members[-1]] for leader, members in groups.items()})


def _in_order(
    groups: dict[Item, list[Item]], order: "networkx.DiGraph", place: dict[Item, int]
) -> list[list[Item]]:
    """The groups by their place, except that the last reader of a temporary runs as soon as it can.

    That frees the temporary, and reads it while it is in the cache: a layer's update follows its gradient.
    """
    made = {array for members in groups.values() for item in members for array in item.writes()}
    reads = {
        leader: {a: None for item in members for a in item.reads() if a in made}
        for leader, members in groups.items()
    }
    readers: dict[Array, set[Item]] = defaultdict(set)
    for leader, arrays in reads.items():
        for array in arrays.keys() - {array for item in groups[leader] for array in item.writes()}:
            readers[array].add(leader)
    waits, done = dict(order.in_degree), {}
    ready: list[tuple[bool, int, Item]] = []

    def offer(leader: Item) -> None:
        is_urgent = any(readers[array] == {leader} for array in reads[leader])
        if not waits[leader] and (entry := (not is_urgent, place[leader], leader)) not in offered:
            offered.add(entry)
            heapq.heappush(ready, entry)

    offered: set[tuple[bool, int, Item]] = set()
    for leader in groups:
        offer(leader)
    while ready:
        if (leader := heapq.heappop(ready)[2]) in done:
            continue
        done[leader] = groups[leader]
        for array in reads[leader]:
            readers[array].discard(leader)
            if len(readers[array]) == 1:
                offer(*readers[array])
        for later in order.successors(leader):
            waits[later] -= 1
            if not waits[later]:
                offer(later)
    return list(done.values())
