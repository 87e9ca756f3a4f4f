"""Times an ODE fit beside Diffrax, and Fourier transforms beside SciPy and JAX. It prints a Markdown table.

Each system runs in a process of its own. The results must agree.
"""

# ruff: noqa: PLC0415  (a process imports only its own system)
import argparse
import concurrent.futures
import functools
import multiprocessing

import numpy as np
import scipy.fft
from measure import seconds_per_call
from run import equal

TIMES, START, RATES, TOLERANCE = np.linspace(0, 10, 50), np.ones(2), np.array([1.5, 1, 3, 1]), 1e-8
DATA = 1 + np.sin(TIMES[:, None] + [0, 1]) ** 2


def signals():
    """The input of each transform, by the name of its row."""
    rng = np.random.default_rng(0)
    return {
        f"fft {' x '.join(map(str, shape))}, {dtype}": (rng.normal(size=(*shape, 2)) @ [1, 1j]).astype(dtype)
        for dtype in ("complex64", "complex128")
        for shape in [(1000,), (4096,), (256, 256)]
    }


def lotka_volterra(stack, y, rates):
    """The slopes of prey and predators."""
    (u, v), (a, b, c, d) = y, rates
    return stack([a * u - b * u * v, d * u * v - c * v])


def with_graphc():
    """For each row, a function without arguments that gives a list of results."""
    from graphc.func import jit, value_and_grad
    from graphc.solvers import odeint

    def loss(rates):
        ys = odeint(
            lambda y, t: lotka_volterra(np.stack, y, rates), START, TIMES, rtol=TOLERANCE, atol=TOLERANCE
        )
        return ((ys - DATA) ** 2).sum()

    transform = jit(lambda z: [np.fft.fftn(z)])
    calls = {name: functools.partial(transform, z) for name, z in signals().items()}
    return calls | {"ODE fit": functools.partial(jit(value_and_grad(loss)), RATES)}


def with_scipy():
    """The same, without the ODE."""
    return {
        name: lambda z=z: [(scipy.fft.fft, scipy.fft.fft2)[z.ndim - 1](z)] for name, z in signals().items()
    }


def with_jax():
    """The same, with Diffrax's default adjoint and the same method."""
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(rates):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, _: lotka_volterra(jnp.stack, y, rates)),
            diffrax.Dopri5(), TIMES[0], TIMES[-1], None, jnp.asarray(START),
            saveat=diffrax.SaveAt(ts=TIMES), stepsize_controller=diffrax.PIDController(TOLERANCE, TOLERANCE),
        )  # fmt: skip
        return ((solution.ys - DATA) ** 2).sum()

    transform, fit, rates = jax.jit(jnp.fft.fftn), jax.jit(jax.value_and_grad(loss)), jnp.asarray(RATES)
    inputs = {name: jnp.asarray(z) for name, z in signals().items()}
    calls = {name: lambda z=z: [transform(z).block_until_ready()] for name, z in inputs.items()}
    return calls | {"ODE fit": lambda: jax.block_until_ready(fit(rates))}


SYSTEMS = {"graphc": with_graphc, "scipy": with_scipy, "jax": with_jax}


def measured(system):
    """For each row, the results and the seconds of a call."""
    return {name: (list(map(np.asarray, f())), seconds_per_call(f)) for name, f in SYSTEMS[system]().items()}


def main():
    """Runs the benchmark."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        ours, *peers = pool.map(measured, SYSTEMS)
    print("| workload |", " | ".join(SYSTEMS), "| fastest peer / graphc |\n|---|--:|--:|--:|--:|")
    for name, (results, seconds) in ours.items():
        theirs = [peer[name] for peer in peers if name in peer]
        if not all(equal(results, expected) for expected, _ in theirs):
            raise SystemExit(f"The results of {name} differ.")
        cells = [f"{rows[name][1] * 1e6:,.1f}" if name in rows else "-" for rows in (ours, *peers)]
        print(f"| {name} |", " | ".join(cells), f"| {min(time for _, time in theirs) / seconds:.2f} |")


if __name__ == "__main__":
    main()
