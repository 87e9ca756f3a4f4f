"""Theano's ways to write and register rewrites, on top of the rule engine."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Literal, TypeVar

from graphc.graph.basic import Apply, Constant, Variable, as_list
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.op import Op
from graphc.graph.tensor import Tensor
from graphc.ops.shapes.create import uniform_value
from graphc.rewrite.engine import RULES, STAGES, Replacement, Rule, apply_rules

#: The Ops, or their classes, that a rewrite is tried on. None means all.
_Tracked = Sequence[object] | None
#: A node's new outputs, or a dict of replacements. False and None leave the node as it is.
_Replacement = Sequence[Variable] | dict[Tensor, Tensor] | Literal[False] | None
_Transform = Callable[[Apply], _Replacement]
_Built = TypeVar("_Built")

_rewritten: ContextVar[FunctionGraph | None] = ContextVar("rewritten_graph", default=None)


@contextlib.contextmanager
def _rewriting(fgraph: FunctionGraph) -> Iterator[None]:
    token = _rewritten.set(fgraph)
    try:
        yield
    finally:
        _rewritten.reset(token)


class WhileRewriting:
    """An attribute that variables or nodes have inside a user's rewrite: `read(fgraph, item)`."""

    def __init__(self, name: str, read: Callable[[FunctionGraph, Any], object]) -> None:
        self.name, self.read = name, read

    def __get__(self, item: Variable | Apply | None, owner: type) -> object:
        if item is None:
            return self
        if (fgraph := _rewritten.get()) is None:
            raise AttributeError(f"{self.name} exists only inside a rewrite. Elsewhere, use fgraph.clients.")
        return self.read(fgraph, item)


class LocalOptimizer:
    """A rewrite of one node. `transform(node)` gives its new outputs, a dict of replacements, or False.

    `tracks()` lists the Ops, or their classes, that it is tried on. None means all.
    """

    def tracks(self) -> _Tracked:
        """The Ops that the rewrite is tried on."""
        return None

    def transform(self, node: Apply) -> _Replacement:
        """What replaces the node's outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define transform(node).")

    def rules(self, name: str, stages: Sequence[str] = (), tags: Iterable[str] = ()) -> list[Rule]:
        """This rewrite for the engine."""

        def transform(fgraph: FunctionGraph, node: Apply) -> Replacement:
            with _rewriting(fgraph):
                return self.transform(node) or None

        # Its module marks the rule as a user's. A function that may meet such a rule bypasses the cache.
        transform.__module__ = "user"
        # Some of Theano's Ops are functions here. What they build cannot be told, so every node is offered.
        matches = [m if isinstance(m, Op | type) else Op for m in self.tracks() or [Op]]
        return [Rule(name, transform, tuple(matches), tuple(stages), frozenset([name, *tags]))]


class _FromFunction(LocalOptimizer):
    def __init__(self, function: _Transform, tracked: _Tracked) -> None:
        self.function, self.tracked, self.__name__ = function, tracked, function.__name__

    def tracks(self) -> _Tracked:
        return self.tracked

    def transform(self, node: Apply) -> _Replacement:
        return self.function(node)


def local_optimizer(
    tracks: _Tracked, inplace: bool = False, requirements: object = ()
) -> Callable[[_Transform], LocalOptimizer]:
    """Turns a function of a node into a `LocalOptimizer`. `inplace` and `requirements` have no effect."""
    return functools.partial(_FromFunction, tracked=tracks)


class PatternSub(LocalOptimizer):
    """Replaces what matches `in_pattern` by `out_pattern`.

    A pattern is a tuple of an Op and patterns, a name that stands for any variable, a number, or a dict with
    a "pattern" and a "constraint" on the variable. Inner variables must have one reader, unless
    `allow_multiple_clients`.
    """

    def __init__(
        self, in_pattern: Any, out_pattern: Any, allow_multiple_clients: bool = False, name: str | None = None
    ) -> None:
        self.in_pattern, self.out_pattern, self.shares = in_pattern, out_pattern, allow_multiple_clients
        self.__name__ = name or f"{in_pattern} -> {out_pattern}"

    def tracks(self) -> _Tracked:
        return [(self.in_pattern["pattern"] if isinstance(self.in_pattern, dict) else self.in_pattern)[0]]

    def transform(self, node: Apply) -> _Replacement:
        named: dict[str, Tensor] = {}
        if not self._matches(self.in_pattern, node.outputs[0], named, is_root=True):
            return False
        new = self._build(self.out_pattern, named)
        old = node.outputs[0]
        return [new] if (new.dtype, new.broadcastable) == (old.dtype, old.broadcastable) else False

    def _matches(self, pattern: Any, x: Tensor, named: dict[str, Tensor], is_root: bool = False) -> bool:
        if isinstance(pattern, dict):
            is_allowed = pattern.get("constraint", lambda _: True)(x)
            return is_allowed and self._matches(pattern["pattern"], x, named, is_root)
        if isinstance(pattern, str):
            return named.setdefault(pattern, x) is x
        if not isinstance(pattern, tuple | list):
            return bool(uniform_value(x) == (pattern.data if isinstance(pattern, Constant) else pattern))
        if x.owner is None or x.owner.op != pattern[0] or x.owner.nin != len(pattern) - 1:
            return False
        # `clients` is a `WhileRewriting` attribute.
        is_free = is_root or self.shares or len(x.clients) == 1  # type: ignore[attr-defined]
        return is_free and all(self._matches(p, y, named) for p, y in zip(pattern[1:], x.owner.inputs))

    def _build(self, pattern: Any, named: dict[str, Tensor]) -> Tensor:
        if isinstance(pattern, tuple | list):
            return pattern[0](*[self._build(part, named) for part in pattern[1:]])
        return named[pattern] if isinstance(pattern, str) else pattern


def OpSub(op1: Op, op2: Op) -> LocalOptimizer:
    """The rewrite that applies `op2` in the place of `op1`."""
    return _FromFunction(lambda node: op2.make_node(*node.inputs).outputs, [op1])


def OpRemove(op: Op) -> LocalOptimizer:
    """The rewrite that puts the inputs of `op` in the place of its outputs."""
    return _FromFunction(lambda node: node.inputs, [op])


class Optimizer:
    """A rewrite of a whole graph. `apply(fgraph)` changes it through `fgraph.replace`."""

    def add_requirements(self, fgraph: FunctionGraph) -> None:
        """Runs before `apply`."""

    def apply(self, fgraph: FunctionGraph) -> object:
        """Changes the graph."""

    def optimize(self, fgraph: FunctionGraph) -> object:
        """Runs this rewrite on `fgraph`."""
        with _rewriting(fgraph):
            self.add_requirements(fgraph)
            return self.apply(fgraph)

    __call__ = optimize

    def rules(self, name: str, stages: Sequence[str] = (), tags: Iterable[str] = ()) -> list[Rule]:
        """This rewrite for the engine."""
        raise NotImplementedError(
            f"{name} rewrites a whole graph, and only rewrites of a node can be registered. "
            "Write it with local_optimizer, or call its optimize(fgraph) yourself."
        )


class MergeOptimizer(Optimizer):
    """Makes one node of all that apply one Op to the same inputs."""

    def apply(self, fgraph: FunctionGraph) -> None:
        apply_rules(fgraph, [], merges=True)


class TopoOptimizer(Optimizer):
    """Applies one or several `LocalOptimizer`s to all nodes, until none fires. Options have no effect."""

    def __init__(
        self, local_opt: LocalOptimizer | Sequence[LocalOptimizer], *unused: object, **options: object
    ) -> None:
        self.members = as_list(local_opt)

    def apply(self, fgraph: FunctionGraph) -> None:
        apply_rules(fgraph, self.rules(type(self).__name__), merges=False)

    def rules(self, name: str, stages: Sequence[str] = (), tags: Iterable[str] = ()) -> list[Rule]:
        rules = []
        for number, member in enumerate(self.members):
            rules += member.rules(f"{name}.{number}" if number else name, stages, [name, *tags])
        return rules


def in2out(*local_opts: LocalOptimizer, **options: object) -> TopoOptimizer:
    """The `TopoOptimizer` of these rewrites."""
    return TopoOptimizer(local_opts)


class Registry:
    """Theano's `optdb`. `optdb["specialize"]` and the like stand for one stage."""

    def __init__(self, stage: str | None = None) -> None:
        self.stage = stage

    def __getitem__(self, stage: str) -> "Registry":
        stage = {"useless": "canonicalize", "uncanonicalize": "specialize"}.get(stage, stage)
        if stage not in STAGES:
            raise KeyError(f"There is no stage {stage!r}. The stages are {', '.join(STAGES)}.")
        return Registry(stage)

    def register(self, name: str, obj: LocalOptimizer | Optimizer, *tags: Any, **options: object) -> None:
        """Adds a rewrite under `name`. Outside a stage, a position comes before the tags."""
        stage = self.stage
        if stage is None:
            # Theano's own stages stand at the positions 1, 1.5 and 2.
            position, *rest = tags
            stage = "canonicalize" if position < 1.5 else "stabilize" if position < 2 else "specialize"
            tags = tuple(rest)
        RULES.update({rule.name: rule for rule in obj.rules(name, [stage], tags)})


optdb = Registry()


def _register(stage: str, lopt: Any, *tags: str, name: str | None = None, **options: object) -> Any:
    if isinstance(lopt, str):
        return lambda rewrite: _register(stage, rewrite, lopt, *tags, name=name)
    name = name or getattr(lopt, "__name__", type(lopt).__name__)
    # One rewrite may be in several stages, and a user's may have the name of a built-in one.
    optdb[stage].register(f"{name} ({stage})", lopt, name, "fast_run", *tags)
    return lopt


#: Each is a decorator that adds a `LocalOptimizer` to one stage of `FAST_RUN`. It may be given tags first.
register_canonicalize = functools.partial(_register, "canonicalize")
register_stabilize = functools.partial(_register, "stabilize")
register_specialize = functools.partial(_register, "specialize")


def copy_stack_trace(from_var: Variable, to_var: _Built) -> _Built:
    """Returns `to_var`. What a rewrite builds already has the line of what it replaces."""
    return to_var
