"""Loops."""

from graphc.loops.arguments import until
from graphc.loops.folds import foldl, foldr, map, reduce, scan_checkpoints
from graphc.loops.scan import scan
from graphc.scan_module import scan_utils

__all__ = ["foldl", "foldr", "map", "reduce", "scan", "scan_checkpoints", "scan_utils", "until"]
