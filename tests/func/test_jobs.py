"""Whole jobs, as someone who knows NumPy or JAX would write them."""

import ctypes
import multiprocessing

import numpy as np
import scipy.integrate
import scipy.optimize
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import graphc
from graphc import func as gf
from graphc import nn
from graphc.solvers import fixed_point
from tests.formats.test_standalone import build


def slope_along(f, x, direction, step=1e-6):
    return (f(x + step * direction) - f(x - step * direction)) / (2 * step)


F, H = 0.9 * np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)


def nll(th, Y):
    Q, R = np.diag(np.exp(th[:4])), np.diag(np.exp(th[4:]))

    def step(state, y):
        m, P = state
        m, P = F @ m, F @ P @ F.T + Q
        S, v = H @ P @ H.T + R, y - H @ m
        K = np.linalg.solve(S, H @ P).T
        return (m + K @ v, P - K @ S @ K.T), v @ np.linalg.solve(S, v) + np.linalg.slogdet(S)[1]

    return gf.scan(step, (np.zeros(4), np.eye(4)), Y)[1].sum() / 2


def test_a_kalman_filter_is_fitted_by_scipy(rng):
    def exact(th):
        """From the joint covariance of all observations."""
        powers = [np.linalg.matrix_power(F, k) for k in range(len(Y) + 1)]
        mixing = np.block(
            [[H @ powers[t - s] * (s <= t) for s in range(len(Y) + 1)] for t in range(1, len(Y) + 1)]
        )
        sources = np.concatenate([np.ones(4), np.tile(np.exp(th[:4]), len(Y))])
        covariance = mixing * sources @ mixing.T + np.diag(np.tile(np.exp(th[4:]), len(Y)))
        return -scipy.stats.multivariate_normal(cov=covariance).logpdf(Y.ravel()) - len(Y) * np.log(2 * np.pi)

    Y, th0 = rng.normal(size=(30, 2)).cumsum(0), np.zeros(6)
    fit = scipy.optimize.minimize(gf.jit(gf.value_and_grad(nll)), th0, args=(Y,), jac=True)
    assert_allclose(fit.fun, exact(fit.x))
    assert fit.fun < exact(th0) - 1 and abs(scipy.optimize.approx_fprime(fit.x, exact, 1e-6)).max() < 1e-3


def test_the_kalman_filter_is_shipped(tmp_path, rng):
    Y, th = rng.normal(size=(30, 2)).cumsum(0), rng.normal(size=6)
    f = gf.jit(gf.value_and_grad(nll)).compile(th, Y)
    expected = np.r_[tuple(f(th, Y))]
    f.save(tmp_path / "nll.graphc")
    assert_allclose(np.r_[tuple(graphc.load(tmp_path / "nll.graphc")(th, Y))], expected)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_allclose(np.r_[tuple(pool.starmap(f, [(th, Y)])[0])], expected)

    graphc.export_c(f, tmp_path)
    library = ctypes.CDLL(build(tmp_path, "model.so", "-shared", "-fPIC"))
    found, work = np.zeros(7), np.zeros(10_000)
    pointers = [x.ctypes for x in (th, Y, found[:1], found[1:], work)]
    assert library.model_eval(*pointers, ctypes.c_size_t(work.nbytes)) == 0
    assert_allclose(found, expected)


def test_derivatives_in_bulk(rng):
    def loss(params, x, y):
        return (x @ params["w"] + params["b"] - y) ** 2

    def residuals(p, t):
        return p[0] * np.exp(-p[1] * t)

    def cost(W):
        return np.sin(W).sum() + W.sum() ** 2

    params, X, Y = {"w": rng.normal(size=3), "b": 0.5}, rng.normal(size=(9, 3)), rng.normal(size=9)
    each = gf.jit(gf.vmap(gf.grad(loss), (None, 0, 0)))(params, X, Y)
    errors = 2 * (X @ params["w"] + 0.5 - Y)
    assert_allclose(
        np.column_stack([each["w"], each["b"]]), errors[:, None] * np.column_stack([X, np.ones(9)])
    )

    p, t = np.array([2.0, 0.3]), np.linspace(0, 5, 50)
    J = gf.jit(gf.jacfwd(residuals))(p, t)
    assert_allclose(J, np.column_stack([np.exp(-0.3 * t), -2 * t * np.exp(-0.3 * t)]))

    W = rng.normal(size=(2, 3, 2))
    assert_allclose(gf.jit(gf.hessian(cost))(W), (2 - np.diag(np.sin(W).ravel())).reshape(W.shape * 2))


def test_attention_keeps_float32(rng):
    def block(p, x):
        b, s, d = x.shape
        q, k, v = (a.reshape(b, s, 4, -1) for a in np.split(nn.layer_norm(x) @ p["qkv"], 3, axis=-1))
        w = nn.softmax(
            np.where(np.tri(s, dtype=bool), np.einsum("bqhd,bkhd->bhqk", q, k) / 4, -np.inf), axis=-1
        )
        return x + np.einsum("bhqk,bkhd->bqhd", w, v).reshape(b, s, d) @ p["o"]

    x, qkv, o = (rng.normal(size=shape).astype("float32") / 4 for shape in [(2, 5, 16), (16, 48), (16, 16)])
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = (normal @ qkv).reshape(2, 5, 3, 4, 4).transpose(2, 0, 3, 1, 4)
    weights = scipy.special.softmax(np.where(np.tri(5) > 0, q @ k.swapaxes(-1, -2) / 4, -np.inf), -1)
    expected = x + (weights @ v).swapaxes(1, 2).reshape(x.shape) @ o
    assert_allclose(gf.jit(block)({"qkv": qkv, "o": o}, x), expected, atol=1e-5, strict=True)
    slopes = gf.jit(gf.grad(lambda p: block(p, x).sum()))({"qkv": qkv, "o": o})
    assert slopes["qkv"].dtype == slopes["o"].dtype == "float32"


def test_a_physics_informed_network(rng):
    def u(p, z):
        return np.tanh(z @ p["w"]) @ p["v"]

    def residual(p, z):
        du = lambda z: gf.grad(u, 1)(p, z)  # noqa: E731
        return du(z)[1] + u(p, z) * du(z)[0] - 0.01 * gf.grad(lambda z: du(z)[0])(z)[0]

    def by_hand(w):
        h = np.tanh(Z @ w)
        u_x, u_t = ((1 - h**2) * v @ w.T).T
        return np.mean((u_t + h @ v * u_x - 0.01 * (-2 * h * (1 - h**2) * w[0] ** 2) @ v) ** 2)

    step = gf.jit(gf.value_and_grad(lambda p, Z: (gf.vmap(residual, (None, 0))(p, Z) ** 2).mean()))
    w, v, Z, direction = (rng.normal(size=shape) for shape in [(2, 20), 20, (40, 2), (2, 20)])
    value, slopes = step({"w": w, "v": v}, Z)
    assert_allclose(
        [value, np.sum(slopes["w"] * direction)], [by_hand(w), slope_along(by_hand, w, direction)], 1e-6
    )


def test_numpy_code_as_it_was_with_a_boolean_mask(rng):
    def energy(r):
        d = r[:, None] - r[None]
        s = np.einsum("ijk,ijk->ij", d, d) + np.eye(12)
        e = np.where(s < 4, s**-1, 0.0).at[0].set(0.0)
        return e[s > 0.5].sum() + np.linalg.slogdet(np.dot(r.T, r))[1] + np.linalg.norm(r - np.roll(r, 1, 0))

    def in_numpy(r):
        s = ((r[:, None] - r) ** 2).sum(-1) + np.eye(12)
        near = (1 / s[1:])[(s[1:] < 4) & (s[1:] > 0.5)]
        return near.sum() + np.log(np.linalg.det(r.T @ r)) + np.sqrt(((r - np.roll(r, 1, 0)) ** 2).sum())

    force, (r, direction) = gf.jit(gf.grad(energy)), rng.normal(size=(2, 12, 3))
    assert_allclose(np.sum(force(r) * direction), slope_along(in_numpy, r, direction), 1e-6)


def test_scipys_solvers_take_compiled_functions():
    decay = gf.jit(lambda t, y: -y)
    assert_allclose(scipy.integrate.solve_ivp(decay, (0, 1), [1.0], rtol=1e-8).y[0, -1], np.exp(-1), 1e-5)
    line, t = gf.jit(lambda t, a, b: a * t + b), np.arange(5.0)
    for model in line, line.compile(t, 1.0, 1.0):
        assert_allclose(scipy.optimize.curve_fit(model, t, 2 * t + 3)[0], [2, 3], 1e-6)


def test_four_chains_of_hamiltonian_monte_carlo():
    scales = np.array([1.0, 2.0])

    def logp(q):
        return -((q / scales) ** 2).sum() / 2

    def leapfrog(force, q, p):
        def step(_, state):
            q, p = state
            q = q + 0.4 * (p := p + 0.2 * force(q))
            return q, p + 0.2 * force(q)

        return gf.fori_loop(0, 5, step, (q, p))

    def chain(q, seed):
        rng = graphc.random.default_rng(seed)

        def draw(q, _):
            p = rng.normal(size=q.shape)
            q2, p2 = leapfrog(gf.grad(logp), q, p)
            q = np.where(np.log(rng.uniform()) < logp(q2) - p2 @ p2 / 2 - logp(q) + p @ p / 2, q2, q)
            return q, q

        return gf.scan(draw, q, length=1000)[1]

    draws = gf.jit(gf.vmap(chain))(np.zeros((4, 2)), np.arange(4))
    assert_allclose(draws.std(1), np.tile(scales, (4, 1)), 0.15)
    assert abs(draws.mean(1)).max() < 0.25 and len(np.unique(draws[:, -1, 0])) == 4


def test_an_implicit_layer(rng):
    def layer(W, x):
        return fixed_point(lambda z: np.tanh(W @ z + x), np.zeros(50))

    W, x = rng.normal(size=(50, 50)) / 15, rng.normal(size=50)
    z, (dW, dx) = gf.jit(layer)(W, x), gf.jit(gf.grad(lambda W, x: layer(W, x).sum(), (0, 1)))(W, x)
    expected = (1 - z * z) * np.linalg.solve(np.eye(50) - W.T * (1 - z * z), np.ones(50))
    assert_allclose(z, np.tanh(W @ z + x))
    assert_allclose([dx, *dW.T], [expected, *np.outer(z, expected)])
