"""Rules that leave complex tensors only where a function takes or gives them."""

from graphc.graph.basic import Apply, applies
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor
from graphc.ops.complex.parts import IMAGINARY, REAL, AsPairs, Complex, FromPairs, Part
from graphc.rewrite.engine import rule

_TAGS = ("fast_run", "fast_compile")


@rule(Part, AsPairs, tags=_TAGS)
def parts_of_complex(fgraph: FunctionGraph, node: Apply) -> Tensor | None:
    """real(complex(x, y)) -> x, imag(complex(x, y)) -> y"""
    source = node.inputs[0].owner
    if isinstance(node.op, Part):
        return source.inputs[node.op.position] if applies(source, Complex) else None
    return source.inputs[0] if applies(source, FromPairs) and source.inputs[0].type.shape[-1] == 2 else None


@rule(Complex, tags=_TAGS)
def complex_of_parts(fgraph: FunctionGraph, node: Apply[Complex]) -> Tensor | None:
    """complex(real(z), imag(z)) -> z"""
    x, y = (part.owner for part in node.inputs)
    if not (applies(x, Part) and applies(y, Part)) or (x.op.position, y.op.position) != (REAL, IMAGINARY):
        return None
    return x.inputs[0] if x.inputs[0] is y.inputs[0] else None
