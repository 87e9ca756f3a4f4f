"""Compiles, caches and loads native code."""
