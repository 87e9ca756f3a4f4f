"""A compiled function as a C address. runtime/native_call.c reads the structures that this fills."""

import ctypes
import functools
import threading
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_void_p

import numpy as np

from graphc.backends.c.bytecode.messages import messages_of
from graphc.backends.c.function import NativeFunction
from graphc.backends.c.toolchain.compiler import current_toolchain
from graphc.backends.c.toolchain.library import load_runtime
from graphc.backends.c.toolchain.tables import address_of
from graphc.graph.basic import as_list
from graphc.planner.versions import GENERAL, Version


class _Tensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("shape", POINTER(c_int64)), ("is_owned", c_int), ("room", c_int64))


class _Message(ctypes.Structure):
    _fields_ = (("failure", c_int64), ("code", c_int64), ("text", c_char_p), ("is_unusual", c_int64))


class _Model(ctypes.Structure):
    _fields_ = (
        ("words", POINTER(c_int64)),
        ("functions", POINTER(c_void_p)),
        ("messages", POINTER(_Message)),
        ("cells", POINTER(_Tensor)),
        ("for_updates", c_int64 * 2),
    )


class _Binding(ctypes.Structure):
    _fields_ = (
        ("usual", POINTER(_Model)),
        ("built", POINTER(_Model)),
        ("general", POINTER(_Model)),
        ("build_general", ctypes.py_object),
        ("arguments", POINTER(_Tensor)),
        ("results", POINTER(_Tensor)),
        ("argument_count", c_int64),
        ("result_count", c_int64),
    )


def _array(element: type, items: Sequence[object]) -> ctypes.Array:
    """A C array, which ends with one more element of zeros."""
    return (element * (len(items) + 1))(*items)  # type: ignore[operator]


def runtime_address(name: str) -> int:
    """The address of a function of the runtime."""
    return address_of(load_runtime(current_toolchain()).library, name)


class NativeCall:
    """What `Function.native` gives. The addresses are valid for as long as this object lives.

    Attributes
    ----------
    address
        That of `int f(void *const *inputs, void *const *outputs, void *data)`.
    data
        The address to pass as `data`.
    ctypes
        The same function as a ctypes object, which Numba can call.
    results
        The results for the arguments that were given. Those of each call have the same shapes and dtypes.
    """

    def __init__(
        self, function: NativeFunction, arguments: Sequence[object], shared: Sequence[object]
    ) -> None:
        self._function, self._lock = function, threading.Lock()
        #: All that the structures point into.
        self._kept: list[object] = []
        self._arguments, self._shared = _dense(arguments), _dense(shared)
        usual = self._model(function.version_of(self._arguments + self._shared))
        self.results = _dense(as_list(function.run(*self._arguments)))
        results = _array(_Tensor, [_Tensor(room=result.size) for result in self.results])
        tensors, counts = self._tensors(self._arguments), (len(arguments), len(self.results))
        self._binding = _Binding(usual, None, None, self._build_general, tensors, results, *counts)
        self.address, self.data = runtime_address("gc_native"), ctypes.addressof(self._binding)
        self.ctypes = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(self.address)

    def error(self) -> str:
        """The cause of the calling thread's last failure."""
        return ctypes.CFUNCTYPE(c_char_p)(runtime_address("gc_last_message"))().decode(errors="replace")

    def for_quad(self) -> object:
        """A `scipy.LowLevelCallable` for `quad` and its kin. A call that fails gives NaN."""
        from scipy import LowLevelCallable  # noqa: PLC0415

        values = self._arguments + self.results
        if not self._arguments or len(self.results) != 1 or any(x.shape or x.dtype != float for x in values):
            raise TypeError("quad needs a function from float64 scalars to one float64 scalar.")
        prototype = ctypes.CFUNCTYPE(c_double, c_int, POINTER(c_double), c_void_p)
        function = prototype(runtime_address("gc_native_scalars"))
        vars(function)["keeps_alive"] = self
        return LowLevelCallable(function, c_void_p(self.data))

    def _tensors(self, arrays: Sequence[np.ndarray]) -> ctypes.Array:
        self._kept += arrays
        return _array(_Tensor, [_Tensor(x.ctypes.data, _array(c_int64, x.shape)) for x in arrays])

    def _model(self, version: Version) -> object:
        encoded, addresses, loaded = self._function.linked(version)
        if encoded.callbacks:
            names = ", ".join(sorted({str(node.op) for node in encoded.callbacks}))
            raise NotImplementedError(
                f"The function has no C address, since these Ops run in Python: {names}."
            )
        # Without Python, a dtype only tells that there is an array.
        words = _array(c_int64, [1 if isinstance(word, str) else word for word in encoded.words])
        messages = _array(_Message, list(map(tuple, messages_of(encoded))))
        cells = self._tensors([*self._shared, *encoded.constants])
        self._kept += [loaded, model := _Model(words, _array(c_void_p, addresses), messages, cells)]
        return ctypes.pointer(model)

    def _build_general(self) -> None:
        with self._lock:
            if not self._binding.built:
                self._binding.built = self._model(GENERAL)


def _dense(values: Sequence[object]) -> list[np.ndarray]:
    if not all(isinstance(value, np.ndarray) for value in values):
        raise NotImplementedError("A function has a C address only if it takes and gives dense tensors.")
    return list(map(functools.partial(np.array, order="C"), values))
