"""Measures one system in this process. `run.py` starts it, and reads the files that it leaves."""

import importlib
import json
import statistics
import sys
import time
import timeit
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, Task

#: Each system's module, and the function in it that builds a workload.
SYSTEMS = {
    "graphc": ("with_graphc", "build"),
    "jax": ("with_jax", "build"),
    "torch": ("with_torch", "build"),
    "torch.compile": ("with_torch", "build_compiled"),
}
ROUNDS = 9
ROUND_SECONDS = 0.1


def seconds_per_call(run):
    """The median over the rounds, each of as many calls as fill it."""
    timer, calls = timeit.Timer(run), 1
    while (elapsed := timer.timeit(calls)) < ROUND_SECONDS / 2:
        calls *= 2
    calls = max(1, round(calls * ROUND_SECONDS / elapsed))
    return statistics.median(timer.repeat(ROUNDS, calls)) / calls


def first_call(build, formula, task, inputs):
    """The function that does the task, its first results, and the seconds until they came."""
    start = time.perf_counter()
    run, read_variables = build(formula, task, inputs)
    results = run()
    first = time.perf_counter() - start
    results = [np.asarray(result).copy() for result in results]
    if task is Task.STEP:
        results += [np.asarray(new) - old for new, old in zip(read_variables(), inputs.variables)]
    return run, results, first


def measure(build, formula, workload, sizes):
    """The results to compare, the seconds to the first result, and the seconds that a later call takes."""
    run, results, first = first_call(build, formula, workload.task, workload.inputs(sizes))
    call = seconds_per_call(run)
    if workload.is_deep:
        _, results, _ = first_call(build, formula, workload.task, workload.exact_inputs(sizes))
    return results, first, call


def main(system, folder, sizes, *names):
    """Writes `NAME.npz` into `folder` for each workload that the system can run."""
    module_name, builder = SYSTEMS[system]
    module = importlib.import_module(module_name)
    for name in names:
        print(f"{system}: {name}", file=sys.stderr)
        workload = WORKLOADS[name]
        try:
            if not hasattr(module, name):
                raise NotImplementedError(f"{module_name}.py has no such formula.")
            build, formula = getattr(module, builder), getattr(module, name)
            results, first, call = measure(build, formula, workload, json.loads(sizes))
        except NotImplementedError as reason:
            print(f"  left out: {reason}", file=sys.stderr)
        else:
            np.savez(Path(folder, name), *results, first=first, call=call, version=module.VERSION)


if __name__ == "__main__":
    main(*sys.argv[1:])
