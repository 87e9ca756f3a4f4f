"""Stand-ins for Theano's classes. A load calls no constructor: it gives a bare object a state."""

import functools
import types
from collections.abc import Callable
from typing import Any

from graphc.compat.modes import function
from graphc.compat.ordered import MRG_RandomStreams, RandomStreams
from graphc.compat.pickles.records import Record, record_class
from graphc.compat.pickles.translation import MissingOp, translate
from graphc.compile import In
from graphc.graph.basic import Apply, Constant, Generic, Tag, Variable
from graphc.graph.dtypes import all_dtypes
from graphc.graph.origin import Origin
from graphc.graph.shared import Container, SharedVariable, TensorSharedVariable
from graphc.graph.tensor import TensorConstant, TensorVariable
from graphc.graph.tensor_type import TensorType
from graphc.ops.sparse.types import SparseConstant, SparseTensorSharedVariable, SparseType, SparseVariable

#: For each kind of type, the classes of its plain variables, its constants and its shared variables.
_CLASSES: dict[type, tuple[Any, Any, Any]] = {
    TensorType: (TensorVariable, TensorConstant, TensorSharedVariable),
    SparseType: (SparseVariable, SparseConstant, SparseTensorSharedVariable),
}
_OTHER_CLASSES = (Variable, Constant, SharedVariable)
#: What Theano kept for itself in a variable.
_OWN_STATE = {
    "type",
    "name",
    "data",
    "container",
    "tag",
    "auto_name",
    "cached",
    "_fn_cache",
    "fgraph",
    "clients",
}


def _become(item: Any, cls: Any, *arguments: Any) -> None:
    item.__class__ = cls
    cls.__init__(item, *arguments)


class _Type:
    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first GPU back end had no dtype but float32.
        dtype = str(state.get("dtype", "float32"))
        if dtype not in all_dtypes:
            _become(self, Generic)
        elif "format" in state:
            _become(self, SparseType, state["format"], dtype)
        else:
            _become(self, TensorType, dtype, state.get("broadcastable", ()))


class _Variable(SharedVariable):
    """It starts as a shared variable, since a dict of updates may check it before it has its state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        waiting = vars(self).pop("_waiting", [])
        kind = Generic() if isinstance(state["type"], Record) else state["type"]
        plain, constant, shared = _CLASSES.get(type(kind), _OTHER_CLASSES)
        if "container" in state:
            _become(
                self, shared, state["name"], kind, None, False, None, _container(state["container"], kind)
            )
        elif "data" in state:
            _become(self, constant, _with_extents(kind, state["data"]), state["data"], state["name"])
        else:
            _become(self, plain, kind, None, None, state["name"])
        vars(self).update({name: value for name, value in state.items() if name not in _OWN_STATE})
        vars(self.tag).update(vars(state["tag"]))
        self.origin, self.serial = _origin(vars(self.tag).pop("trace", None)), -1
        _settle(waiting)


def _with_extents(kind: Any, data: Any) -> Any:
    """A constant's type. Its extents are static, but for those of 1 that Theano did not let broadcast."""
    if not isinstance(kind, TensorType):
        return kind
    return kind.clone(shape=[old if n == 1 else n for n, old in zip(getattr(data, "shape", ()), kind.shape)])


def _container(record: Record, kind: Any) -> Container:
    state = vars(record)
    # Clones of a shared variable have one container.
    if "made" not in state:
        state["made"] = Container(kind, state["storage"][0], state["strict"], state.get("allow_downcast"))
    return state["made"]


def _origin(trace: Any) -> Origin | None:
    """The innermost frame of a stack, or of the last of a list of stacks."""
    while isinstance(trace, list) and trace:
        trace = trace[-1]
    return Origin(*trace[:2]) if isinstance(trace, tuple) and len(trace) == 4 else None


class _Node(Apply):
    """It turns into an `Apply` once all its variables are whole, and the nodes before it have."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.pickled_op = op = state["op"]
        self.op = MissingOp(op.full_name) if isinstance(op, Record) else op
        self.inputs, self.outputs, self.tag = state["inputs"], state["outputs"], Tag()
        _settle([self])


def _settle(nodes: list[Any]) -> None:
    while nodes:
        node = nodes.pop()
        unready = [x for x in node.inputs + node.outputs if "type" not in vars(x)]
        unready = unready or [x.owner for x in node.inputs if isinstance(x.owner, _Node)]
        if unready:
            vars(unready[0]).setdefault("_waiting", []).append(node)
            continue
        node.__class__ = Apply
        nodes += vars(node).pop("_waiting", [])
        if isinstance(op := vars(node).pop("pickled_op"), Record):
            translate(op, node)


def _streams(cls: type) -> type:
    """The stand-in for random streams. The generators differ, so only the seed carries over."""

    class Streams:
        def __setstate__(self, state: dict[str, Any]) -> None:
            seed = state.get("default_instance_seed")
            _become(self, cls, state.get("rstate") if seed is None else seed)

    return Streams


class PickledFunction:
    """A function that Theano compiled. At its first use it is compiled anew, from its graph as written."""

    def __init__(self, maker: Record, *storage: Any) -> None:
        self._maker = maker

    @functools.cached_property
    def _function(self) -> Any:
        # Old releases pickled the arguments of the maker, rather than its state.
        maker = self._maker.arguments[0] if self._maker.arguments else vars(self._maker)
        given = [vars(record) for record in maker["inputs"]]
        shared = [x for x in given if isinstance(x["variable"], SharedVariable)]
        options = ("variable", "name", "value", "update", "mutable", "strict", "allow_downcast")
        inputs = [In(*map(x.get, options)) for x in given if not isinstance(x["variable"], SharedVariable)]
        outputs: Any = maker["outputs"]
        is_single = maker.get("unpack_single") or not isinstance(outputs, list | tuple)
        outputs = [
            y.variable for y in (outputs if isinstance(outputs, list | tuple) else filter(None, [outputs]))
        ]
        if keys := maker.get("output_keys"):
            outputs = dict(zip(keys, outputs))
        elif is_single and outputs:
            (outputs,) = outputs
        updates = [(x["variable"], x["update"]) for x in shared if x["update"] is not None]
        return function(inputs, outputs, updates=updates, no_default_updates=True, on_unused_input="ignore")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)


def _host_array(array: Any, *context: Any) -> Any:
    return array


_STAND_INS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["TensorType", "Scalar", "SparseType", "CudaNdarrayType", "GpuArrayType"], _Type),
    **dict.fromkeys(["CudaNdarray_unpickler", "GpuArray_unpickler"], _host_array),
    "Apply": _Node,
    "RandomStreams": _streams(RandomStreams),
    "MRG_RandomStreams": _streams(MRG_RandomStreams),
    "_constructor_Function": PickledFunction,
}
_VARIABLE_KINDS = (
    "",
    "Tensor",
    "Scalar",
    "Sparse",
    "SparseTensor",
    "CudaNdarray",
    "GpuArray",
    "RandomState",
    "Slice",
)
_STAND_INS |= {
    kind + role: _Variable for kind in _VARIABLE_KINDS for role in ("Variable", "Constant", "SharedVariable")
}


def stand_in(module: str, name: str, own: Any) -> Any:
    """What a pickle means by `module.name`, where the alias has `own` or else None."""
    head, _, rest = name.partition(".")
    if rest:
        return types.SimpleNamespace(**{rest.partition(".")[0]: stand_in(f"{module}.{head}", rest, None)})
    if name in _STAND_INS:
        return _STAND_INS[name]
    # Theano's classes have capitals, or are not among the alias's functions. Some of them are functions here.
    is_function = own is not None and not isinstance(own, type) and not name[0].isupper()
    is_plain_class = isinstance(own, type) and issubclass(own, dict | Exception)
    return own if is_function or is_plain_class else record_class(module, name)
