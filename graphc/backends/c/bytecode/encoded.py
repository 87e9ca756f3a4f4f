"""A program as the cache holds it. Running one needs nothing of the planner or the printer."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from graphc.graph.basic import Apply
from graphc.ir.routines import Failures
from graphc.planner.work import NodeOrigin


@dataclass(frozen=True)
class KernelSource:
    """A kernel's body, and what must be declared before it."""

    body: str
    #: The lines that define its vector types, each with a number by which they must be sorted.
    declarations: frozenset[tuple[int, str]]
    uses_special_functions: bool


def translation_unit(sources: Iterable[tuple[str, KernelSource]]) -> str:
    """A C file that defines each source under its name."""
    sources = list(sources)
    declarations = sorted({pair for _, source in sources for pair in source.declarations})
    is_needed = {
        "kernel.h": True,
        "vectors.h": bool(declarations),
        "special.h": any(source.uses_special_functions for _, source in sources),
        "float16.h": any("_float16" in source.body for _, source in sources),
    }
    lines = [f'#include "{header}"' for header in is_needed if is_needed[header]]
    lines += [line for _, line in declarations]
    lines += [f"\nGC_KERNEL({name}) {{\n{source.body}}}" for name, source in sources]
    return "\n".join(lines) + "\n"


class Register(int):
    """In the details of a failure: the number of the register that holds one."""


@dataclass
class Failure:
    """What to raise when a check fails, for which the code is 0, or when a routine returns a code."""

    errors: Failures
    details: tuple[Any, ...]
    source: NodeOrigin


@dataclass
class Encoded:
    """A program as plain data, without addresses: so it can be cached, unless it has callbacks."""

    #: A dtype's name stands where its address belongs.
    words: list[Any] = field(default_factory=list)
    #: Each is a kernel's source, or a routine's name and dtype.
    functions: list[KernelSource | tuple[str, str]] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    callbacks: list[Apply] = field(default_factory=list)
    #: For each slot, the nodes that make its array.
    makers: list[Collection[NodeOrigin]] = field(default_factory=list)
    #: For each timer: the function that it times, or None for a callback, and the nodes behind that.
    timed: list[tuple[int | None, Collection[NodeOrigin]]] = field(default_factory=list)
