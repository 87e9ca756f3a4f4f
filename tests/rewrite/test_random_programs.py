"""Random programs, rewritten, give what they give unrewritten."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.compile import Mode

SIZE = 3
NUMBERS = [0, 1, -1, 2, 0.5, 3, np.float64(1), np.float32(-2)]


def pick(rng, options):
    return options[rng.integers(len(options))]


def positive(x):
    return T.sqr(T.cast(x, "float64")) + 0.5


def small(x):
    return T.tanh(T.cast(x, "float64"))


def some_axis(rng, x):
    return int(rng.integers(x.ndim)) if x.ndim else None


def scattered(rng, a, b):
    zeros = T.zeros_like(a + b)
    if not zeros.ndim or zeros.broadcastable[0]:
        return a
    key = pick(rng, [0, slice(1, None), [0, 2, 0]])
    return b - pick(rng, NUMBERS) * T.inc_subtensor(zeros[key], (a + b)[key])


# Every extent is SIZE or a broadcastable 1, so any two variables fit. All values stay finite.
STEPS = [
    lambda rng, a, b: a + b,
    lambda rng, a, b: a - b,
    lambda rng, a, b: a * small(b),
    lambda rng, a, b: -a,
    lambda rng, a, b: a / positive(b),
    lambda rng, a, b: a * (d := positive(b)) / d,
    lambda rng, a, b: a * pick(rng, NUMBERS),
    lambda rng, a, b: pick(rng, NUMBERS) + a,
    lambda rng, a, b: pick(rng, NUMBERS) - a,
    lambda rng, a, b: a / pick(rng, NUMBERS[1:]) if a.dtype == "float64" else a,
    lambda rng, a, b: positive(small(a)) ** pick(rng, NUMBERS),
    lambda rng, a, b: T.cast(a, "float64"),
    lambda rng, a, b: T.switch(b > 0.1234, a, 0),
    lambda rng, a, b: T.switch(b > 0.1234, 0, a),
    lambda rng, a, b: T.switch(pick(rng, [0, 1, a > 0.1234]), a, b),
    lambda rng, a, b: T.fill(a, b),
    lambda rng, a, b: pick(rng, [T.zeros_like, T.ones_like])(a),
    lambda rng, a, b: T.alloc(a, SIZE, SIZE),
    lambda rng, a, b: T.unbroadcast(T.fill(T.zeros((SIZE,) * a.ndim), a), *range(a.ndim)),
    lambda rng, a, b: a.T,
    lambda rng, a, b: a[:, None] if a.ndim == 1 else a[::-1] if a.ndim and not a.broadcastable[0] else a,
    lambda rng, a, b: a[0:] if a.ndim and not a.broadcastable[0] else a.copy(),
    lambda rng, a, b: a[-1] if a.ndim else a,
    lambda rng, a, b: T.patternbroadcast(a.flatten().reshape(a.shape), a.broadcastable),
    lambda rng, a, b: a.sum(some_axis(rng, a), keepdims=bool(rng.integers(2))),
    lambda rng, a, b: a.mean(some_axis(rng, a)),
    lambda rng, a, b: a * b.shape[-1] if b.ndim else a,
    lambda rng, a, b: T.log(1 + T.exp(small(a))),
    lambda rng, a, b: T.log(1 - T.nnet.sigmoid(small(a)).T),
    lambda rng, a, b: b / (1 + T.exp(-small(a))),
    lambda rng, a, b: T.log(T.exp(small(a)) + T.exp(small(b))),
    lambda rng, a, b: T.log(T.exp(small(a)).sum(some_axis(rng, a))),
    lambda rng, a, b: (e := T.exp(small(a))) / e.sum(some_axis(rng, a), keepdims=bool(rng.integers(2))),
    lambda rng, a, b: T.log(T.nnet.softmax(small(a))) if a.ndim else a,
    scattered,
]


def random_program(rng, length=14):
    inputs = [T.dmatrix(), T.dmatrix(), T.dvector(), T.dcol(), T.dscalar(), T.bvector()]
    values = [rng.uniform(-2, 2, [1 if on else SIZE for on in x.broadcastable]) for x in inputs]
    values[-1] = rng.choice([-128, -3, 0, 5, 127], SIZE).astype("int8")
    made = list(inputs)
    for _ in range(length):
        result = pick(rng, STEPS)(rng, pick(rng, made[-3:]), pick(rng, made))
        made.append(T.cast(result, "float64") if result.dtype == "float32" else result)
    cost = small(made[-1]).sum() + (made[-2] * inputs[4]).mean()
    first = graphc.grad(cost, inputs[:5], disconnected_inputs="ignore")
    second = graphc.grad(sum(small(g).sum() for g in first), inputs[:5], disconnected_inputs="ignore")
    return inputs, values, [pick(rng, made[-4:]), pick(rng, first), pick(rng, second), pick(rng, made).shape]


def check(seed, linker):
    inputs, values, outputs = random_program(np.random.default_rng(seed))
    plain, rewritten = (
        graphc.function(inputs, outputs, mode, on_unused_input="ignore")(*values)
        for mode in (Mode("py", None), Mode(linker, "fast_run"))
    )
    for expected, found in zip(plain, rewritten):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_rewriting_keeps_values_and_derivatives(seed):
    check(seed, "py")


@pytest.mark.parametrize("seed", range(60, 64))
def test_rewriting_keeps_native_values_and_derivatives(seed):
    check(seed, "c")
