"""SciPy's functions, for arrays and for variables."""

from graphc.scipy import linalg, special, stats

__all__ = ["linalg", "special", "stats"]
