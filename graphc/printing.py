"""Shows graphs as text."""

from graphc.graph.text import debugprint, pprint

pp = pprint

__all__ = ["debugprint", "pp", "pprint"]
