"""Loops, branches and `vmap`. Each traces its functions once, and builds a `Loop` or an `ifelse`."""

import builtins
import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from graphc.array_functions.shapes import moveaxis
from graphc.array_functions.table import as_weak
from graphc.func.tracing import (
    Traceable,
    fresh,
    in_floatx,
    kind_of,
    matching,
    results_of,
    staged,
    stand_in,
    traced,
    traced_leaves,
)
from graphc.func.trees import Tree, leaves_like, spread, tree_flatten, tree_map, tree_unflatten
from graphc.graph.annotations import IntLike
from graphc.graph.basic import next_serial, typed_as_tensors
from graphc.graph.dtypes import discrete_dtypes
from graphc.graph.origin import at_users_line
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import ancestors
from graphc.loops.body import captured
from graphc.loops.interchange import mapped
from graphc.loops.loop import make_loop, with_own_draws
from graphc.loops.scan import NO_LIMIT, all_updates
from graphc.ops.control.conditional import ifelse
from graphc.ops.convert import constant, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import arange, known_value
from graphc.ops.shapes.shape import extent, with_static_shape


def loop(
    step: Traceable,
    init: Tree,
    xs: Sequence[Tensor],
    count: IntLike,
    goes_on: Callable[[Tree], Tensor] | None = None,
    **options: bool,
) -> tuple[Tree, Tree]:
    """Runs `step(carry, rows)`, which gives the next carry and a tree. Gives the last carry and a stack.

    The loop ends early once `goes_on(carry)` is false. `options` are those of `Loop`.
    """
    firsts, structure = traced_leaves(init)
    while True:
        # Each variable that the step builds gets a greater serial than this.
        start, states, rows = (
            next_serial(),
            list(builtins.map(stand_in, firsts)),
            [stand_in(x, 1) for x in xs],
        )
        carry, ys = step(structure.unflatten(states), rows)
        nexts = list(builtins.map(traced, leaves_like(structure, carry, "The next carry")))
        widths = list(builtins.map(_widened, firsts, nexts))
        if all(widened is first for first, widened in zip(firsts, widths)):
            break
        firsts = widths
    nexts = matching(states, structure, structure.unflatten(nexts), "The next carry")
    outputs, returned = results_of(ys)
    outputs = list(builtins.map(in_floatx, outputs))
    stop = [] if goes_on is None else [~goes_on(structure.unflatten(nexts))]
    # A random draw that the step makes, such as that of dropout, advances from step to step.
    draws = all_updates([], [*nexts, *outputs, *stop], lambda x: x.serial > start)
    shared = typed_as_tensors(draws)
    own, results = {*states, *rows, *shared}, [*nexts, *outputs, *stop, *draws.values()]
    constants = captured(results, lambda x: x in own or (x.owner is not None and x.serial > start))
    carried = [*zip(states, firsts, nexts), *zip(shared, shared, typed_as_tensors(draws.values()))]
    sequences = list(zip(rows, xs))
    # A checkpoint is a loop of one step, and must draw what its function would.
    if not options.get("recomputes"):
        carried, sequences, outputs, stop = with_own_draws(
            count, carried, sequences, constants, outputs, stop
        )
    if not carried and not outputs:
        return init, ys
    if not carried and not options and isinstance(count, int):
        return init, returned.unflatten(mapped(count, dict(sequences), outputs, constants))
    made = make_loop(count, carried, sequences, [(x, x) for x in constants], outputs, stop, **options)
    for variable, last in zip(draws, made.states[len(states) :]):
        variable.default_update = last
    for state, last in zip(states, made.states):
        last.weak = state.weak
    length = count if isinstance(count, int) else None
    stacks = [with_static_shape(stack, (length, *stack.type.shape[1:])) for stack in made.rows]
    return structure.unflatten(made.states[: len(states)]), returned.unflatten(stacks)


def _widened(first: Tensor, later: Tensor) -> Tensor:
    """A first value that is a Python number takes the dtype of the later ones."""
    if first.weak is None or kind_of(first) > kind_of(later):
        return first
    if later.weak is None:
        return math.cast(first, later.dtype)
    return as_weak(fresh(math.cast(first, later.dtype))) if kind_of(later) > kind_of(first) else first


def _common_length(xs: Sequence[Tensor], given: IntLike | None, what: str, option: str) -> IntLike:
    """The length of the first axis of all `xs`. It is an int if it is known."""
    if any(x.ndim == 0 for x in xs):
        raise ValueError(
            f"{what} needs arrays that have the axis to run along, not a scalar.{at_users_line()}"
        )
    if isinstance(given, Tensor) and (known := known_value(given)) is not None:
        given = int(known)
    lengths = {x.type.shape[0] for x in xs} | {
        None if isinstance(given, Tensor | None) else operator.index(given)
    }
    if len(known_lengths := sorted(n for n in lengths if n is not None)) > 1:
        raise ValueError(f"{what} got the different lengths {known_lengths} to run along.{at_users_line()}")
    if given is None and not xs:
        raise ValueError(f"{what} needs an array to run along, or its `{option}`.{at_users_line()}")
    return known_lengths[0] if known_lengths else extent(xs[0], 0) if given is None else given


@staged
def scan(
    f: Traceable,
    init: Tree,
    xs: Tree = None,
    length: IntLike | None = None,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[Tree, Tree]:
    """Runs `carry, y = f(carry, x)` for each row `x` of `xs`. Gives the last carry, and all `y` stacked.

    Parameters
    ----------
    init
        The first carry. Each later one must have its structure, shapes and dtypes.
    length
        The number of steps. It is needed only without `xs`.
    reverse
        Whether to run from the last row to the first. Each `y` stays at the position of its `x`.
    unroll
        Has no effect.

    Examples
    --------
    >>> graphc.func.scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (array(6.), array([0., 1., 3.]))
    """
    sequences, structure = traced_leaves(xs)

    def step(carry: Tree, rows: Sequence[Tensor]) -> Tree:
        if not isinstance(results := f(carry, structure.unflatten(rows)), tuple | list) or len(results) != 2:
            raise TypeError(
                f"The step of scan must return a pair: the next carry, and y or None.{at_users_line()}"
            )
        return results

    return loop(step, init, sequences, _common_length(sequences, length, "scan", "length"), backwards=reverse)


@staged
def map(f: Traceable, xs: Tree) -> Tree:
    """`f` of each row of `xs`, stacked. It is `vmap(f)(xs)`."""
    return vmap(f)(xs)


def _integer(value: IntLike, what: str) -> Tensor:
    if (x := traced(value)).ndim or x.dtype not in discrete_dtypes:
        raise TypeError(
            f"{what} must be an integer scalar, not {x.dtype}{list(x.type.shape)}.{at_users_line()}"
        )
    return x


@staged
def fori_loop(
    lower: IntLike, upper: IntLike, body_fun: Traceable, init_val: Tree, *, unroll: int | None = None
) -> Tree:
    """Runs `value = body_fun(i, value)` for `i` from `lower` up to but without `upper`.

    The bounds may be traced, and the loop still has derivatives. `unroll` has no effect.

    Examples
    --------
    >>> graphc.func.fori_loop(1, 5, lambda i, product: i * product, 1)
    array(24)
    """
    first, end = (math.cast(_integer(bound, "A bound of fori_loop"), "int64") for bound in (lower, upper))
    count = math.maximum(end - first, 0)
    # As a sequence, the counter is known to the compiler, and a gradient need not save it.
    counters = as_weak(fresh(arange(count) + first))

    def step(value: Tree, rows: Sequence[Tensor]) -> Tree:
        return body_fun(rows[0], value), None

    return loop(step, init_val, [counters], count)[0]


def _condition(value: object, what: str) -> Tensor:
    if (x := traced(value)).ndim:
        raise TypeError(
            f"{what} must be a scalar, not of the shape {x.type.shape}. Use np.any or np.all, or choose "
            f"elements with np.where.{at_users_line()}"
        )
    return math.cast(x, "bool")


@staged
def while_loop(cond_fun: Traceable, body_fun: Traceable, init_val: Tree) -> Tree:
    """Runs `value = body_fun(value)` for as long as `cond_fun(value)` holds, which may be never.

    It needs no limit on its steps, and has derivatives in both modes.

    Examples
    --------
    >>> graphc.func.while_loop(lambda x: x < 100, lambda x: 2 * x, 3)
    array(192)
    """

    def goes_on(value: Tree) -> Tensor:
        return _condition(cond_fun(value), "The condition of while_loop")

    first = tree_map(traced, init_val)
    count = math.switch(goes_on(first), constant(np.int64(NO_LIMIT)), constant(np.int64(0)))
    return loop(lambda value, _: (body_fun(value), None), first, [], count, goes_on)[0]


def _either(condition: Tensor, if_true: Tree, if_false: Tree) -> Tree:
    firsts, structure = results_of(if_true)
    seconds = results_of(leaves_like(structure, if_false, "Each branch's result"))[0]
    # A Python number takes the dtype of the other branch.
    models = list(builtins.map(_widened, firsts, seconds))
    sides = [
        matching(models, structure, structure.unflatten(side), "Each branch's result")
        for side in (firsts, seconds)
    ]
    chosen = ifelse(condition, sides[0], sides[1]) if models else []
    return structure.unflatten(y if model.weak is None else as_weak(y) for y, model in zip(chosen, models))


@staged
def cond(pred: object, true_fun: Traceable, false_fun: Traceable, *operands: Tree) -> Tree:
    """`true_fun(*operands)` if the scalar `pred` holds, and else `false_fun(*operands)`.

    Both are traced, and must give the same structure, shapes and dtypes. Only the chosen one is computed.

    Examples
    --------
    >>> graphc.func.cond(False, np.sqrt, np.negative, -4.0)
    array(4.)
    """
    operands = tree_map(traced, operands)
    return _either(_condition(pred, "The condition of cond"), true_fun(*operands), false_fun(*operands))


@staged
def switch(index: IntLike, branches: Sequence[Traceable], *operands: Tree) -> Tree:
    """`branches[index](*operands)`. As in JAX, an index beyond either end chooses the branch at that end.

    Examples
    --------
    >>> graphc.func.switch(1, [np.sqrt, np.square, np.negative], 3.0)
    array(9.)
    """
    if not branches:
        raise ValueError(f"switch needs at least one branch.{at_users_line()}")
    chosen, operands = _integer(index, "The index of switch"), tree_map(traced, operands)

    def among(first: int, end: int) -> Tree:
        if end - first == 1:
            return branches[first](*operands)
        middle = (first + end) // 2
        return _either(chosen < middle, among(first, middle), among(middle, end))

    return among(0, len(branches))


def vmap(fun: Traceable, in_axes: Tree = 0, out_axes: Tree = 0, *, axis_size: int | None = None) -> Traceable:
    """The function that applies `fun` to each item of a batch, as fast as if it had been written for batches.

    Parameters
    ----------
    in_axes
        The batch axis of each argument, or None for one that all items share. It is one entry for all, or a
        tuple with one for each argument. An entry for a tree may be a tree too. Keywords are batched along 0.
    out_axes
        The same for the results. None is for a result that does not depend on the batch.
    axis_size
        The length of the batch. It is needed only if no argument is batched.

    Examples
    --------
    >>> graphc.func.vmap(np.dot, (0, None))(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 10.0]))
    array([21., 43.])
    """
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @functools.wraps(fun, updated=())
    @staged
    def batched(*arguments: Tree, **keywords: Tree) -> Tree:
        leaves, structure = tree_flatten((arguments, keywords))
        axes = [*spread(in_axes, arguments, "in_axes"), *spread(0, keywords, "in_axes")]
        xs = [_axis_first(traced(leaf), axis) for leaf, axis in zip(leaves, axes) if axis is not None]
        shared = [
            traced(leaf) if isinstance(leaf, np.ndarray) and axis is None else leaf
            for leaf, axis in zip(leaves, axes)
        ]
        found: list[tuple[Tensor, int | None]] = []

        def step(_: None, rows: Sequence[Tensor]) -> Tree:
            supply = iter(rows)
            own, named = tree_unflatten(
                structure, [x if axis is None else next(supply) for x, axis in zip(shared, axes)]
            )
            outputs, returned = results_of(results := fun(*own, **named))
            found.extend(zip(outputs, spread(out_axes, results, "out_axes")))
            if not set(rows).isdisjoint(ancestors([y for y, axis in found if axis is None])):
                raise ValueError(
                    f"A result depends on the batch, so its out_axes cannot be None.{at_users_line()}"
                )
            return None, returned.unflatten(outputs)

        stacks, returned = tree_flatten(
            loop(step, None, xs, _common_length(xs, axis_size, "vmap", "axis_size"))[1]
        )
        return returned.unflatten(
            y if axis is None else _axis_at(stack, axis) for stack, (y, axis) in zip(stacks, found)
        )

    return batched


def _axis_first(x: Tensor, axis: int) -> Tensor:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot run along axis {axis} of an argument of the shape {x.type.shape}. For one that "
            f"all items share, put None into in_axes.{at_users_line()}"
        )
    return moveaxis(x, axis, 0) if normalize_axis(axis, x.ndim) else x


def _axis_at(stack: Tensor, axis: int) -> Tensor:
    return moveaxis(stack, 0, axis) if axis else stack
