"""`RandomStreams` makes random variables, and keeps their states."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from graphc.config import config
from graphc.graph import dtypes
from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Variable
from graphc.graph.dtypes import discrete_dtypes, dtype_name, float_dtypes
from graphc.graph.shared import SharedVariable, shared
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_extents, as_integer, as_tensor_variable, constant
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.random import categories
from graphc.ops.random.draw import Draw
from graphc.ops.reductions.sorting import argsort
from graphc.ops.shapes.along import positions
from graphc.ops.shapes.create import ones, uniform_value
from graphc.ops.shapes.shape import extent, extents

#: The standard deviation of a standard normal variable that is cut at -2 and 2.
TRUNCATED_DEVIATION = 0.8796256610342398
#: Probabilities whose sum is this near 1 are taken to have been rounded.
SUM_TOLERANCE = 1e-5
#: Counts are computed in float64, which is exact well beyond this.
MAX_COUNT = 1e15

#: An integer, a sequence of them, or None for a new seed from the operating system.
Seed = int | np.integer | Sequence[int] | np.ndarray | None
#: The shape of a draw. With None, the parameters of the distribution give it.
Size = ShapeLike | None


class RandomStreams:
    """Makes random variables. Each has one value during a call of a function, and a new one in the next.

    Parameters
    ----------
    seed
        An integer or a sequence of them. By default it comes from the operating system.

    Notes
    -----
    The methods share three parameters. `size` is the shape of the result: a tuple, or an integer vector.
    The distribution's parameters broadcast to it, and give the lengths where it is None or -1. `ndim` is
    needed only for a vector of unknown length. `dtype` is that of the result.

    The numbers are neither Theano's nor NumPy's. A draw has no gradient in its parameters, so write
    `avg + std * streams.normal(size)` to get one.

    Examples
    --------
    >>> from graphc.tensor.shared_randomstreams import RandomStreams
    >>> streams = RandomStreams(seed=7)
    >>> noise = streams.normal((3,))
    >>> draw = graphc.function([], noise)
    >>> np.array_equal(draw(), draw())
    False
    >>> (noise - noise).eval()
    array([0., 0., 0.])
    """

    def __init__(self, seed: Seed = None) -> None:
        self.default_instance_seed = seed
        #: For each variable that was made: its shared state, and the value of that state after a call.
        self.state_updates: list[tuple[SharedVariable, Tensor]] = []
        self._entropy = _entropy_of(seed)

    def seed(self, seed: Seed = None) -> None:
        """Restarts all variables, in compiled functions too, from `seed` or else from the first seed.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> streams = RandomStreams(seed=7)
        >>> draw = graphc.function([], streams.uniform((3,)))
        >>> first = draw()
        >>> streams.seed(7)
        >>> np.array_equal(draw(), first)
        True
        """
        self._entropy = _entropy_of(self.default_instance_seed if seed is None else seed)
        for number, (state, _) in enumerate(self.state_updates):
            state.set_value(self._first_state(number), borrow=True)

    def updates(self) -> list[tuple[SharedVariable, Tensor]]:
        """The updates that advance all states. Functions apply them by default."""
        return list(self.state_updates)

    def __getitem__(self, state: SharedVariable) -> np.ndarray:
        return state.get_value()

    def __setitem__(self, state: SharedVariable, value: np.ndarray) -> None:
        state.set_value(value)

    def _first_state(self, number: int) -> np.ndarray:
        """The state with which the stream's variable of this number starts."""
        path = [number, config.random_branch] if config.random_branch else [number]
        (key,) = np.random.SeedSequence(self._entropy, spawn_key=path).generate_state(1, np.uint64)
        return np.array([key, 0], "uint64")

    def _draw(
        self, distribution: str, dtype: DTypeLike | None, size: Size, ndim: int | None, *parameters: Tensor
    ) -> Tensor:
        """A new random variable, with a state of its own."""
        op, shape = Draw(distribution, dtype_name(dtype)), shape_of(size, ndim, parameters)
        return self._result(op(self._next_state(), *parameters, *shape), dtype)

    def _next_state(self) -> Tensor:
        state = shared(self._first_state(len(self.state_updates)), shape=(2,))
        state.default_update = state + np.array([0, 1], "uint64")
        self.state_updates.append((state, state.default_update))
        return state

    def _result(self, sample: Tensor, dtype: DTypeLike | None) -> Tensor:
        """`sample` as the user gets it: in `dtype`, and with the latest state as its attribute `rng`."""
        sample = math.cast(sample, dtype)
        sample.rng, _ = sample.update = self.state_updates[-1]  # type: ignore[attr-defined]
        return sample

    def _unit_uniform(self, shape: Sequence[IntLike], dtype: str = "float64") -> Tensor:
        return self._draw("uniform", dtype, shape, None, *as_floats(dtype, 0, 1))

    def _normal(
        self, distribution: str, size: Size, avg: TensorLike, std: TensorLike, ndim: int | None, dtype: str
    ) -> Tensor:
        avg, std = as_floats(dtype, avg, std)
        std = checked(std, ~(std < 0), "The standard deviation cannot be negative.")
        return self._draw(distribution, dtype, size, ndim, avg, std)

    def uniform(
        self,
        size: Size = None,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Uniform values between `low` and `high`, by default of floatX.

        With the default bounds, neither 0 nor 1 occurs.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> RandomStreams(seed=7).uniform((3,), low=-1, high=1, dtype="float64").eval().round(2)
        array([ 0.82, -0.81,  0.72])
        """
        distribution = "coarse_uniform" if dtype_name(dtype) == "float16" else "uniform"
        return self._draw(distribution, dtype, size, ndim, *as_floats(dtype, low, high))

    def normal(
        self,
        size: Size = None,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Normal values with the mean `avg` and the standard deviation `std`, by default of floatX.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> RandomStreams(seed=7).normal(avg=[0, 100], std=1, dtype="float64").eval().round(2)
        array([  0.41, 101.58])
        """
        return self._normal("normal", size, avg, std, ndim, dtype_name(dtype))

    def truncated_normal(
        self,
        size: Size = None,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Normal values cut at 2 standard deviations, then scaled so that their deviation is `std`."""
        std, narrowing = as_floats(dtype, std, TRUNCATED_DEVIATION)
        return self._normal("truncated_normal", size, avg, std / narrowing, ndim, dtype_name(dtype))

    def binomial(
        self,
        size: Size = None,
        n: TensorLike = 1,
        p: TensorLike = 0.5,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
        prob: TensorLike | None = None,
    ) -> Tensor:
        """The number of successes in `n` trials of probability `p`.

        Parameters
        ----------
        prob
            An older name for `p`.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> RandomStreams(seed=7).binomial((8,), p=0.5).eval()
        array([0, 1, 0, 0, 0, 1, 0, 1])
        """
        p = p if prob is None else prob
        is_single = is_one(n)
        (p,) = as_floats(float_dtype_of(p) if is_single else "float64", p)
        p = checked(p, (p >= 0) & (p <= 1), "The probability p must lie between 0 and 1.")
        if is_single:
            return self._draw("bernoulli", dtype, size, ndim, p)
        return self._draw("binomial", dtype, size, ndim, _as_trials(n), p)

    def poisson(
        self, size: Size = None, lam: TensorLike = 1.0, ndim: int | None = None, dtype: DTypeLike = "int64"
    ) -> Tensor:
        """Poisson counts with the mean `lam`."""
        (lam,) = as_floats("float64", lam)
        lam = checked(lam, _is_count(lam), "The mean lam must lie between 0 and 1e15.")
        return self._draw("poisson", dtype, size, ndim, lam)

    def random_integers(
        self,
        size: Size = None,
        low: TensorLike = 0,
        high: TensorLike = 1,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
    ) -> Tensor:
        """Uniform integers from `low` to `high`. Unlike in NumPy's `integers`, `high` is included.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> RandomStreams(seed=7).random_integers((8,), low=1, high=6).eval()
        array([6, 1, 6, 6, 6, 1, 6, 2])
        """
        low, high = as_tensor_variable(low), as_tensor_variable(high)
        if low.dtype not in discrete_dtypes or high.dtype not in discrete_dtypes:
            raise TypeError(f"low and high must be integers, not {low.dtype} and {high.dtype}.")
        high = checked(high, low <= high, "There is nothing to choose from: high is below low.")
        whole = "uint64" if high.dtype == "uint64" else "int64"
        return self._result(self._draw("integers", whole, size, ndim, low, high), dtype)

    def permutation(
        self, size: Size = None, n: IntLike = 1, ndim: int | None = None, dtype: DTypeLike = "int64"
    ) -> Tensor:
        """Permutations of `range(n)`, along a last axis that follows those of `size`.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> RandomStreams(seed=7).permutation(size=(2,), n=4).eval()
        array([[1, 2, 0, 3],
               [1, 3, 2, 0]])
        """
        return self._result(argsort(self._unit_uniform([*shape_of(size, ndim), as_integer(n, "n")])), dtype)

    def shuffle_row_elements(self, input: TensorLike) -> Tensor:
        """`input` with each row along its last axis shuffled independently."""
        x = as_tensor_variable(input)
        if x.ndim == 0:
            raise TypeError("A scalar has no rows to shuffle.")
        order = argsort(self._unit_uniform(extents(x)))
        return self._result(x[(*[positions(x, axis) for axis in range(x.ndim - 1)], order)], x.dtype)

    def multinomial(
        self,
        size: Size = None,
        n: TensorLike = 1,
        pvals: TensorLike = (0.5, 0.5),
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
    ) -> Tensor:
        """How often each category comes up in `n` trials, along a last axis that follows those of `size`.

        Parameters
        ----------
        pvals
            The probabilities, on the last axis. The last category gets what the others leave.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> RandomStreams(seed=7).multinomial(n=100, pvals=[0.2, 0.0, 0.8]).eval()
        array([25,  0, 75])
        """
        (p,) = as_floats("float64", categories.as_probabilities(pvals))
        rest = 1 - p[..., :-1].sum(-1)
        rest = checked(rest, rest > -SUM_TOLERANCE, "The probabilities pvals add up to more than 1.")
        last = math.switch(abs(rest - p[..., -1]) < SUM_TOLERANCE, p[..., -1], rest)
        return self._multinomial(size, n, set_subtensor(p[..., -1], math.maximum(last, 0)), ndim, dtype)

    def _multinomial(
        self, size: Size, n: TensorLike, p: TensorLike, ndim: int | None, dtype: DTypeLike | None
    ) -> Tensor:
        weights, trials = categories.as_weights(p), _as_trials(n)
        rows = shape_of(size, ndim, [trials, weights[..., 0]])
        if max(trials.ndim, weights.ndim - 1) > len(rows):
            raise ValueError(f"The size has {len(rows)} dimensions, which is too few for n and pvals.")
        if is_one(n):
            u = self._draw("uniform", "float64", rows, None, constant(0, dtype="float64"), _ones_for(weights))
            return self._result(categories.one_hot_of(u, weights), dtype)
        u = self._unit_uniform([*rows, extent(weights, -1)])
        return self._result(categories.counts_of(u, weights, trials), dtype)

    def choice(
        self,
        size: Size = None,
        a: TensorLike = 2,
        replace: bool = True,
        p: TensorLike | None = None,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
    ) -> Tensor:
        """A random sample of the elements of a vector.

        Parameters
        ----------
        a
            The vector, or an integer that stands for `range(a)`. For a vector of floats, give `dtype` too.
        replace
            Whether an element can be picked more than once.
        p
            The probability of each element. By default all are equal.

        Examples
        --------
        >>> from graphc.tensor.shared_randomstreams import RandomStreams
        >>> RandomStreams(seed=7).choice((2,), a=[10, 20, 30], replace=False).eval()
        array([10, 30])
        """
        a, shape = as_tensor_variable(a), shape_of(size, ndim)
        if a.ndim > 1:
            raise ValueError(f"a must be a vector or an integer, but it has {a.ndim} dimensions.")
        choices = extent(a, 0) if a.ndim else as_integer(a, "a")
        weights = ones([choices], "float64") if p is None else _as_distribution(p, choices)
        if not replace:
            count = math.mul(constant(1, dtype="int64"), *shape)
            picks = categories.distinct_picks_of(self._unit_uniform([choices]), weights, count).reshape(shape)
        elif p is None:
            picks = self.random_integers(shape, 0, math.cast(choices, "int64") - 1)
        else:
            picks = categories.picks_of(self._unit_uniform(shape), weights)
        return self._result(a[picks] if a.ndim else picks, dtype)


def _entropy_of(seed: Seed) -> int | Sequence[int] | None:
    """What NumPy's `SeedSequence` takes for `seed`. It refuses negative numbers, so those wrap."""
    if seed is None:
        return np.random.SeedSequence().entropy
    try:
        numbers = [operator.index(number) for number in (seed if np.iterable(seed) else [seed])]
    except TypeError:
        raise TypeError(f"A seed is an integer, a sequence of integers or None, not {seed!r}.") from None
    return [number % 2**64 if number < 0 else number for number in numbers]


def shape_of(size: Size, ndim: int | None, parameters: Sequence[Tensor] = ()) -> list[Tensor]:
    """The shape of a draw, as integer scalars. The parameters give each length that is -1 or left out."""
    if size is None:
        shape = as_extents([-1] * (max([0, *[x.ndim for x in parameters]]) if ndim is None else ndim))
    else:
        shape = as_extents(size, ndim)
    if ndim not in (None, len(shape)):
        raise ValueError(f"ndim is {ndim}, but the size has {len(shape)} extents.")
    for axis in range(-len(shape), 0):
        if uniform_value(shape[axis]) == -1:
            sources = sorted([x for x in parameters if x.ndim >= -axis], key=lambda x: x.broadcastable[axis])
            if not sources:
                raise ValueError(
                    f"No parameter gives the extent of axis {len(shape) + axis}. Put it in size."
                )
            shape[axis] = extent(sources[0], axis)
    return shape


def float_dtype_of(value: TensorLike) -> str:
    """The narrowest floating dtype that holds `value`."""
    value = as_tensor_variable(value)
    fits_float32 = value.weak is not None and dtypes.holds("float32", value.weak)
    return "float32" if fits_float32 else dtypes.upcast_to_float(value.dtype)


def as_floats(dtype: DTypeLike | None, *values: TensorLike) -> list[Tensor]:
    """The parameters of a draw of `dtype`, in the floating dtype in which it is computed."""
    dtype = dtypes.arithmetic_dtype(dtype_name(dtype)) if dtype_name(dtype) in float_dtypes else "float64"
    return [constant(x, dtype=dtype) if isinstance(x, int | float) else math.cast(x, dtype) for x in values]


def is_one(n: TensorLike) -> bool:
    """Whether `n` is a scalar that is known to be 1."""
    n = as_tensor_variable(n)
    return n.ndim == 0 and bool(uniform_value(n) == 1)


def _is_count(x: Tensor) -> Tensor:
    return (x >= 0) & (x <= math.like(MAX_COUNT, x))


def _as_trials(n: TensorLike) -> Tensor:
    (n,) = as_floats("float64", n)
    is_valid = _is_count(n) & math.eq(n, math.floor(n))
    return checked(n, is_valid, "The number of trials n must be a whole number between 0 and 1e15.")


def _ones_for(weights: Tensor) -> Tensor:
    """A 1 for each row. As a parameter, it makes a draw check its size against the rows."""
    return math.fill(weights[..., 0], constant(1, dtype="float64"))


def _as_distribution(p: TensorLike, choices: Variable) -> Tensor:
    """`p` as a checked vector of probabilities, one for each of the `choices`."""
    weights = categories.as_weights(categories.as_probabilities(p))
    if weights.ndim != 1:
        raise ValueError(f"p must be a vector, but it has {weights.ndim} dimensions.")
    is_complete = math.eq(extent(weights, 0), choices)
    weights = checked(weights, is_complete, "p must have one element for each choice.")
    return checked(weights, abs(weights.sum() - 1) < SUM_TOLERANCE, "The probabilities p must add up to 1.")
