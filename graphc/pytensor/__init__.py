"""Importing this gives PyTensor the mode "GRAPHC", in which graphc compiles its functions."""

from graphc.pytensor import releases

releases.check()

# isort: split
from graphc.pytensor import arrays, control, elements, indexing, matrices, sparse  # noqa: E402, F401  (they fill the table)
from graphc.pytensor.linker import GRAPHC, GraphcLinker  # noqa: E402
from graphc.pytensor.translation import PythonOpWarning  # noqa: E402

__all__ = ["GRAPHC", "GraphcLinker", "PythonOpWarning"]
