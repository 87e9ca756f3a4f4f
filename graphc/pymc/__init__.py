"""Samples PyMC's models with graphc's code. Importing this also registers PyTensor's mode "GRAPHC"."""

from graphc.pytensor import releases

releases.check("pymc")
releases.check("nutpie")

# isort: split
from graphc.pymc.for_nutpie import compile_model  # noqa: E402
from graphc.pymc.sampling import sample  # noqa: E402

__all__ = ["compile_model", "sample"]
