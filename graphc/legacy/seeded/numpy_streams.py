"""Theano's `RandomStreams`, and the `RandomStream` of Theano-PyMC, with their numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.random import RandomState

from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Variable
from graphc.graph.operand_order import found_in_order
from graphc.graph.tensor import Tensor
from graphc.legacy.seeded import numpy_draws
from graphc.legacy.seeded.numpy_draws import Drawn
from graphc.legacy.seeded.numpy_state import RandomStateSharedVariable
from graphc.ops.convert import as_tensor_variable
from graphc.ops.indexing.gather import permute_row_elements
from graphc.ops.random import streams
from graphc.ops.random.streams import Seed, Size
from graphc.ops.shapes.shape import extents

P = ParamSpec("P")


def _method(draw: Callable[Concatenate[Variable, P], Drawn], parameters: str) -> Callable[..., Tensor]:
    """`draw`, from a new state. Walks meet its size, and then its `parameters`."""

    @found_in_order("size", *parameters.split())
    @functools.wraps(draw, assigned=("__name__", "__doc__"))
    def method(self: RandomStreams, /, *arguments: P.args, **options: P.kwargs) -> Tensor:
        return self.gen(draw, *arguments, **options)

    return method


class RandomStreams(streams.RandomStreams):
    """Random variables, each from a `RandomState` of its own, whose seed comes from `seed`."""

    def __init__(self, seed: Seed = None) -> None:
        super().__init__(seed)
        self.gen_seedgen = RandomState(seed)

    def seed(self, seed: Seed = None) -> None:
        """Restarts all variables, in compiled functions too, from `seed` or else from the first seed."""
        seeds = RandomState(self.default_instance_seed if seed is None else seed)
        for state, _ in self.state_updates:
            state.set_value(RandomState(seeds.randint(2**30)))

    def gen(self, op: Callable[..., Drawn], *arguments: object, **options: object) -> Tensor:
        """The values of a function of `raw_random`, from a new state that each call advances."""
        state = RandomStateSharedVariable.seeded(self.gen_seedgen.randint(2**30))
        state.default_update, values = op(state, *arguments, **options)
        self.state_updates.append((state, as_tensor_variable(state.default_update)))
        return self._result(values, values.dtype)

    uniform = _method(numpy_draws.uniform, "low high")
    normal = _method(numpy_draws.normal, "avg std")
    binomial = _method(numpy_draws.binomial, "n p prob")
    poisson = _method(numpy_draws.poisson, "lam")
    random_integers = _method(numpy_draws.random_integers, "low high")
    choice = _method(numpy_draws.choice, "a p")
    permutation = _method(numpy_draws.permutation, "n")
    multinomial = _method(numpy_draws.multinomial, "n pvals")

    def shuffle_row_elements(self, input: TensorLike) -> Tensor:
        """`input` with each row along its last axis shuffled independently."""
        x = as_tensor_variable(input)
        if x.ndim == 0:
            raise TypeError("A scalar has no rows to shuffle.")
        *rows, length = extents(x)
        order = self.permutation(rows, length)
        shuffled = self._result(permute_row_elements(x, order), x.dtype)
        shuffled.permutation = order  # type: ignore[attr-defined]
        return shuffled

    def _next_state(self) -> Tensor:
        raise NotImplementedError(
            "Theano's RandomStreams lacks this distribution. MRG_RandomStreams may have it."
        )


#: For each distribution of `RandomStream`: its dtype, and its parameters with their defaults.
_DISTRIBUTIONS: dict[str, tuple[str | None, dict[str, float | None]]] = {
    "uniform": (None, {"low": 0.0, "high": 1.0}),
    "normal": (None, {"loc": 0.0, "scale": 1.0}),
    "beta": (None, {"a": None, "b": None}),
    "exponential": (None, {"scale": 1.0}),
    "poisson": ("int64", {"lam": 1.0}),
    "binomial": ("int64", {"n": None, "p": None}),
    "randint": ("int64", {"low": None, "high": None}),
}


class RandomStream:
    """The streams of Theano-PyMC. Their methods take NumPy's arguments, with `size` as a keyword."""

    def __init__(self, seed: Seed = None) -> None:
        self._streams = RandomStreams(seed)
        self.state_updates, self.seed, self.updates = (
            self._streams.state_updates,
            self._streams.seed,
            self._streams.updates,
        )

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name not in _DISTRIBUTIONS:
            raise AttributeError(f"graphc's RandomStream has {', '.join(_DISTRIBUTIONS)}, and no {name}.")
        return functools.partial(self._draw, name)

    def _draw(self, name: str, *arguments: TensorLike, size: Size = None, **options: TensorLike) -> Tensor:
        dtype, defaults = _DISTRIBUTIONS[name]
        given: dict[str, Any] = defaults | dict(zip(defaults, arguments)) | options
        if (
            len(arguments) > len(defaults)
            or len(given) > len(defaults)
            or any(x is None for x in given.values())
        ):
            raise TypeError(f"{name} takes {', '.join(defaults)}, and the keyword size.")
        size = [size] if isinstance(size, int | np.integer) else size
        return self._streams.gen(numpy_draws.draw_elements, name, dtype, size, None, *given.values())
