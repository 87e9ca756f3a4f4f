"""Calls the programs of `by_hand.c`. Each formula gives the arguments and the result shapes of one."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

SOURCE = Path(__file__).with_name("by_hand.c")
COMPILER = os.environ.get("CC", "cc")
VERSION = subprocess.check_output([COMPILER, "-dumpversion"], text=True).strip()


class Program(NamedTuple):
    """How to compile and call one function. Its results follow its arguments, and start as zeros."""

    constants: dict[str, int]
    arguments: list[np.ndarray | int]
    shapes: list[tuple[int, ...]]


def build(formula, _task, inputs):
    """A function without arguments that does the task once."""
    program, name = formula(*inputs.variables, *inputs.data, *inputs.constants), formula.__name__
    macros = [f"-D{key}={value}" for key, value in {name.upper(): 1, **program.constants}.items()]
    with tempfile.TemporaryDirectory() as folder:
        code, library = Path(folder, "by_hand.o"), Path(folder, "by_hand.so")
        flags = ["-O3", "-march=native", "-ffast-math", "-fPIC", *macros]
        subprocess.run(
            [COMPILER, *flags, "-c", Path(__file__).with_name("by_hand.c"), "-o", code], check=True
        )
        # Linking with -ffast-math would change how the whole process rounds.
        subprocess.run([COMPILER, "-shared", code, "-o", library, "-lm"], check=True)
        function = ctypes.CDLL(str(library))[name]
    results = [np.zeros(shape) for shape in program.shapes]
    words = [
        ctypes.c_long(x) if isinstance(x, int) else x.ctypes.data_as(ctypes.c_void_p)
        for x in [*program.arguments, *results]
    ]

    def call():
        for result in results:
            result.fill(0)
        function(*words)
        return results

    return call, None


def _with_gradient(constants, variables, data):
    return Program(constants, [*variables, data, len(data)], [(), *[x.shape for x in variables]])


def gmm(logits, means, log_diagonals, lower, x):
    return _with_gradient({"K": len(logits), "D": x.shape[1]}, [logits, means, log_diagonals, lower], x)


def hmm(logits, means, log_scales, y):
    return _with_gradient({"K": len(means)}, [logits, means, log_scales], y)


def kalman(a, c, log_q, log_r, ys):
    return _with_gradient({"STATES": len(a), "SEEN": len(c)}, [a, c, log_q, log_r], ys)


def jacobi(grid, steps):
    return Program({}, [grid, len(grid), steps], [grid.shape])


def nbody(positions, velocities, masses, steps):
    return Program({}, [positions, velocities, masses, len(masses), steps], [positions.shape] * 2)
