"""Solves `residual(x) == 0` by iteration, and differentiates the solution without the iterations.

By the implicit function theorem, a derivative of the solution solves a linear system. That is again an
equation of this kind, so there are derivatives of every order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphc.autodiff.forward import Rop
from graphc.autodiff.paths import is_continuous, zeros_for
from graphc.autodiff.reverse import backpropagate
from graphc.graph.basic import Apply, Variable, next_serial
from graphc.graph.gradient_types import is_disconnected
from graphc.graph.op import Storage
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import rebuild
from graphc.ir import Array, Builder
from graphc.loops.body import Body, captured
from graphc.loops.jacobian import by_columns
from graphc.loops.loop import make_loop
from graphc.ops.base import TensorOp
from graphc.ops.control.checks import checked
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import like, switch
from graphc.ops.linalg.systems import Solve, SolveOrNaN
from graphc.ops.shapes.diagonals import eye
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import with_static_shape

#: How a solver has ended.
SUCCESS, STEP_LIMIT, BREAKDOWN = range(3)
#: From a vector to one of the same type.
Residual = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Settings:
    """Which of `METHODS` solves, how closely and for how long, and whether a failure raises or gives NaN."""

    method: str
    rtol: float
    atol: float
    max_steps: int
    raises: bool


def solved(residual: Residual, start: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """The vector near `start` at which `residual` is 0, and the status. `residual` is called once."""
    serial, x = next_serial(), start.type()
    value = start.type.filter_variable(residual(x))
    parameters = captured([value], lambda y: y is x or (y.owner is not None and y.serial > serial))
    body = Body.cut([x, *parameters], [value])
    found, status = METHODS[settings.method](lambda y: body.on([y, *parameters])[0], start, settings)
    found = Solution(body, settings)(found, *parameters)
    return found * one_if_solved(status, found, settings.raises, _NAMES[settings.method]), status


def one_if_solved(status: Tensor, model: Tensor, raises: bool, solver: str) -> Tensor:
    """A factor of 1 that raises, or is NaN, after a failure. As a factor, it reaches each derivative too."""
    one = like(1, model.real)
    if not raises:
        return switch(math.eq(status, SUCCESS), one, like(np.nan, one))
    for code, message in _FAILURES.items():
        one = checked(one, math.neq(status, code), message.format(solver), RuntimeError)
    return one


_FAILURES = {
    STEP_LIMIT: "{} has not finished within max_steps. Raise that or the tolerances, or use return_status.",
    BREAKDOWN: (
        "{} can make no progress: it has met a NaN, an infinity, a singularity or the limits of rounding. "
        "Check the function and the start, raise the tolerances, or pass return_status=True."
    ),
}


class Solution(TensorOp):
    """`Solution(body, settings)(x, *parameters)` is the root `x` of `body`, with a root's derivatives."""

    __props__ = ("body", "settings")
    data_inputs = slice(1, None)
    takes_complex = True

    def __init__(self, body: Body, settings: Settings) -> None:
        self.body, self.settings = body, settings

    def make_node(self, *inputs: Tensor) -> Apply:
        operands = [x.type.filter_variable(value) for x, value in zip(self.body.inputs, inputs, strict=True)]
        return Apply(self, operands, [operands[0].type()])

    def lower(self, b: Builder, x: Array, *parameters: Array) -> Array:
        return x

    def compute(self, x: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        return x

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: Storage) -> None:
        output_storage[0][0] = inputs[0]

    def gradients(self, g: Tensor, output: Tensor, _: Tensor, *parameters: Tensor) -> list[Variable]:
        (x, *own), (value,) = self.body.inputs, self.body.outputs

        def pulled(wrt: Sequence[Tensor], weights: Tensor) -> list[Tensor]:
            inner = weights.type()
            found = backpropagate([(value, inner)], wrt)
            found = [
                y.zeros_like() if y is x and is_disconnected(term) else term for y, term in zip(wrt, found)
            ]
            return rebuild(found, dict(zip([x, *own, inner], [output, *parameters, weights])))

        found = pulled(own, -self._inverse(lambda weights: pulled([x], weights)[0], g))
        return [zeros_for(y) if is_disconnected(term) else term for y, term in zip(parameters, found)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        output, (x, *own) = self(*inputs), self.body.inputs

        def pushed(wrt: Sequence[Tensor], changes: Sequence[Tensor]) -> Tensor:
            inner = [change.type() for change in changes]
            found = Rop(self.body.outputs[0], wrt, inner, disconnected_outputs="ignore")
            return rebuild([found], dict(zip([x, *own, *inner], [output, *inputs[1:], *changes])))[0]

        moving = {y: dy for y, dy in zip(own, eval_points[1:]) if dy is not None and is_continuous(y)}
        return [-self._inverse(lambda dx: pushed([x], [dx]), pushed(list(moving), list(moving.values())))]

    def _inverse(self, linear: Residual, rhs: Tensor) -> Tensor:
        """The `u` with `linear(u) == rhs`."""
        rhs = self.body.inputs[0].type.filter_variable(math.cast(rhs, self.body.inputs[0].dtype))

        def cast(u: Tensor) -> Tensor:
            return math.cast(linear(u), rhs.dtype)

        if self.settings.method == "newton":
            return _divided(jacobian_at(cast, rhs.zeros_like()), rhs, self.settings.raises)
        # A derivative may have any size, so only a relative tolerance makes sense for it.
        return solved(lambda u: cast(u) - rhs, rhs.zeros_like(), replace(self.settings, atol=0))[0]

    def __str__(self) -> str:
        return "Solution"


def jacobian_at(function: Residual, point: Tensor) -> Tensor:
    """The square Jacobian of a function of a vector."""
    x = point.type()
    return with_static_shape(rebuild(by_columns([function(x)], x), {x: point})[0], point.type.shape * 2)


def _divided(matrix: Tensor, rhs: Tensor, raises: bool) -> Tensor:
    return (Solve if raises else SolveOrNaN)()(matrix, rhs)


def _largest(x: Tensor) -> Tensor:
    """The largest magnitude, or 0 for no elements."""
    return abs(x).max() if x.type.shape[0] else join(0, abs(x), like(0, x)[None]).max()


def _tolerance(settings: Settings, size: Tensor) -> Tensor:
    return like(settings.atol, size) + like(settings.rtol, size) * size


def _status(has_converged: Tensor, is_stuck: Tensor) -> Tensor:
    return math.cast(switch(has_converged, SUCCESS, switch(is_stuck, BREAKDOWN, STEP_LIMIT)), "int64")


def _iterate(
    step: Callable[..., list[Tensor]], firsts: Sequence[Tensor], settings: Settings
) -> tuple[Tensor, Tensor]:
    """The first state and the status, once `step` gives a status other than the limit with its states."""
    serial, firsts = next_serial(), [*firsts, constant(np.int64(STEP_LIMIT))]
    states = [x.type() for x in firsts]
    own = set(states)
    nexts = step(*states[:-1])
    stop = math.neq(nexts[-1], STEP_LIMIT)
    constants = captured([*nexts, stop], lambda y: y in own or (y.owner is not None and y.serial > serial))
    loop = make_loop(
        settings.max_steps, list(zip(states, firsts, nexts)), [], [(y, y) for y in constants], [], [stop]
    )
    return loop.states[0], loop.states[-1]


def _newton(residual: Residual, start: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """Newton's method. A step is halved until the next one, with the same Jacobian, would be shorter.

    That test is Deuflhard's. Unlike the size of the residual, it does not depend on the equations' units.
    """

    def step(x: Tensor, direction: Tensor, share: Tensor, jacobian: Tensor, size: Tensor) -> list[Tensor]:
        trial = x - share * direction
        value, new_jacobian = residual(trial), jacobian_at(residual, trial)
        is_better = _divided(jacobian, value, raises=False).norm(2) < size * (1 - share * like(1e-4, share))
        is_exact, new = math.eq(value, 0).all(), _divided(new_jacobian, value, raises=False)
        has_converged = is_exact | (_largest(new) <= _tolerance(settings, _largest(trial)))
        is_lost = switch(is_better, ~(_largest(new) < np.inf), ~(size < np.inf))
        return [
            switch(has_converged & ~is_exact, trial - new, switch(is_better | is_exact, trial, x)),
            switch(is_better, new, direction),
            switch(is_better, 1, share / 2),
            switch(is_better, new_jacobian, jacobian),
            switch(is_better, new.norm(2), size),
            _status(has_converged, is_lost | (share < like(2.0**-30, share))),
        ]

    identity = with_static_shape(eye(start.shape[0], dtype=start.dtype), start.type.shape * 2)
    return _iterate(
        step, [start, start.zeros_like(), like(1, start), identity, like(np.inf, start)], settings
    )


def _substitution(residual: Residual, start: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """For the residual `x - f(x)`: puts `f(x)` in the place of `x`, over and over."""

    def step(x: Tensor) -> list[Tensor]:
        change = residual(x)
        size = _largest(change)
        is_finite = size < np.inf
        return [x - change, _status(is_finite & (size <= _tolerance(settings, _largest(x))), ~is_finite)]

    return _iterate(step, [start], settings)


def _conjugate_gradients(residual: Residual, start: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """For the residual `A @ x - b`, with a symmetric, positive definite `A`."""
    point, zero = start.type(), start.zeros_like()
    first = -residual(start)
    # In these units, no square overflows or underflows.
    unit = switch(_largest(first) > 0, _largest(first), 1)
    enough = (
        math.maximum(like(settings.atol, unit), like(settings.rtol, unit) * residual(zero).norm(2)) / unit
    )

    def step(x: Tensor, rest: Tensor, direction: Tensor, squares: Tensor) -> list[Tensor]:
        (image,) = rebuild(
            [Rop(residual(point), point, direction, disconnected_outputs="ignore")], {point: zero}
        )
        curvature, is_exact = direction @ image, math.eq(squares, 0)
        length = switch(is_exact, 0, squares / curvature)
        rest = rest - length * image
        new = rest @ rest
        status = _status(math.sqrt(new) <= enough, ~(curvature > 0) | ~(new < np.inf))
        return [x + length * unit * direction, rest, rest + new / squares * direction, new, status]

    rest = first / unit
    return _iterate(step, [start, rest, rest, rest @ rest], settings)


#: Each takes a residual, a start and the settings. It gives the solution and the status.
METHODS = {"newton": _newton, "substitution": _substitution, "cg": _conjugate_gradients}
_NAMES = {"newton": "root", "substitution": "fixed_point", "cg": "cg"}
