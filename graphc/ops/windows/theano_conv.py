"""Theano's convolution functions."""

from typing import Any

from graphc.ops.windows.abstract_conv import AbstractConv
from graphc.ops.windows.options import newer_spelling

#: Hints for Theano's older implementation. They never changed a result.
_TUNING = {"unroll_batch", "unroll_kern", "unroll_patch", "verbose", "version", "direction_hint", "openmp"}


def conv2d(
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    filter_flip: bool = True,
    image_shape: Any = None,
    filter_dilation: Any = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
    **tuning: Any,
) -> Any:
    """Convolves `input`, (batch, C, rows, columns), with `filters`, (O, C / num_groups, rows, columns).

    `border_mode` is "valid", "half", "full" or the zero padding: a number, or for each axis a number or a
    (low, high) pair. `subsample` is the stride. Without `filter_flip` it is a cross-correlation. The extents
    of `input_shape` (or `image_shape`) and `filter_shape` that are not None are checked.
    """
    if unknown := sorted(set(tuning) - _TUNING):
        raise TypeError(f"conv2d does not support the argument {unknown[0]}.")
    shapes = newer_spelling("input_shape", input_shape, "image_shape", image_shape), filter_shape
    op = AbstractConv(2, *shapes, border_mode, subsample, filter_flip, filter_dilation, num_groups, unshared)
    return op(input, filters)


def conv3d(
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1, 1),
    filter_flip: bool = True,
    filter_dilation: Any = (1, 1, 1),
    num_groups: int = 1,
) -> Any:
    """The same as `conv2d`, in three spatial axes."""
    op = AbstractConv(
        3, input_shape, filter_shape, border_mode, subsample, filter_flip, filter_dilation, num_groups
    )
    return op(input, filters)
