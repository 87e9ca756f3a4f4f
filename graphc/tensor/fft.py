"""Fourier transforms of real data."""

from graphc.ops.fourier import irfft, rfft

__all__ = ["irfft", "rfft"]
