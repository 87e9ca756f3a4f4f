import numpy as np

import graphc.tensor as T
from graphc.printing import Print
from tests.cases import Case, floats, integers


def both(name, build, values, **options):
    """A case whose `build` takes the module first, and reads the same in NumPy."""
    return Case(name, lambda *xs: build(T, *xs), values, lambda *xs: build(np, *xs), **options)


def sparse(*shape):
    return np.maximum(floats(*shape), 0)


def masked_updates(x, mask, y):
    added, stored = x.copy(), x.copy()
    added[mask] += y
    stored[..., mask[:, 0]] = y
    return [added, stored]


def pads(xp, x, width):
    modes = ("edge", "wrap", "reflect", "symmetric")
    return [xp.pad(x, ((0, 0), (width, 1)), mode) for mode in modes] + [
        xp.pad(x, ((1, width), (2, 0)), constant_values=((0.1, 2), (3, 4)))
    ]


def filled(x, value):
    x = x.copy()
    np.fill_diagonal(x, value)
    return x


def index_maps(xp, flat):
    indices = xp.unravel_index(flat, (2, 3, 4), "F")
    shifted = [index * 2 - 1 for index in indices]
    return [
        *indices,
        xp.ravel_multi_index(indices, (2, 3, 4)),
        xp.ravel_multi_index(shifted[1:], (3, 4), ("wrap", "clip")),
    ]


def pairs(z):
    return np.stack([z.real, z.imag], -1)


def inverse_transforms(x):
    z, n = x[..., 0] + 1j * x[..., 1], 2 * x.shape[2] - 2
    return [
        np.fft.irfftn(z, (x.shape[1], n), (1, 2)),
        np.fft.irfftn(z, (x.shape[1], n + 1), (1, 2), norm="forward"),
    ]


CASES = [
    both(
        "nonzero",
        lambda xp, x: [
            *xp.nonzero(x),
            xp.flatnonzero(x),
            *xp.where(x[0, 0] > 1),
            xp.compress(x[0, :, 0], x, 1),
        ],
        [sparse(3, 4, 5)],
        also=[[np.zeros((1, 2, 2))], [np.full((1, 1, 3), np.nan)]],
        smooth=False,
        order=1,
    ),
    both(
        "masks",
        lambda xp, x, m: [
            x[m],
            x[:, m[0]],
            x[..., None, m[:, 0]],
            x[m[:, 0], :, m[:, 1] | m[:, 0] & m[:, 1]],
        ],
        [floats(3, 4, 3), np.array([[1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 0, 1]], bool)],
        also=[[floats(2, 2, 2), np.zeros((2, 2), bool)]],
        order=1,
    ),
    Case(
        "masked_updates",
        lambda x, mask, y: [T.inc_subtensor(x[mask], y), T.set_subtensor(x[..., mask[:, 0]], y)],
        [floats(4, 4), floats(4, 4, seed=1) > 0, 0.5],
        masked_updates,
        order=1,
    ),
    both(
        "repeat",
        lambda xp, x, n, counts: [
            xp.repeat(x, n),
            xp.repeat(x, 2, 0),
            xp.repeat(x, counts, -1),
            xp.tile(x, (2, 1, n)),
        ],
        [floats(2, 4), 3, np.array([0, 2, 0, 3], "int8")],
        also=[
            [floats(1, 2), 0, np.zeros(2, "int8")],
            [floats(2, 3), 1, np.array([2], "int8")],
            [floats(2, 0), 2, np.zeros(0, "int8")],
        ],
        order=1,
    ),
    both(
        "roll",
        lambda xp, x, n: [
            xp.roll(x, n),
            xp.roll(x, -1, 1),
            xp.roll(x, (n, 7), (0, 1)),
            xp.flip(x),
            xp.flip(x, 0),
        ],
        [floats(3, 4), 2],
        also=[[floats(2, 3), -13], [floats(0, 2), 1], [floats(1, 1), 0], [floats(2, 41), 19]],
        order=1,
    ),
    both(
        "pad",
        pads,
        [floats(2, 4), 2],
        also=[[floats(1, 3), 9], [floats(2, 1), 3], [floats(0, 2), 0]],
        order=1,
    ),
    both(
        "triangles",
        lambda xp, x, k: [
            xp.tril(x, k),
            xp.triu(x),
            xp.eye(*x.shape[1:], k),
            xp.tri(x.shape[0], k=k, dtype="int8"),
        ],
        [floats(2, 3, 4), 1],
        also=[[floats(1, 4, 2), -2], [floats(0, 0, 2), 0], [np.full((1, 2, 2), np.nan), 9]],
        dtype=["float64", "float64", "float64", "int8"],
        order=1,
    ),
    both(
        "diagonals",
        lambda xp, x, k: [xp.diagonal(x, k, 2, 0), xp.diag(x[0]), xp.diag(x[0].ravel(), k), xp.trace(x)],
        [floats(4, 2, 3), 1],
        also=[[floats(2, 1, 5), -3], [floats(1, 0, 0), 0], [floats(2, 2, 2), 7]],
        order=1,
    ),
    Case(
        "fill_diagonal",
        lambda x, cube, y: [T.fill_diagonal(x, y), T.fill_diagonal(cube, y), T.identity_like(x)],
        [floats(5, 2), floats(2, 2, 2), 0.5],
        lambda x, cube, y: [filled(x, y), filled(cube, y), np.eye(*x.shape)],
        also=[[floats(2, 3), floats(0, 0, 0), 1.0]],
        order=1,
    ),
    both(
        "grids",
        lambda xp, a, b, n: [
            xp.linspace(a, b, n),
            xp.linspace(a, 3, n, endpoint=False),
            xp.bartlett(n),
            *xp.mgrid[0:3, 1:2:0.25],
            *xp.ogrid[2:9:3, 0:4],
            xp.mgrid[0:1:5j],
        ],
        [0.5, floats(2), 5],
        also=[[1.0, floats(1), 1], [1.0, floats(3), 0]],
        order=1,
    ),
    both(
        "broadcast_to",
        lambda xp, x, like: xp.broadcast_to(x, like.shape),
        [floats(1, 4), integers(2, 3, 4)],
        also=[
            [floats(3, 1), integers(1, 3, 20)],
            [floats(1, 1), integers(2, 0, 3)],
            [floats(2, 1), integers(2, 2, 0)],
            [floats(2, 3), integers(1, 2, 3)],
        ],
    ),
    both(
        "choose",
        lambda xp, a, x, y: [
            xp.choose(a, [x, y, 2]),
            xp.choose(a * 5 - 2, x, mode="wrap"),
            xp.take_along_axis(x, a, 0),
        ],
        [integers(3, 4, low=0, high=3), floats(3, 4), floats(4)],
        order=1,
    ),
    both(
        "index_maps",
        index_maps,
        [integers(2, 5, low=0, high=24, dtype="int32")],
        also=[[integers(0, 2, dtype="int32")]],
    ),
    Case(
        "permutations",
        lambda x, p: [
            T.inverse_permutation(p),
            T.permute_row_elements(x[0], p),
            T.advanced_set_subtensor1(x.T, x.T, p[0]),
        ],
        [floats(2, 5), floats(2, 5).argsort().astype("int32")],
        lambda x, p: [p.argsort(), x[0][p], x.T[p[0].argsort()]],
        dtype=["int32", "float64", "float64"],
        order=1,
    ),
    Case(
        "effects",
        lambda x: Print(global_fn=lambda op, value: None)(T.opt.assert_op(x * x, x.ndim, T.all(x < 9))) * x,
        [floats(3)],
        lambda x: x**3,
    ),
    Case(
        "rfft",
        T.fft.rfft,
        [floats(2, 8)],
        lambda x: pairs(np.fft.rfft(x)),
        also=[[floats(2, n)] for n in (1, 2, 3, 30, 37, 77, 41, 82, 200, 1009)] + [[floats(0, 4)]],
    ),
    Case(
        "rfft_planes",
        lambda x: T.fft.rfft(x, "ortho"),
        [floats(2, 3, 6, dtype="float32")],
        lambda x: pairs(np.fft.rfft2(x, norm="ortho")),
        dtype="float32",
        order=1,
    ),
    Case(
        "irfft",
        lambda x: [T.fft.irfft(x), T.fft.irfft(x, "no_norm", is_odd=True)],
        [floats(2, 3, 4, 2)],
        inverse_transforms,
        also=[[floats(1, 1, 2, 2)], [floats(1, 2, 22, 2)]],
        order=1,
    ),
]
