"""Draws which pixels decide an image classifier's answer: the gradient of its best score in its input.

The model is an ONNX file: by default a pretrained ResNet-18, from the Hugging Face hub.
"""

import argparse
import tempfile
from pathlib import Path

import matplotlib.cbook
import numpy as np
import resnet
from PIL import Image, ImageFilter, ImageOps

import graphc

SIDE = 224


def saliency(model: graphc.Model, pixels: np.ndarray) -> tuple[int, np.ndarray]:
    """The class of an image of shape (height, width, 3), and each pixel's largest slope of its score."""
    (images,), scores = model.inputs, model.outputs[0][0]
    slopes = graphc.grad(scores.max(), images)[0]
    explain = graphc.function([images], [scores.argmax(), abs(slopes).max(axis=0)])
    best, strength = explain(((pixels - resnet.MEAN) / resnet.DEVIATION).transpose(2, 0, 1)[None])
    return int(best), strength


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    portrait = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--image", type=Path, default=portrait, help="by default, the US Navy's of Grace Hopper"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="takes images of shape (1, 3, 224, 224)")
    parser.add_argument("--output", type=Path, default="saliency.png")
    options = parser.parse_args(arguments)
    try:
        image = ImageOps.fit(Image.open(options.image).convert("RGB"), (SIDE, SIDE))
        with tempfile.TemporaryDirectory() as folder:
            model = graphc.load(options.model or resnet.download(Path(folder)))
    except (OSError, graphc.ModelFileError) as error:
        raise SystemExit(error) from None

    best, strength = saliency(model, np.asarray(image, "float32") / 255)
    shades = np.clip(strength / (np.percentile(strength, 99) or 1), 0, 1)
    gray = Image.fromarray((255 * shades).astype("uint8")).filter(ImageFilter.GaussianBlur(1))
    picture = Image.new("RGB", (2 * SIDE, SIDE))
    picture.paste(image)
    picture.paste(ImageOps.colorize(gray, "black", "white", "red"), (SIDE, 0))
    picture.save(options.output)
    print(f"class {best}; wrote {options.output}")


if __name__ == "__main__":
    main()
