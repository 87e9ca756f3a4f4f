"""Times PyMC's models on graphc, on PyMC's default backend (Numba) and on JAX. Prints a Markdown table.

Each measurement has a process of its own, empty caches, and one thread for each chain.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np
import nutpie
import pymc
from pymc_models import MODELS

import graphc.pymc

BY_NAME = {make.__name__: make for make in MODELS}
COLUMNS = {"first": "first gradient, s", "each": "gradient, µs", "sample": "compile and sample, s"}


def gradient(model: pymc.Model, backend: str) -> dict[str, float]:
    """The log density with its gradient, through PyTensor."""
    start = time.perf_counter()
    f = model.logp_dlogp_function(ravel_inputs=True, mode=backend.upper())
    f.set_extra_values({})
    point = np.concatenate([np.ravel(model.initial_point(0)[x.name]) for x in model.continuous_value_vars])
    point += 0.1 * np.random.default_rng(0).normal(size=point.size)
    f(point)
    first, timer = time.perf_counter() - start, timeit.Timer(lambda: f(point))
    count, _ = timer.autorange()
    return {"first": first, "each": 1e6 * min(timer.repeat(5, count)) / count}


def sample(model: pymc.Model, backend: str) -> dict[str, float]:
    """From the model to 500 draws in each of two chains, after as many for tuning."""
    start = time.perf_counter()
    if backend == "graphc":
        compiled = graphc.pymc.compile_model(model)
    else:
        compiled = nutpie.compile_pymc_model(model, backend=backend)
    nutpie.sample(compiled, tune=500, draws=500, chains=2, cores=2, seed=1, progress_bar=False)
    return {"sample": time.perf_counter() - start}


TASKS = {"gradient": gradient, "sample": sample}


def measured_apart(task: str, name: str, backend: str) -> dict[str, float]:
    """One task's figures, from a new process."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"GRAPHC_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
        settings["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
        command = [sys.executable, __file__, name, "--backends", backend, "--here", task]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    """Runs the race."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BY_NAME), metavar="MODEL")
    parser.add_argument("--backends", nargs="+", default=["graphc", "numba", "jax"])
    parser.add_argument("--here", choices=TASKS, help="one measurement, in this process")
    options = parser.parse_args()
    if options.here:
        model = BY_NAME[options.names[0]](np.random.default_rng(0))
        return print(json.dumps(TASKS[options.here](model, options.backends[0])))
    print(f"| {' / '.join(options.backends)} | {' | '.join(COLUMNS.values())} |\n|---|--:|--:|--:|")
    for name in options.names:
        rows = [
            measured_apart("sample", name, b) | ({} if b == "jax" else measured_apart("gradient", name, b))
            for b in options.backends
        ]
        cells = [" / ".join(f"{row[key]:.1f}" for row in rows if key in row) for key in COLUMNS]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
