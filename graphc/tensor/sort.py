"""Sorting, and the greatest few elements."""

from graphc.ops.sorting import argsort, argtopk, sort, topk, topk_and_argtopk

__all__ = ["argsort", "argtopk", "sort", "topk", "topk_and_argtopk"]
