"""The log densities of `scipy.stats`, with its parameters, for arrays and for variables.

As in SciPy, a value outside the support gives minus infinity, and a parameter out of range gives NaN.
`norm(0, 2).logpdf(x)` is the same as `norm.logpdf(x, 0, 2)`.
"""

import functools
import inspect
from collections.abc import Callable
from math import inf, log, nan, pi, tau
from typing import Any

from graphc.array_functions.special import FORMULAS
from graphc.array_functions.table import ArrayLike, as_operand, floating, promoted
from graphc.graph.tensor import Tensor
from graphc.ops.concrete import also_on_arrays
from graphc.ops.elemwise import math
from graphc.ops.elemwise.bessel import i0e
from graphc.ops.elemwise.math import eq, like, log1p, sqr, switch
from graphc.ops.elemwise.special import betaln, gammaln
from graphc.ops.elemwise.stable import log1mexp
from graphc.ops.linalg.base import on_diagonal
from graphc.ops.linalg.systems import cholesky, solve_lower_triangular
from graphc.ops.shapes.diagonals import eye
from graphc.ops.shapes.shape import extent

__all__ = [
    "Distribution", "bernoulli", "beta", "betabinom", "binom", "cauchy", "chi2", "dirichlet", "expon",
    "gamma", "geom", "gumbel_r", "halfcauchy", "halfnorm", "invgamma", "laplace", "logistic", "lognorm",
    "multinomial", "multivariate_normal", "nbinom", "norm", "pareto", "poisson", "t", "truncnorm", "uniform",
    "vonmises", "weibull_min",
]  # fmt: skip

_xlogy, _xlog1py, _log_ndtr = (FORMULAS[name] for name in ("xlogy", "xlog1py", "log_ndtr"))
#: A formula gives the log density, where the value lies in the support, and where the parameters are valid.
_Terms = tuple[Any, Tensor | bool, Tensor | bool]
_Formula = Callable[..., _Terms]


class Distribution:
    """A family with `logpdf` and `pdf`, or `logpmf` and `pmf`. Calling it fixes the parameters."""

    def __init__(self, log_density: Callable[..., Tensor], kind: str) -> None:
        self._log_density, self._kind, self.__doc__ = log_density, kind, log_density.__doc__

        @functools.wraps(log_density)
        def density(*arguments: ArrayLike, **options: ArrayLike) -> Tensor:
            return math.exp(log_density(*arguments, **options))

        self._methods = {f"log{kind}": also_on_arrays(log_density), kind: also_on_arrays(density)}

    def __call__(self, *parameters: ArrayLike, **options: ArrayLike) -> "Distribution":
        return Distribution(lambda x: self._log_density(x, *parameters, **options), self._kind)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in vars(self).get("_methods", ()):
            raise AttributeError(
                f"graphc's distributions have only a density and its logarithm, not {name!r}."
            )
        return self._methods[name]


def _finished(x: Tensor, terms: _Terms) -> Tensor:
    value, is_inside, is_valid = terms
    return switch(~math.isnan(x) & is_valid, switch(is_inside, value, like(-inf, value)), like(nan, value))


def _with_location(formula: _Formula, kind: str, **defaults: float) -> Distribution:
    """The distribution of a standard `formula`, moved by `loc` and perhaps stretched by `scale`."""
    own = inspect.signature(formula).parameters
    plain = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature(
        [*map(plain, own), *[plain(name, default=n) for name, n in defaults.items()]]
    )

    def log_density(*arguments: ArrayLike, **options: ArrayLike) -> Tensor:
        bound = signature.bind(*arguments, **options)
        bound.apply_defaults()
        x, *others, _ = promoted(*bound.args, 0.0)
        shapes, (loc, *scales) = others[: len(own) - 1], others[len(own) - 1 :]
        z = (x - loc) / scales[0] if scales else x - loc
        value, is_inside, is_valid = formula(z, *shapes)
        if scales:
            return _finished(
                z, (value - math.log(scales[0]), ~math.isinf(z) & is_inside, (scales[0] > 0) & is_valid)
            )
        return _finished(z, (value, eq(z, math.floor(z)) & ~math.isinf(z) & is_inside, is_valid))

    log_density.__signature__, log_density.__doc__ = signature, formula.__doc__  # type: ignore[attr-defined]
    return Distribution(log_density, kind)


def _continuous(formula: _Formula) -> Distribution:
    return _with_location(formula, "pdf", loc=0, scale=1)


def _discrete(formula: _Formula) -> Distribution:
    return _with_location(formula, "pmf", loc=0)


def _log1p_square(x: Tensor) -> Tensor:
    """`log(1 + x * x)`, also where the square overflows."""
    is_large = abs(x) > 1e10
    return switch(is_large, 2 * math.log(abs(x)), log1p(sqr(x)))


@_continuous
def norm(x: Tensor) -> _Terms:
    """The normal distribution."""
    return (sqr(x) + like(log(tau), x)) / -2, True, True


@_continuous
def halfnorm(x: Tensor) -> _Terms:
    """The magnitude of a normal value."""
    return (sqr(x) + like(log(pi / 2), x)) / -2, x >= 0, True


@_continuous
def lognorm(x: Tensor, s: Tensor) -> _Terms:
    """The exponential of a normal value of the deviation `s`."""
    return (sqr(math.log(x) / s) + like(log(tau), x)) / -2 - math.log(s * x), x > 0, s > 0


@_continuous
def truncnorm(x: Tensor, a: Tensor, b: Tensor) -> _Terms:
    """A normal value that lies between `a` and `b` deviations from `loc`."""
    # The mass is taken in the left tail, where nothing cancels.
    low, high = switch(a > 0, -b, a), switch(a > 0, -a, b)
    below, up_to = (_log_ndtr(switch(math.isinf(end), 0, end)) for end in (low, high))
    up_to = switch(math.isinf(high), 0, up_to)
    mass = up_to + switch(math.isinf(low), 0, log1mexp(below - up_to))
    return (sqr(x) + like(log(tau), x)) / -2 - mass, (x >= a) & (x <= b), a < b


@_continuous
def uniform(x: Tensor) -> _Terms:
    """The uniform distribution from `loc` to `loc + scale`."""
    return x.zeros_like(), (x >= 0) & (x <= 1), True


@_continuous
def expon(x: Tensor) -> _Terms:
    """The exponential distribution."""
    return -x, x >= 0, True


@_continuous
def laplace(x: Tensor) -> _Terms:
    """The double exponential distribution."""
    return -abs(x) - like(log(2), x), True, True


@_continuous
def logistic(x: Tensor) -> _Terms:
    """The logistic distribution."""
    return -math.softplus(x) - math.softplus(-x), True, True


@_continuous
def gumbel_r(x: Tensor) -> _Terms:
    """Gumbel's distribution of a maximum."""
    return -x - math.exp(-x), True, True


@_continuous
def cauchy(x: Tensor) -> _Terms:
    """Cauchy's distribution."""
    return -_log1p_square(x) - like(log(pi), x), True, True


@_continuous
def halfcauchy(x: Tensor) -> _Terms:
    """The magnitude of a Cauchy value."""
    return -_log1p_square(x) - like(log(pi / 2), x), x >= 0, True


@_continuous
def t(x: Tensor, df: Tensor) -> _Terms:
    """Student's t distribution."""
    finite = (
        -betaln(df / 2, like(0.5, df)) - math.log(df) / 2 - (df + 1) / 2 * _log1p_square(x / math.sqrt(df))
    )
    return switch(math.isinf(df), (sqr(x) + like(log(tau), x)) / -2, finite), True, df > 0


@_continuous
def gamma(x: Tensor, a: Tensor) -> _Terms:
    """The gamma distribution of the shape `a`."""
    return _xlogy(a - 1, x) - x - gammaln(a), x >= 0, a > 0


@_continuous
def invgamma(x: Tensor, a: Tensor) -> _Terms:
    """The reciprocal of a gamma value."""
    return -(a + 1) * math.log(x) - 1 / x - gammaln(a), x > 0, a > 0


@_continuous
def chi2(x: Tensor, df: Tensor) -> _Terms:
    """The chi-squared distribution."""
    return _xlogy(df / 2 - 1, x / 2) - x / 2 - gammaln(df / 2) - like(log(2), x), x >= 0, df > 0


@_continuous
def beta(x: Tensor, a: Tensor, b: Tensor) -> _Terms:
    """The beta distribution."""
    return _xlogy(a - 1, x) + _xlog1py(b - 1, -x) - betaln(a, b), (x >= 0) & (x <= 1), (a > 0) & (b > 0)


@_continuous
def weibull_min(x: Tensor, c: Tensor) -> _Terms:
    """Weibull's distribution."""
    return math.log(c) + _xlogy(c - 1, x) - x**c, x >= 0, c > 0


@_continuous
def pareto(x: Tensor, b: Tensor) -> _Terms:
    """Pareto's distribution."""
    return math.log(b) - (b + 1) * math.log(x), x >= 1, b > 0


@_continuous
def vonmises(x: Tensor, kappa: Tensor) -> _Terms:
    """The distribution of von Mises, for angles."""
    return -2 * kappa * sqr(math.sin(x / 2)) - math.log(i0e(kappa) * like(tau, x)), True, kappa >= 0


def _is_chance(p: Tensor) -> Tensor:
    return (p >= 0) & (p <= 1)


def _is_count(n: Tensor) -> Tensor:
    return (n >= 0) & eq(n, math.floor(n))


def _log_choices(n: Tensor, k: Tensor) -> Tensor:
    return -log1p(n) - betaln(n - k + 1, k + 1)


@_discrete
def bernoulli(k: Tensor, p: Tensor) -> _Terms:
    """One trial of the probability `p`."""
    return switch(k > 0, math.log(p), log1p(-p)), (k >= 0) & (k <= 1), _is_chance(p)


@_discrete
def binom(k: Tensor, n: Tensor, p: Tensor) -> _Terms:
    """The successes in `n` trials."""
    value = _log_choices(n, k) + _xlogy(k, p) + _xlog1py(n - k, -p)
    return value, (k >= 0) & (k <= n), _is_count(n) & _is_chance(p)


@_discrete
def betabinom(k: Tensor, n: Tensor, a: Tensor, b: Tensor) -> _Terms:
    """The successes in `n` trials, whose probability is a beta value."""
    value = _log_choices(n, k) + betaln(k + a, n - k + b) - betaln(a, b)
    return value, (k >= 0) & (k <= n), _is_count(n) & (a > 0) & (b > 0)


@_discrete
def poisson(k: Tensor, mu: Tensor) -> _Terms:
    """Poisson's distribution of the mean `mu`."""
    return _xlogy(k, mu) - mu - gammaln(k + 1), k >= 0, mu >= 0


@_discrete
def nbinom(k: Tensor, n: Tensor, p: Tensor) -> _Terms:
    """The failures before `n` successes."""
    value = n * math.log(p) + _xlog1py(k, -p) - math.log(n + k) - betaln(n, k + 1)
    return value, k >= 0, (n > 0) & (p > 0) & (p <= 1)


@_discrete
def geom(k: Tensor, p: Tensor) -> _Terms:
    """The trials up to the first success."""
    return _xlog1py(k - 1, -p) + math.log(p), k >= 1, (p > 0) & (p <= 1)


@functools.partial(Distribution, kind="pdf")
def multivariate_normal(x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1) -> Tensor:
    """Normal vectors along the last axis. `cov` is positive definite: a matrix, its diagonal or a scalar."""
    points, centre, spread, _ = promoted(x, 0 if mean is None else mean, cov, 0.0)
    count = extent(centre, -1) if centre.ndim else extent(spread, -1) if spread.ndim else None
    # As in SciPy, with one dimension each element is a point.
    gaps = (
        points[..., None]
        if count is None or (centre.type.shape or spread.type.shape)[-1] == 1 == points.ndim
        else points
    ) - centre
    if spread.ndim < 2:
        spread = spread * eye(extent(gaps, -1), dtype=gaps.dtype)
    factor = cholesky(spread)
    if factor.ndim == 2 and gaps.ndim > 1:
        whitened = solve_lower_triangular(factor, gaps.mT).mT
    else:
        whitened = solve_lower_triangular(factor, gaps[..., None])[..., 0]
    log_scale = math.log(switch(on_diagonal(factor), factor, 1).prod(-1)).sum(-1)
    return (sqr(whitened) + like(log(tau), gaps)).sum(-1) / -2 - log_scale


@functools.partial(Distribution, kind="pdf")
def dirichlet(x: ArrayLike, alpha: ArrayLike) -> Tensor:
    """Shares that add up to 1. As in SciPy, they lie along the first axis of `x`."""
    shares, counts, _ = promoted(x, alpha, 0.0)
    shares = shares.dimshuffle(*range(1, shares.ndim), 0)
    value = _xlogy(counts - 1, shares).sum(-1) + gammaln(counts.sum(-1)) - gammaln(counts).sum(-1)
    is_inside = (shares >= 0).all(-1) & (abs(shares.sum(-1) - 1) < 1e-6)
    return _finished(shares.sum(-1), (value, is_inside, (counts > 0).all(-1)))


@functools.partial(Distribution, kind="pmf")
def multinomial(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Tensor:
    """The counts of `n` trials, along the last axis. The probabilities `p` must add up to 1."""
    chances = floating(as_operand(p))
    counts, trials = (math.cast(as_operand(each), chances.dtype) for each in (x, n))
    value = gammaln(trials + 1) + (_xlogy(counts, chances) - gammaln(counts + 1)).sum(-1)
    is_valid = _is_count(trials) & (chances >= 0).all(-1) & (abs(chances.sum(-1) - 1) < 1e-6)
    return _finished(
        counts.sum(-1), (value, _is_count(counts).all(-1) & eq(counts.sum(-1), trials), is_valid)
    )
