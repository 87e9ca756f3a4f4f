"""Maps a graph over a batch, with each loop in it turned inside out.

Item by item, a loop is a long chain of small steps. Inside out, one loop runs for the whole batch, and its
step is a map. The planner makes vector code and large products of that.
"""

from collections.abc import Mapping, Sequence
from math import prod

from graphc.graph.basic import Apply, applies
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import toposort
from graphc.loops.body import captured, depending_on
from graphc.loops.loop import Loop, State, make_loop
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import zeros
from graphc.ops.shapes.shape import with_static_shape

#: Fewer items do not fill a vector, and run sooner one by one.
MIN_ITEMS = 8
#: Items that have stopped keep working until the last one does. That pays only for a state this small.
MAX_MASKED_ELEMENTS = 32


def mapped(
    length: int, stacks: Mapping[Tensor, Tensor], outputs: Sequence[Tensor], shared: Sequence[Tensor]
) -> list[Tensor]:
    """The stack of each output over a batch, given the `stacks` of the variables of an item.

    The graph ends at those variables, and at the `shared` ones.
    """
    return _Batch(length, stacks, outputs, shared).result()


class _Batch:
    def __init__(
        self,
        length: int,
        stacks: Mapping[Tensor, Tensor],
        outputs: Sequence[Tensor],
        shared: Sequence[Tensor],
    ) -> None:
        self.length, self.stacks, self.outputs = length, dict(stacks), outputs
        self.nodes = toposort(outputs, [*stacks, *shared])
        self.varying = depending_on(stacks, self.nodes)

    def result(self) -> list[Tensor]:
        if self.length >= MIN_ITEMS and not any(node.op.has_effects for node in self.nodes):
            for node in self.nodes:
                if applies(node, Loop) and node.outputs[0] in self.varying and _has_static_steps(node.op):
                    self._turn(node)
        return self._stacked(self.outputs)

    def _stacked(self, variables: Sequence[Tensor]) -> list[Tensor]:
        """The stacks of these. One map makes those that are missing, and what later work shares with them."""
        missing = [x for x in dict.fromkeys(variables) if x not in self.stacks]
        if missing:
            read = captured(missing, lambda x: x in self.varying and x not in self.stacks)
            made = toposort(missing, read)
            later = {x for node in set(self.nodes).difference(made) for x in node.inputs}.union(self.outputs)
            missing += [y for node in made for y in node.outputs if y in later and _is_static_floats(y)]
            missing = list(dict.fromkeys(missing))
            sequences = [(x, self.stacks[x]) for x in read if x in self.stacks]
            constants = [(x, x) for x in read if x not in self.stacks]
            loop = make_loop(self.length, [], sequences, constants, missing)
            self.stacks.update(zip(missing, map(self._sized, loop.rows)))
        return [self.stacks[x] for x in variables]

    def _sized(self, stack: Tensor) -> Tensor:
        return with_static_shape(stack, (self.length, *stack.type.shape[1:]))

    def _batch_of(self, x: Tensor) -> Tensor:
        return TensorType(x.dtype, shape=(self.length, *x.type.shape))()

    def _turn(self, node: Apply[Loop]) -> None:
        op = node.op
        if not op.has_stop and node.inputs[0] not in self.varying:
            found = self._in_step(node)
        elif op.has_stop and len(node.outputs) == op.state_count + 1 and _is_worth_masking(op):
            found = self._until_all_stop(node)
        else:
            return
        self.stacks.update(zip(node.outputs, found))

    def _in_step(self, node: Apply[Loop]) -> list[Tensor]:
        """For a loop of equally many steps in all items."""
        op, (count, *operands) = node.op, node.inputs
        inputs = [x.type() for x in op.body.inputs]
        results = op.body.on(inputs)
        # A state that is the same in all items, such as a counter, stays single.
        varying = {inner for inner, outer in zip(inputs, operands) if outer in self.varying}
        nodes, nexts = toposort(results), list(zip(inputs, results[: op.state_count]))
        while more := {x for x, y in nexts if y in depending_on(varying, nodes)} - varying:
            varying |= more
        batched = {x: self._batch_of(x) for x in inputs if x in varying}
        outer = dict(zip(inputs, operands))
        outer.update(zip(batched, self._stacked([outer[x] for x in batched])))
        wanted = [y for x, y in nexts if x in batched] + results[op.state_count :]
        stacks = dict(zip(wanted, mapped(self.length, batched, wanted, inputs)))
        _, sequences, constants = op.split_inputs(inputs)
        loop = make_loop(
            count,
            [(batched[x], outer[x], stacks[y]) if x in batched else (x, outer[x], y) for x, y in nexts],
            [(batched[x], outer[x].swapaxes(0, 1)) if x in batched else (x, outer[x]) for x in sequences],
            [(batched.get(x, x), outer[x]) for x in constants],
            [stacks[y] for y in results[op.state_count :]],
            backwards=op.backwards,
            truncate=op.truncate,
            name=op.name,
            recomputes=op.recomputes,
        )
        lasts = [y if x in batched else self._stacked([y])[0] for (x, _), y in zip(nexts, loop.states)]
        return [*lasts, *[rows.swapaxes(0, 1) for rows in loop.rows]]

    def _until_all_stop(self, node: Apply[Loop]) -> list[Tensor]:
        """For a loop that each item leaves in its own time.

        No step may see what its item would never show it, since it could raise there. So an item that has
        stopped repeats its last step, and one that takes no step works on the values of one that does.
        """
        op, operands = node.op, node.inputs[1:]
        own = [position < op.state_count or x in self.varying for position, x in enumerate(operands)]
        counts, *given = self._stacked([node.inputs[0], *[x for x, is_own in zip(operands, own) if is_own]])
        starts = counts > 0
        supply = (_where(starts, x, x[starts.argmax()][None]) for x in given)
        outer = [next(supply) if is_own else x for x, is_own in zip(operands, own)]
        inputs = [x.type() for x in op.body.inputs]
        batched = {x: self._batch_of(x) for x, is_own in zip(inputs, own) if is_own}
        *nexts, stops = mapped(self.length, batched, op.body.on(inputs), inputs)
        limits, steps = counts.type(), self._batch_of(constant(0, dtype="int64"))
        is_over = math.cast(stops, "bool") | (steps + 1 >= limits)
        firsts, held = outer[: op.state_count], [batched[x] for x in inputs[: op.state_count]]
        states: list[State] = [(x.type(), first, y) for x, first, y in zip(held, firsts, nexts)]
        states += [(x, first, _where(is_over, x, y)) for x, first, y in zip(held, firsts, nexts)]
        states.append((steps, zeros([self.length], "int64"), math.switch(is_over, steps, steps + 1)))
        constants = [(batched.get(x, x), value) for x, value in zip(inputs, outer)][op.state_count :]
        loop = make_loop(counts.max(), states, [], [*constants, (limits, counts)], [], [is_over.all()])
        lasts = [_where(starts, last, first) for last, first in zip(loop.states[: op.state_count], given)]
        return [*lasts, math.switch(starts, loop.states[-1] + 1, 0)]


def _where(flags: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Each item from `x` if its flag is set, and else from `y`."""
    return math.switch(flags.dimshuffle(0, *"x" * (x.ndim - 1)), x, y)


def _is_static(x: object) -> bool:
    return isinstance(x, Tensor) and None not in x.type.shape


def _is_static_floats(x: Tensor) -> bool:
    return _is_static(x) and x.dtype in float_dtypes


def _has_static_steps(op: Loop) -> bool:
    """Whether it has states, and each item's values have one known shape, so that they can be stacked."""
    return op.state_count > 0 and all(map(_is_static, op.body.inputs + op.body.outputs))


def _is_worth_masking(op: Loop) -> bool:
    states = op.body.inputs[: op.state_count]
    elements = sum(prod(filter(None, x.type.shape)) for x in states)
    return not op.sequence_count and elements <= MAX_MASKED_ELEMENTS
