"""Times graphc beside JAX and PyTorch, checks that their results are equal, and prints a Markdown table.

Each system runs in a process of its own, with an empty compile cache. So its first workload also pays for
whatever it builds once. A whole network has a process to itself, so that its peak memory shows.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import limits
import numpy as np
from measure import SYSTEMS
from workloads import SUITES, WORKLOADS

DEFAULT_SYSTEMS = {
    "models": ["graphc", "jax", "torch", "torch.compile"],
    "field": ["graphc", "jax"],
    "networks": ["graphc", "jax", "torch"],
    "windows": ["graphc", "torch"],
}
#: Two results are equal if their distance is within this part of their length.
TOLERANCE = 1e-3


class Measurement(NamedTuple):
    """One system on one workload. Times are in seconds."""

    call: float
    first: float
    #: By how many megabytes the process's peak has grown since the system was imported.
    memory: float
    version: str
    results: list[np.ndarray]


def run_system(system, names, options, folder):
    """Has `measure.py` fill `folder`, and tells whether it came to its end."""
    settings = {
        "OMP_NUM_THREADS": str(options.threads),
        "GRAPHC_CACHE_DIR": str(folder / "cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"),
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "JAX_PLATFORMS": options.device,
        "BENCHMARK_DEVICE": options.device,
    }
    folder.mkdir(parents=True)
    python = sys.executable if system == "graphc" else options.python
    script, sizes = Path(__file__).with_name("measure.py"), json.dumps(dict(options.size))
    deep = [name for name in names if WORKLOADS[name].is_deep]
    groups = [[name for name in names if name not in deep], *[[name] for name in deep]]
    commands = [[python, script, system, folder, sizes, *group] for group in groups if group]
    return not any(
        subprocess.run(c, env=os.environ | settings, stdout=sys.stderr).returncode for c in commands
    )


def read(paths):
    """The medians of the measurements in some files of `measure.py`."""
    files = [dict(np.load(path)) for path in paths]
    figures = [statistics.median(float(file[key]) for file in files) for key in ("call", "first", "memory")]
    results = [array for key, array in files[0].items() if key.startswith("arr_")]
    return Measurement(*figures, str(files[0]["version"]), results)


def equal(results, expected):
    """Whether two lists of arrays have the same shapes, and the same values within the tolerance."""
    return len(results) == len(expected) and all(
        a.shape == b.shape and np.linalg.norm(a - b) <= TOLERANCE * np.linalg.norm(b)
        for a, b in zip(results, expected)
    )


def read_all(names, systems, scratch):
    """For each workload, the measurement of each system that has run it."""
    paths = {
        (name, system): sorted(scratch.glob(f"{system}/*/{name}.npz")) for name in names for system in systems
    }
    return {name: {s: read(paths[name, s]) for s in systems if paths[name, s]} for name in names}


def print_table(rows, systems):
    """Prints the table, and tells whether every result equals that of the first peer."""
    print("| workload | " + " | ".join(systems) + " | fastest peer / graphc |")
    print("|---" + "|--:" * (len(systems) + 1) + "|")
    ratios, versions, all_equal = [], {}, True
    for name, row in rows.items():
        peers = [measured for system, measured in row.items() if system != "graphc"]
        wrong = [system for system in row if peers and not equal(row[system].results, peers[0].results)]
        cells = dict.fromkeys([*systems, "ratio"], "-")
        for system, measured in row.items():
            cells[system] = f"{measured.call * 1e6:,.1f} ({measured.first:.2f})"
            cells[system] += f", {measured.memory:,.0f} MB" * (name in SUITES["networks"])
            cells[system] += " DIFFERS" * (system in wrong)
            versions[system] = measured.version
        if peers and "graphc" in row and not wrong:
            ratios.append(min(peer.call for peer in peers) / row["graphc"].call)
            cells["ratio"] = f"{ratios[-1]:.2f}"
        all_equal &= not wrong
        print(f"| `{name}` | " + " | ".join(cells.values()) + " |")
    print("\nMicroseconds a call, and in brackets seconds to the first result.")
    print("Versions: " + ", ".join(f"{system} {version}" for system, version in versions.items()) + ".")
    if ratios:
        mean, count = statistics.geometric_mean(ratios), f"{len(ratios)} of {len(rows)}"
        print(f"Geometric mean of the ratio over {count} workloads: {mean:.2f}. Lowest: {min(ratios):.2f}.")
    return all_equal


def size(text):
    """Reads `NAME=NUMBER`."""
    name, number = text.split("=")
    return name, int(number)


def parse_options():
    """The command line, with the names of the workloads to run."""
    listing = [f"  {name}: {workload.sizes}" for name, workload in WORKLOADS.items()]
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["workloads and their sizes:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", help="by default, all of the suite")
    parser.add_argument("--suite", choices=SUITES, default="models")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS)
    parser.add_argument("--size", type=size, action="append", default=[], metavar="NAME=NUMBER")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the peers")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--runs", type=int, default=1, help="of each system; the table has their medians")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where to draw the ratios")
    options = parser.parse_args()
    names = options.workloads or list(SUITES[options.suite])
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}: --help lists them")
    if unknown := [key for key, _ in options.size if all(key not in WORKLOADS[name].sizes for name in names)]:
        parser.error(f"none of these workloads has the size {unknown[0]}: --help lists them")
    return options, names


def main():
    """Runs the benchmark."""
    options, names = parse_options()
    systems = options.systems or DEFAULT_SYSTEMS[options.suite]
    if hasattr(os, "sched_setaffinity"):
        # JAX has no setting for its threads: it uses the cores that it is given.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    with tempfile.TemporaryDirectory() as scratch:
        turns = [
            (system, Path(scratch, system, str(run))) for run in range(options.runs) for system in systems
        ]
        failed = {system for system, folder in turns if not run_system(system, names, options, folder)}
        rows = read_all(names, systems, Path(scratch))
    all_equal = print_table(rows, systems)
    if "graphc" in systems and not options.size:
        limits.print_shares({name: row["graphc"] for name, row in rows.items() if "graphc" in row}, options)
    if options.chart:
        importlib.import_module("chart").draw(rows, options.chart)
    if failed:
        sys.exit(f"{', '.join(failed)} failed: see above. `make benchmark` installs the peers.")
    if not all_equal:
        sys.exit("Some results differ.")


if __name__ == "__main__":
    main()
