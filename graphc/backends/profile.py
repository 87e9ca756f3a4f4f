"""Where a function's time goes: the stages of compiling it, and the steps of its calls."""

import contextlib
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np

from graphc.graph.origin import Origin
from graphc.planner.work import NodeOrigin


class StepTime(NamedTuple):
    """A kernel, a routine or a node that runs in Python, with the Ops and the user's lines behind it."""

    name: str
    seconds: float
    ops: list[str]
    lines: list[Origin]


class Profile:
    """The times of one function. Those of a threaded step are the calling thread's share of it."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        #: The seconds of each stage of compiling.
        self.stages: dict[str, float] = {}
        self.call_count = 0
        self.call_seconds = 0.0
        self._steps: Sequence[tuple[str, Collection[NodeOrigin]]] = ()
        self._nanoseconds = np.zeros(0, "int64")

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
        self.stages[name] = time.perf_counter() - start

    def timers(self, steps: Sequence[tuple[str, Collection[NodeOrigin]]]) -> np.ndarray:
        """For a backend to add to: the nanoseconds of each of these steps."""
        self._steps, self._nanoseconds = steps, np.zeros(len(steps), "int64")
        return self._nanoseconds

    @property
    def steps(self) -> list[StepTime]:
        """The steps over all calls so far, the slowest first."""
        found = [
            StepTime(
                name, spent / 1e9, sorted({op for op, _ in origins}), sorted({at for _, at in origins if at})
            )
            for (name, origins), spent in zip(self._steps, self._nanoseconds.tolist())
        ]
        return sorted(found, key=lambda step: -step.seconds)

    def summary(self, file: TextIO | None = None, n_ops_to_print: int = 20) -> None:
        """Prints the stages and the slowest steps, by default to the standard error."""
        stages = ", ".join(f"{name} {seconds:.3f} s" for name, seconds in self.stages.items())
        lines = [f"Profile of {self.name or 'a function'}", f"Compiling: {stages}"]
        lines.append(f"Calls: {self.call_count}, {self.call_seconds:.6f} s in all")
        for step in self.steps[:n_ops_to_print] if self.call_count else ():
            share, each = step.seconds / self.call_seconds, 1e6 * step.seconds / self.call_count
            ops = ", ".join(dict.fromkeys(op.partition("{")[0] for op in step.ops))
            lines.append(f"{share:6.1%} {each:12,.1f} us a call  {step.name}: {ops}")
            lines += [" " * 8 + " ".join(str(origin).split()) for origin in step.lines]
        print(*lines, sep="\n", file=file or sys.stderr)
