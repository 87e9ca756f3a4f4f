"""Random work on short rows and small matrices. Specialised and batched programs must equal generic ones."""

import random
from unittest import mock

import numpy as np

import graphc
import graphc.tensor as T
from graphc.func import vmap
from graphc.planner import pipeline
from graphc.tensor import nlinalg, slinalg
from tests.fuzz.checks import REFERENCE

BATCHING = ("batch_steps", "unroll_short_rows", "recompute_shifted", "inline_patches")


def transposed(m):
    return T.swapaxes(m, -1, -2)


def definite(m):
    return m @ transposed(m) + T.eye(m.shape[-1])


def times(m, v):
    return (m @ v[..., None])[..., 0]


def shifted(v):
    return T.concatenate([T.ones_like(v[..., :1]), v[..., :-1]], axis=-1)


#: Each takes a vector, a matrix, a position and a table, and gives the next vector and matrix. All but the
#: table may have a batch axis in front.
STEPS = [
    lambda v, m, i, w: (times(m, v), m),
    lambda v, m, i, w: (v @ w, m @ w),
    lambda v, m, i, w: (v, T.tanh(m @ transposed(m))),
    lambda v, m, i, w: (slinalg.solve(definite(m), v[..., None])[..., 0], m),
    lambda v, m, i, w: (v, nlinalg.matrix_inverse(m / 4 + T.eye(m.shape[-1])[::-1] * 2)),
    lambda v, m, i, w: (v * nlinalg.det(m)[..., None], m),
    lambda v, m, i, w: (v + nlinalg.slogdet(definite(m))[1][..., None], m),
    lambda v, m, i, w: (v, slinalg.cholesky(definite(m))),
    lambda v, m, i, w: (v, slinalg.solve_lower_triangular(definite(m), m)),
    lambda v, m, i, w: (T.logsumexp(v[..., None] + m, axis=-2), m),
    lambda v, m, i, w: (v / T.sqrt(1 + (v * v).sum(axis=-1, keepdims=True)), m - m.mean(-1, keepdims=True)),
    lambda v, m, i, w: (v, m + v[..., None] * v[..., None, :]),
    lambda v, m, i, w: (v * m[..., 0] + m[..., -1, ::-1], m),
    lambda v, m, i, w: (T.set_subtensor(v[..., 0], m[..., 1, 0] * v[..., 1]), m),
    lambda v, m, i, w: (v + shifted(v * shifted(v + shifted(v))), m),
    lambda v, m, i, w: (v, T.inc_subtensor(m[..., 1:, :], m[..., :-1, :] / 2)),
    lambda v, m, i, w: (v * w[i], m),
    lambda v, m, i, w: (T.switch(v > 0, T.exp(-v), m.max(axis=-1)), m),
]


class RowProgram:
    """A few steps on each item of a batch: with a batch axis, under maps, or carried through a `scan`."""

    def __init__(self, seed, left_out=frozenset()):
        choose, rng = random.Random(seed), np.random.default_rng(seed)
        steps = choose.choices(STEPS, k=choose.choice([1, 2, 3]))
        self.steps = [step for turn, step in enumerate(steps) if turn not in left_out]
        self.turns, self.updates = range(len(steps)), {}
        count, side = choose.choice([0, 1, 5, 17, 70]), choose.choice([2, 2, 3, 3, 4, 6, 9, 19])
        self.inputs = [T.dmatrix("v"), T.dtensor3("m"), T.lvector("i"), T.dmatrix("w")]
        v, m, w = (rng.normal(size=s) / side**0.5 for s in [(count, side), (count, side, side), (side, side)])
        self.values = [v, m, np.sort(rng.integers(-1, 2, count)), w]
        form = choose.choice([self._step, self._mapped, self._scanned, self._nested])
        # With a static count, a map vanishes. A static 1 would broadcast.
        if count != 1 and choose.random() < 0.4:
            self.inputs = [x.type.clone(shape=value.shape)() for x, value in zip(self.inputs, self.values)]
        self.outputs = list(form(*self.inputs))
        if choose.random() < 0.6:
            floats = [x for x in self.inputs if x.dtype == "float64"]
            cost = sum(T.sin(y).sum() for y in self.outputs)
            self.outputs += graphc.grad(cost, floats, disconnected_inputs="ignore")

    def _step(self, v, m, i, w):
        for step in self.steps:
            v, m = step(v, m, i, w)
        return v, m

    def _mapped(self, *inputs):
        return graphc.map(self._step, list(inputs[:3]), inputs[3])[0]

    def _nested(self, vs, ms, positions, w):
        def for_each_row(v, m, i):
            return vmap(lambda row: self._step(v + row, m, i, w))(w)

        return vmap(for_each_row)(vs, ms, positions)

    def _scanned(self, vs, ms, positions, w):
        def step(v, m, i, last_v, last_m):
            return self._step(v + T.tanh(last_v) / 4, m + T.tanh(last_m) / 4, i, w)

        return graphc.scan(step, [vs, ms, positions], [w[0], w])[0]


def check_rows(seed, left_out=frozenset(), emulate=True):
    """Returns the number of results compared."""
    program = RowProgram(seed, left_out)

    def run(mode, specialize):
        with graphc.change_flags(specialize=specialize):
            function = graphc.function(program.inputs, program.outputs, mode, on_unused_input="ignore")
        return function(*program.values)

    expected, specialised = run(REFERENCE, False), run("FAST_RUN", True)
    plain = [each for each in pipeline.PASSES if each.__name__ not in BATCHING]
    assert len(plain) == len(pipeline.PASSES) - len(BATCHING)
    # The cache knows a program by its graph, whichever passes made it.
    with (
        mock.patch.object(pipeline, "PASSES", plain),
        mock.patch("graphc.backends.c.programs.fingerprint", return_value=None),
    ):
        generic = run("FAST_RUN", False)
    for found, other, wanted in zip(specialised, generic, expected, strict=True):
        assert np.isfinite(wanted).all()
        bound = 1e-9 * abs(wanted).max(initial=1)
        np.testing.assert_allclose(found, other, 0, bound, strict=True)
        np.testing.assert_allclose(found, wanted, 0, bound, strict=True)
    return len(expected)
