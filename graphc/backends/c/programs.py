"""The encoded programs of a request: from the cache, or else planned now."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import TypeVar

from graphc.backends.c.bytecode.encoded import Encoded
from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain.building import kernel_name
from graphc.backends.c.toolchain.compiler import Toolchain, digest
from graphc.backends.fingerprint import MAX_CONSTANT_BYTES, fingerprint
from graphc.backends.request import Request
from graphc.config import config
from graphc.planner.versions import ShortAxis, Version
from graphc.planner.work import Plan

# The planner and the printer are most of the backend, and a cached program starts sooner without them.
# ruff: noqa: PLC0415

_Stored = TypeVar("_Stored")


class Programs:
    """Makes each version of a request, with the settings of the time when the function was made."""

    def __init__(self, request: Request, toolchain: Toolchain) -> None:
        self._request, self._toolchain, self._budget = request, toolchain, config.loop_megabytes
        with request.profile.stage("cache"):
            self._name = fingerprint(request)
        #: The plan without constant lengths, if it has been lowered but not finished.
        self._started: Iterator[tuple[str, Plan]] | None = None
        self._last: tuple[Version, Encoded] | None = None
        self.short_axes = self._cached("axes", self._find_short_axes) if config.specialize else []

    def encoded(self, version: Version) -> Encoded:
        """The program of one version."""
        if self._last is None or self._last[0] != version:
            self._last = version, self._cached(repr(version), lambda: self._encode(version))
        return self._last[1]

    def texts(self, version: Version) -> dict[str, str]:
        """The text of a version's plan after each pass."""
        from graphc.backends.c.codegen.source import kernel_source
        from graphc.planner.text import plan_texts

        size = self._toolchain.vector_bytes
        return plan_texts(self._passes(version), lambda kernel: kernel_name(kernel_source(kernel, size)))

    def _cached(self, part: str, make: Callable[[], _Stored]) -> _Stored:
        path = self._toolchain.folder / f"program_{digest(str(self._name), part)}.pickle"
        with self._request.profile.stage("cache"):
            if self._name is not None and (stored := cache.read(path)) is not None:
                return pickle.loads(stored)
        made = make()
        constants = made.constants if isinstance(made, Encoded) else []
        if self._name is not None and sum(data.nbytes for data in constants) <= MAX_CONSTANT_BYTES:
            with contextlib.suppress(OSError):
                cache.publish(path, pickle.dumps(made))
        return made

    def _passes(self, version: Version) -> Iterator[tuple[str, Plan]]:
        from graphc.planner import pipeline

        with self._request.profile.stage("rewrite"):
            fgraph = self._request.rewritten()
        return pipeline.run_passes(
            fgraph, self._request.updated_inputs, pipeline.PASSES, version, self._budget
        )

    def _find_short_axes(self) -> list[ShortAxis]:
        from graphc.planner.short_axes import short_axes

        self._started = self._passes(Version(may_retry=True))
        with self._request.profile.stage("plan"):
            return short_axes(next(self._started)[1])

    def _encode(self, version: Version) -> Encoded:
        from graphc.backends.c.bytecode import encoding

        request, started, self._started = self._request, self._started, None
        passes = started if started and version == Version(may_retry=True) else self._passes(version)
        with request.profile.stage("plan"):
            *_, (_, plan) = passes
        assert plan.program is not None
        with request.profile.stage("print"):
            return encoding.encode(
                plan.program,
                request.graph,
                request.argument_count,
                request.updated,
                request.single,
                self._toolchain.vector_bytes,
            )
