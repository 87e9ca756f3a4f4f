"""Random programs, and the check that C gives what NumPy gives for the graph as it was built.

Each variable is evaluated on a few small probes as it is made. That shows which extents agree and how sizes
grow, so the generator needs no shape rules of its own. Floats start as multiples of 1/4, on which most
arithmetic is exact. Only such values reach a comparison, so rounding never flips one.
"""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

import graphc
import graphc.tensor as T
from graphc.compile import Mode
from graphc.graph.evaluate import Evaluator
from graphc.ifelse import ifelse
from graphc.tensor.signal.pool import pool_2d

FLOATS = ["float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
#: The free extents. The first probe has these values, and each further probe doubles one.
BASE = {"a": 5, "b": 7, "c": 4, "d": 3}
PROBES = [BASE, *[BASE | {name: 2 * extent} for name, extent in BASE.items()]]
STATIC = [1, 1, 2, 3, 8, 17]
REFUSALS = (ValueError, IndexError, ZeroDivisionError)


@dataclass
class Value:
    variable: T.TensorVariable
    probes: list
    is_exact: bool = True

    @property
    def extents(self):
        """For each axis, its extent in each probe."""
        return list(zip(*[probe.shape for probe in self.probes]))

    def size(self, extents):
        """About its number of elements for these free extents."""
        first, *others = [np.maximum(probe.shape, 1).prod() for probe in self.probes]
        powers = np.round(np.log2(np.array(others) / first)).clip(0)
        return first * np.prod([max(extents[n] / BASE[n], 0.3) ** p for n, p in zip(BASE, powers)])


def is_float(x):
    return x.dtype in FLOATS


def real(x):
    """A float of modest size."""
    return x if is_float(x) else T.cast(T.cast(x, "int16") % 7 - 3, "float32")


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


class Program:
    """`inputs`, `outputs` and `updates`, all decided by a seed."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.values, self.sources, self.updates = [], {}, {}
        self.has_float32 = False
        self.source(self.pick(FLOATS), self.dimensions())
        self.source(self.pick([*FLOATS, *INTEGERS, "bool"]), self.dimensions())
        for _ in range(self.rng.integers(3, 14)):
            self.grow()
        made = [value.variable for value in self.values if value.variable not in self.sources]
        used = {x for variable in made for x in variable.owner.inputs}
        self.outputs = [x for x in made if x not in used or self.chance(0.15)][-5:]
        self.add_gradients_and_updates()
        self.inputs = [x for x in self.sources if not hasattr(x, "container")]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def dimensions(self):
        rank = self.pick([0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5])
        free = [str(name) for name in self.rng.permutation(list(BASE))]
        return [free.pop() if free and self.chance(0.75) else self.pick(STATIC) for _ in range(rank)]

    def data(self, dtype, dimensions, extents, is_wild=False):
        shape = [extents.get(n, n) for n in dimensions]
        data = self.rng.integers(-8, 9, shape)
        if dtype == "bool":
            return np.asarray(data > 0)
        if dtype in FLOATS:
            # Beside an infinity, rounding decides between NaN and infinity.
            infinities = [np.inf, -np.inf] * all(value.is_exact for value in self.values)
            data, extremes = np.asarray(data / 4, dtype), [np.nan, *infinities]
        else:
            data, extremes = np.asarray(data).astype(dtype), [np.iinfo(dtype).min, np.iinfo(dtype).max]
        if data.size and (is_wild or dtype not in FLOATS):
            data.flat[self.rng.integers(data.size, size=3)] = self.rng.choice(np.array(extremes, dtype), 3)
        return data

    def source(self, dtype, dimensions):
        """A new argument or shared variable."""
        shape = [None if n in BASE else n for n in dimensions]
        probes = [self.data(dtype, dimensions, extents) for extents in PROBES]
        is_shared = self.chance(0.3)
        variable = graphc.shared(probes[0], shape=shape) if is_shared else T.TensorType(dtype, shape=shape)()
        self.sources[variable] = dimensions
        self.values.append(Value(variable, probes))
        return variable

    def grow(self):
        """Adds one variable. A step that does not suit its operand is drawn again."""
        for _ in range(50):
            step, needs_exact, keeps_exact = self.pick(STEPS)
            self.operands = [self.pick(self.values[-2:] if self.chance(0.7) else self.values)]
            with contextlib.suppress(*REFUSALS, TypeError):
                result = step(self, self.operands[0].variable)
                is_exact = all(operand.is_exact for operand in self.operands)
                if result.owner is None or result.ndim > 5 or (needs_exact and not is_exact):
                    continue
                if (probes := self.probe(result))[0].size < 20_000:
                    self.values.append(Value(result, probes, is_exact and keeps_exact))
                    self.has_float32 |= not self.values[-1].is_exact and result.dtype == "float32"
                    return

    def probe(self, variable):
        known = {value.variable: value.probes for value in self.values}
        evaluate = Evaluator(list(known), [variable])
        return [evaluate(list(probes))[0] for probes in zip(*known.values())]

    def partner(self):
        """A variable that broadcasts to the step's first operand: an earlier one if one fits."""
        target = self.operands[0]
        for other in self.rng.permutation(self.values)[:4]:
            axes = {n: axis for axis, n in enumerate(other.extents) if set(n) != {1}}
            pattern = [axes.pop(n, "x") for n in target.extents]
            if not axes and (other is not target or self.chance(0.3)):
                with contextlib.suppress(ValueError):
                    fitted = other.variable.dimshuffle(pattern)
                    self.operands.append(other)
                    return fitted
        dimensions = [self.name_of(n) if self.chance(0.75) else 1 for n in target.extents]
        return self.source(self.pick([target.variable.dtype, *FLOATS, "int16", "bool"]), dimensions)

    def name_of(self, extents):
        names = [name for name in BASE if extents == tuple(probe[name] for probe in PROBES)]
        return names[0] if names else 1

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def axes(self, x):
        return [axis for axis in range(x.ndim) if self.chance(0.5)] or None

    def cut(self):
        bounds = [None, None, None, 0, 1, 2, -1, -3]
        return slice(self.pick(bounds), self.pick([None, None, -1, 5]), self.pick([1, 1, 1, 2, 3, -1, -2]))

    def key(self, x):
        """An index into `x`: slices and integers, an array with repeats, or something computed."""
        kind, axis = self.rng.integers(6), self.axis(x)
        if kind < 3:
            return tuple(self.cut() if self.chance(0.8) else self.pick([0, -1]) for _ in range(axis + 1))
        if kind == 3:
            count = (self.source("int8", [self.pick(list(BASE))]) > 0).sum()
            return along(axis, self.pick([slice(count), slice(count, None)]))
        indices = self.source(self.pick(INTEGERS[:4]), [self.pick([*BASE, 2])])
        return along(axis, indices % T.maximum(2 * x.shape[axis], 1) - x.shape[axis])

    def add_gradients_and_updates(self):
        floats = [value.variable for value in self.values if is_float(value.variable)]
        cost = (floats[-1] * floats[-1]).sum() + sum(self.pick(floats).sum() for _ in range(2))
        for source in list(self.sources):
            has_gradient = is_float(source) and self.chance(0.5)
            gradient = graphc.grad(cost, source, disconnected_inputs="ignore") if has_gradient else None
            if hasattr(source, "container"):
                self.operands = [next(value for value in self.values if value.variable is source)]
                with contextlib.suppress(*REFUSALS, TypeError):
                    step = self.pick([scatter, scatter, arithmetic])
                    new = source - gradient if has_gradient else step(self, source)
                    new = T.cast(new if is_float(source) else whole(new), source.dtype)
                    new = T.patternbroadcast(new, source.broadcastable)
                    self.probe(new)
                    self.updates[source] = T.specify_shape(new, source.shape) if self.chance(0.1) else new
            elif has_gradient:
                self.outputs.append(gradient)

    def shapes(self, large):
        """Free extents for many runs: small, odd, empty, and then sizes of up to `large` elements."""
        choices = [[1], [0, 2, 3], [0, 1, 5], [1, 2, 3], [2, 8, 16], [1, 7, 9, 33], [3, 4, 17, 65]]
        runs = [BASE, *[{name: self.pick(options) for name in BASE} for options in choices]]
        yield from (extents for extents in runs if self.largest(extents) < large)
        for limit in (large // 30, large // 5, large):
            extents, growing = (
                {name: self.pick([1, 2, 3, 5]) for name in BASE},
                self.rng.choice(list(BASE), 3),
            )
            for name in self.rng.choice(growing, 60):
                grown = extents | {name: extents[name] * 3 // 2 + 1}
                extents = grown if self.largest(grown) < limit else extents
            yield extents

    def largest(self, extents):
        # A slice's bounds can hide from the probes that it grows, so the extents' own product counts too.
        return max(math.prod(extents.values()) / 3, *[value.size(extents) for value in self.values])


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
    return p.pick([x - x.mean(axes, keepdims=True), T.nnet.softmax(x), x.var(axes)])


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


#: Each step, whether it needs exact operands, and whether it keeps them exact.
STEPS = [
    *[(step, False, True) for step in (arithmetic, view, add_up, gather) * 2],
    *[(step, False, True) for step in (reshape, spread, join, scatter, count)],
    *[(step, True, True) for step in (integer_arithmetic, choice, choice, convert, reduce, reduce)],
    *[(step, True, True) for step in (pool, pool, product, branch, loop)],
    *[(step, False, False) for step in (smooth, normalise)],
]


def outcome(program, function, data):
    """The results and then the updated values, or the error."""
    for variable in program.sources.keys() - set(program.inputs):
        variable.set_value(data[variable])
    try:
        results = function(*[data[x] for x in program.inputs])
    except REFUSALS as error:
        for variable in program.updates:
            np.testing.assert_array_equal(variable.get_value(), data[variable])
        return error
    return [*results, *[variable.get_value() for variable in program.updates]]


def assert_agree(found, expected, has_float32, label):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    if found.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, label)
        return
    tolerance = 1e-4 if has_float32 or found.dtype == "float32" else 1e-9
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(found, expected, 0, tolerance * scale, err_msg=label)


def check(seed, large=1_000_000):
    """Compares one program on many shapes. Returns the number of runs whose results were compared."""
    program, compared = Program(seed), 0
    reference, plain, rewritten = (
        graphc.function(program.inputs, program.outputs, mode, program.updates, on_unused_input="ignore")
        for mode in (Mode("py", None), Mode("c", None), Mode("c", "fast_run"))
    )
    for run, extents in enumerate(program.shapes(large)):
        is_wild = run in (4, 6)
        data = {x: program.data(x.dtype, shape, extents, is_wild) for x, shape in program.sources.items()}
        before = {x: value.copy() for x, value in data.items()}
        expected = outcome(program, reference, data)
        for name, function in {"plain": plain, "rewritten": rewritten}.items():
            found, label = outcome(program, function, data), f"seed {seed}, {name}, {extents}"
            # Rewriting may drop what fails, or what makes a NaN, as in 0 * x.
            if function is rewritten and (is_wild or isinstance(expected, Exception)):
                continue
            assert isinstance(found, list) == isinstance(expected, list), (label, found, expected)
            if isinstance(expected, list):
                compared += 1
                for position, pair in enumerate(zip(found, expected, strict=True)):
                    assert_agree(*pair, program.has_float32, f"{label}, output {position}")
        for x, value in data.items():
            np.testing.assert_array_equal(value, before[x], "An argument was changed.")
    return compared
