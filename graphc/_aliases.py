"""Module paths under `graphc` that have no file: Theano's, and those that stored pickles name.

A row gives a path and its sources. A source is a module, or a module with a colon and some of its names.
`new=old` offers a name under another.
"""

import importlib
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

#: Where Theano's programs, once they say `graphc` for `theano`, look for names.
THEANO_PATHS = {
    "compile": "legacy.optimizers: optdb",
    "compile.builders": "loops.from_graph: OpFromGraph",
    "compile.ops": """ops.control.from_function: FromFunctionOp, as_op ops.control.gradient_control: ViewOp,
        view_op ops.shapes.shape: Shape, Shape_i, SpecifyShape, shape, specify_shape""",
    "compile.sharedvalue": "graph.shared: SharedVariable, shared",
    "configparser": "config: change_flags, config",
    "gof": """graph.basic: Apply, Constant, Generic, Type, Variable graph.fgraph: FunctionGraph,
        MissingInputError graph.op: MethodNotDefined, Op graph.shared: Container legacy.optimizers:
        local_optimizer""",
    "gof.fg": "graph.fgraph: FunctionGraph, MissingInputError",
    "gof.graph": """graph.basic: Apply, Constant, Variable graph.equality: is_same_graph graph.walks:
        ancestors, clone=clone_between, clone_get_equiv, general_toposort, inputs, io_toposort,
        is_in_ancestors, list_of_nodes, ops, orphans, stack_search, variables, variables_and_orphans""",
    "gof.op": "graph.op: MethodNotDefined, Op graph.test_values: TestValueError, get_test_value",
    "gof.opt": """legacy.optimizers: LocalOptimizer, MergeOptimizer, OpRemove, OpSub, Optimizer, PatternSub,
        TopoOptimizer, EquilibriumOptimizer=TopoOptimizer, OpKeyOptimizer=TopoOptimizer, copy_stack_trace,
        in2out, LocalOptGroup=in2out, out2in=in2out, local_optimizer""",
    "sandbox": "",
    "sandbox.rng_mrg": "legacy.mrg: MRG_RandomStreams",
    "scalar": "legacy.scalar legacy.scalar_scipy",
    "scalar.basic": "legacy.scalar",
    "scalar.basic_scipy": "legacy.scalar_scipy",
    "scan_module": """loops.arguments: until loops.folds: foldl, foldr, map, reduce, scan_checkpoints
        loops.scan: scan""",
    "scan_module.scan_utils": """graph.equality: equal_computations graph.traversal: clone loops.arguments:
        until""",
    "sparse.basic": "sparse",
    "tensor.basic": "tensor",
    "tensor.elemwise": """ops.elemwise.op: Elemwise ops.reductions.reduce: All, Any=Any_, Prod,
        CAReduce=Reduction, Sum ops.shapes.shape: DimShuffle""",
    "tensor.nnet.abstract_conv": """legacy.abstract_conv: AbstractConv, AbstractConv2d,
        AbstractConv2d_gradInputs, AbstractConv2d_gradWeights, AbstractConv3d, AbstractConv3d_gradInputs,
        AbstractConv3d_gradWeights, AbstractConv_gradInputs, AbstractConv_gradWeights legacy.conv:
        conv2d=abstract_conv2d, conv2d_grad_wrt_inputs, conv2d_grad_wrt_weights, conv3d,
        conv3d_grad_wrt_inputs, conv3d_grad_wrt_weights, get_conv_output_shape, separable_conv2d,
        separable_conv3d legacy.upsampling: bilinear_kernel_1D, bilinear_kernel_2D, bilinear_upsampling""",
    "tensor.nnet.bn": """legacy.batch_norm: batch_normalization, batch_normalization_test,
        batch_normalization_train""",
    "tensor.nnet.conv": "legacy.conv: conv2d=old_conv2d",
    "tensor.nnet.neighbours": "ops.windows.neighbours: Images2Neibs, images2neibs, neibs2images",
    "tensor.nnet.nnet": """ops.elemwise.math: sigmoid, softplus ops.layers.activations: binary_crossentropy,
        categorical_crossentropy, crossentropy_categorical_1hot, elu, relu, selu, sigmoid_binary_crossentropy,
        softsign ops.reductions.softmax: LogSoftmax, Softmax, logsoftmax, logsoftmax_op, softmax,
        softmax_op""",
    "tensor.nnet.sigm": """ops.elemwise.math: sigmoid, softplus ops.layers.activations: hard_sigmoid,
        ultra_fast_sigmoid""",
    "tensor.opt": """legacy.optimizers: register_canonicalize, register_specialize, register_stabilize
        ops.control.checks: Assert, assert_op""",
    "tensor.sharedvar": "graph.shared: SharedVariable, TensorSharedVariable",
    "tensor.signal.downsample": """legacy.pool: max_pool_2d_same_size, max_pool_2d=pool_2d
        ops.windows.pooling.ops: AveragePoolGrad, DownsampleFactorMaxGradGrad, MaxPoolGrad,
        DownsampleFactorMax=Pool""",
    "tensor.sort": "ops.reductions.sorting: argsort, argtopk, sort, topk, topk_and_argtopk",
    "tensor.subtensor": "ops.indexing.subtensor: IncSubtensor, Subtensor, inc_subtensor, set_subtensor, take",
    "tensor.type": "graph.tensor_type: TensorType",
    "tensor.var": """graph.tensor: TensorConstant, TensorVariable ops.convert: AsTensorError
        tensor._namesakes: var""",
    "tensor.xlogx": "ops.layers.activations: xlogx, xlogy0",
}
#: A pickle names the module in which a class or a function stood when it was written.
STORED_PATHS = {
    "compile.copying": "compile.interface: ClosedGraph",
    "ops.activations": "ops.layers.activations",
    "ops.agreement": "ops.control.agreement",
    "ops.broadcast": "ops.shapes.broadcast",
    "ops.checks": "ops.control.checks",
    "ops.composite": "ops.elemwise.composite",
    "ops.conditional": "ops.control.conditional",
    "ops.counting": "ops.reductions.counting",
    "ops.create": "ops.shapes.create",
    "ops.cumulative": "ops.reductions.cumulative",
    "ops.declare": "ops.shapes.declare",
    "ops.diagonals": "ops.shapes.diagonals",
    "ops.einsum": "ops.linalg.einsum",
    "ops.elemwise": "ops.elemwise.op: Elemwise, Variadic, ScalarOp, _row",
    "ops.fourier": "ops.linalg.fourier",
    "ops.from_function": "ops.control.from_function",
    "ops.gather": "ops.indexing.gather",
    "ops.gradient_control": "ops.control.gradient_control",
    "ops.grids": "ops.shapes.grids",
    "ops.indexing": "ops.indexing.subtensor: IncSubtensor, Subtensor, inc_subtensor, set_subtensor, take",
    "ops.join": "ops.shapes.join",
    "ops.layers.theano_batch_norm": "legacy.batch_norm",
    "ops.math": "ops.elemwise.math",
    "ops.nonzero": "ops.indexing.nonzero",
    "ops.print": "ops.control.print",
    "ops.products": "ops.linalg.products",
    "ops.random.mrg": "legacy.mrg",
    "ops.rearrange": "ops.shapes.rearrange",
    "ops.reduce": "ops.reductions.reduce",
    "ops.resize": "ops.layers.resize",
    "ops.scalar_classes": "legacy.scalar_classes",
    "ops.selection": "ops.indexing.selection",
    "ops.shape": "ops.shapes.shape",
    "ops.softmax": "ops.reductions.softmax",
    "ops.sorting": "ops.reductions.sorting",
    "ops.special": "ops.elemwise.special",
    "ops.stable": "ops.elemwise.stable",
    "ops.user_scalar": "legacy.user_scalar",
    "ops.windows.abstract_conv": "legacy.abstract_conv",
    "ops.windows.conv": "ops.windows.convolution.ops",
    "ops.windows.convolution": """ops.windows.convolution.functions: conv, conv_filter_grad, conv_input_grad,
        conv_transpose""",
    "ops.windows.deformable": "nn.deformable",
    "ops.windows.fractional": "ops.windows.pooling.fractional",
    "ops.windows.pool": "ops.windows.pooling.ops",
    "ops.windows.pool_settings": "ops.windows.pooling.settings",
    "ops.windows.pooling": "ops.windows.pooling.functions: max_unpool, pool, unpool",
    "ops.windows.sequences": "ops.windows.pooling.sequences",
    "ops.windows.theano_conv": "legacy.conv",
    "ops.windows.theano_pool": "legacy.pool",
    "ops.windows.upsampling": "legacy.upsampling",
    "rewrite.optimizers": "legacy.optimizers",
}


def names_in(sources: str) -> dict[str, object]:
    """What a row's sources offer. A whole module gives its `__all__`, or without one all that it holds."""
    found: dict[str, object] = {}
    for source in re.findall(r"(?:[:,]\s*|\S)+", sources):
        path, *chosen = re.split(r"[:,]\s*", source)
        module = importlib.import_module(f"graphc.{path}")
        if chosen:
            pairs = [entry.partition("=")[::2] for entry in chosen]
            found |= {name: getattr(module, original or name) for name, original in pairs}
        else:
            listed = getattr(module, "__all__", [name for name in vars(module) if not name.startswith("__")])
            found |= {name: vars(module)[name] for name in listed if name in vars(module)}
    return found


def install() -> None:
    """Makes every path importable. A path that is a real package gets the names too."""
    # A parent comes before its children, and `import graphc` has loaded every source.
    for path, sources in (THEANO_PATHS | STORED_PATHS).items():
        full_path, names = f"graphc.{path}", names_in(sources)
        module = sys.modules.setdefault(full_path, ModuleType(full_path, "Another path to these names."))
        vars(module).update(names)
        if module.__spec__ is not None:
            continue
        module.__spec__ = ModuleSpec(full_path, None)
        vars(module)["__all__"] = list(names)
        parent_path, _, name = full_path.rpartition(".")
        # `tensor.var` and `tensor.sort` are functions too, and stay so.
        if path in THEANO_PATHS and not hasattr(parent := sys.modules[parent_path], name):
            setattr(parent, name, module)
            if parent.__spec__ is not None and parent.__spec__.loader is None:
                parent.__all__.append(name)
