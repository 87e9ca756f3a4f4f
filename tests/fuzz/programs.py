"""Random programs.

Each variable is evaluated on a few small probes as it is made. That shows which extents agree and how sizes
grow, so the generator needs no shape rules of its own. Floats start as multiples of 1/4, on which most
arithmetic is exact. Only such values reach a comparison, so rounding never flips one.
"""

import contextlib
import functools
import math
from dataclasses import dataclass

import numpy as np

import graphc
import graphc.tensor as T
from graphc.graph.evaluate import perform
from graphc.graph.traversal import toposort
from tests.fuzz.steps import BASE, FLOATS, INTEGERS, STEPS, along, arithmetic, is_float, scatter, whole

#: Each probe after the first doubles one extent.
PROBES = [BASE, *[BASE | {name: 2 * extent} for name, extent in BASE.items()]]
STATIC = [1, 1, 2, 3, 8, 17]
REFUSALS = (ValueError, IndexError, ZeroDivisionError, np.linalg.LinAlgError)


@dataclass
class Value:
    variable: T.TensorVariable
    probes: list
    is_exact: bool = True

    @property
    def extents(self):
        """For each axis, its extent in each probe."""
        return list(zip(*[probe.shape for probe in self.probes]))

    @functools.cached_property
    def growth(self):
        """Its size in the first probe, and the power of each free extent with which that grows."""
        first, *others = [math.prod(max(n, 1) for n in probe.shape) for probe in self.probes]
        return first, [max(round(math.log2(other / first)), 0) for other in others]

    def size(self, extents):
        """About its number of elements for these free extents."""
        first, powers = self.growth
        return first * math.prod(max(extents[n] / BASE[n], 0.3) ** p for n, p in zip(BASE, powers))


def dtypes_behind(variable):
    return {y.dtype for node in toposort([variable]) for y in node.outputs if hasattr(y, "dtype")}


class Program:
    """`inputs`, `outputs` and `updates`, all decided by a seed. Some of its `turns` may be `left_out`.

    Each fourth program is smooth and in float64, so that finite differences can judge its gradient.
    """

    STEPS = STEPS

    def __init__(self, seed, left_out=frozenset()):
        self.seed, self.rng, self.is_smooth = seed, np.random.default_rng(seed), seed % 4 == 1
        with graphc.change_flags(floatX="float32" if seed % 2 == 0 else "float64"):
            self.build(left_out)

    def build(self, left_out):
        seed = self.seed
        self.values, self.sources, self.updates, self.states = [], {}, {}, {}
        self.has_float32 = False
        self.source(self.pick(FLOATS), self.dimensions())
        self.source(self.pick([*FLOATS, *INTEGERS, "bool"]), self.dimensions())
        self.turns = [
            *range(self.pick([1, 2, 2, 2, 3, 3, 3, 4, 5, 7, 12])),
            "other outputs",
            "gradients and updates",
        ]
        for turn in sorted(set(self.turns[:-2]) - left_out):
            self.rng = np.random.default_rng([seed, turn])
            self.grow()
        self.rng = np.random.default_rng([seed, 100])
        made = [value.variable for value in self.values if value.variable not in self.sources]
        used = {x for node in toposort(made) for x in node.inputs}
        self.results = [x for x in made if x not in used or self.chance(0.15)][-5:]
        self.results = self.results[-1:] if "other outputs" in left_out else self.results
        self.outputs = list(self.results)
        if "gradients and updates" not in left_out:
            self.add_gradients_and_updates()
        self.inputs = [x for x in self.sources if not hasattr(x, "container")]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def choose(self, *builders):
        return self.pick(builders)()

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
        dtype = "float64" if self.is_smooth and dtype == "float32" else dtype
        probes = [self.data(dtype, dimensions, extents) for extents in PROBES]
        is_shared = self.chance(0.3)
        variable = graphc.shared(probes[0], shape=shape) if is_shared else T.TensorType(dtype, shape=shape)()
        self.sources[variable] = dimensions
        self.values.append(Value(variable, probes))
        return variable

    def grow(self):
        """Adds one variable. A step that does not suit its operand is drawn again."""
        for _ in range(50):
            step, needs_exact, keeps_exact, _ = self.pick(
                [s for s in self.STEPS if s.is_smooth or not self.is_smooth]
            )
            self.operands = [self.pick(self.values[-2:] if self.chance(0.7) else self.values)]
            if needs_exact and not self.operands[0].is_exact:
                continue
            with contextlib.suppress(*REFUSALS, TypeError):
                result = step(self, self.operands[0].variable)
                is_exact = all(operand.is_exact for operand in self.operands)
                if result.owner is None or result.ndim > 5 or (needs_exact and not is_exact):
                    continue
                if result.dtype != "float16" and (probes := self.probe(result))[0].size < 4000:
                    self.values.append(Value(result, probes, is_exact and keeps_exact))
                    self.has_float32 |= not self.values[-1].is_exact and "float32" in dtypes_behind(result)
                    return

    def probe(self, variable):
        known = {value.variable: value.probes for value in self.values}
        for node in toposort([variable], known):
            for root in set(node.inputs) - known.keys():
                known[root] = [root.data if isinstance(root, graphc.Constant) else root.get_value()] * len(
                    PROBES
                )
                self.states |= {} if isinstance(root, graphc.Constant) else {root: root.get_value()}
            results = [perform(node, [known[x][k] for x in node.inputs]) for k in range(len(PROBES))]
            known.update(zip(node.outputs, map(list, zip(*results))))
        return known[variable]

    def streams(self):
        return T.shared_randomstreams.RandomStreams(int(self.rng.integers(1, 1000)))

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
                    if not is_float(source) and not all(operand.is_exact for operand in self.operands):
                        continue
                    new = T.cast(new if is_float(source) else whole(new), source.dtype)
                    new = T.patternbroadcast(new, source.broadcastable)
                    self.probe(new)
                    self.updates[source] = T.specify_shape(new, source.shape) if self.chance(0.1) else new
            elif has_gradient:
                self.outputs.append(gradient)

    def shapes(self, large):
        """Free extents for some runs: the usual, tiny or empty ones, odd ones, and up to `large` elements."""
        choices = [
            self.pick([[1], [0, 2, 3], [0, 1, 5], [1, 2, 3]]),
            self.pick([[2, 8, 16], [1, 7, 9, 33], [3, 4, 17, 65]]),
        ]
        runs = [BASE, BASE, *[{name: self.pick(options) for name in BASE} for options in choices]]
        yield from (extents for extents in runs if self.largest(extents) < 20_000)
        for limit in (large // 10, large) if large else ():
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
