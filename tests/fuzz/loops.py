"""Random loops under small memory budgets, against the same steps written out in Python."""

import random

import numpy as np

import graphc
import graphc.tensor as T
from graphc.compile import Mode
from tests.fuzz.checks import REFERENCE

#: Each takes a row, its position, the state, and the loop's constants. The state is a matrix.
STEPS = [
    lambda x, i, h, w, v, s: T.tanh(x + h @ w),
    lambda x, i, h, w, v, s: T.tanh(x @ w + h @ (w * s).T + v),
    lambda x, i, h, w, v, s: T.sin(h @ (w @ w.T)) * T.exp(v) + x,
    lambda x, i, h, w, v, s: T.tanh(w @ h.T).T + x * s,
    lambda x, i, h, w, v, s: T.logsumexp(h[:, :, None] + w, 1) / 4 - x,
    lambda x, i, h, w, v, s: T.switch(x > 0, T.sqrt(x) * T.exp(v), T.cos(h)),
    lambda x, i, h, w, v, s: T.tanh(h + w[i % w.shape[0]] * x),
    lambda x, i, h, w, v, s: T.set_subtensor(h[i % h.shape[0]], T.sin(s * x[0])),
    lambda x, i, h, w, v, s: T.set_subtensor(h[i % 2], T.tanh(h[(i + 1) % 2] * h[i % 2] + x[0] @ w)),
    lambda x, i, h, w, v, s: T.inc_subtensor(h[:, i % 3], T.sin(h @ v)),
    lambda x, i, h, w, v, s: T.inc_subtensor(
        T.set_subtensor(h[0, i % 3], s)[T.stack([i % 2, 1])], T.cos(h[:2])
    ),
    lambda x, i, h, w, v, s: T.tanh(x @ w),
    lambda x, i, h, w, v, s: T.sin(T.roll(h, 1, 0) * T.roll(h, -2, 1) + T.roll(x, i, 1)),
    lambda x, i, h, w, v, s: T.tanh(T.log1p(w * w) + h[0]).sum(0) * T.exp(s * x) / 8,
    lambda x, i, h, w, v, s: graphc.scan(lambda g: T.tanh(g @ w + x), outputs_info=h, n_steps=3)[0][-1],
]
#: Each takes a stack of at least three rows, and a symbolic 2.
READS = [
    lambda y, k: y,
    lambda y, k: y[-1],
    lambda y, k: y[-1, 1:] * y[-1, 0],
    lambda y, k: y[-2:],
    lambda y, k: y[-3] + y[0],
    lambda y, k: y[-k:],
    lambda y, k: y[1::3],
    lambda y, k: y[::-k],
    lambda y, k: y[1:] - y[:-1],
    lambda y, k: y[-12:-1],
    lambda y, k: (y * y).sum(0),
    lambda y, k: T.tanh(y).max((0, 1)),
    lambda y, k: T.tensordot(y, y, [[0, 1], [0, 1]]),
]


class LoopProgram:
    """A loop, some reads of its outputs, and their derivatives."""

    def __init__(self, seed, left_out=frozenset()):
        choose = random.Random(seed)
        self.steps, self.reads = choose.choices(STEPS, k=choose.choice([1, 1, 2])), choose.choices(READS, k=2)
        self.count, self.order = choose.choice([3, 4, 7, 13]), choose.choice([0, 1, 1, 1, 2])
        self.limit = choose.choice([None, None, None, "reached", "unreached"])
        self.truncate, self.backwards = choose.choice([-1, -1, -1, 2]), choose.random() < 0.2
        self.megabytes = choose.choice([0, 0.002, 0.01, 128])
        batch, width = choose.choice([(2, 3), (3, 7), (5, 20)])
        shapes = [(self.count, batch, width), (batch, width), (width, width), (width,), ()]
        is_static, rng = choose.random() < 0.3, np.random.default_rng(seed)
        self.inputs = [T.tensor("float64", shape=s if is_static else [None] * len(s)) for s in shapes]
        self.values = [rng.normal(size=shape) / 3 for shape in shapes]
        self.k, self.turns, self.updates = T.lscalar("k"), [], {}
        self.outputs = self._results(self._scanned())

    def _step(self, x, i, h):
        for step in self.steps:
            h = h.type.filter_variable(step(x, i, h, *self.inputs[2:]))
        return [h, h * x]

    def _taken(self):
        return 3 if self.limit == "reached" else self.count

    def _scanned(self):
        def step(x, i, h, done):
            results = [*self._step(x, i, h), done + 1]
            last = self._taken() if self.limit == "reached" else 99
            return (results, graphc.until(done + 1 >= last)) if self.limit else results

        rows, first = self.inputs[:2]
        sequences, starts = [rows, T.arange(rows.shape[0])], [first, None, np.int64(0)]
        options = {"truncate_gradient": self.truncate, "go_backwards": self.backwards}
        return graphc.scan(step, sequences, starts, **options)[0][:2]

    def written_out(self):
        """The same results, without `scan`."""
        (rows, h), made = self.inputs[:2], []
        positions = range(self.count)[:: -1 if self.backwards else 1][: self._taken()]
        for done, i in enumerate(positions, 1):
            results = self._step(rows[i], T.as_tensor(np.int64(i)), h)
            is_cut = 0 <= self.truncate <= len(positions) - done
            made.append([graphc.gradient.zero_grad(y) if is_cut else y for y in results])
            h = made[-1][0]
        return self._results([T.stack(stack) for stack in zip(*made)])

    def _results(self, stacks):
        results = [read(stack, self.k) for read, stack in zip(self.reads, stacks)][: 1 + self.count % 2]
        # A truncated gradient is not the derivative of anything, so it has no second one.
        for _ in range(self.order if self.truncate < 0 else min(self.order, 1)):
            cost = sum(T.sin(y).sum() for y in results)
            results = [cost, *graphc.grad(cost, self.inputs, disconnected_inputs="ignore")]
        return results


def check_loop(seed, left_out=frozenset(), emulate=True):
    """Returns the number of elements compared."""
    program = LoopProgram(seed)

    def run(outputs, mode):
        function = graphc.function([*program.inputs, program.k], outputs, mode, on_unused_input="ignore")
        return function(*program.values, 2)

    modes = [Mode("c", "fast_run"), *[Mode().including("gpuarray")] * (emulate and seed % 8 == 0)]
    with (
        np.errstate(all="ignore"),
        graphc.change_flags({"cuda.emulate": True}, loop_megabytes=program.megabytes),
    ):
        expected = run(program.written_out(), REFERENCE)
        for mode in modes:
            for found, wanted in zip(run(program.outputs, mode), expected, strict=True):
                assert np.isfinite(wanted).all()
                np.testing.assert_allclose(found, wanted, 0, 1e-9 * abs(wanted).max(initial=1), strict=True)
    return sum(wanted.size for wanted in expected)
