"""What the compiler asks of a backend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphc.backends.profile import Profile
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.shared import Container


@dataclass
class Request:
    """A function to be made.

    The graph's inputs are the arguments, then one for each of `containers`. Its outputs are the results,
    then one for each of `updated`, which says into which container that value goes.

    A backend makes an object whose `run` takes all arguments by position. It gives a list of the results, or
    with `single` the only one. Either all updates happen, or none.
    """

    #: The graph as it was built. Only until `rewritten` is called, which changes it in place.
    graph: FunctionGraph
    rewritten: Callable[[], FunctionGraph]
    #: Names the rules that `rewritten` applies. None if their code is not all graphc's own.
    rewrites: str | None
    containers: list[Container]
    updated: list[int]
    single: bool
    #: Gives argument `position` in its type's own form, or raises.
    convert: Callable[[int, Any], Any]
    #: Gets the time of each stage of compiling, and with `is_timed` that of each step of each call.
    profile: Profile
    is_timed: bool

    @property
    def argument_count(self) -> int:
        """The number of inputs that the caller passes."""
        return len(self.graph.inputs) - len(self.containers)

    @property
    def updated_inputs(self) -> list[int]:
        """The positions of the updated shared variables among the graph's inputs."""
        return [self.argument_count + position for position in self.updated]
