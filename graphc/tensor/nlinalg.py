"""Inverses, determinants, factorisations and norms."""

from graphc.ops.diagonals import diag, trace
from graphc.ops.diagonals import diagonal as extract_diag
from graphc.ops.linalg.composed import matrix_dot, matrix_power, norm, tensorinv, tensorsolve
from graphc.ops.linalg.determinants import Det, det, slogdet
from graphc.ops.linalg.orthogonal import SVD, Eigh, eigh, qr, svd
from graphc.ops.linalg.systems import MatrixInverse, MatrixPinv, matrix_inverse, pinv

alloc_diag = diag

__all__ = [
    "SVD",
    "Det",
    "Eigh",
    "MatrixInverse",
    "MatrixPinv",
    "alloc_diag",
    "det",
    "diag",
    "eigh",
    "extract_diag",
    "matrix_dot",
    "matrix_inverse",
    "matrix_power",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "svd",
    "tensorinv",
    "tensorsolve",
    "trace",
]
