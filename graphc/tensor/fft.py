"""Fourier transforms of real data."""

from graphc.ops.linalg.fourier import irfft, rfft

__all__ = ["irfft", "rfft"]
