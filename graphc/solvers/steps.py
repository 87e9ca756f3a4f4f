"""One step of each method for differential equations. The books are those of Hairer and Wanner."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from graphc.autodiff.forward import Rop
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import rebuild
from graphc.loops.equations import jacobian_at
from graphc.ops.elemwise.math import like
from graphc.ops.linalg.systems import SolveOrNaN
from graphc.ops.shapes.diagonals import eye
from graphc.ops.shapes.shape import extent

#: The derivative, from the vector of unknowns and the time.
Field: TypeAlias = Callable[[Tensor, Tensor], Tensor]


class Step(NamedTuple):
    """The value and the derivative at the end of a step, an estimate of its error, and its course."""

    y: Tensor
    slope: Tensor
    error: Tensor
    #: The coefficients that `between` takes.
    course: list[Tensor]


def between(course: Sequence[Tensor], share: Tensor) -> Tensor:
    """The value after a `share` of a step: `c0 + s * (c1 + (1 - s) * (c2 + s * (c3 + ...)))`."""
    value = course[-1]
    for position in reversed(range(len(course) - 1)):
        value = course[position] + (1 - share if position % 2 else share) * value
    return value


def _sum(weights: Sequence[float], vectors: Sequence[Tensor]) -> Tensor:
    return functools.reduce(
        operator.add, [like(w, x) * x for w, x in zip(weights, vectors, strict=True) if w]
    )


def runge_kutta(f: Field, y: Tensor, t: Tensor, h: Tensor) -> Tensor:
    """The value after one step of the classical method of order 4."""
    first = f(y, t)
    second = f(y + h / 2 * first, t + h / 2)
    third = f(y + h / 2 * second, t + h / 2)
    return y + h / 6 * (first + 2 * (second + third) + f(y + h * third, t + h))


# Volume I, table 5.2 and section II.6.
_DOPRI_STAGES = {
    1 / 5: [1 / 5],
    3 / 10: [3 / 40, 9 / 40],
    4 / 5: [44 / 45, -56 / 15, 32 / 9],
    8 / 9: [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    1: [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
}
_DOPRI_RESULT = [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84]
_DOPRI_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
_DOPRI_COURSE = [
    -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
    701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
]  # fmt: skip


def dormand_prince(f: Field, y: Tensor, slope: Tensor, t: Tensor, h: Tensor) -> Step:
    """The explicit method of order 5. Its course has the order 4."""
    slopes = [slope]
    for share, weights in _DOPRI_STAGES.items():
        slopes.append(f(y + h * _sum(weights, slopes), t + like(share, h) * h))
    change = h * _sum(_DOPRI_RESULT, slopes)
    slopes.append(f(y + change, t + h))
    bend = h * slope - change
    course = [y, change, bend, change - h * slopes[-1] - bend, h * _sum(_DOPRI_COURSE, slopes)]
    return Step(y + change, slopes[-1], h * _sum(_DOPRI_ERROR, slopes), course)


# Volume II, section IV.7. For each stage after the first: its share of the step, the weight of the
# derivative in time, the weights of the earlier stages in its point, and those in its right-hand side.
_GAMMA = 0.25
_RODAS_LAST = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
_RODAS_STAGES: list[tuple[float, float, list[float], list[float]]] = [
    (0.386, -0.1043, [1.544], [-5.6688]),
    (0.21, 0.1035, [0.9466785280815826, 0.2557011698983284], [-2.430093356833875, -0.2063599157091915]),
    (
        0.63, -0.0362, [3.314825187068521, 2.896124015972201, 0.9986419139977817],
        [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    ),
    (1, 0, _RODAS_LAST, [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616]),
    (
        1, 0, [*_RODAS_LAST, 1],
        [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
    ),
]  # fmt: skip
_RODAS_COURSE = [
    [10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662],
    [-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872],
]


def rodas(f: Field, y: Tensor, slope: Tensor, t: Tensor, h: Tensor) -> Step:
    """The Rosenbrock method of order 4 for stiff systems. Its course has the order 3."""
    jacobian, time = jacobian_at(lambda x: f(x, t), y), t.type()
    (drift,) = rebuild([Rop(f(y, time), time, h, disconnected_outputs="ignore")], {time: t})
    identity = eye(extent(y, 0), dtype=y.dtype)
    inverse = SolveOrNaN()(identity / (like(_GAMMA, h) * h) - jacobian, identity)
    stages = [inverse @ (slope + like(_GAMMA, h) * drift)]
    for share, drifting, moving, coupling in _RODAS_STAGES:
        change = _sum(moving, stages)
        side = f(y + change, t + like(share, h) * h) + _sum(coupling, stages) / h
        stages.append(inverse @ (side + like(drifting, h) * drift if drifting else side))
    change += stages[-1]
    course = [y, change, *[_sum(weights, stages[:-1]) for weights in _RODAS_COURSE]]
    return Step(y + change, f(y + change, t + h), stages[-1], course)


class Method(NamedTuple):
    """An adaptive method, the order of its error estimate, and the number of coefficients of its course."""

    step: Callable[[Field, Tensor, Tensor, Tensor, Tensor], Step]
    order: int
    coefficients: int


ADAPTIVE = {"dopri5": Method(dormand_prince, 5, 5), "rodas4": Method(rodas, 4, 4)}
