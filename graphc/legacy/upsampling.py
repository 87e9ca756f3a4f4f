"""Theano's bilinear upsampling, which is a transposed convolution with a tent."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.dtypes import gradient_dtype
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable, constant
from graphc.ops.shapes.join import concatenate
from graphc.ops.windows.convolution.functions import conv_transpose
from graphc.ops.windows.options import is_sequence, whole_numbers


def _tent(ratios: tuple[int, ...], normalize: bool = True) -> np.ndarray:
    """The product of one ramp up and down for each axis."""
    ramps = [(r - np.abs(np.arange(1 - r, r))) / (r if normalize else 1) for r in ratios]
    return math.prod(np.ix_(*ramps), start=np.ones(()))


def bilinear_kernel_1D(ratio: ShapeLike, normalize: bool = True) -> Tensor:
    """The filter 1, 2, ..., `ratio`, ..., 2, 1. With `normalize` its peak is 1."""
    return constant(_tent(whole_numbers(ratio, 1, "ratio"), normalize), dtype="floatX")


def bilinear_kernel_2D(ratio: ShapeLike, normalize: bool = True) -> Tensor:
    """The outer product of two `bilinear_kernel_1D`. `ratio` is one number, or one for each axis."""
    return constant(_tent(whole_numbers(ratio, 2, "ratio"), normalize), dtype="floatX")


def _fractions(
    ratio: ShapeLike | None, frac_ratio: Sequence[int | Sequence[int]] | None
) -> list[tuple[int, int]]:
    """For each axis, the ratio as a fraction in its lowest terms."""
    if (ratio is None) == (frac_ratio is None):
        raise ValueError("bilinear_upsampling needs either ratio or frac_ratio.")
    if frac_ratio is None:
        return [(up, 1) for up in whole_numbers(ratio, 2, "ratio")]
    if not is_sequence(frac_ratio) or len(frac_ratio) != 2:
        raise ValueError(
            f"frac_ratio is (numerator, denominator), or one such for each axis, not {frac_ratio}."
        )
    given = frac_ratio if is_sequence(frac_ratio[0]) else [frac_ratio] * 2
    pairs = [whole_numbers(pair, 2, "frac_ratio") for pair in given]
    return [(up // math.gcd(up, down), down // math.gcd(up, down)) for up, down in pairs]


def bilinear_upsampling(
    input: TensorLike,
    ratio: ShapeLike | None = None,
    frac_ratio: Sequence[int | Sequence[int]] | None = None,
    batch_size: IntLike | None = None,
    num_input_channels: IntLike | None = None,
    use_1D_kernel: bool = True,
) -> Tensor:
    """Enlarges the last two of four axes by bilinear interpolation.

    Parameters
    ----------
    ratio
        The integer factor. Element `i` lands at `i * ratio + (ratio - 1) // 2`, and the edges are repeated.
    frac_ratio
        In place of `ratio`: `(numerator, denominator)`, or one such pair for each axis. The image is enlarged
        by the numerator, and then read in steps of the denominator.
    batch_size, num_input_channels, use_1D_kernel
        Have no effect.
    """
    x = as_tensor_variable(input)
    if x.ndim != 4:
        raise TypeError(f"The input must have 4 axes, not {x.ndim}.")
    ups, downs = zip(*_fractions(ratio, frac_ratio))
    x = concatenate([x[:, :, :1], x, x[:, :, -1:]], axis=2)
    x = concatenate([x[:, :, :, :1], x, x[:, :, :, -1:]], axis=3)
    tent = constant(_tent(ups)[None, None], dtype=gradient_dtype(x.dtype))
    pad = [(2 * up - 1 - (up - 1) // 2, up + (up - 1) // 2) for up in ups]
    return conv_transpose(x[:, :, None], tent, stride=ups, pad=pad)[:, :, 0, :: downs[0], :: downs[1]]
