"""Operators that slide a window over an image: pooling, convolution and their kin."""
