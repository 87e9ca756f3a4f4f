"""Runs PyMC's or PyTensor's own tests in the mode "GRAPHC", and those that fail once more on Numba.

    python tools/pymc_suite.py pymc
    python tools/pymc_suite.py pytensor --source ~/pytensor

`--source` is a clone at the installed release. Without it the tests come from PyPI. Today's source packages
leave them out, so they are those of PyMC 5.0.2 and of PyTensor's forerunner Aesara 2.9.4, with names brought
up to date. Many of those fail in every mode. Further arguments go to pytest.

The status is 0 unless a test fails that passes on Numba. A test that looks at a function's nodes is exempt.
"""

import argparse
import ast
import importlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from client_suite import ROOT, unpacked


@dataclass(frozen=True)
class Suite:
    """The last source package with the tests, their folder in it, and those to run."""

    package: str
    version: str
    folder: str
    tests: str


SUITES = {
    "pymc": Suite(
        "pymc",
        "5.0.2",
        "pymc/tests",
        """distributions/test_continuous.py distributions/test_discrete.py distributions/test_multivariate.py
        distributions/test_mixture.py distributions/test_timeseries.py distributions/test_transform.py
        distributions/test_censored.py distributions/test_truncated.py distributions/test_dist_math.py gp""",
    ),
    "pytensor": Suite(
        "aesara",
        "2.9.4",
        "tests",
        """tensor/test_basic.py tensor/test_math*.py tensor/test_e*.py tensor/test_s[hop]*.py tensor/*linalg*
        tensor/test_subtensor.py tensor/test_casting.py tensor/test_keepdims.py tensor/test_fft.py
        tensor/test_blockwise.py scan/test_basic.py scan/test_views.py test_ifelse.py""",
    ),
}
_RENAMED = {
    "aesara": "pytensor",
    "Aesara": "PyTensor",
    "pymc.tests": "tests",
    "np.product": "np.prod",
    '"moment"': '"support_point"',
    "_joint_logp": "transformed_conditional_logp",
    "rvs_to_total_sizes={},": "",
    "compile_pymc": "compile",
    "MutableData": "Data",
}
_INSPECTS_NODES = re.compile(r"fgraph|toposort\(\)|apply_nodes|\.vm\b|\.fn\.")


def imported(module: str, name: str) -> object:
    """What a module has under a name, or else the module that it has moved to."""
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        places = [found for key, found in sys.modules.items() if key.startswith(module.split(".")[0])]
        moved = [vars(place)[name] for place in places if name in vars(place)]
        return moved[0] if moved else importlib.import_module(f"{module}.{name}")


def forgiving(code: str) -> str:
    """Old tests in today's names. A statement that no longer runs costs only the tests that need it."""
    for old, new in _RENAMED.items():
        code = code.replace(old, new)
    statements = []
    for node in ast.parse(code).body:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(("pytensor", "pymc", "tests")):
            statements += [
                f"{a.asname or a.name} = imported({node.module!r}, {a.name!r})" for a in node.names
            ]
        else:
            statements.append(ast.unparse(node))
    guard = "with contextlib.suppress(Exception):\n    "
    head = "import contextlib\nfrom pymc_suite import imported\n"
    return head + "\n".join(guard + statement.replace("\n", "\n    ") for statement in statements)


def fetched(suite: Suite, folder: Path) -> Path:
    """A folder that holds the suite as `tests`."""
    source = folder / f"{suite.package}-adapted"
    if not source.is_dir():
        shutil.copytree(unpacked(suite.package, suite.version, folder) / suite.folder, source / "tests")
        for path in source.rglob("*.py"):
            path.write_text(forgiving(path.read_text("utf-8")), "utf-8")
    return source


def pytest_configure() -> None:
    """This file is also the plugin that sets the mode."""
    import pytensor  # noqa: PLC0415

    import graphc.pytensor  # noqa: F401, PLC0415

    pytensor.config.mode = pytensor.compile.get_mode(os.environ["SUITE_MODE"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item):
    """Notes the outcome of each test."""
    report = yield
    if report.when == "call" or report.failed:
        lines = [
            line for entry in getattr(report.longrepr, "chain", ()) for line in str(entry[0]).splitlines()
        ]
        is_exempt = any(line.startswith(">") and _INSPECTS_NODES.search(line) for line in lines)
        with open(os.environ["SUITE_LOG"], "a", encoding="utf-8") as log:
            print("inspects" if is_exempt else report.outcome, item.nodeid, file=log)
    return report


def outcomes(mode: str, source: Path, log: Path, arguments: list[str]) -> dict[str, str]:
    """The outcome of each test, by its name."""
    log.write_text("")
    settings = {"SUITE_MODE": mode, "SUITE_LOG": str(log), "MPLBACKEND": "agg"}
    settings["PYTHONPATH"] = os.pathsep.join(map(str, [source, ROOT / "tools", ROOT]))
    command = [sys.executable, "-m", "pytest", "-p", "pymc_suite", "-c", os.devnull, "--rootdir", ".", "-q"]
    subprocess.run([*command, "--disable-warnings", *arguments], cwd=source, env=os.environ | settings)
    return dict(line.split(" ", 1)[::-1] for line in log.read_text("utf-8").splitlines())


def main() -> int:
    """Runs one suite."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--source", type=Path, help="a clone, with its folder of tests")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/clients", help="where to fetch to")
    parser.add_argument("--only", nargs="+", metavar="FILE", help="such as scan/test_views.py")
    options, more = parser.parse_known_args()
    suite, folder = SUITES[options.suite], options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    source = options.source.resolve() if options.source else fetched(suite, folder)
    files = [str(path) for p in options.only or suite.tests.split() for path in source.glob(f"tests/{p}")]
    ours = outcomes("GRAPHC", source, folder / f"{options.suite}.graphc", [*files, *more])
    failed = [name for name, outcome in ours.items() if outcome == "failed"]
    again = ["--tb=no", "--last-failed", *files, *more]
    numbas = outcomes("NUMBA", source, folder / f"{options.suite}.numba", again) if failed else {}
    lost = [name for name in failed if numbas.get(name) == "passed"]
    passed, exempt = (list(ours.values()).count(outcome) for outcome in ("passed", "inspects"))
    print(f"{passed} passed. {len(failed) - len(lost)} failed on Numba too, and {exempt} inspect nodes.")
    for name in lost:
        print("FAILED", name)
    return int(bool(lost) or not passed)


if __name__ == "__main__":
    sys.exit(main())
