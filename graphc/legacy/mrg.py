"""`MRG_RandomStreams`: the generator of `RandomStreams` behind the arguments of Theano's other class."""

from __future__ import annotations

from numpy.typing import DTypeLike

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.dtypes import dtype_name
from graphc.graph.tensor import Tensor
from graphc.ops.control.gradient_control import UndefinedGrad
from graphc.ops.convert import as_integer
from graphc.ops.random import categories
from graphc.ops.random.streams import RandomStreams, Seed, Size, as_floats, float_dtype_of, is_one, shape_of
from graphc.ops.shapes.shape import extents


class MRG_RandomStreams(RandomStreams):
    """A `RandomStreams` whose default seed is fixed. `nstreams` has no effect.

    A normal draw, or a binomial one of a single trial, is arithmetic on a standard draw of `size`: its
    parameters are not checked, and may broadcast the result beyond `size`.
    """

    def __init__(self, seed: Seed = 12345) -> None:
        super().__init__(seed)

    def _normal(
        self, distribution: str, size: Size, avg: TensorLike, std: TensorLike, ndim: int | None, dtype: str
    ) -> Tensor:
        avg, std = map(UndefinedGrad(), as_floats(dtype, avg, std))
        standard = super()._normal(distribution, shape_of(size, ndim, [avg, std]), 0, 1, None, avg.dtype)
        return self._result(avg + std * standard, dtype)

    def uniform(
        self,
        size: Size = None,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: DTypeLike | None = None,
        nstreams: int | None = None,
    ) -> Tensor:
        """Values between `low` and `high`, by default of floatX. Between 0 and 1, neither end occurs."""
        return super().uniform(size, low, high, ndim, dtype)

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
        """Normal values, by default of floatX. With `truncate`, all lie within `2 * std` of `avg`."""
        return self._normal(
            "truncated_normal" if truncate else "normal", size, avg, std, ndim, dtype_name(dtype)
        )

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
        return super().truncated_normal(size, avg, std, ndim, dtype)

    def binomial(  # type: ignore[override]  # As in Theano, `nstreams` stands in the place of `prob`.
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
        (p,) = as_floats(float_dtype_of(p), p)
        return self._result(
            self._unit_uniform(shape_of(size, ndim, [p]), p.dtype) < UndefinedGrad()(p), dtype
        )

    def multinomial(
        self,
        size: Size = None,
        n: TensorLike = 1,
        pvals: TensorLike | None = None,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
        nstreams: int | None = None,
    ) -> Tensor:
        """For each row of `pvals`, how often each category comes up in `n` trials. Each row is normalised."""
        return self._multinomial(size, n, categories.as_probabilities(pvals), ndim, dtype)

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
        """For each row of `p`, the positions of `size` picks. With `a`, it is `RandomStreams.choice`."""
        if a is not None:
            return super().choice(size, a, replace, p, ndim, dtype)
        weights, count = categories.as_weights(categories.as_probabilities(p)), as_integer(size, "size")
        if replace:
            picks = categories.picks_of(self._unit_uniform([*extents(weights)[:-1], count]), weights)
        else:
            picks = categories.distinct_picks_of(self._unit_uniform(extents(weights)), weights, count)
        return self._result(picks, dtype)

    def multinomial_wo_replacement(
        self,
        size: Size = None,
        n: IntLike = 1,
        pvals: TensorLike | None = None,
        ndim: int | None = None,
        dtype: DTypeLike = "int64",
        nstreams: int | None = None,
    ) -> Tensor:
        """An older spelling of `choice(size=n, p=pvals, replace=False)`."""
        if size is not None:
            raise ValueError("The result has a row of n picks for each row of pvals, so size must be None.")
        return self.choice(n, None, False, pvals, ndim, dtype)
