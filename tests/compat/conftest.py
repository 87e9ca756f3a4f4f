import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

import graphc
from graphc import compat

ROOT = Path(graphc.__file__).parent.parent
#: No flags but those that a test gives.
CLEAN = {"THEANO_FLAGS": "", "THEANORC": "", "GRAPHC_FLAGS": ""}


@pytest.fixture(scope="session")
def theano():
    """The alias, in this process. It leaves NumPy alone, so that no other test leans on it."""
    with mock.patch.dict(os.environ, CLEAN):
        compat.install(restore_names=False)
        return importlib.import_module("theano")


@pytest.fixture
def T(theano):
    return theano.tensor


@pytest.fixture
def run(tmp_path):
    """Writes `program.py`, and calls Python with these arguments, by default `graphc run` of that file."""

    def run(source, *arguments, **environment):
        (tmp_path / "program.py").write_text(textwrap.dedent(source), encoding="utf-8")
        command = [sys.executable, *(arguments or ["-m", "graphc", "run", "program.py"])]
        settings = os.environ | CLEAN | {"PYTHONPATH": str(ROOT)} | environment
        return subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)

    return run
