"""Convolution and its derivatives."""
