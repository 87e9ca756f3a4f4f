"""`nn`'s activations, `optim` and `graphc.scipy`, against their formulas in NumPy and against SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from scipy.special import expit

import graphc
import graphc.scipy
from graphc import nn, optim
from graphc.func import grad, jit, tree_leaves, vmap

_rng = np.random.default_rng(0)
X, M, A = np.array([-7, -2.5, -0.3, 0.4, 2, 6.5]), _rng.normal(size=(3, 4)), _rng.normal(size=(3, 3))
SPD = A @ A.T + np.eye(3)


@pytest.fixture(autouse=True)
def on_numpys_backend():
    with graphc.change_flags(mode="FAST_COMPILE"):
        yield


ACTIVATIONS = {
    "relu": lambda x: x.clip(0),
    "relu6": lambda x: x.clip(0, 6),
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "elu": lambda x: np.where(x > 0, x, np.exp(x) - 1),
    "celu": lambda x: np.where(x > 0, x, np.exp(x) - 1),
    "selu": lambda x: 1.05070098735548 * np.where(x > 0, x, 1.67326324235438 * (np.exp(x) - 1)),
    "gelu": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "sigmoid": expit,
    "log_sigmoid": scipy.special.log_expit,
    "softplus": lambda x: np.logaddexp(x, 0),
    "squareplus": lambda x: (x + np.hypot(x, 2)) / 2,
    "soft_sign": lambda x: x / (1 + abs(x)),
    "silu": lambda x: x * expit(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "tanh": np.tanh,
    "hard_tanh": lambda x: x.clip(-1, 1),
    "hard_sigmoid": lambda x: (x / 6 + 0.5).clip(0, 1),
    "hard_silu": lambda x: x * (x / 6 + 0.5).clip(0, 1),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation(name):
    ours, formula = getattr(nn, name), ACTIVATIONS[name]
    assert_allclose(ours(X), formula(X), atol=1e-12, strict=True)
    assert_allclose(jit(ours)(X.astype("float32")), formula(X).astype("float32"), 1e-5, 1e-6, strict=True)
    assert_allclose(vmap(grad(ours))(X), (formula(X + 1e-6) - formula(X - 1e-6)) / 2e-6, atol=1e-8)
    assert np.isnan(ours(np.array(np.nan)))


def test_normalisations():
    mask, weights = M > -0.5, np.array([1.0, -2, 0, 3])
    assert grad(nn.relu)(0.0) == 0
    assert_allclose(nn.gelu(X, approximate=False), X * scipy.special.ndtr(X))
    assert_allclose(nn.glu(M), M[:, :2] * expit(M[:, 2:]))
    assert_allclose(nn.softmax(X), scipy.special.softmax(X), strict=True)
    assert_allclose(nn.softmax(M, 0, mask), np.nan_to_num(np.exp(M) * mask / (np.exp(M) * mask).sum(0)))
    assert_allclose(nn.log_softmax(M, (0, 1)), scipy.special.log_softmax(M))
    assert_allclose(nn.logsumexp(M, 1, where=mask), np.log((np.exp(M) * mask).sum(1)))
    assert_allclose(
        nn.logsumexp(M + 900, 1, weights, True, True),
        scipy.special.logsumexp(M + 900, 1, weights, True, True),
    )
    assert_allclose(nn.layer_norm(M, weights, 1, epsilon=0), scipy.stats.zscore(M, -1) * weights + 1)
    assert nn.one_hot([[1, 5]], 2, dtype="int8", axis=0).tolist() == [[[0, 0]], [[1, 0]]]


def test_attention_with_groups_a_bias_and_masks(rng):
    q, (k, v), bias = (
        rng.normal(size=(2, 5, 4, 3)),
        rng.normal(size=(2, 2, 6, 2, 3)),
        rng.normal(size=(4, 5, 6)),
    )
    mask = np.arange(6) != 2
    scores = np.einsum("bqhd,bkhd->bhqk", q, k.repeat(2, 2)) / 3**0.5 + bias
    shares = scipy.special.softmax(np.where(mask & np.tri(5, 6, dtype=bool), scores, -np.inf), -1)
    expected = np.einsum("bhqk,bkhd->bqhd", shares, v.repeat(2, 2))
    assert_allclose(nn.dot_product_attention(q, k, v, bias, mask, is_causal=True), expected)
    unseen = jit(grad(lambda q: nn.dot_product_attention(q, k[0], v[0], mask=np.zeros(6, bool)).sum()))
    assert not unseen(q[0]).any()


def adam_by_hand(w, steps, decay):
    mean = square = 0
    for t in range(1, steps + 1):
        mean, square = 0.9 * mean + 0.1 * np.cos(w), 0.999 * square + 0.001 * np.cos(w) ** 2
        w = w - 0.1 * (mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8) + decay * w)
    return w


def sgd_by_hand(w, steps, momentum, nesterov):
    velocity = 0
    for t in range(steps):
        velocity = momentum * velocity + np.cos(w)
        w = w - 0.1 / (1 + t) * (np.cos(w) + momentum * velocity if nesterov else velocity)
    return w


@pytest.mark.parametrize("compiled", [jit, lambda f: f], ids=["jit", "plain"])
@pytest.mark.parametrize(
    ("optimiser", "by_hand"),
    [
        (optim.adam(0.1), lambda w: adam_by_hand(w, 4, 0)),
        (optim.adamw(0.1, weight_decay=0.3), lambda w: adam_by_hand(w, 4, 0.3)),
        (optim.sgd(lambda t: 0.1 / (1 + t)), lambda w: sgd_by_hand(w, 4, 0, False)),
        (optim.sgd(lambda t: 0.1 / (1 + t), 0.8), lambda w: sgd_by_hand(w, 4, 0.8, False)),
        (optim.sgd(lambda t: 0.1 / (1 + t), 0.8, True), lambda w: sgd_by_hand(w, 4, 0.8, True)),
    ],
)
def test_an_optimiser_keeps_each_dtype(optimiser, by_hand, compiled):
    @compiled
    def step(params, state):
        slopes = grad(lambda p: sum(np.sin(w).sum() for w in tree_leaves(p)))(params)
        updates, state = optimiser.update(slopes, state, params)
        return optim.apply_updates(params, updates), state

    params = {"single": X.astype("float32"), "rest": [M, 0.5]}
    state = optimiser.init(params)
    for _ in range(4):
        params, state = step(params, state)
    assert_allclose(params["single"], by_hand(X).astype("float32"), 1e-5, strict=True)
    assert_allclose([*params["rest"][0].ravel(), params["rest"][1]], by_hand(np.append(M, 0.5)))


@pytest.mark.parametrize(
    "call",
    [
        "linalg.solve(a, m)",
        "linalg.solve(a, m[:, 0], assume_a='sym', lower=True)",
        "linalg.solve(spd + np.tril(a, -1), m, assume_a='pos')",
        "linalg.solve_triangular(a, m)",
        "linalg.solve_triangular(a, m[:, 0], 'T', True, True)",
        "linalg.cholesky(spd)",
        "linalg.cho_solve(linalg.cho_factor(spd, True), m)",
        "linalg.inv(a), linalg.det(a), linalg.expm(a), linalg.eigh(a, eigvals_only=True)",
        "linalg.qr(m.T), linalg.qr(m.T, mode='economic'), linalg.qr(m, mode='r')",
        "linalg.svd(m, compute_uv=False)",
        "special.softmax(m), special.log_softmax(m, 1), special.logsumexp(m, 0), special.digamma(spd)",
        "special.expit(m), special.gammaln(spd), special.xlogy(m, 2.0), special.log_ndtr(m)",
    ],
)
def test_scipys_functions(call):
    def run(package, arrays):
        return eval(call, {"np": np, "linalg": package.linalg, "special": package.special, **arrays})

    arrays = {"a": A, "m": M, "spd": SPD}
    for found in jit(lambda given: run(graphc.scipy, given))(arrays), run(graphc.scipy, arrays):
        for ours, scipys in zip(tree_leaves(found), tree_leaves(run(scipy, arrays)), strict=True):
            assert_allclose(ours, scipys, 1e-10, 1e-12, strict=True)
