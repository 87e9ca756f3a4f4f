"""Sources of random bits, each with the arithmetic in which a distribution is written once for all backends.

A state is two uint64: a key, and how often it was used. The element at offset `i` of a draw gets the
Philox block of that key whose counter is `(i, 0, low half of the uses, high half)`.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphc import ir
from graphc.ir.elementary.formats import FORMATS
from graphc.ir.elementary.philox import philox
from graphc.ir.scalar import PRIMITIVES, bitcast
from graphc.ops.elemwise.special import scipy_function

#: The offset of an element is one word of the counter.
LARGEST_DRAW = 2**32


class Source(abc.ABC):
    """The random bits of the elements at `offset`."""

    cast: Callable[[Any, str], Any]
    bitcast: Callable[[Any, str], Any]
    select: Callable[..., Any]
    sqrt: Callable[[Any], Any]

    def __init__(self, state: Any, offset: Any) -> None:
        key, uses = ([self.cast(part, "uint32") for part in (x, x >> 32)] for x in (state[0], state[1]))
        self.counter, self.key = [self.cast(offset, "uint32"), self.cast(0, "uint32"), *uses], key

    @abc.abstractmethod
    def word(self, which: int) -> Any:
        """One of four independent uint32."""

    @abc.abstractmethod
    def call(self, name: str, *operands: Any) -> Any:
        """A mathematical function, by the name that kernels know."""

    def double_word(self, which: int) -> Any:
        """One of two independent uint64."""
        high, low = (self.cast(self.word(2 * which + half), "uint64") for half in (0, 1))
        return high << 32 | low

    def unit(self, dtype: str, which: int = 0) -> Any:
        """One of two independent floats, uniform strictly between 0 and 1."""
        form = FORMATS[dtype]
        bits = self.double_word(which) if form.width == 64 else self.word(2 * which)
        from_one_to_two = self.bitcast(bits >> form.width - form.fraction | form.bits_of(1), dtype)
        return from_one_to_two - (1 - 2.0 ** -(form.fraction + 1))


class KernelSource(Source):
    """Builds the expression for one element."""

    bitcast, select = staticmethod(bitcast), staticmethod(ir.select)
    sqrt = staticmethod(functools.partial(ir.primitive, "sqrt"))

    @staticmethod
    def cast(value: Any, dtype: str) -> Any:
        return ir.cast(value, dtype) if isinstance(value, ir.Expr) else ir.constant(value, dtype)

    def word(self, which: int) -> Any:
        # As one call, the generator stays small until it is printed, so it does not hinder inlining.
        return ir.call(f"philox{which}", *self.counter, *self.key)

    def call(self, name: str, *operands: Any) -> Any:
        return ir.call(name, *operands)


class NumpySource(Source):
    """Computes all elements at once."""

    select, sqrt = staticmethod(np.where), staticmethod(np.sqrt)

    @staticmethod
    def cast(value: Any, dtype: str) -> Any:
        return np.asarray(value).astype(dtype)

    @staticmethod
    def bitcast(value: Any, dtype: str) -> Any:
        return np.asarray(value).view(dtype)

    @functools.cached_property
    def _block(self) -> list[Any]:
        return philox(self.counter, self.key, lambda a, b: self.cast(_mulhi(a, b), "uint32"))

    def word(self, which: int) -> Any:
        return self._block[which]

    def call(self, name: str, *operands: Any) -> Any:
        return self.cast(_REFERENCES[name](*operands), operands[0].dtype)


def _quantile(u: Any, mean: Any, greatest: Any, cumulative: Callable[[Any], Any]) -> Any:
    """The least count up to `greatest` whose `cumulative` probability reaches `u`, by bisection."""
    reach = 10 * np.sqrt(mean) + 25
    low, high = np.maximum(np.floor(mean - reach), 0), np.minimum(np.ceil(mean + reach), greatest)
    low, high, u = np.broadcast_arrays(low, high, u)
    while (low < high).any():
        middle = (low + high) // 2
        is_enough = (cumulative(middle) >= u) | (low == high)
        low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
    return low


def binomial_quantile(u: Any, n: Any, p: Any) -> Any:
    """The least number of successes whose cumulative probability reaches `u`."""
    return _quantile(u, n * p, n, lambda k: scipy_function("betaincc")(k + 1, n - k, p))


def _poisson_quantile(u: Any, mean: Any) -> Any:
    return _quantile(u, mean, np.inf, lambda k: scipy_function("pdtr")(k, mean))


_mulhi: Any = PRIMITIVES["mulhi"]
_REFERENCES: dict[str, Callable[..., Any]] = {
    "log": np.log,
    "cos": np.cos,
    "erfinv": scipy_function("erfinv"),
    "binomial_quantile": binomial_quantile,
    "poisson_quantile": _poisson_quantile,
}
