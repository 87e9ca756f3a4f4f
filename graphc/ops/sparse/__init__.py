"""Sparse matrices. Python only takes them apart and puts them together: the arithmetic is on tensors."""
