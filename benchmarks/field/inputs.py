"""The inputs of each workload. Its docstring says what it computes, and what it is modelled on."""

import numpy as np
from tasks import Inputs, Task, Workload


def _doubles(draw, *shape, scale=1):
    return draw.normal(*shape, scale=scale, dtype="float64")


def _weights(draw, rows, columns):
    return draw.normal(rows, columns, scale=rows**-0.5)


def _flags(draw, share, *shape):
    return 1.0 * (draw.rng.random(shape) < share)


def gmm(draw, n=1000, d=10, k=25):
    """Log posterior and gradient of a Gaussian mixture with full covariances (ADBench, GradBench)."""
    roots = _doubles(draw, k, d, scale=0.3), _doubles(draw, k, d, d, scale=0.3)
    return Inputs([_doubles(draw, k), draw.rng.random((k, d)), *roots], [_doubles(draw, n, d)])


def bundle(draw, cameras=49, points=7776, n=31843):
    """Reprojection errors of bundle adjustment, and the blocks of their Jacobian (ADBench, GradBench)."""
    scene = _doubles(draw, cameras, 11, scale=0.2), _doubles(draw, points, 3) + np.array([0, 0, 10])
    which = draw.rng.integers(cameras, size=n), np.sort(draw.rng.integers(points, size=n))
    return Inputs([*scene, draw.rng.random(n)], [*which, _doubles(draw, n, 2)])


def ode(draw, n=1000, steps=100):
    """RK4 on the chain y[i]' = x[i] y[i - 1], with the gradient of the final state's sum (GradBench)."""
    return Inputs([draw.rng.random(n)], constants=[steps])


def kmeans(draw, n=10000, d=16, k=100):
    """A Newton step of k-means, from the gradient and the diagonal Hessian (GradBench)."""
    x = _doubles(draw, n, d)
    return Inputs([x[:k] + _doubles(draw, k, d, scale=0.01)], [x])


def least_squares(draw, n=4096, m=128):
    """Squared error of a polynomial against the sign function, with its gradient (GradBench)."""
    return Inputs([_doubles(draw, m)], [np.linspace(-1, 1, n)])


def jacobi(draw, n=350, steps=80):
    """Sweeps of a five-point stencil over the inside of a grid (NPBench's jacobi-2d)."""
    return Inputs([draw.rng.random((n, n))], constants=[steps])


def nbody(draw, n=100, steps=100):
    """Leapfrog steps of bodies under softened gravity (NPBench)."""
    return Inputs([*_doubles(draw, 2, n, 3), draw.rng.random(n) / n], constants=[steps])


def floyd_warshall(draw, n=200):
    """All shortest paths of a dense graph, in int32 (NPBench)."""
    return Inputs([draw.rng.integers(1, 1000, size=(n, n), dtype="int32")])


def covariance(draw, n=600, d=500):
    """The covariance and the correlation of a table's columns (NPBench)."""
    return Inputs([_doubles(draw, n, d)])


def seawater(draw, n=64):
    """A 60-term equation of state: density, and the slope of enthalpy in temperature (pyhpc-benchmarks)."""
    tables = [[(0.1 + draw.rng.random(4 - i)).tolist() for i in range(4)] for _ in range(6)]
    salinity, temperature = draw.rng.random((2, n, n, n))
    return Inputs([1 + salinity, temperature, draw.rng.random(n)], constants=[tables])


def radon(draw, n=12573, counties=386):
    """Log density and gradient of a regression whose intercept and slope vary by county (posteriordb)."""
    data = np.sort(draw.rng.integers(counties, size=n)), _flags(draw, 0.2, n), _doubles(draw, n)
    return Inputs([_doubles(draw, 5, scale=0.3), *_doubles(draw, 2, counties)], data)


def irt(draw, items=20, people=500):
    """Log density and gradient of a two-parameter logistic model of test answers (posteriordb)."""
    top, ability = _doubles(draw, 4, scale=0.3), _doubles(draw, people)
    questions = _doubles(draw, items, scale=0.3), _doubles(draw, items)
    return Inputs([top, ability, *questions], [_flags(draw, 0.6, items, people)])


def hmm(draw, n=500, k=4):
    """Log likelihood and gradient of a Gaussian hidden Markov model, by the forward pass (posteriordb)."""
    model = _doubles(draw, k, k), _doubles(draw, k), _doubles(draw, k, scale=0.3)
    return Inputs(model, [_doubles(draw, n)])


def gaussian_process(draw, n=200):
    """Log marginal likelihood of a Gaussian process, with its gradient in three scales (posteriordb)."""
    x = draw.rng.uniform(-4, 4, n)
    return Inputs([np.array([0.1, 0.2, -1.0])], [x, np.sin(x) + _doubles(draw, n, scale=0.3)])


def lotka_volterra(draw, years=20, steps_a_year=10):
    """Log density and gradient of predator and prey counts, solved by RK4 (posteriordb)."""
    start = np.log([0.55, 0.028, 0.8, 0.024]), np.log([33.0, 6.0]), np.log([0.25, 0.25])
    return Inputs(start, [np.exp(3 + _doubles(draw, years, 2))], constants=[steps_a_year])


def kalman(draw, n=200, states=4, seen=2):
    """Log likelihood of a Kalman filter, with its gradient in all the model (statsmodels, dynamax)."""
    transition = 0.8 * np.eye(states) + _doubles(draw, states, states, scale=0.05)
    noises = _doubles(draw, states, scale=0.3), _doubles(draw, seen, scale=0.3)
    return Inputs([transition, _doubles(draw, seen, states), *noises], [_doubles(draw, n, seen)])


def per_example(draw, n=128, d=64, hidden=64):
    """The gradient of a small classifier for each example by itself (Opacus, JAX's cookbook)."""
    weights = _weights(draw, d, hidden), draw.normal(hidden), _weights(draw, hidden, 10)
    return Inputs(weights, [draw.normal(n, d), draw.rng.integers(10, size=n)])


def hessian(draw, n=1000, d=50):
    """The dense Hessian of a logistic regression with a Cauchy prior (Stan's Laplace approximation)."""
    return Inputs([_doubles(draw, d, scale=0.2)], [_doubles(draw, n, d), _flags(draw, 0.5, n)])


def pinn_step(draw, n=2000, hidden=32):
    """Training a network on the residual of Burgers' equation and on its initial values (DeepXDE)."""
    layers = []
    for rows, columns in (2, hidden), (hidden, hidden), (hidden, hidden), (hidden, 1):
        layers += [_weights(draw, rows, columns), draw.normal(columns, scale=0.1)]
    return Inputs(layers, [*draw.normal(2, n), draw.normal(n // 10)])


def sinkhorn(draw, n=200, d=3, steps=30):
    """Entropic transport between two clouds, in logarithms, with the gradient through the loop (OTT)."""
    return Inputs([draw.normal(n, d)], [draw.normal(n, d)], constants=[steps])


def gpt_step(draw, batch=8, length=64, width=128, heads=4):
    """Training a character model of one causal transformer block (nanoGPT)."""
    shapes = (65, width), (length, width), (width, 3 * width), (width, width), (width, 4 * width)
    weights = [_weights(draw, *shape) for shape in (*shapes, (4 * width, width))]
    gains = 1 + draw.normal(3, width, scale=0.1)
    return Inputs([*weights, *gains], [*draw.rng.integers(65, size=(2, batch, length))], constants=[heads])


def fft_convolution(draw, channels=64, n=4096):
    """Causal convolution of each channel with a filter of its own length, by FFT (S4, Hyena)."""
    return Inputs([*draw.normal(2, channels, n)])


def message_passing(draw, nodes=2708, edges=10556, width=64):
    """One round of a graph network on a graph of Cora's size, with the gradient (PyG, Jraph)."""
    weights = _weights(draw, 2 * width, width), _weights(draw, 2 * width, width)
    return Inputs([*weights, draw.normal(nodes, width)], [*draw.rng.integers(nodes, size=(2, edges))])


def elasticity(draw, n=10000):
    """Neo-Hookean energy and forces of tetrahedra: 3 x 3 inverses, products and determinants (JAX-FEM)."""
    edges, rest = np.eye(3) + _doubles(draw, 2, n, 3, 3, scale=0.1)
    return Inputs([edges], [rest])


_PROGRAMS = (
    *(gmm, bundle, ode, kmeans, least_squares, jacobi, nbody, floyd_warshall, covariance, seawater),
    *(radon, irt, hmm, gaussian_process, lotka_volterra, kalman),
    *(per_example, hessian, sinkhorn, fft_convolution, message_passing, elasticity),
)
FIELD = {make.__name__: Workload(Task.OUTPUTS, make) for make in _PROGRAMS}
FIELD |= {make.__name__: Workload(Task.STEP, make) for make in (pinn_step, gpt_step)}
