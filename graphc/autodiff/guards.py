"""When a value is needed, in terms of the conditions of the `ifelse`s that lead to it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from graphc.graph.tensor import Tensor
from graphc.ops.control.conditional import guarded, ifelse, unguarded
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.matching import operands_of
from graphc.ops.shapes.create import uniform_value

#: One side of an `ifelse`: its condition, and the truth that the condition has there.
Side: TypeAlias = tuple[Tensor, bool]


class Guard:
    """A condition under which a value is needed. It implies its `parent`. The root, `Guard()`, always holds.

    `flag` is the boolean variable that says whether it holds. It is lazy: it computes a condition only if the
    parent holds.
    """

    def __init__(self, parent: Guard | None = None, flag: Tensor | None = None) -> None:
        self.parent, self.flag = parent, flag
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.side: Side | None = None
        #: For a union: the guards of which one must hold.
        self.alternatives: tuple[Guard, ...] = ()
        self._children: dict[Side | frozenset[Guard], Guard] = {}

    def enclosing(self) -> Iterator[Guard]:
        """The parent, its parent, and so on."""
        guard = self
        while guard.parent is not None:
            yield (guard := guard.parent)

    def on_side(self, condition: Tensor, holds: bool) -> Guard:
        """The guard under which this one holds, and the truth of `condition` is `holds`."""
        # The condition may be the flag of an earlier gradient's guard, and then stands for a chain of them.
        chain = [(condition, holds)]
        while chain[-1] not in self._children and chain[-1][1] and (parts := _conjuncts(chain[-1][0])):
            chain.append((parts[0], True))
        guard = self._children.get(chain[-1]) or self._child(*chain[-1])
        for flag, _ in reversed(chain[:-1]):
            guard = self._children[flag, True] = guard._child(_conjuncts(flag)[1], True)
        return guard

    def _child(self, condition: Tensor, holds: bool) -> Guard:
        side = _without_comparison(condition, holds)
        if side not in self._children:
            if any(guard.side == side for guard in (self, *self.enclosing())):
                return self
            test = (math.neq if side[1] else math.eq)(side[0], 0)
            flag = test if self.flag is None else ifelse(self.flag, test, constant(False))
            self._children[side] = Guard(self, flag)
            self._children[side].side = side
        return self._children[side]

    def widen(self, gradient: Tensor, wider: Guard, variable: Tensor) -> Tensor:
        """A `gradient` that is valid under this guard, set to zero where only `wider` holds."""
        if self is wider or self.flag is None:
            return gradient
        condition, holds = self.side if self.side and self.parent is wider else (self.flag, True)
        return guarded(gradient, condition, holds, variable)

    def _opposite(self) -> Guard | None:
        if self.parent is None or self.side is None:
            return None
        return self.parent._children.get((self.side[0], not self.side[1]))


def _conjuncts(flag: Tensor) -> list[Tensor]:
    """`a` and `b`, if `flag` is `ifelse(a, b, False)`."""
    parts = unguarded(flag)
    return [parts[1], parts[0]] if parts and parts[2] else []


def _without_comparison(condition: Tensor, holds: bool) -> Side:
    """The same side, in terms of `x` where the condition is `x != 0` or `x == 0`."""
    while operands := operands_of(condition, math.neq) or operands_of(condition, math.eq):
        if uniform_value(operands[1]) != 0:
            break
        condition, holds = operands[0], holds == bool(operands_of(condition, math.neq))
    return condition, holds


def union(guards: Iterable[Guard]) -> Guard:
    """The guard that holds where any of `guards` does. There must be at least one."""
    found = dict.fromkeys(guards)
    if len(found) > 1:
        for guard in list(found):
            # Both sides of a choice together are its parent.
            while guard.parent is not None and guard._opposite() in found and guard.parent not in found:
                found[guard := guard.parent] = None
        found = {guard: None for guard in found if found.keys().isdisjoint(guard.enclosing())}
    covered = {alternative for guard in found for alternative in guard.alternatives}
    first, *others = alternatives = tuple(guard for guard in found if guard not in covered)
    if not others:
        return first
    common = set(first.enclosing()).intersection(*[guard.enclosing() for guard in others])
    parent, key = max(common, key=lambda guard: guard.depth), frozenset(alternatives)
    if key not in parent._children:
        flags = [guard.flag for guard in alternatives if guard.flag is not None]
        parent._children[key] = Guard(parent, functools.reduce(math.or_, flags))
        parent._children[key].alternatives = alternatives
    return parent._children[key]
