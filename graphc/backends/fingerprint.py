"""A name for all that decides a request's program, so that a later process need not plan it again."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphc.backends.request import Request
from graphc.config import config
from graphc.graph.basic import Constant
from graphc.graph.tensor import TensorConstant
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import toposort
from graphc.loops.body import Body
from graphc.ops.base import TensorOp
from graphc.ops.elemwise.op import SCALAR_OPS, ScalarOp

#: A program holds its constants, so one with more than this is not worth a file.
MAX_CONSTANT_BYTES = 1 << 20


class _Unnamable(Exception):
    """The graph holds something whose behaviour a name does not fix, such as a user's Op."""


def fingerprint(request: Request) -> str | None:
    """The same text for requests that give the same program, or None if that cannot be told."""
    if request.rewrites is None:
        return None
    head = (
        _own_code(),
        request.rewrites,
        config.floatX,
        config.specialize,
        config.loop_megabytes,
        request.argument_count,
        request.updated,
        request.single,
    )
    try:
        text = "\n".join([repr(head), *_lines(request.graph.inputs, request.graph.outputs)])
    except _Unnamable:
        return None
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


@functools.cache
def _own_code() -> str:
    package = os.path.dirname(os.path.dirname(__file__))
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(package) for name in names]
    stats = [(path, os.stat(path)) for path in sorted(paths) if path.endswith(".py")]
    return repr([np.__version__, *[(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats]])


def _lines(inputs: Sequence[Any], outputs: Sequence[Any]) -> Iterator[str]:
    numbers = {variable: number for number, variable in enumerate(inputs)}

    def name(variable: Any) -> Any:
        if not isinstance(variable, Constant):
            return numbers[variable]
        if not isinstance(variable, TensorConstant) or variable.data.nbytes > MAX_CONSTANT_BYTES:
            raise _Unnamable
        return _describe(variable.signature())

    yield _describe([variable.type for variable in inputs])
    for node in toposort(outputs):
        # A program's error messages quote the user's lines.
        yield f"{_describe(node.op)} {list(map(name, node.inputs))} {node.origin!r}"
        yield _describe([output.type for output in node.outputs])
        numbers.update({output: len(numbers) + output.index for output in node.outputs})
    yield repr(list(map(name, outputs)))


def _describe(value: Any) -> str:
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | slice | np.generic):
        return repr(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_describe, value))})"
    if type(value) is TensorType:
        return f"{value.dtype}{value.shape}"
    if isinstance(value, ScalarOp) and SCALAR_OPS.get(value.name) is value:
        return value.name
    if isinstance(value, Body):
        return "{" + "; ".join(_lines(value.inputs, value.outputs)) + "}"
    kind = value if isinstance(value, type) else type(value)
    name = f"{kind.__module__}.{kind.__qualname__}"
    if kind is value and name.startswith(("builtins.", "graphc.", "numpy.")):
        return name
    if isinstance(value, TensorOp) and name.startswith("graphc."):
        # Not just `__props__`: some Ops equal only themselves, and a name shows in errors.
        state = value.__getstate__()
        return name + _describe(sorted(item for item in state.items() if item[0] != "has_effects"))
    if dataclasses.is_dataclass(value) and name.startswith("graphc."):
        return name + _describe([getattr(value, field.name) for field in dataclasses.fields(value)])
    raise _Unnamable
