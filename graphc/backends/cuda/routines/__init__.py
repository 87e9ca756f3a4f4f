"""The routines that have a form for the GPU. They take the arrays and parameters of the C runtime's."""

from collections.abc import Callable

from graphc.backends.cuda.routines.convolution import conv, conv_filter_grad, conv_input_grad
from graphc.backends.cuda.routines.products import masked_matmul
from graphc.backends.cuda.routines.running import cumulative

#: Each takes a queue, the dtype, the addresses of its arrays, and then its parameters.
ROUTINES: dict[str, Callable[..., None]] = {
    "matmul": masked_matmul,
    "cumulative": cumulative,
    "cumulative_integers": cumulative,
    **{
        routine.__name__ + method: routine
        for routine in (conv, conv_input_grad, conv_filter_grad)
        for method in ("", "_winograd")
    },
}
