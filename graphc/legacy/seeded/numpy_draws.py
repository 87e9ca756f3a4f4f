"""Theano's `raw_random`: draws by NumPy's `RandomState`, whose numbers NumPy never changes.

Each function takes a state, and gives the next state and the values.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike

from graphc.config import config
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import dtype_name, upcast
from graphc.graph.gradient_types import DisconnectedType, grad_undefined
from graphc.graph.op import Op, Storage
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.legacy.seeded.numpy_state import RandomStateType, random_state_type, restored, words_of
from graphc.ops.convert import as_integer, as_tensor_variable
from graphc.ops.elemwise.math import cast
from graphc.ops.random.categories import as_probabilities
from graphc.ops.random.draw import GRADIENT_HINT
from graphc.ops.random.streams import SUM_TOLERANCE, Size, shape_of
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import extent

__all__ = [
    "RandomFunction", "RandomStateType", "binomial", "choice", "multinomial", "normal", "permutation",
    "poisson", "random_integers", "random_state_type", "uniform",
]  # fmt: skip

Drawn: TypeAlias = tuple[Variable, Tensor]
_Shape = tuple[int, ...]
_Dtype = DTypeLike | None


def _permutations(generator: RandomState, shape: _Shape) -> np.ndarray:
    return np.reshape([generator.permutation(shape[-1]) for _ in np.ndindex(shape[:-1])], shape)


def _multinomials(generator: RandomState, shape: _Shape, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    trials, rows = np.broadcast_to(n, shape[:-1]), np.broadcast_to(p, shape)
    # NumPy refuses a sum that is rounded above 1. Theano shrinks such a row, and one that ends near 0.
    totals, shrunk = rows.sum(-1, keepdims=True), rows * (1 - 5 * SUM_TOLERANCE)
    rows = np.where(
        (totals > 1) & (totals < 1 + SUM_TOLERANCE) | (rows[..., -1:] < 5 * SUM_TOLERANCE), shrunk, rows
    )
    return np.reshape([generator.multinomial(trials[at], rows[at]) for at in np.ndindex(shape[:-1])], shape)


#: Each takes the generator, the shape and the parameters. Any other distribution is the generator's method.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "permutation": _permutations,
    "multinomial": _multinomials,
    "random_integers": lambda generator, shape, low, high: generator.randint(
        low, high + np.int64(1), shape, "int64"
    ),
    "choice": lambda generator, shape, a, replace, p=None: generator.choice(a[()], shape, bool(replace), p),
}


class _Scratch(threading.local):
    """A generator for each thread to work in. Making one takes far longer than a small draw."""

    def __init__(self) -> None:
        self.generator = RandomState(0)


_scratch = _Scratch()


class RandomFunction(Op):
    """From a state, `ndim` lengths and the parameters: the next state, and values of `distribution`."""

    __props__ = ("distribution", "dtype", "ndim")

    def __init__(self, distribution: str, dtype: str, ndim: int) -> None:
        self.distribution, self.dtype, self.ndim = distribution, dtype, ndim

    def make_node(self, state: Variable, *operands: Tensor) -> Apply:
        lengths = [uniform_value(length) for length in operands[: self.ndim]]
        result = TensorType(self.dtype, shape=[None if n is None else int(n) for n in lengths])
        return Apply(self, [state, *operands], [state.type(), result()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Storage) -> None:
        state, shape, parameters = (
            inputs[0],
            tuple(map(int, inputs[1 : 1 + self.ndim])),
            inputs[1 + self.ndim :],
        )
        is_object = isinstance(state, RandomState)
        generator = (
            restored(RandomState(0), words_of(state)) if is_object else restored(_scratch.generator, state)
        )
        if self.distribution in _COMPOSED:
            values = _COMPOSED[self.distribution](generator, shape, *parameters)
        else:
            values = getattr(generator, self.distribution)(*parameters, size=shape)
        output_storage[0][0] = generator if is_object else words_of(generator)
        output_storage[1][0] = np.asarray(values, self.dtype)

    def infer_shape(self, fgraph: object, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[0], tuple(node.inputs[1 : 1 + self.ndim])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False, position > self.ndim] for position in range(len(node.inputs))]

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> list[Variable]:
        return [
            grad_undefined(self, position, x, GRADIENT_HINT) if position > self.ndim else DisconnectedType()()
            for position, x in enumerate(inputs)
        ]


def result_dtype(dtype: _Dtype, *parameters: TensorLike) -> str:
    """`dtype`, or else the one that holds floatX and the parameters."""
    if dtype is not None:
        return dtype_name(dtype)
    return upcast(config.floatX, *[as_tensor_variable(x).dtype for x in parameters])


def draw(
    state: Variable, distribution: str, dtype: _Dtype, shape: Sequence[Tensor], *parameters: TensorLike
) -> Drawn:
    """The outputs of a `RandomFunction`. A Python number is first rounded as Theano's constants are."""
    operands = [cast(x, x.dtype) for x in map(as_tensor_variable, parameters)]
    following, values = RandomFunction(distribution, dtype_name(dtype), len(shape))(state, *shape, *operands)
    return following, values


def draw_elements(
    state: Variable, distribution: str, dtype: _Dtype, size: Size, ndim: int | None, *parameters: TensorLike
) -> Drawn:
    """A draw to whose size the parameters broadcast."""
    shape = shape_of(size, ndim, list(map(as_tensor_variable, parameters)))
    return draw(state, distribution, dtype, shape, *parameters)


def uniform(
    random_state: Variable,
    size: Size = None,
    low: TensorLike = 0.0,
    high: TensorLike = 1.0,
    ndim: int | None = None,
    dtype: _Dtype = None,
) -> Drawn:
    """Uniform values between `low` and `high`."""
    return draw_elements(random_state, "uniform", result_dtype(dtype, low, high), size, ndim, low, high)


def normal(
    random_state: Variable,
    size: Size = None,
    avg: TensorLike = 0.0,
    std: TensorLike = 1.0,
    ndim: int | None = None,
    dtype: _Dtype = None,
) -> Drawn:
    """Normal values with the mean `avg` and the standard deviation `std`."""
    return draw_elements(random_state, "normal", result_dtype(dtype, avg, std), size, ndim, avg, std)


def binomial(
    random_state: Variable,
    size: Size = None,
    n: TensorLike = 1,
    p: TensorLike = 0.5,
    ndim: int | None = None,
    dtype: _Dtype = "int64",
    prob: TensorLike | None = None,
) -> Drawn:
    """The number of successes in `n` trials of probability `p`, for which `prob` is an older name."""
    trials = n if as_tensor_variable(n).dtype.startswith("int") else cast(n, "int64")
    return draw_elements(random_state, "binomial", dtype, size, ndim, trials, p if prob is None else prob)


def poisson(
    random_state: Variable,
    size: Size = None,
    lam: TensorLike = 1.0,
    ndim: int | None = None,
    dtype: _Dtype = "int64",
) -> Drawn:
    """Poisson counts with the mean `lam`."""
    return draw_elements(random_state, "poisson", dtype, size, ndim, lam)


def random_integers(
    random_state: Variable,
    size: Size = None,
    low: TensorLike = 0,
    high: TensorLike = 1,
    ndim: int | None = None,
    dtype: _Dtype = "int64",
) -> Drawn:
    """Uniform integers from `low` to `high`, which is included."""
    return draw_elements(random_state, "random_integers", dtype, size, ndim, low, high)


def choice(
    random_state: Variable,
    size: Size = None,
    a: TensorLike = 2,
    replace: TensorLike = True,
    p: TensorLike | None = None,
    ndim: int | None = None,
    dtype: _Dtype = "int64",
) -> Drawn:
    """A sample of the vector `a`, or of `range(a)`, with the probabilities `p`."""
    return draw(
        random_state,
        "choice",
        dtype,
        shape_of(size, ndim),
        a,
        replace,
        *[] if p is None or np.isscalar(p) else [p],
    )


def permutation(
    random_state: Variable,
    size: Size = None,
    n: TensorLike = 1,
    ndim: int | None = None,
    dtype: _Dtype = "int64",
) -> Drawn:
    """Permutations of `range(n)`, along a last axis that follows those of `size`."""
    return draw(random_state, "permutation", dtype, [*shape_of(size, ndim), as_integer(n, "n")])


def multinomial(
    random_state: Variable,
    size: Size = None,
    n: TensorLike = 1,
    pvals: TensorLike = (0.5, 0.5),
    ndim: int | None = None,
    dtype: _Dtype = "int64",
) -> Drawn:
    """How often each category comes up in `n` trials, along a last axis that follows those of `size`."""
    p = as_probabilities(pvals)
    rows = shape_of(size, ndim, [as_tensor_variable(n), p[..., 0]])
    return draw(random_state, "multinomial", dtype, [*rows, extent(p, -1)], n, p)
