"""Ops that make tensors, or move their elements into another shape."""
