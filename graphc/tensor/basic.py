"""All of `graphc.tensor`, under a second path."""

from graphc.tensor import *  # noqa: F403
