"""Kernels: one loop nest with its stores, in a form that is the same wherever in a graph it arises."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from graphc.ir import INDEX, Array, Expr, polynomial, product
from graphc.ir.array import flat_offset
from graphc.ir.builder import is_extent
from graphc.ir.expr import node, walk
from graphc.ir.polynomial import ONE, ZERO
from graphc.ir.scalar import rewrite, with_args
from graphc.planner.float16 import stored_dtype
from graphc.planner.stages import offset_of, operations
from graphc.planner.work import Block, Stage

#: Bounds on a loop that is unrolled: its extent, and the cost of all its iterations.
MAX_UNROLLED_EXTENT, MAX_UNROLLED_COST = 4, 300
#: An innermost loop of a constant extent up to this is never divided among threads or tiles.
MAX_WHOLE_EXTENT = 32
#: A greater multiple of a parameter becomes a parameter itself.
MAX_LITERAL_SCALE = 4


@dataclass(frozen=True)
class Operand(Array):
    """A kernel's name for one of the arrays that it is given."""

    number: int
    dtype: str
    shape, elements = (), None

    def __repr__(self) -> str:
        return f"a{self.number}"


@dataclass(frozen=True)
class Store:
    """`target[offset] = value`, or with a combiner `target[offset] += value` and the like."""

    target: Array
    offset: Expr
    value: Expr
    combiner: str | None
    #: Whether the values that meet in one element may be combined in any order.
    is_reduction: bool


@dataclass(frozen=True)
class Kernel:
    """Runs `stores` for a range of the positions of `axes`, counted in row-major order.

    It loads nothing that it stores. Each load has one index, an offset, and symbol `k` is parameter `k`.

    With `carried` operands or a `stop`, it is a sequential loop over one axis. A load of a carried operand at
    the counter plus `k` gives what the step before stored in element `k`. The loop ends once `stop` is set.
    """

    axes: tuple[Expr, ...]
    stores: tuple[Store, ...]
    operands: tuple[Operand, ...]
    parameter_count: int
    carried: tuple[Operand, ...] = ()
    stop: Operand | None = None
    #: Whether the innermost loop is constant and short, and no range begins or ends within it.
    has_whole_rows: bool = False

    @property
    def is_sequential(self) -> bool:
        """Whether each position must wait for the one before."""
        return bool(self.carried) or self.stop is not None


def cost(*values: Expr) -> int:
    """Roughly the number of operations for one position."""
    weights = {"call": 20, "rarely": 20, "fold": 20, "load": 4, "div": 4, "sqrt": 4}
    return 4 * len(values) + sum(weights.get(part.op, 1) for part in operations(*values) if part.axes)


def divides_counter(values: Sequence[Expr], counter: Expr) -> bool:
    """Whether `counter` is divided. Vector code for that is simple only if vectors start at a round index."""
    parts = walk(values, lambda part: counter not in part.axes)
    return any(part.op == "floordiv" and part.dtype == INDEX for part in parts)


def make_kernel(
    block: Block, stages: Sequence[Stage], stored: Collection[Array]
) -> tuple[Kernel, list[Array], list[Expr]]:
    """The kernel of stages with the same loops, its arrays and its parameters.

    A value that a later stage loads is forwarded to it. Only the arrays in `stored` reach memory.
    """
    forwarded: dict[Array, Expr] = {}

    def flatten(part: Expr) -> Expr:
        if part.op != "load":
            return part
        if part.array in forwarded:
            return forwarded[part.array]
        return with_args(part, [offset_of(block, part)])

    memo: dict[Expr, Expr] = {}
    kept, roots = [], []
    for stage in stages:
        offset, value = rewrite(
            [flat_offset(stage.at, block.shape(stage.target)), stage.value], memo, flatten
        )
        if stage.kind == "map":
            forwarded[stage.target] = value
        if stage.target in stored:
            kept.append(stage)
            roots += [offset, value]
    axes, roots = collapse(list(stages[0].axes), roots)
    names = Names()
    axes = [names.counter(axis, position) for position, axis in enumerate(axes)]
    roots = names.rename(roots)
    stores = [
        Store(names.operand(stage.target), offset, value, stage.combiner, stage.kind == "reduce")
        for stage, offset, value in zip(kept, roots[::2], roots[1::2])
    ]
    kernel = Kernel(tuple(axes), tuple(stores), tuple(names.operands.values()), len(names.parameters))
    return kernel, list(names.operands), list(names.parameters)


def unroll_last_loop(kernel: Kernel, row_size: Expr) -> tuple[Kernel, Expr]:
    """Unrolls an innermost loop that is constant and tiny, so that vectors can run along the next one.

    One that is merely short gets constant bounds.
    The kernel is run on multiples of `row_size` positions. Returns the new kernel, and its new `row_size`.
    """
    if len(kernel.axes) < 2 or kernel.axes[-1].extent.value not in range(2, MAX_WHOLE_EXTENT + 1):
        return kernel, row_size
    *outer, last = kernel.axes
    count, fewer = last.extent.value, polynomial.exact_quotient(row_size, last.extent)
    roots = [part for store in kernel.stores for part in (store.offset, store.value)]
    # Of several values that a scatter sends to one place, the last must still win.
    keeps_order = not any(store.offset.has_loads for store in kernel.stores)
    is_simple = cost(*roots) * count <= MAX_UNROLLED_COST and not divides_counter(roots, outer[-1])
    if fewer is None or count > MAX_UNROLLED_EXTENT or not (keeps_order and is_simple):
        return replace(kernel, has_whole_rows=fewer is not None), row_size
    stores = []
    for position in map(polynomial.integer, range(count)):
        parts = rewrite(roots, {last: position})
        stores += [replace(s, offset=o, value=v) for s, o, v in zip(kernel.stores, parts[::2], parts[1::2])]
    return replace(kernel, axes=tuple(outer), stores=tuple(stores)), fewer


def collapse(axes: list[Expr], roots: list[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Collapses each pair of contiguous loops into one, which runs over both in row-major order."""
    for position in reversed(range(len(axes) - 1)):
        outer, inner = axes[position : position + 2]
        users = [part for part in walk(roots, lambda part: not part.axes) if part.dtype != INDEX]
        indices = {i for i in roots + [arg for part in users for arg in part.args] if i.dtype == INDEX}
        if all(_is_contiguous(index, outer, inner) for index in indices):
            joined = polynomial.axis(outer.depth, outer.extent * inner.extent)
            roots = rewrite(roots, {outer: ZERO, inner: joined})
            axes[position : position + 2] = [joined]
    return axes, roots


def _is_contiguous(index: Expr, outer: Expr, inner: Expr) -> bool:
    by_outer, by_inner = polynomial.linear_part(index, outer), polynomial.linear_part(index, inner)
    return by_outer is not None and by_inner is not None and by_outer[0] is by_inner[0] * inner.extent


class Names:
    """Numbers a kernel's arrays and parameters in the order of their first use."""

    def __init__(self) -> None:
        self.operands: dict[Array, Operand] = {}
        self.parameters: dict[Expr, Expr] = {}
        self.memo: dict[Expr, Expr] = {}
        self._fold_count = 0

    def operand(self, array: Array) -> Operand:
        """The kernel's name for `array`."""
        return self.operands.setdefault(array, Operand(len(self.operands), stored_dtype(array.dtype)))

    def parameter(self, extent: Expr) -> Expr:
        """`extent` as a constant, plus a constant times a parameter."""
        terms = polynomial.terms(extent)
        offset, scale = terms.pop(ONE, 0), math.gcd(*terms.values())
        if not terms:
            return extent
        # Rows `x[5]`, `x[6]` and so on of an unrolled loop then share one kernel.
        scale = 1 if scale > MAX_LITERAL_SCALE else scale
        scale *= 1 if next(iter(terms.values())) > 0 else -1
        core = polynomial.from_terms({monomial: c // scale for monomial, c in terms.items()})
        fresh = polynomial.symbol(len(self.parameters), signed=core.bounds[0] < 0)
        return self.parameters.setdefault(core, fresh) * scale + offset

    def counter(self, axis: Expr, depth: int) -> Expr:
        """`axis` under a new number."""
        self.memo[axis] = polynomial.axis(depth, self._index(axis.extent))
        return self.memo[axis]

    def rename(self, roots: Sequence[Expr]) -> list[Expr]:
        """`roots` in the kernel's own names."""
        for part in walk(roots, lambda part: part in self.memo or part.dtype == INDEX):
            args = [self._index(arg) if arg.dtype == INDEX else self.memo[arg] for arg in part.args]
            if part.op == "load":
                self.memo[part] = node(
                    "load",
                    part.dtype,
                    tuple(args),
                    array=self.operand(part.array),
                    is_speculative=part.is_speculative,
                )
            else:
                self.memo[part] = with_args(part, args) if args else part
        return [self._index(root) if root.dtype == INDEX else self.memo[root] for root in roots]

    def _index(self, index: Expr) -> Expr:
        if index not in self.memo:
            if index.op == "axis":
                self._fold_count += 1
                return self.counter(index, -self._fold_count)
            if index.op in ("sum", "product") or is_extent(index):
                self.memo[index] = self._polynomial(index)
            else:
                self.memo[index] = with_args(index, self.rename(index.args))
        return self.memo[index]

    def _polynomial(self, index: Expr) -> Expr:
        """Each coefficient, such as a stride, becomes one parameter."""
        coefficients: dict[Expr, Expr] = defaultdict(lambda: ZERO)
        for monomial, scale in polynomial.terms(index).items():
            atoms = polynomial.factors(monomial)
            fixed = [atom for atom in atoms if is_extent(atom)]
            coefficients[product(a for a in atoms if a not in fixed)] += product(fixed) * scale
        total = ZERO
        for moving, coefficient in coefficients.items():
            total += self.parameter(coefficient) * product(map(self._index, polynomial.factors(moving)))
        return total
