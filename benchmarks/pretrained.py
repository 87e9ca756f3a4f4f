"""Runs two pretrained ONNX models in graphc and in ONNX Runtime, and prints a Markdown table.

The models come from the Hugging Face hub, 140 MB in all. The exit status is 1 if any result differs.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from measure import seconds_per_call

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import resnet

#: The greatest difference between two results that are equal.
TOLERANCE = 1e-4


def images(rng, batch, side):
    """The input of ResNet-18."""
    return [rng.normal(size=(batch, 3, side, side)).astype("float32")]


def tokens(rng, batch, length):
    """The inputs of MiniLM: tokens, a mask that hides the end of all texts but the first, and segments."""
    lengths = np.linspace(length, length // 2, batch)
    mask = (np.arange(length) < lengths[:, None]).astype("int64")
    return [rng.integers(1000, 30000, (batch, length)) * mask, mask, np.zeros_like(mask)]


#: For each model: its file, its inputs, and their sizes.
MODELS = {
    "resnet18": (resnet.download, images, [(1, 224), (8, 224)]),
    "minilm": (
        lambda _: hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        tokens,
        [(1, 16), (1, 128), (16, 64)],
    ),
}


def peer(path, threads):
    """The model as a function in ONNX Runtime, with all its optimisations."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [x.name for x in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs)))


def main():
    """Prints one row for each model and size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=" or ".join(MODELS))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--profile", action="store_true", help="print the time of each step at each size")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    import graphc  # noqa: PLC0415

    print("| model | batch, size | difference | graphc, ms | ONNX Runtime, ms | ratio |\n" + "|---" * 6 + "|")
    worst = 0.0
    for name in options.models:
        fetch, make_inputs, sizes = MODELS[name]
        with tempfile.TemporaryDirectory() as folder:
            path, start = fetch(Path(folder)), time.perf_counter()
            model = graphc.load(path)
            ours = model.function()
            print(f"{name}: loaded and compiled in {time.perf_counter() - start:.1f} s", file=sys.stderr)
            theirs = peer(path, options.threads)
        for size in sizes:
            inputs = make_inputs(np.random.default_rng(0), *size)
            difference = np.max([np.abs(a - b).max() for a, b in zip(ours(*inputs), theirs(*inputs))])
            worst = np.maximum(worst, difference)
            own, other = (seconds_per_call(lambda f=f, x=inputs: f(*x)) * 1e3 for f in (ours, theirs))
            print(f"| {name} | {size} | {difference:.1e} | {own:.1f} | {other:.1f} | {own / other:.2f} |")
            if options.profile:
                timed = model.function(profile=f"{name} {size}")
                seconds_per_call(lambda f=timed, x=inputs: f(*x))
    sys.exit(int(not worst <= TOLERANCE))


if __name__ == "__main__":
    main()
