"""Makes a function that runs as one native call."""

import array
import contextlib
import functools
import pickle
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from graphc.backends.c.bytecode.encoded import Encoded, KernelSource, Register, translation_unit
from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain.compiler import Toolchain, current_toolchain
from graphc.backends.c.toolchain.library import kernel_name, load_kernels, load_routine, load_runtime
from graphc.backends.fingerprint import MAX_CONSTANT_BYTES, fingerprint
from graphc.backends.profile import out_of_memory
from graphc.backends.request import Request
from graphc.graph.basic import Apply
from graphc.graph.evaluate import perform
from graphc.graph.origin import blame
from graphc.graph.tensor_type import TensorType


class NativeFunction:
    """A request, planned, compiled and loaded. `run` is the native callable."""

    def __init__(self, request: Request) -> None:
        with request.profile.stage("runtime"):
            toolchain = current_toolchain()
            runtime = load_runtime(toolchain)
        self._request, self._vector_bytes = request, toolchain.vector_bytes
        encoded = _encoded(request, toolchain)
        self.kernels = [function for function in encoded.functions if isinstance(function, KernelSource)]
        #: The nodes that run in Python, through `perform`.
        self.callbacks = encoded.callbacks
        with request.profile.stage("C compiler"):
            loaded = dict(zip(self.kernels, load_kernels(toolchain, self.kernels)))
            addresses = [
                loaded[f].address if isinstance(f, KernelSource) else load_routine(toolchain, *f)
                for f in encoded.functions
            ]
        addresses[:0] = _counters(request, encoded) if request.is_timed else (0, 0)
        # NumPy keeps its built-in dtypes for good, so their addresses stay valid.
        words = [id(np.dtype(word)) if isinstance(word, str) else word for word in encoded.words]
        cells = [container.storage for container in request.containers] + [
            [data] for data in encoded.constants
        ]
        self.run: Callable[..., Any] = runtime.bind(
            array.array("q", words).tobytes(),
            array.array("q", addresses).tobytes(),
            tuple(cells),
            functools.partial(_convert, request),
            functools.partial(_call_back, encoded.callbacks),
            # The callable holds this, and so keeps its kernels loaded.
            functools.partial(_fail, encoded, loaded),
        )

    def plans(self) -> dict[str, str]:
        """The text of the plan after each pass."""
        from graphc.backends.c.codegen.source import kernel_source  # noqa: PLC0415  (as in `_encoded`)
        from graphc.planner import pipeline, text  # noqa: PLC0415

        plans = pipeline.run_passes(self._request.rewritten(), self._request.updated_inputs, pipeline.PASSES)
        return text.plan_texts(plans, lambda kernel: kernel_name(kernel_source(kernel, self._vector_bytes)))

    def source(self) -> str:
        """The C of all its kernels."""
        return translation_unit((kernel_name(kernel), kernel) for kernel in self.kernels)


def _encoded(request: Request, toolchain: Toolchain) -> Encoded:
    """The request's program: from the cache, or else planned now."""
    with request.profile.stage("cache"):
        name = fingerprint(request)
        path = toolchain.folder / f"program_{name}.pickle"
        if name is not None and (stored := cache.read(path)) is not None:
            return pickle.loads(stored)
    # These are most of the backend, and a cached program starts sooner without them.
    from graphc.backends.c.bytecode import encoding  # noqa: PLC0415
    from graphc.planner import pipeline  # noqa: PLC0415

    with request.profile.stage("rewrite"):
        fgraph = request.rewritten()
    with request.profile.stage("plan"):
        program = pipeline.make_program(fgraph, request.updated_inputs)
    with request.profile.stage("print"):
        encoded = encoding.encode(
            program, request.argument_count, request.updated, request.single, toolchain.vector_bytes
        )
    if name is not None and sum(data.nbytes for data in encoded.constants) <= MAX_CONSTANT_BYTES:
        with contextlib.suppress(OSError):
            cache.publish(path, pickle.dumps(encoded))
    return encoded


def _counters(request: Request, encoded: Encoded) -> tuple[int, int]:
    """The addresses of the profile's timers and peaks."""
    names = [kernel_name(f) if isinstance(f, KernelSource) else f[0] for f in encoded.functions]
    steps = [("Python" if number is None else names[number], sources) for number, sources in encoded.timed]
    return request.profile.timers(steps).ctypes.data, request.profile.peaks(encoded.makers).ctypes.data


def _native_form(type: Any, value: Any) -> Any:
    if not isinstance(type, TensorType):
        return value
    return value if value.flags.c_contiguous and value.flags.aligned else value.copy(order="C")


def _convert(request: Request, position: int, value: Any) -> Any:
    """An input that the runtime could not read as it was."""
    if position >= len(request.graph.inputs):
        return value
    type = request.graph.inputs[position].type
    return _native_form(
        type, request.convert(position, value) if position < request.argument_count else type.filter(value)
    )


def _call_back(nodes: list[Apply], number: int, operands: list[Any]) -> list[Any]:
    node = nodes[number]
    results = perform(node, operands, caller_copies_arrays=True)
    return [_native_form(output.type, value) for output, value in zip(node.outputs, results)]


def _fail(encoded: Encoded, kept_loaded: Any, number: int, code: int, registers: bytes) -> NoReturn:
    if number < 0:
        raise out_of_memory(code, encoded.makers[~number])
    values, failure = array.array("q", registers), encoded.failures[number]

    def shown(detail: Any) -> Any:
        if isinstance(detail, tuple):
            return tuple(map(shown, detail))
        return values[detail] if isinstance(detail, Register) else detail

    if code < 0:
        raise out_of_memory(None, [failure.source])
    error, message = failure.errors.get(code, (RuntimeError, f"A routine failed with the code {code}."))
    raise error(message.format(*shown(failure.details)) + blame(*failure.source))
