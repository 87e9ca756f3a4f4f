"""Trains an encoder-decoder to take the noise out of handwritten digits, and saves a picture of its results.

The decoder undoes each max pooling with `max_unpool`, which puts a value back where its maximum came from.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import digits
import numpy as np
from common import adam, batches, png_path, positive, weights, zeros
from PIL import Image, ImageDraw

import graphc
import graphc.tensor as T
from graphc import Variable, nn

NOISE = 0.4
WINDOW = (2, 2)


class EncoderDecoder:
    """Two rounds of convolution and pooling, from 28 x 28 down to 7 x 7, then the way back."""

    def __init__(self, rng: np.random.Generator) -> None:
        channels = [1, 16, 32, 32, 16, 1]
        self.filters = [weights(rng, after, before, 3, 3) for before, after in pairwise(channels)]
        self.biases = [zeros(count) for count in channels[1:]]

    def __call__(self, images: Variable) -> Variable:
        """The images without their noise."""

        def conv(layer: int, x: Variable) -> Variable:
            return nn.conv(x, self.filters[layer], self.biases[layer], pad=1)

        large = T.nnet.relu(conv(0, images))
        small = T.nnet.relu(conv(1, nn.pool(large, WINDOW)))
        code = T.nnet.relu(conv(2, nn.pool(small, WINDOW)))
        rebuilt = T.nnet.relu(conv(3, nn.max_unpool(code, small, WINDOW)))
        return T.nnet.sigmoid(conv(4, nn.max_unpool(rebuilt, large, WINDOW)))


def save_picture(rows: dict[str, np.ndarray], path: Path) -> None:
    """Draws the first images of each row, after its name."""
    count, side, margin = 12, 3 * digits.SIDE, 110
    picture = Image.new("L", (margin + count * side, len(rows) * side))
    for row, (name, images) in enumerate(rows.items()):
        strip = Image.fromarray(np.uint8(255 * np.hstack(images[:count, 0]).clip(0, 1)))
        picture.paste(strip.resize((count * side, side), Image.Resampling.NEAREST), (margin, row * side))
        ImageDraw.Draw(picture).text((12, (row + 0.5) * side), name, fill=255, anchor="lm", font_size=20)
    picture.save(path)


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="MNIST's IDX files, gzipped or not")
    parser.add_argument("--epochs", type=positive, default=4)
    parser.add_argument("--picture", type=png_path, default="autoencoder.png", metavar="FILE.png")
    options = parser.parse_args(arguments)
    try:
        training, held_out = digits.load(options.data)
    except digits.DataError as error:
        raise SystemExit(error) from None
    rng = np.random.default_rng(0)

    def spoil(images: np.ndarray) -> np.ndarray:
        return images + NOISE * rng.standard_normal(images.shape, "float32")

    model = EncoderDecoder(rng)
    noisy, clean = T.ftensor4("noisy"), T.ftensor4("clean")
    restored = model(noisy)
    loss = T.nnet.binary_crossentropy(restored, clean).mean()
    train = graphc.function([noisy, clean], loss, updates=adam(loss, model.filters + model.biases, 5e-3))
    for rows in batches(rng, len(training.images), 32, options.epochs):
        train(spoil(training.images[rows]), training.images[rows])

    originals = held_out.images[:1000]
    results = {"original": originals, "noisy": spoil(originals)}
    results["restored"] = restored.eval({noisy: results["noisy"]})
    for name in ("noisy", "restored"):
        print(f"mean squared error, {name}: {np.mean((results[name].clip(0, 1) - originals) ** 2):.4f}")
    save_picture(results, options.picture)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
