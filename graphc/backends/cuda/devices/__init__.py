"""The devices: CuPy's for real hardware, and an emulator."""

import functools
import threading

from graphc.backends.cuda.devices.base import Device, GpuError
from graphc.backends.cuda.devices.emulator import Emulator
from graphc.backends.cuda.devices.hardware import Hardware
from graphc.config import config

_opening = threading.Lock()


@functools.cache
def _open(is_emulated: bool, number: int) -> Device:
    return Emulator() if is_emulated else Hardware(number)


def current_device() -> Device:
    """The device that `config` names. Raises GpuError if there is none such."""
    number = 0 if config.device == "cpu" else int(config.device.removeprefix("cuda") or 0)
    with _opening:
        return _open(config.cuda.emulate, number)


def is_available() -> bool:
    """Whether functions can be compiled for the GPU that `config` names, or for the emulator if it is on."""
    try:
        current_device()
    except GpuError:
        return False
    return True
