"""Applies rules to a `FunctionGraph` from a work list, stage by stage, and merges equal nodes throughout."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from graphc.graph.basic import Apply, Constant, Variable, as_list
from graphc.graph.fgraph import FunctionGraph, Reader
from graphc.graph.op import Op
from graphc.graph.origin import blame, extend_message, inherit_origin, is_conflict
from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor import Tensor
from graphc.loops.body import Body, GraphOp
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.shapes.shape import with_static_shape
from graphc.rewrite.laziness import make_branches_lazy
from graphc.rewrite.structure import inline_graphs

STAGES = ("merge", "canonicalize", "stabilize", "specialize", "device", "fusion")

_Op = TypeVar("_Op", bound=Op)
#: What a rule gives: the node's new output, a list of them, a dict from any variables to their replacements,
#: or None for no change. In the list of a user's rule, None stands for an output that stays.
Replacement: TypeAlias = Variable | Sequence[Variable] | dict[Tensor, Tensor] | None
Transform: TypeAlias = Callable[[FunctionGraph, Apply[_Op]], Replacement]


@dataclass(frozen=True)
class Rule:
    """A named transform, tried on nodes whose Op equals or is an instance of one of `matches`."""

    name: str
    transform: Transform[Any]
    matches: tuple[Op | type[Op], ...]
    stages: tuple[str, ...]
    tags: frozenset[str]

    def applies_to(self, op: Op) -> bool:
        """Whether the rule is tried on nodes of `op`."""
        return any(isinstance(op, m) if isinstance(m, type) else _key(op) == _key(m) for m in self.matches)


def _key(op: Op) -> Hashable:
    # `add` takes any number of operands, and makes nodes of another class with the same scalar operation.
    return op.scalar_op if isinstance(op, Elemwise) else op


#: Is told of each replacement before it is made: the rule, the old variable and the new one.
Watcher: TypeAlias = Callable[[Rule, Tensor, Tensor], None]

RULES: dict[str, Rule] = {}


def rule(
    *matches: type[_Op] | _Op,
    stages: Sequence[str] = ("canonicalize", "stabilize", "specialize"),
    tags: Iterable[str] = ("fast_run",),
) -> Callable[[Transform[_Op]], Transform[_Op]]:
    """Registers a function as a rule for these Ops, or classes of Ops. Its name and stages are tags too."""

    def register(transform: Transform[_Op]) -> Transform[_Op]:
        name = transform.__name__
        RULES[name] = Rule(name, transform, matches, tuple(stages), frozenset([name, *tags]))
        return transform

    return register


@dataclass(frozen=True)
class Query:
    """Chooses the rules that have a tag in `include` and none in `exclude`."""

    include: frozenset[str] = frozenset()
    exclude: frozenset[str] = frozenset()

    def including(self, *tags: str) -> Query:
        """This query with more rules."""
        return Query(self.include | set(tags), self.exclude - set(tags))

    def excluding(self, *tags: str) -> Query:
        """This query with fewer rules."""
        return replace(self, exclude=self.exclude | set(tags))

    def rules(self, stage: str) -> list[Rule]:
        """The chosen rules of one stage. Those for every Op go first, since they remove the whole node."""
        chosen = [r for r in RULES.values() if stage in r.stages and self.admits(r.tags | {stage})]
        return sorted(chosen, key=lambda r: Op not in r.matches)

    def admits(self, tags: frozenset[str]) -> bool:
        """Whether something with these tags is chosen."""
        return bool(tags & self.include) and not tags & self.exclude


@checks_suspended()
def optimize(
    fgraph: FunctionGraph,
    query: Query,
    watcher: Watcher | None = None,
    bodies_watcher: Callable[[Apply, GraphOp], None] | None = None,
) -> list[tuple[str, str]]:
    """Rewrites `fgraph` in place. Returns, for each rule that fired, its name and the Op that it replaced.

    `bodies_watcher` is told of each node that holds graphs, and of the Op with those rewritten.
    """
    merges = query.admits(frozenset(["merge", "fast_compile", "fast_run"]))
    inline_graphs(fgraph)
    make_branches_lazy(fgraph)
    rewriter = _Rewriter(fgraph, merges, watcher)
    previous: list[Rule] | None = None
    for stage in STAGES:
        rules = query.rules(stage)
        new = [r for r in rules if r not in (previous or ())]
        if new or (merges and previous is None):
            rewriter.run(rules, new, everywhere=previous is None)
            previous = rules
    for node in fgraph.apply_nodes:
        if isinstance(node.op, GraphOp):
            inner = [FunctionGraph(body.inputs, body.outputs) for body in node.op.bodies]
            rewriter.fired += [entry for graph in inner for entry in optimize(graph, query)]
            rewritten = node.op.with_bodies(*[Body(graph.inputs, graph.outputs) for graph in inner])
            if bodies_watcher:
                bodies_watcher(node, rewritten)
            node.op = rewritten
    return rewriter.fired


def apply_rules(fgraph: FunctionGraph, rules: list[Rule], merges: bool) -> None:
    """Rewrites `fgraph` in place by just these rules, until none fires."""
    _Rewriter(fgraph, merges).run(rules, rules, everywhere=True)


class _Rewriter:
    def __init__(self, fgraph: FunctionGraph, merges: bool, watcher: Watcher | None = None) -> None:
        self.fgraph, self.merges, self.watcher = fgraph, merges, watcher
        self.fired: list[tuple[str, str]] = []
        self.nodes: dict[Hashable, Apply] = {}
        self.constants: dict[Hashable, Constant] = {}
        self.merged_constants: set[Constant] = set()
        #: The nodes that the present visit has given a new input.
        self.readers: set[Reader] = set()

    def run(self, rules: list[Rule], new: list[Rule], everywhere: bool) -> None:
        """Runs one stage. Its other rules have been tried already, so it starts where a `new` one applies."""
        rules_for, new_rules_for = _indexed(rules), _indexed(new)
        # Nodes are visited inputs first. What a change touches is visited before the walk goes on.
        pending = [node for node in reversed(self.fgraph.toposort()) if everywhere or new_rules_for(node.op)]
        waiting = set(pending)
        touched: list[Apply] = []
        limit = len(self.fired) + 100 * len(self.fgraph.apply_nodes) + 1000
        self.fgraph.listeners.append(touched.append)
        try:
            while pending:
                node = pending.pop()
                waiting.discard(node)
                if node in self.fgraph.apply_nodes and not (self.merges and self.merge(node)):
                    self.apply_first(rules_for(node.op), node)
                if touched:
                    fresh = [node for node in dict.fromkeys(touched) if node not in waiting]
                    # Readers wait for what they read: along a chain of changes they are then visited once.
                    fresh.sort(key=self.readers.__contains__)
                    touched.clear()
                    self.readers.clear()
                    waiting.update(fresh)
                    pending += reversed(fresh)
                if len(self.fired) > limit:
                    names = sorted({name for name, _ in self.fired[-20:]})
                    raise RuntimeError(f"The rewrites {names} undo each other. Exclude one from the mode.")
        finally:
            self.fgraph.listeners.pop()

    def replace(self, old: Tensor, new: Tensor) -> None:
        self.readers.update([reader for reader, _ in self.fgraph.clients.get(old, ())])
        self.fgraph.replace(old, new)

    def apply_first(self, rules: list[Rule], node: Apply) -> None:
        with inherit_origin(node.origin):
            for candidate in rules:
                if changes := self.changes(candidate, node):
                    for old, new in changes:
                        if self.watcher:
                            self.watcher(candidate, old, new)
                        self.replace(old, new)
                    self.fired.append((candidate.name, str(node.op)))
                    return

    def changes(self, candidate: Rule, node: Apply) -> list[tuple[Tensor, Tensor]]:
        try:
            if (found := candidate.transform(self.fgraph, node)) is None:
                return []
            pairs = found.items() if isinstance(found, dict) else zip(node.outputs, as_list(found))
            return [
                (old, _conform(new, old, candidate))
                for old, new in pairs
                if new is not None and new is not old and self.fgraph.clients[old]
            ]
        except Exception as error:
            if is_conflict(error):
                # Rewriting has revealed shapes that do not fit. The node stays, and raises if it ever runs.
                return []
            way_out = f"To compile without it, exclude {candidate.name!r} from the mode."
            where = blame(node.op, node.origin)
            extend_message(error, f"\nThe rewrite {candidate.name} failed. {way_out}{where}")
            raise

    def merge(self, node: Apply) -> bool:
        """Merges the node's constants with equal ones, and then the node. Returns whether it is gone."""
        for operand in list(node.inputs):
            if isinstance(operand, Constant) and operand not in self.merged_constants:
                kept = self.constants.setdefault(operand.signature(), operand)
                self.merged_constants.add(kept)
                self.fgraph.replace(operand, kept)
        if node.op.has_effects or type(node.op).__hash__ is None:
            return False
        key = (node.op, *node.inputs, *[output.type for output in node.outputs])
        twin = self.nodes.setdefault(key, node)
        if twin is node:
            return False
        if twin not in self.fgraph.apply_nodes or twin.inputs != node.inputs:
            self.nodes[key] = node
            return False
        for old, new in zip(node.outputs, twin.outputs):
            self.replace(old, new)
        return True


def _indexed(rules: list[Rule]) -> Callable[[Op], list[Rule]]:
    """A quick way from an Op to the rules that apply to it."""
    known: dict[object, list[Rule]] = {}

    def rules_for(op: Op) -> list[Rule]:
        if type(op).__hash__ is None:
            return [r for r in rules if r.applies_to(op)]
        key = (type(op), op.scalar_op) if isinstance(op, Elemwise) else op
        if (found := known.get(key)) is None:
            found = known[key] = [r for r in rules if r.applies_to(op)]
        return found

    return rules_for


def conformed_shape(new: Tensor, old: Tensor) -> tuple[int | None, ...]:
    """The static shape under which `new` replaces `old`: the same axes broadcast, and no length is lost."""
    pairs = zip(new.type.shape, old.type.shape)
    return tuple([was if was is not None or now == 1 else now for now, was in pairs])


def _conform(new: Variable, old: Tensor, source: Rule) -> Tensor:
    if not isinstance(old, Tensor):
        return old.type.filter_variable(new)
    if not isinstance(new, Tensor) or (new.dtype, new.ndim) != (old.dtype, old.ndim):
        raise TypeError(f"The rewrite {source.name} replaced a {old.type} by a {new.type}.")
    return with_static_shape(new, conformed_shape(new, old))
