"""Measures the memory that a call takes beyond its arguments and results, and how soon Ctrl-C stops a loop.

Each case runs in a new process, where the growth of the peak resident size is what the call has touched.
"""

import concurrent.futures
import gc
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import with_graphc

import graphc
import graphc.tensor as T

MB = 1e6


def peak_bytes():
    """The largest resident size that this process has had."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def extra_megabytes(function, *arguments):
    """What one call adds to the peak, apart from its results."""
    # Compiling may have left a peak above the present size, under which the call could hide.
    ballast = np.ones(peak_bytes(), "uint8")
    before = peak_bytes()
    results = function(*arguments)
    del ballast
    return (peak_bytes() - before - sum(result.nbytes for result in results)) / MB


def elemwise():
    """`elemwise` on two inputs of 67 MB each."""
    x, y = T.fmatrices("x", "y")
    function = graphc.function([x, y], [with_graphc.elemwise(x, y)])
    return extra_megabytes(function, *np.ones((2, 4096, 4096), "float32"))


def convolution():
    """A 3 x 3 convolution of a batch of 51 MB (462 MB unfolded), with both gradients."""
    x, filters, vector = T.ftensor4("x"), T.ftensor4("filters"), T.ftensor4("vector")
    y = graphc.nn.conv(x, filters, pad=1)
    function = graphc.function([x, filters, vector], [y, *graphc.Lop(y, [x, filters], vector)])
    images, gradients = np.ones((2, 64, 64, 56, 56), "float32")
    return extra_megabytes(function, images, np.ones((64, 64, 3, 3), "float32"), gradients)


def deformable():
    """The same as a deformable convolution, with the gradients of its image, filters and offsets."""
    *operands, vector = T.ftensor4s("x", "filters", "offset", "vector")
    y = graphc.nn.deformable_conv(*operands, pad=1)
    function = graphc.function([*operands, vector], [y, *graphc.Lop(y, operands, vector)])
    shapes = [(64, 64, 56, 56), (64, 64, 3, 3), (64, 18, 56, 56), (64, 64, 56, 56)]
    return extra_megabytes(function, *[np.ones(shape, "float32") for shape in shapes])


def logistic_map():
    """A function from a number of steps to the last state of a chaotic loop."""
    steps = T.lscalar("steps")
    states, _ = graphc.scan(lambda x: 3.9 * x * (1 - x), outputs_info=np.float64(0.3), n_steps=steps)
    return graphc.function([steps], [states[-1]])


def long_loop():
    """The last of a loop's 10 million states (80 MB in all)."""
    return extra_megabytes(logistic_map(), 10_000_000)


def resident_megabytes():
    """The present resident size, on Linux."""
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / MB


def many_calls():
    """Growth over a million calls with an update."""
    x, total = T.dvector(), graphc.shared(np.zeros(8))
    function, value, sizes = graphc.function([x], x * 2, updates=[(total, total + x)]), np.ones(8), []
    for count in 1000, 1_000_000:
        for _ in range(count):
            function(value)
        sizes.append(resident_megabytes())
    return sizes[1] - sizes[0]


def many_functions():
    """Growth over compiling and dropping 2,000 functions with different kernels, after 600 others."""
    sizes = []
    with tempfile.TemporaryDirectory() as graphc.config.cache_dir:
        for numbers in range(600), range(600, 2600):
            for number in numbers:
                x = T.dscalar()
                graphc.function([x], x * (number + 0.5))(1)
            sizes.append(resident_megabytes())
    return sizes[1] - sizes[0]


def interruption():
    """From Ctrl-C to `KeyboardInterrupt`, in a loop of 10 billion steps."""
    function, delay = logistic_map(), 0.5
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pressed = time.perf_counter() + delay
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        function(10_000_000_000)
    except KeyboardInterrupt:
        return 1000 * (time.perf_counter() - pressed)
    return float("inf")


#: Each case, its unit, and the figure that it must stay under.
CASES = [(elemwise, "MB", 8), (convolution, "MB", 51), (deformable, "MB", 231)]
CASES += [(long_loop, "MB", 8), (many_calls, "MB", 1), (many_functions, "MB", 8), (interruption, "ms", 1000)]


def main():
    """Prints a Markdown table, and fails if a case is over its limit."""
    print("| case | measured | limit |\n|---|--:|--:|")
    over = []
    with concurrent.futures.ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for case, unit, limit in CASES:
            figure = pool.submit(case).result()
            print(f"| {case.__doc__.rstrip('.')} | {figure:z.1f} {unit} | {limit} {unit} |", flush=True)
            if figure >= limit:
                over.append(case.__name__)
    if over:
        sys.exit(f"Over the limit: {', '.join(over)}.")


if __name__ == "__main__":
    main()
