"""Trains an LSTM to predict the next character of a text, then lets it write.

The default text is the part of Python's language reference that ships with Python, for `help()`.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from common import adam, positive, weights, zeros
from tqdm import trange

import graphc
import graphc.tensor as T
from graphc import Variable
from graphc.tensor.shared_randomstreams import RandomStreams

BATCH = 32
LENGTH = 64
TEMPERATURE = 0.7


class CharacterModel:
    """One layer of long short-term memory, between a table of characters and a softmax."""

    def __init__(self, rng: np.random.Generator, characters: int, size: int) -> None:
        self.size = size
        self.table, self.recurrent = weights(rng, characters, 4 * size), weights(rng, size, 4 * size)
        self.readout, self.bias = weights(rng, size, characters), zeros(characters)
        self.parameters = [self.table, self.recurrent, self.readout, self.bias]

    def blank(self, batch: int | Variable) -> list[Variable]:
        """The hidden state and the cell before the first character."""
        return [T.zeros((batch, self.size), "float32")] * 2

    def step(self, embedded: Variable, hidden: Variable, cell: Variable) -> tuple[Variable, Variable]:
        """The hidden state and the cell after one more character, given as its row of the table."""
        gates = embedded + T.dot(hidden, self.recurrent)
        write, keep, show, new = (gates[:, k * self.size : (k + 1) * self.size] for k in range(4))
        cell = T.nnet.sigmoid(keep) * cell + T.nnet.sigmoid(write) * T.tanh(new)
        return T.nnet.sigmoid(show) * T.tanh(cell), cell

    def logits(self, hidden: Variable) -> Variable:
        """The score of each character as the next one."""
        return T.dot(hidden, self.readout) + self.bias

    def loss(self, passages: Variable) -> Variable:
        """The bits that it needs for a character, on average. Each column of `passages` is one passage."""
        start = self.blank(passages.shape[1])
        (hiddens, _), _ = graphc.scan(self.step, sequences=self.table[passages[:-1]], outputs_info=start)
        probabilities = T.nnet.softmax(self.logits(hiddens.reshape((-1, self.size))))
        nats = T.nnet.categorical_crossentropy(probabilities, passages[1:].flatten())
        return nats.mean() / np.float32(np.log(2))

    def write(self, first: int, count: int) -> np.ndarray:
        """Draws `count` characters, each given those before it, all in one call."""
        random = RandomStreams(seed=0)

        def draw(last: Variable, *state: Variable) -> tuple[Variable, ...]:
            hidden, cell = self.step(self.table[last], *state)
            # The largest score after adding Gumbel noise is a draw from the softmax.
            noise = -T.log(-T.log(random.uniform(self.bias.shape)))
            return T.argmax(self.logits(hidden) / TEMPERATURE + noise, axis=1), hidden, cell

        start = [T.alloc(np.int64(first), 1), *self.blank(1)]
        (characters, _, _), updates = graphc.scan(draw, outputs_info=start, n_steps=count)
        return graphc.function([], characters[:, 0], updates=updates)()


def read_text(path: Path | None) -> str:
    """The text of a file in UTF-8, or else Python's own."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path else "\n".join(dict.fromkeys(topics.values()))
    except (OSError, UnicodeDecodeError) as error:
        raise SystemExit(f"Cannot read {path} as UTF-8 text: {error}") from None
    if len(text) < 20 * LENGTH:
        raise SystemExit(f"{path} has {len(text)} characters. Give a text of at least {20 * LENGTH}.")
    return text


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, metavar="FILE", help="a text in UTF-8")
    parser.add_argument("--steps", type=positive, default=1500)
    parser.add_argument("--size", type=positive, default=128, help="of the hidden state")
    options = parser.parse_args(arguments)

    alphabet, codes, counts = np.unique(
        list(read_text(options.text)), return_inverse=True, return_counts=True
    )
    training, held_out = np.split(codes, [len(codes) * 9 // 10])
    rng = np.random.default_rng(0)

    def passages_of(text: np.ndarray, count: int) -> np.ndarray:
        return text[np.arange(LENGTH + 1)[:, None] + rng.integers(len(text) - LENGTH, size=count)]

    model = CharacterModel(rng, len(alphabet), options.size)
    passages = T.lmatrix("passages")
    loss = model.loss(passages)
    train = graphc.function([passages], loss, updates=adam(loss, model.parameters, 1e-2))
    for _ in (bar := trange(options.steps, desc="training", unit=" steps")):
        bar.set_postfix_str(f"{train(passages_of(training, BATCH)):.2f} bits", refresh=False)

    unseen = passages_of(held_out, 256)
    print(f"held-out bits per character: {loss.eval({passages: unseen}):.2f}")
    print(f"from the characters' frequencies alone: {-np.log2(counts / len(codes))[unseen[1:]].mean():.2f}")
    print("\n" + "".join(alphabet[model.write(codes[0], 400)]))


if __name__ == "__main__":
    main()
