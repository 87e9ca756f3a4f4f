"""Applies rules to a `FunctionGraph` from a work list, stage by stage, and merges equal nodes throughout."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphc.graph.basic import Apply, Constant, as_list
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import inherit_origin
from graphc.graph.tensor import Tensor
from graphc.ops.shape import patternbroadcast

STAGES = ("merge", "canonicalize", "stabilize", "specialize", "device", "fusion")

#: Gives new outputs for a node (one variable, or a list with None for those that stay), or None.
Transform = Callable[[FunctionGraph, Apply], Any]


@dataclass(frozen=True)
class Rule:
    """A named transform, tried on nodes whose Op equals or is an instance of one of `matches`."""

    name: str
    transform: Transform
    matches: tuple[Any, ...]
    stages: tuple[str, ...]
    tags: frozenset[str]


RULES: dict[str, Rule] = {}


def rule(
    *matches: Any, stages: Sequence[str] = ("canonicalize",), tags: Iterable[str] = ("fast_run",)
) -> Callable[[Transform], Transform]:
    """Registers a function as a rule. Its name and its stages are tags too."""

    def register(transform: Transform) -> Transform:
        name = transform.__name__
        RULES[name] = Rule(name, transform, matches, tuple(stages), frozenset([name, *tags]))
        return transform

    return register


@dataclass(frozen=True)
class Query:
    """Chooses the rules that have a tag in `include` and none in `exclude`."""

    include: frozenset[str] = frozenset()
    exclude: frozenset[str] = frozenset()

    def including(self, *tags: str) -> "Query":
        """This query with more rules."""
        return Query(self.include | set(tags), self.exclude - set(tags))

    def excluding(self, *tags: str) -> "Query":
        """This query with fewer rules."""
        return replace(self, exclude=self.exclude | set(tags))

    def rules(self, stage: str) -> list[Rule]:
        """The chosen rules of one stage."""
        return [r for r in RULES.values() if stage in r.stages and self.admits(r.tags | {stage})]

    def admits(self, tags: frozenset[str]) -> bool:
        """Whether something with these tags is chosen."""
        return bool(tags & self.include) and not tags & self.exclude


def optimize(fgraph: FunctionGraph, query: Query) -> list[tuple[str, str]]:
    """Rewrites `fgraph` in place. Returns, for each rule that fired, its name and the Op that it replaced."""
    merges = query.admits(frozenset(["merge", "fast_compile", "fast_run"]))
    fired: list[tuple[str, str]] = []
    for stage in STAGES:
        rules = query.rules(stage)
        if rules or (merges and stage == "merge"):
            _Stage(fgraph, rules, merges, fired).run()
    return fired


class _Stage:
    def __init__(self, fgraph: FunctionGraph, rules: list[Rule], merges: bool, fired: list[Any]) -> None:
        self.fgraph, self.rules, self.merges, self.fired = fgraph, rules, merges, fired
        self.rules_by_op: dict[Any, list[Rule]] = {}
        self.nodes: dict[Hashable, Apply] = {}
        self.constants: dict[Hashable, Constant] = {}
        self.merged_constants: set[Constant] = set()

    def run(self) -> None:
        # Nodes are visited inputs first. What a change touches is visited before the walk goes on.
        pending = self.fgraph.toposort()[::-1]
        waiting = set(pending)
        touched: list[Apply] = []
        limit = len(self.fired) + 100 * len(pending) + 1000
        self.fgraph.listeners.append(touched.append)
        try:
            while pending:
                node = pending.pop()
                waiting.discard(node)
                if node in self.fgraph.apply_nodes:
                    self.visit(node)
                fresh = [node for node in dict.fromkeys(touched) if node not in waiting]
                touched.clear()
                waiting.update(fresh)
                pending += reversed(fresh)
                if len(self.fired) > limit:
                    names = sorted({name for name, _ in self.fired[-20:]})
                    raise RuntimeError(f"The rewrites {names} undo each other. Exclude one from the mode.")
        finally:
            self.fgraph.listeners.pop()

    def visit(self, node: Apply) -> None:
        is_hashable = type(node.op).__hash__ is not None
        if self.merges and is_hashable and self.merge(node):
            return
        for candidate in self.rules_for(node.op) if is_hashable else ():
            with inherit_origin(node.origin):
                outputs = as_list(candidate.transform(self.fgraph, node) or None)
                changes = [(old, new) for old, new in zip(node.outputs, outputs) if new not in (None, old)]
                changes = [(old, _conform(new, old, candidate)) for old, new in changes]
            for old, new in changes:
                self.fgraph.replace(old, new)
            if changes:
                self.fired.append((candidate.name, str(node.op)))
                return

    def rules_for(self, op: Any) -> list[Rule]:
        if op not in self.rules_by_op:
            self.rules_by_op[op] = [
                r
                for r in self.rules
                if any(isinstance(op, m) if isinstance(m, type) else op == m for m in r.matches)
            ]
        return self.rules_by_op[op]

    def merge(self, node: Apply) -> bool:
        for operand in list(node.inputs):
            if isinstance(operand, Constant) and operand not in self.merged_constants:
                kept = self.constants.setdefault(operand.signature(), operand)
                self.merged_constants.add(kept)
                self.fgraph.replace(operand, kept)
        if node.op.has_effects:
            return False
        key = (node.op, *node.inputs, *[output.type for output in node.outputs])
        twin = self.nodes.get(key)
        if twin is node or twin not in self.fgraph.apply_nodes or twin.inputs != node.inputs:
            self.nodes[key] = node
            return False
        for old, new in zip(node.outputs, twin.outputs):
            self.fgraph.replace(old, new)
        return True


def _conform(new: Any, old: Any, source: Rule) -> Any:
    """Readers broadcast by type, so a replacement keeps the broadcastable axes."""
    if not isinstance(old, Tensor):
        return old.type.filter_variable(new)
    if not isinstance(new, Tensor) or (new.dtype, new.ndim) != (old.dtype, old.ndim):
        raise TypeError(f"The rewrite {source.name} replaced a {old.type} by a {new.type}.")
    return patternbroadcast(new, old.broadcastable)
