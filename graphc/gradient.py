"""Differentiation."""

from graphc.autodiff.forward import Rop
from graphc.autodiff.policy import DisconnectedInputError, NullTypeGradError
from graphc.autodiff.reverse import Lop, grad
from graphc.graph.gradient_types import (
    DisconnectedType,
    NullType,
    disconnected_type,
    grad_not_implemented,
    grad_undefined,
)
from graphc.loops.jacobian import hessian, jacobian
from graphc.ops.gradient_control import disconnected_grad, grad_clip, grad_scale, undefined_grad, zero_grad
from graphc.testing.gradients import GradientError, verify_grad

consider_constant = zero_grad

__all__ = [
    "DisconnectedInputError",
    "DisconnectedType",
    "GradientError",
    "Lop",
    "NullType",
    "NullTypeGradError",
    "Rop",
    "consider_constant",
    "disconnected_grad",
    "disconnected_type",
    "grad",
    "grad_clip",
    "grad_not_implemented",
    "grad_scale",
    "grad_undefined",
    "hessian",
    "jacobian",
    "undefined_grad",
    "verify_grad",
    "zero_grad",
]
