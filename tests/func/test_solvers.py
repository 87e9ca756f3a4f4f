"""The solvers, against SciPy's, closed forms and finite differences."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import graphc
import graphc.tensor as T
from graphc.func import grad, hessian, jacfwd, jit, value_and_grad, vmap
from graphc.solvers import BREAKDOWN, STEP_LIMIT, SUCCESS, cg, fixed_point, odeint, root
from graphc.testing import verify_grad


def lotka_volterra(y, t, p):
    (u, v), (a, b, c, d) = y, p
    return np.stack([a * u - b * u * v, d * u * v - c * v])


def arenstorf(y, t, p):
    (x, z, dx, dz), (mu,) = y, p
    earth, moon = (1 - mu) / ((x + mu) ** 2 + z**2) ** 1.5, mu / ((x - 1 + mu) ** 2 + z**2) ** 1.5
    return [dx, dz, x + 2 * dz - earth * (x + mu) - moon * (x - 1 + mu), z - 2 * dx - (earth + moon) * z]


def robertson(y, t, p):
    decay, back, pairing = 0.04 * p[0] * y[0], 1e4 * p[1] * y[1] * y[2], 3e7 * y[1] ** 2
    return np.stack([back - decay, decay - back - pairing, pairing])


#: The function, the start, the times, the parameters, the method, and SciPy's method.
PROBLEMS = {
    "lotka_volterra": (lotka_volterra, [1, 1], np.linspace(0, 10, 21), [1.5, 1, 3, 1], "dopri5", "DOP853"),
    "arenstorf": (
        arenstorf,
        [0.994, 0, 0, -2.00158510637908],
        np.linspace(0, 12, 5),
        [0.012277471],
        "dopri5",
        "DOP853",
    ),
    "robertson": (robertson, [1, 0, 0], np.r_[0, np.logspace(-3, 5, 9)], [1, 1], "rodas4", "LSODA"),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_solution_and_its_gradients_match_scipy(name, rng):
    f, y0, ts, p, method, theirs = PROBLEMS[name]
    point = [np.array(x, float) for x in (y0, ts, p)]
    weights = rng.normal(size=(len(ts), len(y0)))

    def scipys(y0, ts, p):
        return solve_ivp(lambda t, y: f(y, t, p), ts[[0, -1]], y0, theirs, ts, rtol=1e-13, atol=1e-17).y.T

    def cost(y0, ts, p):
        ys = odeint(f, y0, ts, p, rtol=1e-11, atol=1e-14, method=method)
        return (ys * weights).sum(), ys

    (_, ys), gradients = jit(value_and_grad(cost, (0, 1, 2), has_aux=True))(*point)
    assert_allclose(ys, scipys(*point), 1e-6, 1e-8 * abs(ys).max(0).min())
    for position, gradient in enumerate(gradients):
        step = rng.uniform(0.5, 1, gradient.shape) * 1e-7
        ahead, behind = (
            scipys(*[x + by * step if k == position else x for k, x in enumerate(point)]) for by in (1, -1)
        )
        assert_allclose(gradient @ step, ((ahead - behind) * weights).sum() / 2, 1e-4)


@pytest.mark.parametrize("method", ["dopri5", "rodas4", "rk4"])
def test_a_tree_of_complex_and_real_unknowns_backwards_in_time(method):
    ts = np.array([1.0, 1.0, 0.75, 0.5, 0.5])

    def f(y, t, rate):
        return {"wave": 1j * rate * y["wave"], "clock": np.cos(t)}

    def solve(rate):
        return odeint(f, {"wave": np.ones((1, 2), complex), "clock": 0}, ts, rate, method=method, substeps=20)

    with graphc.change_flags(mode="FAST_COMPILE"):
        found, slopes = solve(2.0), jacfwd(solve)(2.0)
    assert_allclose(found["wave"][:, 0, 1], np.exp(2j * (ts - 1)), 1e-6)
    assert_allclose(slopes["wave"][:, 0, 1], 1j * (ts - 1) * np.exp(2j * (ts - 1)), 0, 1e-6)
    assert_allclose(found["clock"], np.sin(ts) - np.sin(1), 0, 1e-6)


def test_an_ode_under_vmap_and_to_second_order():
    def end(rate):
        return odeint(lambda y, t: -rate * y * t, np.float32(1), [0, 2])[-1]

    rates = np.linspace(0.1, 1, 8, dtype="float32")
    assert_allclose(jit(vmap(hessian(end)))(rates), 4 * np.exp(-2 * rates), 2e-3, strict=True)


def test_the_gradient_of_a_long_solution_keeps_within_its_memory():
    def cost(y0):
        return odeint(lambda y, t: np.roll(y, 1) - np.roll(y, -1), y0, [0, 200])[-1, 0]

    y0 = np.sin(np.arange(500.0) ** 2)
    with graphc.change_flags(loop_megabytes=1):
        profiled = jit(grad(cost)).compile(y0).copy(profile=True)
    matrix = np.eye(500, k=-1) - np.eye(500, k=1) + np.eye(500, k=499) - np.eye(500, k=-499)
    assert_allclose(profiled(y0), scipy.linalg.expm(200 * matrix)[0], 0, 1e-4)
    peak, profiled.profile.call_count = profiled.profile.peak_bytes, 0
    assert peak < 5e6


def test_a_failure_raises_or_gives_a_status(each_mode):
    def blowing_up(y0, **options):
        return odeint(
            lambda y, t: y * y, y0, [0, 0.5, 2], rtol=1e-3, max_steps=options.pop("steps", 999), **options
        )

    ys, status = jit(vmap(lambda y0: blowing_up(y0, return_status=True)))(np.array([0.25, 1, np.nan]))
    assert_array_equal(status, [SUCCESS, BREAKDOWN, BREAKDOWN])
    assert_allclose(ys, [[0.25, 1 / 3.5, 0.5], *np.full((2, 3), np.nan)], 1e-3)
    with pytest.raises(RuntimeError, match="odeint has not finished within max_steps"):
        grad(lambda y0: blowing_up(y0, steps=3).sum())(1.0)
    with pytest.raises(ValueError, match="all rise or all fall"):
        odeint(lambda y, t: y, 1.0, [0, 2, 1], rtol=1e-3)


A = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 5]])
#: Each solves `A @ x + x ** 3 == b`, or the linear system for `b` and a matrix that depends on it.
SOLVERS = {
    "root": lambda b: root(lambda x, b: A @ x + x**3 - b, np.zeros(3), b),
    "fixed_point": lambda b: fixed_point(lambda x: x - (A @ x + x**3 - b) / 6, np.zeros(3)),
    "cg": lambda b: cg(lambda x: A @ x + b * b * x, b),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_an_equation_is_solved_under_vmap_with_derivatives_of_any_order(name, rng):
    solver, bs = SOLVERS[name], rng.uniform(-1, 1, (8, 3))
    x, jacobians = jit(vmap(lambda b: (solver(b), jacfwd(solver)(b))))(bs)
    assert_allclose(x @ A + (bs * bs * x if name == "cg" else x**3), bs, 1e-9, 1e-11)
    slopes = np.linalg.inv(A + np.eye(3) * (bs * bs if name == "cg" else 3 * x * x)[:, None])
    assert_allclose(jacobians, slopes * (1 - 2 * bs * x)[:, None] if name == "cg" else slopes, 1e-8, 1e-10)
    verify_grad(
        lambda b: solver(b.with_static_shape([3])), [bs[0]], order=2, eps=1e-5, n_tests=1, mode="FAST_COMPILE"
    )


def test_newtons_steps_are_shortened_where_they_would_diverge(each_mode):
    found = root(lambda z: {"x": np.arctan(z["x"] - 1), "w": z["w"] ** 2 + 4}, {"x": 30.0, "w": 1 + 1j})
    assert_allclose([found["x"], found["w"]], [1, 2j])


@pytest.mark.parametrize(
    ("solve", "expected"),
    [
        (lambda **options: root(lambda x: x * x + 1, 3.0, **options), BREAKDOWN),
        (lambda **options: root(lambda x: x * x - 1, 0.0, **options), BREAKDOWN),
        (lambda **options: fixed_point(lambda x: -x, 1.0, max_steps=9, **options), STEP_LIMIT),
        (lambda **options: fixed_point(lambda x: x * x, 2.0, **options), BREAKDOWN),
        (lambda **options: cg(np.diag([1.0, -1.0]), np.ones(2), **options), BREAKDOWN),
    ],
)
def test_an_equation_without_a_solution_raises_or_gives_a_status(solve, expected):
    with graphc.change_flags(mode="FAST_COMPILE"):
        x, status = solve(return_status=True)
        assert status == expected and np.isnan(x).all()
        with pytest.raises(RuntimeError, match="return_status"):
            solve()


def test_the_graph_front_end_with_free_lengths_pickles_and_saves(tmp_path):
    b, ts = T.dvectors("b", "ts")
    x = odeint(lambda y, t: -y, root(lambda x: x**3 - b, T.ones_like(b)), ts, rtol=1e-6)
    f = graphc.function([b, ts], x, "FAST_COMPILE")
    f.save(tmp_path / "m.graphc")
    model = graphc.load(tmp_path / "m.graphc")
    assert_allclose(pickle.loads(pickle.dumps(f))([8, 27], [0, 1]), [[2, 3], [2 / np.e, 3 / np.e]], 1e-5)
    slope = graphc.grad(model.outputs[0][-1].sum(), model.inputs[0])
    assert_allclose(graphc.function(model.inputs, slope)([8], [0, 1]), [1 / 12 / np.e], 1e-5)
