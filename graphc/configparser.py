"""Settings."""

from graphc.config import change_flags, config

__all__ = ["change_flags", "config"]
