"""Differentiation."""

# fmt: off
from graphc.autodiff.forward import Rop
from graphc.autodiff.policy import DisconnectedInputError, NullTypeGradError
from graphc.autodiff.reverse import Lop, grad
from graphc.graph.gradient_types import (
    DisconnectedType, NullType, disconnected_type, grad_not_implemented, grad_undefined,
)
from graphc.loops.jacobian import hessian, jacobian
from graphc.ops.control.gradient_control import (
    disconnected_grad, grad_clip, grad_scale, undefined_grad, zero_grad, zero_grad as consider_constant,
)
from graphc.testing.gradients import GradientError, verify_grad

__all__ = [
    "DisconnectedInputError", "DisconnectedType", "GradientError", "Lop", "NullType", "NullTypeGradError",
    "Rop", "consider_constant", "disconnected_grad", "disconnected_type", "grad", "grad_clip",
    "grad_not_implemented", "grad_scale", "grad_undefined", "hessian", "jacobian", "undefined_grad",
    "verify_grad", "zero_grad",
]
# fmt: on
