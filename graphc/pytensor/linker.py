"""The linker and the mode, and their places in PyTensor's registries."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytensor
from pytensor.compile.mode import Mode, register_linker, register_mode
from pytensor.graph import FunctionGraph
from pytensor.graph import Variable as TheirVariable
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.basic import JITLinker
from pytensor.link.jax.linker import JAXLinker
from pytensor.scalar import ScalarType

from graphc.compile.function import function
from graphc.compile.interface import In
from graphc.pytensor.translation import Translator
from graphc.pytensor.variables import as_theirs, type_for


class GraphcLinker(JITLinker):
    """Translates a whole graph, and has graphc compile it. `f.vm.jit_fn` is the graphc function."""

    #: Some need C or change arrays in place. The others do the planner's work, and hide what it looks for.
    incompatible_rewrites = (
        "cxx_only", "BlasOpt", "fusion", "inplace", "random_make_inplace", "local_subtensor_merge",
        "scan_eqopt1", "scan_eqopt2", "scan_save_mem", "scan_save_mem_prealloc", "scan_save_mem_no_prealloc",
        "scan_reduce_nsteps", "scan_reduce_trace_prealloc", "scan_reduce_trace_no_prealloc",
        "scan_sit_sot_to_untraced", "uncanonicalize", "reuse_decomposition_multiple_solves",
        "scan_split_non_sequence_decomposition_and_solve",
    )  # fmt: skip

    def fgraph_convert(
        self, fgraph: FunctionGraph, **storage: object
    ) -> Callable[..., Sequence[object] | None]:
        """The function from the values of the graph's inputs to those of its outputs."""
        translator, inputs = Translator(), [type_for(x.type)(x.name) for x in fgraph.inputs]
        outputs = translator.graph(fgraph.outputs, dict(zip(fgraph.inputs, inputs)))
        translator.warn()
        # PyTensor has checked the arguments, unless it was told to trust them.
        compiled = function([In(x, allow_downcast=True) for x in inputs], outputs, on_unused_input="ignore")
        types = [y.type for y in fgraph.outputs]
        if not any(isinstance(type, ScalarType) for type in types):
            return compiled if outputs else lambda *values: None  # PyTensor wants None for no outputs.
        return lambda *values: list(map(as_theirs, compiled(*values), types))

    def jit_compile(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """`fn`, which is compiled already."""
        return fn

    def create_thunk_inputs(self, storage_map: Mapping[TheirVariable, list[object]]) -> list[list[object]]:
        """The cells that hold the inputs."""
        return [storage_map[x] for x in self.fgraph.inputs]


#: The mode that the name "GRAPHC" stands for.
GRAPHC = Mode(GraphcLinker(), RewriteDatabaseQuery(include=["fast_run"]))
register_linker("graphc", GraphcLinker())
register_mode("GRAPHC", GRAPHC)

# PyTensor 3 asks each linker how to rewrite the graph within an Op. As for JAX, nothing may be in place.
_INNER_REWRITES = {
    "compile.rewriting": "rewrite_ofg_inner_graph",
    "scan.rewriting.inner_graph": "rewrite_scan_inner_graph",
    "tensor.rewriting.optimize": "rewrite_optimize_inner_graph",
}
for _module, _name in _INNER_REWRITES.items() if pytensor.__version__ >= "3" else ():
    _generic = getattr(importlib.import_module(f"pytensor.{_module}"), _name)
    _generic.register(GraphcLinker, _generic.dispatch(JAXLinker))
