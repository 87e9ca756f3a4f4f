"""ONNX, in both directions. It needs the package `onnx`."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError("ONNX models need the package onnx: pip install onnx", name="onnx")

from graphc.formats.onnx.files import from_onnx, read, to_onnx, write

__all__ = ["from_onnx", "read", "to_onnx", "write"]
