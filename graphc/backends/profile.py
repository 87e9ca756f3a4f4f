"""Where a function's time and memory go: the stages of compiling it, and the steps of its calls."""

import atexit
import contextlib
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np

from graphc.graph.origin import Origin, blame
from graphc.planner.work import NodeOrigin

ARRAYS_TO_PRINT = 5


class StepTime(NamedTuple):
    """A kernel, a routine or a node that runs in Python, with the Ops and the user's lines behind it."""

    name: str
    seconds: float
    ops: list[str]
    lines: list[Origin]


class ArraySize(NamedTuple):
    """An array that a call allocates, with the Ops and the user's lines behind it."""

    bytes: int
    ops: list[str]
    lines: list[Origin]


def _described(origins: Collection[NodeOrigin]) -> tuple[list[str], list[Origin]]:
    return sorted({op for op, _ in origins}), sorted({line for _, line in origins if line})


def out_of_memory(size: int | None, origins: Collection[NodeOrigin]) -> MemoryError:
    """The error for an array of `size` bytes, or with None for a routine's own memory, behind these nodes."""
    amount = "working memory" if size is None else f"{size:,} bytes"
    culprits = "".join(sorted({blame(*origin) for origin in origins})[:3])
    return MemoryError(f"Cannot allocate {amount}. Check the shapes, or work in smaller batches.{culprits}")


class Profile:
    """The times and the memory of one function. For a threaded step, they are the calling thread's share."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        #: The seconds of each stage of compiling.
        self.stages: dict[str, float] = {}
        self.call_count = 0
        self.call_seconds = 0.0
        #: What each program that was loaded takes for granted.
        self.versions: list[str] = []
        # For each program: what it counts, and the counters.
        self._timers: list[tuple[Sequence[tuple[str, Collection[NodeOrigin]]], np.ndarray]] = []
        self._peaks: list[tuple[Sequence[Collection[NodeOrigin]], np.ndarray]] = []

    @property
    def fct_callcount(self) -> int:
        """Theano's name for `call_count`."""
        return self.call_count

    @property
    def fct_call_time(self) -> float:
        """Theano's name for `call_seconds`."""
        return self.call_seconds

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Times a stage of compiling."""
        start = time.perf_counter()
        yield
        self.stages[name] = self.stages.get(name, 0) + time.perf_counter() - start

    def clock(self) -> float:
        """Seconds on a clock that skips the stages of compiling, since a call may compile its version."""
        return time.perf_counter() - sum(self.stages.values())

    def timers(self, steps: Sequence[tuple[str, Collection[NodeOrigin]]]) -> np.ndarray:
        """For a backend to add to: the nanoseconds of each of these steps."""
        self._timers.append((steps, np.zeros(len(steps), "int64")))
        return self._timers[-1][1]

    def peaks(self, makers: Sequence[Collection[NodeOrigin]]) -> np.ndarray:
        """For a backend to raise: the most bytes of a call, and then of the array of each of `makers`."""
        self._peaks.append((makers, np.zeros(1 + len(makers), "int64")))
        return self._peaks[-1][1]

    @property
    def steps(self) -> list[StepTime]:
        """The steps over all calls so far, the slowest first."""
        timed = [pair for steps, spent in self._timers for pair in zip(steps, spent.tolist())]
        found = [StepTime(name, spent / 1e9, *_described(origins)) for (name, origins), spent in timed]
        return sorted(found, key=lambda step: -step.seconds)

    @property
    def peak_bytes(self) -> int:
        """The most that any call has held at once, in its results and temporaries. Inputs do not count."""
        return max((int(peaks[0]) for _, peaks in self._peaks), default=0)

    @property
    def arrays(self) -> list[ArraySize]:
        """The arrays that calls have allocated, the largest first."""
        sized = [pair for makers, peaks in self._peaks for pair in zip(makers, peaks[1:].tolist())]
        return sorted(
            (ArraySize(size, *_described(origins)) for origins, size in sized if size), reverse=True
        )

    def print_at_exit(self) -> None:
        """Has the summary printed when Python exits, if there was a call."""
        atexit.register(lambda: self.summary() if self.call_count else None)

    def summary(self, file: TextIO | None = None, n_ops_to_print: int = 20) -> None:
        """Prints the stages, the slowest steps and the largest arrays, by default to the standard error."""
        stages = ", ".join(f"{name} {seconds:.3f} s" for name, seconds in self.stages.items())
        lines = [f"Profile of {self.name or 'a function'}", f"Compiling: {stages}"]
        lines += [f"Version: {version}" for version in self.versions]
        lines.append(f"Calls: {self.call_count}, {self.call_seconds:.6f} s in all")
        for step in self.steps[:n_ops_to_print] if self.call_count else ():
            share, each = step.seconds / self.call_seconds, 1e6 * step.seconds / self.call_count
            lines += _entry(f"{share:6.1%} {each:12,.1f} us a call  {step.name}", step)
        if self.peak_bytes:
            lines.append(f"Peak memory of a call: {self.peak_bytes:,} bytes. The largest arrays:")
        for array in self.arrays[:ARRAYS_TO_PRINT]:
            lines += _entry(f"{array.bytes:19,} bytes", array)
        print(*lines, sep="\n", file=file or sys.stderr)


def _entry(head: str, entry: StepTime | ArraySize) -> list[str]:
    ops = ", ".join(dict.fromkeys(op.partition("{")[0] for op in entry.ops))
    return [f"{head}: {ops}", *[" " * 8 + " ".join(str(origin).split()) for origin in entry.lines]]
