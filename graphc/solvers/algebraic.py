"""Roots, fixed points and linear systems."""

import operator
from collections.abc import Callable

import numpy as np

from graphc.func.tracing import Traceable, staged, traced_leaves
from graphc.func.trees import Tree
from graphc.graph.tensor import Tensor
from graphc.loops.equations import Settings, solved
from graphc.solvers.vectors import Layout, as_arrays, traced_arguments


def _solve(
    method: str,
    layout: Layout,
    residual: Callable[[Tensor], Tensor],
    rtol: float,
    atol: float,
    max_steps: int,
    return_status: bool,
) -> Tree:
    if not (rtol >= 0 and atol >= 0 and operator.index(max_steps) > 0):
        raise ValueError("rtol and atol cannot be negative, and max_steps must be at least 1.")
    x, status = solved(
        residual, layout.start, Settings(method, float(rtol), float(atol), int(max_steps), not return_status)
    )
    return (layout.tree(x), status) if return_status else layout.tree(x)


def _tolerances(layout: Layout, power: float, rtol: float | None, atol: float | None) -> tuple[float, float]:
    """By default, `rtol` is that power of the rounding error, and `atol` is a thousandth of `rtol`."""
    rtol = float(np.finfo(layout.dtype).eps) ** power if rtol is None else rtol
    return rtol, rtol / 1000 if atol is None else atol


@staged
def root(
    f: Traceable,
    x0: Tree,
    *args: Tree,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int = 200,
    return_status: bool = False,
) -> Tree:
    """The `x` near `x0` with `f(x, *args) == 0`, by Newton's method with a dense Jacobian.

    It has derivatives in `args`, and in all that `f` closes over. They do not go through the iterations.

    Parameters
    ----------
    f
        It gives a tree like `x0`.
    rtol, atol
        It stops after a step of at most `atol + rtol * max(abs(x))`, which leaves about the square of that
        error. By default `rtol` is 1.5e-8, or 3.5e-4 for float32, and `atol` is a thousandth of it.
    return_status
        Whether to give a status too, and NaN after a failure. Otherwise that raises RuntimeError.

    Examples
    --------
    >>> from graphc.solvers import root
    >>> square_root = lambda a: root(lambda x: x * x - a, 1.0)
    >>> print(square_root(9.0), graphc.func.grad(square_root)(4.0))
    3.0 0.25
    """
    layout, given = Layout(x0, "x0"), traced_arguments(args)

    def residual(x: Tensor) -> Tensor:
        return layout.vector(f(layout.tree(x), *given))

    return _solve("newton", layout, residual, *_tolerances(layout, 0.5, rtol, atol), max_steps, return_status)


@staged
def fixed_point(
    f: Traceable,
    x0: Tree,
    *args: Tree,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int = 10_000,
    return_status: bool = False,
) -> Tree:
    """The `x` with `f(x, *args) == x`, by applying `f` over and over to `x0`. It needs no Jacobian.

    `f` must be a contraction near the solution. For another, use `root`, whose notes hold here too.

    Parameters
    ----------
    rtol, atol
        It stops after a change of at most `atol + rtol * max(abs(x))`. By default `rtol` is 1.8e-12, or
        6.4e-6 for float32, and `atol` is a thousandth of it.

    Examples
    --------
    >>> from graphc.solvers import fixed_point
    >>> print(fixed_point(np.cos, 1.0).round(6))
    0.739085
    """
    layout, given = Layout(x0, "x0"), traced_arguments(args)

    def residual(x: Tensor) -> Tensor:
        return x - layout.vector(f(layout.tree(x), *given))

    tolerances = _tolerances(layout, 0.75, rtol, atol)
    return _solve("substitution", layout, residual, *tolerances, max_steps, return_status)


@staged
def cg(
    A: Traceable | Tensor | np.ndarray,
    b: Tree,
    x0: Tree = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    max_steps: int = 10_000,
    return_status: bool = False,
) -> Tree:
    """The `x` with `A(x) == b`, by conjugate gradients. The notes of `root` hold here too.

    Parameters
    ----------
    A
        A linear function or a matrix. It must be symmetric, or Hermitian, and positive definite.
    x0
        The start, by default zeros.
    rtol, atol
        It stops once `norm(A(x) - b) <= max(atol, rtol * norm(b))`. By default `rtol` is 1.8e-12, or 6.4e-6
        for float32.

    Examples
    --------
    >>> from graphc.solvers import cg
    >>> cg(lambda x: 3 * x - np.roll(x, 1) - np.roll(x, -1), np.array([4.0, -1.0, -1.0, -2.0])).round(3)
    array([ 1.133, -0.133, -0.533, -0.467])
    """
    leaves, structure = traced_leaves(as_arrays(b))
    rhs = structure.unflatten(leaves)
    layout, (matrix,) = Layout(rhs, "b"), traced_arguments([A])
    target = layout.start
    layout.start = target.zeros_like() if x0 is None else layout.vector(as_arrays(x0))

    def residual(x: Tensor) -> Tensor:
        unknowns = layout.tree(x)
        return layout.vector(matrix(unknowns) if callable(matrix) else matrix @ unknowns) - target

    return _solve("cg", layout, residual, *_tolerances(layout, 0.75, rtol, atol), max_steps, return_status)
