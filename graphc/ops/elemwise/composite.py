"""A scalar operation that is a small program of others. Fusion makes them."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from graphc import ir
from graphc.graph.op import MethodNotDefined
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.elemwise.op import ScalarOp

#: An operation, and the numbers of its operands. The inputs are numbered first, and then the steps.
Step = tuple[ScalarOp, tuple[int, ...]]
_Value = TypeVar("_Value")


class Composite(ScalarOp):
    """Runs `steps` on `nin` inputs. The last step gives the result, and each keeps its own dtype."""

    def __init__(self, nin: int, steps: Sequence[Step]) -> None:
        self.steps = tuple(steps)
        super().__init__("Composite", self._typing, self.evaluate, self.express, [_no_partial] * nin)

    def _run(self, inputs: Sequence[_Value], apply: Callable[..., _Value]) -> _Value:
        """Interprets the steps on dtypes, arrays or expressions. `apply(op, *operands)` runs one step."""
        values = list(inputs)
        for op, operands in self.steps:
            values.append(apply(op, *[values[number] for number in operands]))
        return values[-1]

    def _typing(self, *dtypes: str) -> tuple[Sequence[str], str]:
        return dtypes, self._run(dtypes, lambda op, *operands: op.typing(*operands)[1])

    def evaluate(self, *values: np.ndarray) -> np.ndarray:
        return self._run(values, lambda op, *operands: op.evaluate(*operands))

    def express(self, *values: Expr) -> Expr:
        return self._run(values, lambda op, *operands: op.express(*operands))

    def check(self, b: Builder, *inputs: Array) -> None:
        def checked(op: ScalarOp, *operands: Array) -> Array:
            op.check(b, *operands)
            return _Inlined(op, operands)

        if any(type(op).check is not ScalarOp.check for op, _ in self.steps):
            self._run(inputs, checked)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Composite) and (self.nin, self.steps) == (other.nin, other.steps)

    def __hash__(self) -> int:
        return hash(self.steps)

    def __reduce__(self) -> tuple[object, ...]:
        return Composite, (self.nin, self.steps)

    def __repr__(self) -> str:
        return self._text

    @functools.cached_property
    def _text(self) -> str:
        """The steps as one expression. A result that is used twice gets a name, such as `t0`."""
        uses = collections.Counter(number for _, operands in self.steps for number in operands)
        texts = [f"i{number}" for number in range(self.nin)]
        named: list[str] = []
        for number, (op, operands) in enumerate(self.steps, self.nin):
            texts.append(f"{op!r}({', '.join(texts[operand] for operand in operands)})")
            if uses[number] > 1:
                named.append(f"t{len(named)} = {texts[-1]}")
                texts[-1] = f"t{len(named) - 1}"
        return f"Composite{{{'; '.join([*named, texts[-1]])}}}"


class _Inlined(Array):
    """The result of one step, for a check to read. It is never stored."""

    def __init__(self, op: ScalarOp, operands: Sequence[Array]) -> None:
        columns = zip(*[operand.shape for operand in operands])
        shape = [next((n for n in extents if n.value != 1), extents[0]) for extents in columns]
        super().__init__(shape, op.typing(*[operand.dtype for operand in operands])[1])
        self._element = functools.cache(lambda i: op.express(*[operand[i] for operand in operands]))

    def __getitem__(self, position: Sequence[Expr | int] | Expr | int) -> Expr:
        position = position if isinstance(position, Sequence) else (position,)
        return self._element(tuple(map(ir.index, position)))


def _no_partial(*_: Tensor) -> Tensor:
    raise MethodNotDefined("A fused node cannot be differentiated. Differentiate before compiling.")
