"""Fits a PyMC model with an intercept for each of several groups, and saves ArviZ's plot of the posterior.

It needs the extra `pymc`. The only line that is not plain PyMC is the one that samples.
"""

import argparse
import time

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from common import png_path

import graphc.pymc

GROUPS, ROWS, SLOPE, NOISE = 12, 600, -0.7, 0.5


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=png_path, default="pymc_regression.png", metavar="FILE.png")
    options = parser.parse_args(arguments)

    rng = np.random.default_rng(0)
    group, x = rng.integers(GROUPS, size=ROWS), rng.normal(size=ROWS)
    y = rng.normal(rng.normal(1.5, 0.6, GROUPS)[group] + SLOPE * x, NOISE)

    start = time.perf_counter()
    with pm.Model(coords={"group": range(GROUPS)}):
        intercept = pm.Normal("intercept", pm.Normal("centre", 0, 5), pm.HalfNormal("spread"), dims="group")
        slope = pm.Normal("slope", 0, 5)
        pm.Normal("y", intercept[group] + slope * x, pm.HalfNormal("noise"), observed=y)
        trace = graphc.pymc.sample(random_seed=1)
    print(f"compiled and sampled in {time.perf_counter() - start:.1f} s")

    for name, truth in {"slope": SLOPE, "noise": NOISE}.items():
        print(f"{name} = {trace.posterior[name].mean():.3f} (truly {truth})")
    arviz.plot_forest(trace, var_names=["intercept", "slope"], combined=True)
    plt.savefig(options.picture)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
