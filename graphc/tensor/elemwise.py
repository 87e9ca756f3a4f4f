"""The classes of elementwise Ops and of reductions."""

from graphc.ops.elemwise import Elemwise
from graphc.ops.reduce import All, Prod, Sum
from graphc.ops.reduce import Any_ as Any
from graphc.ops.reduce import Reduction as CAReduce
from graphc.ops.shape import DimShuffle

__all__ = ["All", "Any", "CAReduce", "DimShuffle", "Elemwise", "Prod", "Sum"]
