"""Writes a graph as ONNX.

An Op's lowering says what each element of its result is, and that is all the export needs: counters become
ranges, loads become slices and gathers, and stores become scatters. `forms.py`, `windows.py` and `linalg.py`
have the Ops that ONNX has a better operator for, or whose lowering calls a routine.
"""

from graphc.formats.onnx.export import forms, linalg, windows  # noqa: F401
from graphc.formats.onnx.export.writing import write_model

__all__ = ["write_model"]
