"""Shows graphs as text or pictures, and values while a function runs."""

from graphc.graph.drawing import pydotprint
from graphc.graph.text import debugprint, pprint
from graphc.ops.control.print import Print

pp = pprint

__all__ = ["Print", "debugprint", "pp", "pprint", "pydotprint"]
