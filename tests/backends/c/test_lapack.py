import importlib.util
import subprocess
import sys

import pytest

from graphc.backends.c.toolchain import lapack

LOADING = """
import ctypes, sys
import graphc, graphc.tensor as T
x = T.dmatrix()
assert graphc.function([x], T.nlinalg.det(x), "FAST_RUN")([[1, 2], [3, 4]]).round(9) == -2
assert not {"scipy", "scipy_openblas32"} & set(sys.modules)
assert sys.platform == "win32" or not hasattr(ctypes.CDLL(None), "scipy_dgemm_")
"""


def test_native_lapack_imports_nothing_and_keeps_its_symbols_local():
    subprocess.run([sys.executable, "-c", LOADING], check=True)


def test_a_missing_wheel_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install .*scipy-openblas32"):
        lapack.find_openblas()
