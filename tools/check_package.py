"""Builds the source package and from it the wheel, installs that, and trains a model outside the checkout."""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = """
import sys
import numpy as np
import graphc, graphc.tensor as T

assert graphc.__file__.startswith(sys.prefix), graphc.__file__
x, y, w = T.fmatrix(), T.fmatrix(), graphc.shared(np.zeros((2, 2), "float32"))
loss = T.nnet.categorical_crossentropy(T.nnet.softmax(x @ w), y).mean()
train = graphc.function([x, y], loss, updates=[(w, w - graphc.grad(loss, w))])
losses = [train([[2, 1], [1, 2]], [[1, 0], [0, 1]]) for _ in range(100)]
assert losses[-1] < 0.05 and "GC_KERNEL" in train.c_source() and not train.python_nodes
print(f"Python {sys.version.split()[0]}, NumPy {np.__version__}: trained through C")
"""


def build(folder: Path) -> Path:
    """The wheel. It and the source package must hold every file of the package."""
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, stdout=subprocess.DEVNULL
    )
    (wheel,), (source,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    files = [path for path in (ROOT / "graphc").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(source) as packed:
        for names in zipped.namelist(), [name.partition("/")[2] for name in packed.getnames()]:
            if missing := {path.relative_to(ROOT).as_posix() for path in files} - set(names):
                sys.exit(f"A package lacks {sorted(missing)}.")
    return wheel


def main() -> None:
    """Runs the check."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--git", action="store_true", help="install the last commit by its URL instead")
    parser.add_argument("--extra", help="install this extra too")
    parser.add_argument("--then", default="", metavar="CODE", help="more Python to run, to try the extra")
    options = parser.parse_args()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as scratch:
        # An older pip takes no URL without a host.
        url = ROOT.as_uri().replace("file://", "git+file://localhost")
        source = url if options.git else build(Path(scratch)).as_uri()
        python, name = (
            Path(scratch, "venv/Scripts/python.exe" if os.name == "nt" else "venv/bin/python"),
            f"graphc[{options.extra}]" if options.extra else "graphc",
        )
        for command in (
            [options.python, "-m", "venv", "venv"],
            [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", f"{name} @ {source}"],
            [python, "-c", PROGRAM + options.then],
            [python.with_name("graphc"), "--version"],
        ):
            subprocess.run(command, cwd=scratch, env=environment, check=True)


if __name__ == "__main__":
    main()
