"""The table of ONNX's operators, by subject. Importing a subject adds its rows.

An operator without a row is imported through ONNX's own definition of it as a function, if there is one.
"""

from graphc.formats.onnx.operators import (  # noqa: F401
    control,
    elementwise,
    indexing,
    layers,
    quantized,
    recurrent,
    reductions,
    sampling,
    sequences,
    shapes,
    signals,
    windows,
)
from graphc.formats.onnx.operators.table import OPERATORS, Node, attribute_names

__all__ = ["OPERATORS", "Node", "attribute_names"]
