"""ONNX models in memory, and graphc as an ONNX runtime. For files, use `graphc.save` and `graphc.load`."""

from graphc.formats.onnx import from_onnx, to_onnx
from graphc.formats.onnx.backend import Backend
from graphc.formats.onnx.errors import UnsupportedError

__all__ = ["Backend", "UnsupportedError", "from_onnx", "to_onnx"]
