"""The gradient of a loop: a loop in the other direction, over values that the first one saved.

Positions count the body's inputs or its outputs. A state has the same one among both.
"""

from collections.abc import Sequence

from graphc.autodiff.paths import Seeds, disconnected, is_float, is_zero, or_zeros
from graphc.autodiff.reverse import backpropagate
from graphc.graph.basic import Variable, applies
from graphc.graph.gradient_types import NullType, is_disconnected, is_null
from graphc.graph.op import MethodNotDefined
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import ancestors, toposort
from graphc.loops.body import depending_on
from graphc.loops.loop import Loop, State, make_loop, row_variable
from graphc.loops.saving import values_to_save, with_fixed_shapes
from graphc.loops.totals import Later, Totals
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.linalg.products import Dot
from graphc.ops.shapes.create import zeros
from graphc.ops.shapes.shape import DimShuffle, extents


def loop_gradients(
    op: Loop, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
) -> list[Tensor]:
    """`L_op` of a loop."""
    body, backward = op.body, _BackwardLoop(op, inputs, outputs)
    seeds = {j: g for j, g in enumerate(output_grads) if _is_nonzero(g) and is_float(body.outputs[j])}
    cotangents, steps, nulls = _differentiate_step(op, seeds)

    # A state's gradient is a state of the backward loop, and a stack's gradient is one of its sequences.
    later: dict[int, Later] = {}
    for j, cotangent in cotangents.items():
        if j < op.state_count:
            first = or_zeros(seeds.get(j), inputs[1 + j])
            later[j] = backward.carry(cotangent, first, or_zeros(steps.pop(j, None), body.inputs[j]))
        else:
            backward.sequences[cotangent] = seeds[j]

    # A sequence's gradient is stacked, and a constant's is summed.
    nodes = toposort([*steps.values(), *backward.results()])
    changing = [*backward.inner.states, *backward.inner.sequences, *cotangents.values()]
    fixed = with_fixed_shapes([*changing, *backward.inner.constants], backward.inner.constants, nodes)
    varying, has_products = depending_on(changing, nodes), any(isinstance(n.op, Dot) for n in nodes)
    totals = Totals(backward.stack, backward.accumulate, fixed, varying, backward.outside, has_products)
    for j, gradient in steps.items():
        if body.inputs[j] in backward.inner.sequences:
            later[j] = backward.scatter(gradient, inputs[1 + j])
        else:
            later[j] = totals.total(gradient, inputs[1 + j], backward.count)

    if later:
        backward.build(fixed)
    found = {j: gradient() for j, gradient in later.items()} | nulls
    return [disconnected(), *[or_zeros(found.get(j), x) for j, x in enumerate(inputs[1:])]]


def _null(why: str) -> Tensor:
    return NullType(why)()  # type: ignore[return-value]


def _is_nonzero(gradient: Variable) -> bool:
    return isinstance(gradient, Tensor) and not is_zero(gradient)


def _differentiate_step(op: Loop, seeds: dict[int, Tensor]) -> tuple[dict[int, Tensor], ...]:
    """Differentiates the body, given the gradients of the loop's outputs. Returns three dicts by position.

    The first has a new variable for the gradient of each output of the body. The second has the inputs'
    gradients in terms of those, unless they are zero. The third has the null gradients of the loop's inputs.
    """
    body, reach = op.body, op.reach()
    sources = {source for j in seeds for source in reach[j]} | {j for j in seeds if j < op.state_count}
    carried = [j for j in range(op.state_count) if j in sources and is_float(body.inputs[j])]
    cotangents = {j: body.inputs[j].type() for j in carried}
    cotangents |= {j: row_variable(g) for j, g in seeds.items() if j >= op.state_count}

    positions = carried + [j for j in sorted(sources) if j >= op.state_count]
    inner_seeds = [(body.outputs[j], cotangent) for j, cotangent in cotangents.items()]
    found = dict(zip(positions, _step_gradients(inner_seeds, [body.inputs[j] for j in positions])))
    nulls = {j: g for j, g in found.items() if is_null(g)}
    # A null gradient of a state reaches, one step earlier, all that the state comes from.
    nulls |= {source: nulls[j] for j in carried if j in nulls for source in reach[j]}
    others = [j for j, g in found.items() if not isinstance(g, Tensor) and not is_disconnected(g)]
    nulls = {j: _null("A loop gives gradients for dense tensors only.") for j in others} | nulls
    steps = {j: g for j, g in found.items() if j not in nulls and _is_nonzero(g)}
    return cotangents, steps, nulls


def _step_gradients(seeds: Seeds, variables: Sequence[Tensor]) -> list[Tensor]:
    """`backpropagate`, but an Op without a gradient makes null only the gradients that pass through it."""
    try:
        found = backpropagate(seeds, variables)
        why_null = "A loop has gradients only for tensors. Put a sparse matrix together inside its body."
        return [g if isinstance(x, Tensor) else _null(why_null) for x, g in zip(variables, found)]
    except MethodNotDefined as error:
        if len(variables) == 1:
            return [_null(str(error))]
    return [gradient for variable in variables for gradient in _step_gradients(seeds, [variable])]


class _BackwardLoop:
    """Collects the parts of the backward loop. Call the functions that its methods return after `build`."""

    def __init__(self, op: Loop, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.op, self.inputs = op, inputs
        self.inner = op.split_inputs(op.body.inputs)
        self.outside = dict(zip(op.body.inputs, inputs[1:]))
        # Of the steps that were `done`, the gradient covers the last `count`. Their rows are `window`.
        self.done = outputs[-1] if op.has_stop else inputs[0]
        self.count = self.done if op.truncate < 0 else math.minimum(self.done, op.truncate)
        self.window = slice(self.count) if op.backwards else slice(self.done - self.count, self.done)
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
        self.states.append((so_far, zeros(extents(like), "float64"), so_far + term))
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

    def build(self, fixed: set[Tensor]) -> None:
        """Makes the forward loop that saves what is needed, and the backward loop."""
        own = [*[state for state, _, _ in self.states], *self.sequences]
        saved = [] if self.op.recomputes else values_to_save(self.inner, own, self.results(), fixed)
        used = set(ancestors(self.results(), saved))
        saved = [x for x in self.inner.states + saved if x in used]
        saving = self.op.with_rows(saved)
        stacks = saving.split_outputs(saving.make_node(*self.inputs).outputs).rows if saved else []

        sequences = self.sequences | dict(zip(saved, stacks))
        sequences |= {x: self.outside[x] for x in self.inner.sequences if x in used}
        sequences = {x: rows[self.window] if self.is_partial else rows for x, rows in sequences.items()}
        constants = [(x, self.outside[x]) for x in self.inner.constants if x in used]
        rows = [row for row in self.rows if row not in sequences]
        outputs = make_loop(
            self.count, self.states, list(sequences.items()), constants, rows,
            backwards=not self.op.backwards, recomputes=self.op.recomputes,
            name=f"gradient of {self.op.name or 'loop'}",
        )  # fmt: skip
        self._stacks = sequences | dict(zip(rows, outputs.rows))
        self._last = {state: last for (state, _, _), last in zip(self.states, outputs.states)}
