"""A kernel's innermost loop, which runs from `first` up to `last`: in vectors where that pays."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

from graphc import ir
from graphc.backends.c.codegen.lanes import lane_pattern
from graphc.backends.c.codegen.stores import (
    VECTORS_PER_RUN,
    Accumulator,
    group_of,
    interleaved,
    store_interleaved,
    store_vector,
    term_of,
)
from graphc.backends.c.codegen.vectors import VectorPrinter, item_size
from graphc.backends.printing.printer import Scope, c_type, literal
from graphc.ir import INDEX, Array, Expr, polynomial
from graphc.ir.expr import walk
from graphc.ir.scalar import rewrite
from graphc.planner.kernel import Kernel, Store, divides_counter

#: Up to this many plain operations, the end of a row that fills no vector is done in scalars.
TINY_BODY = 5
#: From this many on, one body serves full and partial vectors: that halves the time to compile.
LARGE_BODY = 120
#: A chain of this many products leaves the processor waiting, unless several vectors are interleaved.
LONG_CHAIN = 8
#: Bounds on the interleaved vectors, and on their operations in all.
MAX_INTERLEAVED, MAX_INTERLEAVED_OPERATIONS = 4, 400


class InnerLoop:
    """Prints the innermost loop of `kernel`. Its `printer` serves the whole kernel."""

    def __init__(self, kernel: Kernel, vector_bytes: int) -> None:
        self.kernel, self.stores = kernel, kernel.stores
        self.counter = kernel.axes[-1] if kernel.axes else polynomial.ZERO
        self.terms = [term_of(store) for store in self.stores]
        self.offsets = [store.offset for store in self.stores]
        #: The stores that reduce a whole row into one element.
        self.reducing = [s for s in self.stores if s.is_reduction and self.counter not in s.offset.axes]
        self.interleaved = interleaved(self.stores, self.counter)
        #: The operations that are done for each position.
        self.moving = walk(self.terms, lambda part: self.counter not in part.axes or part.dtype == INDEX)
        width = max([4, *[item_size(part.dtype) for part in [*self.moving, *self.terms]]])
        self.printer = VectorPrinter(vector_bytes // width, width)
        self.lanes = self.printer.lanes
        #: Where the counter is divided, vectors start at round positions, and it counts whole vectors.
        self.unit = self.lanes if divides_counter(self.terms + self.offsets, self.counter) else 1
        self.start = str(self.counter) if self.unit == 1 else f"{self.lanes} * {self.counter}"

    def print(self, row: Scope) -> None:
        """Appends the loop to `row`."""
        if self._is_worth_vectors():
            totals = self._vector_loops(row)
        else:
            totals = {store: self._scalar_total(row, store) for store in self.reducing}
            self._scalar_loop(row, f"int64_t {self.counter} = first", totals)
        for store, total in totals.items():
            self.printer.store(row, store, total)

    def _is_worth_vectors(self) -> bool:
        """Not if the row is tiny, or if the kernel mostly gathers and scatters single elements."""
        if self.counter.extent.value in (2, 3) and self._longest_chain() < LONG_CHAIN:
            return False
        offsets = [part.args[0] for part in self.moving if part.op == "load"]
        scattered = sum(self.printer.shuffle_of(offset) is None for offset in self._by_vector(offsets))
        whole = [*self.reducing, *itertools.chain(*self.interleaved)]
        whole += [store for store in self.stores if group_of(store, self.counter) is not None]
        places = self._by_vector([store.offset for store in self.stores if store not in whole])
        patterns = [lane_pattern(place, self.printer.lane) for place in places]
        scattered += sum(pattern is None or pattern.stride not in (1, 2) for pattern in patterns)
        return 2 * scattered < max(len(offsets) + len(places), 1) or len(self.moving) > 5 * scattered

    def _longest_chain(self) -> int:
        length: dict[Expr, int] = {}
        for part in self.moving:
            is_slow = part.op in ("mul", "fma", "div", "sqrt", "mulhi")
            length[part] = is_slow + max((length.get(arg, 0) for arg in part.args), default=0)
        return max(length.values(), default=0)

    def _scalar_total(self, row: Scope, store: Store) -> str:
        identity = ir.identity_of(store.combiner or "", store.target.dtype)
        is_sum = store.combiner == "add" and identity.dtype == "float32"
        return self.printer.declare(
            row, c_type("float64" if is_sum else identity.dtype), literal(identity), ""
        )

    def _scalar_loop(self, row: Scope, start: str, totals: dict[Store, str]) -> None:
        body = row.inner(self.counter)
        for store in self.stores:
            value = self.printer.scalar(body, store.value)
            if total := totals.get(store):
                combined = self.printer.combine(store.combiner or "", store.target.dtype, total, value)
                body.lines.append(f"{total} = {combined};")
            else:
                self.printer.store(body, store, value)
        body.close(f"for ({start}; {self.counter} < last; {self.counter}++)")

    def _vector_loops(self, row: Scope) -> dict[Store, str]:
        """Returns the variables that then hold the row's totals."""
        is_long = self.counter.extent.bounds[1] > VECTORS_PER_RUN * self.lanes
        totals = {store: Accumulator(self.printer, row, store, is_long) for store in self.reducing}
        row.lines.append(f"int64_t {self.counter} = {'first' if self.unit == 1 else f'first / {self.unit}'};")
        affordable = min(MAX_INTERLEAVED, MAX_INTERLEAVED_OPERATIONS // max(len(self.moving), 1))
        is_plain = all(part.op in ("load", "add", "sub", "mul", "cast") for part in self.moving)
        is_tiny = is_plain and len(self.moving) <= TINY_BODY and self.unit == 1
        # Where stores take a mask, one partial vector is quicker, unless it is combined with something.
        has_masks = self.lanes * item_size(self.printer.mask_dtype) == 64
        is_tiny &= not has_masks or any(store.combiner for store in self.stores)
        count = max(affordable, 1) if self._longest_chain() >= LONG_CHAIN else 1
        if len(self.moving) < 2 * LARGE_BODY and self._borders():
            self._bordered_loop(row, totals, count)
        elif count > 1:
            self._full_loop(row, totals, count)
            self._partial_body(row, totals).close(self._header(1, f"{self.start} < last"))
        elif len(self.moving) >= LARGE_BODY:
            self._partial_body(row, totals).close(self._header(1, f"{self.start} < last"))
        else:
            self._full_loop(row, totals, 1)
            if not is_tiny:
                self._partial_body(row, totals).close(f"if ({self.start} < last)")
        finished = {store: total.finish(row) for store, total in totals.items()}
        if is_tiny:
            self._scalar_loop(row, "", finished)
        return finished

    def _header(self, vectors: int, condition: str) -> str:
        return f"for (; {condition}; {self.counter} += {vectors * self.lanes // self.unit})"

    def _by_vector(self, values: Sequence[Expr], number: int = 0) -> list[Expr]:
        """`values` for the lanes of the counter's vector, or of one that is `number` further on."""
        return rewrite(
            values, {self.counter: self.counter * self.unit + number * self.lanes + self.printer.lane}
        )

    def _full_loop(self, row: Scope, totals: dict[Store, Accumulator], count: int) -> None:
        """Takes `count` full vectors at a time. Their statements are interleaved."""
        bodies = [row.inner(self.counter) for _ in range(count)]
        for number, body in enumerate(bodies):
            self._body(body, totals, self._by_vector(self.terms + self.offsets, number))
        self._merged(row, bodies).close(self._header(count, f"{self.start} + {count * self.lanes} <= last"))

    def _merged(self, row: Scope, bodies: Sequence[Scope]) -> Scope:
        merged = row.inner(self.counter)
        for statements in itertools.zip_longest(*[body.statements() for body in bodies]):
            merged.lines += [line for statement in statements for line in statement or ()]
        return merged

    def _borders(self) -> dict[Expr, tuple[int, Expr]]:
        """The guards that change along the row, as padding does.

        Each has a slope and a rest: it holds in all lanes if `slope * counter + rest >= 0`.
        """
        found = {}
        for part in walk(self._by_vector(self.terms), lambda part: self.counter not in part.axes):
            pattern = lane_pattern(part.args[0], self.printer.lane) if part.op == "nonnegative" else None
            if pattern and pattern.steps and (line := self._line(pattern.shared + pattern.least)) and line[0]:
                found[part] = line
        return found

    def _line(self, index: Expr) -> tuple[int, Expr] | None:
        """The constant slope and the rest of an index that is known when a row begins."""
        parts = polynomial.linear_part(index, self.counter)
        if parts is None or parts[0].value is None or index.has_loads or index.axes - set(self.kernel.axes):
            return None
        return parts[0].value, parts[1]

    def _bordered_loop(self, row: Scope, totals: dict[Store, Accumulator], count: int) -> None:
        """Gives the vectors in the interior a loop of their own, without those guards and without checks."""
        borders, printer, counter = self._borders(), self.printer, self.counter
        values = rewrite(self._by_vector(self.terms + self.offsets), dict.fromkeys(borders, polynomial.TRUE))
        lowest = [-(rest // slope) for slope, rest in borders.values() if slope > 0]
        highest = [rest // -slope for slope, rest in borders.values() if slope < 0]
        low = functools.reduce(ir.maximum, lowest, polynomial.ZERO)
        high = functools.reduce(ir.minimum, highest, (counter.extent - self.lanes) // self.unit)

        printer.plan_loads(values, is_partial=False)
        readable = self._checks(row, low, high)
        # A window that keeps its own check is known only for the first vector.
        count = 1 if printer.has_windows else count
        # A row that reads near the edge of an array has no interior.
        room = f"(last - {self.lanes}) >> {self.unit.bit_length() - 1}"
        end = f"{' && '.join(readable) or 1} ? GC_LESSER({printer.scalar(row, high)}, {room}) : -1"
        step = self.lanes // self.unit
        is_inside = f"{counter} + {(count - 1) * step} <= {printer.declare(row, 'int64_t', end)}"

        # Both bodies are made within the row, not the outer loop, so that neither's work is hoisted.
        outer, bodies = row.inner(counter), [row.inner(counter) for _ in range(count)]
        for number, body in enumerate(bodies):
            self._stores(body, totals, rewrite(values, {counter: counter + number * step}))
        entry = outer.inner()
        self._merged(row, bodies).close(self._header(count, is_inside), entry)
        entry.lines.append(f"if ({self.start} >= last) break;")
        entry.close(f"if ({counter} >= {printer.scalar(row, low)})")
        self._partial_body(row, totals).close("", outer)
        outer.close(self._header(1, f"{self.start} < last"))

    def _checks(self, row: Scope, low: Expr, high: Expr) -> list[str]:
        """Takes over the checks of the planned windows, for all counters from `low` to `high`."""
        reach: dict[Array, tuple[Expr, Expr]] = {}
        for array, start, count in self.printer.take_windows(lambda start: self._line(start) is not None):
            slope, rest = self._line(start) or (0, start)
            first, last = (rest + slope * end for end in ((low, high) if slope >= 0 else (high, low)))
            least, most = reach.get(array, (first, last + count))
            reach[array] = ir.minimum(least, first), ir.maximum(most, last + count)
        names = {array: [self.printer.scalar(row, end) for end in ends] for array, ends in reach.items()}
        return [f"GC_SPANS({array}, {first}, {end})" for array, (first, end) in names.items()]

    def partial_scope(self, row: Scope) -> Scope:
        """A block for the counter's vector, of which only the lanes before `last` count."""
        body = row.inner(self.counter)
        body.active = self.printer.declare(body, "int", f"GC_LESSER(last - {self.start}, {self.lanes})")
        return body

    def _partial_body(self, row: Scope, totals: dict[Store, Accumulator]) -> Scope:
        body = self.partial_scope(row)
        self._body(body, totals, self._by_vector(self.terms + self.offsets))
        return body

    def _body(self, scope: Scope, totals: dict[Store, Accumulator], values: Sequence[Expr]) -> None:
        """Computes and stores one vector. `values` are the stores' terms, and then their offsets."""
        self.printer.plan_loads(values, is_partial=scope.active is not None)
        self._stores(scope, totals, values)

    def _stores(self, scope: Scope, totals: dict[Store, Accumulator], values: Sequence[Expr]) -> None:
        vectors, placed = {}, {}
        for store, term, offset in zip(self.stores, values, values[len(self.stores) :]):
            vectors[store] = self.printer.vector(scope, term)
            placed[store] = dataclasses.replace(store, offset=offset)
            if store in totals:
                totals[store].add(scope, vectors[store])
            elif not any(store in members for members in self.interleaved):
                store_vector(self.printer, scope, placed[store], vectors[store])
        for members in self.interleaved:
            store_interleaved(self.printer, scope, placed[members[0]], [vectors[store] for store in members])
