"""The functions of `numpy.fft`, for arrays and for variables."""

from typing import Any

import numpy as np

from graphc.numpy._namespace import functions_of, others_of

_functions, _other = functions_of(np.fft), others_of(np.fft)
globals().update(_functions)
__all__ = list(_functions)


def __getattr__(name: str) -> Any:
    return _other(name)
