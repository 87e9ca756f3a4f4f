"""`function`: from a graph to something to call."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from graphc.backends.c.function import NativeFunction
from graphc.backends.c.native_call import NativeCall
from graphc.backends.profile import Profile
from graphc.backends.python import NumPyFunction
from graphc.backends.request import Request
from graphc.compile.describing import SignatureOfInputs, described
from graphc.compile.dormant import dormant_class
from graphc.compile.interface import ClosedGraph, In, Out, SharedIn, close_graph
from graphc.compile.mode import Executable, Mode, get_mode
from graphc.compile.ownership import own_copy, with_own_objects
from graphc.config import config
from graphc.graph.basic import Apply, Variable, as_list
from graphc.graph.dialect import is_theano_code
from graphc.graph.drawing import notebook_picture
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.late import late
from graphc.graph.origin import extend_message
from graphc.graph.shared import Container, SharedVariable
from graphc.graph.traversal import Memo, Pairs, rebuild
from graphc.rewrite import optimize
from graphc.rewrite.engine import RULES

_Shared = TypeVar("_Shared", bound=SharedVariable)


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

    def convert(self, position: int, value: object) -> object:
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
    ) -> Executable:
        """Hands the graph to the mode's backend, and returns what runs it."""
        query = self.mode.query
        chosen = [rule for rule in RULES.values() if query.admits(rule.tags | set(rule.stages))]
        is_own = all(rule.transform.__module__.startswith("graphc.") for rule in chosen)
        containers = [variable.container for variable in shared]
        # The cache's key. A user's rule can change its code and keep its name, so there is none then.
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


class Function:
    """A compiled graph, as `function` makes it. Call it with a value for each input, by position or by name.

    It can be copied and pickled. A pickle or a deep copy has its own shared variables.

    Attributes
    ----------
    maker
        What it was made from. `maker.fgraph` is the graph that runs.
    profile
        The time of each step, if it was compiled with `profile=True`.
    trust_input
        Has no effect: arguments are always checked, at next to no cost.
    """

    __signature__ = SignatureOfInputs()

    def __init__(
        self,
        maker: FunctionMaker,
        shared: list[SharedVariable],
        updated: list[int],
        form: object,
        name: str | None,
        profile: Profile | None = None,
    ) -> None:
        self.maker, self.name, self.profile = maker, name, profile
        self.trust_input = False
        self._shared = shared
        self._keys = list(form) if isinstance(form, Mapping) else None
        self._single = form is not None and not isinstance(form, list | tuple | Mapping)
        inputs = list(enumerate(maker.arguments))
        self._containers = [_container_of(given) for given in maker.arguments]
        for position, given in inputs:
            if given.value is not None and not isinstance(given.value, Container):
                self[position] = given.value
        self._stateful = [i for i, x in inputs if x.update is not None]
        # One order for all functions, so that no two wait for each other.
        self._locks = sorted({shared[position].container.lock for position in updated}, key=id)
        single = self._single and not self._stateful
        outputs = list(maker._graph.outputs)
        self._linked = maker.link(shared, updated, single, profile)
        run = with_own_objects(self._linked.run, outputs, [shared[k].container for k in updated], single)
        self._run = run if profile is None else _timed(run, profile)
        is_plain = not (self._locks or self._stateful or self._keys is not None)
        #: A call with this many arguments goes straight to the backend.
        self._plain_count = len(maker.arguments) if is_plain else -1

    def __call__(self, *arguments: object, **keywords: object) -> Any:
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
            for position, value in zip(self._stateful, results[count:]):
                self._containers[position].storage[0] = value
            results = results[0] if self._single else results[:count]
        return results if self._keys is None else dict(zip(self._keys, results))

    def _exact_call(self) -> Callable[..., Any] | None:
        """If the backend has it: a call that gives None where an argument would have to be converted."""
        is_bare = self._plain_count >= 0 and self._run is self._linked.run
        return self._linked.run_if_exact() if is_bare and isinstance(self._linked, NativeFunction) else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the function's graph to a model file, as `graphc.save` does."""
        late.save(path, self)

    def native(self, *arguments: object) -> NativeCall:
        """The function as a C address, for arguments with the shapes of these. It runs without Python.

        The shared variables keep their present values. [The manual](native.md) has the contract.

        Examples
        --------
        >>> import scipy.integrate
        >>> x = T.dscalar()
        >>> integrand = graphc.function([x], T.exp(-x), "FAST_RUN").native(0.0)
        >>> round(scipy.integrate.quad(integrand.for_quad(), 0, np.inf)[0], 9)
        1.0
        """
        if not isinstance(self._linked, NativeFunction):
            raise ValueError("Only the C backend gives an address. Compile with mode='FAST_RUN', on the CPU.")
        if self._locks or self._stateful:
            raise ValueError("A function with updates has no address. Pass its state as arguments.")
        given = [self.maker.convert(*pair) for pair in enumerate(self._bind(arguments, {}))]
        return NativeCall(self._linked, given, [x.get_value() for x in self._shared])

    def _bind(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> tuple[object, ...]:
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

    def _position(self, key: int | str | Variable) -> int:
        found = [i for i, given in enumerate(self.maker.arguments) if key in (i, given.name, given.variable)]
        if len(found) != 1:
            names = [given.name for given in self.maker.arguments]
            raise TypeError(f"{self} has {len(found)} inputs named {key!r}. The names are {names}.")
        return found[0]

    def __getitem__(self, key: int | str | Variable) -> Any:
        """A copy of the default value of an input, by its position, name or variable."""
        return own_copy(self._defaults.get(self._position(key)))

    def __setitem__(self, key: int | str | Variable, value: object) -> None:
        position = self._position(key)
        self._containers[position].storage[0] = own_copy(self.maker.convert(position, value))

    @property
    def container(self) -> dict[int | str | Variable, Container]:
        """What holds each input's default, by position, name and variable. `In(value=...)` can share it."""
        found: dict[int | str | Variable | None, Container] = {x: x.container for x in self._shared}
        for position, (given, container) in enumerate(zip(self.maker.arguments, self._containers)):
            found |= dict.fromkeys([position, given.name, given.variable], container)
        return {key: container for key, container in found.items() if key is not None}

    @property
    def value(self) -> Function:
        """Theano's spelling: `f.value[key]` is `f[key]`."""
        return self

    def __contains__(self, key: int | str | Variable) -> bool:
        return key in self.container

    @property
    def defaults(self) -> list[tuple[bool, bool, object]]:
        """For each input: whether it is required, whether its default stays the same, and that default."""
        values = [container.storage[0] for container in self._containers]
        return [(x is None, x is not None and i not in self._stateful, x) for i, x in enumerate(values)]

    @property
    def _defaults(self) -> dict[int, object]:
        return {i: held.storage[0] for i, held in enumerate(self._containers) if held.storage[0] is not None}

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

    def copy(
        self,
        share_memory: bool = False,
        swap: Mapping[_Shared, SharedVariable] | None = None,
        delete_updates: bool = False,
        name: str | None = None,
        profile: bool | str | Profile | None = None,
    ) -> Function:
        """A function of the same graph, on the same shared variables.

        Parameters
        ----------
        share_memory
            Has no effect: a function keeps no intermediate values.
        swap
            A dict from shared variables to others of the same type, which the copy reads and updates instead.
        delete_updates
            Whether the copy updates nothing, not even random state.

        Examples
        --------
        >>> count, other = graphc.shared(0), graphc.shared(100)
        >>> step = graphc.function([], count, updates={count: count + 1})
        >>> step.copy(swap={count: other})()
        array(100)
        >>> count.get_value(), other.get_value()
        (array(0), array(101))
        """
        swaps = list(dict(swap or {}).items())
        for old, new in swaps:
            _check_swap(old, new, self._shared)
        recipe = self._recipe(dict(swaps))
        if delete_updates:
            recipe["updates"] = []
            for given in recipe["inputs"]:
                given.update = None
        recipe["name"] = name or (self.name and f"{self.name} copy")
        twin = _compile(recipe, profile)
        twin.trust_input = self.trust_input
        return twin

    def _recipe(self, swap: Memo) -> dict[str, Any]:
        """Arguments of `function` that give this function, with the present defaults of its inputs."""
        graph, count = self.maker._graph, len(self.maker.outputs)
        memo = {given.variable: given.variable for given in self.maker.arguments} | swap
        results = rebuild(graph.results, memo)
        outputs, next_defaults = results[:count], dict(zip(self._stateful, results[count:]))
        inputs = [
            dataclasses.replace(given, value=self._defaults.get(i), update=next_defaults.get(i))
            for i, given in enumerate(self.maker.arguments)
        ]
        keyed = outputs if self._keys is None else dict(zip(self._keys, outputs))
        return {
            "inputs": inputs,
            "outputs": outputs[0] if self._single else keyed,
            "mode": self.maker.mode,
            "updates": list(zip(rebuild(graph.updates, memo), rebuild(graph.updates.values(), memo))),
            "name": self.name,
        }

    def __copy__(self) -> Function:
        return self.copy()

    def __getstate__(self) -> dict[str, object]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        del public["maker"], public["profile"]
        recipe = self._recipe({})
        # Functions that share a container still do after they were pickled together.
        for given, container in zip(recipe["inputs"], self._containers):
            given.value = container
        return public | {"_pending": recipe, "_needs_alias": False}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        # A mode that version 1 pickled does not say whether it is Theano's. The program that loads it does.
        if "_needs_alias" not in state:
            self._needs_alias = is_theano_code()
        self.__class__ = dormant_class(type(self), _compile)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        inputs = ", ".join(described(given.variable, given.name) for given in self.maker.arguments)
        outputs = ", ".join(described(output.variable) for output in self.maker.outputs)
        return f"<function{f' {self.name}' if self.name else ' '}({inputs}) -> {outputs or None}>"


def _container_of(given: In) -> Container:
    if not isinstance(given.value, Container):
        return Container.empty(given.variable.type)
    if given.value.type != given.variable.type:
        raise TypeError(f"A container of a {given.value.type} cannot hold the default of {given.variable}.")
    return given.value


def _check_swap(old: SharedVariable, new: object, shared: list[SharedVariable]) -> None:
    if not any(old is variable for variable in shared):
        raise ValueError(f"Cannot swap {old}: it is not a shared variable of this function.")
    if not isinstance(new, SharedVariable) or new.type != old.type:
        found = f"{new} ({getattr(new, 'type', type(new).__name__)})"
        raise TypeError(f"{old} can be swapped only for a shared variable of {old.type}, not {found}.")


def _compile(
    recipe: dict[str, Any], profile: bool | str | Profile | None = None, by_alias: bool = False
) -> Any:
    """Compiles a copy's graph anew, which the cache makes quick."""
    compile = late.theano_function if by_alias else function
    # The recipe's updates hold the default ones of the time when the function was first made.
    return compile(**recipe, no_default_updates=True, on_unused_input="ignore", profile=profile)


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


def _timed(run: Callable[..., object], profile: Profile) -> Callable[..., Any]:
    def timed_run(*arguments: object) -> object:
        start = profile.clock()
        try:
            return run(*arguments)
        finally:
            profile.call_seconds += profile.clock() - start
            profile.call_count += 1

    return timed_run


def function(
    inputs: Sequence[Variable | In],
    outputs: Variable | Out | Sequence[Variable | Out] | Mapping[Any, Variable | Out] | None = None,
    mode: Mode | str | None = None,
    updates: Pairs = None,
    givens: Pairs = None,
    no_default_updates: bool | Sequence[Variable] = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: bool | str | Profile | None = None,
    on_unused_input: str | None = None,
) -> Function:
    """Compiles the graph from `inputs` to `outputs` into a function on arrays.

    Parameters
    ----------
    inputs
        A list of variables, or of `In` for one with options. Shared variables are not listed.
    outputs
        A variable, a list or a dict of them, or None. The function returns the same form.
    mode
        A `Mode`, or a name such as "FAST_RUN", "FAST_COMPILE" or "DebugMode". The default is `config.mode`.
    updates
        Shared variables with their next values, as a dict or a list of pairs. Outputs and updates all read
        the old values. A call that fails updates nothing.
    givens
        Variables with what replaces them in the graph, in the same forms.
    no_default_updates
        Turns off the `default_update` of all shared variables, or of those in a list.
    accept_inplace
        Has no effect: an Op that overwrites an input gets a copy.
    rebuild_strict
        Whether each replacement in `givens` must have the type of its variable.
    allow_input_downcast
        Whether an argument may lose precision, as a float64 array does for a float32 input.
    profile
        Whether to time each step. The function's `profile` has the times, and is printed when Python exits.
        Given another function's `profile`, it adds to that.
    on_unused_input
        What to do about an input that no output or update needs: "raise", "warn" or "ignore".

    Raises
    ------
    MissingInputError
        If the graph needs a variable that is not among the inputs.

    Examples
    --------
    >>> x, y = T.dvectors("x", "y")
    >>> f = graphc.function([x, y], {"sum": x + y, "dot": x @ y})
    >>> f([1, 2], y=[3, 4])
    {'sum': array([4., 6.]), 'dot': array(11.)}

    A step of gradient descent:

    >>> w = graphc.shared(4.0)
    >>> cost = w**2
    >>> step = graphc.function([], cost, updates=[(w, w - 0.25 * graphc.grad(cost, w))])
    >>> step(), step(), w.get_value()
    (array(16.), array(4.), array(1.))
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"The inputs must be a list, even of one variable, not {inputs!r}.")
    declared = [dataclasses.replace(x) if isinstance(x, In) else In(x) for x in inputs]
    for given in declared:
        given.allow_downcast = allow_input_downcast if given.allow_downcast is None else given.allow_downcast
    results: list[Variable | Out] = as_list([*outputs.values()] if isinstance(outputs, Mapping) else outputs)
    unused = on_unused_input or config.on_unused_input
    graph, shared, updated = close_graph(
        declared, results, updates, givens, no_default_updates, rebuild_strict, unused
    )
    outs = [y if isinstance(y, Out) else Out(y) for y in results]
    maker = FunctionMaker(declared, shared, outs, get_mode(mode), graph)
    report = profile if isinstance(profile, Profile) else None
    if profile and report is None:
        report = Profile(profile if isinstance(profile, str) else name)
        report.print_at_exit()
    with _collector_paused():
        return Function(maker, shared, updated, outputs, name, report)
