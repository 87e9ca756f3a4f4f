"""`odeint`: a loop over the times that are asked for, around a loop of steps."""

import operator
from typing import NamedTuple

import numpy as np

from graphc.func.control import fori_loop, scan, while_loop
from graphc.func.tracing import Traceable, staged, traced
from graphc.func.trees import Tree, tree_map
from graphc.graph.basic import next_serial
from graphc.graph.origin import at_users_line
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import rebuild
from graphc.loops.body import captured
from graphc.loops.equations import BREAKDOWN, STEP_LIMIT, SUCCESS, one_if_solved
from graphc.ops.control.checks import checked
from graphc.ops.control.gradient_control import disconnected_grad as fixed
from graphc.ops.convert import as_tensor_variable, constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import like, switch
from graphc.ops.shapes.join import join
from graphc.solvers.steps import ADAPTIVE, Field, Method, between, runge_kutta
from graphc.solvers.vectors import Layout, traced_arguments

#: The next step aims at this share of the longest that would pass, and changes by at most these factors.
SAFETY, SHRINK, GROW = 0.9, 0.2, 10


@staged
def odeint(
    f: Traceable,
    y0: Tree,
    ts: Tree,
    *args: Tree,
    rtol: float | None = None,
    atol: Tree = None,
    method: str = "dopri5",
    max_steps: int = 100_000,
    substeps: int = 1,
    return_status: bool = False,
) -> Tree:
    """The solution of `dy/dt = f(y, t, *args)` at each of the times `ts`, from `y0` at the first of them.

    It has derivatives in `y0`, `ts`, `args` and all that `f` closes over. They are those of the steps that
    were taken, so the tolerances do not bound their error, though it usually has the same size.

    Parameters
    ----------
    y0
        An array or a tree, real or complex. `f` gives one like it. The result has a first axis for the times.
    ts
        A vector that never falls, or never rises.
    rtol, atol
        Each step may add an error of `atol + rtol * abs(y)`. Both are by default 1.5e-8, or 1e-5 for
        float32. `atol` may also be like `y0`.
    method
        "dopri5" is the explicit method of Dormand and Prince, and "rodas4" one for stiff systems, with a
        dense Jacobian. Both choose their own steps, and interpolate. "rk4" takes `substeps` equal steps from
        each time to the next, and ignores the tolerances.
    max_steps
        The most steps that an adaptive method tries, over all times.
    return_status
        Whether to give a status too, and NaN after a failure. Otherwise that raises RuntimeError.

    Examples
    --------
    >>> from graphc.solvers import odeint
    >>> odeint(lambda y, t, rate: -rate * y, 1.0, np.array([0.0, 1.0, 2.0]), np.log(2)).round(6)
    array([1.  , 0.5 , 0.25])
    """
    if method != "rk4" and method not in ADAPTIVE:
        raise ValueError(f"The method is 'dopri5', 'rodas4' or 'rk4', not {method!r}.{at_users_line()}")
    if min(operator.index(max_steps), operator.index(substeps)) < 1:
        raise ValueError(f"max_steps and substeps must be at least 1.{at_users_line()}")
    layout = Layout(y0, "y0")
    times = math.cast(as_tensor_variable(ts) if isinstance(ts, list | tuple) else traced(ts), layout.dtype)
    if times.ndim != 1 or times.type.shape == (0,):
        raise ValueError(f"ts must be a vector of at least one time, not a {times.type}.{at_users_line()}")
    field, start = _traced_once(f, layout, traced_arguments(args)), layout.start
    if method == "rk4":
        rows = _in_equal_steps(field, start, times, substeps)
        status = switch((abs(rows) < np.inf).all(), SUCCESS, BREAKDOWN)
    else:
        usual = 1.5e-8 if layout.dtype == "float64" else 1e-5
        relative, absolute = (_as_tolerance(usual if x is None else x, layout) for x in (rtol, atol))
        rows, status = _Adaptive(field, ADAPTIVE[method], relative, absolute, max_steps).solve(start, times)
    status = math.cast(status, "int64")
    result = layout.tree(
        join(0, start[None], rows) * one_if_solved(status, rows, not return_status, "odeint")
    )
    return (result, status) if return_status else result


def _as_tolerance(given: Tree, layout: Layout) -> Tensor:
    value = (
        math.cast(traced(given), layout.dtype)
        if np.ndim(given) == 0 and not isinstance(given, dict)
        else layout.vector(given)
    )
    return fixed(checked(value, value >= 0, "A tolerance of odeint cannot be negative."))


def _traced_once(f: Traceable, layout: Layout, args: Tree) -> Field:
    """`f` on vectors. Each call copies the graph of one trace."""
    serial, y, t = next_serial(), layout.start.type(), like(0, layout.start).type()
    slope = layout.vector(f(layout.tree(y), t, *args))
    outside = captured([slope], lambda x: x is y or x is t or (x.owner is not None and x.serial > serial))

    def field(point: Tensor, time: Tensor) -> Tensor:
        return rebuild([slope], {**{x: x for x in outside}, y: y.type.filter_variable(point), t: time})[0]

    return field


def _in_equal_steps(f: Field, start: Tensor, times: Tensor, count: int) -> Tensor:
    def interval(y: Tensor, ends: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        h = (ends[1] - ends[0]) / count

        def step(number: Tensor, y: Tensor) -> Tensor:
            return runge_kutta(f, y, ends[0] + math.cast(number, h.dtype) * h, h)

        y = runge_kutta(f, y, ends[0], h) if count == 1 else fori_loop(0, count, step, y)
        return y, y

    return scan(interval, start, (times[:-1], times[1:]))[1]


class _State(NamedTuple):
    """Where the solution has got to."""

    t: Tensor
    y: Tensor
    slope: Tensor
    #: The start, the length and the course of the last step that passed, and the length to try next.
    since: Tensor
    taken: Tensor
    course: list[Tensor]
    planned: Tensor
    tries: Tensor
    status: Tensor


class _Adaptive(NamedTuple):
    f: Field
    method: Method
    rtol: Tensor
    atol: Tensor
    max_steps: int

    def solve(self, start: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """The rows for all times but the first, and the status."""
        # Time runs forwards within.
        sign = switch(times[-1] < times[0], like(-1, times), like(1, times))
        times = sign * times
        is_valid = (times[1:] >= times[:-1]).all() & (abs(times) < np.inf).all()
        times = checked(times, is_valid, "The times of odeint must be finite, and all rise or all fall.")
        forwards = self._replace(f=lambda y, t: sign * self.f(y, sign * t))
        first, end = forwards._first(start, times[0], fixed(times[-1])), fixed(times[-1])

        def row(state: _State, time: Tensor) -> tuple[_State, Tensor]:
            def goes_on(s: _State) -> Tensor:
                return (s.t < time) & math.eq(s.status, SUCCESS)

            state = while_loop(goes_on, lambda s: forwards._next(s, end), state)
            return state, between(state.course, (time - state.since) / state.taken)

        last, rows = scan(row, first, times[1:])
        return rows, last.status

    def _size(self, x: Tensor, reach: Tensor) -> Tensor:
        """The root mean square of `x`, in units of the tolerance for values of that `reach`."""
        shares = switch(math.eq(x, 0), 0, x / (self.atol + self.rtol * reach))
        return fixed(math.sqrt(math.sqr(shares).sum() / math.cast(math.maximum(x.size, 1), x.dtype)))

    def _first(self, y: Tensor, t: Tensor, end: Tensor) -> _State:
        """With a first step as in Hairer, Nørsett and Wanner, section II.4."""
        slope, tiny = self.f(y, t), like(1e-6, t)
        value, speed = self._size(y, abs(y)), self._size(slope, abs(y))
        trial = switch((math.minimum(value, speed) > tiny * 10) & (speed < np.inf), value / speed / 100, tiny)
        trial = math.minimum(trial, end - t)
        bend = self._size(self.f(y + trial * slope, t + trial) - slope, abs(y)) / trial
        planned = math.minimum(
            100 * trial, (math.maximum(speed, bend) * 100) ** like(-1 / self.method.order, t)
        )
        # For a time that equals the first, the course is the tangent.
        course = [y, slope, *[y.zeros_like()] * (self.method.coefficients - 2)]
        planned, zero = fixed(switch(planned > 0, planned, trial)), constant(np.int64(0))
        return _State(t, y, slope, t, like(1, t), course, planned, zero, zero + SUCCESS)

    def _next(self, state: _State, end: Tensor) -> _State:
        """After one try. Lengths count as constants, so a derivative is that of the same steps."""
        t = fixed(state.t)
        is_last = state.planned >= end - t
        h = switch(is_last, end - t, state.planned)
        step = self.method.step(self.f, state.y, state.slope, state.t, h)
        error = self._size(step.error, math.maximum(abs(state.y), abs(step.y)))
        passes = (error <= 1) & (abs(step.y) < np.inf).all()
        factor = math.minimum(like(SAFETY, h) * error ** like(-1 / self.method.order, h), GROW)
        planned = fixed(
            h * switch((factor > like(SHRINK, h)) & (passes | (error > 1)), factor, like(SHRINK, h))
        )
        # The last step ends at the very last time, whatever its length rounds to.
        arrival = switch(is_last, end, t + h) + (state.t - t)
        moved = _State(
            arrival, step.y, step.slope, state.t, h, step.course, planned, state.tries, state.status
        )
        kept = tree_map(lambda new, old: switch(passes, new, old), moved, state)
        is_over = passes & is_last
        status = switch(state.tries + 1 >= self.max_steps, STEP_LIMIT, SUCCESS)
        status = switch(is_over, SUCCESS, switch(t + planned > t, status, BREAKDOWN))
        return kept._replace(planned=planned, tries=state.tries + 1, status=math.cast(status, "int64"))
