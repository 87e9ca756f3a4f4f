"""Groups work that can share loops, and orders the groups.

It is used twice. Stages that share their outer loops form a launch, which runs tile by tile. Within a launch,
stages that share all loops form a kernel.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

from graphc.ir import Array
from graphc.planner.work import Block, Stage, Work

Item = TypeVar("Item", bound=Work)
_Member = TypeVar("_Member")


class DisjointSets(Generic[_Member]):
    """Union-find. Importing a graph library for it would take longer than planning most functions."""

    def __init__(self) -> None:
        self._parents: dict[_Member, _Member] = {}

    def leader(self, member: _Member) -> _Member:
        """The one member that stands for the whole set of `member`."""
        while (parent := self._parents.get(member, member)) is not member:
            self._parents[member] = self._parents.get(parent, parent)
            member = parent
        return member

    def join(self, a: _Member, b: _Member) -> None:
        """Unites the sets of two members."""
        self._parents[self.leader(a)] = self.leader(b)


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
    is_lazy: bool = False,
) -> list[list[Item]]:
    """Groups of `items` in an order in which they can run, each in its original order.

    An item may join one that it waits for if `can_join(earlier, later)`. Independent items join if they
    share one of their `affinities`. Each item gets a level, which rises wherever joining is not allowed.
    Groups lie within a level, so no two can wait for each other. If `is_lazy`, an item even leaves those
    that it could join, to join its readers.
    """
    # For each item, the others before and after it, each with the rise of the level between the two.
    before = {
        item: {o: int(not can_join(o, item)) for o in earlier}
        for item, earlier in dependencies(items).items()
    }
    after: dict[Item, dict[Item, int]] = {item: {} for item in items}
    level: dict[Item, int] = {}
    for item, gaps in before.items():
        level[item] = max((level[other] + gap for other, gap in gaps.items()), default=0)
        for other, gap in gaps.items():
            after[other][item] = gap
    # A producer that has time to spare waits for a reader that it can join.
    for item in reversed(items):
        latest = [(level[other] - gap, gap) for other, gap in after[item].items()]
        is_joined = not is_lazy and any(level[other] == level[item] for other in before[item])
        if latest and min(latest)[1] == 0 and not is_joined:
            level[item] = min(latest)[0]

    joined, first_with = DisjointSets[Item](), dict[Hashable, Item]()
    for item in items:
        alike = [first_with.setdefault((level[item], key), item) for key in affinities(item)]
        for other in [*before[item], *alike]:
            if level[other] == level[item]:
                joined.join(item, other)
    groups: dict[Item, list[Item]] = defaultdict(list)
    for item in items:
        groups[joined.leader(item)].append(item)
    successors = {
        leader: {
            joined.leader(o): None for item in members for o in after[item] if joined.leader(o) is not leader
        }
        for leader, members in groups.items()
    }
    place = {item: position for position, item in enumerate(items)}
    return _in_order(groups, successors, {leader: place[members[-1]] for leader, members in groups.items()})


def _in_order(
    groups: dict[Item, list[Item]], successors: Mapping[Item, Iterable[Item]], place: dict[Item, int]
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
    waits, done = Counter(later for each in successors.values() for later in each), {}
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
        for later in successors[leader]:
            waits[later] -= 1
            if not waits[later]:
                offer(later)
    return list(done.values())
