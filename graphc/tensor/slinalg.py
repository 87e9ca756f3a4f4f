"""Linear systems, Cholesky factors, and functions of matrices."""

# fmt: off
from graphc.ops.linalg.composed import kron
from graphc.ops.linalg.exponential import Expm, expm
from graphc.ops.linalg.orthogonal import eigvalsh
from graphc.ops.linalg.systems import (
    Cholesky, Solve, cholesky, solve, solve_lower_triangular, solve_symmetric, solve_upper_triangular,
)

__all__ = [
    "Cholesky", "Expm", "Solve", "cholesky", "eigvalsh", "expm", "kron", "solve", "solve_lower_triangular",
    "solve_symmetric", "solve_upper_triangular",
]
# fmt: on
