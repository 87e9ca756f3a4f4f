"""Matrix products of any strides, in the terms of cuBLAS."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from graphc.backends.cuda.devices.base import CudaSource, Gemm, GpuError, Matrix, Queue
from graphc.backends.cuda.kernels.launching import flat
from graphc.backends.cuda.routines.generated import copy_strided, fill_zeros
from graphc.backends.printing.printer import c_type

#: cuBLAS takes extents of 32 bits.
LIMIT = 2**31


def masked_matmul(queue: Queue, dtype: str, addresses: Sequence[int], *parameters: int) -> None:
    """The runtime's "matmul". Before the strides it takes the number of the operand whose zeros mask."""
    batch, m, n, k, masking, *strides = parameters
    matmul(queue, dtype, addresses, batch, m, n, k, *strides)
    if masking and (size := batch * m * n) * k:
        queue.launch(addresses, _mending(dtype), *flat(size), size, m, n, k, masking, *strides)


@functools.cache
def _mending(dtype: str) -> CudaSource:
    text = Path(__file__).with_suffix(".cu").read_text()
    return CudaSource.named("mend_product", text.replace("ELEMENT", c_type(dtype)), 14)


def matmul(
    queue: Queue, dtype: str, addresses: Sequence[int], batch: int, m: int, n: int, k: int, *strides: int
) -> None:
    """c = a @ b, with the batch, row and column strides of a and then of b. c is contiguous."""
    (a, b, c), a_strides, b_strides = addresses, strides[:3], strides[3:]
    if not batch * m * n * k:
        return fill_zeros(queue, dtype, c, batch * m * n)
    if max(batch, m, n, k) >= LIMIT:
        raise GpuError(
            f"cuBLAS cannot multiply {batch} matrices of {m} x {k} by {k} x {n}. Split the product."
        )
    # A batch that shares its b is one taller product.
    if b_strides[0] == 0 and a_strides[0] == m * a_strides[1] and batch * m < LIMIT:
        batch, m = 1, batch * m
    copies, operands = [], []
    for address, shape, steps in (a, (batch, m, k), a_strides), (b, (batch, k, n), b_strides):
        if (matrix := _transpose_in_place(shape, steps)) is None:
            count, rows, columns = batch if steps[0] else 1, *shape[1:]
            copies.append(queue.allocate(count * rows * columns * np.dtype(dtype).itemsize))
            copy_strided(queue, dtype, [address, copies[-1].ptr], (count, rows, columns), steps)
            address, matrix = copies[-1].ptr, Matrix(False, columns, rows * columns if steps[0] else 0)
        operands.append((address, matrix))
    (a, left), (b, right) = operands
    # cuBLAS is column-major, so to it c is the transpose: that of b, times that of a.
    queue.gemm([b, a, c], Gemm(dtype, batch, n, m, k, right, left))


def _transpose_in_place(shape: Sequence[int], strides: Sequence[int]) -> Matrix | None:
    """How cuBLAS reads the transposes of these matrices where they lie, if it can."""
    (batch, rows, columns), (batch_stride, row_stride, column_stride) = shape, strides
    stride = batch_stride if batch > 1 else 0
    ways = (False, rows, row_stride, columns, column_stride), (True, columns, column_stride, rows, row_stride)
    for is_transposed, lines, line_stride, length, step in ways:
        leading = line_stride if lines > 1 else length
        if (step == 1 or length == 1) and length <= leading < LIMIT and stride >= 0:
            return Matrix(is_transposed, leading, stride)
    return None
