"""What the examples that train a network have in common."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

import graphc
import graphc.tensor as T
from graphc import Variable, distributed


def positive(text: str) -> int:
    """The type of an option that counts something."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def weights(rng: np.random.Generator, *shape: int) -> Variable:
    """A random matrix (inputs, outputs) or filter bank (outputs, inputs, ...) that keeps a signal's size."""
    inputs = shape[0] if len(shape) == 2 else math.prod(shape[1:])
    return graphc.shared(rng.normal(0, inputs**-0.5, shape).astype("float32"))


def zeros(*shape: int) -> Variable:
    """A shared variable that starts at zero."""
    return graphc.shared(np.zeros(shape, "float32"))


def adam(loss: Variable, parameters: list[Variable], rate: float) -> list[tuple[Variable, Variable]]:
    """The updates of one step of Adam (Kingma and Ba, 2015). Under `mpiexec`, the ranks take it together."""
    # A Python float that float32 cannot hold would make the updates float64.
    size, slow, slower, tiny = np.float32([rate, 0.9, 0.999, 1e-8])
    count = zeros()
    step = size * T.sqrt(1 - slower ** (count + 1)) / (1 - slow ** (count + 1))
    updates = [(count, count + 1)]
    for parameter, gradient in zip(parameters, distributed.grad(loss, parameters)):
        shape = parameter.get_value().shape
        mean, square = zeros(*shape), zeros(*shape)
        new_mean = slow * mean + (1 - slow) * gradient
        new_square = slower * square + (1 - slower) * gradient**2
        new_parameter = parameter - step * new_mean / (T.sqrt(new_square) + tiny)
        updates += [(mean, new_mean), (square, new_square), (parameter, new_parameter)]
    return updates


def batches(
    rng: np.random.Generator, count: int, size: int, epochs: int, quiet: bool = False
) -> Iterator[np.ndarray]:
    """The rows of each batch, in a new order for each epoch, with a progress bar."""
    with tqdm(total=count * epochs, desc="training", unit=" images", disable=quiet) as bar:
        for _ in range(epochs):
            for rows in np.split(rng.permutation(count), range(size, count, size)):
                yield rows
                bar.update(len(rows))


def png_path(text: str) -> Path:
    """Reads the name of a picture to write from the command line."""
    path = Path(text)
    if path.suffix.lower() != ".png" or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{path} must be a .png file in a folder that exists")
    return path
