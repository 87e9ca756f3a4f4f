"""Interprets a program in Python. The host computes the extents, and queues all else on the device."""

import ctypes
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphc.backends.c.toolchain.compiler import current_toolchain
from graphc.backends.c.toolchain.library import load_routine
from graphc.backends.callbacks import perform_on_pairs
from graphc.backends.cuda.devices.base import Device, DeviceMemory, Queue
from graphc.backends.cuda.extents import Evaluator, evaluator
from graphc.backends.cuda.kernels.launching import Launcher, launcher_of
from graphc.backends.cuda.routines import ROUTINES
from graphc.graph.origin import blame
from graphc.ir import Array, Expr
from graphc.ir.array import OBJECT
from graphc.planner.program import (
    Alias,
    Allocate,
    Choose,
    Copy,
    DeviceLaunch,
    Program,
    Release,
    Repeat,
    all_steps,
)
from graphc.planner.work import Assign, Call, Callback, Check, Read

_HostRoutine = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


@dataclass(eq=False, slots=True)
class Storage:
    """The `size` bytes behind one or more arrays: on the device, on the host, or on both."""

    size: int
    block: DeviceMemory | None = None
    host: Any = None
    #: The arrays that stand for it, and one more if it is not the call's own.
    holders: int = 0
    #: Whether `host` is the same in every call that a recording of this one stands for.
    is_fixed: bool = False


class PreparedProgram:
    """A program, with all that its calls have in common."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.runs = [
            step for step in all_steps(program.steps + program.last_steps) if isinstance(step, DeviceLaunch)
        ]
        self.launchers: dict[int, Launcher] = {}
        self.evaluators: dict[tuple[Expr, ...], Evaluator] = {}

    def launcher(self, run: DeviceLaunch) -> Launcher:
        """What launches the kernel of a step."""
        if id(run) not in self.launchers:
            self.launchers[id(run)] = launcher_of(run.kernel)
        return self.launchers[id(run)]


class Interpreter:
    """One call. Commands go to `queue`, which is the device or a recording."""

    def __init__(self, prepared: PreparedProgram, device: Device, queue: Queue, flag: int) -> None:
        self._prepared, self._device, self._queue, self._flag = prepared, device, queue, flag
        self._symbols: dict[int, int] = {}
        self._arrays: dict[Array, Storage] = {}
        #: Whether the host has waited for data, so that the next call's commands may differ.
        self.depends_on_data = False
        self.launch_count = 0
        #: If set, it is told the nanoseconds that each launch and call takes.
        self.timer: Callable[[Any, int], None] | None = None

    def bind(self, array: Array, storage: Storage, shape: Sequence[int] = ()) -> None:
        """Lets `array` stand for `storage`. The symbols among its extents take their values from `shape`."""
        storage.holders += 1
        self._drop(array)
        self._arrays[array] = storage
        for extent, value in zip(array.shape, shape):
            if extent.op == "symbol":
                self._symbols[extent.number] = value

    def finish(self, stays_on_device: Sequence[bool]) -> list[tuple[Storage, tuple[int, ...]]]:
        """Runs the program, and gives its outputs. Each that stays on the device has its memory to itself."""
        program = self._prepared.program
        taken = set(self._arrays.values())
        self._run(program.steps)
        changing = {self._arrays[array] for array in program.patched}
        outputs = []
        for (array, extents), stays in zip(program.outputs, stays_on_device):
            storage, shape = self._arrays[array], self._values(extents)
            if array.dtype != OBJECT and array not in program.patched:
                if storage in changing or (stays and storage in taken):
                    storage = self._copy(storage, math.prod(shape) * _itemsize(array))
                if stays:
                    self._address(storage)
                    taken.add(storage)
            outputs.append((storage, shape))
        self._run(program.last_steps)
        return outputs

    def on_host(self, array: Array, storage: Storage, shape: Sequence[int]) -> Any:
        """The value of an array that has this storage and shape."""
        if array.dtype == OBJECT:
            return storage.host
        if storage.host is None:
            return self._device.download(self._address(storage), shape, array.dtype)
        return storage.host.reshape(-1)[: math.prod(shape)].reshape(shape)

    def _run(self, steps: Sequence[Any]) -> None:
        for step in steps:
            if self.timer is not None and isinstance(step, DeviceLaunch | Call | Callback):
                start = time.perf_counter_ns()
                _HANDLERS[type(step)](self, step)
                self._device.synchronize()
                self.timer(step, time.perf_counter_ns() - start)
            else:
                _HANDLERS[type(step)](self, step)

    def _values(self, extents: tuple[Expr, ...]) -> tuple[int, ...]:
        known = self._prepared.evaluators
        return (known.get(extents) or known.setdefault(extents, evaluator(extents)))(self._symbols)

    def _value(self, extent: Expr) -> int:
        return self._values((extent,))[0]

    def _address(self, storage: Storage) -> int:
        if storage.block is None:
            storage.block = self._device.uploaded(storage.host)
        return storage.block.ptr

    def _copy(self, storage: Storage, size: int) -> Storage:
        block = self._queue.allocate(size)
        if size:
            self._queue.copy([self._address(storage), block.ptr], size)
        return Storage(size, block)

    def _drop(self, array: Array) -> None:
        if (storage := self._arrays.pop(array, None)) is not None:
            storage.holders -= 1

    def _assign(self, step: Assign) -> None:
        self._symbols[step.symbol.number] = self._value(step.value)

    def _allocate(self, step: Allocate) -> None:
        size = max(self._value(step.size), 0) * _itemsize(step.array)
        if step.original is None:
            self._drop(step.array)
            storage = Storage(size, self._queue.allocate(size))
        elif (storage := self._arrays[step.original]).holders > 1:
            storage = self._copy(storage, size)
        else:
            self._address(storage)
            storage.host = None
        self.bind(step.array, storage)

    def _alias(self, step: Alias) -> None:
        self.bind(step.array, self._arrays[step.original])

    def _copy_part(self, step: Copy) -> None:
        numbers = self._values((step.source_offset, step.target_offset, step.size))
        *offsets, size = (number * _itemsize(step.target) for number in numbers)
        if size:
            starts = [self._address(self._arrays[array]) for array in (step.source, step.target)]
            self._queue.copy([start + offset for start, offset in zip(starts, offsets)], size)

    def _release(self, step: Release) -> None:
        self._drop(step.array)

    def _check(self, step: Check) -> None:
        def shown(detail: Any) -> Any:
            if isinstance(detail, tuple):
                return tuple(map(shown, detail))
            return self._value(detail) if isinstance(detail, Expr) else detail

        if not self._value(step.condition):
            raise step.error(step.message.format(*shown(step.details)) + blame(*step.origin))

    def _read(self, step: Read) -> None:
        storage = self._arrays[step.array]
        self.depends_on_data |= storage.host is None or not storage.is_fixed
        if storage.host is None:
            address = self._address(storage) + step.offset * _itemsize(step.array)
            value = self._device.download(address, (), step.array.dtype)
        else:
            value = storage.host.flat[step.offset]
        self._symbols[step.symbol.number] = int(value.astype("int64"))

    def _repeat(self, step: Repeat) -> None:
        counter = self._value(step.start)
        while counter < self._value(step.count):
            self._symbols[step.counter.number] = counter
            self._run(step.body)
            counter += 1

    def _choose(self, step: Choose) -> None:
        self._run(step.if_true if self._value(step.condition) else step.if_false)

    def _launch(self, step: DeviceLaunch) -> None:
        storages = [self._arrays[array] for array in step.arrays]
        addresses = [*map(self._address, storages), self._flag]
        sizes = [storage.size // _itemsize(array) for storage, array in zip(storages, step.arrays)]
        self._prepared.launcher(step).launch(self._queue, addresses, sizes, self._values(step.parameters))
        self.launch_count += 1

    def _call(self, step: Call) -> None:
        arrays, parameters = [*step.operands, *step.results], self._values(tuple(step.routine.parameters()))
        offsets = [*self._values(tuple(step.offsets)), *[0] * len(step.results)]
        storages = [self._arrays[array] for array in arrays]
        shifts = [offset * _itemsize(array) for array, offset in zip(arrays, offsets)]
        if step.routine.name not in ROUTINES:
            return self._call_on_host(step, storages, shifts, parameters)
        addresses = [self._address(storage) + shift for storage, shift in zip(storages, shifts)]
        ROUTINES[step.routine.name](self._queue, arrays[0].dtype, addresses, *parameters)
        self.launch_count += 1

    def _call_on_host(
        self, step: Call, storages: list[Storage], shifts: list[int], parameters: Sequence[int]
    ) -> None:
        """Runs the C backend's routine. Its results stay on the host until a kernel needs them."""
        self.depends_on_data = True
        for array, storage in zip(step.results, storages[len(step.operands) :]):
            storage.block, storage.host = None, np.empty(storage.size // _itemsize(array), array.dtype)
        hosts = [
            np.require(
                self.on_host(array, storage, [storage.size // _itemsize(array)]), requirements=["C", "A"]
            )
            for array, storage in zip([*step.operands, *step.results], storages)
        ]
        pointers = np.array([host.ctypes.data + shift for host, shift in zip(hosts, shifts)], "uint64")
        numbers = np.array(parameters, "int64")
        routine = _HostRoutine(load_routine(current_toolchain(), step.routine.name, hosts[0].dtype.name))
        if code := routine(pointers.ctypes.data, numbers.ctypes.data):
            unknown = (
                (MemoryError, "Cannot allocate working memory.")
                if code < 0
                else (RuntimeError, f"A routine failed with the code {code}.")
            )
            error, message = step.routine.failures.get(code, unknown)
            raise error(message + blame(*step.origin))

    def _call_back(self, step: Callback) -> None:
        self.depends_on_data = True
        operands = [
            self.on_host(array, self._arrays[array], self._values(tuple(shape)))
            for array, shape in zip(step.operands, step.shapes)
        ]
        for array, value in zip(step.results, perform_on_pairs(step.node, operands)):
            if array.dtype == OBJECT:
                self.bind(array, Storage(0, host=value))
            else:
                self.bind(array, Storage(value.nbytes, host=value), value.shape)


_HANDLERS: dict[type, Callable[[Interpreter, Any], None]] = {
    Assign: Interpreter._assign,
    Allocate: Interpreter._allocate,
    Alias: Interpreter._alias,
    Copy: Interpreter._copy_part,
    Release: Interpreter._release,
    Check: Interpreter._check,
    Read: Interpreter._read,
    Repeat: Interpreter._repeat,
    Choose: Interpreter._choose,
    DeviceLaunch: Interpreter._launch,
    Call: Interpreter._call,
    Callback: Interpreter._call_back,
}


def _itemsize(array: Array) -> int:
    return np.dtype(array.dtype).itemsize
