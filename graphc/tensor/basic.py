"""All of `graphc.tensor`, under a second path."""

from graphc.tensor import *  # noqa: F403
from graphc.tensor import __all__  # noqa: F401
