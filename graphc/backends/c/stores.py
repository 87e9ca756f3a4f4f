"""How vectors reach memory, and how a row of them is reduced to one total."""

from graphc import ir
from graphc.backends.c.lanes import lane_pattern
from graphc.backends.c.vectors import VectorPrinter
from graphc.backends.kernel import Store
from graphc.backends.printer import Scope, c_type
from graphc.ir import Expr


def term_of(store: Store) -> Expr:
    """The value that vectors carry to a store. A float32 that is added to a float64 keeps its many lanes."""
    value = store.value
    is_widening = value.op == "cast" and value.args[0].dtype == "float32" and value.dtype == "float64"
    return value.args[0] if is_widening and store.combiner == "add" else value


def _halves(printer: VectorPrinter, vector: str) -> list[str]:
    """The two vectors of float64 that hold a vector of float32."""
    return [f"{printer.half_type()}_widen((const float *)&{vector} + {at})" for at in (0, printer.lanes // 2)]


class Total:
    """The running total of a store that reduces a row, with one part in each lane."""

    def __init__(self, printer: VectorPrinter, row: Scope, store: Store) -> None:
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
        for part, term in zip(self.parts, [vector] if len(self.parts) == 1 else _halves(printer, vector)):
            scope.lines.append(f"{part} = {printer.combine_vectors(self.combiner, self.dtype, part, term)};")

    def finish(self, row: Scope) -> str:
        """Combines the lanes as a tree. Returns the scalar variable that holds the result."""
        printer, dtype = self.printer, self.store.target.dtype
        whole = self.parts[0]
        if len(self.parts) == 2:
            whole = printer.declare(row, printer.half_type(), " + ".join(self.parts))
        names = [f"{whole}[{lane}]" for lane in range(printer.lanes // len(self.parts))]
        while half := len(names) // 2:
            texts = [printer.combine(self.combiner, dtype, a, b) for a, b in zip(names, names[half:])]
            names = [printer.declare(row, c_type(dtype), text) for text in texts]
        return printer.declare(row, c_type(dtype), names[0] + " != 0" * (dtype == "bool"), "")


def store_vector(printer: VectorPrinter, scope: Scope, store: Store, vector: str) -> None:
    """Stores the lanes that count: at once if their places follow each other, and else one by one."""
    dtype = "uint8" if store.target.dtype == "bool" else store.target.dtype
    if store.target.dtype == "bool":
        vector = printer.declare(
            scope, printer.type(dtype), printer.convert(f"-{vector}", printer.mask_dtype, dtype)
        )
    pattern = lane_pattern(store.offset, printer.lane)
    if pattern is None or pattern.steps != list(range(printer.lanes)):
        return _store_lanes(printer, scope, store, vector)
    place = f"{store.target} + {printer.scalar(scope, pattern.shared)}"
    if store.combiner is None:
        call = (
            f"store_first({place}, {vector}, {scope.active})" if scope.active else f"store({place}, {vector})"
        )
        return scope.lines.append(f"{printer.type(dtype)}_{call};")

    whole = scope.inner()
    if term_of(store) is store.value:
        type, terms = printer.type(dtype), {place: vector}
    else:
        type = printer.half_type()
        terms = dict(zip([place, f"{place} + {printer.lanes // 2}"], _halves(printer, vector)))
    for at, term in terms.items():
        combined = printer.combine_vectors(store.combiner, store.target.dtype, f"{type}_load({at})", term)
        whole.lines.append(f"{type}_store({at}, {combined});")
    # Putting a sum into the unused lanes and back would race with the thread that owns their places.
    whole.close(f"if ({scope.active} == {printer.lanes})" if scope.active else "")
    if scope.active:
        _store_lanes(printer, scope, store, vector, "else ")


def _store_lanes(printer: VectorPrinter, scope: Scope, store: Store, vector: str, prefix: str = "") -> None:
    body, header = printer.lane_loop(scope)
    printer.store(body, store, f"{vector}[{printer.lane}]")
    body.close(prefix + header)
