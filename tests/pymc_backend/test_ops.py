"""PyTensor's Ops, and PyTensor's gradients of them, give in the mode GRAPHC what they give in Python."""

import numpy as np
import pytensor
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
import scipy.sparse
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph.traversal import ancestors
from pytensor.ifelse import ifelse
from pytensor.scan import until
from pytensor.tensor import fft

import graphc.pytensor  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::graphc.pytensor.PythonOpWarning")

_rng = np.random.default_rng(0)
_root = _rng.normal(size=(2, 4, 4))
VALUES = {
    "s": np.array(0.7),
    "n": np.array(5),
    "v": _rng.normal(size=4),
    "p": _rng.uniform(0.1, 0.9, 4),
    "m": _rng.normal(size=(3, 4)),
    "q": _rng.normal(size=(4, 4)),
    "t": _rng.normal(size=(2, 3, 4)),
    "pd": (_root @ _root.mT + np.eye(4))[0],
    "pds": _root @ _root.mT + np.eye(4),
    "f": _rng.normal(size=4).astype("float32"),
    "i": np.array([2, 0, 2, -1]),
    "k": np.array([3, -7, 100, 0], "int8"),
}
VARIABLES = {name: pt.tensor(name, dtype=x.dtype, shape=[None] * x.ndim) for name, x in VALUES.items()}
VALUES["sp"] = scipy.sparse.csr_matrix(VALUES["m"] * (VALUES["m"] > 0))
VARIABLES["sp"] = ps.csr_matrix("sp", "float64")


def scan(*arguments, **options):
    return pytensor.scan(*arguments, **options, return_updates=False)


def taps(first, *steps):
    return {"initial": first, "taps": list(steps)}


def inner(build, *operands):
    inputs = [x.type() for x in operands]
    return OpFromGraph(inputs, [build(*inputs)])(*operands)


ELEMENTS = [
    "exp(v) * log(p) - sqrt(p) / tanh(v) ** 2, arctan2(v, p), abs(v) % p, v // p, sign(v), clip(v, -0.5, s)",
    "sigmoid(v), softplus(v), log1mexp(-p), log1p(p), expm1(v), logaddexp(v, p), maximum(v, p), round(v * 3)",
    "erf(v), erfc(v), erfcx(v), erfinv(p), erfcinv(p), gamma(p), gammaln(p), psi(p), i0(v), i1(v), j0(v)",
    "gammainc(s + 1, p), gammaincc(s + 1, p)",
    "betainc(s, s + 2, p)",
    "hyp2f1(s, s + 1, s + 3, p / 2)",
    "owens_t(v, p), ive(2, p), kve(1.5, p), polygamma(2, p), gammaincinv(2, p), betaincinv(2, 3, p)",
    "k + k, k * 1.5, k // 3, k % 3, k / 2, -k, k & i, k | 1, k ^ i, ~k, f * 2, f + i, f.astype('int32')",
    "switch(v > 0, v, k), eq(i, 2), isnan(log(v)), isinf(1 / k), (v > 0) & (p < 0.5), (v > 0) + (p > 0)",
    "t.sum(), t.prod(1), t.max((0, 2)), t.min(-1), t.mean(0), t.var(2), k.sum(), f.sum(), t.argmax(1)",
    "(t > 0).all(1), (t > 0).any(), logsumexp(t, 1), special.softmax(m, 1), special.log_softmax(m, 0)",
]
ARRAYS = [
    "t.transpose(2, 0, 1), m[:, None], t.reshape((n - 1, -1)), t.ravel(), t.shape, specify_shape(v, 4)",
    "concatenate([m, q]), stack([v, p], 1), stack([s, s * 2]), *split(m, [1, 3], n_splits=2, axis=1)",
    "alloc(v, n, 4), zeros_like(m), arange(n), arange(s, n, 0.5), eye(n, 3, 1), tril(q), tile(v, (2, 2))",
    "sort(m, 1), argsort(m, 0), cumsum(m, 0), cumprod(m, 1), diff(v), repeat(v, 2), repeat(v, abs(i))",
    "diag(q), diag(v), trace(q), fill_diagonal(q, s), *nonzero(m > 0), unique(i), searchsorted(sort(v), p)",
    "pad(v, 2, 'reflect'), roll(v, 1), flip(m), *unravel_index(abs(i), (2, 3)), outer(v, p)",
    "signal.convolve1d(v, p[:2]), signal.convolve1d(m, p[:3], 'valid')",
    "signal.convolve1d(p[:2], v, 'valid')",
    "signal.convolve2d(q, m[:2, :2]), signal.convolve2d(q, m, 'valid')",
    "fft.rfft(m), fft.irfft(fft.rfft(m) * s)",
    "t[1], t[:, 1:, ::-2], t[n - 4, : n - 3], v[i], m[:, i], m[i, i], t[:, i, None, 1]",
    "m[m > 0], t[..., v > 0]",
    "m[1].set(v), m[:, 1:].inc(s), v[i].inc(p), m[i].inc(v), m[i[:2], i[:2]].set(s), m[m > 0].set(0)",
]
MATRICES = [
    "m @ v, v @ p, m @ q, t @ q, t @ pds, tensordot(t, m, 2), einsum('abc,bc->a', t, m), linalg.kron(m, q)",
    "linalg.cholesky(pd), linalg.cholesky(pds, lower=False), linalg.inv(q)",
    "linalg.det(pds), *linalg.slogdet(q)",
    "linalg.solve(q, v), linalg.solve(pds, q, assume_a='pos'), linalg.solve(pd, v, assume_a='sym')",
    "linalg.solve_triangular(pd, q, lower=True)",
    "linalg.solve_triangular(pds, v, trans=1, unit_diagonal=True)",
    "linalg.cho_solve((linalg.cholesky(pd), True), v), linalg.block_diag(m, q), linalg.expm(q / 4)",
    "linalg.eigh(pd)[0], linalg.eigh(pd)[1] ** 2, linalg.svd(m, compute_uv=False), linalg.pinv(m)",
    "*map(disconnected_grad, linalg.qr(m.T, mode='economic')), *linalg.lu(q)",
    "linalg.lu_solve(linalg.lu_factor(q), v)",
    "linalg.solve(pd, v, assume_a='tridiagonal')",
    "linalg.solve_discrete_lyapunov(specify_shape(q / 9, (4, 4)), pd)",
    "ps.dot(sp, q), ps.structured_dot(sp, q), ps.dense_from_sparse(sp * m), ps.sp_sum(sp, 0)",
    "ps.dot(q, sp.T)",
    "ps.dense_from_sparse(ps.csr_from_dense(m) + sp), ps.dense_from_sparse(ps.vstack([sp, sp], 'csr'))",
]
CONTROL = [
    "scan(lambda row, h: tanh(h @ q + row), m, v)",
    "scan(lambda h: h * s + 1, outputs_info=v, n_steps=n)[-1]",
    "scan(lambda x, a, b: x * a - s * b, v, [taps(p[:3], -3, -1)])",
    "*scan(lambda a, b, h: (h + a * b, h), [dict(input=v, taps=[-1, 1])], [s, None], go_backwards=True)",
    "scan(lambda h: (h * 1.5, until(h > 2)), outputs_info=s, n_steps=20)",
    "scan(lambda row: scan(lambda x, h: h * x + 1, row, s)[-1], m)",
    "scan(lambda x, h: sin(h * x), v, s, truncate_gradient=2)[-1]",
    "pytensor.grad(scan(lambda x, h: sin(h * x), v, s).sum(), v)",
    "ifelse(s > 0, v * 2, p), ifelse(n > 9, m[0], v), inner(lambda a, b: exp(a) @ b, m, v)",
    "vectorize(lambda a, b: cumsum(a) * b.sum(), '(n),(m)->(n)')(t, m)",
    "disconnected_grad(v) * p, pytensor.gradient.grad_clip(v, -0.1, 0.1) * 9",
]


@pytest.mark.parametrize("text", ELEMENTS + ARRAYS + MATRICES + CONTROL, ids=lambda text: text[:30])
def test_an_expression_and_its_gradient(text):
    names = (
        vars(pt)
        | vars(pytensor.gradient)
        | globals()
        | VARIABLES
        | {"ifelse": ifelse, "until": until, "fft": fft}
    )
    outputs = eval(f"[{text}]", names)
    cost = sum(pt.sin(y).sum() for y in outputs if y.dtype == "float64")
    for x in VARIABLES.values():
        if x.dtype == "float64" and x.name != "sp" and x in ancestors([cost]):
            try:
                outputs.append(pytensor.grad(cost, x, disconnected_inputs="ignore"))
            except (NullTypeGradError, NotImplementedError):  # PyTensor has none.
                continue
    results = []
    for mode in (Mode("py", None), "GRAPHC"):
        with np.errstate(all="ignore"):
            f = pytensor.function(list(VARIABLES.values()), outputs, mode, on_unused_input="ignore")
            results.append(f(*VALUES.values()))
    for position, (expected, found) in enumerate(zip(*results, strict=True)):
        tolerance = 1e-6 if expected.dtype == "float32" else 1e-9
        np.testing.assert_allclose(
            found, expected, tolerance, 1e-11, err_msg=f"Output {position}", strict=True
        )
