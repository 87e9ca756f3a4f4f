"""Checks that a plan is well formed. With the setting `verify_plans`, it runs after every pass."""

from collections.abc import Iterable, Sequence

from graphc.ir import Array, Expr
from graphc.ir.expr import walk
from graphc.planner.program import Alias, Allocate, Choose, Release, Repeat, Step, assigned_symbols, parts_of
from graphc.planner.work import (
    AllocateStack,
    Assign,
    Block,
    Branch,
    Callback,
    Loop,
    Plan,
    Read,
    Reuse,
    Stage,
    Work,
)

#: The arrays that hold values, and the symbols that have one.
_Defined = set[Array | Expr]


class PlanError(AssertionError):
    """A pass has left a plan that cannot be right."""


def verify(plan: Plan) -> None:
    """Raises `PlanError` if something is used before it exists, or if a stage contradicts itself."""
    given: _Defined = {*plan.inputs, *plan.constants, plan.threads}
    given.update(extent for array in plan.inputs for extent in array.shape)
    if plan.program is None:
        _verify_block(plan.block, given)
    else:
        _verify_steps(plan.program.steps + plan.program.last_steps, given)
        for array, shape in plan.program.outputs:
            _require_defined([array, *shape], given, "An output")


def _require(condition: object, what: object, fault: str) -> None:
    if not condition:
        raise PlanError(f"{what} {fault}.")


def _require_defined(used: Iterable[Array | Expr], defined: _Defined, user: object) -> None:
    for part in used:
        needed = [part] if isinstance(part, Array) else [s for s in walk([part]) if s.op == "symbol"]
        if missing := [each for each in needed if each not in defined]:
            raise PlanError(f"{user} uses {missing[0]}, which has no value there.")


def _verify_block(block: Block, defined: _Defined) -> None:
    grouped = [item for members in block.groups for item in members]
    _require(not grouped or sorted(map(id, grouped)) == sorted(map(id, block.items)), "Fusion", "lost work")
    order = [*block.prologue, *(grouped or block.items), *block.last_phase]
    pending, last_writer = set(order), {array: item for item in order for array in item.writes()}
    overwritten: set[Array] = set()
    for item in order:
        name = f"{type(item).__name__} of {sorted(origin.op for origin in item.origins)}"
        pending.remove(item)
        _require(pending.isdisjoint(item.after), name, "runs before work that it must wait for")
        _require(pending.isdisjoint(map(last_writer.get, item.reads())), name, "reads an unfinished array")
        _require(overwritten.isdisjoint(item.reads()), name, "reads an array that was reused")
        if isinstance(item, Reuse) and item not in block.last_phase:
            overwritten.add(item.original)
        _verify_item(item, defined, name)
        defined.update(item.writes())
    _require_defined(block.results, defined, "A block's result")


def _verify_item(item: Work, defined: _Defined, name: str) -> None:
    match item:
        case Loop():
            _require_defined([item.count, *item.initial], defined, name)
            if item.segments is not None:
                _require_defined([item.segments.steps_wanted], defined, name)
                defined.update([item.segments.steps, item.segments.start, item.segments.stop])
            inside = {*defined, item.counter, item.first, item.end, *item.states}
            if item.scalar_steps is not None:
                inside.update(item.body.stacks)
            if item.split is not None:
                inside |= {item.split.piece, item.split.piece_rows}
            for block in item.blocks():
                _verify_block(block, inside)
            defined.update([item.done], *[stack.shape[1:] for stack in item.late_stacks])
            return
        case Branch():
            _require_defined([item.condition], defined, name)
            for block in item.blocks():
                _verify_block(block, set(defined))
            defined.update(item.symbols)
            return
        case Stage():
            _verify_stage(item, name)
            defined.update([item.pieces] if item.pieces is not None else [])
        case AllocateStack():
            defined.update(item.stack.shape[1:])
        case Assign() | Read() | Callback():
            defined.update(assigned_symbols([item]))
    _require_defined(
        [*item.reads(), *[part for part in parts_of(item) if isinstance(part, Expr)]], defined, name
    )


def _verify_stage(stage: Stage, name: str) -> None:
    _require(stage.value.dtype == stage.target.dtype, name, "stores another dtype than its target has")
    _require(
        [axis.depth for axis in stage.axes] == list(range(len(stage.axes))), name, "misnumbers its loops"
    )
    _require(
        all(part.axes <= set(stage.axes) for part in (*stage.at, stage.value)), name, "uses a foreign loop"
    )
    _require(
        stage.kind == "patch" or (stage.kind == "reduce") == bool(stage.combiner),
        name,
        "has a wrong combiner",
    )
    for array, indices in [(stage.target, stage.at), *[(load.array, load.args) for load in stage.loads()]]:
        _require(len(indices) in (1, array.ndim), name, f"has {len(indices)} indices for {array.ndim} axes")


def _verify_steps(steps: Sequence[Step], defined: _Defined) -> None:
    for step in steps:
        match step:
            case Choose():
                _require_defined([step.condition], defined, "A choice")
                # A later step may rely on what either side defines, since it may have the same condition.
                sides = [set(defined), set(defined)]
                _verify_steps(step.if_true, sides[0])
                _verify_steps(step.if_false, sides[1])
                defined.update(*sides)
            case Repeat():
                _require_defined([step.start, step.count], defined, "A loop")
                defined.add(step.counter)
                _verify_steps(step.body, defined)
            case Release():
                defined.discard(step.array)
            case _:
                made: _Defined = set(assigned_symbols([step]))
                if isinstance(step, Allocate | Alias | Callback):
                    made.update(step.results if isinstance(step, Callback) else [step.array])
                _require_defined(
                    [part for part in parts_of(step) if part not in made], defined, type(step).__name__
                )
                defined.update(made)
