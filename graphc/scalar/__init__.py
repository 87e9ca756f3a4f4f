"""Operations on single numbers, which `tensor.Elemwise` applies to each element of tensors."""

from graphc.scalar import basic, basic_scipy
from graphc.scalar.basic import *  # noqa: F403
from graphc.scalar.basic_scipy import *  # noqa: F403

__all__ = ["basic", "basic_scipy"]
__all__ += basic.__all__
__all__ += basic_scipy.__all__
