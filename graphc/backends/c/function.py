"""Makes a function that runs as one native call."""

import array
import concurrent.futures
import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphc.backends.c.bytecode.encoded import Encoded, KernelSource, Register, translation_unit
from graphc.backends.c.programs import Programs
from graphc.backends.c.toolchain.building import kernel_name
from graphc.backends.c.toolchain.compiler import current_toolchain
from graphc.backends.c.toolchain.library import Entry, load_kernels, load_routine, load_runtime
from graphc.backends.callbacks import perform_on_pairs
from graphc.backends.profile import out_of_memory
from graphc.backends.request import Request
from graphc.graph.basic import Apply
from graphc.graph.origin import blame
from graphc.graph.tensor_type import TensorType
from graphc.planner.versions import GENERAL, MAX_SHORT_LENGTH, UnusualData, Version, describe, version_for

#: A function keeps this many programs loaded, and knows their versions for this many sets of lengths.
MAX_VERSIONS, MAX_KEYS = 16, 1024


class NativeFunction:
    """A request, planned, compiled and loaded. `run` is the native callable.

    If the inputs have axes that may be short, each call runs the version for their lengths, which the first
    such call compiles.
    """

    def __init__(self, request: Request) -> None:
        with request.profile.stage("runtime"):
            self._toolchain = current_toolchain()
            self._runtime = load_runtime(self._toolchain)
        self._request, self._programs = request, Programs(request, self._toolchain)
        self._cells = tuple(container.storage for container in request.containers)
        self._loaded: dict[Version, Callable[..., Any]] = {}
        self._by_key: dict[bytes, Callable[..., Any]] = {}
        self._lock, self._latest = threading.Lock(), Version(may_retry=True)
        axes = self._programs.short_axes
        self._places = sorted({place for axis in axes for place in axis.places + axis.later})
        if axes:
            miss = functools.partial(NativeFunction._dispatch, weakref.proxy(self))
            places = array.array("q", itertools.chain(*self._places)).tobytes()
            self.run = self._runtime.bind(places, self._cells, self._by_key, miss, entry=Entry.DISPATCH)
        else:
            self.run = self._version(self._latest)

    def run_if_exact(self) -> Callable[..., Any] | None:
        """`run`, which gives None where that would convert an argument. Only a single version has it."""
        items = self.run.__self__  # type: ignore[attr-defined]
        return None if self._places else self._runtime.bind(*items, entry=Entry.RUN_IF_EXACT)

    @property
    def callbacks(self) -> list[Apply]:
        """The nodes that run in Python, through `perform`."""
        return self._programs.encoded(self._latest).callbacks

    @property
    def kernels(self) -> list[KernelSource]:
        """Those of the version that was compiled last."""
        return [f for f in self._programs.encoded(self._latest).functions if isinstance(f, KernelSource)]

    def plans(self) -> dict[str, str]:
        """The text of that version's plan after each pass."""
        return self._programs.texts(self._latest)

    def source(self) -> str:
        """The C of all its kernels."""
        return translation_unit((kernel_name(kernel), kernel) for kernel in self.kernels)

    def _dispatch(self, *arguments: Any) -> Any:
        """A call whose lengths are new, or whose inputs must be converted first."""
        inputs = [*arguments, *[cell[0] for cell in self._cells]]
        for position in dict.fromkeys(position for position, _ in self._places):
            inputs[position] = _convert(self._request, position, inputs[position])
        lengths = {
            (p, axis): min(np.shape(inputs[p])[axis], MAX_SHORT_LENGTH + 1) for p, axis in self._places
        }
        if (run := self._by_key.get(key := bytes(lengths.values()))) is None:
            run = self._version(version_for(self._programs.short_axes, lengths))
            if len(self._by_key) >= MAX_KEYS:
                self._by_key.clear()
            self._by_key[key] = run
        return run(*inputs[: len(arguments)])

    def _version(self, version: Version) -> Callable[..., Any]:
        with self._lock:
            if version not in self._loaded:
                if len(self._loaded) >= MAX_VERSIONS:
                    # It comes back from the cache if it is needed. No other version may stand in for it.
                    del self._loaded[next(iter(self._loaded))]
                    self._by_key.clear()
                self._loaded[version], self._latest = self._load(version), version
            return self._loaded[version]

    def version_of(self, inputs: Sequence[np.ndarray]) -> Version:
        """The version that a call runs, given its arguments and then the values of its shared variables."""
        return version_for(
            self._programs.short_axes, {(p, axis): inputs[p].shape[axis] for p, axis in self._places}
        )

    def linked(self, version: Version) -> tuple[Encoded, list[int], object]:
        """A version's program, the addresses of its functions, and what keeps those loaded."""
        toolchain, encoded = self._toolchain, self._programs.encoded(version)
        kernels = [function for function in encoded.functions if isinstance(function, KernelSource)]
        routines = [function for function in encoded.functions if not isinstance(function, KernelSource)]
        # A routine that is not yet built compiles beside the kernels.
        with self._request.profile.stage("C compiler"), concurrent.futures.ThreadPoolExecutor(1) as beside:
            found = {routine: beside.submit(load_routine, toolchain, *routine) for routine in routines}
            loaded = dict(zip(kernels, load_kernels(toolchain, kernels)))
        addresses = [
            loaded[f].address if isinstance(f, KernelSource) else found[f].result() for f in encoded.functions
        ]
        return encoded, addresses, loaded

    def _load(self, version: Version) -> Callable[..., Any]:
        request, (encoded, addresses, loaded) = self._request, self.linked(version)
        addresses[:0] = _counters(request, encoded) if request.is_timed else (0, 0)
        if request.is_timed:
            request.profile.versions.append(describe(version, request.graph.inputs))
        # NumPy keeps its built-in dtypes for good, so their addresses stay valid.
        words = [id(np.dtype(word)) if isinstance(word, str) else word for word in encoded.words]
        return self._runtime.bind(
            array.array("q", words).tobytes(),
            array.array("q", addresses).tobytes(),
            (*self._cells, *[[data] for data in encoded.constants]),
            functools.partial(_convert, request),
            functools.partial(_call_back, encoded.callbacks),
            # The callable holds this, and so keeps its kernels loaded.
            functools.partial(NativeFunction._fail, weakref.proxy(self), encoded, loaded),
        )

    def _fail(
        self, encoded: Encoded, kept_loaded: object, number: int, code: int, registers: bytes
    ) -> Callable[..., Any]:
        """Raises the error of a call, or gives the version with which it must start again."""
        with contextlib.suppress(UnusualData):
            raise _error(encoded, number, code, registers)
        return self._version(GENERAL)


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
    results = perform_on_pairs(node, operands, caller_copies_arrays=True)
    return [_native_form(output.type, value) for output, value in zip(node.outputs, results)]


def _error(encoded: Encoded, number: int, code: int, registers: bytes) -> Exception:
    if number < 0:
        return out_of_memory(code, encoded.makers[~number])
    values, failure = array.array("q", registers), encoded.failures[number]

    def shown(detail: Any) -> Any:
        if isinstance(detail, tuple):
            return tuple(map(shown, detail))
        return values[detail] if isinstance(detail, Register) else detail

    if code < 0:
        return out_of_memory(None, [failure.source])
    error, message = failure.errors.get(code, (RuntimeError, f"A routine failed with the code {code}."))
    return error(message.format(*shown(failure.details)) + blame(*failure.source))
