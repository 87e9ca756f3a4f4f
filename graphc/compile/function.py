"""`function`: from a graph to something to call."""

import atexit
import contextlib
import dataclasses
import functools
import gc
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from graphc.backends.profile import Profile
from graphc.backends.python import NumPyFunction
from graphc.backends.request import Request
from graphc.compile.copying import ClosedGraph, Copyable
from graphc.compile.interface import In, Out, SharedIn, close_graph
from graphc.compile.mode import Mode, get_mode
from graphc.compile.ownership import own_copy, with_own_objects
from graphc.config import config
from graphc.graph.basic import Apply, as_list
from graphc.graph.drawing import notebook_picture
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import extend_message
from graphc.graph.shared import SharedVariable
from graphc.rewrite import optimize
from graphc.rewrite.engine import RULES


class FunctionMaker:
    """What a function was made from: its `arguments`, `outputs` and `mode`, and the rewritten `fgraph`.

    As in Theano, `inputs` and `expanded_inputs` list the arguments and then the shared variables.
    """

    def __init__(
        self,
        arguments: list[In],
        shared: list[SharedVariable],
        outputs: list[Out],
        mode: Mode,
        graph: ClosedGraph,
    ) -> None:
        self.arguments, self.outputs, self.mode = arguments, outputs, mode
        implicit = [SharedIn(x, x.name, x.container, graph.updates.get(x)) for x in shared]
        self.inputs = self.expanded_inputs = [*arguments, *implicit]
        self._graph = graph

    @functools.cached_property
    def rewrites(self) -> list[tuple[str, str]]:
        """For each rewrite that fired, in order: the rule's name, and the Op that it replaced."""
        # A function that is found in the cache needs no rewriting, so this waits until it is asked for.
        return optimize(self._graph, self.mode.query)

    @property
    def fgraph(self) -> FunctionGraph:
        """The graph that runs."""
        _ = self.rewrites
        return self._graph

    def convert(self, position: int, value: Any) -> Any:
        """Argument `position` in its type's own form."""
        given = self.arguments[position]
        try:
            return given.variable.type.filter(value, strict=given.strict, allow_downcast=given.allow_downcast)
        except Exception as error:
            where = f", made at:\n  {given.variable.origin}" if given.variable.origin else "."
            extend_message(error, f"\nBad input argument {position}, for {given.variable}{where}")
            raise

    def link(
        self, shared: Sequence[SharedVariable], updated: list[int], single: bool, profile: Profile | None
    ) -> Any:
        """The backend's function."""
        query = self.mode.query
        chosen = [rule for rule in RULES.values() if query.admits(rule.tags | set(rule.stages))]
        is_own = all(rule.transform.__module__.startswith("graphc.") for rule in chosen)
        containers = [variable.container for variable in shared]
        rewrites = repr((self.mode, sorted(rule.name for rule in chosen))) if is_own else None
        request = Request(
            self._graph,
            lambda: self.fgraph,
            rewrites,
            containers,
            updated,
            single,
            self.convert,
            profile or Profile(),
            profile is not None,
        )
        return self.mode.link(request)


class Function(Copyable):
    """A compiled graph. Call it with a value for each input, by position or by name.

    Arguments are always checked, at next to no cost, so setting `trust_input` has no effect.
    """

    def __init__(
        self,
        maker: FunctionMaker,
        shared: list[SharedVariable],
        updated: list[int],
        form: Any,
        name: str | None,
        profile: Profile | None = None,
    ) -> None:
        self.maker, self.name, self.profile = maker, name, profile
        self.trust_input = False
        self._shared = shared
        self._keys = list(form) if isinstance(form, Mapping) else None
        self._single = form is not None and not isinstance(form, list | tuple | Mapping)
        self._defaults = {
            i: own_copy(maker.convert(i, x.value))
            for i, x in enumerate(maker.arguments)
            if x.value is not None
        }
        self._stateful = [
            position for position, given in enumerate(maker.arguments) if given.update is not None
        ]
        # One order for all functions, so that no two wait for each other.
        self._locks = sorted({shared[position].container.lock for position in updated}, key=id)
        single = self._single and not self._stateful
        outputs = list(maker._graph.outputs)
        self._linked = maker.link(shared, updated, single, profile)
        run = with_own_objects(self._linked.run, outputs, [shared[k].container for k in updated], single)
        self._run = run if profile is None else functools.partial(_timed, run, profile)
        is_plain = not (self._locks or self._stateful or self._keys is not None)
        self._plain_count = len(maker.arguments) if is_plain else -1

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == self._plain_count and not keywords:
            return self._run(*arguments)
        if keywords or len(arguments) != len(self.maker.arguments):
            arguments = self._bind(arguments, keywords)
        held = 0
        try:
            for lock in self._locks:
                lock.acquire()
                held += 1
            results = self._run(*arguments)
        finally:
            for lock in self._locks[:held]:
                lock.release()
        if self._stateful:
            count = len(self.maker.outputs)
            self._defaults.update(zip(self._stateful, results[count:]))
            results = results[0] if self._single else results[:count]
        return results if self._keys is None else dict(zip(self._keys, results))

    def _bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        inputs = self.maker.arguments
        if len(arguments) > len(inputs):
            raise TypeError(f"Too many arguments: {self} takes {len(inputs)}, but got {len(arguments)}.")
        values = dict(enumerate(arguments))
        for name, value in keywords.items():
            position = self._position(name)
            if position in values:
                raise TypeError(f"{self} got two values for the input {name!r}.")
            values[position] = value
        values = self._defaults | values
        if missing := [given.variable for position, given in enumerate(inputs) if position not in values]:
            raise TypeError(f"Missing required input: {self} got no value for {missing}.")
        return tuple(values[position] for position in range(len(inputs)))

    def _position(self, key: Any) -> int:
        found = [i for i, given in enumerate(self.maker.arguments) if key in (i, given.name, given.variable)]
        if len(found) != 1:
            names = [given.name for given in self.maker.arguments]
            raise TypeError(f"{self} has {len(found)} inputs named {key!r}. The names are {names}.")
        return found[0]

    def __getitem__(self, key: Any) -> Any:
        """A copy of the default value of an input, by its position, name or variable."""
        return own_copy(self._defaults.get(self._position(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        position = self._position(key)
        self._defaults[position] = own_copy(self.maker.convert(position, value))

    def plan(self, after: str | None = None) -> str:
        """The steps that a call runs, as text: checks, allocations, kernels and routines.

        Parameters
        ----------
        after
            The name of one of the planner's passes, for the plan as that pass left it. "all" gives the plan
            after each pass that changed it.
        """
        if isinstance(self._linked, NumPyFunction):
            raise ValueError("This function runs on NumPy, and has no plan. Compile it with mode='FAST_RUN'.")
        texts = self._linked.plans()
        if after == "all":
            pairs = zip(texts.items(), [None, *texts.values()])
            return "\n\n".join(
                f"=== {name}\n{'(no change)' if text == before else text}" for (name, text), before in pairs
            )
        if after is not None and after not in texts:
            raise ValueError(f"There is no pass {after!r}. Use 'all', or one of {', '.join(texts)}.")
        return texts[after or [*texts][-1]]

    def c_source(self) -> str:
        """The generated C: one function for each kernel. On a GPU it is CUDA."""
        if isinstance(self._linked, NumPyFunction):
            raise ValueError("This function runs on NumPy, and has no C. Compile it with mode='FAST_RUN'.")
        return self._linked.source()

    @property
    def python_nodes(self) -> list[Apply]:
        """The nodes that run in Python, through `perform`. A wholly native function has none."""
        return list(self._linked.nodes if isinstance(self._linked, NumPyFunction) else self._linked.callbacks)

    def _repr_svg_(self) -> str | None:
        return notebook_picture(self)

    def get_shared(self) -> list[SharedVariable]:
        """The shared variables that the function reads or updates."""
        return list(self._shared)

    def __repr__(self) -> str:
        return f"<function {self.name}>" if self.name else "<function>"


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects that live to its end. Scanning them would take a third of its time."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _timed(run: Callable[..., Any], profile: Profile, *arguments: Any) -> Any:
    start = time.perf_counter()
    try:
        return run(*arguments)
    finally:
        profile.call_seconds += time.perf_counter() - start
        profile.call_count += 1


def function(
    inputs: Sequence[Any],
    outputs: Any = None,
    mode: Mode | str | None = None,
    updates: Any = None,
    givens: Any = None,
    no_default_updates: bool | list[Any] = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: Any = None,
    on_unused_input: str | None = None,
) -> Function:
    """Compiles the graph from `inputs` to `outputs`: a variable, a list or a dict of them, or None.

    `updates` pairs shared variables with their next values. Outputs and updates all read the old values,
    and a call that fails updates nothing. `givens` pairs variables with what replaces them.
    `no_default_updates` turns off the `default_update` of all shared variables, or of those listed.
    `allow_input_downcast` lets arguments lose precision. `on_unused_input` is "raise", "warn" or "ignore".
    With `profile`, the function's `profile` has the time of each step, and is printed when Python exits.
    `accept_inplace` has no effect: an Op that overwrites an input gets a copy.
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"The inputs must be a list, even of one variable, not {inputs!r}.")
    declared = [dataclasses.replace(x) if isinstance(x, In) else In(x) for x in inputs]
    for given in declared:
        given.allow_downcast = allow_input_downcast if given.allow_downcast is None else given.allow_downcast
    results = list(outputs.values()) if isinstance(outputs, Mapping) else as_list(outputs)
    unused = on_unused_input or config.on_unused_input
    graph, shared, updated = close_graph(
        declared, results, updates, givens, no_default_updates, rebuild_strict, unused
    )
    maker = FunctionMaker(
        declared, shared, [y if isinstance(y, Out) else Out(y) for y in results], get_mode(mode), graph
    )
    report = Profile(profile if isinstance(profile, str) else name) if profile else None
    if report is not None:
        atexit.register(lambda: report.summary() if report.call_count else None)
    with _collector_paused():
        return Function(maker, shared, updated, outputs, name, report)
