"""From a PyTensor graph to a graphc graph: the table of Ops, the walk, and the Ops that stay in Python."""

import copy
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pytensor
from pytensor.gradient import DisconnectedType as TheirDisconnected
from pytensor.gradient import NullType as TheirNull
from pytensor.graph import Apply as TheirApply
from pytensor.graph import Constant as TheirConstant
from pytensor.graph import Op as TheirOp
from pytensor.graph import Variable as TheirVariable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import AbstractRNGConstructor, RandomVariable
from pytensor.tensor.type_other import MakeSlice

from graphc.autodiff.paths import disconnected
from graphc.graph.basic import Apply, Variable, as_list
from graphc.graph.gradient_types import NullType, is_disconnected
from graphc.graph.op import Op, Storage
from graphc.graph.origin import Origin, current_origin, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.pytensor.variables import as_theirs, conformed, constant_for, type_for


class PythonOpWarning(UserWarning):
    """Some Ops of a PyTensor graph have no native form, and run in Python."""


class Site:
    """The node that a translation stands for, with its Op. `translator` takes the graphs within it."""

    def __init__(self, translator: "Translator", node: TheirApply) -> None:
        self.translator, self.node, self.op = translator, node, node.op


#: It takes a `Site` and the operands. It gives the result, or a list of them.
Translation = Callable[..., Any]
_Translation = TypeVar("_Translation", bound=Translation)
#: By the name of an Op's class, which is the same in each release although its module is not. The names of
#: scalar and of sparse Ops start with "scalar." and "sparse.".
TABLE: dict[str, Translation] = {}
_LIBRARY_FILE = re.compile(r"-packages[/\\](pytensor|pymc)[/\\]|functools\.py$")
#: These are meant to run in Python.
_EXPECTED_IN_PYTHON = (RandomVariable, AbstractRNGConstructor, MakeSlice)


def translates(*names: str) -> Callable[[_Translation], _Translation]:
    """Enters a translation for the Ops of these classes."""

    def enter(translation: _Translation) -> _Translation:
        TABLE.update(dict.fromkeys(names, translation))
        return translation

    return enter


def plainly(function: Callable[..., object]) -> Translation:
    """The translation of an Op without settings."""
    return lambda site, *operands: function(*operands)


class Translator:
    """Translates the graphs of one function. `overrides` take the place of entries of the table.

    If graphc `differentiates` the result, each gradient that a user has written is translated with its Op.
    """

    def __init__(
        self, overrides: Mapping[str, Translation] | None = None, differentiates: bool = False
    ) -> None:
        self._table, self.differentiates = {**TABLE, **(overrides or {})}, differentiates
        #: The Ops that were left to Python, although they are no draws.
        self.in_python: dict[str, None] = {}
        #: For a `Scan`'s output that starts with its first values: how many, the other rows, and the last.
        self.traces: dict[Variable, tuple[int, Tensor, Tensor]] = {}
        self._caller = current_origin()

    def graph(self, outputs: Sequence[TheirVariable], given: Mapping[TheirVariable, Variable]) -> list[Any]:
        """What `outputs` are, if the variables behind them are as `given`."""
        known = dict(given)

        def value(x: TheirVariable) -> Variable:
            if x not in known:
                if not isinstance(x, TheirConstant):
                    raise pytensor.graph.utils.MissingInputError(f"{x} is needed, but is no input.")
                known[x] = constant_for(x)
            return known[x]

        for node in toposort(outputs, list(given)):
            with inherit_origin(_origin(node) or self._caller):
                known.update(zip(node.outputs, self._node(node, list(map(value, node.inputs))), strict=True))
        return list(map(value, outputs))

    def inner(self, op: TheirOp, operands: Sequence[Variable]) -> list[Any]:
        """The outputs of the graph that an Op holds."""
        return self.graph(op.inner_outputs, dict(zip(op.inner_inputs, operands, strict=True)))

    def translation_of(self, op: TheirOp) -> Translation:
        """That of the Op's class, or of the nearest base that computes the same."""
        for kind in type(op).__mro__:
            package, family, *_ = [*kind.__module__.split("."), ""]
            name = f"{family}.{kind.__name__}" if family in ("scalar", "sparse") else kind.__name__
            if package in ("pytensor", "pymc") and name in self._table:
                return self._table[name]
            if not {"perform", "impl", "make_thunk"}.isdisjoint(vars(kind)):
                break
        raise NotImplementedError

    def _node(self, node: TheirApply, operands: list[Variable]) -> Sequence[Variable]:
        try:
            results = as_list(self.translation_of(node.op)(Site(self, node), *operands))
            return [conformed(ours, theirs) for ours, theirs in zip(results, node.outputs, strict=True)]
        except (NotImplementedError, TypeError, ValueError, IndexError) as error:
            # PyTensor finds shapes that disagree only in a call, which may never reach this node.
            if not isinstance(node.op, _EXPECTED_IN_PYTHON):
                reason = str(error).partition("\n")[0].rstrip(".")
                self.in_python[f"{node.op} ({reason})" if reason else str(node.op)] = None
            return Performed(self, node).make_node(*operands).outputs

    def gradients(self, node: TheirApply, *groups: Sequence[Variable]) -> list[Variable]:
        """PyTensor's gradient of a node, given its inputs, its outputs and their gradients."""
        inputs, outputs, weights = groups
        their_inputs = [x if isinstance(x, TheirConstant) else x.type() for x in node.inputs]
        twin = node.clone_with_new_inputs(their_inputs)
        their_weights = [
            TheirDisconnected()() if is_disconnected(g) else y.type() for y, g in zip(twin.outputs, weights)
        ]
        given = dict(zip([*their_inputs, *twin.outputs, *their_weights], [*inputs, *outputs, *weights]))
        pull_back = getattr(twin.op, "pullback", None) or twin.op.L_op
        terms = pull_back(their_inputs, twin.outputs, their_weights)
        usable = [term for term in terms if not isinstance(term.type, TheirDisconnected | TheirNull)]
        found = dict(zip(usable, self.graph(usable, given)))
        nulls = {term: NullType(term.type.why_null)() for term in terms if isinstance(term.type, TheirNull)}
        return [(found | nulls).get(term, disconnected()) for term in terms]

    def warn(self) -> None:
        """Names the Ops that run in Python, if there are any."""
        if self.in_python:
            message = f"graphc runs these Ops in Python, which is slower: {'; '.join(self.in_python)}."
            warnings.warn(message, PythonOpWarning, stacklevel=3)


def _origin(node: TheirApply) -> Origin | None:
    """The user's line, if PyTensor has noted it."""
    stacks = [stack for stack in getattr(node.outputs[0].tag, "trace", ()) if isinstance(stack, list)]
    frames = (frame for stack in stacks for frame in reversed(stack))
    return next((Origin(*frame[:2]) for frame in frames if not _LIBRARY_FILE.search(frame[0])), None)


class Performed(Op):
    """A node of PyTensor's, which runs through its `perform`."""

    def __init__(self, translator: Translator, node: TheirApply) -> None:
        self.translator, self.node = translator, node
        self.has_effects = isinstance(node.op, pytensor.printing.Print)
        self._destroyed = {position for group in node.op.destroy_map.values() for position in group}

    @property
    def runs_users_code(self) -> bool:
        return True

    def make_node(self, *operands: Variable) -> Apply:
        return Apply(self, operands, [type_for(y.type)() for y in self.node.outputs])

    def perform(self, node: Apply, inputs: Sequence[object], output_storage: Storage) -> None:
        values = [as_theirs(value, x.type) for value, x in zip(inputs, self.node.inputs)]
        for position in self._destroyed:
            values[position] = copy.deepcopy(values[position])
        self.node.op.perform(self.node, values, output_storage)
        for cell, y in zip(output_storage, node.outputs):
            if isinstance(y, Tensor):
                cell[0] = y.type.filter(cell[0], allow_downcast=True)

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> list[Variable]:
        return self.translator.gradients(self.node, inputs, outputs, output_grads)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        pattern = getattr(self.node.op, "connection_pattern", None)
        return pattern(self.node) if pattern else super().connection_pattern(node)

    def do_constant_folding(self, node: Apply) -> bool:
        return False

    def __str__(self) -> str:
        return str(self.node.op)
