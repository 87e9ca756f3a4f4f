"""The linker and the mode, and their places in PyTensor's registries."""

import importlib
import operator
from typing import Any

import pytensor
from pytensor.compile.mode import Mode, register_linker, register_mode
from pytensor.graph import FunctionGraph
from pytensor.graph import Variable as TheirVariable
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.basic import Container, PerformLinker
from pytensor.link.jax.linker import JAXLinker
from pytensor.link.utils import map_storage
from pytensor.scalar import ScalarType

from graphc.compile.function import Function, function
from graphc.compile.interface import In
from graphc.pytensor.translation import Translator
from graphc.pytensor.variables import type_for

#: PyTensor keeps each value in a list of one element.
Cell = list[Any]
_content = operator.itemgetter(0)


class GraphcLinker(PerformLinker):
    """Translates a whole graph, and has graphc compile it. `f.vm.jit_fn` is the graphc function."""

    #: Some need C or change arrays in place. The others do the planner's work, and hide what it looks for.
    incompatible_rewrites = (
        "cxx_only", "BlasOpt", "fusion", "inplace", "random_make_inplace", "local_subtensor_merge",
        "scan_eqopt1", "scan_eqopt2", "scan_save_mem", "scan_save_mem_prealloc", "scan_save_mem_no_prealloc",
        "scan_reduce_nsteps", "scan_reduce_trace_prealloc", "scan_reduce_trace_no_prealloc",
        "scan_sit_sot_to_untraced", "uncanonicalize", "reuse_decomposition_multiple_solves",
        "scan_split_non_sequence_decomposition_and_solve",
    )  # fmt: skip

    def make_all(
        self,
        input_storage: list[Cell] | None = None,
        output_storage: list[Cell] | None = None,
        storage_map: dict[TheirVariable, Cell] | None = None,
    ) -> tuple[object, ...]:
        """The function from the input cells to the output cells, both as containers, and no steps."""
        fgraph = self.fgraph
        given, results, cells = map_storage(
            fgraph, fgraph.toposort(), input_storage, output_storage, storage_map
        )
        compiled = _compiled(fgraph)
        scalars = [position for position, y in enumerate(fgraph.outputs) if isinstance(y.type, ScalarType)]

        def run() -> list[object]:
            values = compiled(*map(_content, given))
            for position in scalars:
                values[position] = values[position][()]
            for cell, value in zip(results, values):
                cell[0] = value
            return values

        vars(run).update(jit_fn=compiled, allow_gc=self.allow_gc, storage_map=cells)
        inputs = [Container(x, cell) for x, cell in zip(fgraph.inputs, given)]
        outputs = [Container(y, cell, readonly=True) for y, cell in zip(fgraph.outputs, results)]
        return run, inputs, outputs, [], []


def _compiled(fgraph: FunctionGraph) -> Function:
    translator, inputs = Translator(), [type_for(x.type)(x.name) for x in fgraph.inputs]
    outputs = translator.graph(fgraph.outputs, dict(zip(fgraph.inputs, inputs)))
    translator.warn()
    # PyTensor has checked the arguments, unless it was told to trust them.
    return function([In(x, allow_downcast=True) for x in inputs], outputs, on_unused_input="ignore")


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
