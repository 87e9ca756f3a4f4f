"""The Op that draws independent elements, and its table of distributions. None of them rejects a sample."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.gradient_types import grad_undefined
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ir.array import flat_offset
from graphc.ops.base import TensorOp
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.op import BROADCAST_ERROR, pad_rank
from graphc.ops.random.sources import MAX_DRAW_SIZE, KernelSource, NumpySource, RandomBits, Value

#: A truncated normal draw lies within this many deviations of its mean.
TRUNCATION = 2
GRADIENT_HINT = (
    "To differentiate, draw with fixed parameters and transform the result: avg + std * normal(size)."
)


def _uniform(source: RandomBits[Value], low: Value, high: Value) -> Value:
    return low + source.unit(str(low.dtype)) * (high - low)


def _coarse_uniform(source: RandomBits[Value], low: Value, high: Value) -> Value:
    """For float16. It stops at the last float16 below 1, since what lies beyond may round to 1."""
    unit, last = source.unit("float32"), 1 - 2.0**-11
    return low + source.select(unit < last, unit, last) * (high - low)


def _normal(source: RandomBits[Value], avg: Value, std: Value) -> Value:
    """By the method of Box and Muller."""
    radius = source.sqrt(source.call("log", source.unit(str(avg.dtype), 0)) * -2)
    return avg + std * (radius * source.call("cos", source.unit(str(avg.dtype), 1) * math.pi))


def _truncated_normal(source: RandomBits[Value], avg: Value, std: Value) -> Value:
    """By the inverse of the cumulative distribution."""
    kept = (source.unit(str(avg.dtype)) * 2 - 1) * math.erf(TRUNCATION / math.sqrt(2))
    return avg + std * (source.call("erfinv", kept) * math.sqrt(2))


def _bernoulli(source: RandomBits[Value], p: Value) -> Value:
    return source.unit(str(p.dtype)) < p


def _binomial(source: RandomBits[Value], n: Value, p: Value) -> Value:
    return source.call("binomial_quantile", source.unit("float64"), n, p)


def _poisson(source: RandomBits[Value], mean: Value) -> Value:
    return source.call("poisson_quantile", source.unit("float64"), mean)


def _high_product(a: Value, b: Value) -> Value:
    """The upper 64 bits of the product of two uint64."""
    half = 2**32 - 1
    middle = (a >> 32) * (b & half) + ((a & half) * (b & half) >> 32)
    return (a >> 32) * (b >> 32) + (middle >> 32) + ((a & half) * (b >> 32) + (middle & half) >> 32)


def _integers(source: RandomBits[Value], low: Value, high: Value) -> Value:
    """The number of choices times a random fraction of 128 bits, so that the bias is too small to see."""
    first = source.cast(low, "uint64")
    choices = source.cast(high, "uint64") - first + 1
    upper, lower = source.double_word(0), source.double_word(1)
    middle = upper * choices
    carry = source.cast(middle + _high_product(lower, choices) < middle, "uint64")
    # The number of all 64-bit integers wraps to 0.
    return first + source.select(choices > 0, _high_product(upper, choices) + carry, upper)


#: For each name: the number of parameters, and an element from a source of bits and those parameters.
DISTRIBUTIONS: dict[str, tuple[int, Callable[..., Expr | np.ndarray]]] = {
    "uniform": (2, _uniform),
    "coarse_uniform": (2, _coarse_uniform),
    "normal": (2, _normal),
    "truncated_normal": (2, _truncated_normal),
    "bernoulli": (1, _bernoulli),
    "binomial": (2, _binomial),
    "poisson": (1, _poisson),
    "integers": (2, _integers),
}


class Draw(TensorOp):
    """`Draw(distribution, dtype)(state, *parameters, *shape)`. The parameters broadcast to the shape."""

    __props__ = ("distribution", "dtype")
    passes_zero_gradients = False

    def __init__(self, distribution: str, dtype: str) -> None:
        self.distribution, self.dtype = distribution, dtype
        self.count = DISTRIBUTIONS[distribution][0]
        self.data_inputs = slice(1, 1 + self.count)

    def make_node(self, state: TensorLike, *inputs: TensorLike) -> Apply:
        parameters, extents = list(map(as_tensor_variable, inputs[: self.count])), inputs[self.count :]
        for x in parameters:
            if not all(x.broadcastable[: max(x.ndim - len(extents), 0)]):
                raise ValueError(f"The size has {len(extents)} dimensions, but a parameter has {x.ndim}.")
        return super().make_node(state, *[pad_rank(x, len(extents)) for x in parameters], *extents)

    def lower(self, b: Builder, state: Array, *inputs: Array) -> Array:
        parameters, size = inputs[: self.count], tuple(b.integer(n) for n in inputs[self.count :])
        b.require(ir.all_of(n >= 0 for n in size), ValueError, "The size {} has a negative extent.", size)
        message = "The size {} has more than 2 ** 32 elements. Make several draws."
        b.require(ir.product(size) <= MAX_DRAW_SIZE, ValueError, message, size)
        shape = list(size)
        for x, pattern in zip(parameters, b.broadcastable[1:]):
            for axis in (axis for axis, broadcasts in enumerate(pattern) if not broadcasts):
                shape[axis] = b.same(x.shape[axis], shape[axis], BROADCAST_ERROR, x.shape, size, axis)

        def element(*position: Expr) -> Expr:
            source = KernelSource(state, flat_offset(position, shape))
            return self._sample(source, [x[position] for x in parameters])

        return b.map(shape, self.dtype, element)

    def compute(self, state: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        shape = [int(n) for n in inputs[self.count :]]
        source = NumpySource(state, np.arange(math.prod(shape)).reshape(shape))
        return self._sample(source, inputs[: self.count])

    def _sample(self, source: RandomBits[Value], parameters: Sequence[Value]) -> Value:
        return source.cast(DISTRIBUTIONS[self.distribution][1](source, *parameters), self.dtype)

    def gradients(self, g: Tensor, output: Tensor, state: Tensor, *inputs: Tensor) -> list[Variable]:
        return [grad_undefined(self, k + 1, x, GRADIENT_HINT) for k, x in enumerate(inputs[: self.count])]

    def __str__(self) -> str:
        return f"Draw{{{self.distribution}}}"
