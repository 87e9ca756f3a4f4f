"""How vectors reach memory, and how a row of them is reduced to one total."""

import dataclasses
from collections.abc import Sequence

from graphc import ir
from graphc.backends.c.codegen.lanes import lane_pattern
from graphc.backends.c.codegen.vectors import VectorPrinter
from graphc.backends.printing.printer import Scope, as_value, c_type
from graphc.ir import Expr, polynomial
from graphc.ir.expr import loads_in
from graphc.ir.scalar import substitute
from graphc.planner.kernel import MAX_UNROLLED_EXTENT, Store

#: A float32 sum starts anew after this many vectors, so that it does not dwarf its own terms.
VECTORS_PER_RUN = 512


def term_of(store: Store) -> Expr:
    """The value that vectors carry to a store. A float32 that is added to a float64 keeps its many lanes."""
    value = store.value
    is_widening = value.op == "cast" and value.args[0].dtype == "float32" and value.dtype == "float64"
    return value.args[0] if is_widening and store.combiner == "add" else value


def _parts(printer: VectorPrinter, store: Store, vector: str) -> list[str]:
    """The vector of a store's term, or if that is widened, the two of float64 that hold it."""
    if term_of(store) is store.value:
        return [vector]
    return [f"{printer.half_type()}_widen((const float *)&{vector} + {at})" for at in (0, printer.lanes // 2)]


class Accumulator:
    """The running total of a store that reduces, with one part in each lane."""

    def __init__(self, printer: VectorPrinter, row: Scope, store: Store, is_long: bool = False) -> None:
        assert store.combiner is not None
        self.printer, self.store, self.combiner = printer, store, store.combiner
        self.dtype = term_of(store).dtype
        self.identity = ir.identity_of(self.combiner, self.dtype)
        if term_of(store) is store.value:
            self.parts = [
                printer.declare(row, printer.type(self.dtype), printer.vector(row, self.identity), "")
            ]
        else:
            self.parts = [printer.declare(row, printer.half_type(), "{0}", "") for _ in range(2)]
        #: For a long float32 sum: the total of the runs that have ended, and the length of the present one.
        self.subtotal: tuple[str, str] | None = None
        if is_long and self.combiner == "add" and store.target.dtype == "float32":
            ended = printer.declare(row, printer.type(self.dtype), "{0}", "")
            self.subtotal = ended, printer.declare(row, "int", "0", "")

    def add(self, scope: Scope, vector: str) -> None:
        """Takes in the lanes of `vector` that count."""
        printer = self.printer
        if scope.active:
            lanes = printer.constants(printer.mask_dtype, range(printer.lanes))
            counts = printer.as_mask(
                f"{lanes} < {printer.type('bool')}_of({scope.active})", printer.mask_dtype
            )
            blended = printer.blend(counts, self.dtype, vector, printer.vector(scope, self.identity))
            vector = printer.declare(scope, printer.type(self.dtype), blended)
        self.add_all(scope, vector)
        if self.subtotal is not None:
            (ended, length), (part,) = self.subtotal, self.parts
            ending = f"{ended} += {part}, {part} = {printer.vector(scope, self.identity)}, {length} = 0"
            scope.lines.append(f"if (++{length} == {VECTORS_PER_RUN}) {ending};")

    def add_all(self, scope: Scope, vector: str) -> None:
        """Takes in all lanes of `vector`."""
        for part, term in zip(self.parts, _parts(self.printer, self.store, vector)):
            # The test for a NaN looks at the first operand, and so need not wait for the total.
            combined = self.printer.combine_vectors(self.combiner, self.dtype, term, part)
            scope.lines.append(f"{part} = {combined};")

    def store_parts(self, scope: Scope, store: Store) -> None:
        """Stores each lane's own total, at the offsets of `store`."""
        _store_parts(self.printer, scope, store, self.parts)

    def finish(self, row: Scope) -> str:
        """Combines the lanes as a tree. Returns the scalar variable that holds the result."""
        printer, dtype = self.printer, self.store.target.dtype
        lanes = distance = printer.lanes // len(self.parts)
        whole, type = self.parts[0], printer.type(self.dtype)
        if self.subtotal is not None:
            whole = printer.declare(row, type, f"{whole} + {self.subtotal[0]}")
        if len(self.parts) == 2:
            type = printer.half_type()
            whole = printer.declare(row, type, " + ".join(self.parts))
        while distance := distance // 2:
            other = printer.shuffle([whole], [lane ^ distance for lane in range(lanes)])
            whole = printer.declare(row, type, printer.combine_vectors(self.combiner, dtype, whole, other))
        return printer.declare(row, c_type(dtype), as_value(f"{whole}[0]", dtype), "")


def store_vector(printer: VectorPrinter, scope: Scope, store: Store, vector: str) -> None:
    """Stores the lanes that count: at once if their places follow each other, and else one by one."""
    if scope.active or (groups := group_of(store, printer.lane)) is None:
        return _store_parts(printer, scope, store, _parts(printer, store, vector))
    # In a sorted list of groups, most vectors lie within one. Their lanes need not wait for each other.
    type, names = printer.type(groups.dtype), printer.vector(scope, groups)
    mixed, alike = (dataclasses.replace(scope, lines=[], names=dict(scope.names)) for _ in range(2))
    _store_parts(printer, mixed, store, _parts(printer, store, vector))
    mixed.close(f"if ({type}_any({names} ^ {type}_of({names}[0])))", scope)
    total = Accumulator(printer, alike, store)
    total.add_all(alike, vector)
    first = dataclasses.replace(store, offset=substitute(store.offset, {printer.lane: polynomial.ZERO}))
    printer.store(alike, first, total.finish(alike))
    alike.close("else", scope)


def group_of(store: Store, counter: Expr) -> Expr | None:
    """If a store adds each position's value to the element that one list names: the load from that list."""
    found = [read for read in loads_in([store.offset]) if counter in read.axes]
    if store.combiner != "add" or len(found) != 1 or found[0].dtype not in ("int32", "int64"):
        return None
    is_only_cause = counter not in substitute(store.offset, {found[0]: ir.constant(0, found[0].dtype)}).axes
    return found[0] if is_only_cause and counter not in (found[0].args[0] - counter).axes else None


def interleaved(stores: Sequence[Store], counter: Expr) -> list[list[Store]]:
    """The sets of stores that together fill a range of memory, as those at `2 * i` and `2 * i + 1` do."""
    plain = {(s.target, s.offset): s for s in stores if s.combiner is None and s.target.dtype != "bool"}
    found = []
    for target, offset in plain:
        line = polynomial.linear_part(offset, counter)
        if line and not offset.has_loads and line[0].value in range(2, MAX_UNROLLED_EXTENT + 1):
            places = [(target, offset + step) for step in range(line[0].value)]
            if {place for place in plain if place[0] == target} == set(places):
                found.append([plain[place] for place in places])
    return found


def store_interleaved(printer: VectorPrinter, scope: Scope, first: Store, vectors: Sequence[str]) -> None:
    """Stores the vectors of such a set, from the offset of its first store on."""
    lanes, count, type = printer.lanes, len(vectors), printer.type(first.target.dtype)
    start = printer.scalar(scope, substitute(first.offset, {printer.lane: polynomial.ZERO}))
    for done in range(0, count * lanes, lanes):
        picks = [place % count * lanes + place // count for place in range(done, done + lanes)]
        operands = f"{first.target} + {start} + {done}, {printer.shuffle(vectors, picks)}"
        if scope.active:
            left = f"{count} * {scope.active} - {done}"
            scope.lines.append(f"if ({left} > 0) {type}_store_first({operands}, GC_LESSER({left}, {lanes}));")
        else:
            scope.lines.append(f"{type}_store({operands});")


def _store_parts(printer: VectorPrinter, scope: Scope, store: Store, parts: Sequence[str]) -> None:
    dtype = "uint8" if store.target.dtype == "bool" else store.target.dtype
    type = printer.type(dtype) if len(parts) == 1 else printer.half_type()
    if store.target.dtype == "bool":
        parts = [printer.declare(scope, type, printer.convert(f"-{parts[0]}", printer.mask_dtype, dtype))]
    pattern = lane_pattern(store.offset, printer.lane)
    if pattern is None or pattern.stride != 1:
        return _store_lanes(printer, scope, store, type, parts)
    place = f"{store.target} + {printer.scalar(scope, pattern.shared)}"
    if store.combiner is None:
        call = f"_first({place}, {parts[0]}, {scope.active})" if scope.active else f"({place}, {parts[0]})"
        return scope.lines.append(f"{type}_store{call};")

    whole = scope.inner()
    for at, part in zip([place, f"{place} + {printer.lanes // 2}"], parts):
        combined = printer.combine_vectors(store.combiner, store.target.dtype, f"{type}_load({at})", part)
        whole.lines.append(f"{type}_store({at}, {combined});")
    # Putting a sum into the unused lanes and back would race with the thread that owns their places.
    whole.close(f"if ({scope.active} == {printer.lanes})" if scope.active else "")
    if scope.active:
        rest = scope.inner()
        _store_lanes(printer, rest, store, type, parts)
        rest.close("else")


def _store_lanes(printer: VectorPrinter, scope: Scope, store: Store, type: str, parts: Sequence[str]) -> None:
    copy = printer.new_name()
    scope.lines.append(f"const {type} {copy}[] = {{{', '.join(parts)}}};")
    body, header = printer.lane_loop(scope)
    printer.store(body, store, f"((const __typeof__(*{store.target}) *){copy})[{printer.lane}]")
    body.close(header)
