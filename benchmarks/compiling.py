"""Times what comes before the first result: importing, building the runtime, and compiling deep graphs."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import graphc
import graphc.tensor as T

FIRST_FUNCTION = "import graphc, graphc.tensor as T; x = T.vector(); graphc.function([x], x + 1)"


def process_seconds(program, cache):
    """How long a new Python takes to run `program`."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"GRAPHC_CACHE_DIR": cache}, check=True)
    return time.perf_counter() - start


def layers_seconds(count):
    """The time to build, differentiate and compile a training step of so many dense layers."""
    start = time.perf_counter()
    x = y = T.fmatrix()
    parameters = [graphc.shared(np.zeros(shape, "float32")) for shape in [(8, 8), (8,)] * count]
    for weights, bias in zip(parameters[::2], parameters[1::2]):
        y = T.tanh(y @ weights + bias)
    loss = (y**2).mean()
    graphc.function(
        [x], loss, updates=[(p, p - g / 8) for p, g in zip(parameters, graphc.grad(loss, parameters))]
    )
    return time.perf_counter() - start


def main():
    """Prints a table."""
    with tempfile.TemporaryDirectory() as cache:
        numpy, own = (
            statistics.median(process_seconds(f"import {name}", cache) for _ in range(9))
            for name in ("numpy", "graphc")
        )
        runtime = process_seconds(FIRST_FUNCTION, cache) - own
        graphc.config.cache_dir = cache
        # The layers share their kernels, which this compiles. It would flatter the ratio to count that.
        layers_seconds(5)
        few, many = layers_seconds(50), layers_seconds(500)
    print("| what | seconds |\n|---|--:|")
    print(f"| `import graphc`, beyond `import numpy` | {own - numpy:.3f} |")
    print(f"| The first function on a machine, with the runtime's build | {runtime:.1f} |")
    print(f"| Building, differentiating and compiling 50 dense layers | {few:.2f} |")
    print(f"| The same for 500, which is {many / few:.1f} times as long | {many:.2f} |")


if __name__ == "__main__":
    main()
