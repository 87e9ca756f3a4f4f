"""Samples a Kalman filter of pymc-extras and a media-mix model of pymc-marketing, with graphc and Numba.

Each time is from the model to the draws, in a process of its own with empty caches.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import nutpie
import pandas
import pymc as pm
import pytensor.tensor as pt
from pymc_extras.statespace import structural
from pymc_marketing.mmm import MMM, GeometricAdstock, LogisticSaturation

import graphc.pymc


def kalman_filter():
    """A level, a trend and noise, for 100 days."""
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0.1, 0.3, 100)) + rng.normal(0, 0.5, 100)
    parts = structural.LevelTrend(order=2, innovations_order=1) + structural.MeasurementError(name="obs")
    space = parts.build(verbose=False)
    with pm.Model(coords=space.coords) as model:
        pm.Deterministic("P0", pt.eye(2), dims=space.param_dims["P0"])
        pm.Normal("initial_level_trend", dims=space.param_dims["initial_level_trend"])
        pm.HalfNormal("sigma_level_trend", dims=space.param_dims["sigma_level_trend"])
        pm.HalfNormal("sigma_obs")
        space.build_statespace_graph(pandas.DataFrame({"y": y}, pandas.date_range("2020", periods=100)))
    return model


def media_mix():
    """Three channels with adstock and saturation, and a yearly season, for 150 weeks."""
    rng, channels = np.random.default_rng(0), ["tv", "radio", "search"]
    spending = pandas.DataFrame(rng.gamma(2, 1, (150, 3)), columns=channels)
    sales = pandas.Series(3 + np.tanh(spending / 3) @ [2, 1, 1.5] + rng.normal(0, 0.3, 150), name="y")
    mix = MMM(
        date_column="date",
        channel_columns=channels,
        adstock=GeometricAdstock(l_max=8),
        saturation=LogisticSaturation(),
        yearly_seasonality=2,
    )
    mix.build_model(spending.assign(date=pandas.date_range("2020", periods=150, freq="W")), sales)
    return mix.model


MODELS = {make.__name__: make for make in (kalman_filter, media_mix)}


def measure(name: str, backend: str) -> None:
    """Prints the seconds, and the posterior mean of the model's last variable."""
    model, start = MODELS[name](), time.perf_counter()
    compiled = (graphc.pymc.compile_model if backend == "graphc" else nutpie.compile_pymc_model)(model)
    middle = time.perf_counter()
    trace = nutpie.sample(compiled, tune=500, draws=500, chains=2, seed=1, progress_bar=False)
    last = trace.posterior[model.free_RVs[-1].name]
    print(f"| `{name}` | {backend} | {middle - start:.1f} | {time.perf_counter() - middle:.1f} |", end=" ")
    print(f"{last.name} = {last.mean():.4f} ± {last.std():.4f} |")


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--here", nargs=2, metavar=("MODEL", "BACKEND"), help="one row, in this process")
    if here := parser.parse_args().here:
        return measure(*here)
    print("| model | backend | compiling, s | sampling, s | posterior |\n|---|---|--:|--:|---|", flush=True)
    for name in MODELS:
        for backend in ("graphc", "numba"):
            with tempfile.TemporaryDirectory() as cache:
                caches = {"GRAPHC_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
                settings = os.environ | caches | {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
                subprocess.run([sys.executable, __file__, "--here", name, backend], env=settings, check=True)


if __name__ == "__main__":
    main()
