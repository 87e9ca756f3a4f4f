"""Inverses, determinants, factorisations and norms."""

# fmt: off
from graphc.ops.complex.factorisations import eig
from graphc.ops.linalg.composed import matrix_dot, matrix_power, norm, tensorinv, tensorsolve
from graphc.ops.linalg.determinants import Det, det, slogdet
from graphc.ops.linalg.orthogonal import Eigh, SVD, eigh, qr, svd
from graphc.ops.linalg.systems import MatrixInverse, MatrixPinv, matrix_inverse, pinv
from graphc.ops.shapes.diagonals import diag, diag as alloc_diag, diagonal as extract_diag, trace

__all__ = [
    "Det", "Eigh", "MatrixInverse", "MatrixPinv", "SVD", "alloc_diag", "det", "diag", "eig", "eigh",
    "extract_diag", "matrix_dot", "matrix_inverse", "matrix_power", "norm", "pinv", "qr", "slogdet", "svd",
    "tensorinv", "tensorsolve", "trace",
]
# fmt: on
