"""Times models of Lasagne 0.1 and Keras 2.2.4 on 4,000 real digits, under `graphc run` and on real Theano."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "examples"), str(ROOT / "tools")]
import client_suite  # noqa: E402
import digits  # noqa: E402

FLAGS = "floatX=float32,openmp=True,allow_gc=False"
MODELS = ["lasagne_cnn", "keras_cnn", "keras_lstm"]


def main():
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--python", help="an interpreter that has Theano 1.0.5. Without it, only graphc runs")
    parser.add_argument("--flags", default="", help="more THEANO_FLAGS, such as where its BLAS is")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/clients", help="where to fetch to")
    options = parser.parse_args()
    paths = [
        path
        for client in client_suite.CLIENTS.values()
        for path in client_suite.fetch(client, options.folder)
    ]
    systems = [[sys.executable, "-m", "graphc", "run"], *([[options.python]] if options.python else [])]
    print("| model | graphc | Theano | Theano / graphc |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(data := Path(scratch, "digits.npz"), *[array for part in digits.load() for array in part])
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, [*paths, ROOT])),
            "THEANO_FLAGS": f"{FLAGS},base_compiledir={scratch},{options.flags}",
            "GRAPHC_CACHE_DIR": scratch,
            "KERAS_BACKEND": "theano",
            "KERAS_HOME": scratch,
            "OMP_NUM_THREADS": "2",
        }
        for model in options.models:
            commands = [[*system, ROOT / "benchmarks/with_clients.py", model, data] for system in systems]
            rows = [
                json.loads(subprocess.check_output(c, env=environment).splitlines()[-1]) for c in commands
            ]
            if rows[0][3]:
                sys.exit(f"{rows[0][3]} nodes of {model} run in Python.")
            cells = [f"{epoch:.2f} ({first:.0f}), {accuracy:.0%}" for epoch, first, accuracy, _ in rows]
            print(f"| `{model}` | {' | '.join(cells)} | {rows[-1][0] / rows[0][0]:.1f} |", flush=True)
    print("\nSeconds an epoch, in brackets seconds to the end of the first, and the held-out accuracy.")


if __name__ == "__main__":
    main()
