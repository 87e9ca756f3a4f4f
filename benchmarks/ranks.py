"""The throughput of the LeNet example on one rank and on two, with one thread each. It needs `mpiexec`."""

import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

LENET = Path(__file__).parents[1] / "examples/lenet.py"
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"


def images_per_second(ranks, batch):
    """What one run of the example reports."""
    command = [MPIEXEC, "-n", str(ranks), sys.executable, LENET, "--epochs", "5", "--batch", str(batch)]
    done = subprocess.run(
        command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True, check=True
    )
    return float(re.search(r"speed: ([\d,]+)", done.stdout)[1].replace(",", ""))


def main():
    """Prints a table of the medians of three runs."""
    settings = [(1, 64), (2, 128), (2, 64)]
    runs = [[images_per_second(*setting) for setting in settings] for _ in range(3)]
    speeds = list(map(statistics.median, zip(*runs)))
    print("| ranks | batch of each | images a second | over one rank |\n|--:|--:|--:|--:|")
    for (ranks, batch), speed in zip(settings, speeds):
        print(f"| {ranks} | {batch // ranks} | {speed:,.0f} | {speed / speeds[0]:.2f} |")


if __name__ == "__main__":
    main()
