"""The windows of an image as the rows of a matrix, and back."""

from graphc.ops.windows.neighbours import Images2Neibs, images2neibs, neibs2images

__all__ = ["Images2Neibs", "images2neibs", "neibs2images"]
