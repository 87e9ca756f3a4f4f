"""Changes what differentiation does with a function: stops it, gives it rules, or makes it compute again."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar

from graphc.autodiff.forward import propagate
from graphc.autodiff.paths import is_continuous, is_zero, zeros_for
from graphc.func.control import loop
from graphc.func.tracing import Traceable, matching, results_of, staged, stand_in, traced, traced_leaves
from graphc.func.trees import Structure, Tree, spread, tree_flatten, tree_leaves, tree_map, tree_unflatten
from graphc.graph.basic import Variable, next_serial
from graphc.graph.dialect import tracing
from graphc.graph.origin import at_users_line
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import Memo, rebuild, toposort
from graphc.loops.body import Body, GraphOp, captured
from graphc.loops.from_graph import OpFromGraph
from graphc.ops.control.gradient_control import disconnected_grad, undefined_grad
from graphc.ops.shapes.shape import expand_dims

#: A rule may call its own function, whose rule does so again. A file holds that many levels of derivatives.
MAX_ORDER = 6
_NAME = "custom derivative"
_order: ContextVar[int] = ContextVar("order", default=0)


@staged
def stop_gradient(x: Tree) -> Tree:
    """`x`, as a value that differentiation takes for a constant.

    Examples
    --------
    >>> graphc.func.grad(lambda x: x * graphc.func.stop_gradient(x))(3.0)
    array(3.)
    """

    def stopped(leaf: Tensor) -> Tensor:
        result = disconnected_grad(leaf)
        result.weak = leaf.weak
        return result

    return tree_map(stopped, tree_map(traced, x))


def checkpoint(fun: Traceable, *, static_argnums: int | Iterable[int] = ()) -> Traceable:
    """`fun`, whose gradient computes its intermediate values again. That saves the memory which they take.

    The arguments at `static_argnums` are not traced.
    """
    static = {static_argnums} if isinstance(static_argnums, int) else set(static_argnums)

    @functools.wraps(fun, updated=())
    @staged
    def checkpointed(*arguments: Tree, **keywords: Tree) -> Tree:
        xs, structure = traced_leaves(
            ([None if i in static else x for i, x in enumerate(arguments)], keywords)
        )

        def step(_: None, rows: Sequence[Tensor]) -> Tree:
            own, named = tree_unflatten(structure, rows)
            return None, fun(*[arguments[i] if i in static else x for i, x in enumerate(own)], **named)

        # The gradient of a loop can run its step again, and this loop has one step.
        _, stacks = loop(step, None, [expand_dims(x, 0) for x in xs], 1, recomputes=True)
        return tree_map(lambda stack: stack.dimshuffle(*range(1, stack.ndim)), stacks)

    return checkpointed


class _Call:
    """One call of a function that has a rule. Its Op's inputs are the arguments, then what it closes over."""

    def __init__(self, fun: Traceable, arguments: Sequence[Tree], fixed: Sequence[int]) -> None:
        def stopped(leaf: object) -> object:
            return stop_gradient(leaf) if isinstance(leaf, Tensor) else leaf

        self.arguments = [tree_map(stopped, x) if i in fixed else x for i, x in enumerate(arguments)]
        self.fixed, self.order = fixed, _order.get() + 1
        self.operands, self.structure = traced_leaves(
            tuple(x for i, x in enumerate(arguments) if i not in fixed)
        )
        start, self.inner = next_serial(), list(map(stand_in, self.operands))
        self.outputs, self.returned = results_of(fun(*self.merged(self.inner)))
        # A rule may read a traced setting that the function does not.
        settings = [x for x in tree_leaves(self.settings) if isinstance(x, Tensor)]
        own = set(self.inner)
        self.closed = captured(
            [*self.outputs, *settings], lambda x: x in own or bool(x.owner and x.serial > start)
        )

    @property
    def settings(self) -> list[Tree]:
        """The arguments at `nondiff_argnums`."""
        return [self.arguments[i] for i in self.fixed]

    def merged(self, leaves: Sequence[Tensor]) -> list[Tree]:
        """All arguments, with these as the leaves of the differentiable ones."""
        supply = iter(self.structure.unflatten(leaves[: len(self.operands)]))
        return [x if i in self.fixed else next(supply) for i, x in enumerate(self.arguments)]

    def apply(self, kind: str, rule: Callable[..., list[Tensor]]) -> Tree:
        """The results. `rule` gets what an override of that `kind` does."""

        def override(inputs: Sequence[Tensor], *others: Sequence[Tensor]) -> list[Variable | str]:
            token = _order.set(self.order)
            try:
                with tracing():
                    found = rule(inputs, *others)
            finally:
                _order.reset(token)
            # In a loop, the node is a copy that reads other variables than the rule closes over.
            found = rebuild(found, dict(zip(self.closed, inputs[count:])))
            # What the function closes over gets the derivative that its own code gives.
            if kind == "grad_overrides":
                return [*found, *["default"] * len(closed)]
            moved = [(x, t) for x, t in zip(closed, others[0][count:]) if is_continuous(x) and not is_zero(t)]
            extra = (
                rebuild(propagate(outputs, moved), dict(zip([*self.inner, *closed], inputs))) if moved else []
            )
            return [y + dy if isinstance(dy, Tensor) else y for y, dy in itertools.zip_longest(found, extra)]

        if self.order > MAX_ORDER:
            results = Body(self.inner, self.outputs).on(self.operands)
            return self.returned.unflatten(map(undefined_grad, results))
        count, closed = len(self.operands), [x.type() for x in self.closed]
        outputs = rebuild(self.outputs, dict(zip(self.closed, closed)))
        op = OpFromGraph([*self.inner, *closed], outputs, name=_NAME, **{kind: override})  # type: ignore[arg-type]
        return self.returned.unflatten(op(*self.operands, *self.closed, return_list=True))


def without_custom_rules(outputs: Sequence[Tensor]) -> list[Tensor]:
    """A finished graph, without the Python functions of its rules. To differentiate it there is an error."""
    memo: Memo = {}
    for node in toposort(outputs):
        inputs, op = [memo.get(x, x) for x in node.inputs], node.op
        if isinstance(op, OpFromGraph) and op.name == _NAME:
            (body,) = op.bodies
            results = Body(body.inputs, without_custom_rules(body.outputs)).on(inputs)
            memo.update(zip(node.outputs, map(undefined_grad, results)))
            continue
        if isinstance(op, GraphOp):
            plain = [Body(body.inputs, without_custom_rules(body.outputs)) for body in op.bodies]
            if any(
                new is not old for a, b in zip(plain, op.bodies) for new, old in zip(a.outputs, b.outputs)
            ):
                op = op.with_bodies(*plain)
        if op is not node.op or any(new is not old for new, old in zip(inputs, node.inputs)):
            twin = node.clone_with_new_inputs(inputs)
            twin.op = op
            memo.update(zip(node.outputs, twin.outputs))
    return [memo.get(y, y) for y in outputs]  # type: ignore[misc]


class _Ruled:
    """A function with a rule for its derivative."""

    def __init__(self, fun: Traceable, nondiff_argnums: Iterable[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        self.fun, self.nondiff_argnums = fun, sorted(nondiff_argnums)

    def __call__(self, *arguments: Tree, **keywords: Tree) -> Tree:
        bound = inspect.signature(self.fun).bind(*arguments, **keywords)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(
                f"A function with a custom derivative cannot have the keyword-only {list(bound.kwargs)}."
            )
        return staged(lambda *given: self._applied(_Call(self.fun, given, self.nondiff_argnums)))(*bound.args)

    def _applied(self, call: _Call) -> Tree:
        raise NotImplementedError


class custom_vjp(_Ruled):
    """A function with your own reverse derivative, which `defvjp` gives it. Forward mode follows from that.

    The arguments at `nondiff_argnums` are not differentiated, and need not be arrays.

    Examples
    --------
    >>> @graphc.func.custom_vjp
    ... def rounded(x):
    ...     return np.round(x)
    >>> rounded.defvjp(lambda x: (rounded(x), None), lambda saved, g: (g,))
    >>> graphc.func.grad(lambda x: rounded(x) ** 2)(2.7)
    array(6.)
    """

    fwd: Traceable | None = None
    bwd: Traceable | None = None

    def defvjp(self, fwd: Traceable, bwd: Traceable) -> None:
        """`fwd` takes the function's arguments, and gives a pair: its result, and any tree to be saved.

        `bwd` takes the arguments at `nondiff_argnums`, that tree and the result's cotangent. It gives a tuple
        with the cotangent of each other argument, where None stands for zeros.
        """
        self.fwd, self.bwd = fwd, bwd

    def _applied(self, call: _Call) -> Tree:
        fwd, bwd = self.fwd, self.bwd
        if fwd is None or bwd is None:
            raise AttributeError(f"This custom_vjp has no rule yet. Call its defvjp.{at_users_line()}")

        def gradients(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> list[Tensor]:
            _, saved = fwd(*call.merged(inputs))
            found = bwd(*call.settings, saved, call.returned.unflatten(cotangents))
            own = inputs[: len(call.operands)]
            return _with_zeros(own, call.structure, found, "The result of bwd")

        return call.apply("grad_overrides", gradients)


def _with_zeros(models: Sequence[Tensor], structure: Structure, tree: Tree, what: str) -> list[Tensor]:
    """The leaves of a tree of derivatives, in which None stands for the zeros of a whole branch."""
    given = tuple(tree) if isinstance(tree, list) and structure.type is tuple else tree
    if structure.type is tuple and not isinstance(given, tuple):
        raise TypeError(f"{what} must be a tuple, even of one entry.{at_users_line()}")
    entries = spread(given, structure.unflatten(models), what)
    zeros = list(map(zeros_for, models))
    found = [
        zero if entry is None or not is_continuous(x) else traced(entry)
        for x, entry, zero in zip(models, entries, zeros)
    ]
    widened = [y.astype(zero.dtype) for y, zero in zip(found, zeros)]
    return matching(zeros, tree_flatten(zeros)[1], widened, what)


class custom_jvp(_Ruled):
    """A function with your own forward derivative, which `defjvp` gives it. Reverse mode follows from that.

    The arguments at `nondiff_argnums` are not differentiated, and need not be arrays.

    Examples
    --------
    >>> @graphc.func.custom_jvp
    ... def safe_root(x):
    ...     return np.sqrt(x)
    >>> _ = safe_root.defjvp(lambda xs, ts: (safe_root(*xs), ts[0] / (2 * safe_root(*xs) + 1e-3)))
    >>> graphc.func.grad(safe_root)(0.0)
    array(1000.)
    """

    jvp: Traceable | None = None

    def defjvp(self, jvp: Traceable) -> Traceable:
        """`jvp` takes the arguments at `nondiff_argnums`, a tuple of the others and one of their tangents.

        It gives the function's result, and that result's tangent. It must be linear in the tangents.
        """
        self.jvp = jvp
        return jvp

    def defjvps(self, *jvps: Traceable | None) -> None:
        """Gives a rule for each argument: `rule(tangent, result, *arguments)`, or None for zero."""

        def jvp(primals: Sequence[Tree], tangents: Sequence[Tree]) -> Tree:
            result = self(*primals)
            terms = [rule(t, result, *primals) for rule, t in zip(jvps, tangents, strict=True) if rule]
            return result, tree_map(lambda y, *parts: sum(parts, zeros_for(y)), result, *terms)

        self.defjvp(jvp)

    def _applied(self, call: _Call) -> Tree:
        if (jvp := self.jvp) is None:
            raise AttributeError(f"This custom_jvp has no rule yet. Call its defjvp.{at_users_line()}")

        def tangents(inputs: Sequence[Tensor], directions: Sequence[Tensor]) -> list[Tensor]:
            count = len(call.operands)
            primals, changes = (call.structure.unflatten(each[:count]) for each in (inputs, directions))
            results, found = jvp(*call.settings, primals, changes)
            models = matching(call.outputs, call.returned, results, "The first result of the rule")
            return _with_zeros(models, call.returned, found, "The second result of the rule")

        return call.apply("rop_overrides", tangents)
