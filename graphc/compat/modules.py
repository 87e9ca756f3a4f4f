"""The one table from the module paths of Theano 0.7 to 1.0, and of Theano-PyMC, to their names' sources."""

import re

_SAME = """compile compile.builders compile.ops compile.sharedvalue configparser gof gof.fg gof.graph gof.op
    gof.opt gradient ifelse printing sandbox.rng_mrg scalar scalar.basic scalar.basic_scipy scan_module
    scan_module.scan_utils sparse sparse.basic tensor tensor.elemwise tensor.extra_ops tensor.fft
    tensor.nlinalg tensor.nnet tensor.nnet.abstract_conv tensor.nnet.bn tensor.nnet.conv tensor.nnet.nnet
    tensor.nnet.neighbours tensor.nnet.sigm tensor.opt tensor.shared_randomstreams tensor.sharedvar
    tensor.signal.downsample tensor.signal.pool tensor.slinalg tensor.sort tensor.subtensor tensor.type
    tensor.var tensor.xlogx"""

#: For each path under `theano`, its sources beyond graphc's module of that path. They are written as in
#: `graphc._aliases`. `old.` is short for `compat.old.`.
_MORE = {
    "": "old.root",
    "version": "old.root:version,full_version,short_version,release",
    "configdefaults": "old.root:config,python_int_bitwidth,local_bitwidth",
    "configparser": "old.configparser",
    "updates": "loops.arguments:OrderedUpdates",
    "compat": "old.python",
    "compat.python2x": "old.python",
    "compile": "compile.ops old.compile compat.modes",
    "compile.debugmode": "compat.modes:DebugMode",
    "compile.function": "compat.modes:function",
    "compile.function_module": "compile compat.modes",
    "compile.io": "compile:In,Out old.compile:SymbolicInput,SymbolicOutput",
    "compile.mode": "compile:FAST_COMPILE,FAST_RUN,Mode,optdb compat.modes:get_default_mode,get_mode",
    "compile.monitormode": "old.compile:MonitorMode",
    "compile.nanguardmode": "compat.modes:NanGuardMode",
    "compile.ops": "old.compile:Rebroadcast,DeepCopyOp,deep_copy_op,shape_i",
    "compile.pfunc": "old.compile:Param,pfunc",
    "compile.profiling": "old.compile:ProfileStats",
    "compile.sharedvalue": "old.compile:shared_constructor",
    "gof": "gof.opt old.gof",
    "gof.link": "gof:Container",
    "gof.null_type": "gradient:NullType old.gof:null_type",
    "gof.op": "old.gof:COp,OpenMPOp,PureOp,get_debug_values,debug_assert,debug_error_message",
    "gof.params_type": "old.gof:Params,ParamsType",
    "gof.python25": "old.python",
    "gof.toolbox": "old.gof:Feature,History,ReplaceValidate",
    "gof.type": "gof:Generic,Type old.gof:PureType,generic",
    "gof.utils": "gof:MethodNotDefined old.gof:scratchpad,flatten,uniq,hash_from_code,object2",
    "gradient": "old.gradient",
    "misc": "",
    "misc.pkl_utils": "compat.pickles.archive",
    "misc.safe_asarray": "old.root:_asarray",
    "sandbox": "",
    "sandbox.linalg": "tensor.nlinalg tensor.slinalg",
    "sandbox.linalg.kron": "tensor.slinalg:kron",
    "sandbox.linalg.ops": "tensor.nlinalg tensor.slinalg",
    "sandbox.neighbours": "tensor.nnet.neighbours",
    "sandbox.rng_mrg": "compat.ordered:MRG_RandomStream=MRG_RandomStreams",
    "sandbox.softsign": "tensor.nnet:softsign",
    "scalar.sharedvar": "old.tensor:ScalarSharedVariable,shared=_shared",
    "scan_module": "graph.traversal:clone old.loops:scan",
    "scan_module.scan": "old.loops:scan",
    "scan_module.scan_op": "old.loops:Scan",
    "scan_module.scan_views": "scan_module:foldl,foldr,map,reduce",
    "sparse": "old.sparse",
    "sparse.basic": "old.sparse",
    "sparse.sharedvar": "sparse:SparseTensorSharedVariable",
    "sparse.type": "sparse:SparseType",
    "tensor": "old.tensor old.indexing old.sorting",
    "tensor.basic": "tensor old.tensor old.indexing",
    "tensor.blas": "tensor:BatchedDot,batched_dot",
    "tensor.extra_ops": "old.tensor:cpu_contiguous,CumOp,CumsumOp,CumprodOp,DiffOp,RepeatOp,SearchsortedOp",
    "tensor.nlinalg": "old.tensor:ExtractDiag,AllocDiag,lstsq",
    "tensor.nnet": "tensor.nnet.bn:batch_normalization old.nnet",
    "tensor.nnet.abstract_conv": "old.convolution:BaseAbstractConv,causal_conv1d,get_conv_shape_1axis",
    "tensor.nnet.conv3d2d": "old.convolution:conv3d",
    "tensor.nnet.corr": "old.convolution:CorrMM,CorrMM_gradInputs,CorrMM_gradWeights",
    "tensor.nnet.corr3d": "old.convolution:Corr3dMM,Corr3dMM_gradInputs,Corr3dMM_gradWeights",
    "tensor.nnet.nnet": "old.nnet",
    "tensor.nnet.sigm": "old.nnet:scalar_sigmoid,scalar_softplus",
    "tensor.opt": """gof.opt compile.ops:Shape_i old.tensor:MakeVector,make_vector
        tensor.opt:assert_=assert_op""",
    "tensor.raw_random": "legacy.seeded.numpy_draws old.tensor:RandomStreamsBase",
    "tensor.shared_randomstreams": "legacy.seeded.numpy_state:RandomStateSharedVariable",
    "tensor.sharedvar": "old.tensor:ScalarSharedVariable",
    "tensor.signal": "",
    "tensor.signal.conv": "old.convolution:conv2d",
    "tensor.subtensor": """tensor:advanced_subtensor1,advanced_inc_subtensor1,advanced_set_subtensor1
        old.indexing""",
    "tensor.sort": "old.sorting",
    "tensor.type_other": "old.tensor:NoneConst",
    "tensor.var": "old.tensor:_tensor_py_operators",
    "tensor.inplace": "old.inplace",
    "tests": "",
    "tests.unittest_tools": "testing",
}
for _backend in ("gpuarray", "sandbox.gpuarray", "sandbox.cuda"):
    _MORE |= {_backend: "old.gpu", f"{_backend}.dnn": "old.gpu:dnn_available,dnn_present"}

#: The paths of Theano-PyMC: for each, the older path whose names it has, and further sources.
_LATER = {
    "compile.function.pfunc": "compile.pfunc",
    "compile.function.types": "compile.function_module",
    "graph": "gof",
    "graph.basic": """gof.graph graph.equality:equal_computations graph.walks:vars_between=variables,
        orphans_between=orphans old.graph:walk,ancestors,graph_inputs,applys_between""",
    "graph.op": "gof.op old.graph:COp,ExternalCOp,get_test_values",
    "graph.type": "gof.type gof:CType=Type",
    "graph.utils": "gof.utils gof.op:TestValueError old.gof:Scratchpad=scratchpad",
    **{f"graph.{name}": f"gof.{name}" for name in ("fg", "null_type", "opt", "params_type", "toolbox")},
    "scan": "scan_module",
    "scan.basic": "scan_module.scan",
    **{f"scan.{name}": f"scan_module.scan_{name}" for name in ("op", "utils", "views")},
    "tensor.random": "misc legacy.seeded.numpy_streams:RandomStream",
    "tensor.random.utils": "misc legacy.seeded.numpy_streams:RandomStream",
}


def _sources(path: str) -> str:
    if path in _LATER:
        older, _, more = _LATER[path].partition(" ")
        return f"{_sources(older)} {more.replace('old.', 'compat.old.')}"
    more = re.sub(r"\bold\.", "compat.old.", _MORE.get(path, ""))
    return f"{path} {more}" if path in _SAME.split() else more


#: For each full path, such as "theano.tensor", its sources in full.
MODULES = {f"theano.{path}".rstrip("."): _sources(path) for path in [*_SAME.split(), *_MORE, *_LATER]}
