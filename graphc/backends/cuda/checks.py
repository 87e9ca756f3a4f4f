"""Makes on the device the checks that depend on data, such as those of a user's indices.

The host would have to wait for each one, and could replay no graph. Instead a kernel raises a flag, at which
all later kernels return at once. The host learns of it when the call ends. Nothing has changed by then, so it
runs the call again with its checks in place, to raise the right error.
"""

import dataclasses

import numpy as np

from graphc import ir
from graphc.backends.cuda.devices.base import Device
from graphc.backends.cuda.kernels.building import GridStore, named_run
from graphc.backends.cuda.routines import ROUTINES
from graphc.ir import Array, Expr
from graphc.ir.expr import load, walk
from graphc.ir.polynomial import ZERO
from graphc.ir.scalar import substitute
from graphc.planner.program import Alias, Program, Step, all_steps, parts_of, replace_steps
from graphc.planner.work import Call, Callback, Check, Read

#: In a program, these stand for the two words of the `Alarm`.
FLAG, BELL = Array((), "int32"), Array((), "int32")


class Alarm:
    """The `flag` that kernels read, and a `bell` in the host's memory that only a failed check writes."""

    def __init__(self, device: Device) -> None:
        self._device, self.bell = device, device.mapped_word()
        self.bell[0] = 0
        self.flag = device.uploaded(np.zeros((), "int32"))

    def has_rung(self) -> bool:
        """Waits for the device, tells whether a check has failed, and makes ready for the next call."""
        self._device.synchronize()
        if not self.bell[0]:
            return False
        self.bell[0] = 0
        self._device.upload(self.flag.ptr, self.bell)
        return True


def with_checks_on_device(program: Program) -> Program | None:
    """The program without its waits for checks. None if it has none, or must wait for the device anyway."""
    steps, given = list(all_steps(program.steps)), {*program.inputs, *program.constants}
    reads = [step for step in steps if isinstance(step, Read) and step.array not in given]
    if not reads or any(
        isinstance(s, Callback) or (isinstance(s, Call) and s.routine.name not in ROUTINES) for s in steps
    ):
        return None
    others = [step for step in steps + program.last_steps if not isinstance(step, Read | Check)]
    extents = [part for step in others for part in parts_of(step) if isinstance(part, Expr)]
    needed = set(walk([*extents, *[extent for _, shape in program.outputs for extent in shape]]))
    if any(read.symbol in needed for read in reads):
        return None
    held = {read: Array((), read.array.dtype) for read in reads}
    loads = {r.symbol: ir.index(load(a, [ir.index(r.offset)])) for r, a in held.items()}

    def on_device(step: Step) -> list[Step]:
        if isinstance(step, Read) and step in held:
            return [Alias(held[step], step.array)]
        if not isinstance(step, Check):
            return [step]
        shown = walk(part for part in parts_of(step) if isinstance(part, Expr))
        if loads.keys().isdisjoint(shown):
            return [step]
        fails, one = ~substitute(step.condition, loads), ir.constant(1, "int32")
        stores = [GridStore(word, ZERO, one, None, False, condition=fails) for word in (FLAG, BELL)]
        return [named_run([], stores, frozenset([step.origin]))]

    return dataclasses.replace(program, steps=replace_steps(program.steps, on_device))
