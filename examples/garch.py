"""Fits a GARCH(1, 1) model of volatility with `scipy.optimize`, and finds the parameters of its simulation.

A return is normal. Its variance is `omega + alpha * return**2 + beta * variance`, from the day before.
"""

import argparse
import time

import numpy as np
import scipy.optimize
from common import positive

import graphc
import graphc.tensor as T
from graphc import Variable

TRUTH = {"omega": 0.05, "alpha": 0.1, "beta": 0.85}


def simulate(days: int) -> np.ndarray:
    """Returns that follow the true model."""
    omega, alpha, beta = TRUTH.values()
    returns, variance = np.random.default_rng(0).normal(size=days), omega / (1 - alpha - beta)
    for day in range(days):
        returns[day] *= np.sqrt(variance)
        variance = omega + alpha * returns[day] ** 2 + beta * variance
    return returns


def negative_log_likelihood(theta: Variable, returns: Variable) -> Variable:
    """Of all returns but the first, whose variance is taken to be that of the whole series."""

    def next_variance(last_return: Variable, last_variance: Variable) -> Variable:
        return theta[0] + theta[1] * last_return**2 + theta[2] * last_variance

    variances, _ = graphc.scan(next_variance, sequences=returns[:-1], outputs_info=returns.var())
    return T.sum(T.log(2 * np.pi * variances) + returns[1:] ** 2 / variances) / 2


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=positive, default=20_000)
    options = parser.parse_args(arguments)

    theta = T.dvector("theta")
    cost = negative_log_likelihood(theta, graphc.shared(simulate(options.days)))
    objective = graphc.function([theta], [cost, graphc.grad(cost, theta)])
    information = graphc.function([theta], graphc.gradient.hessian(cost, theta))

    start = time.perf_counter()
    bounds = [(1e-6, None), (0, 1), (0, 0.999)]
    fit = scipy.optimize.minimize(objective, [0.5, 0.3, 0.3], jac=True, bounds=bounds)
    milliseconds = 1000 * (time.perf_counter() - start)
    print(f"log likelihood {-fit.fun:.3f}, after {fit.nfev} evaluations in {milliseconds:.0f} ms")

    errors = np.sqrt(np.diag(np.linalg.inv(information(fit.x))))
    for (name, truth), estimate, error in zip(TRUTH.items(), fit.x, errors):
        print(f"{name:>5} = {estimate:.4f}, standard error {error:.4f} (truly {truth})")


if __name__ == "__main__":
    main()
