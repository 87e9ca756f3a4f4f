"""The one way in which a low layer reaches a higher one.

`x + y`, `x.eval()` and the default `R_op` are methods of graph objects, yet need Ops, the compiler and
differentiation. They call through `late`, which `graphc/_bindings.py` fills when the package is imported.
"""

from types import SimpleNamespace

late = SimpleNamespace()
