"""Superword parallelism for scalar loops: independent calls of one function share a vector.

A step that takes sixteen exponentials then takes two vectors of them. Each lane has the scalar's own bits.
"""

from collections import defaultdict
from collections.abc import Sequence

from graphc.ir import Expr
from graphc.ir.elementary import EXPANSIONS
from graphc.ir.expr import node, walk
from graphc.ir.scalar import rewrite

#: The start of the name of a call on a vector of its operands, and of one that takes a lane of the result.
PACKED, LANE_OF = "packed ", "lane "
#: Fewer calls do not pay for moving their operands into a vector.
MIN_CALLS = 3


def pack_calls(values: Sequence[Expr], vector_bytes: int) -> list[Expr]:
    """`values`, with packed calls. Calls are independent if equally many others lie on the way to each."""
    depth: dict[Expr, int] = {}
    alike: dict[tuple[object, ...], list[Expr]] = defaultdict(list)
    parts = walk(values)
    for part in parts:
        is_call = part.op == "call" and part.name in EXPANSIONS and len(part.args) == 1
        depth[part] = is_call + max((depth[arg] for arg in part.args), default=0)
        if is_call and part.dtype in ("float32", "float64") and any(axis.depth >= 0 for axis in part.axes):
            alike[depth[part], part.name, part.dtype].append(part)
    if any(part.op == "fold" for part in parts):
        return list(values)
    memo: dict[Expr, Expr] = {}
    # The printer has this many lanes at least.
    lanes = vector_bytes // 8
    for _, calls in sorted(alike.items()):
        for members in (calls[start : start + lanes] for start in range(0, len(calls), lanes)):
            if len(members) >= MIN_CALLS:
                operands = rewrite([call.args[0] for call in members], memo)
                packed = node("call", members[0].dtype, tuple(operands), name=PACKED + members[0].name)
                for lane, call in enumerate(members):
                    memo[call] = node("call", call.dtype, (packed,), name=f"{LANE_OF}{lane}")
    return rewrite(values, memo)
