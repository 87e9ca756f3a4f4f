"""Prints kernels as vector C."""
