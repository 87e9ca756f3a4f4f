"""Samples a hierarchical model by Hamiltonian Monte Carlo. A transition, leapfrog loop and all, is one call.

The data are the effects of coaching on test scores in eight schools, from D. B. Rubin, "Estimation in
parallel randomized experiments", Journal of Educational Statistics 6 (1981). The model is

    mu ~ Normal(0, 5)    tau ~ HalfCauchy(5)    theta ~ Normal(mu, tau)    effect ~ Normal(theta, error)
"""

import argparse
import time

import numpy as np
from common import positive

import graphc
import graphc.tensor as T
from graphc import Variable
from graphc.tensor.shared_randomstreams import RandomStreams

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
WARM_UP = 500
LEAPFROG_STEPS = 12


def parameters(position: Variable) -> tuple[Variable, Variable, Variable]:
    """mu, tau and theta, from ten numbers that are unconstrained and of about one size."""
    mu, tau = 5 * position[0], 5 * T.exp(position[1])
    return mu, tau, mu + tau * position[2:]


def potential(position: Variable) -> Variable:
    """The negative logarithm of the posterior density, up to a constant."""
    mu, tau, theta = parameters(position)
    # The last term allows for sampling tau's logarithm.
    priors = (mu / 5) ** 2 / 2 + T.sum(position[2:] ** 2) / 2 + T.log1p((tau / 5) ** 2) - position[1]
    return priors + T.sum(((EFFECTS - theta) / ERRORS) ** 2) / 2


def energy(position: Variable, momentum: Variable) -> Variable:
    """What an exact trajectory would conserve."""
    return potential(position) + T.sum(momentum**2) / 2


def leapfrog(position: Variable, momentum: Variable, step_size: Variable) -> tuple[Variable, Variable]:
    """One step along a trajectory."""
    midway = position + step_size / 2 * momentum
    momentum = momentum - step_size * graphc.grad(potential(midway), midway)
    return midway + step_size / 2 * momentum, momentum


def compile_transition(seed: int) -> graphc.compile.Function:
    """A function of the step size that moves a chain on, and gives whether it moved, mu, tau and theta."""
    random = RandomStreams(seed)
    position = graphc.shared(np.zeros(2 + len(EFFECTS)))
    momentum = random.normal(position.shape, dtype="float64")
    step_size = T.dscalar("step_size")
    # Trajectories of one length could resonate with the posterior.
    jittered = step_size * random.uniform((), 0.5, 1.5)
    (positions, momenta), _ = graphc.scan(
        leapfrog, outputs_info=[position, momentum], non_sequences=jittered, n_steps=LEAPFROG_STEPS
    )
    accepted = T.log(random.uniform(())) < energy(position, momentum) - energy(positions[-1], momenta[-1])
    moved = T.switch(accepted, positions[-1], position)
    return graphc.function([step_size], [accepted, *parameters(moved)], updates=[(position, moved)])


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description="Hamiltonian Monte Carlo for the eight schools.")
    parser.add_argument("--draws", type=positive, default=20_000)
    options = parser.parse_args(arguments)

    transition = compile_transition(seed=1)
    step_size = 0.1
    for _ in range(WARM_UP):
        accepted, *_ = transition(step_size)
        # This settles where nine proposals in ten are accepted.
        step_size *= np.exp(0.1 * (accepted - 0.9))

    start = time.perf_counter()
    chain = [transition(step_size) for _ in range(options.draws)]
    speed = options.draws / (time.perf_counter() - start)
    accepted, mu, tau, theta = map(np.array, zip(*chain))
    print(f"{speed:,.0f} draws per second, step size {step_size:.2f}, accepted: {accepted.mean():.0%}")
    print(f"{'':8} {'mean':>6} {'5%':>6} {'95%':>6}")
    schools = {f"school {letter}": draws for letter, draws in zip("ABCDEFGH", theta.T)}
    for name, draws in {"mu": mu, "tau": tau, **schools}.items():
        low, high = np.quantile(draws, [0.05, 0.95])
        print(f"{name:8} {draws.mean():6.2f} {low:6.2f} {high:6.2f}")


if __name__ == "__main__":
    main()
