"""The gradient of a loop: a loop in the other direction, over values that the first one saved.

Positions count the body's inputs or its outputs. A state has the same one among both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from graphc.autodiff.paths import Seeds, disconnected, is_continuous, is_zero, or_zeros
from graphc.autodiff.reverse import backpropagate
from graphc.graph.basic import Apply, Variable, applies
from graphc.graph.gradient_types import NullType, is_disconnected, is_null
from graphc.graph.op import MethodNotDefined
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import Memo, ancestors, rebuild, toposort
from graphc.loops.body import depending_on
from graphc.loops.invariants import costly_invariants
from graphc.loops.loop import Loop, State, make_loop, row_variable
from graphc.loops.saving import step_rank, values_to_save, with_fixed_shapes
from graphc.loops.totals import Later, Totals, split_sum, unless_empty
from graphc.loops.undo import undos_of
from graphc.ops.base import static_elements
from graphc.ops.control.checks import checked
from graphc.ops.elemwise import math
from graphc.ops.indexing.selection import ARRAY, INTEGER
from graphc.ops.indexing.subtensor import IncSubtensor, set_subtensor
from graphc.ops.linalg.products import Dot
from graphc.ops.shapes.create import zeros
from graphc.ops.shapes.shape import DimShuffle, extents


def loop_gradients(
    op: Loop, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
) -> list[Tensor]:
    """`L_op` of a loop."""
    body, backward = op.body, _BackwardLoop(op, inputs, outputs)
    seeds = {j: g for j, g in enumerate(output_grads) if _is_nonzero(g) and is_continuous(body.outputs[j])}
    _move_last_rows(op, seeds, outputs, backward.done)
    step = _differentiate_step(op, seeds, costly_invariants(body, backward.inner.constants))

    # A state's gradient is a state of the backward loop, and a stack's gradient is one of its sequences.
    later: dict[Tensor, Later] = {}
    for j, cotangent in step.cotangents.items():
        if j < op.state_count:
            state, first = body.inputs[j], or_zeros(seeds.get(j), inputs[1 + j])
            later[state] = backward.carry(cotangent, first, or_zeros(step.terms.pop(state, None), state))
        else:
            backward.sequences[cotangent] = seeds[j]

    # A sequence's gradient is stacked. That of a constant or an invariant is summed.
    nodes = toposort([*step.terms.values(), *backward.results()])
    changing = [*backward.inner.states, *backward.inner.sequences, *step.cotangents.values()]
    fixed = with_fixed_shapes([*changing, *backward.inner.constants], backward.inner.constants, nodes)
    rank, has_products = step_rank(changing), any(isinstance(node.op, Dot) for node in nodes)
    varying = depending_on(changing, nodes)
    totals = Totals(backward.stack, backward.accumulate, fixed, varying, backward.outside, rank, has_products)
    for (x, term), outer in zip(step.terms.items(), rebuild(step.terms, dict(backward.outside.items()))):
        is_row = x in backward.inner.sequences
        later[x] = backward.scatter(term, outer) if is_row else totals.total(term, outer, backward.count)

    if later:
        backward.build(fixed, rank)
    found = {x: gradient() for x, gradient in later.items()}
    for x, term in _through_invariants(step, found, backward).items():
        found[x] = found[x] + term if x in found else term
    found |= step.nulls
    return [disconnected(), *[or_zeros(found.get(x), outer) for x, outer in backward.outside.items()]]


def _move_last_rows(op: Loop, seeds: dict[int, Tensor], outputs: Sequence[Tensor], done: Tensor) -> None:
    """Where a stack holds the values of a state, makes the gradient of `stack[-1]` that of the last state.

    Otherwise each step would add a row of zeros, which costs more than a step that changes a few elements.
    """
    next_states = op.split_outputs(op.body.outputs).states
    for j, seed in list(seeds.items()):
        if op.backwards or j < op.state_count or op.body.outputs[j] not in next_states:
            continue
        increments, others = split_sum(seed)
        if others or not all(map(_is_at_last_row, increments)):
            continue
        state = next_states.index(op.body.outputs[j])
        last = outputs[state].zeros_like(seeds.pop(j).dtype)
        for node in increments:
            last = IncSubtensor(node.op.pattern[1:])(last, node.inputs[1], *node.inputs[3:])
        last = checked(last, done > 0, "A loop of no steps has no last row.", IndexError)
        seeds[state] = seeds[state] + last if state in seeds else last


def _is_at_last_row(node: Apply[IncSubtensor]) -> bool:
    is_row = node.op.pattern[0] == INTEGER and ARRAY not in node.op.pattern
    return is_row and static_elements(node.inputs[2]) == [-1]


def _null(why: str) -> Tensor:
    return NullType(why)()  # type: ignore[return-value]


def _is_nonzero(gradient: Variable) -> bool:
    return isinstance(gradient, Tensor) and not is_zero(gradient)


@dataclass
class _StepGradient:
    """The gradient of one step, in the body's variables."""

    #: A new variable for the gradient of each output of the body, by position.
    cotangents: dict[int, Tensor]
    #: In terms of those: the gradients of the body's inputs and of the invariants, unless they are zero.
    terms: dict[Tensor, Tensor]
    #: The body's inputs whose gradients are null.
    nulls: dict[Tensor, Tensor]
    #: A new variable for each invariant's whole gradient, and in terms of those the constants' gradients.
    sums: dict[Tensor, Tensor]
    through_sums: dict[Tensor, Tensor]


def _differentiate_step(op: Loop, seeds: dict[int, Tensor], invariants: Sequence[Tensor]) -> _StepGradient:
    """Differentiates the body, given the gradients of the loop's outputs. The step stops at `invariants`."""
    body, reach = op.body, op.reach()
    sources = {source for j in seeds for source in reach[j]} | {j for j in seeds if j < op.state_count}
    carried = [j for j in range(op.state_count) if j in sources and is_continuous(body.inputs[j])]
    cotangents = {j: body.inputs[j].type() for j in carried}
    cotangents |= {j: row_variable(g) for j, g in seeds.items() if j >= op.state_count}

    variables = [body.inputs[j] for j in carried + [j for j in sorted(sources) if j >= op.state_count]]
    inner_seeds = [(body.outputs[j], cotangent) for j, cotangent in cotangents.items()]
    found = _gradients(inner_seeds, [*variables, *invariants], invariants)
    sums = {x: found[x].type.clone(shape=x.type.shape)() for x in invariants if _is_nonzero(found[x])}
    through_sums = _gradients(list(sums.items()), variables) if sums else {}
    if any(map(_is_unusable, [*through_sums.values(), *[found[x] for x in invariants]])):
        return _differentiate_step(op, seeds, ())

    nulls = {x: g for x, g in found.items() if is_null(g)}
    # A null gradient of a state reaches, one step earlier, all that the state comes from.
    nulls |= {
        body.inputs[i]: nulls[body.inputs[j]] for j in carried if body.inputs[j] in nulls for i in reach[j]
    }
    why_null = "A loop gives gradients for dense tensors only."
    nulls = {x: _null(why_null) for x, g in found.items() if _is_unusable(g)} | nulls
    terms = {x: g for x, g in found.items() if x not in nulls and _is_nonzero(g)}
    return _StepGradient(
        cotangents, terms, nulls, sums, {x: g for x, g in through_sums.items() if _is_nonzero(g)}
    )


def _is_unusable(gradient: Variable) -> bool:
    return not isinstance(gradient, Tensor) and not is_disconnected(gradient)


def _gradients(
    seeds: Seeds, variables: Sequence[Tensor], blocked: Sequence[Tensor] = ()
) -> dict[Tensor, Tensor]:
    """`backpropagate`, but an Op without a gradient makes null only the gradients that pass through it."""
    try:
        found = backpropagate(seeds, variables, blocked)
        why_null = "A loop has gradients only for tensors. Put a sparse matrix together inside its body."
        return {x: g if isinstance(x, Tensor) else _null(why_null) for x, g in zip(variables, found)}
    except MethodNotDefined as error:
        if len(variables) == 1:
            return {variables[0]: _null(str(error))}
    return {x: _gradients(seeds, [x], blocked)[x] for x in variables}


def _through_invariants(
    step: _StepGradient, found: dict[Tensor, Tensor], backward: _BackwardLoop
) -> dict[Tensor, Tensor]:
    """What the constants get from the invariants' gradients, which are in `found`."""
    if not step.through_sums:
        return {}
    outer = {total: math.cast(found[x], total.dtype) for x, total in step.sums.items()} | backward.outside
    used = set(ancestors(step.through_sums.values()))
    terms = [(term, backward.outside[x]) for x, term in step.through_sums.items()]
    operands = [(x, value) for x, value in outer.items() if x in used]
    return dict(zip(step.through_sums, unless_empty(backward.count, terms, operands)))


class _BackwardLoop:
    """Collects the parts of the backward loop. Call the functions that its methods return after `build`."""

    def __init__(self, op: Loop, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.op, self.inputs, self.outputs = op, inputs, outputs
        self.inner = op.split_inputs(op.body.inputs)
        self.outside = dict(zip(op.body.inputs, inputs[1:]))
        # Of the steps that were `done`, the gradient covers the last `count`. Their rows are `window`.
        self.done = outputs[-1] if op.has_stop else inputs[0]
        self.count = self.done if op.truncate < 0 else math.minimum(self.done, op.truncate)
        self.window = slice(self.count) if op.backwards else slice(self.done - self.count, self.done)
        #: The same rows of a stack, written so that the planner sees how few they are.
        self.last_rows = slice(-op.truncate, None) if op.truncate > 0 and not op.backwards else self.window
        self.is_partial = op.has_stop or op.truncate >= 0

        self.states: list[State] = []
        self.sequences: dict[Tensor, Tensor] = {}
        self.rows: dict[Tensor, None] = {}
        # After `build`: the stack of each row, and the last value of each state.
        self._stacks: dict[Tensor, Tensor] = {}
        self._last: dict[Tensor, Tensor] = {}

    def results(self) -> list[Tensor]:
        """All that one step computes."""
        return [*[value for _, _, value in self.states], *self.rows]

    def carry(self, cotangent: Tensor, first: Tensor, earlier: Tensor) -> Later:
        """The gradient of a first state, from that of the last and the rule that goes back a step."""
        dtype = cotangent.dtype
        self.states.append((cotangent, math.cast(first, dtype), math.cast(earlier, dtype)))
        if self.op.truncate < 0:
            return lambda: self._last[cotangent]
        return lambda: math.switch(self.count < self.done, 0, self._last[cotangent])

    def accumulate(self, term: Tensor, like: Tensor) -> Later:
        """The sum of `term` over the steps. It has the shape of `like`."""
        # In float32, a long loop would lose its small terms.
        so_far = term.type.clone(dtype="float64")()
        # An increment of a few elements is made in place, and not first as a whole tensor.
        increments, others = split_sum(term)
        total = sum(others, so_far)
        for node in increments:
            total = node.op(total, *node.inputs[1:])
        self.states.append((so_far, zeros(extents(like), "float64"), total))
        return lambda: math.cast(self._last[so_far], term.dtype)

    def stack(self, value: Tensor) -> Later:
        """All steps' `value`, along a new first axis."""
        if applies(node := value.owner, DimShuffle):
            # The operand may be stacked already.
            order, stack = node.op.new_order, self.stack(node.inputs[0])
            return lambda: stack().dimshuffle(0, *[axis if axis == "x" else axis + 1 for axis in order])
        self.rows[value] = None
        return lambda: self._stacks[value]

    def scatter(self, row: Tensor, sequence: Tensor) -> Later:
        """The gradient of `sequence`: `row` for the steps that the gradient covers, and else zeros."""
        rows = self.stack(row)
        if not self.is_partial:
            return rows
        return lambda: set_subtensor(sequence.zeros_like(row.dtype)[self.window], rows())

    def build(self, fixed: set[Tensor], rank: int) -> None:
        """Makes the forward loop that saves what is needed, and the backward loop."""
        own, needed = (
            [*[state for state, _, _ in self.states], *self.sequences],
            set(ancestors(self.results())),
        )
        undos = [undo for undo in undos_of(self.op) if self.inner.states[undo.position] in needed]
        restored = {x: value for undo in undos for x, value in undo.restored.items()}
        saved = [x for undo in undos for x in undo.log if x.owner is not None]
        if not self.op.recomputes:
            saved += values_to_save(self.inner, own, self.results(), fixed, rank, [*restored, *saved])
        for undo in undos:
            earlier = restored[self.inner.states[undo.position]]
            self.states.append((undo.carried, self.outputs[undo.position], earlier))

        # The backward step reads the restored versions of a state, and not the forward step's own.
        memo: Memo = {x: x for x in [*saved, *restored.values()]} | dict(restored.items())
        results = dict(zip(self.results(), rebuild(self.results(), memo)))
        used = set(ancestors(results.values(), saved))
        saved = [x for x in dict.fromkeys(self.inner.states + saved) if x in used]
        saving = self.op.with_rows(saved)
        stacks = saving.split_outputs(saving.make_node(*self.inputs).outputs).rows if saved else []

        given = {x: self.outside[x] for x in self.inner.sequences if x in used}
        sequences = self.sequences | dict(zip(saved, stacks))
        if self.op.truncate >= 0:
            sequences = {x: rows[self.last_rows] for x, rows in sequences.items()}
        if self.is_partial:
            given = {x: rows[self.window] for x, rows in given.items()}
        sequences |= given
        constants = [(x, self.outside[x]) for x in self.inner.constants if x in used]
        states = [(state, first, results[value]) for state, first, value in self.states]
        rows = [row for row in self.rows if row not in sequences]
        outputs = make_loop(
            self.count, states, list(sequences.items()), constants, [results[row] for row in rows],
            backwards=not self.op.backwards, recomputes=self.op.recomputes,
            name=f"gradient of {self.op.name or 'loop'}",
        )  # fmt: skip
        self._stacks = sequences | dict(zip(rows, outputs.rows))
        self._last = {state: last for (state, _, _), last in zip(self.states, outputs.states)}
