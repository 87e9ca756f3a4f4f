"""Measures one system in this process. `run.py` starts it, and reads the files that it leaves."""

import importlib
import json
import resource
import statistics
import sys
import time
import timeit
from pathlib import Path

import numpy as np
from tasks import DEVICE, Task
from workloads import SUITES, WORKLOADS

#: Each system's module, and the function in it that builds a workload.
SYSTEMS = {
    "graphc": ("with_graphc", "build"),
    "jax": ("with_jax", "build"),
    "torch": ("with_torch", "build"),
    "torch.compile": ("with_torch", "build_compiled"),
    "c": ("field.with_c", "build"),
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


def waiting(build, wait):
    """`build` for a GPU, where a call ends only when the device has done its work."""

    def build_waiting(*arguments):
        queue_work, read_variables = build(*arguments)
        return lambda: (queue_work(), wait())[0], read_variables

    return build_waiting


def peak_megabytes():
    """The most memory that this process has had so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def first_call(build, formula, task, inputs):
    """The function that does the task, its first results, and the seconds until they came."""
    start = time.perf_counter()
    run, read_variables = build(formula, task, inputs)
    results = run()
    first = time.perf_counter() - start
    results = [np.asarray(result.cpu() if hasattr(result, "cpu") else result).copy() for result in results]
    if task is Task.STEP:
        results += [np.asarray(new) - old for new, old in zip(read_variables(), inputs.variables)]
    return run, results, first


def measure(build, formula, workload, sizes):
    """The results to compare, and the figures."""
    before = peak_megabytes()
    run, results, first = first_call(build, formula, workload.task, workload.inputs(sizes))
    figures = {"first": first, "call": seconds_per_call(run), "memory": peak_megabytes() - before}
    if workload.is_deep:
        _, results, _ = first_call(build, formula, workload.task, workload.exact_inputs(sizes))
    return results, figures


def formula_of(system, name):
    """The workload, as it is written for the system."""
    module_name = SYSTEMS[system][0]
    if name in SUITES["field"] and system in ("graphc", "jax"):
        module_name = f"field.{module_name}"
    if not hasattr(module := importlib.import_module(module_name), name):
        raise NotImplementedError(f"{module_name} has no such formula.")
    return getattr(module, name)


def main(system, folder, sizes, *names):
    """Writes `NAME.npz` into `folder` for each workload that the system can run."""
    module_name, builder = SYSTEMS[system]
    module = importlib.import_module(module_name)
    for name in names:
        print(f"{system}: {name}", file=sys.stderr)
        workload = WORKLOADS[name]
        try:
            build, formula = getattr(module, builder), formula_of(system, name)
            build = build if DEVICE == "cpu" else waiting(build, module.wait)
            results, figures = measure(build, formula, workload, json.loads(sizes))
        except NotImplementedError as reason:
            print(f"  left out: {reason}", file=sys.stderr)
        else:
            np.savez(Path(folder, name), *results, **figures, version=module.VERSION)


if __name__ == "__main__":
    main(*sys.argv[1:])
