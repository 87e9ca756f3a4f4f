"""Random programs on complex numbers. Each is a NumPy function, so NumPy itself gives the right results."""

import random

import numpy as np

import graphc
import graphc.tensor as T
from graphc.func import scan, vmap
from tests.fuzz.checks import MODES, REFERENCE


def small(z):
    """Within the unit circle, where no function here has a cut or a pole."""
    return z / (2 + abs(z) ** 2)


def square(z, w):
    return z @ w.conj().T / (1 + (abs(z) ** 2).sum() + (abs(w) ** 2).sum())


def near_identity(z, w):
    return square(z, w) + np.tril(np.triu(np.ones_like(square(z, w))))


def hermitian(z):
    return near_identity(z, z)


def folded(z, w):
    def step(state, rows):
        return (state := small(state * rows[0] + rows[1])), state.conj()

    if isinstance(z, np.ndarray):
        rows = [z[0]]
        for pair in zip(z, w):
            rows.append(step(rows[-1], pair)[0])
        return np.conj(rows[1:])
    return scan(step, z[0], (z, w))[1]


def by_rows(z, w):
    def each(a, b):
        return a * np.vdot(a, b) + np.exp(1j * b.real)

    return np.array(list(map(each, z, w))) if isinstance(z, np.ndarray) else vmap(each)(z, w)


def added_at(z, w):
    if not isinstance(z, np.ndarray):
        return z.at[np.array([0, -1, 0]), 0].add(w[0, 0]).at[1:, -1].set(w[:-1, 0])
    z = z.copy()
    np.add.at(z, ([0, -1, 0], 0), w[0, 0])
    z[1:, -1] = w[:-1, 0]
    return z


def projected(z, w):
    values, vectors = np.linalg.eigh(hermitian(z) + np.diag(np.cumsum(np.ones_like(z[:, 0].real))))
    return vectors * np.sin(values) @ vectors.conj().T @ w


FUNCTIONS = "exp expm1 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh exp2"
#: Each takes two complex matrices of one shape and dtype, and gives a third.
STEPS = [
    *[lambda z, w, name=name: getattr(np, name)(small(z)) for name in FUNCTIONS.split()],
    *[
        lambda z, w, f=f: f(small(z) + 2)
        for f in (np.log, np.log10, np.sqrt, np.arccosh, np.reciprocal, np.sign)
    ],
    *[lambda z, w: z * w, lambda z, w: z - w.conj(), lambda z, w: z.real * w + 2j * w.imag] * 3,
    lambda z, w: z / (small(w) + 1),
    lambda z, w: (small(z) + 1) ** small(w),
    lambda z, w: z**2 + (small(w) + 1j) ** -3,
    lambda z, w: abs(small(z) + 1) * np.exp(1j * np.angle(small(w) + 1)),
    lambda z, w: np.where(np.tril(np.ones_like(z)) != 0, z, w[::-1]),
    lambda z, w: z - w.mean(0) + z.sum(1, keepdims=True) / 4,
    lambda z, w: z * w.var(1, keepdims=True) / (1 + np.linalg.norm(w)),
    lambda z, w: np.cumsum(z, 1) / 4 + np.cumprod(small(w), 0),
    lambda z, w: z * np.prod(small(w) * 2, 0),
    lambda z, w: np.roll(z, 1, 1) + np.concatenate([w[1:], z[:1]]),
    lambda z, w: z + w[np.array([0, -1, 0])].sum(0) + z.T.reshape(z.shape),
    lambda z, w: square(z, w) @ z + np.einsum("ij,ij->j", z, w.conj()) / 8,
    lambda z, w: np.linalg.solve(near_identity(z, w), w),
    lambda z, w: np.linalg.inv(near_identity(z, w)) @ z * np.linalg.det(near_identity(w, z)),
    lambda z, w: np.linalg.cholesky(hermitian(z)) @ w,
    lambda z, w: w * np.linalg.svd(z, compute_uv=False)[0] / 4,
    lambda z, w: np.fft.ifft(np.fft.fft(z, axis=0) * small(w), axis=0),
    lambda z, w: np.fft.fftshift(np.fft.fft2(z, norm="ortho")),
    lambda z, w: z + np.fft.irfft(np.fft.rfft(w.real) * 1j, w.shape[1]),
    folded,
    by_rows,
    added_at,
    projected,
]


class ComplexProgram:
    """A few steps, each on two earlier values."""

    def __init__(self, seed, left_out=frozenset()):
        choose, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.turns, self.updates = range(choose.choice([1, 2, 3, 4])), {}
        plan = [(choose.choice(STEPS), choose.random()) for _ in self.turns]
        self.plan = [step for turn, step in enumerate(plan) if turn not in left_out]
        self.dtype = choose.choice(["complex128", "complex128", "complex64"])
        self.shape = choose.choice([2, 3, 5, 9]), choose.choice([2, 3, 8, 19, 41])
        self.values = [self.numbers(), self.numbers()]
        self.inputs = [T.tensor(self.dtype, shape=self.shape if seed % 2 else (None, None)) for _ in range(2)]
        self.outputs = [graphc.func.jit(self.run)(*self.inputs)]

    def numbers(self):
        return (self.rng.normal(size=(*self.shape, 2)) @ [1, 1j]).astype(self.dtype)

    def run(self, *values):
        for step, share in self.plan:
            values += (step(values[-1], values[int(share * (len(values) - 1))]),)
        return values[-1]


def check_complex(seed, left_out=frozenset(), emulate=True):
    """Values against NumPy, and both derivatives against NumPy's differences. Returns the comparisons made.

    Compiling takes most of the time, so each eighth program runs natively, and some on the emulator.
    """
    program = ComplexProgram(seed, left_out)
    (y,), xs, wide = program.outputs, program.inputs, [x.astype("complex128") for x in program.values]
    *tangents, weights = program.numbers(), program.numbers(), program.numbers()
    expected = program.run(*wide)
    ahead, behind = (
        program.run(*[x + by * dx.astype("complex128") for x, dx in zip(wide, tangents)])
        for by in (1e-6, -1e-6)
    )
    slope = (ahead - behind) / 2e-6
    *points, weight = [v.type.make_constant(a) for v, a in zip([*xs, y], [*tangents, weights])]
    derivatives = [graphc.Rop(y, xs, points), *graphc.Lop(y, xs, weight, disconnected_inputs="ignore")]
    modes = [
        REFERENCE,
        *[MODES["rewritten"]] * (seed % 16 < 2),
        *[MODES["emulated"]] * (emulate and seed % 128 == 4),
    ]
    rounding, difference = (1e-11, 1e-6) if program.dtype == "complex128" else (2e-4, 1e-3)
    for mode in modes:
        with graphc.change_flags({"cuda.emulate": True}):
            function = graphc.function(xs, [y, *derivatives], mode, on_unused_input="ignore")
        value, pushed, *pulled = function(*program.values)
        assert value.dtype == program.dtype
        np.testing.assert_allclose(value, expected, 0, rounding * abs(expected).max(initial=1))
        np.testing.assert_allclose(pushed, slope, 0, difference * abs(slope).max(initial=1))
        along = sum((g * dx).real.sum() for g, dx in zip(pulled, tangents))
        assert abs(along - (weights * slope).real.sum()) <= difference * (1 + abs(weights * slope).sum())
    return len(modes)
