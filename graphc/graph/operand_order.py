"""The order in which Theano's walks meet the operands of an expression.

Programs collect their parameters by such a walk and save them as a list, so the order matters. graphc builds
some expressions from other nodes than Theano does. The last node of such an expression records a path to each
operand, in Theano's order. A path is a tuple of input positions, so it stays valid in a copy of the graph.
"""

import collections
import functools
import inspect
from collections.abc import Callable, Container, Iterable, Iterator
from typing import ParamSpec, TypeVar

from graphc.graph.basic import Apply, Variable, as_list, next_serial
from graphc.graph.dtypes import integer_dtypes

P = ParamSpec("P")
R = TypeVar("R")


def operands_of(node: Apply, blockers: Container[Variable] = ()) -> list[Variable]:
    """What a walk visits after `node`: its noted operands, and then its inputs."""
    return [*noted_operands(node, blockers), *node.inputs]


def noted_operands(node: Apply, blockers: Container[Variable]) -> Iterator[Variable]:
    """The ends of the node's paths. A path is left out if it is blocked, or if a rewrite has broken it."""
    for path in getattr(node.tag, "operand_paths", ()):
        operands = node.inputs
        for position in path:
            if position >= len(operands):
                break
            x = operands[position]
            operands = [] if x.owner is None or x in blockers else x.owner.inputs
        else:
            yield x


def note_order(node: Apply, operands: Iterable[Variable], since: int = -2) -> None:
    """Makes walks from `node` meet `operands` in this order. Those that it does not depend on are left out.

    The search passes only through variables whose serial is greater than `since`.
    """
    wanted = dict.fromkeys(operands)
    # A breadth-first search. For each variable: the one from which it was reached (None for `node` itself),
    # and its position among the inputs there.
    links: dict[Variable, tuple[Variable | None, int]] = {}
    missing = len(wanted)
    pending: collections.deque[Variable | None] = collections.deque([None])
    while pending and missing:
        y = pending.popleft()
        for position, x in enumerate(node.inputs if y is None else y.owner.inputs):
            if x not in links:
                links[x] = y, position
                if x in wanted:
                    missing -= 1
                if x.owner is not None and x.serial > since:
                    pending.append(x)

    def path_to(x: Variable | None) -> tuple[int, ...]:
        positions = []
        while x is not None:
            x, position = links[x]
            positions.append(position)
        return tuple(reversed(positions))

    node.tag.operand_paths = tuple(map(path_to, _met_parts(wanted, links)))


def _met_parts(operands: Iterable[Variable], met: Container[Variable]) -> Iterator[Variable]:
    """The operands that are among `met`. The parts of a shape that was taken apart stand for it."""
    pending = list(operands)[::-1]
    seen = set()
    while pending:
        x = pending.pop()
        if x in met:
            yield x
        elif x not in seen and x.owner is not None and getattr(x, "dtype", None) in integer_dtypes:
            seen.add(x)
            pending += reversed(x.owner.inputs)


def found_in_order(*names: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A decorator. Walks from the function's results meet the arguments of these names in this order.

    A random variable's state comes before them.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def ordered(*arguments: P.args, **options: P.kwargs) -> R:
            start = next_serial()
            results = function(*arguments, **options)
            given = signature.bind(*arguments, **options).arguments
            operands = list(_variables_in([given.get(name) for name in names]))
            for y in _variables_in(results):
                if y.owner is not None and y.serial > start:
                    note_order(y.owner, [*as_list(getattr(y, "rng", None)), *operands], start)
            return results

        return ordered

    return decorate


def _variables_in(item: object) -> Iterator[Variable]:
    if isinstance(item, Variable):
        yield item
    elif isinstance(item, list | tuple):
        for member in item:
            yield from _variables_in(member)
