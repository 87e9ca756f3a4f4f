"""The kernels that routines need around cuBLAS. They are written in the loop language, like all others."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from graphc import ir
from graphc.backends.cuda.devices.base import Queue
from graphc.backends.cuda.extents import evaluator
from graphc.backends.cuda.kernels.building import GridStore, named_run
from graphc.backends.cuda.kernels.launching import launcher_of
from graphc.ir import Array, Expr, polynomial
from graphc.ir.array import flat_offset


class Filler:
    """A kernel that fills a contiguous array from another. The symbols in `shape` are numbered from 0."""

    def __init__(
        self, dtype: str, shape: Sequence[Expr], element: Callable[..., Expr], combiner: str | None = None
    ) -> None:
        """`element(load, *position)` is one value, and `load(offset)` reads the other array."""
        self._source, self._target = Array([0], dtype), Array([0], dtype)
        position = [polynomial.axis(number, extent) for number, extent in enumerate(shape)]
        target: Any = self._target
        value = element(self._source.flat, *position)
        store = GridStore(target, flat_offset(position, shape), value, combiner, False)
        self._run = named_run(position, [store], frozenset())
        self._parameters = evaluator(self._run.parameters)

    def __call__(self, queue: Queue, source: int, target: int, symbols: Sequence[int], size: int = 0) -> None:
        """Launches it on two addresses. Guarded loads need the `size` of the source."""
        addresses = [target if array is self._target else source for array in self._run.arrays]
        sizes = [size] * len(addresses)
        launcher_of(self._run.kernel).launch(queue, [*addresses, 0], sizes, self._parameters(symbols))


def copy_strided(
    queue: Queue,
    dtype: str,
    addresses: Sequence[int],
    shape: Sequence[int],
    strides: Sequence[int],
    combiner: str | None = None,
) -> None:
    """Copies, or with a combiner adds, a view at the first address to a contiguous array at the second."""
    source, target = addresses
    _copier(dtype, len(shape), strides[-1] == 1, combiner)(queue, source, target, [*shape, *strides])


def fill_zeros(queue: Queue, dtype: str, address: int, size: int) -> None:
    """Sets `size` elements to 0."""
    _zeros(dtype)(queue, 0, address, [size])


@functools.cache
def _copier(dtype: str, rank: int, has_rows: bool, combiner: str | None) -> Filler:
    shape = [polynomial.symbol(number) for number in range(rank)]
    strides = [polynomial.symbol(rank + number, signed=True) for number in range(rank)]
    strides[-1] = polynomial.ONE if has_rows else strides[-1]

    def element(load: Callable[[Expr], Expr], *position: Expr) -> Expr:
        return load(sum((i * stride for i, stride in zip(position, strides)), polynomial.ZERO))

    return Filler(dtype, shape, element, combiner)


@functools.cache
def _zeros(dtype: str) -> Filler:
    return Filler(dtype, [polynomial.symbol(0)], lambda *_: ir.constant(0, dtype))
