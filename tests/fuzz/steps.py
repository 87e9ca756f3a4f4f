"""The steps by which a program grows. Each takes the program and a variable, and gives a new variable."""

from typing import NamedTuple

from graphc.tensor.nnet.neighbours import images2neibs

import graphc
import graphc.tensor as T
from graphc import nn, scalar, sparse
from graphc.ifelse import ifelse
from graphc.ops.control.checks import Assert
from graphc.tensor.signal.pool import pool_2d

FLOATS = ["float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
#: The free extents, and their values in the first probe.
BASE = {"a": 5, "b": 7, "c": 4, "d": 3}


def is_float(x):
    return x.dtype in FLOATS


def real(x):
    """A float of modest size."""
    return x if is_float(x) else T.cast(T.cast(x, "int16") % 7 - 3, graphc.config.floatX)


def whole(x):
    """An integer."""
    if is_float(x):
        return T.cast(T.switch(abs(x) < 1000, x * 4, 5), "int32")
    return T.cast(x, "int8") if x.dtype == "bool" else x


def alike(x, y):
    """Two numbers of one kind."""
    if is_float(x) or is_float(y):
        return real(x), real(y)
    x, y = whole(x), whole(y)
    return x, T.cast(y, x.dtype) if "uint64" in (x.dtype, y.dtype) else y


def along(axis, key):
    return (*[slice(None)] * axis, key)


def arithmetic(p, x):
    return p.pick([T.add, T.sub, T.mul, T.add])(*alike(x, p.partner()))


def integer_arithmetic(p, x):
    x, y = alike(whole(x), whole(p.partner()))
    return p.pick([x // (y | 1), x % (y | 1), x & y, x ^ y, x // 3, x % 4, ~x, x * x, x >> 2, x << (y & 3)])


def choice(p, x):
    x, y = alike(x, p.partner())
    options = [x < y, x >= y, T.eq(x, y), T.maximum(x, y), T.minimum(x, 1), T.switch(x > 0, y, x), abs(x)]
    return p.pick([*options, T.switch(p.partner(), x, y), (x > 0) & ~(y > 1), T.floor(real(x)), T.sgn(x)])


def smooth(p, x):
    x = real(x)
    bounded = T.tanh(x / 8)
    options = [bounded, T.exp(bounded), T.nnet.sigmoid(x), T.sqrt(x * x + 1), T.log(2 + bounded), x / 3]
    return p.pick([*options, T.sin(bounded), x / (2 + bounded)])


def normalise(p, x):
    x, axes = T.tanh(real(x) / 8), p.axes(x)
    return p.pick([x - x.mean(axes, keepdims=True), T.nnet.softmax(x), x.var(axes), (x + 2).norm(2, axes)])


def convert(p, x):
    dtype = p.pick([*FLOATS, *FLOATS, *INTEGERS, "bool"])
    return T.cast(real(x) if dtype in FLOATS else whole(x), dtype)


def view(p, x):
    order = [int(axis) for axis in p.rng.permutation(x.ndim)]
    order.insert(p.rng.integers(x.ndim + 1), "x")
    return x.dimshuffle(order if p.chance(0.3) else [axis for axis in order if axis != "x"])


def reshape(p, x):
    if p.chance(0.4):
        return x.reshape([x.shape[int(axis)] for axis in p.rng.permutation(x.ndim)])
    return x.flatten(p.axis(x) + 1) if p.chance(0.6) else x.reshape((x.size // x.shape[-1], x.shape[-1]))


def spread(p, x):
    if p.chance(0.4):
        return T.alloc(x, p.pick([2, 3]), *[x.shape[axis] for axis in range(x.ndim)])
    axis = p.axis(x)
    return T.repeat(x, p.pick([2, 3]), axis) if p.chance(0.6) else T.roll(x, p.pick([1, -2]), axis)


def add_up(p, x):
    return x.sum(p.axes(x), keepdims=p.chance(0.4))


def reduce(p, x):
    if p.chance(0.25):
        return T.argmax(x, p.axis(x))
    if p.chance(0.15):
        return (whole(x) | 1).prod(p.axes(x))
    return p.pick([T.max, T.min, T.max, T.any, T.all])(x, p.axes(x), keepdims=p.chance(0.4))


def join(p, x):
    axis = p.axis(x)
    x, y = alike(x, p.partner())
    parts = [x, (x + y)[along(axis, p.cut())], *[-x] * p.chance(0.3)]
    return T.stack([x, x * y], axis) if p.chance(0.25) else T.concatenate(parts, axis)


def gather(p, x):
    return x[p.key(x)]


def scatter(p, x):
    key = p.key(x)
    x, y = alike(x, p.partner())
    amount = T.cast(p.pick([(x + y)[key], x[::-1][key], T.fill(x, y)[key], T.constant(1)]), x.dtype)
    if p.chance(0.2):
        return p.pick([x.at[key].max, x.at[key].min])(amount)
    return p.pick([T.inc_subtensor, T.inc_subtensor, T.set_subtensor])(x[key], amount)


def count(p, x):
    axis = p.axis(x)
    position = T.arange(x.shape[axis]).dimshuffle([0 if i == axis else "x" for i in range(x.ndim)])
    pattern = p.pick([position, position // 2, position % 3, position**2 // 5, x.shape[axis] - position])
    return T.add(*alike(x, pattern))


def pool(p, x):
    window = p.pick([(2, 2), (3, 3), (2, 3), (1, 2)])
    stride, pad = p.pick([None, None, (1, 1), (2, 2), (2, 1)]), p.pick([(0, 0), (0, 0), (0, 1), (1, 1)])
    return pool_2d(
        real(x), window, pad != (0, 0) or p.chance(0.5), stride, pad, p.pick(["max", "max", "sum"])
    )


def product(p, x):
    if p.chance(0.3):
        return T.dot(x.T, x) if x.ndim == 2 else T.cumsum(whole(x), p.axis(x))
    inner = p.name_of(p.operands[0].extents[-1])
    other = p.source(x.dtype, [inner, *[p.pick([*BASE, 3])] * p.chance(0.8)])
    return T.dot(*alike(x, other))


def branch(p, x):
    x, y = alike(x, p.partner())
    first = T.cast(x + y, x.dtype)
    second = p.pick([x, first * first, *[x[p.key(x)]] * 2] if x.ndim else [x])
    if second.ndim != x.ndim:
        second = x
    sides = [T.unbroadcast(side, *range(x.ndim)) for side in (first, second)]
    return ifelse(p.source("int8", []) > 0, *sides[:: p.pick([1, -1])])


def loop(p, x):
    """A scan over the first axis, whose state is a row. Its values stay modest."""
    p.axis(x)
    x = real(x)
    kind, weight = p.rng.integers(4), T.cast(real(p.partner()).max(), x.dtype)

    def step(row, state):
        new = T.clip(state + row * weight, -4, 4)
        if kind == 1 and row.ndim:
            new = T.inc_subtensor(state[::2], (new - state)[::-1][::2])
        if kind == 2 and row.ndim:
            new = T.clip(T.round(new + row.sum(-1, keepdims=True)), -4, 4)
        results = [T.patternbroadcast(T.cast(new, x.dtype), state.broadcastable), (row * state).sum()]
        return (results, graphc.scan_module.until(results[1] > 3)) if kind == 3 else results

    rows = x[: p.pick([3, 40])]
    stacks, _ = graphc.scan(step, [rows], [x[0], None], go_backwards=p.chance(0.3))
    return p.pick([*stacks, stacks[0][-1]])


def unit(x):
    """A float between -1 and 1."""
    return T.tanh(real(x) / 8)


#: Each is smooth from 0.25 to 0.75.
FUNCTIONS = """exp2 expm1 log2 log10 log1p cos tan sinh cosh arcsin arccos arctan arcsinh arctanh deg2rad
    rad2deg inv sqr erf erfc erfcx erfinv erfcinv gamma gammaln psi tri_gamma i0 i1 j0 j1"""


def special(p, x):
    x = (unit(x) + 2) / 4
    if p.chance(0.55):
        return getattr(T, p.pick(FUNCTIONS.split()))(x)
    y = (unit(p.partner()) + 2) / 4
    return p.choose(
        lambda: x**y,
        lambda: x ** p.pick([-2, -1, 0, 0.5, 1, 2, 3]),
        lambda: T.arctan2(x, y),
        lambda: T.arccosh(x + 1),
        lambda: T.nnet.relu(x - 1, y),
        lambda: p.pick([T.gammainc, T.gammaincc, T.gammal, T.gammau, T.iv, T.jv])(1.5, x),
        lambda: T.chi2sf(x, 3),
        lambda: T.polygamma(2, x),
        lambda: T.xlogx.xlogy0(x, y),
        lambda: T.xlogx.xlogx(x),
        lambda: p.pick([T.nnet.softplus, T.nnet.softsign, T.nnet.elu, T.nnet.selu])(x - 1),
    )


def unstable(p, x):
    """The forms that rewrites and differentiation look for."""
    x, y = unit(x), unit(p.partner())
    sigmoid = T.nnet.sigmoid(x)
    return p.choose(
        lambda: T.log(1 + T.exp(x)),
        lambda: T.log(sigmoid),
        lambda: T.log(1 - sigmoid),
        lambda: 1 / (1 + T.exp(-x)),
        lambda: T.exp(x) - 1,
        lambda: T.log(T.exp(x) + T.exp(y)),
        lambda: T.log(1 - T.exp(x - 2)),
        lambda: T.log(T.nnet.softmax(x)),
        lambda: T.log(T.exp(x).sum(p.axes(x), keepdims=True) + 0),
        lambda: T.exp(x) / T.exp(x).sum(-1, keepdims=True),
        lambda: T.nnet.binary_crossentropy(sigmoid, y),
        lambda: T.log(T.exp(x)),
        lambda: (x + 2) * y / (x + 2),
        lambda: T.neg(-x) * 1 + 0 * y,
        lambda: x - (x + y),
        lambda: T.exp(x) * T.nnet.sigmoid(-x),
        lambda: T.nnet.logsoftmax(x) * T.nnet.softmax(x),
    )


def rounding(p, x):
    x = real(x)
    options = [
        T.ceil(x),
        T.trunc(x),
        T.round(x),
        T.round_half_away_from_zero(x),
        T.nnet.relu(x),
        T.clip(x, -1, 1),
    ]
    return p.pick(
        [*options, x // 0.75, x % -1.5, T.isnan(x), T.isinf(x), T.cast(x, "float16").astype(x.dtype)]
    )


def running(p, x):
    axis = p.axis(x)
    factors = 1 + unit(x) / (8 + x.shape[axis]).astype(real(x).dtype)
    return p.pick(
        [T.cumsum(unit(x), axis), T.cumprod(factors, axis), factors.prod(axis), T.diff(real(x), 1, axis)]
    )


def order(p, x):
    axis = p.axis(x)
    return p.choose(
        lambda: T.sort(x, axis),
        lambda: T.argsort(x, axis),
        lambda: T.topk(x, p.pick([1, 2, -2]), axis),
        lambda: T.argmin(x, axis),
        lambda: T.take_along_axis(x, T.argsort(x, axis), axis),
        lambda: T.searchsorted(T.sort(x.flatten()), x, p.pick(["left", "right"])),
    )


def select(p, x):
    """Steps whose extents depend on the data."""
    return p.choose(
        lambda: x[x > 0],
        lambda: T.set_subtensor(x[x > 0], 1),
        lambda: T.nonzero(x)[p.axis(x)],
        lambda: T.unique(whole(x)),
        lambda: T.bincount(whole(x).flatten().astype("int64") & 7),
        lambda: T.unique(whole(x), axis=0),
    )


def arrange(p, x):
    axis = p.axis(x)
    return p.choose(
        lambda: T.pad(x, p.pick([1, (0, 2)]), p.pick(["constant", "edge", "reflect", "wrap"])),
        lambda: T.tile(x, [p.pick([1, 2]) for _ in range(x.ndim)]),
        lambda: T.flip(x, axis),
        lambda: T.diagonal(x, p.pick([0, 1, -1]), 0, x.ndim - 1),
        lambda: T.diag(x),
        lambda: T.tril(x, p.pick([0, 1])),
        lambda: T.split(x, [1, x.shape[axis] - 1], 2, axis)[p.pick([0, 1])],
        lambda: T.broadcast_to(x.sum(axis, keepdims=True), x.shape),
        lambda: T.specify_shape(x, x.shape),
        lambda: Assert()(x, x.shape[axis] >= 0),
        lambda: images2neibs(x, (2, 2), (1, 2)),
        lambda: nn.unpool(x, (2, p.pick([1, 3]))),
    )


def control(p, x):
    x, gradient = real(x), graphc.gradient
    return p.pick([gradient.zero_grad(x), gradient.grad_scale(x, 2), x + gradient.disconnected_grad(x)])


def contract(p, x):
    x = unit(x)
    return p.choose(
        lambda: x @ x.swapaxes(-1, -2),
        lambda: T.tensordot(x, x[::-1], [[0], [0]]),
        lambda: T.outer(x[:3], x[::2]),
        lambda: T.einsum("...i,...i->...", x, x * x),
        lambda: T.batched_dot(x, x.dimshuffle(0, 2, 1)),
        lambda: sparse.dot(sparse.csr_from_dense(x), x.T),
    )


def convolve(p, x):
    x, rank = unit(x), p.pick([1, 2, 2, 3])
    channels = p.name_of(p.operands[0].extents[-rank - 1])
    taps = [p.pick([1, 2, 3]) for _ in range(rank)]
    settings = {"stride": p.pick([1, 1, 2]), "pad": p.pick([0, 1, 2]), "dilation": p.pick([1, 1, 2])}
    outputs = p.pick([*BASE, 2])
    if p.chance(0.3):
        return nn.conv_transpose(x, unit(p.source(x.dtype, [channels, outputs, *taps])), **settings)
    return nn.conv(x, unit(p.source(x.dtype, [outputs, channels, *taps])), **settings)


def window_settings(p):
    rank = p.pick([1, 2, 2, 3])
    window = [p.pick([1, 2, 3]) for _ in range(rank)]
    settings = {
        "stride": p.pick([None, 1, 2, 3]),
        "pad": p.pick([0, 0, 1, "same"]),
        "ceil_mode": p.chance(0.3),
    }
    return window, settings | {"dilation": p.pick([1, 1, 2]), "channel_last": p.chance(0.3)}


def maximum_pool(p, x):
    x, (window, settings) = real(x), window_settings(p)
    y = nn.pool(x, window, **settings, ties=p.pick(["first", "all"]))
    return nn.max_unpool(y, x, window, **settings) if p.chance(0.3) else y


def layer(p, x):
    x, (window, settings) = unit(x), window_settings(p)
    return p.choose(
        lambda: nn.pool(x, window, mode=p.pick(["sum", "average_inc_pad", "average_exc_pad"]), **settings),
        lambda: nn.resize(
            x, scale=[p.pick([2, 1.5])] * len(window), mode=p.pick(["linear", "nearest"]), half_pixel=True
        ),
        lambda: nn.lrn(x, 3, alpha=0.5),
        lambda: nn.batch_norm(x, eps=0.25),
        lambda: T.logsumexp(x, p.axes(x)),
        lambda: (x + 2).norm(p.pick([3, 1.5]), p.axes(x)),
        lambda: T.fft.irfft(T.fft.rfft(x) * 2),
    )


def linear_algebra(p, x):
    x = unit(x.flatten(2))[:4]
    matrix = x @ x.T / (1 + x.shape[1]).astype(x.dtype) + T.diag(T.arange(x.shape[0]).astype(x.dtype) + 1)
    return p.choose(
        lambda: T.slinalg.solve(matrix, x),
        lambda: T.slinalg.cholesky(matrix),
        lambda: T.nlinalg.det(matrix),
        lambda: graphc.grad(T.nlinalg.det(matrix), matrix),
        lambda: T.nlinalg.matrix_inverse(matrix),
        lambda: T.nlinalg.slogdet(matrix)[1],
        lambda: T.nlinalg.pinv(matrix),
        lambda: T.nlinalg.eigh(matrix)[0],
        lambda: T.nlinalg.svd(matrix, compute_uv=False),
        lambda: T.nlinalg.qr(matrix)[1] ** 2,
        lambda: T.slinalg.expm(matrix / 4),
    )


def draw(p, x):
    streams, x = p.streams(), real(x)
    noise = p.pick([streams.uniform, streams.normal])(x.shape, ndim=x.ndim, dtype=x.dtype)
    return x * noise if p.chance(0.7) else x * streams.binomial(x.shape, 3, 0.5, ndim=x.ndim, dtype=x.dtype)


def recur(p, x):
    """A smooth scan over the first axis: linear or not, with taps, or inside an OpFromGraph."""
    p.axis(x)
    x, kind = unit(x)[:9], p.rng.integers(4)
    if kind == 0:
        inner = x.type()
        return graphc.OpFromGraph([inner], [T.sin(inner) * inner.sum(0)])(x)
    if kind == 1:
        start = {"initial": T.stack([x[0], x[-1]]), "taps": [-2, -1]}
        return graphc.scan(lambda row, older, old: T.tanh(older * row + old), [x], [start])[0]
    step = (lambda row, h: h * row + x[-1]) if kind == 2 else (lambda row, h: T.tanh(h * x.mean() + row))
    states = graphc.scan(step, [x], [x[0]], go_backwards=p.chance(0.3))[0]
    return p.pick([states, states[-1], states.sum(0)])


def slope(p, x):
    """A gradient as a step, so that the program's own gradient is of the second order."""
    x = real(x) + 0
    y = p.choose(
        lambda: nn.pool(x, (2, 3), (1, 2), 1), lambda: images2neibs(x, (2, 2), (1, 2)), lambda: x.max(-1)
    )
    return graphc.grad((y * y).sum(), x)


def regions(p, x):
    x = real(x)
    return p.choose(
        lambda: nn.fractional_max_pool(x, ratio=(1.5, 1), seed=p.streams())[0],
        lambda: p.streams().multinomial(n=5, pvals=T.ones((x.shape[0], 4)) / 4),
    )


def deform(p, x):
    x = unit(x)
    filters = unit(p.source(x.dtype, [2, p.name_of(p.operands[0].extents[1]), 1, 1]))
    offsets = T.concatenate([x[:, :1] / 4 + 0.5, x[:, -1:] / 4 - 0.5], 1)
    return nn.deformable_conv(x, filters, offsets)


class Cube(scalar.UnaryScalarOp):
    def impl(self, x):
        return x**3

    def grad(self, inputs, output_gradients):
        return [output_gradients[0] * 3 * inputs[0] ** 2]


def call_back(p, x):
    return T.Elemwise(Cube(scalar.upgrade_to_float))(unit(x[:20, :20] if x.ndim == 2 else x[:20]))


class Step(NamedTuple):
    build: object
    #: Whether its operands must be exact, and whether its result then is.
    needs_exact: bool
    keeps_exact: bool
    #: Whether a finite difference agrees with its gradient. That of a maximum does not at a tie.
    is_smooth: bool


STEPS = [
    *[Step(step, False, True, True) for step in (arithmetic, view, add_up, gather) * 2],
    *[Step(step, False, True, True) for step in (reshape, spread, join, scatter, count, arrange)],
    *[
        Step(step, True, True, False)
        for step in (integer_arithmetic, choice, choice, convert, reduce, reduce)
    ],
    *[Step(step, True, True, False) for step in (pool, maximum_pool, rounding, order, select, loop, product)],
    *[Step(step, True, True, False) for step in (slope, regions)],
    Step(branch, True, True, True),
    *[Step(step, False, False, True) for step in (smooth, normalise, special, unstable, running, contract)],
    *[Step(step, False, False, True) for step in (convolve, layer, linear_algebra, recur, deform, call_back)],
    *[Step(step, False, False, False) for step in (control, draw)],
]
