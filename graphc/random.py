"""Random draws with the names and the arguments of NumPy's `Generator`. The numbers are not NumPy's."""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from graphc.array_functions.table import ArrayLike, as_operand, promoted
from graphc.config import config
from graphc.graph.annotations import IntLike
from graphc.graph.dialect import is_tracing
from graphc.graph.dtypes import arithmetic_dtype, discrete_dtypes, dtype_name, float_dtypes
from graphc.graph.shared import shared
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import constant, holds_variables, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.incomplete import gammaincinv
from graphc.ops.elemwise.special import gammaln
from graphc.ops.indexing.subtensor import take
from graphc.ops.linalg.orthogonal import eigh
from graphc.ops.linalg.systems import cholesky
from graphc.ops.random.keys import RandomKey, derived, state_of
from graphc.ops.random.streams import RandomStreams, Size, shape_of
from graphc.ops.reductions.softmax import Softmax
from graphc.ops.shapes.create import alloc, arange
from graphc.ops.shapes.shape import extent, extents

__all__ = ["Generator", "default_rng"]

#: An integer, a sequence of them, a symbolic integer or vector of known length, or None for a new seed.
Seed = IntLike | Sequence[IntLike] | np.ndarray | None


def default_rng(seed: "Seed | Generator" = None) -> "Generator":
    """A generator of random variables.

    Made from a symbolic seed, or inside a traced function, it gives the same draws for the same seed. Made
    outside from a plain seed, or anywhere from None, it gives new ones at each call of a compiled function.

    Examples
    --------
    >>> @graphc.func.jit
    ... def noise(seed):
    ...     return graphc.random.default_rng(seed).normal(size=3)
    >>> np.array_equal(noise(1), noise(1)), np.array_equal(noise(1), noise(2))
    (True, False)
    """
    if isinstance(seed, Generator):
        return seed
    words = _words(np.random.SeedSequence().entropy if seed is None else seed)
    calls: Tensor = constant(0, dtype="uint64")
    key = functools.reduce(derived, words, calls)
    if seed is None or not (is_tracing() or holds_variables([seed])):
        calls = counter = shared(np.array(0, "uint64"))
        counter.default_update = counter + np.uint64(1)
    return Generator(derived(key, calls))


def _words(seed: object) -> list[Tensor]:
    """A seed as integer scalars."""
    if isinstance(seed, list | tuple) or (isinstance(seed, Tensor | np.ndarray) and seed.ndim):
        return [word for part in seed for word in _words(part)]
    if isinstance(seed, Tensor) and seed.dtype in discrete_dtypes:
        return [seed]
    if not isinstance(seed, int | np.integer | np.ndarray):
        raise TypeError(f"A seed is an integer, a sequence of integers or None, not {seed!r}.")
    if (number := operator.index(seed)) < 0:
        raise ValueError(f"A seed cannot be negative, but it is {number}.")
    return [constant(np.uint64(number >> at & 2**64 - 1)) for at in range(0, number.bit_length() or 1, 64)]


class _Draws(RandomStreams):
    """The same distributions, with states that come from a key."""

    def __init__(self, key: Tensor) -> None:
        self.key, self.count = RandomKey()(key), 0

    def _next_state(self) -> Tensor:
        self.count += 1
        return state_of(self.key, self.count)

    def _result(self, sample: Tensor, dtype: DTypeLike | None) -> Tensor:
        return math.cast(sample, dtype)


def _floats(*values: ArrayLike) -> list[Tensor]:
    """The parameters of a draw in its dtype: that of those which are arrays of floats, or else floatX."""
    given = [x.dtype for x in values if isinstance(x, Tensor) and x.weak is None]
    given += [x.dtype.name for x in values if isinstance(x, np.ndarray | np.generic)]
    dtype = np.result_type(*[dtype for dtype in given if dtype in float_dtypes] or [config.floatX])
    return [math.cast(as_operand(x), arithmetic_dtype(dtype.name)) for x in values]


def _at_least_zero(x: Tensor, name: str) -> Tensor:
    return checked(x, ~(x < 0), f"The {name} cannot be negative.")


def _positive(x: Tensor, name: str) -> Tensor:
    return checked(x, ~(x <= 0), f"The {name} must be above 0.")


class Generator:
    """What `default_rng` gives. Each method makes a new variable, whose elements are independent.

    In a loop, a `vmap` or a `scan`, each step gets other values. `size` is the shape of the result, to which
    the parameters broadcast. A continuous draw is a smooth function of its parameters and of fixed noise, so
    its gradient is that of the reparameterisation trick. Its dtype is that of its parameters, or floatX.
    """

    def __init__(self, key: Tensor) -> None:
        self._draws = _Draws(key)

    def spawn(self, n_children: int) -> list["Generator"]:
        """Generators that are independent of this one, and of each other."""
        keys = [
            self._draws.random_integers((), 0, np.uint64(2**64 - 1), dtype="uint64")
            for _ in range(n_children)
        ]
        return list(map(Generator, keys))

    def _shaped(self, size: Size, *parameters: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The shape of a draw, and its parameters, which are checked against that."""
        if size is None:
            return shape_of(None, None, parameters), list(parameters)
        shape = shape_of(size, None)
        if (ndim := max(x.ndim for x in parameters)) > len(shape):
            raise ValueError(f"The size has {len(shape)} dimensions, but a parameter has {ndim}.")
        return shape, [alloc(x, *shape) if x.ndim else x for x in parameters]

    def _located(
        self, loc: ArrayLike, scale: ArrayLike, size: Size, standard: Callable[..., Tensor]
    ) -> Tensor:
        """`loc + scale * standard(shape, dtype)`."""
        shape, (centre, width) = self._shaped(size, *_floats(loc, scale))
        return centre + _at_least_zero(width, "scale") * standard(shape, centre.dtype)

    def _of_uniform(
        self, loc: ArrayLike, scale: ArrayLike, size: Size, quantile: Callable[[Tensor], Tensor]
    ) -> Tensor:
        return self._located(loc, scale, size, lambda *form: quantile(self.random(*form)))

    # Continuous distributions

    def random(self, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Uniform values strictly between 0 and 1."""
        return self._draws.uniform(size, dtype=dtype)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Uniform values between `low` and `high`."""
        shape, (first, last) = self._shaped(size, *_floats(low, high))
        return first + (last - first) * self.random(shape, first.dtype)

    def standard_normal(self, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Normal values with the mean 0 and the standard deviation 1."""
        return self._draws.normal(size, dtype=dtype)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Normal values with the mean `loc` and the standard deviation `scale`."""
        return self._located(loc, scale, size, self.standard_normal)

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Values whose logarithms are `normal(mean, sigma)`."""
        return math.exp(self.normal(mean, sigma, size))

    def standard_exponential(self, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Exponential values with the mean 1."""
        return -math.log(self.random(size, dtype))

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Exponential values with the mean `scale`."""
        return self._located(0, scale, size, self.standard_exponential)

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Values of the double exponential distribution."""
        return self._of_uniform(
            loc, scale, size, lambda u: math.sgn(1 - 2 * u) * math.log(2 * math.minimum(u, 1 - u))
        )

    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Values of the logistic distribution."""
        return self._of_uniform(loc, scale, size, lambda u: math.log(u / (1 - u)))

    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Values of Gumbel's distribution of a maximum."""
        return self._of_uniform(loc, scale, size, lambda u: -math.log(-math.log(u)))

    def standard_cauchy(self, size: Size = None) -> Tensor:
        """Values of Cauchy's distribution."""
        return self._of_uniform(0, 1, size, lambda u: math.tan((u - math.like(0.5, u)) * math.like(np.pi, u)))

    def _log_gamma(self, k: Tensor, shape: Sequence[Tensor]) -> Tensor:
        """The logarithm of a standard gamma draw in float64, by its quantile. It does not underflow."""
        k, u = math.cast(k, "float64"), self.random(shape, "float64")
        # For a tiny value, the first term of the series is exact.
        tiny = (math.log(u) + gammaln(k + 1)) / k
        return math.switch(tiny < -40, tiny, math.log(gammaincinv(k, u)))

    def standard_gamma(self, shape: ArrayLike, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Gamma values with the scale 1."""
        lengths, (k,) = self._shaped(size, *_floats(shape))
        wide = math.cast(_at_least_zero(k, "shape"), "float64")
        found = math.switch(math.eq(wide, 0), 0, gammaincinv(wide, self.random(lengths, "float64")))
        return math.cast(found, k.dtype if dtype is None else dtype)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Gamma values, whose mean is `shape * scale`."""
        lengths, (k, width) = self._shaped(size, *_floats(shape, scale))
        return _at_least_zero(width, "scale") * self.standard_gamma(k, lengths)

    def chisquare(self, df: ArrayLike, size: Size = None) -> Tensor:
        """Chi-squared values with `df` degrees of freedom."""
        return self.gamma(_positive(_floats(df)[0], "number of degrees of freedom") / 2, 2, size)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Tensor:
        """Beta values, whose mean is `a / (a + b)`."""
        shape, counts = self._shaped(size, *_floats(a, b))
        first, second = (self._log_gamma(_positive(k, "parameter of beta"), shape) for k in counts)
        return math.cast(math.sigmoid(first - second), counts[0].dtype)

    def standard_t(self, df: ArrayLike, size: Size = None) -> Tensor:
        """Values of Student's t distribution with `df` degrees of freedom."""
        shape, (degrees,) = self._shaped(size, *_floats(df))
        half = math.cast(_positive(degrees, "number of degrees of freedom"), "float64") / 2
        spread = math.sqrt(half) * math.exp(self._log_gamma(half, shape) / -2)
        return math.cast(self.standard_normal(shape, "float64") * spread, degrees.dtype)

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> Tensor:
        """Vectors of shares that add up to 1, along a last axis. `alpha` may be a stack of vectors."""
        (counts,) = _floats(alpha)
        shape = [*_batch(size, (counts, 1)), extent(counts, -1)]
        logs = self._log_gamma(_at_least_zero(counts, "concentration alpha"), shape)
        return math.cast(Softmax((logs.ndim - 1,))(logs), counts.dtype)

    def multivariate_normal(
        self, mean: ArrayLike, cov: ArrayLike, size: Size = None, *, method: str = "cholesky"
    ) -> Tensor:
        """Normal vectors, along a last axis. `mean` and `cov` may be stacks.

        The `method` "cholesky" needs a positive definite `cov`. "eigh" and "svd" also take a singular one,
        but have no gradient where its eigenvalues repeat.
        """
        centre, spread = _floats(mean, cov)
        if method == "cholesky":
            factor = cholesky(spread)
        elif method in ("eigh", "svd"):
            values, vectors = eigh(spread)
            noise = abs(values[..., -1:]) * math.like(np.finfo(values.dtype).eps ** 0.5, values)
            values = checked(values, ~(values < -noise), "The covariance is not positive semidefinite.")
            factor = vectors * math.sqrt(math.maximum(values, 0))[..., None, :]
        else:
            raise ValueError(f"The method is 'cholesky', 'eigh' or 'svd', not {method!r}.")
        noise = self.standard_normal(
            [*_batch(size, (centre, 1), (spread, 2)), extent(centre, -1)], centre.dtype
        )
        return centre + (noise @ factor.mT if factor.ndim == 2 else (factor @ noise[..., None])[..., 0])

    # Discrete distributions

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = "int64",
        endpoint: bool = False,
    ) -> Tensor:
        """Uniform integers from `low` up to but without `high`, or from 0 up to `low`."""
        first, end = (as_operand(x) for x in ((0, low) if high is None else (low, high)))
        last = (
            end
            if endpoint
            else checked(end - 1, first < end, "There is nothing to choose from: high <= low.")
        )
        least, most = (0, 1) if dtype_name(dtype) == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        last = checked(last, (first >= least) & (last <= most), f"The bounds do not fit {dtype_name(dtype)}.")
        return self._draws.random_integers(size, first, last, dtype=dtype)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Tensor:
        """The number of successes in `n` trials of probability `p`."""
        return self._draws.binomial(size, as_operand(n), as_operand(p))

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Poisson counts with the mean `lam`."""
        return self._draws.poisson(size, as_operand(lam))

    def geometric(self, p: ArrayLike, size: Size = None) -> Tensor:
        """The number of trials of probability `p` up to the first success."""
        shape, (chance,) = self._shaped(size, math.cast(as_operand(p), "float64"))
        chance = checked(
            chance, (chance > 0) & (chance <= 1), "The probability p must be above 0, and at most 1."
        )
        trials = math.floor(math.log(self.random(shape, "float64")) / math.log1p(-chance)) + 1
        return math.cast(math.minimum(trials, np.float64(2**62)), "int64")

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Tensor:
        """The number of failures before `n` successes of probability `p`."""
        count, chance = promoted(n, p, np.float64(0))[:2]
        return self.poisson(self.gamma(count, (1 - chance) / chance, size))

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Tensor:
        """How often each category comes up in `n` trials, along a last axis."""
        return self._draws.multinomial(size, as_operand(n), as_operand(pvals))

    def categorical(
        self, p: ArrayLike | None = None, size: Size = None, *, logits: ArrayLike | None = None
    ) -> Tensor:
        """The number of a category, from weights `p` or their logarithms `logits` along a last axis."""
        if (p is None) == (logits is None):
            raise TypeError("categorical needs either p or logits.")
        given = math.cast(as_operand(logits if p is None else p), "float64")
        weights = math.exp(given - given.max(-1, keepdims=True)) if p is None else given
        return self._draws._multinomial(size, 1, weights, None, "bool").argmax(-1)

    def permutation(self, x: ArrayLike, axis: int = 0) -> Tensor:
        """`x` with its slices along `axis` in a random order. An integer stands for `arange(x)`."""
        items = as_operand(x)
        if items.ndim == 0:
            return self._draws.permutation((), items)
        return take(items, self._draws.permutation((), extent(items, axis)), axis)

    def choice(
        self, a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None, axis: int = 0
    ) -> Tensor:
        """A sample of the slices of `a` along `axis`, each with its probability in `p`, or of `arange(a)`."""
        items = as_operand(a)
        items = items if items.ndim else arange(items)
        axis, chances = normalize_axis(axis, items.ndim), None if p is None else as_operand(p)
        return take(items, self._draws.choice(size, extent(items, axis), replace, chances), axis)

    def shuffle(self, x: object, axis: int = 0) -> None:
        """Raises TypeError, since a variable cannot be changed. Write `x = rng.permutation(x)`."""
        raise TypeError("A variable cannot be changed. Write x = rng.permutation(x).")


def _batch(size: Size, *parameters: tuple[Tensor, int]) -> list[Tensor]:
    """The shape of a draw of vectors, without their axis. Each parameter comes with the axes of one item."""
    if any(x.ndim < count for x, count in parameters):
        raise ValueError("A parameter has too few dimensions: it must be a vector, or a matrix for cov.")
    stacks = [alloc(0, *extents(x)[:-count]) for x, count in parameters]
    return shape_of(size, None, stacks)
