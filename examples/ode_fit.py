"""Fits the rates of a predator-prey model to noisy counts, and saves a plot of the fit.

The model is Lotka and Volterra's differential equation. `scipy.optimize` gets the Jacobian of its solution.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.optimize
from common import png_path
from matplotlib.figure import Figure

from graphc.func import jacfwd, jit
from graphc.solvers import odeint

TRUTH = {"birth": 1.5, "predation": 1.0, "death": 3.0, "conversion": 1.0}
START, NOISE = np.array([1.0, 1.0]), 0.1


def slopes(counts: np.ndarray, time: float, rates: np.ndarray) -> np.ndarray:
    """How fast the prey and the predators grow."""
    (prey, predators), (birth, predation, death, conversion) = counts, rates
    return np.stack([prey * (birth - predation * predators), predators * (conversion * prey - death)])


def residuals(log_rates: np.ndarray, times: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The errors of the logarithms of the counts, in units of their noise."""
    return (np.log(odeint(slopes, START, times, np.exp(log_rates)) / counts) / NOISE).ravel()


def save_plot(path: Path, times: np.ndarray, counts: np.ndarray, rates: np.ndarray) -> None:
    """Draws the counts as dots, and the model as curves."""
    figure, fine = Figure(figsize=(7, 3.5), layout="constrained"), np.linspace(times[0], times[-1], 400)
    axes = figure.subplots()
    for name, seen, curve in zip(["prey", "predators"], counts.T, odeint(slopes, START, fine, rates).T):
        (line,) = axes.plot(fine, curve, label=name)
        axes.plot(times, seen, ".", color=line.get_color())
    axes.set(xlabel="time", ylabel="count", title="Observed counts and the fitted model")
    axes.legend()
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=png_path, default="ode_fit.png", metavar="FILE.png")
    options = parser.parse_args(arguments)

    times = np.linspace(0, 10, 40)
    counts = odeint(slopes, START, times, np.array(list(TRUTH.values())))
    counts *= np.random.default_rng(0).lognormal(0, NOISE, counts.shape)

    # From a guess with quite another period, the fit would end in a local minimum.
    guess = np.log([2, 1.5, 2.5, 0.7])
    fit = scipy.optimize.least_squares(jit(residuals), guess, jit(jacfwd(residuals)), args=(times, counts))
    rates = np.exp(fit.x)
    errors = rates * np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    for (name, truth), rate, error in zip(TRUTH.items(), rates, errors):
        print(f"{name:>10} = {rate:.3f}, standard error {error:.3f} (truly {truth})")
    save_plot(options.picture, times, counts, rates)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
