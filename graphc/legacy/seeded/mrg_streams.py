"""Theano's `MRG_RandomStreams`, with its numbers."""

from __future__ import annotations

import math as numbers
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.shared import shared
from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import attach_test_values, wants_test_values
from graphc.legacy import mrg
from graphc.legacy.seeded import mrg31k3p
from graphc.legacy.seeded.numpy_draws import result_dtype
from graphc.loops.loop import make_loop, row_variable
from graphc.ops.control.checks import checked
from graphc.ops.control.gradient_control import UndefinedGrad
from graphc.ops.convert import as_integer, as_tensor_variable, constant
from graphc.ops.elemwise import math
from graphc.ops.random import categories
from graphc.ops.random.streams import TRUNCATED_DEVIATION, Seed, Size, as_floats, is_one, shape_of
from graphc.ops.reductions.cumulative import cumsum
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extent

#: A variable has this many streams, unless its size is written in numbers and is small.
MOST_STREAMS = 60 * 256


class MRG_RandomStreams(mrg.MRG_RandomStreams):
    """Random variables from MRG31k3p. A seed is one integer or six. The numbers depend on `nstreams`.

    What Theano's class cannot draw, such as a binomial of several trials, comes from graphc's generator.
    """

    def __init__(self, seed: Seed = 12345) -> None:
        super().__init__(seed)
        self.set_rstate(seed)

    def set_rstate(self, seed: Seed) -> None:
        """Sets the state at which the next variable starts."""
        words = np.array(seed)
        if words.dtype.kind not in "iu" or words.shape not in ((), (6,)):
            raise TypeError(f"A seed of MRG_RandomStreams is one integer or six, not {seed!r}.")
        halves = np.broadcast_to(words, 6).reshape(2, 3)
        if not all(
            half.any() and half.min() >= 0 and half.max() < m for half, m in zip(halves, mrg31k3p.MODULI)
        ):
            raise ValueError(f"A seed lies between 1 and {mrg31k3p.M2 - 1}, and {seed!r} does not.")
        self.rstate = halves.ravel().astype("int32")

    def seed(self, seed: Seed = None) -> None:
        """Restarts all variables, in compiled functions too, from `seed` or else from the first seed."""
        self.set_rstate(self.default_instance_seed if seed is None else seed)
        super().seed(seed)

    def inc_rstate(self) -> None:
        """Skips the streams of one variable."""
        (self.rstate,) = mrg31k3p.jumped(self.rstate[None], mrg31k3p.VARIABLE_DISTANCE)

    def get_substream_rstates(
        self, n_streams: int, dtype: object = None, inc_rstate: bool = True
    ) -> np.ndarray:
        """The first states of the next variable's streams."""
        if n_streams < 1:
            raise ValueError(f"nstreams must be at least 1, not {n_streams}.")
        states = mrg31k3p.streams_from(self.rstate, int(n_streams))
        if inc_rstate:
            self.inc_rstate()
        return states

    def n_streams(self, size: Size) -> int:
        """The default of `nstreams`."""
        if not isinstance(size, tuple | list) or not all(isinstance(n, int | np.integer) for n in size):
            return MOST_STREAMS
        count = numbers.prod(size)
        return MOST_STREAMS if count < 1 else min(count // 6 if count > 6 else count, MOST_STREAMS)

    def _first_state(self, number: int) -> np.ndarray:
        if (
            number < len(self.state_updates)
            and (state := self.state_updates[number][0].get_value()).ndim == 2
        ):
            return self.get_substream_rstates(len(state))
        return super()._first_state(number)

    def _fractions(self, shape: Sequence[IntLike], dtype: str, nstreams: int | None) -> Tensor:
        """Uniform values between 0 and 1, from new streams."""
        state = shared(
            self.get_substream_rstates(MOST_STREAMS if nstreams is None else nstreams), borrow=True
        )
        state.tag.is_rng = True
        state.default_update, values = mrg31k3p.uniform_values(state, shape_of(shape, None), dtype)
        self.state_updates.append((state, state.default_update))
        return values

    def _result(self, sample: Tensor, dtype: DTypeLike | None) -> Tensor:
        sample = super()._result(sample, dtype)
        if wants_test_values():
            attach_test_values([sample])
        sample.rstate, _ = self.state_updates[-1]  # type: ignore[attr-defined]
        return sample

    def uniform(
        self,
        size: Size = None,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: DTypeLike | None = None,
        nstreams: int | None = None,
    ) -> Tensor:
        """Values between `low` and `high`. Between 0 and 1, neither end occurs."""
        dtype = result_dtype(dtype, low, high)
        low, high = map(UndefinedGrad(), as_floats(dtype, low, high))
        nstreams = self.n_streams(size) if nstreams is None else nstreams
        values = self._fractions(shape_of(size, ndim, [low, high]), dtype, nstreams)
        return self._result(values * (high - low) + low, dtype)

    def binomial(  # type: ignore[override]
        self,
        size: Size = None,
        n: TensorLike = 1,
        p: TensorLike = 0.5,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
        nstreams: int | None = None,
    ) -> Tensor:
        """The number of successes in `n` trials of probability `p`."""
        if not is_one(n):
            return super().binomial(size, n, p, ndim, dtype)
        p = as_tensor_variable(p)
        nstreams = self.n_streams(size) if nstreams is None else nstreams
        values = self._fractions(shape_of(size, ndim, [p]), result_dtype(None), nstreams)
        return self._result(values < UndefinedGrad()(math.cast(p, p.dtype)), dtype)

    def normal(
        self,
        size: Size = None,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: DTypeLike | None = None,
        nstreams: int | None = None,
        truncate: bool = False,
    ) -> Tensor:
        """Normal values, by Box and Muller's method. With `truncate`, all lie within `2 * std` of `avg`."""
        dtype = result_dtype(dtype, avg, std)
        avg, std = map(UndefinedGrad(), as_floats(dtype, avg, std))
        shape = shape_of(size, ndim, [avg, std])
        count = math.mul(constant(1, dtype="int64"), constant(1), *shape)
        pairs = (count + 1) // 2
        values = self._fractions([2 * pairs], dtype, nstreams)
        radius, angle = _radius(values[:pairs]), np.array(2 * np.pi, dtype) * values[pairs:]
        directions = math.cos(angle), math.sin(angle)
        parts = [radius * direction for direction in directions]
        if truncate:
            parts = self._truncated(parts, directions, nstreams)
        return self._result(join(0, *parts)[:count].reshape(shape) * std + avg, dtype)

    def _truncated(
        self, parts: list[Tensor], directions: Sequence[Tensor], nstreams: int | None
    ) -> list[Tensor]:
        """Each part without its values beyond 2. These get a new radius below 2, and follow it."""
        first, second = [direction[abs(part) > 2] for part, direction in zip(parts, directions)]
        middle, dtype = extent(first, 0), first.dtype
        low = np.array(np.e**-2, dtype)
        radius = _radius(self._fractions([middle + extent(second, 0)], dtype, nstreams) * (1 - low) + low)
        kept = [part[abs(part) <= 2] for part in parts]
        return [kept[0], radius[:middle] * first, kept[1], radius[middle:] * second]

    def truncated_normal(
        self,
        size: Size = None,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: DTypeLike | None = None,
        nstreams: int | None = None,
    ) -> Tensor:
        """Normal values cut at 2 standard deviations, then scaled so that their deviation is `std`."""
        std = as_tensor_variable(std) / TRUNCATED_DEVIATION
        return self.normal(size, avg, std, ndim, dtype, nstreams, truncate=True)

    def _rounds(self, count: IntLike, p: Tensor, nstreams: int | None) -> Tensor:
        """For each of `count` rounds, a uniform value for each row of `p`."""
        return self._fractions([count, extent(p, 0)], result_dtype(None), nstreams)

    def multinomial(
        self,
        size: Size = None,
        n: TensorLike = 1,
        pvals: TensorLike | None = None,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
        nstreams: int | None = None,
    ) -> Tensor:
        """For each row of the matrix `pvals`, how often each category comes up in `n` trials."""
        p = categories.as_probabilities(pvals)
        if p.ndim != 2 or size is not None or as_tensor_variable(n).ndim:
            return super().multinomial(size, n, p, ndim, dtype)
        return self._result(counts_of(p, self._rounds(as_integer(n, "n"), p, nstreams)), dtype)

    def choice(
        self,
        size: Size = 1,
        a: TensorLike | None = None,
        replace: bool = True,
        p: TensorLike | None = None,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
        nstreams: int | None = None,
    ) -> Tensor:
        """For each row of the matrix `p`, the positions of `size` picks."""
        if replace or a is not None or categories.as_probabilities(p).ndim != 2:
            return super().choice(size, a, replace, p, ndim, dtype)
        weights, count = categories.as_weights(categories.as_probabilities(p)), as_integer(size, "size")
        weights = checked(weights, (weights > 0).sum(1) >= count, categories.TOO_MANY_PICKS)
        return self._result(_distinct_picks(weights, self._rounds(count, weights, nstreams)), dtype)


@checks_suspended()
def _distinct_picks(weights: Tensor, rounds: Tensor) -> Tensor:
    """In each round, each row picks a category that it has not picked before."""
    left, values = weights.type(), row_variable(rounds)
    totals = cumsum(left, 1)
    picks = (totals <= values[:, None] * totals[:, -1:]).sum(1)
    without = math.switch(math.eq(arange(extent(left, 1)), picks[:, None]), 0, left)
    return make_loop(extent(rounds, 0), [(left, weights, without)], [(values, rounds)], [], [picks]).rows[0].T


def _radius(values: Tensor) -> Tensor:
    return math.sqrt(-2 * math.log(values))


def counts_of(p: Tensor, rounds: Tensor) -> Tensor:
    """How many of a row's values fall on each of its categories. As in Theano, `p` is not normalised."""
    below = (rounds[:, :, None] < cumsum(math.cast(UndefinedGrad()(p), "float64"), 1)).sum(0)
    return join(1, below[:, :1], below[:, 1:] - below[:, :-1])
