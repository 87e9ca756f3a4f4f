"""Trains LeNet on handwritten digits, and reports its accuracy on digits that it has not seen.

Under `mpiexec -n 2`, each rank takes half of each batch.
"""

import argparse
import math
import time
from pathlib import Path

import digits
import numpy as np
from common import adam, batches, positive, weights, zeros

import graphc
import graphc.tensor as T
from graphc import Variable, distributed
from graphc.tensor.signal.pool import pool_2d


class LeNet:
    """Two rounds of convolution and max pooling, then two dense layers."""

    def __init__(self, rng: np.random.Generator) -> None:
        shapes = [(20, 1, 5, 5), (50, 20, 5, 5), (50 * 4 * 4, 500), (500, 10)]
        self.weights = [weights(rng, *shape) for shape in shapes]
        self.biases = [zeros(20), zeros(50), zeros(500), zeros(10)]

    def __call__(self, x: Variable) -> Variable:
        """The probability of each digit, for each image."""
        w, b = self.weights, self.biases
        for filters, bias in zip(w[:2], b[:2]):
            x = pool_2d(T.nnet.conv2d(x, filters), ws=(2, 2), ignore_border=True)
            x = T.tanh(x + bias.dimshuffle("x", 0, "x", "x"))
        hidden = T.tanh(T.dot(x.flatten(2), w[2]) + b[2])
        return T.nnet.softmax(T.dot(hidden, w[3]) + b[3])


def say(text: str, end: str = "\n") -> None:
    """Prints on the first rank only."""
    if distributed.rank() == 0:
        print(text, end=end, flush=True)


def restore(path: Path, state: list[Variable]) -> None:
    """Gives `state` the values that `graphc.save(path, [], state)` has stored."""
    try:
        saved = [variable.get_value() for variable in graphc.load(path).outputs]
    except (graphc.ModelFileError, AttributeError) as error:
        raise SystemExit(f"Cannot resume from {path}: {error}") from None
    if [value.shape for value in saved] != [variable.get_value().shape for variable in state]:
        raise SystemExit(f"Cannot resume from {path}: it is the checkpoint of another model.")
    for variable, value in zip(state, saved):
        variable.set_value(value)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="MNIST's IDX files, gzipped or not")
    parser.add_argument("--epochs", type=positive, default=8)
    parser.add_argument("--batch", type=positive, default=64, help="of all ranks together")
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="saved after each epoch, and resumed from"
    )
    options = parser.parse_args(arguments)
    if options.batch < distributed.size():
        parser.error("a batch needs an image for each rank")
    return options


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    options, is_first = parse(arguments), distributed.rank() == 0
    try:
        training, held_out = digits.load(options.data)
    except digits.DataError as error:
        raise SystemExit(error) from None

    say("compiling...", end=" ")
    start = time.perf_counter()
    rng = np.random.default_rng(0)
    model = LeNet(rng)
    images, labels = T.ftensor4("images"), T.lvector("labels")
    probabilities = model(images)
    loss = T.nnet.categorical_crossentropy(probabilities, labels).mean()
    updates = adam(loss, model.weights + model.biases, 1e-3)
    train = graphc.function([images, labels], loss, updates=updates)
    predict = graphc.function([images], probabilities.argmax(axis=1))
    # MPI is called through Python.
    assert len(train.python_nodes) == (distributed.size() > 1), "Some Ops would run in Python."
    say(f"{time.perf_counter() - start:.1f} s, all native code")

    epochs_done = graphc.shared(0)
    state = [epochs_done, *[variable for variable, _ in updates]]
    if is_first and options.checkpoint and options.checkpoint.exists():
        restore(options.checkpoint, state)
        say(f"resuming after epoch {epochs_done.get_value()}")
    distributed.broadcast_parameters(state)

    count, first_epoch, start = len(training.labels), int(epochs_done.get_value()), time.perf_counter()
    steps = math.ceil(count / options.batch)
    # All ranks draw the same order. After a resume, the epochs that are done are drawn and passed over.
    for step, rows in enumerate(batches(rng, count, options.batch, options.epochs, quiet=not is_first)):
        if step < first_epoch * steps:
            continue
        if len(own := distributed.shard(rows)):
            train(training.images[own], training.labels[own])
        if (step + 1) % steps == 0 and is_first and options.checkpoint:
            epochs_done.set_value((step + 1) // steps)
            graphc.save(options.checkpoint, [], state)
    speed = max(options.epochs - first_epoch, 0) * count / (time.perf_counter() - start)

    if is_first:
        chunks = np.split(held_out.images, range(500, len(held_out.images), 500))
        accuracy = np.mean(np.concatenate([predict(chunk) for chunk in chunks]) == held_out.labels)
        say(f"held-out accuracy: {accuracy:.1%} of {len(held_out.labels):,} digits")
        say(f"training speed: {speed:,.0f} images per second")


if __name__ == "__main__":
    main()
