"""Resizing and layers in plain NumPy."""

import itertools
import math

import numpy as np


def source(o, n, m, mode, align_corners=False, half_pixel=False, half_pixel_for_nn=False):
    real = np.float32 if mode == "nearest" else float
    if mode == "nearest" and half_pixel_for_nn:
        return real(o + 0.5) * real(n / m)
    if m == 1:
        return 0
    if align_corners:
        return real(o) * real((n - 1) / (m - 1))
    return max(0, real(o + 0.5) * real(n / m) - real(0.5)) if half_pixel else real(o) * real(n / m)


def resize(x, size, mode="linear", channel_last=False, **grid):
    """Each output from all corners of its cell at once."""
    x = np.moveaxis(x, -1, 0) if channel_last else x
    y = np.zeros((*x.shape[: -len(size)], *size), x.dtype)
    for position in np.ndindex(*size):
        taps = []
        for o, n, m in zip(position, x.shape[-len(size) :], size):
            p = source(o, n, m, mode, **grid)
            low, high = min(math.floor(p), n - 1), min(math.floor(p) + 1, n - 1)
            taps.append([(low, 1)] if mode == "nearest" else [(low, 1 - p % 1), (high, p % 1)])
        for corner in itertools.product(*taps):
            places, weights = zip(*corner)
            y[(..., *position)] += math.prod(weights) * x[(..., *places)]
    return np.moveaxis(y, 0, -1) if channel_last else y


def lrn(x, size=5, alpha=1e-4, beta=0.75, k=1.0, channel_last=False):
    y = np.empty_like(x)
    given, result = (np.moveaxis(a, -1 if channel_last else 1, 0) for a in (x, y))
    for c in range(len(given)):
        squares = (given[max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(0)
        result[c] = given[c] / (k + alpha / size * squares) ** beta
    return y


def batch_norm(x, scale, bias, kept, eps=1e-5, statistics=None):
    """The result, the mean and the variance."""
    axes = tuple(axis for axis in range(x.ndim) if axis not in kept)
    statistics = statistics or (x.mean(axes), x.var(axes))
    scale, bias, mean, var = (np.expand_dims(p, axes) for p in (scale, bias, *statistics))
    return [(x - mean) / np.sqrt(var + eps) * scale + bias, *statistics]
