"""The machine's measured limits, and the share of them that graphc reaches on the large workloads."""

import importlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS

#: The multiplications of each layer of LeNet, for one image.
_LENET = [20 * 25 * 24**2, 50 * 20 * 25 * 8**2, 800 * 500, 500 * 10]
#: The multiplications that a direct method needs at the default sizes. The first layer has no input gradient.
MULTIPLICATIONS = {
    "conv_grad": 3 * 16 * 64 * 64 * 9 * 56**2,
    "mlp_step": 128 * (2 * 784 * 512 + 3 * 512 * 512 + 3 * 512 * 10),
    "lenet_step": 64 * (3 * sum(_LENET) - _LENET[0]),
    "lstm_step": 50 * 32 * 4 * 128 * (2 * 64 + 3 * 128),
}
#: These must read their inputs and write their results once.
MEMORY_BOUND = ["elemwise", "softmax", "maxpool2", "maxpool3_grad", "avgpool3_grad", "maxpool_gradgrad"]


def processor_limits(threads):
    """The FLOPs of fused multiply-adds in float32, and the bytes read from memory, both in a second."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "limits"), Path(__file__).with_suffix(".c")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", program], check=True)
        return map(float, subprocess.check_output([program, str(threads)]).split())


def gpu_limits():
    """The same for a GPU: the FLOPs of a large product, and the bytes that a large copy reads and writes."""
    cupy = importlib.import_module("cupy")
    a, b = cupy.ones((2, 8192, 8192), "float32")

    def seconds(work):
        start = time.perf_counter()
        work()
        cupy.cuda.runtime.deviceSynchronize()
        return time.perf_counter() - start

    product, copy = (
        min(seconds(work) for _ in range(9)) for work in (lambda: a @ b, lambda: cupy.copyto(a, b))
    )
    return 2 * 8192**3 / product, 2 * a.nbytes / copy


def print_shares(measurements, options):
    """Prints a table for those of graphc's measurements whose work is known."""
    if not (names := [name for name in measurements if name in MULTIPLICATIONS or name in MEMORY_BOUND]):
        return
    flops, bandwidth = processor_limits(options.threads) if options.device == "cpu" else gpu_limits()
    print(f"\nThe limits are {flops / 1e9:,.0f} GFLOP/s and {bandwidth / 1e9:,.0f} GB/s.\n")
    print("| workload | rate | share of the limit |\n|---|--:|--:|")
    for name in names:
        if name in MULTIPLICATIONS:
            work, unit, limit = 2 * MULTIPLICATIONS[name], "GFLOP/s", flops
        else:
            arrays = [
                array
                for group in [*WORKLOADS[name].inputs({}), measurements[name].results]
                for array in group
            ]
            work, unit, limit = sum(array.nbytes for array in arrays), "GB/s", bandwidth
        rate = work / measurements[name].call
        print(f"| `{name}` | {rate / 1e9:,.0f} {unit} | {rate / limit:.0%} |")
