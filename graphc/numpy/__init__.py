"""NumPy's functions, for arrays and for variables. It is also the namespace of the Python array API.

In a traced function, or on a variable, each builds a graph. On arrays it is NumPy's own. Constants, dtypes
and NumPy's other names are here too.
"""

from typing import Any

import numpy as np

from graphc.numpy import fft, linalg
from graphc.numpy._arrays import Array
from graphc.numpy._namespace import functions_of, of_dtype, others_of

__array_api_version__ = np.__array_api_version__
__array_namespace_info__ = np.__array_namespace_info__
finfo, iinfo = of_dtype(np.finfo), of_dtype(np.iinfo)

_functions, _other = functions_of(np), others_of(np, left_out=["random"])
globals().update(_functions)
__all__ = ["Array", "fft", "linalg", *_functions]


def __getattr__(name: str) -> Any:
    return _other(name)
