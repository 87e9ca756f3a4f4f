"""Runs the test suite of a library that was written for Theano, on graphc.

    python tools/client_suite.py lasagne

The library's source package and what its tests need are fetched from PyPI into a folder of their own, once.
Further arguments go to pytest. The status is 0 if no test fails but the known ones, and enough of them ran.
"""

import argparse
import os
import re
import subprocess
import sys
import tarfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# The dependencies are spelt out, so that NumPy stays graphc's own.
PYTEST_NEEDS = ("iniconfig", "packaging", "pluggy", "pygments")
KERAS_NEEDS = ("six", "pyyaml", "h5py", "keras_applications==1.0.8", "keras_preprocessing==1.1.2", "flaky")
KERAS_TESTS = tuple(
    f"tests/keras/{name}" for name in ("backend", "layers", "optimizers_test.py", "losses_test.py")
)
KERAS_ERRORS = ("'NoneType' object has no attribute", "IndexError: only integers, slices")
PYMC3_NEEDS = ("pandas<3", "python-dateutil", "pytz", "tzdata", "six", "patsy", "tqdm", "h5py")
#: The others are mostly long chains, and comparisons of SciPy's draws.
PYMC3_FILES = """backports coords data_container dist_math distribution_defaults distributions_timeseries
    glm gp hmc math minibatches missing model model_func model_helpers ode pickling posterior_predictive
    quadpotential shared smc special_functions starting theanof transforms tuning types updates util"""


@dataclass(frozen=True)
class Client:
    """A release, what its tests need, and what to expect of them."""

    name: str
    version: str
    needs: tuple[str, ...]
    tests: tuple[str, ...]
    least_passed: int
    #: Patterns for the errors that are not graphc's. The manual explains each.
    known_errors: tuple[str, ...] = ()
    #: What today's pytest and Matplotlib need changed in the tests: each pattern, with its replacement.
    edits: tuple[tuple[str, str], ...] = ()
    #: pytest 9 rejects Lasagne's conftest.py, and pytest 8 does not call PyMC3's `setup` methods.
    pytest: str = "pytest<9"
    #: The source package, if PyPI lacks it.
    url: str | None = None


CLIENTS = {
    "lasagne": Client("Lasagne", "0.1", ("mock",), ("lasagne/tests",), 478),
    "keras": Client(
        "Keras",
        "2.2.4",
        KERAS_NEEDS,
        KERAS_TESTS,
        410,
        KERAS_ERRORS,
    ),
    "keras-2.3": Client(
        "Keras",
        "2.3.1",
        KERAS_NEEDS,
        (*KERAS_TESTS, "tests/test_model_saving.py"),
        560,
        (*KERAS_ERRORS, "Unable to synchronously open file", r"\w+ \(ACTUAL\), (True|False) \(DESIRED\)"),
    ),
    "pymc3-3.11": Client(
        "pymc3",
        "3.11.6",
        (
            *PYMC3_NEEDS,
            *(
                "arviz<0.13",
                "matplotlib<3.9",
                "xarray<2024.7",
                "xarray-einstats<0.9",
                "h5netcdf",
                "netCDF4",
                "certifi",
                "cftime",
                "cachetools<6",
                "deprecat",
            ),
            *("wrapt", "dill", "fastprogress<1.1", "semver", "setuptools<80"),
        ),
        tuple(f"pymc3/tests/test_{name}.py" for name in PYMC3_FILES.split()),
        640,
        ("IndexError: only integers, slices", "library graphviz", r"Cannot reshape a tensor of shape \(2,\)"),
        (),
        "pytest<8",
    ),
    "blocks": Client(
        "blocks",
        "0.2.0",
        (
            "six",
            "picklable-itertools",
            "toolz",
            "progressbar2",
            "python-utils",
            "pyyaml",
            "fuel",
            "h5py",
            "pynose",
            "mock",
        ),
        ("tests/bricks", "tests/algorithms", "tests/graph"),
        88,
        pytest="pytest<8",
        url="https://github.com/mila-iqia/blocks/archive/refs/tags/v0.2.0.tar.gz",
    ),
    "pymc3": Client(
        "pymc3",
        "3.7",
        PYMC3_NEEDS,
        ("pymc3/tests",),
        3250,
        (
            *("join_axes", "as_matrix", "iteritems", "IndexError: only integers, slices", "arrays to stack"),
            *("sum of the observed frequencies", "library graphviz", "out of bounds : array.0.7059"),
            r"(?s)Not equal to tolerance rtol=0\.1, atol=0.*Mismatched elements: 1 / 1 ",
        ),
        ((r"fixture\(\s*(?=['\"])", "fixture(scope="), (", warn=False", "")),
        "pytest<8",
    ),
}


def unpacked(name: str, version: str, folder: Path, url: str | None = None) -> Path:
    """A source package from PyPI or from `url`, unpacked in `folder`."""
    packed = folder / f"{name}-{version}.tar.gz"
    if url:
        urllib.request.urlretrieve(url, packed)
    else:
        download = ["download", "--no-deps", "--no-binary", name, "--dest", folder, f"{name}=={version}"]
        subprocess.run([*PIP, *download], check=True)
    with tarfile.open(packed) as archive:
        archive.extractall(folder, filter="data")
    return folder / f"{name}-{version}"


def fetch(client: Client, folder: Path) -> list[Path]:
    """The client's unpacked source, and the folder of what it needs."""
    source = folder / f"{client.name}-{client.version}"
    packages = folder / f"{source.name}-needs"
    if not source.is_dir():
        needs = [client.pytest, *PYTEST_NEEDS, *client.needs]
        subprocess.run([*PIP, "install", "--no-deps", "--upgrade", "--target", packages, *needs], check=True)
        unpacked(client.name, client.version, folder, client.url)
        for pattern, replacement in client.edits:
            for path in (source / client.tests[0]).glob("*.py"):
                path.write_text(re.sub(pattern, replacement, path.read_text("utf-8")), "utf-8")
    return [source, packages]


def verdict(client: Client, report: Path, is_whole: bool) -> int:
    """Prints the counts of a JUnit report. Returns the exit status."""
    cases = list(ElementTree.parse(report).iter("testcase"))
    errors = {
        f"{case.get('classname')}::{case.get('name')}": found.get("message", "")
        for case in cases
        for found in case
        if found.tag in ("failure", "error")
    }
    passed = sum(not any(found.tag in ("failure", "error", "skipped") for found in case) for case in cases)
    new = [name for name, text in errors.items() if not any(re.search(p, text) for p in client.known_errors)]
    print(
        f"{client.name} {client.version}: {passed} passed, {len(errors) - len(new)} failed for known reasons."
    )
    for name in new:
        print("FAILED", name)
    return int(bool(new) or passed < (client.least_passed if is_whole else 1))


def main() -> int:
    """Fetches and runs one suite."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("client", choices=CLIENTS)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/clients", help="where to fetch to")
    parser.add_argument("--mode", default="FAST_RUN", help="graphc's mode")
    options, more = parser.parse_known_args()
    client, folder = CLIENTS[options.client], options.folder.resolve()
    source, packages = fetch(client, folder)
    report = folder / f"{source.name}.xml"
    report.unlink(missing_ok=True)
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, [source, packages, ROOT])),
        "THEANO_FLAGS": f"mode={options.mode}",
        "THEANORC": "",
        "KERAS_BACKEND": "theano",
        "KERAS_HOME": str(folder / "keras-home"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    # The clients' own settings for pytest name plugins that have gone.
    pytest = ["pytest", "-c", os.devnull, "--rootdir", ".", "-q", "--tb=line", "--disable-warnings"]
    command = [sys.executable, "-m", "graphc", "run", "-m", *pytest, f"--junitxml={report}"]
    subprocess.run([*command, *client.tests, *more], cwd=source, env=os.environ | settings)
    return verdict(client, report, is_whole=not more) if report.exists() else 1


if __name__ == "__main__":
    sys.exit(main())
