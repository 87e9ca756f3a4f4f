"""Measures how compile time, run time and memory grow, when a graph or a loop is made ten times as large.

Each shape runs in a new process, under a cap on its address space. It is compiled twice, and the second
time finds its kernels in the cache. So that time is for building, differentiating, rewriting and planning.
"""

import argparse
import concurrent.futures
import functools
import resource
import sys
import time
from pathlib import Path

import numpy as np

import graphc
import graphc.tensor as T

CAP_BYTES = 2 * 2**30
#: A figure may grow by this much more than the work does.
SLACK = 1.3
SHAPES = {}
rng = np.random.default_rng(0)


def shape(size):
    """Registers a function from a size to a graph's outputs and its inputs' values."""

    def register(build):
        SHAPES[build.__name__] = build, size
        return build

    return register


def given(*shapes, dtype="float64", scale=1.0):
    """Inputs with random values of these shapes, as a dict."""
    return {
        T.tensor(dtype, shape=[None] * len(s)): (scale * rng.normal(size=s)).astype(dtype) for s in shapes
    }


def steps_of(step, first, count, **options):
    """All the states of a loop."""
    return graphc.scan(step, outputs_info=first, n_steps=count, **options)[0]


# Graphs. The size is the number of links or terms.


@shape(100)
def chain_gradient(n):
    """`h = h + tanh(h) / 8`"""
    (x,) = values = given((2000,))
    h = functools.reduce(lambda h, _: h + T.tanh(h) / 8, range(n), x)
    return [graphc.grad(h.sum(), x)], values


@shape(20)
def layers_gradient(n):
    """Dense layers, each with its own weights"""
    x, *weights = values = given(*[(64, 64)] * (n + 1), scale=0.1)
    return graphc.grad(functools.reduce(lambda h, w: T.tanh(h @ w), weights, x).sum(), weights), values


@shape(7)
def unrolled_gradient(n):
    """`tanh(h @ W)` written out, with one `W` of 32 MB"""
    h, w = values = given((4, 2000), (2000, 2000), scale=0.02)
    return [graphc.grad(functools.reduce(lambda h, _: T.tanh(h @ w), range(n), h).sum(), w)], values


@shape(6)
def sum_of_products(n):
    """Each product has 32 MB"""
    values = given(*[(2000, 4)] * n)
    return [sum(x @ x.T for x in values)], values


@shape(6)
def sum_from_the_right(n):
    """The same, as `a + (b + (c + ...))`"""
    values = given(*[(2000, 4)] * n)
    return [functools.reduce(lambda total, x: x @ x.T + total, values, 0)], values


@shape(50)
def fan_out(n):
    """One value, with a result for each of its users"""
    (x,) = values = given((2000,))
    h = T.tanh(x)
    return [(h * x[i]).max() for i in range(n)], values


@shape(50)
def fan_in_gradient(n):
    """A sum of terms that all use one value"""
    x, *scales = values = given((2000,), *[()] * n)
    return graphc.grad(sum(T.sin(x * s).sum() for s in scales), [x, *scales]), values


@shape(50)
def join(n):
    """`concatenate` of vectors"""
    values = given(*[(2000,)] * n)
    return [T.concatenate(list(values))], values


@shape(50)
def join_gradient(n):
    """The gradient of that, for each vector"""
    values = given(*[(2000,)] * n)
    return graphc.grad(T.tanh(T.concatenate(list(values))).sum(), list(values)), values


@shape(50)
def stack_gradient(n):
    """`stack` of scalars that are computed from the elements of a vector"""
    (x,) = values = given((n + 1,))
    return [graphc.grad((T.stack([x[i] * x[i + 1] for i in range(n)]) ** 2).sum(), x)], values


@shape(50)
def updates_of_rows(n):
    """`set_subtensor` for one row after the other"""
    (x,) = values = given((n + 1, 2000))
    return [functools.reduce(lambda x, i: T.set_subtensor(x[i + 1], T.sin(x[i])), range(n), x)], values


# Loops. The size is the number of steps.


@shape(60)
def blocked_map(n):
    """`map` over blocks of 100 points, each against 60,000"""
    blocks, points = values = given((n, 100, 8), (60_000, 8), dtype="float32")
    return [graphc.map(lambda block: (block @ points.T).max(1), blocks)[0]], values


@shape(12)
def blocked_map_gradient(n):
    """The gradient of such a map, with `logsumexp`"""
    blocks, points = values = given((n, 100, 8), (60_000, 8), dtype="float32")
    totals, _ = graphc.map(lambda block: T.logsumexp(block @ points.T, 1), blocks)
    return graphc.grad(totals.sum(), [blocks, points]), values


def invariant_gradient(step, n):
    """The gradient of a loop over a vector of 300, for a matrix and a scalar."""
    h, w, s = values = given((300,), (300, 300), (), scale=0.05)
    return graphc.grad(steps_of(lambda h: step(h, w, s), h, n).sum(), [w, s]), values


@shape(500)
def scaled_weights_gradient(n):
    """`tanh(h @ (W * s))`"""
    return invariant_gradient(lambda h, w, s: T.tanh(h @ (w * s) + 1), n)


@shape(500)
def squared_weights_gradient(n):
    """`tanh(h @ (W @ W.T) + s)`"""
    return invariant_gradient(lambda h, w, s: T.tanh(h @ (w @ w.T) + s), n)


@shape(500)
def forward_algorithm_gradient(n):
    """`logsumexp(h[:, None] + W) + s`"""
    return invariant_gradient(lambda h, w, s: T.logsumexp(h[:, None] + w, 0) + s, n)


@shape(2000)
def buffer_gradient(n):
    """`set_subtensor(buffer[i], sin(s * x[i]))`"""
    x, s = values = given((n,), ())
    buffers, _ = graphc.scan(lambda i, b: T.set_subtensor(b[i], T.sin(s * x[i])), T.arange(x.size), x * 0)
    return graphc.grad((buffers[-1] ** 2).sum(), [x, s]), values


@shape(2000)
def table_gradient(n):
    """Each row of a table comes from two earlier ones"""
    (first,) = values = given((n, 32))

    def step(i, table):
        return T.set_subtensor(table[i], T.tanh(table[i - 1] * table[i // 2] + 1))

    return [graphc.grad(graphc.scan(step, T.arange(1, first.shape[0]), first)[0][-1].sum(), first)], values


@shape(2000)
def lookup_gradient(n):
    """Each step reads one row of a float32 table, which has a row for each step"""
    table, h = values = given((n, 64), (64,), dtype="float32")
    states, _ = graphc.scan(lambda i, h: T.tanh(h + table[i]), T.arange(table.shape[0])[::-1], h)
    return [graphc.grad(states[-1].sum(), table)], values


@shape(1000)
def last_rows(n):
    """`steps[-2:]` and `steps[-9]`, of 50,000 numbers each"""
    (x,) = values = given((50_000,))
    steps = steps_of(lambda h: h * 0.999 + x, x, n)
    return [steps[-2:], steps[-9]], values


@shape(1000)
def truncated_gradient(n):
    """The same loop with `truncate_gradient=5`"""
    (x,) = values = given((50_000,))
    return [
        graphc.grad(steps_of(lambda h: h * h * 0.01 + x, x, n, truncate_gradient=5)[-2:].sum(), x)
    ], values


@shape(1000)
def checkpointed_gradient(n):
    """The same with the whole gradient, for which the states have 4 GB"""
    (x,) = values = given((50_000,))
    return [graphc.grad(steps_of(lambda h: h * h * 0.01 + x, x, n)[-1].sum(), x)], values


@shape(1000)
def until_gradient(n):
    """`until` without a limit, on a state of 1,000"""
    (x,) = values = given((1000,))

    def step(count, h):
        return [count + 1, T.sin(h) + x], graphc.until(count + 1 >= n)

    (_, states), _ = graphc.scan(step, outputs_info=[np.int64(0), x])
    return [states, graphc.grad(states[-1].sum(), x)], values


@shape(100)
def nested_gradient(n):
    """A loop of 100 steps in each step"""
    (x,) = values = given((2000,))
    outer = steps_of(lambda h: steps_of(lambda inner: T.sin(inner) + x, h, 100)[-1], x, n)
    return [graphc.grad(outer[-1].sum(), x)], values


@shape(200)
def recurrent_net_gradient(n):
    """A batch of 64, with 256 units"""
    x, u, w = values = given((n, 64, 32), (32, 256), (256, 256), dtype="float32", scale=0.05)
    states, _ = graphc.scan(lambda x, h: T.tanh(x @ u + h @ w), x, T.zeros((64, 256), "float32"))
    return graphc.grad(states[-1].sum(), [u, w]), values


def stored_programs():
    """The cache's files of whole programs, with which a function would skip rewriting and planning."""
    return set(Path(graphc.config.cache_dir).glob("*/program_*"))


def measure(name, size):
    """The seconds to compile, the seconds of a call, and its peak in megabytes."""
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    compile_seconds, call_seconds = [], []
    for _ in range(2):
        cached, start = stored_programs(), time.perf_counter()
        outputs, values = SHAPES[name][0](size)
        function = graphc.function(list(values), outputs, profile=True)
        compile_seconds.append(time.perf_counter() - start)
        for program in stored_programs() - cached:
            program.unlink()
    # The first call also waits for the system to hand out pages.
    while len(call_seconds) < 3 or (sum(call_seconds) < 0.3 and len(call_seconds) < 20):
        start = time.perf_counter()
        function(*values.values())
        call_seconds.append(time.perf_counter() - start)
    return min(compile_seconds), min(call_seconds), function.profile.peak_bytes / 1e6


def main():
    """Prints the table, and fails if a figure grows too fast."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    print(
        "| shape | size | compile, s | call, ms | peak, MB | largest growth |", "|---|" + "--:|" * 5, sep="\n"
    )
    worst = 0
    for name in parser.parse_args().shapes:
        size = SHAPES[name][1]
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            small, large = (pool.submit(measure, name, n).result() for n in (size, 10 * size))
        growth = max(b / a for a, b in zip(small, large))
        cells = [f"{a * unit:.3g}, {b * unit:.3g}" for a, b, unit in zip(small, large, (1, 1000, 1))]
        print(f"| `{name}` | {size:,} | {' | '.join(cells)} | {growth:.1f} |", flush=True)
        worst = max(worst, growth)
    return int(worst > 10 * SLACK)


if __name__ == "__main__":
    sys.exit(main())
