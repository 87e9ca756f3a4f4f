"""Fits a Gaussian process to noisy readings of a curve, by maximising its marginal likelihood."""

import argparse

import numpy as np
import scipy.optimize
from common import positive

import graphc
import graphc.tensor as T
from graphc import Variable
from graphc.compile import Function
from graphc.tensor import slinalg

NOISE = 0.2


def curve(x: np.ndarray) -> np.ndarray:
    """What the process is to find."""
    return np.sin(2 * x) + x / 3


def compile_process(x: np.ndarray, y: np.ndarray) -> tuple[Function, Function]:
    """Two functions of the logarithms of the length scale, the amplitude and the noise.

    The first gives the negative log marginal likelihood of the readings `y` at `x`, and its gradient. The
    second also takes new places, and gives the curve's mean and standard deviation there.
    """
    log_scales, places = T.dvector("log_scales"), T.dvector("places")
    length, amplitude, noise = (T.exp(log_scales[k]) for k in range(3))

    def covariance(a: np.ndarray, b: np.ndarray | Variable) -> Variable:
        distances = T.sub(a[:, None], b[None, :]) / length
        return amplitude**2 * T.exp(-(distances**2) / 2)

    factor = slinalg.cholesky(covariance(x, x) + noise**2 * np.eye(len(x)))
    whitened = slinalg.solve_lower_triangular(factor, y)
    cost = T.sum(whitened**2 + np.log(2 * np.pi)) / 2 + T.sum(T.log(T.diagonal(factor)))
    objective = graphc.function([log_scales], [cost, graphc.grad(cost, log_scales)])

    explained = slinalg.solve_lower_triangular(factor, covariance(x, places))
    mean, variance = T.dot(whitened, explained), amplitude**2 - T.sum(explained**2, axis=0)
    return objective, graphc.function([log_scales, places], [mean, T.sqrt(variance)])


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=positive, default=400)
    options = parser.parse_args(arguments)

    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 4, options.points)
    objective, predict = compile_process(x, rng.normal(curve(x), NOISE))
    # The bounds keep the covariance clear of being singular.
    fit = scipy.optimize.minimize(objective, np.zeros(3), jac=True, bounds=[(-5, 5)] * 3)
    length, amplitude, noise = np.exp(fit.x)
    print(f"{fit.nfev} evaluations, log marginal likelihood {-fit.fun:.2f}")
    print(f"length scale {length:.3f}, amplitude {amplitude:.3f}, noise {noise:.3f} (truly {NOISE})")

    places = np.linspace(-4, 4, 200)
    mean, deviation = predict(fit.x, places)
    errors = mean - curve(places)
    print(f"root mean square error of the curve: {np.sqrt(np.mean(errors**2)):.3f}")
    print(f"within two standard deviations: {np.mean(abs(errors) < 2 * deviation):.0%}")


if __name__ == "__main__":
    main()
