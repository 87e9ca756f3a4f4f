"""Sums the gradient of a loop's constant over the steps, doing what is linear once, after the loop.

So `x[t].T @ g[t]` becomes one matrix product of two stacks, and not a product and a sum in each step.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from graphc.autodiff.paths import is_zero
from graphc.graph.basic import Apply, applies, next_serial
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import rebuild, toposort
from graphc.loops.body import captured
from graphc.loops.loop import Operand, make_loop
from graphc.loops.saving import step_rank
from graphc.ops.elemwise import math
from graphc.ops.elemwise.masking import mask_nan
from graphc.ops.indexing.selection import INTEGER
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor
from graphc.ops.linalg.products import Dot, MaskedDot
from graphc.ops.matching import operands_of
from graphc.ops.reductions.reduce import Sum
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import DimShuffle, StaticShape, extents, patternbroadcast

#: Builds a variable outside the loop, once the loop's outputs exist.
Later = Callable[[], Tensor]
#: A sum is taken apart to this depth, which bounds the recursion.
MAX_LEVELS = 100
#: A sum may use one value many times over, so only so many of its addends are looked at.
MAX_ADDENDS = 1000


@dataclass
class Totals:
    """Splits one step's gradient into parts. The two callbacks ask the backward loop for those."""

    #: All steps' values of a variable, along a new first axis.
    stack: Callable[[Tensor], Later]
    #: The sum of a variable over the steps, given a variable outside of the same shape.
    accumulate: Callable[[Tensor, Tensor], Later]
    #: The variables whose shape is the same in each step, and those whose value may not be.
    fixed: set[Tensor]
    varying: set[Tensor]
    #: For each constant of the body, its value outside.
    outside: Mapping[Tensor, Tensor]
    #: The `step_rank` of the step's inputs.
    rank: int
    has_products: bool
    #: For each term that is worth taking apart: how many levels it has.
    _levels: dict[Tensor, int] = field(default_factory=dict)

    def total(self, term: Tensor, like: Tensor, count: Tensor) -> Later:
        """The sum of `term` over `count` steps. It has the shape of `like`."""
        nodes = toposort([term])
        for node in nodes:
            if 0 < (levels := self._count_levels(node.outputs[0])) <= MAX_LEVELS:
                self._levels[node.outputs[0]] = levels
        total = self._total(term, like)
        deferred = [node.op for node in nodes if node.outputs[0] in self._levels]
        has_index = any(isinstance(op, IncSubtensor) and INTEGER in op.pattern for op in deferred)
        if term in self._levels and has_index and not uniform_value(count):
            return lambda: _built_unless_empty(count, total, like)
        return total

    def _count_levels(self, term: Tensor) -> int:
        """0, unless `term` is linear in a product, or in an increment of the same elements in each step."""
        op, operands = term.owner.op, term.owner.inputs
        if isinstance(op, IncSubtensor):
            target, value, *key = operands
            if not is_zero(target) or not self.varying.isdisjoint(key):
                return 0
            is_whole = Subtensor(op.pattern)(target, *key).broadcastable == value.broadcastable
            return 1 + self._levels.get(value, 0) if is_whole else 0
        is_sum = operands_of(term, math.add) or operands_of(term, math.neg)
        is_plain_sum = is_sum and all(x.broadcastable == term.broadcastable for x in operands)
        if is_plain_sum or isinstance(op, DimShuffle | StaticShape):
            deepest = max(self._levels.get(operand, 0) for operand in operands)
            return deepest + 1 if deepest else 0
        return 1 if self._product(term) is not None or self._is_sum_of_rows(term) else 0

    def _is_sum_of_rows(self, term: Tensor) -> bool:
        """Whether `term` sums over a batch, as a bias's gradient does. In the loop, that couples the rows."""
        op, operand = term.owner.op, term.owner.inputs[:1]
        if not (self.has_products and isinstance(op, Sum) and self._are_worth_stacking(operand)):
            return False
        return operand[0].ndim > 1 and 0 in op.axes(operand[0])

    def _product(self, term: Tensor) -> tuple[Dot, Tensor, Tensor] | None:
        """The Op and the operands, if `term` is a product of two matrices, or of a column and a row."""
        masked = operands_of(term, mask_nan)
        factors = operands_of(masked[0] if masked else term, math.mul)
        left, right = sorted(factors, key=lambda x: x.broadcastable) if factors else (term, term)
        if [left.broadcastable, right.broadcastable] == [(False, True), (True, False)]:
            if masked and masked[1] not in factors:
                return None
            op = MaskedDot(int(masked[1] is right)) if masked else Dot()
        elif applies(term.owner, Dot) and term.ndim == 2:
            op, (left, right) = term.owner.op, term.owner.inputs
        else:
            return None
        return (op, left, right) if self._are_worth_stacking([left, right]) else None

    def _are_worth_stacking(self, values: Sequence[Tensor]) -> bool:
        """Not if one is the same in every step, or has more axes than a vector and all that the step gets."""
        is_small = step_rank(values) <= max(self.rank, 1)
        return is_small and all(x in self.fixed and x in self.varying for x in values)

    def _total(self, term: Tensor, like: Tensor) -> Later:
        if term not in self._levels:
            return self.accumulate(term, like)
        op, operands = term.owner.op, term.owner.inputs
        if product := self._product(term):
            dot, left, right = product[0], self.stack(product[1].T), self.stack(product[2])
            return lambda: dot(_as_matrix(left()).T, _as_matrix(right()))
        if isinstance(op, Sum):
            stack, axes = self.stack(operands[0]), [0, *[axis + 1 for axis in op.axes(operands[0])]]
            return lambda: stack().sum(axes, dtype=term.dtype)
        if isinstance(op, IncSubtensor):
            key = rebuild(operands[2:], dict(self.outside.items()))
            part = self._total(operands[1], Subtensor(op.pattern)(like, *key))
            return lambda: op(like.zeros_like(term.dtype), part(), *key)
        if isinstance(op, DimShuffle):
            # Its gradient shuffles the axes back.
            (like,) = op.gradients(patternbroadcast(like, term.broadcastable), term, operands[0])
        parts = [self._total(operand, like) for operand in operands]
        return lambda: op(*[patternbroadcast(part(), x.broadcastable) for part, x in zip(parts, operands)])


def split_sum(term: Tensor) -> tuple[list[Apply[IncSubtensor]], list[Tensor]]:
    """`term` as the nodes that increment zeros, as the gradient of indexing does, and the other addends."""
    increments: list[Apply[IncSubtensor]] = []
    others, pending = [], [term]
    for _ in range(MAX_ADDENDS):
        if not pending:
            break
        x = pending.pop()
        addends = operands_of(x, math.add)
        if addends and all(addend.broadcastable == x.broadcastable for addend in addends):
            pending += addends
        elif applies(node := x.owner, IncSubtensor) and not node.op.set_instead_of_inc:
            increments.append(node)
            pending.append(node.inputs[0])
        elif not is_zero(x):
            others.append(x)
    return (increments, others + pending) if increments else ([], [term])


def unless_empty(
    count: Tensor, terms: Sequence[tuple[Tensor, Tensor]], operands: Sequence[Operand]
) -> list[Tensor]:
    """Each term, computed from `operands`. After no steps, it is zeros shaped like the variable beside it.

    The work that a loop leaves for later must not fail where the loop would have done nothing. This is a loop
    of at most one step. An `ifelse` would move the whole backward loop into its branch.
    """
    firsts = [like.zeros_like(term.dtype) for term, like in terms]
    states = [(first.type(), first, term) for first, (term, _) in zip(firsts, terms)]
    return make_loop(math.minimum(count, 1), states, [], operands, [], name="total").states


def _built_unless_empty(count: Tensor, total: Later, like: Tensor) -> Tensor:
    start = next_serial()
    value = total()
    operands = captured([value], lambda x: x.owner is not None and x.serial > start)
    return unless_empty(count, [(value, like)], [(x, x) for x in operands])[0]


def _as_matrix(stack: Tensor) -> Tensor:
    steps, rows, columns = extents(stack)
    return stack.reshape((steps * rows, columns))
