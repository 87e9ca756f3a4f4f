"""Random programs on hard data: wide ranges, exact zeros, repeated indices, NaN and long sums.

Each element of a result is judged by itself, against the graph as written in float64. How far off it may be
is measured: the graph runs again with a random rounding error at each step.
"""

import numpy as np

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.compile import Mode
from graphc.graph.evaluate import Evaluator
from graphc.loops.body import Body, GraphOp
from graphc.ops.control.conditional import IfElse
from graphc.ops.elemwise.math import Cast
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.reductions.reduce import Argmax, Max, Min
from graphc.ops.windows.pooling.ops import MaxPoolGrad, Pool
from tests.fuzz import steps
from tests.fuzz.checks import REFERENCE, is_too_large, outcome
from tests.fuzz.programs import Program
from tests.fuzz.steps import BASE, FLOATS, Step, along, real

#: The runs with rounding errors, and how many times their greatest deviation a result may be off.
NOISY_RUNS, SLACK = 6, 64
_EXACT_ROWS = {"switch", "maximum", "minimum", "second", "identity", "neg", "abs", "sgn", "relu", "mask_nan"}


def quotient(p, x):
    x, y = real(x), real(p.partner())
    return p.pick([x * y / y, x / y * y, x / (abs(y) + 1), x - (x + y), 0 * x + y, x * 3 * 0.25, x**2])


def elementary(p, x):
    x = real(x)
    options = [T.sqrt(abs(x)), T.log(abs(x)), T.log(1 + abs(x)), T.exp(-abs(x)) - 1, T.log(1 + T.exp(x))]
    return p.pick([*options, T.tanh(x), 1 / (1 + T.exp(-x)), T.arctan(x), T.log(T.nnet.sigmoid(x))])


def masked(p, x):
    """A function behind a selection, and a selection behind arithmetic."""
    x, y = real(x), real(p.partner())
    kept = T.switch(x > 0, x, 0)
    return p.pick(
        [T.switch(x > 0, T.sqrt(x), y), T.switch(x > 0, T.log(x) * y, 0), kept * y, kept / kept.sum()]
    )


def statistic(p, x):
    x, axes = real(x), p.axes(x)
    shares = abs(x) / abs(x).sum(-1, keepdims=True)
    options = [x.mean(axes), abs(x).sum(axes), x.var(axes), T.cumsum(abs(x), p.axis(x)), shares.sum(-1)]
    return p.pick([*options, T.log(T.exp(x).sum(axes)), T.nnet.softmax(x)])


def product(p, x):
    inner = p.name_of(p.operands[0].extents[-1])
    x, other = real(x), p.source(real(x).dtype, [inner, *[p.pick([*BASE, 3])] * p.chance(0.6)])
    return T.dot(abs(x), abs(other)) if p.chance(0.5) else T.dot(x, other)


def convolve(p, x):
    x = real(x)
    channels = p.name_of(p.operands[0].extents[-3])
    return nn.conv(x, p.source(x.dtype, [p.pick([*BASE, 2]), channels, 3, 3]), pad=p.pick([0, 1]))


def lookup(p, x):
    """Few rows, each many times."""
    axis = p.axis(x)
    indices = p.source("int32", [p.pick(list(BASE))]) % T.minimum(
        T.maximum(x.shape[axis], 1), p.pick([1, 3, 99])
    )
    return real(x)[along(axis, indices)]


def descend(p, x):
    """A step of gradient descent, of which each repeated index has a small share."""
    x = real(x) + 0
    picked = lookup(p, x)
    return x - np.asarray(p.pick([1e-3, 0.5]), x.dtype) * graphc.grad(((picked - 1) ** 2).mean(), x)


def loop(p, x):
    """A scan over the first axis, whose constant gets a small gradient from each step."""
    p.axis(x)
    x, weight = real(x), p.source(real(x).dtype, [])
    rows = x[: p.pick([5, 5, 600])]
    if p.chance(0.5):
        return graphc.scan(lambda row: abs(row) * weight, [rows])[0]
    return graphc.scan(lambda row, state: state / 2 + row * weight, [rows], [x[0]])[0]


_MOVING = [steps.view, steps.gather, steps.reshape, steps.spread, lookup]
_ROUNDING = [steps.arithmetic, steps.add_up, steps.join, steps.scatter]
_ROUNDING += [quotient, elementary, statistic, product, convolve, descend, loop] * 2
_COMPARING = [masked, masked, steps.pool, steps.maximum_pool]
_STEPS = [Step(step, False, True, True) for step in _MOVING]
_STEPS += [Step(step, False, False, True) for step in _ROUNDING]
_STEPS += [Step(step, True, False, True) for step in _COMPARING]


class WideProgram(Program):
    """Its numbers are not exact, so only those that are merely moved reach a comparison."""

    STEPS = _STEPS

    def __init__(self, seed, left_out=frozenset()):
        # Powers of ten on each side of 1. One program in eight keeps to 1, where a long sum loses the most.
        self.decades = [0, 2, 6, 6, 9, 3, 0, 15][seed // 4 % 8]
        super().__init__(seed, left_out)

    def source(self, dtype, dimensions):
        is_number = dtype != "int32" or len(dimensions) != 1
        return super().source(FLOATS[self.seed % 2] if is_number else dtype, dimensions)

    def data(self, dtype, dimensions, extents, is_wild=False):
        shape = [extents.get(n, n) for n in dimensions]
        if dtype not in FLOATS:
            return self.rng.integers(-9, 9, shape).astype(dtype)
        data = self.rng.choice([-1, 1, 1], shape) * 10.0 ** self.rng.uniform(
            -self.decades, self.decades, shape
        )
        data = np.asarray(data * (self.rng.uniform(0.5, 1.5, shape) if self.decades else 0.1), dtype)
        # Zeros lie alone, and in a run as a background does.
        data[self.rng.random(shape) < self.pick([0, 0.2])] = 0
        data.flat[: data.size * self.pick([0, 0, 1, 2]) // 3] = 0
        return data

    def long_extents(self, limit):
        """Free extents of which one is as long as `limit` allows."""
        names = [name for shape in self.sources.values() for name in shape if name in BASE] or list(BASE)
        # The last sources are those that the steps have made, such as the indices of a lookup.
        extents, name = {name: self.pick([1, 2, 3, 4]) for name in BASE}, self.pick(names[-3:])
        while self.largest(grown := extents | {name: extents[name] * 2 + 1}) < limit:
            extents = grown
        return extents


class _Float64(Evaluator):
    """Computes in float64. With `rng`, each step gets errors as large as the rounding of its own dtype."""

    def __init__(self, inputs, outputs, rng, cancels):
        super().__init__(inputs, outputs)
        self.rng, self.cancels, self.twins = rng, cancels, {}

    def perform(self, node, operands):
        op, operands = node.op, [x.astype("float64") if x.dtype.kind == "f" else x for x in operands]
        if isinstance(op, GraphOp):
            return self._twin(node).compute(*operands)
        if isinstance(op, IfElse):
            return operands[1 : 1 + op.n_outs] if operands[0] else operands[1 + op.n_outs :]
        dtype = node.outputs[0].dtype
        if self.cancels and op == T.sgn and dtype in FLOATS:
            # A sum that has cancelled may have either sign.
            return [np.where((operands[0] == 0) & np.signbit(operands[0]), np.nan, np.sign(operands[0]))]
        if self.rng is None or dtype not in FLOATS or not _rounds(op):
            return _computed(node, operands)
        moved = _computed(node, [self._rounded(x, dtype, 0) if x.dtype.kind == "f" else x for x in operands])
        if self.cancels:
            # A sum that cancels may well come to exactly 0, which random errors never give. One draw of them
            # is often small, so it is magnified. What underflows comes to 0 too. The sign marks those zeros.
            tiny, pairs = np.finfo(dtype).smallest_subnormal, zip(moved, _computed(node, operands))
            moved = [
                np.where(np.maximum(SLACK * abs(y - exact), tiny) > abs(exact), -0.0, y) for y, exact in pairs
            ]
        return [self._rounded(y, dtype, np.finfo(dtype).smallest_subnormal) for y in moved]

    def _rounded(self, x, dtype, floor):
        # The reference has errors of its own, above all in long sums, so float64 is judged to fewer digits.
        relative = max(np.finfo(dtype).eps, 1e-13)
        moved = x + self.rng.uniform(-1, 1, x.shape) * (abs(x) * relative + floor * (x != 0))
        # A rule may give the true value where the written form overflows, or loses digits to an underflow.
        is_subnormal = (x != 0) & (abs(x) < np.finfo("float64").smallest_normal)
        moved = np.where(x == 0, x, moved)
        return np.where((abs(x) < np.finfo(dtype).max / 1e3) & ~is_subnormal, moved, np.nan)

    def _twin(self, node):
        if node not in self.twins:
            bodies = [Body(body.inputs, body.outputs) for body in node.op.bodies]
            for body in bodies:
                body.evaluate = _Float64(body.inputs, body.outputs, self.rng, self.cancels)
            self.twins[node] = node.op.with_bodies(*bodies)
        return self.twins[node]


def _computed(node, operands):
    is_float_cast = isinstance(node.op, Cast) and node.outputs[0].dtype in FLOATS
    found = operands[0] if is_float_cast else node.op.compute(*operands)
    return [
        np.asarray(value, "float64" if y.dtype in FLOATS else y.dtype)
        for y, value in zip(node.outputs, found if len(node.outputs) > 1 else [found])
    ]


def _rounds(op):
    if isinstance(op, Elemwise):
        return op.scalar_op.name not in _EXACT_ROWS
    compares = isinstance(op, Argmax | Max | Min | MaxPoolGrad) or (isinstance(op, Pool) and op.mode == "max")
    return not (op.keeps_float16 or compares)


def reference(program, data):
    """For each result: its value in float64, how far off it may be, and where that can be said."""
    results = [*program.outputs, *program.updates.values()]

    def run(rng, cancels=False):
        return _Float64(list(data), results, rng, cancels)(list(data.values()))

    noisy = [run(np.random.default_rng([program.seed, turn])) for turn in range(NOISY_RUNS)]
    noisy.append(run(np.random.default_rng(program.seed), cancels=True))
    for result, value, *others in zip(results, run(None), *noisy):
        deviation = np.max([abs(other.astype("float64") - value) for other in others], axis=0)
        if result.dtype in FLOATS:
            # Among many elements, some draw far less than one rounding error in every run.
            least = abs(value) * np.finfo(result.dtype).eps
            deviation = np.where(deviation > 0, np.maximum(deviation, least), deviation)
            # So large an error comes from terms that overflow, although their sum does not.
            limits = np.finfo(result.dtype)
            deviation = np.where(deviation < limits.max * limits.eps / SLACK, deviation, np.nan)
        yield value, SLACK * deviation, np.isfinite(deviation)


def check_wide(seed, left_out=frozenset(), emulate=True):
    """Compares rewritten code with float64, element by element. Returns the number of elements judged."""
    program, judged = WideProgram(seed, left_out), 0
    modes = [Mode("c", "fast_run"), *[Mode().including("gpuarray")] * (emulate and seed % 8 == 6)]
    with graphc.change_flags({"cuda.emulate": True}):
        plain, *functions = (
            graphc.function(program.inputs, program.outputs, mode, program.updates, on_unused_input="ignore")
            for mode in [REFERENCE, *modes]
        )
    runs = [BASE, {name: program.pick([4, 9, 17, 34]) for name in BASE}]
    runs += [program.long_extents(300_000)] * (program.decades == 0)
    for extents in (extents for extents in runs if program.largest(extents) < 300_000):
        data = {x: program.data(x.dtype, shape, extents) for x, shape in program.sources.items()}
        with np.errstate(all="ignore"):
            if is_too_large(program, data, 10**6) or not isinstance(outcome(program, plain, data), list):
                continue
            expected = list(reference(program, data))
            for function in functions if program.largest(extents) < 20_000 else functions[:1]:
                judged += _judge(outcome(program, function, data), expected, extents)
            if extents is BASE:
                _check_a_nan(program, plain, functions[0], data, expected)
    return judged


def _judge(found, expected, extents):
    assert isinstance(found, list), found
    count = 0
    for position, (result, (value, bound, is_known)) in enumerate(zip(found, expected, strict=True)):
        is_wrong = is_known & ~(abs(result - value.astype("float64")) <= bound)
        assert not is_wrong.any(), (
            f"Output {position} for {extents} has {result[is_wrong][:3]} "
            f"at {np.argwhere(is_wrong)[:3].tolist()}, not {value[is_wrong][:3]} "
            f"within {bound[is_wrong][:3]}."
        )
        count += is_known.sum()
    return count


def _check_a_nan(program, plain, function, data, expected):
    """One NaN in the data reaches the elements that it reaches in the graph as written, and no others."""
    x = program.pick([x for x in data if x.dtype in FLOATS])
    spoilt = data | {x: data[x].copy()}
    spoilt[x].flat[program.rng.integers(data[x].size)] = np.nan
    results = (
        outcome(program, function, spoilt),
        outcome(program, plain, spoilt),
        outcome(program, plain, data),
    )
    for position, (found, written, clean, (*_, is_known)) in enumerate(zip(*results, expected, strict=True)):
        if written.shape != clean.shape:  # The NaN has changed a length that depends on the data.
            continue
        is_judged = is_known & np.isfinite(clean)
        assert not (np.isnan(written) & ~np.isnan(found))[is_judged].any(), f"Output {position} hides a NaN."
        is_untouched = is_judged & (written == clean)
        assert not np.isnan(found)[is_untouched].any(), f"Output {position} spreads a NaN."
