"""The one table from Theano's module paths, of 0.7 to 1.0, to the modules that hold their names."""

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
    "configdefaults": "old.root:config",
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
    "sandbox.softsign": "tensor.nnet:softsign",
    "scan_module": "graph.traversal:clone",
    "scan_module.scan": "scan_module:scan",
    "scan_module.scan_op": "old.compile:Scan",
    "scan_module.scan_views": "scan_module:foldl,foldr,map,reduce",
    "sparse.basic": "old.sparse",
    "sparse.sharedvar": "sparse:SparseTensorSharedVariable",
    "sparse.type": "sparse:SparseType",
    "tensor": "old.tensor",
    "tensor.basic": "tensor old.tensor",
    "tensor.blas": "tensor:BatchedDot,batched_dot",
    "tensor.extra_ops": "old.tensor:cpu_contiguous,CumOp,CumsumOp,CumprodOp",
    "tensor.nlinalg": "old.tensor:ExtractDiag,AllocDiag",
    "tensor.nnet": "tensor.nnet.bn:batch_normalization old.nnet",
    "tensor.nnet.abstract_conv": "old.convolution:BaseAbstractConv,causal_conv1d,get_conv_shape_1axis",
    "tensor.nnet.conv3d2d": "old.convolution:conv3d",
    "tensor.nnet.corr": "old.convolution:CorrMM,CorrMM_gradInputs,CorrMM_gradWeights",
    "tensor.nnet.nnet": "old.nnet",
    "tensor.nnet.sigm": "old.nnet:scalar_sigmoid,scalar_softplus",
    "tensor.opt": "gof.opt compile.ops:Shape_i old.tensor:MakeVector,make_vector",
    "tensor.raw_random": "old.tensor:RandomStreamsBase",
    "tensor.sharedvar": "old.tensor:ScalarSharedVariable",
    "tensor.signal": "",
    "tensor.signal.conv": "old.convolution:conv2d",
    "tensor.subtensor": "tensor:advanced_subtensor1,advanced_inc_subtensor1,advanced_set_subtensor1",
    "tensor.type_other": "old.tensor:NoneConst",
    "tensor.var": "old.tensor:_tensor_py_operators",
    "tests": "",
    "tests.unittest_tools": "testing",
}
for _backend in ("gpuarray", "sandbox.gpuarray", "sandbox.cuda"):
    _MORE |= {_backend: "old.gpu", f"{_backend}.dnn": "old.gpu:dnn_available,dnn_present"}


def _sources(path: str) -> str:
    more = re.sub(r"\bold\.", "compat.old.", _MORE.get(path, ""))
    return f"{path} {more}" if path in _SAME.split() else more


#: For each full path, such as "theano.tensor", its sources in full.
MODULES = {f"theano.{path}".rstrip("."): _sources(path) for path in [*_SAME.split(), *_MORE]}
