"""Trains LeNet on handwritten digits, and reports its accuracy on digits that it has not seen."""

import argparse
import time
from pathlib import Path

import digits
import numpy as np
from common import adam, batches, positive, weights, zeros

import graphc
import graphc.tensor as T
from graphc import Variable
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


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="MNIST's IDX files, gzipped or not")
    parser.add_argument("--epochs", type=positive, default=8)
    parser.add_argument("--batch", type=positive, default=64)
    options = parser.parse_args(arguments)
    try:
        training, held_out = digits.load(options.data)
    except digits.DataError as error:
        raise SystemExit(error) from None

    print("compiling...", end=" ", flush=True)
    start = time.perf_counter()
    rng = np.random.default_rng(0)
    model = LeNet(rng)
    images, labels = T.ftensor4("images"), T.lvector("labels")
    probabilities = model(images)
    loss = T.nnet.categorical_crossentropy(probabilities, labels).mean()
    train = graphc.function([images, labels], loss, updates=adam(loss, model.weights + model.biases, 1e-3))
    predict = graphc.function([images], probabilities.argmax(axis=1))
    assert not train.python_nodes and not predict.python_nodes, "Some Ops would run in Python."
    print(f"{time.perf_counter() - start:.1f} s, all native code")

    start = time.perf_counter()
    for rows in batches(rng, len(training.labels), options.batch, options.epochs):
        train(training.images[rows], training.labels[rows])
    speed = options.epochs * len(training.labels) / (time.perf_counter() - start)

    chunks = np.split(held_out.images, range(500, len(held_out.images), 500))
    accuracy = np.mean(np.concatenate([predict(chunk) for chunk in chunks]) == held_out.labels)
    print(f"held-out accuracy: {accuracy:.1%} of {len(held_out.labels):,} digits")
    print(f"training speed: {speed:,.0f} images per second")


if __name__ == "__main__":
    main()
