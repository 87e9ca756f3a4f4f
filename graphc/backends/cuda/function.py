"""Makes a function that runs on a GPU."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphc.backends.cuda.arrays import GpuArray, checked, on_device
from graphc.backends.cuda.checks import BELL, FLAG, Alarm, with_checks_on_device
from graphc.backends.cuda.devices import current_device
from graphc.backends.cuda.devices.base import DeviceMemory, Queue
from graphc.backends.cuda.interpreter import Interpreter, PreparedProgram, Storage
from graphc.backends.cuda.kernels.launching import launcher_of
from graphc.backends.cuda.placement import is_asked_on_device, place_on_gpu
from graphc.backends.cuda.planning import GPU_PASSES
from graphc.backends.cuda.replay import Planned, Recent, Recording, Replay
from graphc.backends.request import Request
from graphc.graph.conversions import complex_view, pairs_view
from graphc.graph.dtypes import complex_dtype
from graphc.graph.origin import extend_message
from graphc.graph.shared import Container, is_device_array
from graphc.ir.array import OBJECT
from graphc.ir.builder import FOLLOWED_SIZE
from graphc.ops.convert import is_complex
from graphc.planner.pipeline import make_program, run_passes
from graphc.planner.program import DeviceLaunch, all_steps
from graphc.planner.text import plan_texts
from graphc.planner.work import Call, Callback, Read

#: A function remembers so many sets of shapes. A call of more launches than these is not recorded.
MAX_SHAPES, MAX_LAUNCHES = 128, 20_000

_alarm_of = functools.cache(Alarm)


class _Seen(enum.Enum):
    """What the first call with some shapes has shown."""

    REPEATABLE = enum.auto()
    DEPENDS_ON_DATA = enum.auto()


class _Recorded(NamedTuple):
    """A recorded call. Its external blocks are the inputs at `resident`, then the outputs at `fresh`."""

    replay: Replay
    resident: list[int]
    uploaded: list[int]
    fresh: list[int]
    #: For each output: its block, that block's place among the external ones if it has one, and its shape.
    outputs: list[tuple[Any, int | None, tuple[int, ...]]]


@dataclass
class _Address:
    ptr: int


class GpuFunction:
    """A request, planned and compiled for the GPU that `config` names.

    The first call with some shapes interprets the program. The second records it, and later ones replay that.
    """

    def __init__(self, request: Request) -> None:
        self._request, self._device = request, current_device()
        self._types = [variable.type for variable in request.graph.inputs]
        results = request.graph.outputs[: len(request.graph.outputs) - len(request.updated)]
        self._complex_outputs = [k for k, y in enumerate(request.graph.outputs) if is_complex(y)]
        self._stays = [*map(is_asked_on_device, results), *[True] * len(request.updated)]
        with request.profile.stage("rewrite"):
            fgraph = request.rewritten()
            place_on_gpu(fgraph, request.argument_count, self._stays)
        with request.profile.stage("plan"):
            program = self._program = make_program(fgraph, request.updated_inputs, GPU_PASSES)
            self._exact, quick = PreparedProgram(program), with_checks_on_device(program)
            self._quick = self._exact if quick is None else PreparedProgram(quick)
        with request.profile.stage("print"):
            launchers = [self._quick.launcher(run) for run in self._quick.runs if not run.is_rare]
            self._sources = list(dict.fromkeys(s for launcher in launchers for s in launcher.sources))
        with request.profile.stage("CUDA compiler"), self._device:
            self._device.load(self._sources)
            self._alarm = None if quick is None else _alarm_of(self._device)
        steps = list(all_steps(program.steps))
        #: The nodes that run in Python, through `perform`.
        self.callbacks = [step.node for step in steps if isinstance(step, Callback)]
        read = {step.array for step in steps if isinstance(step, Read)}
        #: The inputs whose elements decide extents, and those that a sparse update may change in place.
        self._watched = [i for i, array in enumerate(program.inputs) if array in read]
        self._donated = [i for i, array in enumerate(program.inputs) if array in program.donated]
        self._has_objects = any(array.dtype == OBJECT for array in [*program.inputs, *program.constants])
        self._dtypes = [np.dtype(array.dtype) for array, _ in program.outputs]
        self._constants = {
            array: Storage(getattr(data, "nbytes", 0), host=data, holders=1, is_fixed=True)
            for array, data in program.constants.items()
        }
        self._calls: Recent[_Seen | _Recorded] = Recent(MAX_SHAPES)
        #: For an update, by its position among the outputs: the size and the block of the value before last.
        self._spares: dict[int, tuple[int, DeviceMemory]] = {}
        self._timer = self._timers() if request.is_timed else None

    def plans(self) -> dict[str, str]:
        """The text of the plan after each pass."""
        plans = run_passes(self._request.rewritten(), self._request.updated_inputs, GPU_PASSES)
        return plan_texts(plans, lambda kernel: launcher_of(kernel).sources[0].name)

    def source(self) -> str:
        """The CUDA of its generated kernels."""
        return "\n".join(source.text for source in self._sources)

    def run(self, *arguments: Any) -> Any:
        """Computes the results, and stores the updates."""
        request, device = self._request, self._device
        with device:
            inputs = list(map(self._argument, range(len(arguments)), arguments))
            adopted = [
                x._block for x, given in zip(inputs, arguments) if type(x) is GpuArray and x is not given
            ]
            inputs += map(self._shared, range(len(arguments), len(self._types)), request.containers)
            try:
                outputs, is_replayed = self._call(inputs)
            finally:
                has_failed = self._alarm is not None and self._alarm.has_rung()
                if adopted:
                    device.keep_while_busy(adopted)
            if has_failed:
                outputs, is_replayed = self._interpret(self._exact, inputs)[0], False
            for position in self._complex_outputs:
                outputs[position] = _as_complex(outputs[position])
            count = len(outputs) - len(request.updated)
            for position, cell in enumerate(request.updated, count):
                old, new = inputs[len(arguments) + cell], outputs[position]
                request.containers[cell].storage[0] = new
                if is_replayed and not old._is_lent and old._block is not new._block:
                    self._spares[position] = old.nbytes, old._block
        results = [y._lend() if type(y) is GpuArray else y for y in outputs[:count]]
        return results[0] if request.single else results

    def _argument(self, position: int, value: Any) -> Any:
        if (
            type(value) is np.ndarray
            or self._program.inputs[position].dtype == OBJECT
            or not is_device_array(value)
        ):
            return self._request.convert(position, value)
        try:
            return checked(self._types[position], on_device(self._device, value))
        except TypeError as error:
            extend_message(
                error, f"\nBad input argument {position}, for {self._request.graph.inputs[position]}."
            )
            raise

    def _shared(self, position: int, container: Container) -> Any:
        """The value of a shared variable, which moves to the device for good."""
        value = container.storage[0]
        if self._program.inputs[position].dtype == OBJECT or (
            type(value) is GpuArray and value._device is self._device
        ):
            return value
        # A few integers may be read on the host too, so those must not change behind the device's back.
        moved = on_device(self._device, np.array(value) if position in self._watched else value)
        if container.storage[0] is value:
            container.storage[0] = moved
        return moved

    def _call(self, inputs: list[Any]) -> tuple[list[Any], bool]:
        """The outputs, and whether they come from a recording."""
        if self._has_objects or self._timer:
            return self._interpret(self._quick, inputs)[0], False
        key = (
            *[(x.shape, type(x)) for x in inputs],
            *[None if (host := _few_on_host(inputs[i])) is None else host.tobytes() for i in self._watched],
            *[inputs[i]._is_lent for i in self._donated],
        )
        known = self._calls.get(key)
        if known is None or known is _Seen.DEPENDS_ON_DATA:
            outputs, is_repeatable = self._interpret(self._quick, inputs)
            self._calls.store(key, _Seen.REPEATABLE if is_repeatable else _Seen.DEPENDS_ON_DATA)
            return outputs, False
        recorded = known if isinstance(known, _Recorded) else self._record(inputs)
        self._calls.store(key, recorded)
        return self._replay(recorded, inputs), True

    def _start(
        self, prepared: PreparedProgram, queue: Queue, inputs: list[Any], blocks: Sequence[Any]
    ) -> Interpreter:
        """An interpreter whose inputs lie in `blocks`, or only on the host where that has None."""
        alarm = None if prepared is self._exact else self._alarm
        interpreter = Interpreter(prepared, self._device, queue, alarm.flag.ptr if alarm else 0)
        if alarm:
            interpreter.bind(FLAG, Storage(4, alarm.flag))
            interpreter.bind(BELL, Storage(4, _Address(alarm.bell.ctypes.data)))
        for array, constant in self._constants.items():
            interpreter.bind(array, constant)
        for position, (array, x, block) in enumerate(zip(self._program.inputs, inputs, blocks)):
            if array.dtype == OBJECT:
                interpreter.bind(array, Storage(0, host=x))
                continue
            is_own = position in self._donated and not x._is_lent
            is_fixed = position in self._watched and _few_on_host(x) is not None
            host = x._host if type(x) is GpuArray else x
            storage = Storage(
                x.nbytes, block, host if host is None else pairs_view(host), int(not is_own), is_fixed
            )
            interpreter.bind(array, storage, (*x.shape, 2) if x.dtype.kind == "c" else x.shape)
        return interpreter

    def _interpret(self, prepared: PreparedProgram, inputs: list[Any]) -> tuple[list[Any], bool]:
        """The outputs, and whether a call with the same shapes would give the same commands."""
        blocks = [x._block if type(x) is GpuArray else None for x in inputs]
        interpreter = self._start(prepared, self._device, inputs, blocks)
        interpreter.timer = self._timer if prepared is self._quick else None
        outputs = []
        for (array, _), stays, (storage, shape) in zip(
            self._program.outputs, self._stays, interpreter.finish(self._stays)
        ):
            if array.dtype == OBJECT:
                outputs.append(storage.host)
            elif stays:
                assert storage.block is not None
                outputs.append(GpuArray(self._device, storage.block, shape, np.dtype(array.dtype)))
            else:
                value = interpreter.on_host(array, storage, shape)
                outputs.append(value if storage.host is None else value.copy())
        return outputs, not interpreter.depends_on_data and interpreter.launch_count <= MAX_LAUNCHES

    def _record(self, inputs: list[Any]) -> _Recorded:
        recording = Recording()
        blocks = [recording.allocate(x.nbytes) for x in inputs]
        outputs = self._start(self._quick, recording, inputs, blocks).finish(self._stays)
        resident = [i for i, x in enumerate(inputs) if type(x) is GpuArray]
        uploaded = [i for i, x in enumerate(inputs) if type(x) is not GpuArray]
        external = [blocks[i] for i in resident]
        # A constant that is a result has real memory, or none but the host's.
        found: list[Any] = [y.block if isinstance(y.block, Planned) else y.host for y, _ in outputs]
        fresh = [k for k, block in enumerate(found) if self._stays[k] and block not in external]
        external += [found[k] for k in fresh]
        places = {block: place for place, block in enumerate(external)}
        planned = [block for block in found if isinstance(block, Planned)]
        replay = Replay(self._device, recording, external, [blocks[i] for i in uploaded], planned)
        described = [
            (block, places.get(block) if isinstance(block, Planned) else None, shape)
            for block, (_, shape) in zip(found, outputs)
        ]
        return _Recorded(replay, resident, uploaded, fresh, described)

    def _replay(self, recorded: _Recorded, inputs: list[Any]) -> list[Any]:
        device, replay = self._device, recorded.replay
        external = [inputs[position]._block for position in recorded.resident]
        for position in recorded.fresh:
            size, (spare_size, spare) = (
                recorded.outputs[position][0].size,
                self._spares.pop(position, (-1, None)),
            )
            external.append(spare if spare_size == size else device.allocate(size))
        replay.run(external, [inputs[position] for position in recorded.uploaded])
        outputs: list[Any] = []
        for (block, place, shape), stays, dtype in zip(recorded.outputs, self._stays, self._dtypes):
            if not isinstance(block, Planned):
                outputs.append(np.resize(block, shape))
            elif stays and place is not None:
                outputs.append(GpuArray(device, external[place], shape, dtype))
            else:
                address = replay.address(block) if place is None else external[place].ptr
                outputs.append(device.download(address, shape, dtype))
        return outputs

    def _timers(self) -> Any:
        """The function that adds a step's time to the profile."""
        steps = all_steps(self._quick.program.steps + self._program.last_steps)
        timed = [step for step in steps if isinstance(step, DeviceLaunch | Call | Callback)]

        def name(step: Any) -> str:
            if isinstance(step, DeviceLaunch):
                return self._quick.launcher(step).sources[0].name
            return step.routine.name if isinstance(step, Call) else "Python"

        totals = self._request.profile.timers([(name(step), step.origins) for step in timed])
        numbers = {id(step): number for number, step in enumerate(timed)}
        return lambda step, nanoseconds: np.add.at(totals, numbers[id(step)], nanoseconds)


def _as_complex(pairs: GpuArray | np.ndarray) -> GpuArray | np.ndarray:
    if isinstance(pairs, np.ndarray):
        return complex_view(pairs)
    return GpuArray(pairs._device, pairs._block, pairs.shape[:-1], np.dtype(complex_dtype(pairs.dtype.name)))


def _few_on_host(value: Any) -> np.ndarray | None:
    host = value._host if type(value) is GpuArray else value
    return host if host is not None and host.size <= FOLLOWED_SIZE else None
