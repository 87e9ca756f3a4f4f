import numpy as np
import scipy.linalg

import graphc
import graphc.tensor as T
from graphc.ifelse import ifelse
from tests.cases import Case, floats, integers

FUNCTIONS = "sqrt exp expm1 log log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"


def numbers(*shape, dtype="complex128", seed=0):
    return np.asarray(floats(*shape, seed=seed) + 1j * floats(*shape, seed=seed + 100), dtype)


def both(name, function, values, **options):
    """A case whose function is written with NumPy, for variables too."""
    return Case(name, function, values, function, **options)


def arithmetic(z, w, x):
    return [z * w - x, (x + 2j) / z, z**w, z**-3, abs(z) * np.angle(w), np.where(x > 0, np.conj(z), 1 - w)]


def moving(z, i):
    return [
        np.concatenate([z[i], z.T[1:].T.reshape(-1, 2)[:1].repeat(2, 1)[:, :3]]).sum(0),
        np.cumsum(z, 1).mean(),
    ]


def hermitian(z):
    return z @ z.conj().swapaxes(-1, -2) + np.eye(3)


def systems(z, w, x):
    return [np.linalg.solve(z, w), np.linalg.cholesky(hermitian(z)), np.linalg.det(z), x @ z @ w]


def real_anchors(u, s, vh):
    """The phases that graphc gives the singular vectors."""
    turns = np.conj(np.sign(vh[:, :1])) * np.sign(vh[:, :1].real)
    return [u * turns.T.conj(), s, vh * turns]


def looped(z, w):
    rows, _ = graphc.scan(lambda row, state: T.tanh(state * w + row) / 2, z, z[0])
    return ifelse(z[0, 0].real > 0, rows, rows.conj())


def unrolled(z, w):
    rows = [z[0]]
    for row in z:
        rows.append(np.tanh(rows[-1] * w + row) / 2)
    return np.array(rows[1:]) if z[0, 0].real > 0 else np.conj(rows[1:])


CASES = [
    both("arithmetic", arithmetic, [numbers(5), numbers(5, seed=1), floats(5)], order=1),
    both(
        "functions",
        lambda z: sum(getattr(np, name)(z) for name in FUNCTIONS.split()),
        [numbers(19) / 2],
        order=1,
    ),
    both(
        "single", lambda z: np.exp(z) * z / (z + 3), [numbers(19, dtype="complex64") / 2], dtype="complex64"
    ),
    both("moving", moving, [numbers(3, 3), integers(4, low=-3, high=3)], order=1),
    both(
        "products",
        lambda z: [np.prod(z, 0), np.cumprod(z, 1)],
        [numbers(3, 4) * [1, 0, 1, 1]],
        also=[[numbers(0, 2)]],
    ),
    both("systems", systems, [numbers(3, 3), numbers(3), floats(2, 3)], order=1),
    both("eigh", lambda z: list(np.linalg.eigh(z)), [numbers(3, 3)], order=1),
    Case(
        "svd",
        lambda z: list(np.linalg.svd(z, False)),
        [numbers(4, 3)],
        lambda z: real_anchors(*np.linalg.svd(z, False)),
        order=1,
    ),
    both("eig", lambda z: list(np.linalg.eig(z)), [numbers(3, 3)], order=1),
    Case("expm", T.slinalg.expm, [numbers(2, 2)], scipy.linalg.expm, order=1),
    both("fourier", lambda z: np.fft.irfft(np.fft.fft2(z, norm="ortho"), 5), [numbers(3, 4)], order=1),
    Case("loop", looped, [numbers(4, 3) / 2, numbers(3) / 2], unrolled, order=1),
]
