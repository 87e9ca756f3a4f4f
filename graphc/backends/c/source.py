"""The C function of a kernel: its loops, and how it stores."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from graphc import ir
from graphc.backends.c.lanes import lane_pattern
from graphc.backends.c.vectors import VectorPrinter, declaration, item_size, vector_type
from graphc.backends.expansion import expand
from graphc.backends.kernel import Kernel, Store, divides_counter
from graphc.backends.printer import Scope, c_type, literal
from graphc.ir import INDEX, Expr, polynomial
from graphc.ir.expr import loads_in, walk
from graphc.ir.scalar import rewrite

#: Up to this many plain operations, the end of a row that fills no vector is done in scalars.
TINY_BODY = 5
#: From this many on, one body serves full and partial vectors: that halves the time to compile.
LARGE_BODY = 120
#: A chain of this many products leaves the processor waiting, unless several vectors take turns.
LONG_CHAIN = 8
#: Bounds on the vectors that take turns, and on their operations in all.
MOST_INTERLEAVED, MOST_INTERLEAVED_OPERATIONS = 4, 400


@dataclass(frozen=True)
class Source:
    """A kernel's body, and what must be declared before it."""

    body: str
    vector_types: frozenset[tuple[str, int]]
    uses_special_functions: bool


def translation_unit(sources: Iterable[tuple[str, Source]]) -> str:
    """A C file that defines each source under its name."""
    sources = list(sources)
    types = {pair for _, source in sources for pair in source.vector_types}
    types |= {(f"int{dtype[-2:]}", lanes) for dtype, lanes in types if dtype.startswith("float")}
    lines = ['#include "kernel.h"', *['#include "vectors.h"'] * bool(types)]
    lines += ['#include "special.h"'] * any(source.uses_special_functions for _, source in sources)
    lines += ['#include "float16.h"'] * any("_float16" in source.body for _, source in sources)
    # Floating types build on the integer ones.
    lines += [declaration(*pair) for pair in sorted(types, key=lambda pair: (pair[0][0] == "f", pair))]
    lines += [f"\nGC_KERNEL({name}) {{\n{source.body}}}" for name, source in sources]
    return "\n".join(lines) + "\n"


@functools.lru_cache(maxsize=512)
def kernel_source(kernel: Kernel, vector_bytes: int) -> Source:
    """The C for `kernel`, on a machine whose vectors have `vector_bytes` bytes."""
    values = expand([part for store in kernel.stores for part in (store.offset, store.value)])
    stores = [
        dataclasses.replace(s, offset=o, value=v) for s, o, v in zip(kernel.stores, values[::2], values[1::2])
    ]
    return _Nest(dataclasses.replace(kernel, stores=tuple(stores)), vector_bytes).source()


def preamble(kernel: Kernel) -> Scope:
    """The outermost block of a kernel, which names its arrays and parameters."""
    top, written = Scope(), {store.target for store in kernel.stores}
    for array in kernel.operands:
        top.lines.append(
            f"GC_{'OUTPUT' if array in written else 'INPUT'}({c_type(array.dtype)}, {array}, {array.number});"
        )
    top.lines += [
        f"const int64_t n{number} = parameters[{number}];" for number in range(kernel.parameter_count)
    ]
    return top


def _narrow_term(store: Store) -> Expr | None:
    """The float32 that a store adds to a float64, if it does that. Such a store keeps float32's lanes."""
    is_widening = store.value.op == "cast" and (store.value.args[0].dtype, store.value.dtype) == (
        "float32",
        "float64",
    )
    return store.value.args[0] if is_widening and store.combiner == "add" else None


class _Nest:
    """Walks the range `begin` to `end` row by row: a row is one run of the innermost loop."""

    def __init__(self, kernel: Kernel, vector_bytes: int) -> None:
        self.kernel = kernel
        self.inner = kernel.axes[-1] if kernel.axes else polynomial.ZERO
        terms = [
            store.value if (narrow := _narrow_term(store)) is None else narrow for store in kernel.stores
        ]
        self.moving = walk(terms, lambda part: self.inner not in part.axes or part.dtype == INDEX)
        width = max([4, *[item_size(part.dtype) for part in [*self.moving, *terms]]])
        self.printer = VectorPrinter(vector_bytes // width, width)
        self.top = preamble(kernel)
        #: For each store that reduces the innermost loop: the variables that hold the row's total.
        self.totals: dict[Store, list[str]] = {}

    def source(self) -> Source:
        if self.kernel.is_sequential:
            self._steps()
        elif self.kernel.axes:
            self._rows()
        else:
            self._scalar_body(self.top)
        body = "".join(f"    {line}\n" for line in self.top.lines)
        types = {(dtype, self.printer.lanes) for dtype in self.printer.dtypes}
        types |= {("float64", self.printer.lanes // 2)} if "_widen" in body else set()
        return Source(body, frozenset(types), self.printer.uses_special_functions)

    def _steps(self) -> None:
        printer, kernel, body = self.printer, self.kernel, self.top.inner(self.inner)
        registers = {a: printer.declare(self.top, c_type(a.dtype), f"{a}[0]", "") for a in kernel.carried}
        for load in loads_in([part for store in kernel.stores for part in (store.offset, store.value)]):
            if load.attr[0] in registers:
                body.names[load] = printer.declare(body, c_type(load.dtype), registers[load.attr[0]])
        for store in kernel.stores:
            value = printer.scalar(body, store.value)
            if store.target in registers:
                body.lines.append(f"{registers[store.target]} = {value};")
            else:
                printer.store(body, store, value)
        body.lines += [f"if ({kernel.stop}[0]) break;"] * (kernel.stop is not None)
        body.close(f"for (int64_t {self.inner} = begin; {self.inner} < end; {self.inner}++)")
        self.top.lines += [f"{array}[0] = {register};" for array, register in registers.items()]

    def _rows(self) -> None:
        *outer, inner = self.kernel.axes
        extent = {axis: self.printer.scalar(self.top, axis.args[0]) for axis in self.kernel.axes}
        row = self.top.inner(*outer) if outer else self.top
        if outer:
            self.top.lines.append(
                f"int64_t first = begin % {extent[inner]}, {outer[-1]} = begin / {extent[inner]};"
            )
            for above, below in reversed(list(itertools.pairwise(outer))):
                self.top.lines.append(
                    f"int64_t {above} = {below} / {extent[below]}; {below} %= {extent[below]};"
                )
            row.lines.append(
                f"const int64_t last = first + left < {extent[inner]} ? first + left : {extent[inner]};"
            )
        else:
            row.lines.append("const int64_t first = begin, last = end;")
        self._vector_row(row) if self._is_worth_vectors() else self._scalar_row(row)
        if outer:
            row.lines.append("left -= last - first, first = 0;")
            carry = f"++{outer[0]};"
            for axis in outer[1:]:
                carry = f"if (++{axis} == {extent[axis]}) {{ {axis} = 0; {carry} }}"
            row.lines.append(carry)
            row.close("for (int64_t left = end - begin; left > 0;)")

    def _reducing(self) -> list[Store]:
        return [s for s in self.kernel.stores if s.is_reduction and self.inner not in s.offset.axes]

    def _is_worth_vectors(self) -> bool:
        """Not if the row is tiny, or if the kernel mostly gathers and scatters single elements."""
        if self.inner.args[0].value in (2, 3) and len(self.moving) < LARGE_BODY:
            return False
        offsets = [part.args[0] for part in self.moving if part.op == "load"]
        offsets += [store.offset for store in self.kernel.stores if store not in self._reducing()]
        scattered = sum(self.printer.shuffle_of(offset) is None for offset in self._by_vector(offsets))
        return 2 * scattered < max(len(offsets), 1) or len(self.moving) > 8 * scattered

    def _scalar_body(self, scope: Scope) -> None:
        for store in self.kernel.stores:
            value = self.printer.scalar(scope, store.value)
            if store in self.totals:
                self._accumulate(scope, store, self.totals[store][0], value)
            else:
                self.printer.store(scope, store, value)

    def _accumulate(self, scope: Scope, store: Store, total: str, value: str) -> None:
        scope.lines.append(
            f"{total} = {self.printer.combine(store.combiner or '', store.target.dtype, total, value)};"
        )

    def _scalar_total(self, scope: Scope, store: Store) -> str:
        identity = literal(ir.identity_of(store.combiner or "", store.target.dtype))
        return self.printer.declare(scope, c_type(store.target.dtype), identity, "")

    def _scalar_row(self, row: Scope) -> None:
        self.totals = {store: [self._scalar_total(row, store)] for store in self._reducing()}
        self._scalar_loop(row, f"int64_t {self.inner} = first")

    def _scalar_loop(self, row: Scope, start: str) -> None:
        body = row.inner(self.inner)
        self._scalar_body(body)
        body.close(f"for ({start}; {self.inner} < last; {self.inner}++)")
        self._store_totals(row)

    def _store_totals(self, row: Scope) -> None:
        for store, (total,) in self.totals.items():
            self.printer.store(row, store, total)

    @functools.cached_property
    def _stride(self) -> int:
        """What one step of the vector loop's counter stands for: a whole vector where starts are round."""
        values = [part for store in self.kernel.stores for part in (store.offset, store.value)]
        return self.printer.lanes if divides_counter(values, self.inner) else 1

    def _by_vector(self, values: Sequence[Expr], number: int = 0) -> list[Expr]:
        start = self.inner * self._stride + number * self.printer.lanes
        return rewrite(values, {self.inner: start + self.printer.lane})

    def _vector_row(self, row: Scope) -> None:
        printer, lanes, counter = self.printer, self.printer.lanes, self.inner
        for store in self._reducing():
            if _narrow_term(store) is not None:
                self.totals[store] = [
                    printer.declare(row, vector_type("float64", lanes // 2), "{0}", "") for _ in "lh"
                ]
            else:
                identity = printer.vector(row, ir.identity_of(store.combiner or "", store.target.dtype))
                self.totals[store] = [printer.declare(row, printer.type(store.target.dtype), identity, "")]
        row.lines.append(f"int64_t {counter} = first{f' / {lanes}' * (self._stride > 1)};")
        start = str(counter) if self._stride == 1 else f"{lanes} * {counter}"

        def header(vectors: int, condition: str) -> str:
            return f"for (; {condition}; {counter} += {vectors * lanes // self._stride})"

        together = self._vectors_per_turn()
        if together:
            self._interleaved(row, together).close(header(together, f"{start} + {together * lanes} <= last"))
        is_plain = all(part.op in ("load", "add", "sub", "mul", "cast") for part in self.moving)
        is_tiny = is_plain and len(self.moving) <= TINY_BODY and self._stride == 1
        if not is_tiny:
            tail = row.inner(counter)
            tail.names["partial"] = "active"
            tail.lines.append(f"const int active = last - {start} < {lanes} ? last - {start} : {lanes};")
            self._vector_body(tail).close(
                f"if ({start} < last)" if together == 1 else header(1, f"{start} < last")
            )
        self.totals = {
            store: [self._across_lanes(row, store, totals)] for store, totals in self.totals.items()
        }
        self._scalar_loop(row, "") if is_tiny else self._store_totals(row)

    def _vectors_per_turn(self) -> int:
        """Of the loop over full vectors. With 0, the loop over partial ones does it all."""
        length: dict[Expr, int] = {}
        for part in self.moving:
            is_slow = part.op in ("mul", "fma", "div", "sqrt", "mulhi")
            length[part] = is_slow + max((length.get(arg, 0) for arg in part.args), default=0)
        affordable = min(MOST_INTERLEAVED, MOST_INTERLEAVED_OPERATIONS // max(len(self.moving), 1))
        if max(length.values(), default=0) >= LONG_CHAIN and affordable > 1:
            return affordable
        return int(len(self.moving) < LARGE_BODY)

    def _interleaved(self, row: Scope, count: int) -> Scope:
        """The body for `count` vectors in a row, whose statements take turns."""
        bodies = [self._vector_body(row.inner(self.inner), number).statements() for number in range(count)]
        merged = row.inner(self.inner)
        for turn in itertools.zip_longest(*bodies):
            merged.lines += [line for statement in turn for line in statement or ()]
        return merged

    def _across_lanes(self, row: Scope, store: Store, totals: list[str]) -> str:
        """Combines the lanes of a row's total as a tree."""
        dtype, combiner = store.target.dtype, store.combiner or ""
        whole = totals[0]
        if len(totals) == 2:
            whole = self.printer.declare(row, vector_type(dtype, self.printer.lanes // 2), " + ".join(totals))
        names = [f"{whole}[{lane}]" for lane in range(self.printer.lanes // len(totals))]
        while len(names) > 1:
            pairs = zip(names[: len(names) // 2], names[len(names) // 2 :])
            names = [
                self.printer.declare(row, c_type(dtype), self.printer.combine(combiner, dtype, *p))
                for p in pairs
            ]
        return self.printer.declare(row, c_type(dtype), names[0] + " != 0" * (dtype == "bool"), "")

    def _vector_body(self, scope: Scope, number: int = 0) -> Scope:
        terms = [
            store.value if (narrow := _narrow_term(store)) is None else narrow for store in self.kernel.stores
        ]
        parts = self._by_vector([*terms, *[store.offset for store in self.kernel.stores]], number)
        self.printer.plan_loads(parts, is_partial=scope.find("partial") is not None)
        for store, term, offset in zip(self.kernel.stores, parts, parts[len(terms) :]):
            value = self.printer.vector(scope, term)
            if store in self.totals:
                self._accumulate_vector(scope, store, value, term.dtype)
            else:
                self._store_vector(scope, dataclasses.replace(store, offset=offset), value)
        return scope

    def _accumulate_vector(self, scope: Scope, store: Store, value: str, dtype: str) -> None:
        printer, totals, combiner = self.printer, self.totals[store], store.combiner or ""
        if scope.find("partial"):
            lanes = printer.constants(printer.mask_dtype, range(printer.lanes))
            counts = printer.as_mask(f"{lanes} < {printer.type('bool')}_of(active)", printer.mask_dtype)
            identity = printer.vector(scope, ir.identity_of(combiner, dtype))
            value = printer.declare(scope, printer.type(dtype), printer.blend(counts, dtype, value, identity))
        if len(totals) == 1:
            scope.lines.append(f"{totals[0]} = {printer.combine_vectors(combiner, dtype, totals[0], value)};")
        else:
            scope.lines += [f"{total} += {self._widened(value, half)};" for half, total in enumerate(totals)]

    def _widened(self, value: str, half: int) -> str:
        lanes = self.printer.lanes // 2
        return f"{vector_type('float64', lanes)}_widen((const float *)&{value} + {half * lanes})"

    def _store_vector(self, scope: Scope, store: Store, value: str) -> None:
        printer, dtype = self.printer, store.target.dtype
        is_partial = scope.find("partial") is not None
        if dtype == "bool":
            dtype = "uint8"
            value = printer.declare(
                scope, printer.type(dtype), printer.convert(f"-{value}", printer.mask_dtype, dtype)
            )
        found = lane_pattern(store.offset, printer.lane)
        is_contiguous = found is not None and found.steps == list(range(printer.lanes))
        if found is not None and is_contiguous and store.combiner is None:
            place = f"{store.target} + {printer.scalar(scope, found.shared)}"
            type = printer.type(dtype)
            scope.lines.append(
                f"{type}_store_first({place}, {value}, active);"
                if is_partial
                else f"{type}_store({place}, {value});"
            )
            return
        if found is not None and is_contiguous:
            full = scope.inner()
            self._combine_in_memory(
                full, store, f"{store.target} + {printer.scalar(scope, found.shared)}", value
            )
            full.close(f"if (active == {printer.lanes})" if is_partial else "")
            if not is_partial:
                return
        body, header = printer.lane_loop(scope)
        printer.store(body, store, f"{value}[{printer.lane}]")
        body.close("else " * is_contiguous + header)

    def _combine_in_memory(self, scope: Scope, store: Store, place: str, value: str) -> None:
        if _narrow_term(store) is not None:
            lanes = self.printer.lanes // 2
            type = vector_type("float64", lanes)
            for half in (0, 1):
                at = f"{place} + {half * lanes}"
                scope.lines.append(f"{type}_store({at}, {type}_load({at}) + {self._widened(value, half)});")
            return
        dtype = store.target.dtype
        type = self.printer.type("uint8" if dtype == "bool" else dtype)
        combined = self.printer.combine_vectors(store.combiner or "", dtype, f"{type}_load({place})", value)
        scope.lines.append(f"{type}_store({place}, {combined});")
