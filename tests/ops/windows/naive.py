"""Window operators in the plainest NumPy: one window and one tap at a time."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np


class Line(NamedTuple):
    """The windows along one axis."""

    n: int
    k: int
    s: int
    d: int
    low: int
    high: int
    m: int


def line(n, k, s, d=1, pad=0, ceil_mode=False, pooling=True):
    span = (k - 1) * d + 1
    if isinstance(pad, str):
        m = math.ceil(n / s)
        total = (m - 1) * s + span - n
        lows = {
            "upper": max(total, 0) // 2,
            "lower": (max(total, 0) + 1) // 2,
            "center": (total + span % 2) // 2,
        }
        low = lows[pad.removeprefix("same_")]
        return Line(n, k, s, d, low, total - low, m)
    low, high = (pad, pad) if np.ndim(pad) == 0 else pad
    m = 0
    if ceil_mode == "all_starts":
        while m * s - low < n:
            m += 1
    elif ceil_mode:
        # One more window, as long as the one before it has not reached the end.
        while (m == 0 or (m - 1) * s - low + span < n + high) and (not pooling or m * s - low < n):
            m += 1
    else:
        while m * s - low + span <= n + high:
            m += 1
    return Line(n, k, s, d, low, high, m)


def lines(shape, window, stride, pad=0, dilation=1, ceil_mode=False, pooling=True):
    def each(value):
        return value if isinstance(value, list | tuple | np.ndarray) else [value] * len(window)

    options = zip(shape[-len(window) :], window, each(stride), each(dilation), each(pad), strict=True)
    return [line(*option, ceil_mode, pooling) for option in options]


def windows(axes):
    """Each window with its taps in the image, as (tap, position), and its count in the padded image."""
    for o in np.ndindex(*[axis.m for axis in axes]):
        inside, padded = [], 0
        for j in itertools.product(*[range(axis.k) for axis in axes]):
            at = tuple(int(w * a.s - a.low + t * a.d) for w, t, a in zip(o, j, axes))
            padded += all(i < a.n + a.high for i, a in zip(at, axes))
            if all(0 <= i < a.n for i, a in zip(at, axes)):
                inside.append((j, at))
        yield o, inside, padded


def divisor(mode, axes, inside, padded):
    full = math.prod(axis.k for axis in axes)
    return {"average_exc_pad": len(inside), "average_inc_pad": padded, "average_full": full}.get(mode) or 1


def pool(x, axes, mode):
    y = np.zeros(x.shape[: -len(axes)] + tuple(axis.m for axis in axes))
    for o, inside, padded in windows(axes):
        taps = [x[..., *at] for _, at in inside]
        if mode == "max":
            y[..., *o] = np.max(taps, axis=0) if taps else -np.inf
        else:
            y[..., *o] = sum(taps) / divisor(mode, axes, inside, padded)
    return y


def pool_derivatives(x, gy, dx, axes, mode, ties="all"):
    """The gradient for `x` given `gy`, and the change of the result along `dx`."""
    gx, dy = np.zeros(x.shape), np.zeros(gy.shape)
    for (o, inside, padded), lead in itertools.product(windows(axes), np.ndindex(x.shape[: -len(axes)])):
        places = [lead + at for _, at in inside]
        if mode == "max" and places:
            best = max(x[at] for at in places)
            places = [at for at in places if x[at] == best][: None if ties == "all" else 1]
        for at in places:
            gx[at] += gy[lead + o] / divisor(mode, axes, inside, padded)
            dy[lead + o] += dx[at] / divisor(mode, axes, inside, padded)
    return gx, dy


def max_unpool(y, x, axes):
    result = np.zeros(x.shape)
    for lead in np.ndindex(x.shape[: -len(axes)]):
        for o, inside, _ in windows(axes):
            if inside:
                result[lead + inside[np.argmax([x[lead + at] for _, at in inside])][1]] = y[lead + o]
    return result


def conv_all(x, w, gy, axes, groups=1):
    """The convolution of `x` with `w`, and the gradients for both given `gy`."""
    y, gx, gw = np.zeros(gy.shape), np.zeros(x.shape), np.zeros(w.shape)
    for o, inside, _ in windows(axes):
        for (j, at), out, c in itertools.product(inside, range(w.shape[0]), range(w.shape[1])):
            channel = out // (w.shape[0] // groups) * w.shape[1] + c
            y[..., out, *o] += x[..., channel, *at] * w[out, c, *j]
            gx[..., channel, *at] += gy[..., out, *o] * w[out, c, *j]
            gw[out, c, *j] += np.sum(x[..., channel, *at] * gy[..., out, *o])
    return y, gx, gw


def conv_shape(x, w, axes):
    return (*x.shape[: -len(axes) - 1], w.shape[0], *[axis.m for axis in axes])


def conv(x, w, axes, groups=1):
    return conv_all(x, w, np.zeros(conv_shape(x, w, axes)), axes, groups)[0]


def fractional_max_pool(x, rows, cols, overlapping, gy=None):
    """The result, and the gradient for `x` given `gy`."""
    y, gx = np.zeros((*x.shape[:-2], len(rows) - 1, len(cols) - 1)), np.zeros(x.shape)
    for *lead, i, j in np.ndindex(y.shape):
        region = x[*lead, rows[i] : rows[i + 1] + overlapping, cols[j] : cols[j + 1] + overlapping]
        row, col = np.unravel_index(region.argmax(), region.shape)
        y[*lead, i, j] = region[row, col]
        gx[*lead, rows[i] + row, cols[j] + col] += 0 if gy is None else gy[*lead, i, j]
    return y, gx


def deformable_conv(x, w, offset, mask, axes, groups, blocks):
    y = np.zeros(conv_shape(x, w, axes))
    for (n, out, *o), (c, *j) in itertools.product(np.ndindex(y.shape), np.ndindex(w.shape[1:])):
        channel = out // (len(w) // groups) * w.shape[1] + c
        tap = (channel // (x.shape[1] // blocks) * w.shape[2] + j[0]) * w.shape[3] + j[1]
        at = [o[i] * a.s - a.low + j[i] * a.d + offset[n, 2 * tap + i, *o] for i, a in enumerate(axes)]
        rows, cols = (np.maximum(1 - abs(np.arange(a.n) - p), 0) for a, p in zip(axes, at))
        y[n, out, *o] += rows @ x[n, channel] @ cols * mask[n, tap, *o] * w[out, c, *j]
    return y


def images2neibs(x, window, step, mode):
    pad = [{"half": k // 2, "wrap_centered": k // 2, "full": k - 1}.get(mode, 0) for k in window]
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad)], "wrap" if mode == "wrap_centered" else "constant")
    starts = [range(0, n - k + 1, s) for n, k, s in zip(padded.shape[2:], window, step)]
    rows = [
        padded[n, c, i : i + window[0], j : j + window[1]]
        for n, c, i, j in itertools.product(range(x.shape[0]), range(x.shape[1]), *starts)
    ]
    return np.reshape(rows, (len(rows), math.prod(window)))


def bilinear_upsampling(x, ups, downs=(1, 1)):
    for axis, up, down in zip((2, 3), ups, downs):
        n = x.shape[axis]
        places = (np.arange(0, n * up, down) - (up - 1) // 2) / up
        x = np.apply_along_axis(functools.partial(np.interp, places, np.arange(n)), axis, x)
    return x
