"""Convolution as it was before Theano 0.8."""

from graphc.ops.windows.theano_conv import old_conv2d as conv2d

__all__ = ["conv2d"]
