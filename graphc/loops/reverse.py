"""The gradient of a loop: a loop in the other direction, over values that the first one saved."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from graphc.autodiff.paths import is_zero, zeros_for
from graphc.autodiff.reverse import backpropagate
from graphc.graph.dtypes import float_dtypes
from graphc.graph.gradient_types import NullType, disconnected_type, is_null
from graphc.graph.op import MethodNotDefined
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import ancestors, rebuild, toposort
from graphc.loops.loop import Loop, make_loop, row_variable
from graphc.loops.saving import values_to_save, with_fixed_shapes
from graphc.ops import math
from graphc.ops.indexing import IncSubtensor, Subtensor, set_subtensor
from graphc.ops.matching import operands_of
from graphc.ops.products import Dot, dot
from graphc.ops.shape import DimShuffle, StaticShape, extents, patternbroadcast

#: Builds part of a constant's gradient, once the loop's outputs exist.
Finish = Callable[[], Any]


def loop_gradients(
    op: Loop, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]
) -> list[Any]:
    """`L_op` of a loop."""
    return [disconnected_type(), *_Backward(op, inputs, outputs, output_grads).gradients()]


def is_float(variable: Any) -> bool:
    """Whether a derivative can flow through `variable`."""
    return isinstance(variable, Tensor) and variable.dtype in float_dtypes


def _is_value(gradient: Any) -> bool:
    return isinstance(gradient, Tensor) and not is_zero(gradient)


class _Backward:
    def __init__(
        self, op: Loop, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]
    ) -> None:
        self.op, self.inputs, self.output_grads = op, inputs, output_grads
        self.inner, self.outer = op.split_inputs(op.body.inputs), op.split_inputs(inputs[1:])
        self.given = dict(zip(op.body.inputs, inputs[1:]))
        # The steps that the gradient covers are `window` of those taken.
        self.done = outputs[-1] if op.has_stop else inputs[0]
        self.count = self.done if op.truncate < 0 else math.minimum(self.done, op.truncate)
        self.is_partial = op.has_stop or op.truncate >= 0
        self.window = slice(self.count) if op.backwards else slice(self.done - self.count, self.done)
        # The parts of the backward loop, and then its outputs by the body's variable.
        self.states: list[tuple[Any, Any, Any]] = []
        self.sequences: dict[Any, Any] = {}
        self.rows: dict[Any, None] = {}
        self.sums: list[Any] = []
        self.deferred: dict[Any, bool] = {}
        self.stacks: dict[Any, Any] = {}
        self.last: dict[Any, Any] = {}

    def gradients(self) -> list[Any]:
        op, body, reach = self.op, self.op.body, self.op.reach()
        seeded = [j for j, g in enumerate(self.output_grads) if _is_value(g) and is_float(body.outputs[j])]
        sources = set().union(*[reach[j] for j in seeded], [j for j in seeded if j < op.state_count])
        carried = [j for j in range(op.state_count) if j in sources and is_float(body.inputs[j])]
        cotangents = {j: body.inputs[j].type() for j in carried}
        for j in seeded:
            if j >= op.state_count:
                cotangents[j] = row_variable(self.output_grads[j])
                self.sequences[cotangents[j]] = self.output_grads[j]
        positions = [j for j in sorted(sources) if j in carried or j >= op.state_count]
        seeds = [(body.outputs[j], cotangent) for j, cotangent in cotangents.items()]
        found = dict(zip(positions, _step_gradients(seeds, [body.inputs[j] for j in positions])))
        nulls = {j: g for j, g in found.items() if is_null(g)}
        nulls |= {source: nulls[j] for j in carried if j in nulls for source in reach[j]}
        steps = {j: g for j, g in found.items() if j not in nulls and _is_value(g)}

        for j in carried:
            state, first = body.inputs[j], self.output_grads[j]
            first = math.cast(first, state.dtype) if _is_value(first) else zeros_for(self.given[state])
            self.states.append(
                (cotangents[j], first, math.cast(steps.get(j) or zeros_for(state), state.dtype))
            )
        self.cotangents = list(cotangents.values())
        nodes = toposort([*steps.values(), *[value for _, _, value in self.states]])
        self.fixed = with_fixed_shapes(self.inner, self.cotangents, nodes)
        self.varying = {*self.inner.states, *self.inner.sequences, *self.cotangents}
        for node in nodes:
            self.varying.update(() if self.varying.isdisjoint(node.inputs) else node.outputs)
        finishes: dict[int, Finish] = {j: functools.partial(self._initial, cotangents[j]) for j in carried}
        for j, gradient in steps.items():
            if body.inputs[j] in self.inner.sequences:
                finishes[j] = functools.partial(
                    self._padded, self._stack(gradient), self.given[body.inputs[j]]
                )
            elif j >= op.state_count:
                finishes[j] = self._total(gradient, self.given[body.inputs[j]])
        if finishes:
            self._build()
        return [
            nulls.get(j) or (finishes[j]() if j in finishes else zeros_for(x))
            for j, x in enumerate(self.inputs[1:])
        ]

    def _initial(self, cotangent: Any) -> Any:
        gradient = self.last[cotangent]
        return gradient if self.op.truncate < 0 else math.switch(self.count < self.done, 0, gradient)

    def _padded(self, stack: Finish, sequence: Any) -> Any:
        rows = stack()
        return set_subtensor(sequence.zeros_like(rows.dtype)[self.window], rows) if self.is_partial else rows

    def _stack(self, value: Any) -> Finish:
        """All steps' `value`, along a new first axis."""
        if operands := operands_of(value, DimShuffle):
            order, stack = value.owner.op.new_order, self._stack(operands[0])
            return lambda: stack().dimshuffle(0, *[axis if axis == "x" else axis + 1 for axis in order])
        self.rows[value] = None
        return lambda: self.stacks[value]

    def _total(self, term: Any, model: Any) -> Finish:
        """The sum of `term` over the steps, shaped like `model`. What is linear is done after the loop."""
        if not self._is_deferred(term):
            so_far = term.type()
            self.sums.append(so_far)
            self.states.append((so_far, model.zeros_like(term.dtype), so_far + term))
            return lambda: self.last[so_far]
        if factors := self._factors(term):
            left, right = map(self._stack, factors)
            return lambda: dot(_as_matrix(left()).T, _as_matrix(right()))
        op, operands = term.owner.op, term.owner.inputs
        if isinstance(op, IncSubtensor):
            key = rebuild(operands[2:], dict(self.given))
            part = self._total(operands[1], Subtensor(op.pattern)(model, *key))
            return lambda: op(model.zeros_like(term.dtype), part(), *key)
        if isinstance(op, DimShuffle):
            (model,) = op.gradients(patternbroadcast(model, term.broadcastable), term, operands[0])
        totals = [self._total(operand, model) for operand in operands]
        return lambda: op(*[patternbroadcast(total(), x.broadcastable) for total, x in zip(totals, operands)])

    def _is_deferred(self, term: Any) -> bool:
        """Whether `term` is linear in a product, or in an increment of the same elements in each step."""
        if term not in self.deferred:
            op, operands = (term.owner.op, term.owner.inputs) if term.owner else (None, [])
            if isinstance(op, IncSubtensor):
                target, value, *key = operands
                is_fixed = is_zero(target) and self.varying.isdisjoint(key)
                self.deferred[term] = (
                    is_fixed and Subtensor(op.pattern)(target, *key).broadcastable == value.broadcastable
                )
            elif isinstance(op, DimShuffle | StaticShape):
                self.deferred[term] = self._is_deferred(operands[0])
            elif operands_of(term, math.add) or operands_of(term, math.neg):
                is_plain = all(x.broadcastable == term.broadcastable for x in operands)
                self.deferred[term] = is_plain and any(map(self._is_deferred, operands))
            else:
                self.deferred[term] = bool(self._factors(term))
        return self.deferred[term]

    def _factors(self, term: Any) -> list[Any]:
        """If `term` is `a.T @ b` or an outer product: `a` and `b`. All steps then make one product."""
        factors = []
        if term.ndim == 2 and (operands := operands_of(term, Dot)):
            factors = [operands[0].T, operands[1]] if self.fixed.issuperset(operands) else []
        elif term.ndim == 2 and (operands := operands_of(term, math.mul)):
            patterns = [x.broadcastable for x in operands]
            is_outer = patterns == [(False, True), (True, False)] and self.fixed.issuperset(operands)
            factors = [operands[0].T, operands[1]] if is_outer else []
        return factors

    def _build(self) -> None:
        """Makes the forward loop that saves what is needed, and the backward loop."""
        results = [*[value for _, _, value in self.states], *self.rows]
        saved = values_to_save(self.inner, self.cotangents + self.sums, results, self.fixed)
        used = set(ancestors(results, saved))
        saved = [x for x in self.inner.states + saved if x in used]
        saving = self.op.with_rows(saved)
        stacks = saving.split_outputs(saving.make_node(*self.inputs).outputs).rows if saved else []
        sequences = self.sequences | dict(zip(saved, stacks))
        sequences |= {x: self.given[x] for x in self.inner.sequences if x in used}
        sequences = {x: rows[self.window] if self.is_partial else rows for x, rows in sequences.items()}
        rows = [row for row in self.rows if row not in sequences]
        constants = [(x, self.given[x]) for x in self.inner.constants if x in used]
        outputs = make_loop(
            self.count, self.states, list(sequences.items()), constants, rows,
            backwards=not self.op.backwards, name=f"gradient of {self.op.name or 'loop'}",
        )  # fmt: skip
        self.stacks = sequences | dict(zip(rows, outputs.rows))
        self.last = {state: last for (state, _, _), last in zip(self.states, outputs.states)}


def _as_matrix(stack: Any) -> Any:
    steps, rows, columns = extents(stack)
    return stack.reshape((steps * rows, columns))


def _step_gradients(seeds: Sequence[tuple[Any, Any]], variables: Sequence[Any]) -> list[Any]:
    """The gradients of one step. An Op without a gradient spoils only those that pass through it."""
    try:
        return backpropagate(seeds, variables)
    except MethodNotDefined as error:
        if len(variables) == 1:
            return [NullType(str(error))()]
    return [gradient for variable in variables for gradient in _step_gradients(seeds, [variable])]
