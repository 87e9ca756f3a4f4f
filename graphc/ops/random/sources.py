"""Sources of random bits: one for kernels, and one for NumPy.

Each also offers the arithmetic that distributions need, so that a distribution is written once for both.

A state is two uint64: a key, and how often it was used. The element at offset `i` of a draw gets the
Philox block of that key whose counter is `(i, 0, low half of the uses, high half)`.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphc import ir
from graphc.ir import Array, Expr
from graphc.ir.elementary.formats import FORMATS
from graphc.ir.elementary.philox import philox
from graphc.ir.scalar import PRIMITIVES, bitcast
from graphc.ops.elemwise.special import scipy_function

#: The offset of an element is one word of the counter.
MAX_DRAW_SIZE = 2**32
#: What a source computes with: the expression for one element, or the array of all.
Value = TypeVar("Value", Expr, np.ndarray)


class RandomBits(abc.ABC, Generic[Value]):
    """The random bits of the elements at `offset`."""

    cast: Callable[..., Value]
    bitcast: Callable[[Value, str], Value]
    select: Callable[..., Value]
    sqrt: Callable[[Value], Value]

    def __init__(self, state: Array | np.ndarray, offset: Value) -> None:
        key, uses = state[0], state[1]
        self.key: list[Value] = [self.cast(part, "uint32") for part in (key, key >> 32)]
        self.counter: list[Value] = [self.cast(part, "uint32") for part in (offset, 0, uses, uses >> 32)]

    @abc.abstractmethod
    def word(self, which: int) -> Value:
        """One of four independent uint32."""

    @abc.abstractmethod
    def call(self, name: str, *operands: Value) -> Value:
        """A mathematical function, by the name that kernels know."""

    def double_word(self, which: int) -> Value:
        """One of two independent uint64."""
        high, low = (self.cast(self.word(2 * which + half), "uint64") for half in (0, 1))
        return high << 32 | low

    def unit(self, dtype: str, which: int = 0) -> Value:
        """One of two independent floats, uniform strictly between 0 and 1."""
        form = FORMATS[dtype]
        bits = self.double_word(which) if form.width == 64 else self.word(2 * which)
        # Random fraction bits under the exponent of 1 lie in [1, 2). Half a step more keeps off 0.
        from_one_to_two = self.bitcast((bits >> (form.width - form.fraction)) | form.bits_of(1), dtype)
        return from_one_to_two - (1 - 2.0 ** -(form.fraction + 1))


class KernelSource(RandomBits[Expr]):
    """Builds the expression for one element."""

    bitcast, select = staticmethod(bitcast), staticmethod(ir.select)
    sqrt = staticmethod(functools.partial(ir.primitive, "sqrt"))

    @staticmethod
    def cast(value: Expr | int, dtype: str) -> Expr:
        return ir.cast(value, dtype) if isinstance(value, Expr) else ir.constant(value, dtype)

    def word(self, which: int) -> Expr:
        # As one call, the generator stays small until it is printed, so it does not hinder inlining.
        return ir.call(f"philox{which}", *self.counter, *self.key)

    def call(self, name: str, *operands: Expr) -> Expr:
        return ir.call(name, *operands)


class NumpySource(RandomBits[np.ndarray]):
    """Computes all elements at once."""

    select, sqrt = staticmethod(np.where), staticmethod(np.sqrt)  # type: ignore[assignment]

    @staticmethod
    def cast(value: ArrayLike, dtype: DTypeLike) -> np.ndarray:
        return np.asarray(value).astype(dtype)

    @staticmethod
    def bitcast(value: ArrayLike, dtype: str) -> np.ndarray:
        return np.asarray(value).view(dtype)

    @functools.cached_property
    def _block(self) -> list[np.ndarray]:
        return philox(self.counter, self.key, lambda a, b: self.cast(_mulhi(a, b), "uint32"))

    def word(self, which: int) -> np.ndarray:
        return self._block[which]

    def call(self, name: str, *operands: np.ndarray) -> np.ndarray:
        return self.cast(_REFERENCES[name](*operands), operands[0].dtype)


def _quantile(
    u: np.ndarray, mean: np.ndarray, greatest: ArrayLike, cumulative: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The least count up to `greatest` whose `cumulative` probability reaches `u`, by bisection."""
    reach = 10 * np.sqrt(mean) + 25
    low, high = np.maximum(np.floor(mean - reach), 0), np.minimum(np.ceil(mean + reach), greatest)
    low, high, u = np.broadcast_arrays(low, high, u)
    while (low < high).any():
        middle = (low + high) // 2
        is_enough = (cumulative(middle) >= u) | (low == high)
        low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
    return low


def binomial_quantile(u: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    """The least number of successes whose cumulative probability reaches `u`."""
    return _quantile(u, n * p, n, lambda k: scipy_function("betaincc")(k + 1, n - k, p))


def _poisson_quantile(u: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return _quantile(u, mean, np.inf, lambda k: scipy_function("pdtr")(k, mean))


_mulhi: Any = PRIMITIVES["mulhi"]
_REFERENCES: dict[str, Callable[..., np.ndarray]] = {
    "log": np.log,
    "cos": np.cos,
    "erfinv": scipy_function("erfinv"),
    "binomial_quantile": binomial_quantile,
    "poisson_quantile": _poisson_quantile,
}
