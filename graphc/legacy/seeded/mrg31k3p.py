"""MRG31k3p, the generator of L'Ecuyer and Touzin (2000), in many streams at once.

A stream has six words: the last three values of each of two recurrences, the newest first.
"""

from collections.abc import Sequence

import numpy as np

from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor import Tensor
from graphc.loops.loop import make_loop, row_variable
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.join import stack
from graphc.ops.shapes.shape import extent

MODULI = M1, M2 = 2**31 - 1, 2**31 - 21069
#: The matrix that takes each recurrence one step on.
_STEPS = np.array(
    [[[0, 2**22, 2**7 + 1], [1, 0, 0], [0, 1, 0]], [[2**15, 0, 2**15 + 1], [1, 0, 0], [0, 1, 0]]]
)
#: The streams of one variable lie 2**72 steps apart, and those of the next variable start 2**134 steps on.
STREAM_DISTANCE, VARIABLE_DISTANCE = 72, 134


def _product(matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The product for each recurrence, by its modulus. No term leaves 63 bits."""
    moduli = np.reshape(MODULI, (2, 1, 1))
    return sum(matrices[:, :, k, None] * columns[:, None, k] % moduli for k in range(3)) % moduli


#: At position `k`, the matrices of `2**k` steps.
_JUMPS = [_STEPS]


def jumped(states: np.ndarray, distance: int) -> np.ndarray:
    """Each row of `states`, `2**distance` steps later."""
    while len(_JUMPS) <= distance:
        _JUMPS.append(_product(_JUMPS[-1], _JUMPS[-1]))
    return _product(_JUMPS[distance], states.T.reshape(2, 3, -1)).reshape(6, -1).T.astype("int32", order="C")


def streams_from(first: np.ndarray, count: int) -> np.ndarray:
    """The states of `count` streams, in rows."""
    states = first.reshape(1, 6)
    for doubling in range((count - 1).bit_length()):
        states = np.concatenate([states, jumped(states, STREAM_DISTANCE + doubling)])
    return states[:count]


def _word(value: int) -> Tensor:
    return constant(value, dtype="uint32")


def _reduced(x: Tensor, modulus: int) -> Tensor:
    """`x % modulus`, for an `x` below twice that. The difference wraps around if it would be negative."""
    return math.minimum(x, x - _word(modulus))


def _shifted(x: Tensor, bits: int, modulus: int) -> Tensor:
    """`x * 2**bits % modulus`, in 32 bits: each `2**31` that overflows counts as `2**31 - modulus`."""
    kept = 2 ** (31 - bits)
    low, high = x & _word(kept - 1), x // _word(kept)
    return _reduced(low * _word(2**bits) + high * _word(2**31 - modulus), modulus)


def _step(words: Sequence[Tensor]) -> list[Tensor]:
    a1, a2, a3, b1, b2, b3 = words
    a = _reduced(_reduced(_shifted(a2, 22, M1) + _shifted(a3, 7, M1), M1) + a3, M1)
    b = _reduced(_shifted(_reduced(b1 + b3, M2), 15, M2) + b3, M2)
    return [a, a1, a2, b, b1, b2]


def _fraction(a: Tensor, b: Tensor, dtype: str) -> Tensor:
    """The value of a step, between 0 and 1. Each scale is low enough that no product rounds to 1."""
    whole = math.cast(math.switch(a > b, a - b, a - b + _word(M1)), "int32")
    if dtype == "float16":
        return math.cast(math.cast((whole & 0x7FFF) + 1, "float32") * np.float32(3.0458e-05), dtype)
    scale = np.nextafter(np.float32(2**-31), np.float32(0)) if dtype == "float32" else np.float64(2**-31)
    return math.cast(whole, dtype) * scale


@checks_suspended()
def uniform_values(state: Tensor, shape: Sequence[Tensor], dtype: str) -> tuple[Tensor, Tensor]:
    """The next state, and uniform values between 0 and 1. The streams take turns at the elements."""
    count = math.mul(constant(1, dtype="int64"), constant(1), *[math.cast(n, "int64") for n in shape])
    width = math.minimum(count, extent(state, 0))
    firsts = [math.cast(state[:width, k], "uint32") for k in range(6)]
    # For each round, the number of elements that are still to be drawn.
    lefts = count - arange(0, count, extent(state, 0))
    words, left, lanes = [x.type() for x in firsts], row_variable(lefts), arange(width)
    stepped, lane = _step(words), lanes.type()
    following = [math.switch(lane < left, new, old) for new, old in zip(stepped, words)]
    values = _fraction(stepped[0], stepped[3], dtype)
    states = list(zip(words, firsts, following))
    loop = make_loop(extent(lefts, 0), states, [(left, lefts)], [(lane, lanes)], [values], name="mrg31k3p")
    last = math.cast(stack(loop.states, axis=1), "int32")
    return set_subtensor(state[:width], last), loop.rows[0].flatten()[:count].reshape(shape)
