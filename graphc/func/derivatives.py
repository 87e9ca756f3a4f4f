"""Derivatives of functions, from those of graphs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from graphc.autodiff.forward import Rop
from graphc.autodiff.reverse import Lop
from graphc.func.tracing import (
    Traceable,
    fresh,
    is_array,
    matching,
    results_of,
    staged,
    traced,
    traced_leaves,
)
from graphc.func.trees import Structure, Tree, tree_map
from graphc.graph.dialect import tracing
from graphc.graph.dtypes import continuous_dtypes
from graphc.graph.origin import at_users_line
from graphc.graph.tensor import Tensor
from graphc.loops.jacobian import by_columns, by_rows
from graphc.ops.convert import is_complex
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import ones_like, zeros_like
from graphc.ops.shapes.shape import with_static_shape

#: The position of one argument, or those of several.
Positions: TypeAlias = int | Sequence[int]


class _Trace(NamedTuple):
    """A call: the arguments to differentiate in, the results, and what it has given beside them."""

    inputs: list[Tensor]
    given: Structure
    outputs: list[Tensor]
    returned: Structure
    aux: Tree

    def with_aux(self, has_aux: bool, *results: Tree) -> Tree:
        """What a transformation returns."""
        results = (*results, self.aux) if has_aux else results
        return results if len(results) > 1 else results[0]


def _trace(fun: Traceable, primals: Tree, has_aux: bool, needs_floats: bool = True) -> _Trace:
    """Calls `fun` on the one tree `primals`."""
    leaves, given = traced_leaves(primals)
    if needs_floats and (others := [x.dtype for x in leaves if x.dtype not in continuous_dtypes]):
        raise TypeError(
            f"A derivative needs floats, but an argument is of {others[0]}. Write 3.0 for 3, or convert the "
            f"array with astype(float).{at_users_line()}"
        )
    inputs = list(map(fresh, leaves))
    results, aux = fun(given.unflatten(inputs)), None
    if has_aux:
        if not isinstance(results, tuple | list) or len(results) != 2:
            raise TypeError(f"With has_aux=True, the function must return a pair.{at_users_line()}")
        results, aux = results
    return _Trace(inputs, given, *results_of(results), aux)


def _trace_in(
    fun: Traceable, argnums: Positions, has_aux: bool, arguments: Sequence[Tree], keywords: Mapping[str, Tree]
) -> _Trace:
    """Calls `fun` for a derivative in the arguments at `argnums`. Other Python numbers stay as they are."""
    wanted, count = [argnums] if isinstance(argnums, int) else list(argnums), len(arguments)
    if any(not -count <= i < count for i in wanted) or len({i % count for i in wanted}) < len(wanted):
        raise TypeError(
            f"argnums={argnums} does not fit a call with {count} arguments by position.{at_users_line()}"
        )

    def prepared(tree: Tree) -> Tree:
        return tree_map(
            lambda leaf: traced(leaf) if is_array(leaf) and hasattr(leaf, "dtype") else leaf, tree
        )

    def call(chosen: Tree) -> Tree:
        own = dict(zip([i % count for i in wanted], [chosen] if isinstance(argnums, int) else chosen))
        return fun(
            *[own[i] if i in own else prepared(x) for i, x in enumerate(arguments)], **prepared(keywords)
        )

    return _trace(
        call, arguments[argnums] if isinstance(argnums, int) else tuple(arguments[i] for i in wanted), has_aux
    )


def _like(x: Tensor, derivative: Tensor) -> Tensor:
    """A derivative in the type of the variable that it belongs to."""
    result = fresh(with_static_shape(math.cast(derivative, x.dtype), x.type.shape))
    result.weak = x.weak and (1.0,)
    return result


@tracing(False)
def _pulled(trace: _Trace, cotangents: Sequence[Tensor]) -> Tree:
    pairs = [(y, g) for y, g in zip(trace.outputs, cotangents) if y.dtype in continuous_dtypes]
    found = Lop([y for y, _ in pairs], trace.inputs, [g for _, g in pairs], disconnected_inputs="ignore")
    return trace.given.unflatten(map(_like, trace.inputs, found))


def _check_kinds(trace: _Trace, holomorphic: bool, seeded: Sequence[Tensor], name: str) -> None:
    """One pass for each element of a complex `seeded` gives all of the derivative only if that is complex."""
    if holomorphic and not all(map(is_complex, trace.inputs + trace.outputs)):
        raise TypeError(f"With holomorphic=True, the arguments and results must be complex.{at_users_line()}")
    if not holomorphic and any(map(is_complex, seeded)):
        side = "arguments" if seeded is trace.inputs else "results"
        raise TypeError(
            f"{name} needs real {side}. Split them into real and imaginary parts, use vjp or jvp, or pass "
            f"holomorphic=True if the function has a complex derivative.{at_users_line()}"
        )


def _transformed(fun: Traceable, build: Traceable) -> Traceable:
    if not callable(fun):
        raise TypeError(f"A derivative needs a function, not {fun!r}. For a variable, use graphc.grad.")
    return functools.wraps(fun, updated=())(staged(build))


def value_and_grad(
    fun: Traceable, argnums: Positions = 0, has_aux: bool = False, holomorphic: bool = False
) -> Traceable:
    """The function that gives the pair of `fun` and its `grad`.

    With `has_aux`, it gives `((value, aux), gradient)`.

    Examples
    --------
    >>> graphc.func.value_and_grad(lambda x: x**3)(2.0)
    (array(8.), array(12.))
    """

    def build(*arguments: Tree, **keywords: Tree) -> Tree:
        trace = _trace_in(fun, argnums, has_aux, arguments, keywords)
        if (
            not trace.returned.is_leaf()
            or (value := trace.outputs[0]).ndim
            or value.dtype not in continuous_dtypes
        ):
            found = trace.returned.unflatten(f"{y.dtype}{list(y.type.shape)}" for y in trace.outputs)
            raise TypeError(
                f"grad needs a function that returns one float scalar, not {found}. Sum it, use jacrev, "
                f"or pass has_aux=True.{at_users_line()}"
            )
        _check_kinds(trace, holomorphic, trace.outputs, "grad")
        return trace.with_aux(has_aux, value), _pulled(trace, [ones_like(value)])

    return _transformed(fun, build)


def grad(
    fun: Traceable, argnums: Positions = 0, has_aux: bool = False, holomorphic: bool = False
) -> Traceable:
    """The function that gives the gradient of `fun`, which returns a scalar.

    Parameters
    ----------
    argnums
        The position of the argument to differentiate in. It may be a tree, and the gradient is one like it. A
        tuple of positions gives a tuple of gradients.
    has_aux
        Whether `fun` returns a pair of the scalar and anything else. The result is then `(gradient, aux)`.
    holomorphic
        A promise that `fun` has a complex derivative. Its argument and its result must then be complex.
        Otherwise the result must be real, and a step of descent subtracts the gradient's conjugate.

    Examples
    --------
    >>> graphc.func.grad(lambda p, x: np.sum(p["w"] * x) ** 2)({"w": np.ones(2)}, np.array([1.0, 2.0]))
    {'w': array([ 6., 12.])}
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic)

    def build(*arguments: Tree, **keywords: Tree) -> Tree:
        value, gradient = both(*arguments, **keywords)
        return (gradient, value[1]) if has_aux else gradient

    return _transformed(fun, build)


@staged
def vjp(fun: Traceable, *primals: Tree, has_aux: bool = False) -> Tree:
    """Reverse mode: `fun(*primals)`, and the function from a cotangent to a tuple of those of the primals.

    A cotangent has the structure and the shapes of the result. With `has_aux`, a third result is `aux`.

    Examples
    --------
    >>> y, pull_back = graphc.func.vjp(np.square, np.array([1.0, 2.0]))
    >>> pull_back(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    trace = _trace(lambda arguments: fun(*arguments), primals, has_aux)

    @staged
    def pull_back(cotangent: Tree) -> Tree:
        return _pulled(trace, matching(trace.outputs, trace.returned, cotangent, "The cotangent"))

    return trace.with_aux(has_aux, trace.returned.unflatten(trace.outputs), pull_back)


@staged
def jvp(fun: Traceable, primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False) -> Tree:
    """Forward mode: `fun(*primals)`, and how it changes when the primals move along `tangents`.

    With `has_aux`, a third result is `aux`.

    Examples
    --------
    >>> graphc.func.jvp(np.square, [np.array([1.0, 2.0])], [np.array([1.0, 10.0])])
    (array([1., 4.]), array([ 2., 40.]))
    """
    if not (isinstance(primals, list | tuple) and isinstance(tangents, list | tuple)):
        raise TypeError(
            f"jvp needs a tuple of primals and one of tangents, even for one argument.{at_users_line()}"
        )
    trace = _trace(lambda arguments: fun(*arguments), tuple(primals), has_aux)
    directions = matching(trace.inputs, trace.given, tuple(tangents), "The tangents")
    with tracing(False):
        found = Rop(trace.outputs, trace.inputs, directions, disconnected_outputs="ignore")
    changes = [
        _like(y, dy) if y.dtype in continuous_dtypes else zeros_like(y) for y, dy in zip(trace.outputs, found)
    ]
    return trace.with_aux(has_aux, *map(trace.returned.unflatten, (trace.outputs, changes)))


def _jacobian(
    fun: Traceable,
    argnums: Positions,
    has_aux: bool,
    blocks_of: Callable[[_Trace], Sequence[Sequence[Tensor]]],
) -> Traceable:
    """`blocks_of` gives, for each output, its Jacobian in each input."""

    def build(*arguments: Tree, **keywords: Tree) -> Tree:
        trace = _trace_in(fun, argnums, has_aux, arguments, keywords)
        with tracing(False):
            blocks = blocks_of(trace)
        rows = [
            trace.given.unflatten(
                with_static_shape(block, y.type.shape + x.type.shape) for x, block in zip(trace.inputs, row)
            )
            for y, row in zip(trace.outputs, blocks)
        ]
        return trace.with_aux(has_aux, trace.returned.unflatten(rows))

    return _transformed(fun, build)


def jacrev(
    fun: Traceable, argnums: Positions = 0, has_aux: bool = False, holomorphic: bool = False
) -> Traceable:
    """The function that gives the Jacobian of `fun`, by one reverse pass for each element of the result.

    Its axes are those of the result, then those of the argument. The options are those of `grad`.

    Examples
    --------
    >>> graphc.func.jacrev(lambda x: x * x.sum())(np.array([1.0, 2.0]))
    array([[4., 1.],
           [2., 5.]])
    """

    def blocks_of(trace: _Trace) -> list[list[Tensor]]:
        _check_kinds(trace, holomorphic, trace.outputs, "jacrev")
        rows = [by_rows(y, trace.inputs, None, "ignore") for y in trace.outputs]
        return [[math.cast(block, x.dtype) for x, block in zip(trace.inputs, row)] for row in rows]

    return _jacobian(fun, argnums, has_aux, blocks_of)


jacobian = jacrev


def jacfwd(
    fun: Traceable, argnums: Positions = 0, has_aux: bool = False, holomorphic: bool = False
) -> Traceable:
    """`jacrev`, but by one forward pass for each element of the argument. That suits few parameters."""

    def blocks_of(trace: _Trace) -> list[list[Tensor]]:
        _check_kinds(trace, holomorphic, trace.inputs, "jacfwd")
        columns = [by_columns(trace.outputs, x) for x in trace.inputs]
        return [[column[j] for column in columns] for j in range(len(trace.outputs))]

    return _jacobian(fun, argnums, has_aux, blocks_of)


def hessian(
    fun: Traceable, argnums: Positions = 0, has_aux: bool = False, holomorphic: bool = False
) -> Traceable:
    """The function that gives the second derivatives of `fun`. They have the argument's axes twice.

    Examples
    --------
    >>> graphc.func.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
