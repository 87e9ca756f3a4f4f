"""Running sums, products and linear recurrences."""

import functools
from collections.abc import Sequence
from pathlib import Path

from graphc.backends.cuda.devices.base import CudaSource, Queue
from graphc.backends.cuda.kernels.launching import MAX_BLOCKS, THREADS, WARP, ceiling, flat

#: The types of an element and of its total. Unsigned arithmetic wraps as signed arithmetic should.
_TYPES = {"float32": ("float", "double"), "float64": ("double", "double"), "int64": ("uint64_t", "uint64_t")}
_SUM, _RECURRENCE = 0, 2


def cumulative(
    queue: Queue,
    dtype: str,
    addresses: Sequence[int],
    outer: int,
    length: int,
    inner: int,
    kind: int,
    is_reversed: int,
) -> None:
    """The arrays are x, the factors if it is a recurrence, y, and its exponents if that is scaled."""
    if not (columns := outer * inner) * length:
        return
    grid, block = flat(columns)
    # Products keep their order: in another, a part may overflow where no running product does.
    if kind == _SUM and inner < WARP <= length:
        grid, block = (min(ceiling(columns, THREADS // WARP), MAX_BLOCKS), 1, 1), (WARP, THREADS // WARP, 1)
    # The kernel does not touch the arrays that its kind lacks.
    arrays = addresses[0], addresses[1], addresses[2 if kind >= _RECURRENCE else 1], addresses[-1]
    queue.launch(arrays, _source(dtype), grid, block, columns, length, inner, kind, is_reversed)


@functools.cache
def _source(dtype: str) -> CudaSource:
    text, (element, total) = Path(__file__).with_suffix(".cu").read_text(), _TYPES[dtype]
    text = text.replace("ELEMENT", element).replace("TOTAL", total)
    return CudaSource.named("cumulative", text.replace("IS_FLOAT", str(int(dtype != "int64"))), 9)
