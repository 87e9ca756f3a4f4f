"""Checks of Ops and gradients, for graphc's own tests and for those of its users."""

from graphc.testing.compare import WrongValue, assert_allclose
from graphc.testing.gradients import GradientError, verify_grad
from graphc.testing.op_checker import BACKENDS, available_backends, check_op
from graphc.testing.seeds import fetch_seed, seed_rng
from graphc.testing.shapes import InferShapeTester

__all__ = [
    "BACKENDS",
    "GradientError",
    "InferShapeTester",
    "WrongValue",
    "assert_allclose",
    "available_backends",
    "check_op",
    "fetch_seed",
    "seed_rng",
    "verify_grad",
]
